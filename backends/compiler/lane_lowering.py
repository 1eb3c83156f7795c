"""Lowers vector operators, and the functions in `lanes` that do not access memory."""

import operator
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from . import lanes
from .cpu import HAS_FMA
from .primitives import register_primitive
from .vectors import (
    INT32,
    INT64,
    LanesType,
    call_intrinsic,
    cast_vector,
    coerce_to_vector,
    get_intrinsic_suffix,
    get_native_vector_type,
    get_numba_dtype,
    shuffle_lanes,
    split_vector,
)

_OPCODES = {"add": "add", "sub": "sub", "mul": "mul", "and": "and_", "or": "or_", "xor": "xor"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_OPERAND_PATTERNS = ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType))


def _emit_comparison(builder: Any, vector_type: LanesType, symbol: str, a: Any, b: Any) -> Any:
    if vector_type.is_float:
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
    return (builder.icmp_signed if vector_type.is_signed else builder.icmp_unsigned)(symbol, a, b)


def _emit_int64_division(builder: Any, vector_type: LanesType, a: Any, b: Any) -> Any:
    """CPUs divide vectors only as floats, whose truncated quotient is exact below 2**52."""
    is_large = builder.icmp_unsigned(">=", builder.or_(a, b), vector_type.make_constant(2**52))
    large_bits = builder.bitcast(is_large, ir.IntType(vector_type.lane_count))
    floats = (cast_vector(builder, value, types.int64, types.float64) for value in (a, b))
    truncated = cast_vector(builder, builder.fdiv(*floats), types.float64, types.int64)
    quotient = cgutils.alloca_once(builder, a.type)
    builder.store(truncated, quotient)
    with builder.if_then(cgutils.is_not_null(builder, large_bits), likely=False):
        builder.store(builder.udiv(a, b), quotient)
    return builder.load(quotient)


def _emit_integer_division(builder: Any, vector_type: LanesType, a: Any, b: Any) -> Any:
    """Requires a >= 0 and b > 0.

    Over 64 bits this is long division, since LLVM would call a library that may not be loaded.
    """
    bit_count = vector_type.dtype.bitwidth
    if bit_count == 64:
        return _emit_int64_division(builder, vector_type, a, b)
    if bit_count < 64:
        return builder.udiv(a, b)
    one, top_bit = vector_type.make_constant(1), vector_type.make_constant(bit_count - 1)
    quotient = cgutils.alloca_once_value(builder, a)  # quotient bits shift in as `a` shifts out
    remainder = cgutils.alloca_once_value(builder, vector_type.make_constant())
    with cgutils.for_range(builder, INT64(bit_count)):
        digits = builder.load(quotient)
        partial = builder.or_(
            builder.shl(builder.load(remainder), one), builder.lshr(digits, top_bit)
        )
        bit = builder.icmp_unsigned(">=", partial, b)
        builder.store(builder.select(bit, builder.sub(partial, b), partial), remainder)
        builder.store(builder.or_(builder.shl(digits, one), builder.zext(bit, a.type)), quotient)
    return builder.load(quotient)


def _emit_binary(builder: Any, vector_type: LanesType, name: str, a: Any, b: Any) -> Any:
    if name in _COMPARISONS:
        return _emit_comparison(builder, vector_type, _COMPARISONS[name], a, b)
    match name:
        case "min" | "max":
            symbol = "<" if name == "min" else ">"
            return builder.select(_emit_comparison(builder, vector_type, symbol, a, b), a, b)
        case "lshift" | "rshift" if vector_type.is_float:
            return a
        case "lshift":
            return builder.shl(a, b)
        case "rshift":
            return builder.ashr(a, b) if vector_type.is_signed else builder.lshr(a, b)
        case "truediv" | "floordiv" if vector_type.is_float:
            return builder.fdiv(a, b)
        case "truediv" | "floordiv":
            return _emit_integer_division(builder, vector_type, a, b)
    return getattr(builder, "f" * vector_type.is_float + _OPCODES[name])(a, b)


def _register_binary(name: str, *functions: Any) -> None:
    def define_binary(left_type: Any, right_type: Any) -> Any:
        vector_type = left_type if isinstance(left_type, LanesType) else right_type
        if isinstance(right_type, LanesType) and right_type != vector_type:
            return None

        def emit_ir(builder: Any, a: Any, b: Any) -> Any:
            a = coerce_to_vector(builder, a, left_type, vector_type)
            b = coerce_to_vector(builder, b, right_type, vector_type)
            return _emit_binary(builder, vector_type, name, a, b)

        mask_type = LanesType(types.boolean, vector_type.lane_count)
        return mask_type if name in _COMPARISONS else vector_type, emit_ir

    for function in functions:
        register_primitive(function, *_OPERAND_PATTERNS)(define_binary)


