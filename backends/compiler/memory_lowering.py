"""Lowers the functions in `lanes` that read and write memory."""

from typing import Any

from llvmlite import ir
from numba import types

from . import lanes
from .bounds_checking import get_data_pointer, get_element_pointer
from .primitives import register_primitive
from .vectors import (
    BYTE_POINTER,
    INT32,
    INT64,
    LanesType,
    broadcast_scalar,
    call_intrinsic,
    cast_vector,
    get_intrinsic_suffix,
)


def get_vector_pointer(builder: Any, array: Any, index: Any, dtype: Any, lane_count: int) -> Any:
    """Returns a pointer to `array[index : index + lane_count]`, typed as one vector."""
    pointer = get_element_pointer(builder, array, index, lane_count)
    return builder.bitcast(pointer, LanesType(dtype, lane_count).ir_type.as_pointer())


def emit_prefetch(builder: Any, array: Any, index: Any) -> None:
    pointer = builder.gep(get_data_pointer(builder, array), [index])
    _emit_line_prefetch(builder, builder.bitcast(pointer, BYTE_POINTER), cache_level=1)


def _emit_line_prefetch(builder: Any, pointer: Any, cache_level: int) -> None:
    for_reading, locality, data_cache = map(INT32, (0, 4 - cache_level, 1))
    arguments = pointer, for_reading, locality, data_cache
    call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), *arguments)


@register_primitive(lanes.load_lanes)
def _define_load(array_type: Any, _: Any, vector_type: LanesType) -> Any:
    def emit_ir(builder: Any, array: Any, index: Any, _: Any) -> Any:
        dtype = array_type.dtype
        pointer = get_vector_pointer(builder, array, index, dtype, vector_type.lane_count)
        return cast_vector(builder, builder.load(pointer, align=1), dtype, vector_type.dtype)

    return vector_type, emit_ir


@register_primitive(lanes.load_masked)
def _define_masked_load(array_type: Any, _index: Any, _count: Any, vector_type: LanesType) -> Any:
    lane_count = vector_type.lane_count

    def emit_ir(builder: Any, array: Any, index: Any, count: Any, _: Any) -> Any:
        zeros = LanesType(array_type.dtype, lane_count).make_constant()
        is_partial = builder.icmp_signed("<", count, INT64(lane_count))
        accessed_count = builder.select(is_partial, count, INT64(lane_count))
        pointer = get_element_pointer(builder, array, index, accessed_count)
        pointer = builder.bitcast(pointer, zeros.type.as_pointer())
        lane_indices = ir.VectorType(INT64, lane_count)(list(range(lane_count)))
        mask = builder.icmp_signed("<", lane_indices, broadcast_scalar(builder, count, lane_count))
        name = f"llvm.masked.load.{get_intrinsic_suffix(zeros.type)}.p0"
        vector = call_intrinsic(builder, name, zeros.type, pointer, INT32(1), mask, zeros)
        return cast_vector(builder, vector, array_type.dtype, vector_type.dtype)

    return vector_type, emit_ir


@register_primitive(lanes.store_lanes)
def _define_store(array_type: Any, _: Any, vector_type: LanesType) -> Any:
    def emit_ir(builder: Any, array: Any, index: Any, value: Any) -> None:
        dtype = array_type.dtype
        pointer = get_vector_pointer(builder, array, index, dtype, vector_type.lane_count)
        builder.store(cast_vector(builder, value, vector_type.dtype, dtype), pointer, align=1)

    return types.none, emit_ir


@register_primitive(lanes.prefetch_element)
def _define_prefetch(*_: Any) -> Any:
    return types.none, emit_prefetch


@register_primitive(lanes.prefetch_address)
def _define_address_prefetch(_: Any) -> Any:
    def emit_ir(builder: Any, address: Any) -> None:
        _emit_line_prefetch(builder, builder.inttoptr(address, BYTE_POINTER), cache_level=2)

    return types.none, emit_ir


@register_primitive(lanes.atomic_add)
def _define_atomic_add(*_: Any) -> Any:
    def emit_ir(builder: Any, array: Any, index: Any, amount: Any) -> Any:
        pointer = get_element_pointer(builder, array, index)
        return builder.atomic_rmw("add", pointer, amount, "seq_cst")

    return types.int64, emit_ir


@register_primitive(lanes.atomic_load)
def _define_atomic_load(*_: Any) -> Any:
    def emit_ir(builder: Any, array: Any, index: Any) -> Any:
        return builder.load_atomic(get_element_pointer(builder, array, index), "acquire", 8)

    return types.int64, emit_ir


@register_primitive(lanes.compare_and_swap)
def _define_compare_and_swap(*_: Any) -> Any:
    def emit_ir(builder: Any, array: Any, index: Any, expected: Any, desired: Any) -> Any:
        pointer = get_element_pointer(builder, array, index)
        return builder.extract_value(builder.cmpxchg(pointer, expected, desired, "seq_cst"), 1)

    return types.boolean, emit_ir
