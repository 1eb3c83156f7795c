"""The forward product of constant 16-bit weights, from a copy that has a neuron in each lane.

Its sums need no reduction across lanes, and bytes multiply twice as fast where the CPU has VNNI.
"""

from typing import Any

from numpy.typing import NDArray

from ..compiler.lanes import (
    convert_lanes,
    get_lane_indices,
    get_tile_height,
    load_lanes,
    load_tile,
    make_element_vector,
    make_int32_vector,
    make_tile_vector,
    select_lanes,
    store_lanes,
    store_tile,
)
from ..compiler.structs import Int32Array, Uint8Array
from ..structs import PADDING, PackedWeights, Signal
from .tiles import fits_in_bits, get_max_abs_code, multiply_transposed
from .word_tiles import claim_tile_prefetches, get_tile_width, multiply_word_tile


class PackedCodes(PackedWeights):
    """The packed copy of an integer matrix: see backends/weight_packing.py.

    Attributes:
        pairs: Words of two weights, indexed by strip of `PADDING` neurons, input word and neuron.
        has_bytes: Whether `quads` and `source_bytes` are set.
        quads: As `pairs`, with four weights in a word.
        source_bytes: Scratch for a batch of the source.
        row_norm: The largest sum of |weight| of one neuron.
        segment_norm: The largest such sum over `PADDING` aligned inputs.
    """

    pairs: Int32Array
    has_bytes: bool
    quads: Int32Array
    source_bytes: Uint8Array
    row_norm: float
    segment_norm: float


def multiply_packed(
    packed: PackedCodes, result: Signal, weights: Signal, source: Signal, shift: int
) -> None:
    """Implements `PackedWeights.multiply`."""
    row_count, depth, stride = result.context.row_count, source.padded_width, source.stride
    max_norm, span = (2**31 - 1) / max(get_max_abs_code(source), 1.0), depth
    if packed.row_norm > max_norm:
        span = int(max_norm / packed.segment_norm) * PADDING
    if span == 0:
        multiply_transposed(result, source, weights, row_count, depth, shift, 0, result.width)
    elif packed.has_bytes and source.least == 0 and fits_in_bits(source, 9):
        values, source_bytes = source.values, packed.source_bytes
        vector_type = make_element_vector(values)
        for index in range(0, row_count * stride, len(vector_type)):
            store_lanes(source_bytes, index, load_lanes(values, index, vector_type))
        _run_word_tiles(packed, result, source, (source_bytes, packed.quads, 4), span, shift)
    else:
        _run_word_tiles(packed, result, source, (source.values, packed.pairs, 2), span, shift)


def _run_word_tiles(
    packed: PackedCodes,
    result: Signal,
    source: Signal,
    operands: tuple[NDArray[Any], Int32Array, int],
    span: int,
    shift: int,
) -> None:
    """`operands` is the source's values, the weights' words, and the number of terms in a word."""
    (values, words, word_size), zeros = operands, make_tile_vector(make_int32_vector())
    row_count, depth, stride = result.context.row_count, source.padded_width, source.stride
    wide_type, tile_width = make_element_vector(result.sums, zeros), get_tile_width(zeros)
    queue, sum_count = source.prefetch, row_count * result.padded_width
    pending = claim_tile_prefetches(queue, sum_count, depth // word_size, word_size, zeros)
    for column in range(0, result.width, tile_width):
        strip_start = column // PADDING * PADDING * depth // word_size + column % PADDING
        for next_row in range(0, row_count, get_tile_height()):
            row = min(next_row, row_count - get_tile_height())  # the last tile may overlap
            for term in range(0, depth, span):
                left = values, row * stride + term, word_size
                right = words, strip_start + term // word_size * PADDING, PADDING
                length = min(span, depth - term) // word_size
                tile, pending = multiply_word_tile(
                    zeros, (left, stride, right), length, queue, pending
                )
                if row < next_row:
                    tile = select_lanes(
                        get_lane_indices(tile) >= (next_row - row) * tile_width, tile, 0
                    )
                sums = result.sums, row * result.stride + column, result.stride
                store_tile(
                    sums, load_tile(sums, wide_type) + (convert_lanes(tile, wide_type) << shift)
                )