for _name in (*_OPCODES, "lshift", "rshift", "truediv", "floordiv"):
    _register_binary(_name, getattr(operator, f"__{_name}__"), getattr(operator, f"i{_name}"))
for _name in _COMPARISONS:
    _register_binary(_name, getattr(operator, _name))
_register_binary("min", lanes.select_min)
_register_binary("max", lanes.select_max)


def _emit_negation(builder: Any, vector_type: LanesType, value: Any) -> Any:
    return _emit_binary(builder, vector_type, "sub", vector_type.make_constant(), value)


@register_primitive(operator.neg, (LanesType,))
def _define_negation(vector_type: LanesType) -> Any:
    return vector_type, lambda builder, value: _emit_negation(builder, vector_type, value)


@register_primitive(abs, (LanesType,))
def _define_abs(vector_type: LanesType) -> Any:
    def emit_ir(builder: Any, value: Any) -> Any:
        if vector_type.is_float:
            name = f"llvm.fabs.{get_intrinsic_suffix(value.type)}"
            return call_intrinsic(builder, name, value.type, value)
        negated = _emit_negation(builder, vector_type, value)
        return _emit_binary(builder, vector_type, "max", value, negated)

    return vector_type, emit_ir


@register_primitive(len, (LanesType,))
def _define_len(vector_type: LanesType) -> Any:
    return types.int64, lambda *_: INT64(vector_type.lane_count)


@register_primitive(lanes.get_lane_bits)
def _define_lane_bits(vector_type: LanesType) -> Any:
    return types.int64, lambda *_: INT64(vector_type.dtype.bitwidth)


def _define_zeros(vector_type: LanesType) -> Any:
    return vector_type, lambda *_: vector_type.make_constant()


def _register_zeros(function: Any, dtype: Any) -> None:
    register_primitive(function)(lambda other: _define_zeros(LanesType(dtype, other.lane_count)))


_register_zeros(lanes.make_float64_vector, types.float64)
_register_zeros(lanes.make_float32_vector, types.float32)
_register_zeros(lanes.make_uint32_vector, types.uint32)


@register_primitive(lanes.make_wide_vector)
def _define_wide_vector(struct_type: Any) -> Any:
    dtype = get_numba_dtype(struct_type.element_types.wide_dtype)
    return _define_zeros(get_native_vector_type(dtype))


@register_primitive(lanes.make_narrow_vector)
def _define_narrow_vector(struct_type: Any) -> Any:
    dtype = get_numba_dtype(struct_type.element_types.narrow_dtype)
    return _define_zeros(get_native_vector_type(dtype))


@register_primitive(lanes.make_int32_vector)
def _define_int32_vector() -> Any:
    return _define_zeros(get_native_vector_type(types.int32))


@register_primitive(lanes.make_element_vector)
def _define_element_vector(array_type: Any, other: LanesType | None = None) -> Any:
    dtype = array_type.dtype
    return _define_zeros(
        LanesType(dtype, other.lane_count) if other else get_native_vector_type(dtype)
    )


@register_primitive(lanes.get_lane_indices)
def _define_lane_indices(vector_type: LanesType) -> Any:
    return vector_type, lambda *_: vector_type.ir_type(list(range(vector_type.lane_count)))


@register_primitive(lanes.convert_lanes)
def _define_conversion(value_type: Any, vector_type: LanesType) -> Any:
    def emit_ir(builder: Any, value: Any, _: Any) -> Any:
        return coerce_to_vector(builder, value, value_type, vector_type)

    return vector_type, emit_ir


@register_primitive(lanes.reinterpret_as_integer)
def _define_reinterpretation(float_type: LanesType) -> Any:
    dtype = get_numba_dtype(f"int{float_type.dtype.bitwidth}")
    vector_type = LanesType(dtype, float_type.lane_count)
    return vector_type, lambda builder, value: builder.bitcast(value, vector_type.ir_type)


@register_primitive(lanes.multiply_add)
def _define_multiply_add(vector_type: LanesType, *_: Any) -> Any:
    name = f"llvm.{'fma' if HAS_FMA else 'fmuladd'}.{get_intrinsic_suffix(vector_type.ir_type)}"
    return vector_type, lambda builder, a, b, c: call_intrinsic(builder, name, a.type, a, b, c)


@register_primitive(lanes.has_fused_multiply_add)
def _define_has_fma() -> Any:
    return types.boolean, lambda _: ir.IntType(1)(HAS_FMA)


