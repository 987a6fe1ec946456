"""Numbers as intervals, rounded outwards. What cannot be bounded is the whole line."""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import reduce

import numpy as np
from flint import arb

from parametric.algebra.balls import working_precision
from parametric.algebra.bounds import Bounds, Truth
from parametric.algebra.numbers import EPSILON, enclose, enclose_ball
from parametric.errors import Error
from parametric.evaluation.evaluator import Cells, Interpretation, number
from parametric.evaluation.exact import Exacts
from parametric.language.core import Aggregate, Calculation, NormalForm
from parametric.language.irrational import Irrational
from parametric.language.syntax import Op
from parametric.support.arrays import Floats, Mask

_BALL_BITS = 64  # A little more than a float holds.


class Enclosing(Interpretation[Bounds]):
    """Bounds hold wherever a number is defined. `doubt` marks the cases in which a wanted one may not be."""

    doubt: Mask

    def blank(self, cells: Cells) -> Bounds:
        return Bounds.unknown(cells.shape)

    def operand(self, node: NormalForm, cells: Cells) -> Bounds:
        """With both of its bounds."""
        return number(node, cells, self)

    def calculate(self, node: Calculation, cells: Cells) -> Bounds:
        operands = [self.operand(operand, cells) for operand in node.operands]
        result = apply_to_intervals(node.op, operands)
        self.doubt |= (_may_be_undefined(node.op, operands, result) & cells.live).any(axis=0)
        return result

    def choose(self, test: Truth, then: Bounds, otherwise: Bounds) -> Bounds:
        ends = zip(then, otherwise, (np.minimum, np.maximum), strict=True)
        return Bounds(*(np.select(test, [first, second], join(first, second)) for first, second, join in ends))

    def aggregate(self, node: Aggregate, selected: Cells, sure: Mask, shape: tuple[int, int]) -> Bounds:
        (lower, upper), maybe = number(node.operand, selected, self), selected.live
        if node.op is Op.ADD:
            self.doubt |= ((upper == math.inf) & maybe).any(axis=0) & ((lower == -math.inf) & maybe).any(axis=0)
            ends = (lower, np.minimum(lower, 0)), (upper, np.maximum(upper, 0))
            result = sum_rows(Bounds(*(np.select([sure, maybe], each, 0) for each in ends)))
        elif node.op is Op.MAX:
            result = Bounds(lower.max(0, where=sure, initial=-math.inf), upper.max(0, where=maybe, initial=-math.inf))
        else:
            result = Bounds(lower.min(0, where=maybe, initial=math.inf), upper.min(0, where=sure, initial=math.inf))
        return Bounds(*(np.tile(row, (shape[0], 1)) for row in result))

    def require(self, is_met: Mask, error: Error) -> None:
        self.doubt |= ~is_met


def _may_be_undefined(op: Op, operands: Sequence[Bounds], result: Bounds) -> Mask:
    special = 0, math.inf, -math.inf
    zero, rising, falling = (np.array([(low <= at) & (at <= high) for low, high in operands]) for at in special)
    infinite = rising | falling
    if op is Op.ADD or op is Op.MULTIPLY:
        first, second = (rising, falling) if op is Op.ADD else (zero, infinite)
        return np.asarray((first & (second.sum(axis=0) > second)).any(axis=0))
    if op is Op.DIVIDE:
        return np.asarray(zero[1] | infinite.all(axis=0))
    is_total = op in (Op.NEGATE, Op.MIN, Op.MAX, Op.FLOOR, Op.CEIL, Op.ROUND)
    return np.asarray(~(np.isfinite(result).all(axis=0) | is_total))


def enclose_exacts(values: Exacts) -> Bounds:
    lower, upper = np.array([_enclose_one(value) for value in values.ravel().tolist()], np.float64).reshape(-1, 2).T
    return Bounds(lower.reshape(values.shape), upper.reshape(values.shape))


def apply_to_intervals(op: Op, operands: Sequence[Bounds]) -> Bounds:
    """An arithmetic operator."""
    with np.errstate(all="ignore"):
        lower, upper = _UNARY[op](operands[0]) if op in _UNARY else reduce(_BINARY[op], operands)
    return whole_line_where(np.isnan(lower) | np.isnan(upper), Bounds(lower, upper))


def compare_bounds(relation: Op, left: Bounds, right: Bounds) -> Truth:
    if relation in (Op.GREATER, Op.AT_LEAST):
        return compare_bounds(Op.LESS if relation is Op.GREATER else Op.AT_MOST, right, left)
    if relation is Op.LESS:
        return Truth(left.upper < right.lower, left.lower >= right.upper)
    if relation is Op.AT_MOST:
        return Truth(left.upper <= right.lower, left.lower > right.upper)
    equal = (left.upper <= right.lower) & (right.upper <= left.lower)
    apart = (left.upper < right.lower) | (right.upper < left.lower)
    return Truth(equal, apart) if relation is Op.EQUAL else Truth(apart, equal)


