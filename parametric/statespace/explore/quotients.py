"""Rewriting comparisons and roundings of real numbers in integer arithmetic, as `z/20<0.1` to `10*z<20`."""

import math
from dataclasses import replace

from parametric.language.syntax import MIRRORED, Apply, Expression, Literal, Op, Type
from parametric.language.traversal import conjunction, walk
from parametric.statespace.explore.ranges import Ranges

Quotient = tuple[Expression, Expression]  # Two integer expressions, the second positive, or 0 after a division by 0.

_LARGEST_TREE = 200  # Clearing denominators copies subtrees, so a large tree would grow too much.


def over_integers(node: Apply, ranges: Ranges) -> tuple[Expression, Expression] | None:
    """An expression without real operands that surely does not overflow, and the condition under which it is equal.

    That condition fails where the node divides by zero.
    """
    if node.size > _LARGEST_TREE or node.op not in (*MIRRORED, Op.FLOOR, Op.CEIL, Op.ROUND):
        return None
    quotients = _quotients(node.operands)
    if quotients is None:
        return None
    above, below = quotients[0]
    if node.op in MIRRORED:
        result: Expression = replace(node, operands=(_times(above, quotients[1][1]), _times(quotients[1][0], below)))
    elif node.op is Op.FLOOR:
        result = _floor(above, below, node)
    elif node.op is Op.CEIL:
        result = _integer(Op.NEGATE, _floor(_integer(Op.NEGATE, above), below, node))
    else:
        result = _floor(_integer(Op.ADD, _times(above, _number(2)), below), _times(below, _number(2)), node)
    if not all(part.type is not Type.INT or ranges.fits(part) for part in walk(result)):
        return None
    doubtful = (below for _, below in quotients if (ranges.span(below) or (0, 0))[0] <= 0)
    return result, conjunction(*(Apply(Type.BOOL, Op.GREATER, (below, _number(0))) for below in doubtful))


def _quotients(nodes: tuple[Expression, ...]) -> list[Quotient] | None:
    quotients = [quotient for quotient in map(_quotient, nodes) if quotient]
    return quotients if len(quotients) == len(nodes) else None


def _quotient(node: Expression) -> Quotient | None:
    if node.type is not Type.REAL:
        return node, _number(1)
    if isinstance(node, Literal):
        return _number(node.value.numerator), _number(node.value.denominator)
    parts = _quotients(node.operands) if isinstance(node, Apply) else None
    if parts is None or not isinstance(node, Apply):
        return None
    aboves, belows = zip(*parts, strict=True)
    match node.op:
        case Op.NEGATE:
            return _integer(Op.NEGATE, aboves[0]), belows[0]
        case Op.MULTIPLY:
            return _times(*aboves), _times(*belows)
        case Op.IF:
            return _integer(Op.IF, *aboves), _integer(Op.IF, aboves[0], *belows[1:])
        case Op.DIVIDE if aboves[1] != _number(0):
            sign = _sign(aboves[1])
            return _times(aboves[0], belows[1], sign), _times(belows[0], _size(aboves[1]), _sign(belows[1]))
        case Op.ADD | Op.MIN | Op.MAX:
            factors, common = _common_denominator(belows)
            return _integer(node.op, *map(_times, aboves, factors)), common
    return None


def _size(number: Expression) -> Expression:
    if isinstance(number, Literal):
        return _number(abs(int(number.value)))
    return _integer(Op.MAX, number, _integer(Op.NEGATE, number))


def _sign(number: Expression) -> Expression:
    if isinstance(number, Literal):
        return _number((number.value > 0) - (number.value < 0))
    return _integer(Op.MAX, _integer(Op.MIN, number, _number(1)), _number(-1))


def _common_denominator(belows: tuple[Expression, ...]) -> tuple[list[Expression], Expression]:
    numbers = [int(below.value) for below in belows if isinstance(below, Literal)]
    if len(numbers) == len(belows):
        common = math.lcm(*numbers)
        return [_number(common // number) for number in numbers], _number(common)
    return [_times(*belows[:place], *belows[place + 1 :]) for place in range(len(belows))], _times(*belows)


def _number(value: int) -> Expression:
    return Literal(Type.INT, value)


def _integer(op: Op, *operands: Expression) -> Expression:
    return Apply(Type.INT, op, operands)


def _floor(above: Expression, below: Expression, original: Expression) -> Expression:
    division = Apply(Type.REAL, Op.DIVIDE, (above, below), position=original.position)
    return Apply(Type.INT, Op.FLOOR, (division,), position=original.position)


def _times(*factors: Expression) -> Expression:
    constant = math.prod(int(factor.value) for factor in factors if isinstance(factor, Literal))
    others = [factor for factor in factors if not isinstance(factor, Literal)]
    if constant != 1 or not others:
        others.append(_number(constant))
    return others[0] if len(others) == 1 else _integer(Op.MULTIPLY, *others)
