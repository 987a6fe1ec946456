"""Ball arithmetic: its precision, and long polynomials at the points where floats lose too many digits."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from flint import arb, arb_poly, ctx, fmpq, fmpq_mpoly

_SPARE_BITS = 128  # Beyond the coefficients' own: 53 for a float, and the rest for cancellation.
_ROUNDS = 3  # Of doubling the bits. A value that is 0 never gets accurate, so exact numbers then decide.


class _Requests:
    """The precisions that running blocks have asked for, and the one to go back to."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._bits: dict[object, int] = {}
        self._users = self._ours = 0

    def update(self, block: object, bits: int | None) -> None:
        with self._lock:
            if not self._bits or ctx.prec != self._ours:
                self._users = ctx.prec
            if bits is None:
                self._bits.pop(block, None)
            else:
                self._bits[block] = bits
            ctx.prec = self._ours = max(self._bits.values(), default=self._users)


_requests = _Requests()


@contextmanager
def working_precision(bits: int) -> Iterator[None]:
    """At least this precision. flint has one for all threads, so it gets the highest wanted, and no thread waits.

    A user's thread can still lower it, which widens balls: never drop a radius without looking at it.
    """
    block = object()
    try:
        _requests.update(block, bits)
        yield
    finally:
        _requests.update(block, None)


def is_accurate(ball: arb) -> bool:
    return bool(ball.rel_accuracy_bits() > 40)


class BallPolynomial:
    """Points that differ only in the parameter `axis`, as in a row of a grid, share most work if they come in a run."""

    def __init__(self, polynomial: fmpq_mpoly, axis: int) -> None:
        self._axis = axis
        self._terms = [
            (int(powers[axis]), number, [(place, int(n)) for place, n in enumerate(powers) if n and place != axis])
            for powers, number in polynomial.terms()
        ]
        self._length = int(polynomial.degrees()[axis]) + 1
        self._precision = max(number.height_bits() for number in polynomial.coeffs()) + _SPARE_BITS
        self._others: Sequence[fmpq] | None = None
        self._lines: dict[int, arb_poly] = {}

    def __call__(self, point: Sequence[fmpq]) -> arb | None:
        """An accurate value, or None if more precision does not help, as at a zero."""
        others = [*point[: self._axis], *point[self._axis + 1 :]]
        if others != self._others:
            self._others, self._lines = others, {}
        for precision in (self._precision << doublings for doublings in range(_ROUNDS)):
            with working_precision(precision):
                if precision not in self._lines:
                    self._lines[precision] = self._line([arb(value) for value in point])
                value = self._lines[precision](arb(point[self._axis]))
            if is_accurate(value):
                return value
        return None

    def _line(self, point: Sequence[arb]) -> arb_poly:
        powers = [[arb(1)] for _ in point]
        coefficients = [arb(0)] * self._length
        for power, number, factors in self._terms:
            term = arb(number)
            for place, exponent in factors:
                while len(powers[place]) <= exponent:
                    powers[place].append(powers[place][-1] * point[place])
                term *= powers[place][exponent]
            coefficients[power] += term
        return arb_poly(coefficients)
