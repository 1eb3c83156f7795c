"""The Numba type of SIMD vectors, and functions that emit LLVM vector instructions."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from .cpu import VECTOR_BITS

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
BYTE_POINTER = ir.IntType(8).as_pointer()


class LanesType(types.Type):  # type: ignore[misc]
    """A vector of `lane_count` values of the Numba scalar type `dtype`."""

    def __init__(self, dtype: Any, lane_count: int) -> None:
        self.dtype, self.lane_count = dtype, lane_count
        self.is_float = isinstance(dtype, types.Float)
        self.is_signed = getattr(dtype, "signed", False)
        super().__init__(f"lanes({dtype} x {lane_count})")

    @property
    def ir_type(self) -> Any:
        return ir.VectorType(get_ir_scalar_type(self.dtype), self.lane_count)

    def make_constant(self, value: int = 0) -> Any:
        """Returns an LLVM constant with `value` in every lane."""
        return self.ir_type([value] * self.lane_count if value else None)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: LanesType) -> None:
        super().__init__(manager, vector_type, vector_type.ir_type)


def get_numba_dtype(name: str) -> Any:
    return getattr(types, name, None) or types.Integer(name)


def get_native_vector_type(dtype: Any) -> LanesType:
    """Returns the vector type that fills one register. Integers over 64 bits get one lane."""
    return LanesType(dtype, VECTOR_BITS // dtype.bitwidth if dtype.bitwidth <= 64 else 1)


def get_ir_scalar_type(dtype: Any) -> Any:
    if isinstance(dtype, types.Float):
        return ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
    return ir.IntType(getattr(dtype, "bitwidth", 1))


def shuffle_lanes(builder: Any, a: Any, b: Any, indices: Sequence[int]) -> Any:
    """Selects the lanes at `indices` from the concatenation of `a` and `b`."""
    return builder.shuffle_vector(a, b, ir.VectorType(INT32, len(indices))(list(indices)))


def split_vector(builder: Any, vector: Any, part_count: int) -> list[Any]:
    size = vector.type.count // part_count
    starts = range(0, vector.type.count, size)
    return [shuffle_lanes(builder, vector, vector, range(start, start + size)) for start in starts]


def broadcast_scalar(builder: Any, value: Any, lane_count: int) -> Any:
    one_lane = builder.insert_element(ir.VectorType(value.type, 1)(None), value, INT32(0))
    return shuffle_lanes(builder, one_lane, one_lane, [0] * lane_count)


def cast_vector(builder: Any, vector: Any, source: Any, target: Any) -> Any:
    """Converts `vector` from the Numba scalar type `source` to `target`."""
    result_type = ir.VectorType(get_ir_scalar_type(target), vector.type.count)
    if result_type == vector.type:
        return vector
    is_signed = getattr(source, "signed", False)
    is_widening = target.bitwidth > getattr(source, "bitwidth", 1)
    if isinstance(source, types.Float):
        if target.bitwidth > 64:
            integers = cast_vector(builder, vector, source, types.int64)
            return cast_vector(builder, integers, types.int64, target)
        if isinstance(target, types.Integer):
            opcode = "fptosi"
        else:
            opcode = "fpext" if is_widening else "fptrunc"
    elif isinstance(target, types.Float):
        if getattr(source, "bitwidth", 1) > 64:
            floats = _cast_wide_to_float64(builder, vector, source)
            return cast_vector(builder, floats, types.float64, target)
        opcode = "sitofp" if is_signed else "uitofp"
    else:
        opcode = "trunc" if not is_widening else "sext" if is_signed else "zext"
    return getattr(builder, opcode)(vector, result_type)


def _cast_wide_to_float64(builder: Any, vector: Any, source: Any) -> Any:
    """Sums 64-bit limbs. LLVM's own conversion calls a runtime library that may not be loaded."""
    lane_count = vector.type.count
    is_negative = builder.icmp_signed("<", vector, vector.type(None))
    magnitude = builder.select(is_negative, builder.sub(vector.type(None), vector), vector)
    total = ir.VectorType(ir.DoubleType(), lane_count)(None)
    for shift in range(0, source.bitwidth, 64):
        limb = builder.lshr(magnitude, vector.type([shift] * lane_count))
        limb = builder.uitofp(builder.trunc(limb, ir.VectorType(INT64, lane_count)), total.type)
        total = builder.fadd(total, builder.fmul(limb, total.type([2.0**shift] * lane_count)))
    return builder.select(is_negative, builder.fneg(total), total)


def coerce_to_vector(builder: Any, value: Any, value_type: Any, vector_type: LanesType) -> Any:
    """Converts a vector to `vector_type`, or converts and broadcasts a scalar."""
    if isinstance(value_type, LanesType):
        return cast_vector(builder, value, value_type.dtype, vector_type.dtype)
    one_lane = broadcast_scalar(builder, value, 1)
    one_lane = cast_vector(builder, one_lane, types.unliteral(value_type), vector_type.dtype)
    return shuffle_lanes(builder, one_lane, one_lane, [0] * vector_type.lane_count)


def call_intrinsic(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)


def get_intrinsic_suffix(ir_type: Any) -> str:
    """Returns the part of an overloaded intrinsic's name for a vector type, such as `v8f32`."""
    return f"v{ir_type.count}{ir_type.element.intrinsic_name}"
