"""Batch sums of outer products, computed one weight block at a time so that they stay in cache."""

from ..compiler.lanes import (
    extract_float,
    load_lanes,
    load_masked,
    make_float64_vector,
    make_narrow_vector,
    make_wide_vector,
    reduce_sum,
    store_lanes,
)
from ..compiler.linking import operation
from ..interface import apply_block_update
from ..structs import BLOCK_HEIGHT, LearningRate, Signal, Weights
from .sums import align_sums
from .tiles import get_max_abs_code, multiply_matrices

PANEL_HEIGHT = 64  # weight rows whose postsynaptic factors stay in cache while tiles cover them
MAX_PANEL_ROW_COUNT = 1024  # the factors of a larger batch would not


@operation
def add_outer_product(
    weights: Weights, first_row: int, post: Signal, pre: Signal, sign: int
) -> None:
    """weights.sums[j, i] += sign * the batch sum of post[first_row + j] * pre[i]"""
    row_count, height = weights.context.row_count, min(BLOCK_HEIGHT, weights.height - first_row)
    shift = align_sums(weights, post.format.fraction_bits + pre.format.fraction_bits, BLOCK_HEIGHT)
    factors, post_stride = weights.factors, post.stride if post.height > 1 else 0
    values, transposed, has_nonzero = post.values, factors.values, False
    for j in range(height):
        l1_norm, start = 0.0, j * factors.stride
        for row in range(row_count):
            transposed[start + row] = values[row * post_stride + first_row + j]
        transposed[start + row_count] = 0  # the matrix product reads batch rows in pairs
        for row in range(0, row_count, len(make_narrow_vector(post))):
            l1_norm += _sum_magnitudes(factors, start + row, row_count - row)
        bound = l1_norm * post.format.step * get_max_abs_code(pre) * pre.format.step
        weights.row_bounds[j] += bound
        has_nonzero |= l1_norm != 0.0
    if has_nonzero:
        factors.least, factors.most = post.least, post.most
        if sign < 0:
            _negate_block_sums(weights)
        multiply_matrices(weights, factors, pre, height, row_count, shift, 0, weights.width)
        if sign < 0:
            _negate_block_sums(weights)


def _sum_magnitudes(factors: Signal, index: int, count: int) -> float:
    """Returns the sum of |value| over one vector, or over `count` values if that is fewer."""
    float_type = make_float64_vector(make_narrow_vector(factors))
    values = load_masked(factors.values, index, count, float_type)
    return float(extract_float(reduce_sum(abs(values))))


def _negate_block_sums(weights: Weights) -> None:
    """Negating the factors instead would overflow at the most negative code."""
    vector_type = make_wide_vector(weights)
    for index in range(0, BLOCK_HEIGHT * weights.stride, len(vector_type)):
        store_lanes(weights.sums, index, -load_lanes(weights.sums, index, vector_type))


@operation
def adjust_rows(
    weights: Weights, post: Signal, pre: Signal, rate: LearningRate, start: int, end: int
) -> None:
    """Applies `adjust` to the weight rows from `start` to `end`."""
    adjust_blocks(weights, post, pre, rate, start, end)


def adjust_blocks(
    weights: Weights, post: Signal, pre: Signal, rate: LearningRate, start: int, end: int
) -> None:
    """Implements `adjust_rows` for every backend and optimizer, through the exact sums."""
    for first_row in range(start, end, BLOCK_HEIGHT):
        add_outer_product(weights, first_row, post, pre, 1)
        apply_block_update(weights, first_row, rate)