def sum_rows(table: Bounds) -> Bounds:
    """The sum of each column. Adding n floats in any order errs by under n roundings of their magnitudes' sum."""
    with np.errstate(all="ignore"):
        lower, upper = (ends.sum(axis=0) for ends in table)
        below, above = (abs(ends).sum(axis=0) * (2 * len(ends) * EPSILON) for ends in table)
        is_count = np.all([(ends == np.floor(ends)) & (abs(ends) < 2**20) for ends in table], axis=(0, 1))
    return apply_to_intervals(Op.ADD, [Bounds(lower, upper), Bounds(*np.where(is_count, 0, [-below, above]))])


def _enclose_one(value: Fraction | float | Irrational) -> tuple[float, float]:
    if isinstance(value, Irrational):
        with working_precision(_BALL_BITS):
            return enclose_ball(value.ball())
    return (value, value) if isinstance(value, float) else enclose(value)


def whole_line_where(doubtful: Mask, result: Bounds) -> Bounds:
    return Bounds(np.where(doubtful, -math.inf, result.lower), np.where(doubtful, math.inf, result.upper))


def _rounded_sum(left: Floats, right: Floats, direction: float) -> Floats:
    """Knuth's two-sum gives the rounding error, so that exact sums such as 1 - 1 stay exact."""
    total = left + right
    part = total - left
    error = (left - (total - part)) + (right - part)
    settled = (error == 0) | ((error > 0) if direction < 0 else (error < 0)) | np.isinf(left) | np.isinf(right)
    return np.where(settled, total, np.nextafter(total, direction))


def _add(left: Bounds, right: Bounds) -> Bounds:
    return Bounds(_rounded_sum(left.lower, right.lower, -math.inf), _rounded_sum(left.upper, right.upper, math.inf))


def _over_corners(operation: np.ufunc, left: Bounds, right: Bounds) -> Bounds:
    """A product or quotient, which is exact where an operand is zero or infinite."""
    corners = [(operation(a, b), (a == 0) | (b == 0) | np.isinf(a) | np.isinf(b)) for a in left for b in right]
    return Bounds(
        np.min([np.where(exact, value, np.nextafter(value, -math.inf)) for value, exact in corners], axis=0),
        np.max([np.where(exact, value, np.nextafter(value, math.inf)) for value, exact in corners], axis=0),
    )


def _divide(left: Bounds, right: Bounds) -> Bounds:
    """A divisor that ends at zero comes as near to it as it likes, from its own side."""
    sided = Bounds(right.lower + 0.0, np.where(right.upper == 0, -0.0, right.upper))
    return whole_line_where((right.lower < 0) & (right.upper > 0), _over_corners(np.divide, left, sided))


def _on_balls(function: Callable[[arb, arb], arb]) -> Callable[[Bounds, Bounds], Bounds]:
    def apply(left: Bounds, right: Bounds) -> Bounds:
        rows = np.stack([*left, *right]).reshape(4, -1).T.tolist()
        with working_precision(_BALL_BITS):
            ends = [enclose_ball(function(arb(a).union(arb(b)), arb(c).union(arb(d)))) for a, b, c, d in rows]
        return Bounds(*np.array(ends, np.float64).T.reshape(2, *left.lower.shape))

    return apply


def _floor(value: Bounds) -> Bounds:
    return Bounds(np.floor(value.lower), np.floor(value.upper))


_UNARY: Mapping[Op, Callable[[Bounds], Bounds]] = {
    Op.NEGATE: lambda value: Bounds(0.0 - value.upper, 0.0 - value.lower),
    Op.EXP: lambda value: _on_balls(lambda exponent, _: exponent.exp())(value, value),
    Op.TIMES_PI: lambda value: _on_balls(lambda factor, _: factor * arb.pi())(value, value),
    Op.FLOOR: _floor,
    Op.CEIL: lambda value: Bounds(np.ceil(value.lower), np.ceil(value.upper)),
    Op.ROUND: lambda value: _floor(_add(value, Bounds(np.array(0.5), np.array(0.5)))),
}
_BINARY: Mapping[Op, Callable[[Bounds, Bounds], Bounds]] = {
    Op.ADD: _add,
    Op.MULTIPLY: lambda left, right: _over_corners(np.multiply, left, right),
    Op.DIVIDE: _divide,
    Op.MIN: lambda left, right: Bounds(*np.minimum(left, right)),
    Op.MAX: lambda left, right: Bounds(*np.maximum(left, right)),
    Op.MODULO: lambda left, right: Bounds.unknown(left.lower.shape),
    Op.POWER: _on_balls(lambda base, exponent: base**exponent),
    Op.LOG: _on_balls(lambda value, base: value.log() / base.log()),
}
