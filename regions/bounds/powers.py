"""High powers as variables of their own: with y = p^600, the weight p^601 is p*y, which has four coefficients.

The curve of (p, y) lies in the box of their ranges, so hulls over that box are sound, and close in as boxes shrink.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from flint import arb, fmpq_mpoly

from parametric.algebra.balls import working_precision
from parametric.algebra.numbers import to_fmpq, to_fraction
from parametric.algebra.polynomials import HIGH_DEGREE, estimated_bytes, quick_factors
from parametric.algebra.rational import polynomial_ring
from parametric.support.settings import limits

Side = tuple[Fraction, Fraction]

# With more exponents of one parameter than this, a polynomial is dense and gains nothing.
_MOST_EXPONENTS = 32
# flint shifts a polynomial of this degree and size in about a quarter of a second.
_MOST_SHIFTED_DEGREE, _MOST_SHIFTED_BYTES = 2000, 2**20
_BITS = 128  # Well beyond a float's 53, so that this rounding never shows.
_TINY = Fraction(1, 2**1100)  # Below every float.


class Powers:
    """Polynomials in p - origin and (p - origin)^stride, for each parameter p in turn."""

    def __init__(self, polynomials: Sequence[fmpq_mpoly], axes: Sequence[int]) -> None:
        self._variables: list[tuple[int, Fraction, int]] = []
        for axis in axes:
            origin = Fraction(0)
            if _stride(polynomials, axis) is None:
                origin, polynomials = _centred(polynomials, axis)
            self._variables.append((axis, origin, _stride(polynomials, axis) or 0))
        ring = polynomial_ring([f"x{place}" for place in range(2 * len(axes))])
        split = ({self._split(powers): number for powers, number in each.terms()} for each in polynomials)
        self.polynomials = [ring.from_dict(terms) for terms in split]
        self.helps = any(stride for _, _, stride in self._variables)

    def _split(self, powers: Sequence[int]) -> tuple[int, ...]:
        pairs = (divmod(powers[axis], stride) if stride else (0, powers[axis]) for axis, _, stride in self._variables)
        return tuple(int(power) for pair in pairs for power in pair)

    def sides(self, box: Sequence[Side]) -> list[Side]:
        """The range of each new variable."""
        sides = []
        for axis, origin, stride in self._variables:
            low, high = (end - origin for end in box[axis])
            ends = [*_enclose_power(low, stride), *_enclose_power(high, stride)]
            # The inside of the box must map to the inside of the range, also where an even power touches 0.
            sides += [(min(*ends, -_TINY) if low < 0 < high else min(ends), max(ends)), (low, high)]
        return sides


def _exponents(polynomials: Sequence[fmpq_mpoly], axis: int) -> set[int]:
    return {int(powers[axis]) for each in polynomials for powers in each.monoms()}


def _stride(polynomials: Sequence[fmpq_mpoly], axis: int) -> int | None:
    """The power that leaves the fewest coefficients: 0 if the degree is low as it is, and None if none is enough."""
    exponents = _exponents(polynomials, axis)
    if (degree := max(exponents, default=0)) <= HIGH_DEGREE:
        return 0
    if len(exponents) > _MOST_EXPONENTS:
        return None
    strides = np.arange(1, degree + 1)
    quotients, remainders = np.divmod(np.array(list(exponents))[:, None], strides)
    counts = (quotients.max(axis=0) + 1) * (remainders.max(axis=0) + 1)
    return int(strides[counts.argmin()]) if counts.min() <= HIGH_DEGREE else None


def _centred(polynomials: Sequence[fmpq_mpoly], axis: int) -> tuple[Fraction, Sequence[fmpq_mpoly]]:
    """Around the most repeated root of a derivative, if that makes them sparse, as it does 1 - (1-p)^600."""
    highest = max(polynomials, key=lambda each: each.degrees()[axis])
    if highest.degrees()[axis] <= _MOST_SHIFTED_DEGREE and max(map(estimated_bytes, polynomials)) < _MOST_SHIFTED_BYTES:
        factors = quick_factors(highest.derivative(axis))[1]
        base, _ = max(factors, key=lambda pair: pair[1] * pair[0].degrees()[axis])
        variables = list(base.context().gens())
        if (root := variables[axis] - base / base.leading_coefficient()).is_constant():
            variables[axis] += root
            shifted = [each.compose(*variables) for each in polynomials]
            if _stride(shifted, axis):
                return to_fraction(root.leading_coefficient()), shifted
    return Fraction(0), polynomials


def _enclose_power(base: Fraction, exponent: int) -> Side:
    """The power twice, or short numbers strictly below and above it. The exact one may have millions of digits."""
    if abs(base) in (0, 1) or not exponent:
        return base**exponent, base**exponent
    with working_precision(_BITS):
        ball = arb(to_fmpq(abs(base))) ** exponent
        ball = ball if ball.is_exact() else ball * arb(1, 2.0**-_BITS)
        low, high = (Fraction(0), _TINY) if ball < arb(to_fmpq(_TINY)) else map(_exact, (ball.lower(), ball.upper()))
    return (-high, -low) if base < 0 and exponent % 2 else (low, high)


def _exact(end: arb) -> Fraction:
    mantissa, exponent = map(int, end.man_exp())
    limits.require("number_bits", exponent, "the size in bits of a power of a parameter in this region")
    return mantissa * Fraction(2) ** exponent
