"""The batch update of integer weights whose factors fit in 16 bits and whose sums fit in 32.

That is the usual case, and it needs no wide sums. A *panel* is `PANEL_HEIGHT` rows of
weights. Each of its tiles is summed, rounded and added to the weights while it is in registers.
"""

from ..compiler.lanes import (
    convert_lanes,
    extract_int,
    get_power_of_two,
    get_tile_height,
    load_tile,
    make_element_vector,
    make_float32_vector,
    make_float64_vector,
    make_int32_vector,
    make_tile_vector,
    make_wide_vector,
    reduce_max,
    select_max,
    store_lanes,
    store_tile,
)
from ..compiler.structs import Int32Array
from ..structs import BLOCK_HEIGHT, LearningRate, Signal
from .gradient_terms import get_decay_term
from .half_even_updates import (
    add_with_overflow,
    can_round_as_float,
    round_as_float,
)
from .input_loading import load_partial
from .outer_products import MAX_PANEL_ROW_COUNT, PANEL_HEIGHT, adjust_blocks
from .registers import (
    BOUND_MARGIN,
    SOURCE_STRIDE,
    Registers,
    add_rounded_update,
    can_change_weights,
    fits_in_int32,
    get_update_shift,
    is_plain_update,
    update_bounds,
)
from .rounding import get_observed_range, is_outside_range
from .tiles import Region, fits_in_bits, get_max_abs_code
from .word_tiles import claim_tile_prefetches, get_tile_width, multiply_word_tile, prefetch_tile

# `Registers.panel` holds a tile's sums, the L1 norm of post for each weight row, and then rows of
# PANEL_HEIGHT pairs: those of post, and those of one tile's columns of pre.
_NORMS_START = BLOCK_HEIGHT * SOURCE_STRIDE
_POST_START = _NORMS_START + PANEL_HEIGHT

# the left shift of the products, the factor of the weights, a bound on the sums of both
type _Terms = tuple[int, int, float]


def get_panel_length(row_count: int) -> int:
    """Returns the length of `Registers.panel`, for batches of up to `row_count` rows."""
    return _POST_START + PANEL_HEIGHT * (min(row_count, MAX_PANEL_ROW_COUNT) + 1)


def adjust_panels(
    weights: Registers, post: Signal, pre: Signal, rate: LearningRate, start: int, end: int
) -> None:
    """Implements `adjust_rows`."""
    is_eligible = (
        is_plain_update(weights)
        and weights.context.row_count <= MAX_PANEL_ROW_COUNT
        and fits_in_bits(post, 16)
        and fits_in_bits(pre, 16)
    )
    for first_row in range(start, end, PANEL_HEIGHT):
        end_row = min(first_row + PANEL_HEIGHT, end)
        if not (is_eligible and _try_adjust_panel(weights, post, pre, rate, first_row, end_row)):
            adjust_blocks(weights, post, pre, rate, first_row, end_row)
    update_bounds(weights)


def _try_adjust_panel(
    weights: Registers, post: Signal, pre: Signal, rate: LearningRate, first_row: int, end_row: int
) -> bool:
    """Updates one panel, unless a sum could overflow. Returns whether it did."""
    panel, height = weights.panel, end_row - first_row
    product_bits = post.format.fraction_bits + pre.format.fraction_bits
    coefficient, decay_bits, max_decay = get_decay_term(weights, rate)
    sum_bits = max(product_bits, decay_bits) if coefficient else product_bits
    product_shift, decay_bound = sum_bits - product_bits, max_decay * get_power_of_two(sum_bits)
    unit_bound = get_max_abs_code(pre) * get_power_of_two(product_shift)
    max_abs_sum = _store_norms(panel, post, first_row, height) * unit_bound + decay_bound
    if max_abs_sum * BOUND_MARGIN >= 2**31 or product_shift > 30:
        return False
    shift = get_update_shift(weights, sum_bits, rate)
    if can_change_weights(weights, max_abs_sum * rate.mantissa, shift):
        decay_factor = -int(coefficient) << (sum_bits - decay_bits) if coefficient else 0
        terms = product_shift, decay_factor, max_abs_sum
        _store_row_pairs(panel, _POST_START, post, first_row, height)
        _update_tiles(weights, pre, (first_row, end_row), terms, rate.mantissa, shift)
    for row in range(height if weights.buffered else 0):
        row_bound = panel[_NORMS_START + row] * unit_bound + decay_bound
        if can_change_weights(weights, row_bound * rate.mantissa, shift):
            weights.refresh_row(weights, first_row + row)
    return True


