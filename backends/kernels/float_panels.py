"""The batch update of float weights by plain gradient descent, one tile at a time."""

from ..compiler.lanes import (
    get_tile_height,
    load_tile,
    make_tile_vector,
    make_wide_vector,
    store_tile,
)
from ..structs import LearningRate, Signal, Weights
from .gradient_terms import get_decay_term
from .outer_products import MAX_PANEL_ROW_COUNT, PANEL_HEIGHT, adjust_blocks
from .word_tiles import claim_tile_prefetches, get_tile_width, multiply_word_tile, prefetch_tile


def adjust_float_panels(
    weights: Weights, post: Signal, pre: Signal, rate: LearningRate, start: int, end: int
) -> None:
    """Implements `adjust_rows`."""
    row_count, zeros = weights.context.row_count, make_tile_vector(make_wide_vector(weights))
    if row_count > MAX_PANEL_ROW_COUNT:
        adjust_blocks(weights, post, pre, rate, start, end)
        return
    values, stride, post_stride = weights.values, weights.stride, post.stride * (post.height > 1)
    scale, decay = rate.value / row_count, get_decay_term(weights, rate)[0]
    queue, weight_count = pre.prefetch, (end - start) * weights.padded_width
    pending = claim_tile_prefetches(queue, weight_count, row_count, 1, zeros)
    for first_row in range(start, end, PANEL_HEIGHT):
        for column in range(0, weights.width, get_tile_width(zeros)):
            for row in range(first_row, min(first_row + PANEL_HEIGHT, end), get_tile_height()):
                operands = (post.values, row, post_stride), 1, (pre.values, column, pre.stride)
                matrix = values, row * stride + column, stride
                prefetch_tile(matrix, zeros)
                sums, pending = multiply_word_tile(zeros, operands, row_count, queue, pending)
                if decay != 0:
                    sums -= load_tile(matrix, zeros) * decay
                store_tile(matrix, load_tile(matrix, zeros) + sums * scale)
