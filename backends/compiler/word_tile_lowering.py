"""Lowers the functions in `lanes` that treat a whole tile as one vector."""

from typing import Any

from numba import types
from numba.core import cgutils

from . import lanes
from .primitives import register_primitive
from .tile_instructions import ACCUMULATOR_COUNT, MatrixView, Tile, concatenate_vectors
from .vectors import (
    INT64,
    LanesType,
    broadcast_scalar,
    cast_vector,
    get_native_vector_type,
    split_vector,
)

_HEIGHT = ACCUMULATOR_COUNT // 2


@register_primitive(lanes.get_tile_height)
def _define_tile_height() -> Any:
    return types.int64, lambda _: INT64(_HEIGHT)


@register_primitive(lanes.make_tile_vector)
def _define_tile_vector(vector_type: LanesType) -> Any:
    tile_type = LanesType(vector_type.dtype, vector_type.lane_count * ACCUMULATOR_COUNT)
    return tile_type, lambda *_: tile_type.make_constant()


@register_primitive(lanes.load_tile)
def _define_tile_load(matrix_type: Any, tile_type: LanesType) -> Any:
    def emit_ir(builder: Any, matrix: Any, _: Any) -> Any:
        view, width = MatrixView(builder, matrix_type, matrix), tile_type.lane_count // _HEIGHT
        rows = (view.load_vector(row, 0, width) for row in range(_HEIGHT))
        return concatenate_vectors(
            builder, [cast_vector(builder, row, view.dtype, tile_type.dtype) for row in rows]
        )

    return tile_type, emit_ir


@register_primitive(lanes.store_tile)
def _define_tile_store(matrix_type: Any, tile_type: LanesType) -> Any:
    def emit_ir(builder: Any, matrix: Any, tile: Any) -> None:
        view = MatrixView(builder, matrix_type, matrix)
        for row, vector in enumerate(split_vector(builder, tile, _HEIGHT)):
            view.store_vector(row, 0, cast_vector(builder, vector, tile_type.dtype, view.dtype))

    return types.none, emit_ir


@register_primitive(lanes.accumulate_word_tile)
def _define_word_tile(tile_type: LanesType, a_type: Any, _: Any, b_type: Any, _length: Any) -> Any:
    vector_type, a_dtype = get_native_vector_type(tile_type.dtype), a_type[0].dtype
    operand_type = get_native_vector_type(types.int16 if a_dtype == types.int32 else a_dtype)
    lane_count, word_size = vector_type.lane_count, tile_type.dtype.bitwidth // a_dtype.bitwidth

    def emit_ir(
        builder: Any, initial: Any, left: Any, a_row_stride: Any, right: Any, length: Any
    ) -> Any:
        a, b = MatrixView(builder, a_type, left), MatrixView(builder, b_type, right)
        tile = Tile(builder, vector_type, _HEIGHT, 2)
        tile.store_vectors(split_vector(builder, initial, ACCUMULATOR_COUNT))

        def broadcast_word(k: Any, row: int) -> Any:
            word = a.load_vector(k, builder.mul(a_row_stride, INT64(row)), word_size)
            word = builder.bitcast(word, vector_type.ir_type.element)
            return broadcast_scalar(builder, word, lane_count)

        with cgutils.for_range(builder, length) as loop:
            columns = [b.load_vector(loop.index, start, lane_count) for start in (0, lane_count)]
            rows = [broadcast_word(loop.index, row) for row in range(_HEIGHT)]
            tile.accumulate_products(
                *(
                    [builder.bitcast(v, operand_type.ir_type) for v in side]
                    for side in (rows, columns)
                )
            )
        return concatenate_vectors(builder, tile.load_vectors())

    return tile_type, emit_ir