def _update_tiles(
    weights: Registers, pre: Signal, rows: tuple[int, int], terms: _Terms, mantissa: int, shift: int
) -> None:
    """weights += round(sums * mantissa / 2**shift), for `rows`, whose pairs of post are stored."""
    (first_row, end_row), (product_shift, decay_factor, max_abs_sum) = rows, terms
    panel, values, stride, queue = weights.panel, weights.held.values, weights.stride, pre.prefetch
    zeros, pair_count = make_tile_vector(make_int32_vector()), (weights.context.row_count + 1) // 2
    tile_width, code_type = get_tile_width(zeros), make_element_vector(values, zeros)
    pre_start = _POST_START + pair_count * PANEL_HEIGHT
    weight_count = (end_row - first_row) * weights.padded_width
    pending = claim_tile_prefetches(queue, weight_count, pair_count, 2, zeros)
    scale = mantissa * get_power_of_two(-shift)
    float32_scale = convert_lanes(scale, make_float32_vector(zeros))
    float64_scale = convert_lanes(scale, make_float64_vector(zeros))
    fits_float32 = can_round_as_float(weights, max_abs_sum, mantissa, shift, float32_scale)
    fits_float64 = can_round_as_float(weights, max_abs_sum, mantissa, shift, float64_scale)
    observed_range = get_observed_range(weights.held, make_element_vector(values))
    for column in range(0, weights.width, tile_width):
        _store_row_pairs(panel, pre_start, pre, column, tile_width)
        for row in range(first_row, end_row, get_tile_height()):
            matrix = values, row * stride + column, stride
            prefetch_tile(matrix, zeros)
            post_pairs = panel, _POST_START + row - first_row, PANEL_HEIGHT
            operands = post_pairs, 1, (panel, pre_start, PANEL_HEIGHT)
            sums, pending = multiply_word_tile(zeros, operands, pair_count, queue, pending)
            if decay_factor:
                sums = (sums << product_shift) + load_tile(matrix, sums) * decay_factor
            if fits_float32:
                changes = round_as_float(sums, float32_scale, code_type)
            elif fits_float64:
                changes = round_as_float(sums, float64_scale, code_type)
            else:
                store_tile((panel, 0, SOURCE_STRIDE), sums)
                region = row, min(row + get_tile_height(), end_row), column, column + tile_width
                _add_stored_sums(weights, region, max_abs_sum, mantissa, shift)
                continue
            codes = load_tile(matrix, code_type) + changes
            if is_outside_range(codes, observed_range):
                add_with_overflow(weights, matrix[1], changes, tile_width)
            else:
                store_tile(matrix, codes)


def _add_stored_sums(
    weights: Registers, region: Region, max_abs_sum: float, mantissa: int, shift: int
) -> None:
    """Rounds the tile at the start of `weights.panel` in integer lanes, for any mode."""
    update, int32_type = (weights.panel, 0, mantissa, shift), make_int32_vector()
    if fits_in_int32(weights.held, max_abs_sum * mantissa * BOUND_MARGIN, shift):
        add_rounded_update(weights, region, update, int32_type)
    else:
        add_rounded_update(weights, region, update, make_wide_vector(weights))


def _store_norms(panel: Int32Array, post: Signal, first_column: int, count: int) -> int:
    """Stores the batch sums of |post| for `count` columns, and returns their maximum."""
    zeros = maxima = make_int32_vector()
    values, stride = post.values, post.stride if post.height > 1 else 0
    for column in range(0, count, len(zeros)):
        norms = zeros
        for row in range(post.context.row_count):
            index = row * stride + first_column + column
            norms += abs(
                load_partial(values, index, post.padded_width - first_column - column, zeros)
            )
        store_lanes(panel, _NORMS_START + column, norms)
        maxima = select_max(maxima, norms)
    return int(extract_int(reduce_max(maxima)))


def _store_row_pairs(
    panel: Int32Array, start: int, signal: Signal, first_column: int, count: int
) -> None:
    """Stores `count` columns of each two batch rows as 16-bit pairs. An odd row pairs with 0."""
    zeros, values, row_count = make_int32_vector(), signal.values, signal.context.row_count
    stride = signal.stride if signal.height > 1 else 0
    for column in range(0, count, len(zeros)):
        remaining_count = signal.padded_width - first_column - column
        for row in range(0, row_count, 2):
            index = row * stride + first_column + column
            pairs = load_partial(values, index, remaining_count, zeros) & 0xFFFF
            if row + 1 < row_count:
                pairs |= load_partial(values, index + stride, remaining_count, zeros) << 16
            store_lanes(panel, start + row // 2 * PANEL_HEIGHT + column, pairs)
