"""Class weights, weight decay and masks, which act on a weight block's exact sums."""

from ..compiler.lanes import (
    Lanes,
    convert_lanes,
    get_power_of_two,
    load_lanes,
    make_wide_vector,
    select_lanes,
    store_lanes,
)
from ..compiler.linking import operation
from ..compiler.structs import StorageArray
from ..structs import BLOCK_HEIGHT, ExecutionContext, LearningRate, Signal, Weights
from .sums import align_sums
from .tiles import get_max_abs_code


def get_row_weight_code(context: ExecutionContext, row: int, vector_type: Lanes) -> Lanes:
    """Returns a batch row's weight, with `context.row_weight_fraction_bits` fraction bits."""
    code = context.row_weights[row] * get_power_of_two(context.row_weight_fraction_bits)
    return convert_lanes(code, vector_type)


def add_weighted_outer_product(
    weights: Weights, first_row: int, post: Signal, pre: Signal, sign: int
) -> None:
    """Implements `add_outer_product`, with each batch row's term multiplied by its weight."""
    context, vector_type = weights.context, make_wide_vector(weights)
    product_bits = post.format.fraction_bits + pre.format.fraction_bits
    shift = align_sums(weights, product_bits + context.row_weight_fraction_bits, BLOCK_HEIGHT)
    post_stride = post.stride if post.height > 1 else 0
    unit_bound = post.format.step * get_max_abs_code(pre) * pre.format.step
    for row in range(context.row_count):
        row_factor = (get_row_weight_code(context, row, vector_type) * sign) << shift
        for j in range(min(BLOCK_HEIGHT, weights.height - first_row)):
            value = post.values[row * post_stride + first_row + j]
            if value != 0:
                weights.row_bounds[j] += abs(float(value)) * context.row_weights[row] * unit_bound
                factor = convert_lanes(value, vector_type) * row_factor
                _add_scaled_row(weights, j, pre.values, row * pre.stride, factor)


def get_decay_term(weights: Weights, rate: LearningRate) -> tuple[float, int, float]:
    """Returns (c, fraction bits, bound): a batch's sums lose c * code, of magnitude <= bound."""
    weight_format = weights.held.format  # all zero on a float backend, which needs no bounds
    coefficient = rate.decay_mantissa * weights.context.row_count if weights.is_regularized else 0.0
    fraction_bits = weight_format.fraction_bits + rate.decay_fraction_bits
    max_abs_code = max(-weight_format.min_code, weight_format.max_code)
    return coefficient, fraction_bits, coefficient * max_abs_code * get_power_of_two(-fraction_bits)


@operation
def apply_block_gradient(weights: Weights, first_row: int, rate: LearningRate) -> None:
    """The backend's own `apply_block_update`, while the next kernel has that operation's slot."""


def apply_block_update_with_decay(weights: Weights, first_row: int, rate: LearningRate) -> None:
    """Implements `apply_block_update`: subtracts row_count * decay * w from the sums first."""
    coefficient, fraction_bits, bound = get_decay_term(weights, rate)
    if coefficient != 0:
        shift = align_sums(weights, fraction_bits, BLOCK_HEIGHT)
        factor = convert_lanes(-coefficient, make_wide_vector(weights)) << shift
        for j in range(min(BLOCK_HEIGHT, weights.height - first_row)):
            weights.row_bounds[j] += bound
            start = (first_row + j) * weights.stride
            _add_scaled_row(weights, j, weights.regularized_values, start, factor)
    apply_block_gradient(weights, first_row, rate)


@operation
def apply_masked_gradient(weights: Weights, first_row: int, rate: LearningRate) -> None:
    """The backend's own `apply_block_update`, while the next kernel has that operation's slot."""


def apply_block_update_with_mask(weights: Weights, first_row: int, rate: LearningRate) -> None:
    """Implements `apply_block_update`: first clears the sums where `weights.mask` is 0."""
    if weights.is_masked:
        vector_type, start = make_wide_vector(weights), first_row * weights.stride
        for index in range(0, BLOCK_HEIGHT * weights.stride, len(vector_type)):
            is_kept = load_lanes(weights.mask, start + index, vector_type) != 0
            sums = load_lanes(weights.sums, index, vector_type)
            store_lanes(weights.sums, index, select_lanes(is_kept, sums, 0))
    apply_masked_gradient(weights, first_row, rate)


def _add_scaled_row(
    weights: Weights, block_row: int, source: StorageArray, start: int, factor: Lanes
) -> None:
    """weights.sums[block_row, i] += factor * source[start + i]"""
    sums, sum_start = weights.sums, block_row * weights.stride
    for column in range(0, weights.width, len(factor)):
        term = load_lanes(source, start + column, factor) * factor
        store_lanes(sums, sum_start + column, load_lanes(sums, sum_start + column, factor) + term)
