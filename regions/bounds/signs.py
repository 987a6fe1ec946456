"""The signs that rational functions can take on boxes, from the Bernstein coefficients of their factors."""

from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from flint import fmpq, fmpq_mpoly

from parametric.algebra.numbers import to_fraction
from parametric.algebra.polynomials import HIGH_DEGREE, quick_factors
from parametric.algebra.rational import RationalFunction
from parametric.algebra.table import FunctionTable
from parametric.support.arrays import Mask
from regions.bounds.bernstein import (
    INDEFINITE,
    NEGATIVE,
    POSITIVE,
    ZERO,
    Coefficients,
    Degrees,
    Spend,
    Status,
    degrees_of,
    fix_flat_sides,
)
from regions.boxes import Box, Boxes

# Sets of signs are sums of these bits.
BIT_OF_SIGN = {1: POSITIVE, -1: NEGATIVE, 0: ZERO}
ALLOWED_SIGNS = {">=": POSITIVE | ZERO, "=": ZERO, "!=": POSITIVE | NEGATIVE}
_GRID_HALVINGS = 5  # Bernstein bounds are tighter on parts, and 32 of them are still one small batch.
_FEW = 8  # Splitting off factors of a lower degree than this saves little.


def _product(left: int, right: int) -> int:
    bits = BIT_OF_SIGN.items()
    return sum({BIT_OF_SIGN[a * b] for a, a_bit in bits for b, b_bit in bits if left & a_bit and right & b_bit})


_PRODUCT = np.array([[_product(left, right) for right in range(8)] for left in range(8)], np.uint8)
_SQUARE = np.array([signs & ZERO | POSITIVE * bool(signs & ~ZERO) for signs in range(8)], np.uint8)


@dataclass(frozen=True)
class Factored:
    """A function with the sign of `sign` times a product of powers of a `SignTable`'s factors.

    Factors that keep one strict sign on the whole region are left out. `sign` is None if the function is
    defined nowhere in the region.
    """

    sign: int | None
    powers: tuple[tuple[int, int], ...]

    @property
    def denominator(self) -> "Factored":
        return Factored(1, tuple((factor, -power) for factor, power in self.powers if power < 0))

    def possible_signs(self, status: Status) -> Status:
        """For each box, a set that holds the sign at every point at which the function is defined."""
        signs = np.full(status.shape[1], 0 if self.sign is None else BIT_OF_SIGN[self.sign], np.uint8)
        for factor, power in self.powers:
            own = status[factor] if power > 0 else status[factor] & (POSITIVE | NEGATIVE)
            signs = _PRODUCT[signs, own if power % 2 else _SQUARE[own]]
        return signs

    def may_be_undefined(self, status: Status) -> Mask:
        poles = [factor for factor, power in self.powers if power < 0]
        return np.asarray((status[poles] & ZERO).any(axis=0) | (self.sign is None))


class SignTable:
    """The factors, of the functions seen so far, that may vanish somewhere in a region."""

    def __init__(self, functions: FunctionTable, region: Box) -> None:
        self.region = region
        self.spend: Spend | None = None
        self.factors: list[tuple[fmpq_mpoly, Degrees]] = []
        self.functions = functions
        self._whole = Boxes.whole(region)
        self._known: dict[str | RationalFunction, Factored] = {}
        self._by_index: dict[int, Factored] = {}
        self._coefficients = Coefficients([], region)
        self._alone: dict[int, Coefficients] = {}

    def of_index(self, index: int) -> Factored:
        """Factorise an entry of the model's function table."""
        if index not in self._by_index:
            self._by_index[index] = self.factorise(self.functions[index], closely=True)
        return self._by_index[index]

    def factorise(self, function: RationalFunction, *, closely: bool = False) -> Factored:
        """`closely` takes more time to find the factors that never vanish."""
        sign = 1
        powers: list[tuple[int, int]] = []
        for polynomial, direction in ((function.denominator, -1), (function.numerator, 1)):
            constant, factors = _monic_factors(fix_flat_sides(polynomial, self.region))
            if constant == 0:
                return Factored(None if direction < 0 else 0, tuple(powers))
            sign *= 1 if constant > 0 else -1
            for factor, power in factors:
                known = self._of_factor(factor, closely)
                sign *= -1 if known.sign == -1 and power % 2 else 1
                powers += [(index, direction * int(power)) for index, _ in known.powers]
        return Factored(sign, tuple(powers))

    def _of_factor(self, factor: fmpq_mpoly, closely: bool) -> Factored:
        # Text is the quickest key, but a long polynomial takes seconds to write.
        key = str(factor) if len(factor) <= HIGH_DEGREE else RationalFunction(factor)
        if key not in self._known:
            entry = (factor, degrees_of(factor))
            if sign := self._sign_if_linear(*entry):
                return self._known.setdefault(key, Factored(sign, ()))
            coefficients = Coefficients([entry], self.region)
            status = coefficients.status(self._whole)[0, 0]
            if closely and status == INDEFINITE:
                status = np.bitwise_or.reduce(coefficients.status(self._grid(entry[1]))[0])
            if status & ZERO:
                # In this order, Ctrl-C cannot leave an index that comes to mean another factor.
                self._alone[len(self.factors)] = coefficients
                self.factors.append(entry)
                self._known[key] = Factored(1, ((len(self.factors) - 1, 1),))
            else:
                self._known[key] = Factored(1 if status == POSITIVE else -1, ())
        return self._known[key]

    def _sign_if_linear(self, factor: fmpq_mpoly, degrees: Degrees) -> int:
        """The one sign of a monic factor such as p - 1, or else 0. A model may have thousands of these."""
        if len(degrees) != 1 or degrees[0][1] != 1:
            return 0
        root, (low, high) = -sum(map(to_fraction, factor.coeffs()[1:])), self.region.sides[degrees[0][0]]
        return (root < low) - (root > high)

    def _grid(self, degrees: Degrees) -> Boxes:
        boxes = self._whole
        for axis, _ in islice(cycle(degrees), _GRID_HALVINGS):
            boxes = boxes.split(np.full(len(boxes), axis))
        return boxes

    def status_of(self, factor: int, face: Boxes) -> int:
        return int(self._alone[factor].status(face)[0, 0])

    def status(self, boxes: Boxes) -> Status:
        """What the coefficients of each factor show on each box."""
        if len(self._coefficients.first) < len(self.factors):
            self._coefficients = Coefficients(self.factors, self.region)
        return self._coefficients.status(boxes, self.spend)


def _monic_factors(polynomial: fmpq_mpoly) -> tuple[fmpq, list[tuple[fmpq_mpoly, int]]]:
    """The leading coefficient and the factors. In a ring of many parameters flint is slow to start."""
    degree, leading = polynomial.total_degree(), polynomial.leading_coefficient()
    factors = quick_factors(polynomial)[1] if degree > 1 else [(polynomial, 1)] if degree == 1 else []
    # 1 - (1-p)^600 is a short sum of powers, which it no longer is once divided by p.
    if any(len(part) > HIGH_DEGREE and max(part.degrees()) > max(HIGH_DEGREE, degree - _FEW) for part, _ in factors):
        factors = [(polynomial, 1)]
    return leading, [(factor / factor.leading_coefficient(), power) for factor, power in factors]
