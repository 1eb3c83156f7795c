"""Lowers the micro-kernels of matrix products: tiles of partial sums that stay in registers."""

from collections.abc import Iterable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from . import lanes
from .memory_lowering import emit_prefetch, get_vector_pointer
from .primitives import register_primitive
from .tile_instructions import (
    ACCUMULATOR_COUNT,
    MatrixView,
    Tile,
    can_pack_operands,
    concatenate_vectors,
    pack_vectors,
    reduce_vectors,
)
from .vectors import (
    INT64,
    LanesType,
    broadcast_scalar,
    cast_vector,
    shuffle_lanes,
)

_DOT_TILE_SHAPES = {
    lanes.TILE_MULTI_ROW: (ACCUMULATOR_COUNT // 4, 4),
    lanes.TILE_PACKED: (ACCUMULATOR_COUNT // 4, 4),
    lanes.TILE_SINGLE_ROW: (1, 8),
    lanes.TILE_COLUMN_PAIR: (1, 2),
}
_SHAPE_TYPE = types.UniTuple(types.int64, 2)


def _count_products_per_lane(operand_dtype: Any, vector_type: LanesType) -> int:
    """One instruction adds two products of 16-bit operands to a 32-bit lane."""
    return 2 if (operand_dtype, vector_type.dtype) == (types.int16, types.int32) else 1


def _pack_shape(builder: Any, height: int, width: int) -> Any:
    return cgutils.pack_array(builder, [INT64(height), INT64(width)])


def _define_unsupported_tile() -> Any:
    """The caller never reaches this tile, since `has_packed_tiles` rules it out."""
    return _SHAPE_TYPE, lambda builder, *_: _pack_shape(builder, 1, 1)


@register_primitive(lanes.has_packed_tiles)
def _define_has_packed_tiles(array_type: Any) -> Any:
    return types.boolean, lambda *_: ir.IntType(1)(can_pack_operands(array_type.dtype))


@register_primitive(lanes.transpose_tile)
def _define_transpose_tile(target_type: Any, matrix_type: Any, vector_type: LanesType) -> Any:
    size = vector_type.lane_count

    def emit_ir(builder: Any, target: Any, matrix: Any, _: Any) -> None:
        source = MatrixView(builder, matrix_type, matrix)
        tile = concatenate_vectors(builder, [source.load_vector(j, 0, size) for j in range(size)])
        indices = [j * size + k for k, j in product(range(size), repeat=2)]
        pointer = get_vector_pointer(builder, target, INT64(0), target_type.dtype, size * size)
        builder.store(shuffle_lanes(builder, tile, tile, indices), pointer, align=1)

    return types.none, emit_ir


class _DotTile(Tile):
    """Each vector holds the partial sums of one dot product: a row of `a` with a row of `b`."""

    def __init__(
        self, a: MatrixView, b: MatrixView, vector_type: LanesType, tile_kind: int
    ) -> None:
        is_scalar, self.is_packed = vector_type.lane_count == 1, tile_kind == lanes.TILE_PACKED
        self.height, self.width = (1, 1) if is_scalar else _DOT_TILE_SHAPES[tile_kind]
        super().__init__(a.builder, vector_type, self.height, self.width)
        self.a, self.b = a, b
        operand_dtype = types.int16 if self.is_packed else a.dtype
        self.step = vector_type.lane_count * _count_products_per_lane(operand_dtype, vector_type)

    def accumulate_terms(self, start: Any, end: Any) -> None:
        with cgutils.for_range_slice(self.builder, start, end, INT64(self.step)) as (k, _):
            self.accumulate_products(
                [self._load_operand(self.a, row, k) for row in range(self.height)],
                [self._load_operand(self.b, row, k) for row in range(self.width)],
            )

    def _load_operand(self, matrix: MatrixView, row: int, k: Any) -> Any:
        if not self.is_packed:
            return matrix.load_vector(row, k, self.step)
        half = self.step // 2
        starts = k, self.builder.add(k, INT64(half))
        return pack_vectors(self.builder, *(matrix.load_vector(row, i, half) for i in starts))

    def compute_totals(self, length: Any, span: Any, sum_dtype: Any) -> Any:
        """Returns a vector of the dot products, in row-major order, as `sum_dtype`.

        Integer lanes are summed with wraparound, and their upper halves restore the lost bits.
        That is cheaper than widening the lanes.
        """
        builder, dtype = self.builder, self.vector_type.dtype

        def reduce_tile(vectors: Iterable[Any]) -> Any:
            return reduce_vectors(builder, [*vectors], dtype)

        def widen_lanes(vector: Any) -> Any:
            return cast_vector(builder, vector, dtype, sum_dtype)

        def shift_to_upper_half(vector: Any) -> Any:
            return builder.shl(vector, vector.type([dtype.bitwidth // 2] * vector.type.count))

        if sum_dtype == dtype:
            self.accumulate_terms(INT64(0), length)
            return widen_lanes(reduce_tile(self.load_vectors()))
        zeros = LanesType(dtype, self.height * self.width).make_constant()
        carried = cgutils.alloca_once_value(builder, zeros)
        last_start = cgutils.alloca_once_value(builder, INT64(0))
        with builder.if_then(builder.icmp_signed("<", span, length), likely=False):
            carries = self._accumulate_spans(builder.sub(length, span), span, last_start)
            builder.store(reduce_tile(carries.load_vectors()), carried)
        self.accumulate_terms(builder.load(last_start), length)
        wrapped = reduce_tile(self.load_vectors())
        totals = cgutils.alloca_once_value(builder, widen_lanes(wrapped))
        safe_span = builder.mul(length, INT64(self.vector_type.lane_count))
        with builder.if_then(builder.icmp_signed("<", span, safe_span)):
            upper = reduce_tile(self._get_upper_halves())
            lower = widen_lanes(builder.sub(wrapped, shift_to_upper_half(upper)))
            upper = widen_lanes(builder.add(upper, builder.load(carried)))
            builder.store(builder.add(shift_to_upper_half(upper), lower), totals)
        return builder.load(totals)

    def _accumulate_spans(self, limit: Any, span: Any, end_variable: Any) -> Tile:
        """Accumulates each span that starts below `limit`, and moves the upper halves out."""
        builder = self.builder
        carries = Tile(builder, self.vector_type, self.height, self.width)
        mask = self.vector_type.make_constant(2 ** (self.vector_type.dtype.bitwidth // 2) - 1)
        with cgutils.for_range_slice(builder, INT64(0), limit, span) as (start, _):
            end = builder.add(start, span)
            self.accumulate_terms(start, end)
            carries.store_vectors(
                map(builder.add, carries.load_vectors(), self._get_upper_halves(), strict=True)
            )
            self.store_vectors(builder.and_(vector, mask) for vector in self.load_vectors())
            builder.store(end, end_variable)
        return carries

    def _get_upper_halves(self) -> list[Any]:
        half_bits = self.vector_type.make_constant(self.vector_type.dtype.bitwidth // 2)
        return [self.builder.ashr(vector, half_bits) for vector in self.load_vectors()]


@register_primitive(lanes.accumulate_dot_tile)
def _define_dot_tile(*argument_types: Any) -> Any:
    _, a_type, _, _, _, tile_kind, vector_type, _ = argument_types
    if not isinstance(tile_kind, types.IntegerLiteral):
        return None
    if tile_kind.literal_value == lanes.TILE_PACKED and not can_pack_operands(a_type[0].dtype):
        return _define_unsupported_tile()

    def emit_ir(builder: Any, *values: Any) -> Any:
        sums, a, b = (MatrixView(builder, argument_types[i], values[i]) for i in range(3))
        length, shift, _, _, span = values[3:]
        tile = _DotTile(a, b, vector_type, tile_kind.literal_value)
        totals = tile.compute_totals(length, span, sums.dtype)
        for r in range(tile.height):
            columns = range(r * tile.width, (r + 1) * tile.width)
            sums.add_vector(r, 0, shuffle_lanes(builder, totals, totals, columns), shift)
        return _pack_shape(builder, tile.height, tile.width)

    return _SHAPE_TYPE, emit_ir


@register_primitive(lanes.accumulate_matmul_tile)
def _define_matmul_tile(*argument_types: Any) -> Any:
    sums_type, a_type, _, _, _, tile_kind, vector_type = argument_types
    if not isinstance(tile_kind, types.IntegerLiteral):
        return None
    height, operand_dtype = 1, a_type[0].dtype
    if tile_kind.literal_value in (lanes.TILE_MULTI_ROW, lanes.TILE_PACKED):
        has_wide_sums = sums_type[0].dtype.bitwidth > 64  # these are added one lane at a time
        height = 2 if has_wide_sums else ACCUMULATOR_COUNT // 2
    if tile_kind.literal_value == lanes.TILE_PACKED:
        if not can_pack_operands(operand_dtype):
            return _define_unsupported_tile()
        operand_dtype = types.int16
    lane_count, step = vector_type.lane_count, _count_products_per_lane(operand_dtype, vector_type)
    interleaved = [lane + lane_count * row for lane in range(lane_count) for row in range(step)]

    def emit_ir(builder: Any, *values: Any) -> Any:
        sums, a, b = (MatrixView(builder, argument_types[i], values[i]) for i in range(3))
        length, shift = values[3:5]
        tile = Tile(builder, vector_type, height, 2)

        def broadcast_factors(r: int, k: Any) -> Any:
            """Returns a[r, k : k + step] in every lane."""
            factors = cast_vector(builder, a.load_vector(r, k, step), a.dtype, operand_dtype)
            word = builder.bitcast(factors, ir.IntType(operand_dtype.bitwidth * step))
            operand_type = LanesType(operand_dtype, lane_count * step).ir_type
            return builder.bitcast(broadcast_scalar(builder, word, lane_count), operand_type)

        def load_interleaved(rows: tuple[Any, Any], column: int) -> Any:
            first, last = (b.load_vector(row, column, lane_count) for row in rows)
            pairs = shuffle_lanes(builder, first, last, interleaved)
            return cast_vector(builder, pairs, b.dtype, operand_dtype)

        with cgutils.for_range_slice(builder, INT64(0), length, INT64(step)) as (k, _):
            rows = k, builder.add(k, INT64(step - 1))
            for row in rows[:step]:  # the next tile's columns, which hardware prefetchers miss
                emit_prefetch(builder, b.array, b.get_index(row, 2 * lane_count))
            right = [load_interleaved(rows, column) for column in (0, lane_count)]
            tile.accumulate_products([broadcast_factors(r, k) for r in range(height)], right)
        for (r, j), vector in zip(tile.variables, tile.load_vectors(), strict=True):
            widened = cast_vector(builder, vector, vector_type.dtype, sums.dtype)
            sums.add_vector(r, j * lane_count, widened, shift)
        return _pack_shape(builder, height, 2 * lane_count)

    return _SHAPE_TYPE, emit_ir
