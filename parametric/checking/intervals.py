"""Arrays of intervals with outward rounding. What cannot be bounded, or may be an error, is the whole line."""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np
from flint import arb
from numpy.typing import NDArray

from parametric.algebra.balls import working_precision
from parametric.algebra.numbers import EPSILON, enclose, enclose_ball
from parametric.arrays import Floats, Longs, Mask
from parametric.checking.cells import Exacts
from parametric.language.irrational import Irrational
from parametric.language.syntax import Op
from parametric.numeric.points import NEGLIGIBLE

_BALL_BITS = 64  # A little more than a float holds.


class Intervals(NamedTuple):
    lower: Floats
    upper: Floats

    @classmethod
    def around(cls, values: Exacts) -> "Intervals":
        lower, upper = np.array([_enclose_one(value) for value in values.ravel().tolist()], np.float64).reshape(-1, 2).T
        return cls(lower.reshape(values.shape), upper.reshape(values.shape))

    @classmethod
    def unknown(cls, size: int) -> "Intervals":
        return cls(np.full(size, -math.inf), np.full(size, math.inf))

    def take(self, selection: Mask | NDArray[np.integer]) -> "Intervals":
        return Intervals(self.lower[selection], self.upper[selection])

    def put(self, selection: Mask | Longs, other: "Intervals") -> None:
        self.lower[selection], self.upper[selection] = other

    def middle(self) -> Floats:
        with np.errstate(invalid="ignore"):
            middle = np.clip(self.lower / 2 + self.upper / 2, self.lower, self.upper)
        # Such bounds are all allowance for underflow, so the value is likely far smaller.
        return np.where(
            (self.lower <= 0) & (self.upper >= 0) & (np.maximum(-self.lower, self.upper) < NEGLIGIBLE), 0.0, middle
        )

    def meet(self, precision: float) -> Mask:
        """Where the width is at most `precision` times the value."""
        with np.errstate(all="ignore"):
            narrow = self.upper - self.lower <= precision * np.minimum(abs(self.lower), abs(self.upper))
        result: Mask = (self.lower == self.upper) | (narrow & np.isfinite(self.lower) & np.isfinite(self.upper))
        return result


def apply_to_intervals(op: Op, operands: Sequence[Intervals]) -> Intervals:
    """An arithmetic operator."""
    with np.errstate(all="ignore"):
        lower, upper = _UNARY[op](operands[0]) if op in _UNARY else reduce(_BINARY[op], operands)
    return _whole_line_where(np.isnan(lower) | np.isnan(upper), Intervals(lower, upper))


def compare(relation: Op, left: Intervals, right: Intervals) -> tuple[Mask, Mask]:
    """Where the relation certainly holds, and where it certainly fails."""
    if relation in (Op.GREATER, Op.AT_LEAST):
        return compare(Op.LESS if relation is Op.GREATER else Op.AT_MOST, right, left)
    if relation is Op.LESS:
        return left.upper < right.lower, left.lower >= right.upper
    if relation is Op.AT_MOST:
        return left.upper <= right.lower, left.lower > right.upper
    equal = (left.upper <= right.lower) & (right.upper <= left.lower)
    apart = (left.upper < right.lower) | (right.upper < left.lower)
    return (equal, apart) if relation is Op.EQUAL else (apart, equal)


def sum_rows(table: Intervals) -> Intervals:
    """The sum of each column. Adding n floats in any order errs by under n roundings of their magnitudes' sum."""
    with np.errstate(all="ignore"):
        lower, upper = (ends.sum(axis=0) for ends in table)
        below, above = (abs(ends).sum(axis=0) * (2 * len(ends) * EPSILON) for ends in table)
    return apply_to_intervals(Op.ADD, [Intervals(lower, upper), Intervals(-below, above)])


def _enclose_one(value: Fraction | float | Irrational) -> tuple[float, float]:
    if isinstance(value, Irrational):
        with working_precision(_BALL_BITS):
            return enclose_ball(value.ball())
    return (value, value) if isinstance(value, float) else enclose(value)


def _whole_line_where(doubtful: Mask, result: Intervals) -> Intervals:
    return Intervals(np.where(doubtful, -math.inf, result.lower), np.where(doubtful, math.inf, result.upper))


def _rounded_sum(left: Floats, right: Floats, direction: float) -> Floats:
    """Knuth's two-sum gives the rounding error, so that exact sums such as 1 - 1 stay exact."""
    total = left + right
    part = total - left
    error = (left - (total - part)) + (right - part)
    settled = (error == 0) | ((error > 0) if direction < 0 else (error < 0)) | np.isinf(left) | np.isinf(right)
    return np.where(settled, total, np.nextafter(total, direction))


def _add(left: Intervals, right: Intervals) -> Intervals:
    return Intervals(_rounded_sum(left.lower, right.lower, -math.inf), _rounded_sum(left.upper, right.upper, math.inf))


def _over_corners(operation: np.ufunc, left: Intervals, right: Intervals) -> Intervals:
    """A product or quotient, which is exact where an operand is zero or infinite."""
    corners = [(operation(a, b), (a == 0) | (b == 0) | np.isinf(a) | np.isinf(b)) for a in left for b in right]
    return Intervals(
        np.min([np.where(exact, value, np.nextafter(value, -math.inf)) for value, exact in corners], axis=0),
        np.max([np.where(exact, value, np.nextafter(value, math.inf)) for value, exact in corners], axis=0),
    )


def _divide(left: Intervals, right: Intervals) -> Intervals:
    return _whole_line_where((right.lower <= 0) & (right.upper >= 0), _over_corners(np.divide, left, right))


def _on_balls(function: Callable[[arb, arb], arb]) -> Callable[[Intervals, Intervals], Intervals]:
    def apply(left: Intervals, right: Intervals) -> Intervals:
        rows = np.column_stack([*left, *right]).tolist()
        with working_precision(_BALL_BITS):
            ends = [enclose_ball(function(arb(a).union(arb(b)), arb(c).union(arb(d)))) for a, b, c, d in rows]
        return Intervals(*np.array(ends, np.float64).reshape(-1, 2).T)

    return apply


def _floor(value: Intervals) -> Intervals:
    return Intervals(np.floor(value.lower), np.floor(value.upper))


_UNARY: Mapping[Op, Callable[[Intervals], Intervals]] = {
    Op.NEGATE: lambda value: Intervals(0.0 - value.upper, 0.0 - value.lower),
    Op.EXP: lambda value: _on_balls(lambda exponent, _: exponent.exp())(value, value),
    Op.TIMES_PI: lambda value: _on_balls(lambda factor, _: factor * arb.pi())(value, value),
    Op.FLOOR: _floor,
    Op.CEIL: lambda value: Intervals(np.ceil(value.lower), np.ceil(value.upper)),
    Op.ROUND: lambda value: _floor(_add(value, Intervals(np.array(0.5), np.array(0.5)))),
}
_BINARY: Mapping[Op, Callable[[Intervals, Intervals], Intervals]] = {
    Op.ADD: _add,
    Op.MULTIPLY: lambda left, right: _over_corners(np.multiply, left, right),
    Op.DIVIDE: _divide,
    Op.MIN: lambda left, right: Intervals(*np.minimum(left, right)),
    Op.MAX: lambda left, right: Intervals(*np.maximum(left, right)),
    Op.POWER: _on_balls(lambda base, exponent: base**exponent),
    Op.LOG: _on_balls(lambda value, base: value.log() / base.log()),
}
