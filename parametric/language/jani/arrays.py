"""JANI's arrays, as tuples of scalar expressions. An index that depends on the state becomes a choice among them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import TypeAlias

from parametric.errors import Error, Position, UnsupportedError
from parametric.language.operators import ZERO, build, first_match, literal
from parametric.language.syntax import FALSE, TRUE, Expression, Fault, Literal, Op, Type
from parametric.language.traversal import conjunction, disjunction

Data: TypeAlias = "Expression | tuple[Data, ...]"
# A variable: the key of each scalar in it, such as "x" or "a⟦0⟧⟦1⟧". Some tools put plain brackets in names.
Keys: TypeAlias = "str | tuple[Keys, ...]"

_OUT_OF_BOUNDS = "the index is out of the array's bounds"


def keys_like(name: str, data: Data) -> Keys:
    if isinstance(data, Expression):
        return name
    return tuple(keys_like(f"{name}⟦{place}⟧", element) for place, element in enumerate(data))


def variable_of(key: str) -> str:
    return key.partition("⟦")[0]


def map_scalars(function: Callable[[Expression], Expression], data: Data) -> Data:
    return function(data) if isinstance(data, Expression) else tuple(map_scalars(function, part) for part in data)


def scalars(data: Data) -> list[Expression]:
    return [data] if isinstance(data, Expression) else [scalar for part in data for scalar in scalars(part)]


def choose(cases: Sequence[tuple[Expression, Data]], otherwise: Data, position: Position) -> Data:
    """The value of the first case that holds. An element that a shorter array lacks is out of bounds."""
    conditions, options = [condition for condition, _ in cases], [*(value for _, value in cases), otherwise]
    plain = [option for option in options if isinstance(option, Expression)]
    if len(plain) == len(options):
        return first_match(list(zip(conditions, plain, strict=False)), plain[-1], position)
    if plain:
        raise Error("type error: one alternative is an array and another is not", position)
    result = []
    for column in zip_longest(*(option for option in options if isinstance(option, tuple))):
        absent = _absent(next(part for part in column if part is not None), position)
        parts = [absent if part is None else part for part in column]
        result.append(choose(list(zip(conditions, parts, strict=False)), parts[-1], position))
    return tuple(result)


def element(array: Data, index: Expression, position: Position) -> Data:
    if isinstance(array, Expression):
        raise Error("type error: only an array can be indexed", position)
    if isinstance(index, Literal) and 0 <= index.value < len(array):
        return array[int(index.value)]
    absent = _absent(array[0] if array else ZERO, position)
    if isinstance(index, Literal) or not array:
        return absent
    return choose([(_is_within(index, len(array), position), _search(array, 0, index, position))], absent, position)


def equal(left: Data, right: Data, position: Position) -> Expression:
    if isinstance(left, Expression) and isinstance(right, Expression):
        return build(Op.EQUAL, (left, right), position)
    if isinstance(left, Expression) or isinstance(right, Expression):
        raise Error("type error: this compares an array with what is none", position)
    if len(left) != len(right):
        raise UnsupportedError("comparing arrays that may differ in length is not supported", position)
    return build(Op.AND, [equal(*pair, position) for pair in zip(left, right, strict=True)], position)


def writes(
    keys: Keys, indices: Sequence[Expression], value: Data, position: Position
) -> Iterator[tuple[str, Expression, Expression]]:
    """Each scalar that `keys[indices] := value` may set, the condition under which it does, and its new value."""
    if isinstance(keys, str) and isinstance(value, Expression) and not indices:
        yield keys, TRUE, value
    elif isinstance(keys, str) or (isinstance(value, Expression) and not indices):
        raise Error("type error: the two sides of this assignment differ in how deeply arrays nest", position)
    elif indices:
        is_within = _is_within(indices[0], len(keys), position)
        fails = build(Op.IF, (is_within, FALSE, Fault(Type.BOOL, _OUT_OF_BOUNDS, position=position)), position)
        for place, inner in enumerate(keys):
            is_here = disjunction(build(Op.EQUAL, (indices[0], literal(place)), position), fails)
            if is_here is not FALSE:
                for key, condition, scalar in writes(inner, indices[1:], value, position):
                    yield key, conjunction(is_here, condition), scalar
    elif isinstance(value, tuple):
        if len(value) != len(keys):
            message = f"arrays that change their length, here from {len(keys)} to {len(value)}, are not supported"
            raise UnsupportedError(message, position)
        for inner, part in zip(keys, value, strict=True):
            yield from writes(inner, (), part, position)


def _absent(like: Data, position: Position) -> Data:
    return map_scalars(lambda scalar: Fault(scalar.type, _OUT_OF_BOUNDS, position=position), like)


def _is_within(index: Expression, length: int, position: Position) -> Expression:
    return conjunction(build(Op.AT_LEAST, (index, ZERO), position), build(Op.LESS, (index, literal(length)), position))


def _search(part: tuple[Data, ...], first: int, index: Expression, position: Position) -> Data:
    if len(part) == 1:
        return part[0]
    half = len(part) // 2
    early, late = _search(part[:half], first, index, position), _search(part[half:], first + half, index, position)
    return choose([(build(Op.LESS, (index, literal(first + half)), position), early)], late, position)
