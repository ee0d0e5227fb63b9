"""SIMD vectors of `LANE_COUNT` floats and stack memory, for kernels only.

LLVM vectorises a loop only from about 16 iterations on, and keeps no partial sums in registers
across an outer loop. Small dense factorisations therefore use these explicit vectors, which LLVM
maps to the registers of the target. No function here checks bounds.
"""

from collections.abc import Callable
from typing import Any, NewType

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.extending import intrinsic, register_model

from equiclass.jit.array_types import Float64Vector, Int64Vector

LANE_COUNT = 8
STACK_CAPACITY = 4096
"""The length of the array that `allocate_on_stack` returns."""

Lanes = NewType("Lanes", object)
"""A SIMD vector of `LANE_COUNT` floats."""

_FLOAT_VECTOR = ir.VectorType(ir.DoubleType(), LANE_COUNT)
_INDEX_VECTOR = ir.VectorType(ir.IntType(64), LANE_COUNT)
_FLOAT_ARRAY, _INDEX_ARRAY = types.float64[::1], types.int64[::1]


class _LanesType(types.Type):  # type: ignore[misc]
    """The Numba type of `Lanes`."""


_LANES = _LanesType("Lanes")
register_model(_LanesType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOAT_VECTOR)
)


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _broadcast_scalar(builder: Any, scalar: Any) -> Any:
    vector = ir.VectorType(scalar.type, LANE_COUNT)(ir.Undefined)
    for lane in range(LANE_COUNT):
        vector = builder.insert_element(vector, scalar, cgutils.int32_t(lane))
    return vector


def _type_fill(_: Any, value: Any) -> Any:
    return _LANES(types.float64), lambda _, builder, __, args: _broadcast_scalar(builder, args[0])


def _type_load(_: Any, array: Any, start: Any) -> Any:
    def generate_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _get_pointer(context, builder, _FLOAT_ARRAY, *args)
        return builder.load(builder.bitcast(pointer, _FLOAT_VECTOR.as_pointer()), align=8)

    return _LANES(_FLOAT_ARRAY, types.int64), generate_load


def _type_store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    def generate_store(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _get_pointer(context, builder, _FLOAT_ARRAY, *args[:2])
        builder.store(args[2], builder.bitcast(pointer, _FLOAT_VECTOR.as_pointer()), align=8)

    return types.void(_FLOAT_ARRAY, types.int64, _LANES), generate_store


def _load_indices(context: Any, builder: Any, indices: Any, start: Any) -> list[Any]:
    pointer = _get_pointer(context, builder, _INDEX_ARRAY, indices, start)
    return [builder.load(builder.gep(pointer, [start.type(lane)])) for lane in range(LANE_COUNT)]


def _type_gather(_: Any, array: Any, indices: Any, start: Any) -> Any:
    def generate_gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _FLOAT_VECTOR(ir.Undefined)
        for lane, index in enumerate(_load_indices(context, builder, *args[1:])):
            value = builder.load(_get_pointer(context, builder, _FLOAT_ARRAY, args[0], index))
            vector = builder.insert_element(vector, value, cgutils.int32_t(lane))
        return vector

    return _LANES(_FLOAT_ARRAY, _INDEX_ARRAY, types.int64), generate_gather


def _type_match(_: Any, value: Any, indices: Any, start: Any) -> Any:
    def generate_match(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _get_pointer(context, builder, _INDEX_ARRAY, *args[1:])
        vector = builder.load(builder.bitcast(pointer, _INDEX_VECTOR.as_pointer()), align=8)
        is_equal = builder.icmp_signed("==", vector, _broadcast_scalar(builder, args[0]))
        return builder.select(is_equal, _FLOAT_VECTOR(1.0), _FLOAT_VECTOR(0.0))

    return _LANES(types.int64, _INDEX_ARRAY, types.int64), generate_match


def _type_multiply_add(_: Any, first: Any, second: Any, addend: Any) -> Any:
    def generate_multiply_add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = "contract", "nsz"
        return builder.fadd(builder.fmul(*args[:2], flags=flags), args[2], flags=flags)

    return _LANES(_LANES, _LANES, _LANES), generate_multiply_add


def _type_allocate(_: Any) -> Any:
    def generate_allocation(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = cgutils.alloca_once(builder, ir.DoubleType(), STACK_CAPACITY)
        memory.align = 64
        array = context.make_array(_FLOAT_ARRAY)(context, builder)
        length, item_size = cgutils.intp_t(STACK_CAPACITY), cgutils.intp_t(8)
        context.populate_array(
            array,
            data=memory,
            shape=[length],
            strides=[item_size],
            itemsize=item_size,
            meminfo=None,
        )
        return array._getvalue()

    return _FLOAT_ARRAY(), generate_allocation


fill_lanes: Callable[[float], Lanes] = intrinsic(_type_fill)
"""Return the vector with `value` in every lane."""
load_lanes: Callable[[Float64Vector, int], Lanes] = intrinsic(_type_load)
"""Return `array[start : start + LANE_COUNT]`."""
store_lanes: Callable[[Float64Vector, int, Lanes], None] = intrinsic(_type_store)
"""Write `lanes` to `array[start : start + LANE_COUNT]`."""
gather_lanes: Callable[[Float64Vector, Int64Vector, int], Lanes] = intrinsic(_type_gather)
"""Return `array[indices[start : start + LANE_COUNT]]`."""
match_lanes: Callable[[int, Int64Vector, int], Lanes] = intrinsic(_type_match)
"""Return 1 where `indices[start : start + LANE_COUNT]` equals `value`, and 0 elsewhere."""
multiply_add: Callable[[Lanes, Lanes, Lanes], Lanes] = intrinsic(_type_multiply_add)
"""Return `first * second + addend`."""
allocate_on_stack: Callable[[], Float64Vector] = intrinsic(_type_allocate)
"""Return an uninitialised array that is valid until the calling function returns."""
