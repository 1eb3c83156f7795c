"""Emits the parts of a matrix product's tile: loads, multiply-accumulates and reductions."""

from collections.abc import Iterable
from itertools import batched, product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .cpu import CPU_FEATURES, HAS_VNNI, VECTOR_BITS
from .memory_lowering import get_vector_pointer
from .vectors import (
    INT64,
    LanesType,
    call_intrinsic,
    coerce_to_vector,
    get_intrinsic_suffix,
    shuffle_lanes,
)

ACCUMULATOR_COUNT = 16 if VECTOR_BITS == 512 else 8  # half of the vector registers
_HAS_AVX2 = "avx2" in CPU_FEATURES
_SEGMENT_BITS = 128  # shuffles within segments of a vector are the cheapest


class MatrixView:
    """Emits accesses to a matrix argument: the tuple (array, start index, row stride)."""

    def __init__(self, builder: Any, tuple_type: Any, value: Any) -> None:
        self.builder, self.dtype = builder, tuple_type[0].dtype
        self.array, self.start, self.stride = cgutils.unpack_tuple(builder, value)

    def get_index(self, row: Any, column: Any) -> Any:
        row, column = (INT64(index) if isinstance(index, int) else index for index in (row, column))
        row_start = self.builder.add(self.start, self.builder.mul(row, self.stride))
        return self.builder.add(row_start, column)

    def get_pointer(self, row: Any, column: Any, lane_count: int) -> Any:
        index = self.get_index(row, column)
        return get_vector_pointer(self.builder, self.array, index, self.dtype, lane_count)

    def load_vector(self, row: Any, column: Any, lane_count: int) -> Any:
        return self.builder.load(self.get_pointer(row, column, lane_count), align=1)

    def store_vector(self, row: int, column: int, vector: Any) -> None:
        self.builder.store(vector, self.get_pointer(row, column, vector.type.count), align=1)

    def add_vector(self, row: int, column: int, vector: Any, shift: Any) -> None:
        """Adds `vector << shift` to the elements from (row, column). Floats are not shifted."""
        builder, vector_type = self.builder, LanesType(self.dtype, vector.type.count)
        if not vector_type.is_float:
            vector = builder.shl(vector, coerce_to_vector(builder, shift, types.int64, vector_type))
        current = self.load_vector(row, column, vector_type.lane_count)
        self.store_vector(row, column, add_vectors(builder, current, vector))


def add_vectors(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b) if isinstance(a.type.element, ir.IntType) else builder.fadd(a, b)


class Tile:
    """Partial sums in registers: one vector of `vector_type` for each (row, column)."""

    def __init__(self, builder: Any, vector_type: LanesType, height: int, width: int) -> None:
        self.builder, self.vector_type = builder, vector_type
        self.variables = {
            position: cgutils.alloca_once_value(builder, vector_type.make_constant())
            for position in product(range(height), range(width))
        }

    def load_vectors(self) -> list[Any]:
        return [self.builder.load(variable) for variable in self.variables.values()]

    def store_vectors(self, vectors: Iterable[Any]) -> None:
        for vector, variable in zip(vectors, self.variables.values(), strict=True):
            self.builder.store(vector, variable)

    def accumulate_products(self, left: list[Any], right: list[Any]) -> None:
        """Adds left[row] * right[column]. A lane takes as many adjacent products as it spans."""
        self.store_vectors(
            _multiply_accumulate(self.builder, total, left[row], right[column], self.vector_type)
            for (row, column), total in zip(self.variables, self.load_vectors(), strict=True)
        )


def can_pack_operands(dtype: Any) -> bool:
    return dtype == types.int32 and _HAS_AVX2


def pack_vectors(builder: Any, first: Any, second: Any) -> Any:
    """Narrows two int32 vectors into one, in a lane order that is the same for every call."""
    result_type = ir.VectorType(ir.IntType(16), 2 * first.type.count)
    name = _get_x86_name("packssdw", "packssdw")
    return call_intrinsic(builder, name, result_type, first, second)


def _get_x86_name(avx2_name: str, avx512_name: str) -> str:
    return (
        f"llvm.x86.avx512.{avx512_name}.512" if VECTOR_BITS == 512 else f"llvm.x86.avx2.{avx2_name}"
    )


def _multiply_accumulate(builder: Any, total: Any, a: Any, b: Any, vector_type: LanesType) -> Any:
    if vector_type.is_float:
        name = f"llvm.fmuladd.{get_intrinsic_suffix(a.type)}"
        return call_intrinsic(builder, name, a.type, a, b, total)
    products_per_lane = a.type.count // vector_type.lane_count
    if products_per_lane == 4 and HAS_VNNI:
        name = f"llvm.x86.avx512.vpdpbusd.{VECTOR_BITS}"
        return call_intrinsic(builder, name, total.type, total, a, b)
    if products_per_lane == 2 and _HAS_AVX2:
        name = _get_x86_name("pmadd.wd", "pmaddw.d")
        return builder.add(total, call_intrinsic(builder, name, total.type, a, b))
    wide_type = ir.VectorType(total.type.element, a.type.count)
    extend_a = builder.zext if products_per_lane == 4 else builder.sext
    products = builder.mul(extend_a(a, wide_type), builder.sext(b, wide_type))
    while products.type != total.type:
        halves = [range(start, products.type.count, 2) for start in (0, 1)]
        products = builder.add(*[shuffle_lanes(builder, products, products, h) for h in halves])
    return builder.add(total, products)


def reduce_vectors(builder: Any, vectors: list[Any], dtype: Any) -> Any:
    """Returns one vector whose lane i is the sum of the lanes of `vectors[i]`.

    It adds adjacent lanes, then adjacent pairs and so on, in the same order for any vector count.
    """
    result_count, lane_count = len(vectors), vectors[0].type.count
    segment_size = min(max(_SEGMENT_BITS // dtype.bitwidth, 1), lane_count)
    for unit, group in ((1, segment_size), (segment_size, lane_count)):
        even = [
            operand + start + offset + lane
            for start in range(0, lane_count, group)
            for operand in (0, lane_count)
            for offset in range(0, group, 2 * unit)
            for lane in range(unit)
        ]
        halves = even, [index + unit for index in even]
        for _ in range((group // unit).bit_length() - 1):
            vectors = [
                add_vectors(
                    builder, *(shuffle_lanes(builder, pair[0], pair[-1], h) for h in halves)
                )
                for pair in batched(vectors, 2, strict=False)
            ]
    totals = concatenate_vectors(builder, vectors)
    return shuffle_lanes(builder, totals, totals, range(result_count))


def concatenate_vectors(builder: Any, vectors: list[Any]) -> Any:
    while len(vectors) > 1:
        pairs = batched(vectors, 2, strict=True)
        vectors = [shuffle_lanes(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return vectors[0]
