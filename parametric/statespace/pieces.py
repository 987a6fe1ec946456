"""The rational function that an expression is where the signs of other functions are known."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial, reduce

from parametric.algebra.piecewise import Signs
from parametric.algebra.table import ONE, FunctionTable
from parametric.errors import Error, LimitError
from parametric.language.evaluation import RELATIONS, apply_op, evaluate, not_rational, require_rational
from parametric.language.syntax import Apply, Expression, Literal, Op, Type

# No rounding of a parameter is searched beyond this many doublings.
_MOST_DOUBLINGS = 64


@dataclass(frozen=True, eq=False)
class PieceFinder:
    """For the operators that `to_function` refuses. `function` gives the index of an operand."""

    table: FunctionTable
    signs: Signs
    values: Mapping[str, int | bool]
    function: Callable[[Expression], int]

    def of(self, node: Apply) -> int:
        table = self.table
        if node.op is Op.IF:
            return self.function(node.operands[1 if self._holds(node.operands[0]) else 2])
        first, *others = operands = [self.function(operand) for operand in node.operands]
        match node.op:
            case Op.ADD:
                return table.signed_sum(operands, self.signs)
            case Op.NEGATE:
                return self._negated(first)
            case Op.MULTIPLY:
                return reduce(partial(table.apply, operator.mul), operands)
            case Op.TIMES_PI:
                return table.apply(operator.mul, first, self.function(replace(node, operands=(Literal(Type.INT, 1),))))
            case Op.DIVIDE:
                return self._quotient(first, others[0])
            case Op.MIN | Op.MAX:
                better = 1 if node.op is Op.MAX else -1
                return reduce(lambda best, other: other if self._compare(other, best) == better else best, operands)
            case Op.CEIL:
                return table.constant(-self._floor(self._negated(first), Fraction(0)))
            case Op.FLOOR | Op.ROUND:
                return table.constant(self._floor(first, Fraction(node.op is Op.ROUND, 2)))
        numbers = [None if index in table.errors else table.value(index) for index in operands]
        if node.op is Op.MODULO and (whole := [int(each.p) for each in numbers if each is not None])[1:]:
            return table.constant(require_rational(apply_op(node.op, node.type, whole, node.position)))
        if node.op is not Op.POWER or (exponent := numbers[1]) is None or exponent.q != 1:
            raise not_rational(node, node)
        power = table.intern(table[first] ** abs(int(exponent.p)))
        if first in table.errors:
            power = table.approximate(power, 2 * abs(int(exponent.p)) * table.errors[first])
        return power if exponent >= 0 else self._quotient(ONE, power)

    def _holds(self, condition: Expression) -> bool:
        if not condition.is_parametric or not isinstance(condition, Apply):
            return bool(evaluate(condition, self.values))
        op, operands = condition.op, condition.operands
        if op is Op.AND or op is Op.OR:
            return (all if op is Op.AND else any)(map(self._holds, operands))
        if op is Op.IF:
            return self._holds(operands[1 if self._holds(operands[0]) else 2])
        if operands[0].type is Type.BOOL:
            return bool(apply_op(op, Type.BOOL, list(map(self._holds, operands))))
        return RELATIONS[op](self._compare(*map(self.function, operands)), 0)

    def _negated(self, index: int) -> int:
        return self.table.apply(operator.mul, index, self.table.constant(-1))

    def _quotient(self, above: int, below: int) -> int:
        if not self.table.sign(below, self.signs):
            raise Error("division by zero")
        return self.table.apply(operator.truediv, above, below)

    def _compare(self, left: int, right: int) -> int:
        return self.table.sign(self.table.signed_sum((left, self._negated(right)), self.signs), self.signs)

    def _floor(self, index: int, shift: Fraction) -> int:
        """Of the function plus the shift, by doubling and then halving."""

        def is_reached(whole: int) -> bool:
            return self._compare(index, self.table.constant(whole - shift)) >= 0

        low, high = (0, 1) if is_reached(0) else (-1, 0)
        while is_reached(high) or not is_reached(low):
            low, high = (high, 2 * high) if high else (2 * low, 0)
            if high - low > 2**_MOST_DOUBLINGS:
                raise LimitError("a rounded parameter is too large: an int has 64 bits")
        while high - low > 1:
            low, high = (middle, high) if is_reached(middle := (low + high) // 2) else (low, middle)
        return low