@register_primitive(lanes.select_lanes)
def _define_select(_: Any, vector_type: LanesType, if_false_type: Any) -> Any:
    def emit_ir(builder: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
        if_false = coerce_to_vector(builder, if_false, if_false_type, vector_type)
        return builder.select(mask, if_true, if_false)

    return vector_type, emit_ir


def _register_float_rounding(function: Any, intrinsic: str) -> None:
    @register_primitive(function)
    def define_rounding(vector_type: LanesType) -> Any:
        if not vector_type.is_float:
            return vector_type, lambda _, value: value
        name = f"llvm.{intrinsic}.{get_intrinsic_suffix(vector_type.ir_type)}"
        return vector_type, lambda builder, value: call_intrinsic(builder, name, value.type, value)


_register_float_rounding(lanes.round_float_down, "floor")
_register_float_rounding(lanes.round_float_half_even, "rint")


@register_primitive(lanes.count_true)
def _define_count_true(mask_type: LanesType) -> Any:
    def emit_ir(builder: Any, mask: Any) -> Any:
        bits = builder.bitcast(mask, ir.IntType(mask_type.lane_count))
        return builder.ctpop(builder.zext(bits, INT64))

    return types.int64, emit_ir


@register_primitive(lanes.get_power_of_two)
def _define_power_of_two(exponent_type: Any) -> Any:
    """Writes the exponent field of an IEEE 754 number directly."""
    is_vector = isinstance(exponent_type, LanesType)
    float_type = exponent_type if is_vector else LanesType(types.float64, 1)
    is_float32 = float_type.dtype == types.float32
    integer_type = LanesType(types.int32 if is_float32 else types.int64, float_type.lane_count)
    bias, mantissa_bits = map(integer_type.make_constant, (127, 23) if is_float32 else (1023, 52))

    def emit_ir(builder: Any, exponent: Any) -> Any:
        biased = builder.add(coerce_to_vector(builder, exponent, exponent_type, integer_type), bias)
        powers = builder.bitcast(builder.shl(biased, mantissa_bits), float_type.ir_type)
        return powers if is_vector else builder.extract_element(powers, INT32(0))

    return float_type if is_vector else types.float64, emit_ir


@register_primitive(lanes.check_any_unlikely)
def _define_any_unlikely(mask_type: LanesType) -> Any:
    def emit_ir(builder: Any, mask: Any) -> Any:
        bits = builder.bitcast(mask, ir.IntType(mask_type.lane_count))
        is_any = builder.icmp_unsigned("!=", bits, bits.type(0))
        return call_intrinsic(builder, "llvm.expect.i1", is_any.type, is_any, is_any.type(0))

    return types.boolean, emit_ir


def _register_reduction(function: Any, name: str) -> None:
    """Registers a butterfly reduction, which leaves the result in every lane."""

    @register_primitive(function)
    def define_reduction(vector_type: LanesType) -> Any:
        def emit_ir(builder: Any, value: Any) -> Any:
            for bit in range(vector_type.lane_count.bit_length() - 1):
                indices = [lane ^ (1 << bit) for lane in range(vector_type.lane_count)]
                swapped = shuffle_lanes(builder, value, value, indices)
                value = _emit_binary(builder, vector_type, name, value, swapped)
            return value

        return vector_type, emit_ir


def _register_folding(function: Any, name: str) -> None:
    @register_primitive(function)
    def define_folding(vector_type: LanesType) -> Any:
        result_type = get_native_vector_type(vector_type.dtype)

        def emit_ir(builder: Any, value: Any) -> Any:
            parts = split_vector(builder, value, vector_type.lane_count // result_type.lane_count)
            return reduce(partial(_emit_binary, builder, result_type, name), parts)

        return result_type, emit_ir


def _register_extraction(function: Any, result_type: Any) -> None:
    @register_primitive(function)
    def define_extraction(vector_type: LanesType) -> Any:
        def emit_ir(builder: Any, value: Any) -> Any:
            first_lane = shuffle_lanes(builder, value, value, [0])
            first_lane = cast_vector(builder, first_lane, vector_type.dtype, result_type)
            return builder.extract_element(first_lane, INT32(0))

        return result_type, emit_ir


_register_reduction(lanes.reduce_sum, "add")
_register_reduction(lanes.reduce_min, "min")
_register_reduction(lanes.reduce_max, "max")
_register_folding(lanes.fold_min, "min")
_register_folding(lanes.fold_max, "max")
_register_extraction(lanes.extract_float, types.float64)
_register_extraction(lanes.extract_int, types.int64)
