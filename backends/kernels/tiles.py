"""Tiled matrix products, for the result's columns from `start` to `end`.

The operands' bounds select the lanes: 32-bit operands are packed to 16 bits if they fit, and
partial sums stay narrow for as many terms as cannot overflow, before they go to the exact sums.
"""

from ..compiler.lanes import (
    MAX_TILE_LENGTH,
    TILE_COLUMN_PAIR,
    TILE_MULTI_ROW,
    TILE_PACKED,
    TILE_SINGLE_ROW,
    Lanes,
    accumulate_dot_tile,
    accumulate_matmul_tile,
    get_lane_bits,
    get_power_of_two,
    has_packed_tiles,
    make_int32_vector,
    make_narrow_vector,
    make_wide_vector,
)
from ..compiler.linking import operation
from ..structs import BLOCK_HEIGHT, PADDING, Signal
from .prefetching import PrefetchRange, claim_prefetch_range, prefetch_next_entries

_CACHED_ROW_BYTES = 4096  # a tile's rows then stay in the L1 cache while others stream through
_CACHED_ROW_COUNT = 128  # batch rows that stay in cache while every result column uses them
_SMALL_MATRIX_BYTES = 2**18  # so much of b stays in the L2 cache, while a takes the L1 cache
_L1_GROUP_BYTES = 20_000
_MIN_PACKED_SPAN = 8  # terms; with fewer, adding to the exact sums costs more than packing saves

# result, a, b
type _Matrices = tuple[Signal, Signal, Signal]
# Part of a matrix: first row, end row, first column, end column.
type Region = tuple[int, int, int, int]
# Part of a sum: first term, term count, left shift.
type _Terms = tuple[int, int, int]


def get_max_abs_code(signal: Signal) -> float:
    """Returns a bound on the signal's codes so far, or 0 for floats, which need no bound."""
    return float(max(-signal.least, signal.most))


def fits_in_bits(signal: Signal, bit_count: int) -> bool:
    """Whether the signal's codes so far are signed integers of `bit_count` bits."""
    return max(~signal.least, signal.most) >> (bit_count - 1) == 0


def _can_pack_operands(a: Signal, b: Signal) -> bool:
    return has_packed_tiles(a.values) and fits_in_bits(a, 16) and fits_in_bits(b, 16)


def _get_safe_term_count(a: Signal, b: Signal, term_count: int, vector_type: Lanes) -> int:
    """Returns how many products a * b one lane can sum without overflow, up to `term_count`."""
    lane_limit = get_power_of_two(get_lane_bits(vector_type) - 1) * 0.999
    max_product = get_max_abs_code(a) * get_max_abs_code(b)
    return term_count if max_product * term_count <= lane_limit else int(lane_limit / max_product)


