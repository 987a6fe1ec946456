"""Vector registers for kernels: one float for each case of a batch.

A lane array has one record of `width` floats for each item. The width is part of its numba type, so a
kernel is written once and compiles both to scalar code (width 1) and to SIMD code.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from parametric.support.arrays import Floats

WIDE = 16  # Several vector registers of floats, which share the cost of reading each edge.
_CACHE_LINE_FLOATS = 8

LaneArray = NDArray[np.void]
Lanes = Any  # A value that exists only inside kernels. Comparisons give 1.0 or 0.0 in each lane.


def aligned_zeros(items: int, width: int) -> Floats:
    """A matrix whose rows do not straddle cache lines."""
    buffer = np.zeros(items * width + _CACHE_LINE_FLOATS)
    skip = -buffer.ctypes.data // 8 % _CACHE_LINE_FLOATS
    return buffer[skip : skip + items * width].reshape(items, width)


def as_lanes(matrix: Floats) -> LaneArray:
    """The same memory, as kernels take it."""
    return matrix.view(_record(matrix.shape[1]))[:, 0]


@cache
def _record(width: int) -> np.dtype[np.void]:
    return np.dtype([("lanes", np.float64, (width,))], align=True)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Lanes{width}")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, _vector(lanes))


def _vector(lanes: LanesType) -> Any:
    return ir.VectorType(ir.DoubleType(), lanes.width)


def _lanes_of(array: Any) -> LanesType:
    return LanesType(array.dtype.size // 8)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    data = context.make_array(array_type)(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], index_type, types.intp)
    return builder.gep(builder.bitcast(data, _vector(_lanes_of(array_type)).as_pointer()), [index])


def _broadcast(context: Any, builder: Any, value: Any, value_type: Any, lanes: LanesType) -> Any:
    if isinstance(value_type, LanesType):
        return value
    number = context.cast(builder, value, value_type, types.float64)
    single = builder.insert_element(_vector(lanes)(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), lanes.width)(None))


def _load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes_of(array)(array, index), generate


def _store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _broadcast(context, builder, arguments[2], value, _lanes_of(array))
        builder.store(vector, _address(context, builder, signature, arguments), align=8)

    return types.void(array, index, value), generate


def _gather(typing: Any, numbers: Any, indices: Any, first: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = context.make_array(numbers)(context, builder, arguments[0]).data
        listed = context.make_array(indices)(context, builder, arguments[1]).data
        start = context.cast(builder, arguments[2], first, types.intp)
        result = _vector(LanesType(WIDE))(None)
        for lane in range(WIDE):
            index = builder.load(builder.gep(listed, [builder.add(start, start.type(lane))]))
            number = builder.load(builder.gep(table, [builder.zext(index, start.type)]))
            result = builder.insert_element(result, number, ir.IntType(32)(lane))
        return result

    return LanesType(WIDE)(numbers, indices, first), generate


def _spread(typing: Any, array: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(context, builder, arguments[1], number, _lanes_of(array))

    return _lanes_of(array)(array, number), generate


def _any_lane(typing: Any, flags: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(_is_set(builder, arguments[0]), ir.IntType(flags.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(flags), generate


def _is_set(builder: Any, flags: Any) -> Any:
    return builder.fcmp_unordered("!=", flags, flags.type(None))


def _lanewise(emit: Callable[..., Any], *operand_types: Any) -> Any:
    """The signature and code of an operation in which plain numbers stand for the same value in every lane."""
    lanes = next(each for each in operand_types if isinstance(each, LanesType))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, operand_types, strict=True)
        return emit(builder, *(_broadcast(context, builder, value, each, lanes) for value, each in pairs))

    return lanes(*operand_types), generate


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        vector = operands[0].type
        signature = ir.FunctionType(vector, [vector] * len(operands))
        function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{vector.count}f64")
        return builder.call(function, operands)

    return emit


def _comparison(relation: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.select(builder.fcmp_ordered(relation, left, right), left.type(1.0), left.type(None))

    return emit


def _choice(relation: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(relation, left, right), left, right)


def _select(builder: Any, flags: Any, if_set: Any, otherwise: Any) -> Any:
    return builder.select(_is_set(builder, flags), if_set, otherwise)


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, left, right: _lanewise(emit, left, right))


def _ternary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, first, second, third: _lanewise(emit, first, second, third))


def _define_operator(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    lower_builtin(symbol, LanesType, LanesType)(_lowering(emit))
    lower_builtin(symbol, LanesType, types.Number)(_lowering(emit))
    lower_builtin(symbol, types.Number, LanesType)(_lowering(emit))

    def result_type(left: Any, right: Any) -> Any:
        return next((each for each in (left, right) if isinstance(each, LanesType)), None)

    type_callable(symbol)(lambda typing: result_type)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, arguments: _lanewise(emit, *signature.args)[1](
        context, builder, signature, arguments
    )


load = intrinsic(_load)
store = intrinsic(_store)
gather = intrinsic(_gather)  # The numbers at WIDE consecutive entries of an array of indices.
spread = intrinsic(_spread)  # A number in every lane, at the width of the given array.
any_lane = intrinsic(_any_lane)
magnitude = intrinsic(lambda typing, value: _lanewise(_llvm("fabs"), value))
multiply_add = _ternary(_llvm("fmuladd"))
where = _ternary(_select)
# Both give their second operand where either is NaN.
lesser = _binary(_choice("<"))
greater = _binary(_choice(">"))

_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.lt, _comparison("<"))
_define_operator(operator.gt, _comparison(">"))
_define_operator(operator.eq, _comparison("=="))