def _get_dot_span(a: Signal, b: Signal, depth: int, vector_type: Lanes) -> int:
    """Returns the `span` of a dot tile, which is 0 if the lanes are too narrow."""
    terms_per_lane = _get_safe_term_count(a, b, depth, vector_type)
    return int(terms_per_lane * len(vector_type) // PADDING * PADDING)


@operation
def multiply_transposed(
    result: Signal,
    a: Signal,
    b: Signal,
    row_count: int,
    depth: int,
    shift: int,
    start: int,
    end: int,
) -> None:
    """result.sums[r, j] += (the sum over k < depth of a[r, k] * b[j, k]) << shift"""
    narrow_type, packed_type, matrices = (
        make_narrow_vector(result),
        make_int32_vector(),
        (result, a, b),
    )
    span = _get_dot_span(a, b, depth, narrow_type)
    packed_span = _get_dot_span(a, b, depth, packed_type) if _can_pack_operands(a, b) else 0
    tiled_rows, max_length = row_count - row_count % 4, MAX_TILE_LENGTH
    # A batch of one row is split too, so that a float's last bits do not depend on the batch size.
    if a.row_bytes > _CACHED_ROW_BYTES and result.width > 2 * BLOCK_HEIGHT:
        chunk_count = -(-a.row_bytes // _CACHED_ROW_BYTES)
        max_length = -(-depth // (chunk_count * PADDING)) * PADDING
    # Single-row tiles have 8 columns. A remainder of up to 4 columns is computed in pairs.
    pairs_start = end - (end - start) % 8 if (end - start) % 8 <= 4 else end
    sum_count = row_count * (end - start)
    pending = claim_prefetch_range(a.prefetch, sum_count * depth, sum_count // 16)
    first_term, group_height = 0, _CACHED_ROW_COUNT
    if (end - start) * b.row_bytes <= _SMALL_MATRIX_BYTES:
        group_height = max(_L1_GROUP_BYTES // a.row_bytes // 4, 1) * 4
    while first_term < depth:
        terms = first_term, min(max_length, depth - first_term), shift
        first_term += max_length
        if span == 0:
            region, wide_type = (0, row_count, start, end), make_wide_vector(result)
            _run_dot_tiles(matrices, region, terms, TILE_COLUMN_PAIR, wide_type, depth, pending)
            continue
        for first_row in range(0, tiled_rows, group_height):
            region = first_row, min(first_row + group_height, tiled_rows), start, end
            if packed_span:
                pending = _run_dot_tiles(
                    matrices, region, terms, TILE_PACKED, packed_type, packed_span, pending
                )
            else:
                pending = _run_dot_tiles(
                    matrices, region, terms, TILE_MULTI_ROW, narrow_type, span, pending
                )
        region = tiled_rows, row_count, start, pairs_start
        pending = _run_dot_tiles(
            matrices, region, terms, TILE_SINGLE_ROW, narrow_type, span, pending
        )
        region = tiled_rows, row_count, pairs_start, end
        pending = _run_dot_tiles(
            matrices, region, terms, TILE_COLUMN_PAIR, narrow_type, span, pending
        )


def _run_dot_tiles(
    matrices: _Matrices,
    region: Region,
    terms: _Terms,
    tile_kind: int,
    vector_type: Lanes,
    span: int,
    pending: PrefetchRange,
) -> PrefetchRange:
    """Covers `region` with tiles, and returns what they leave of `pending`."""
    result, a, b = matrices
    first_row, end_row, column, end_column = region
    first_term, term_count, shift = terms
    tile_shape = (0, 0)
    while first_row < end_row and column < end_column:
        row = first_row
        while row < end_row:
            sums = (result.sums, row * result.stride + column, result.stride)
            left = (a.values, row * a.stride + first_term, a.stride)
            right = (b.values, column * b.stride + first_term, b.stride)
            pending = prefetch_next_entries(a.prefetch, pending)
            tile_shape = accumulate_dot_tile(
                sums, left, right, term_count, shift, tile_kind, vector_type, span
            )
            row += tile_shape[0]
        column += tile_shape[1]
    return pending


@operation
def multiply_matrices(
    result: Signal,
    a: Signal,
    b: Signal,
    row_count: int,
    depth: int,
    shift: int,
    start: int,
    end: int,
) -> None:
    """result.sums[r, j] += (the sum over k < depth of a[r, k] * b[k, j]) << shift"""
    narrow_type, packed_type, matrices = (
        make_narrow_vector(result),
        make_int32_vector(),
        (result, a, b),
    )
    max_span = depth + 1 if row_count > BLOCK_HEIGHT else _CACHED_ROW_COUNT
    span, packed_span = _get_safe_term_count(a, b, max_span, narrow_type) // 2 * 2, 0
    if span == 0:
        whole_region, wide_type = (0, row_count, start, end), make_wide_vector(result)
        _run_matmul_tiles(matrices, whole_region, (depth, depth, shift), TILE_SINGLE_ROW, wide_type)
        return
    if _can_pack_operands(a, b):
        packed_span = _get_safe_term_count(a, b, max_span, packed_type) // 2 * 2
    tiled_rows = row_count - row_count % BLOCK_HEIGHT
    tiled_region, remainder = (0, tiled_rows, start, end), (tiled_rows, row_count, start, end)
    if packed_span >= min(span, _MIN_PACKED_SPAN):
        _run_matmul_tiles(
            matrices, tiled_region, (depth, packed_span, shift), TILE_PACKED, packed_type
        )
    else:
        _run_matmul_tiles(matrices, tiled_region, (depth, span, shift), TILE_MULTI_ROW, narrow_type)
    _run_matmul_tiles(matrices, remainder, (depth, span, shift), TILE_SINGLE_ROW, narrow_type)


def _run_matmul_tiles(
    matrices: _Matrices,
    region: Region,
    terms: tuple[int, int, int],
    tile_kind: int,
    vector_type: Lanes,
) -> None:
    """`terms` is the depth, the number of terms per tile, and the left shift."""
    result, a, b = matrices
    first_row, end_row, first_column, end_column = region
    depth, span, shift = terms
    first_term, tile_shape = 0, (0, 0)
    while first_row < end_row and first_term < depth:
        column, term_count = first_column, min(span, depth - first_term)
        while column < end_column:
            row = first_row
            while row < end_row:
                sums = (result.sums, row * result.stride + column, result.stride)
                left = (a.values, row * a.stride + first_term, a.stride)
                right = (b.values, first_term * b.stride + column, b.stride)
                tile_shape = accumulate_matmul_tile(
                    sums, left, right, term_count, shift, tile_kind, vector_type
                )
                row += tile_shape[0]
            column += tile_shape[1]
        first_term += span
