"""Weight updates other than a plain outer product. Each sums its terms exactly and rounds once."""

from ..compiler.lanes import (
    convert_lanes,
    get_lane_indices,
    load_lanes,
    make_wide_vector,
    select_lanes,
    store_lanes,
)
from ..compiler.linking import operation
from ..interface import apply_block_update
from ..structs import BLOCK_HEIGHT, LearningRate, Signal, Weights
from .gradient_terms import get_row_weight_code
from .outer_products import add_outer_product
from .sums import align_sums
from .tiles import get_max_abs_code


@operation
def adjust_towards(weights: Weights, post: Signal, pre: Signal, rate: LearningRate) -> None:
    """weights[j, i] += rate * the batch mean of post[j] * (pre[i] - weights[j, i])

    Args:
        weights: Trainable weights, with one row per neuron.
        post: The postsynaptic factor, with one column per neuron.
        pre: The vector that the rows of `weights` move towards.
        rate: The learning rate, with its optimizer.
    """
    for first_row in range(0, weights.height, BLOCK_HEIGHT):
        if _add_instar_terms(weights, first_row, post, pre) or rate.updates_every_weight:
            apply_block_update(weights, first_row, rate)


@operation
def adjust_by_contrast(
    weights: Weights,
    post: Signal,
    pre: Signal,
    negative_post: Signal,
    negative_pre: Signal,
    rate: LearningRate,
) -> None:
    """Applies a contrastive update: a positive phase minus a negative phase.

    weights[j, i] += rate * the batch mean of post[j] * pre[i] - negative_post[j] * negative_pre[i]

    Args:
        weights: Trainable weights, with one row per neuron.
        post: The postsynaptic factor of the positive phase.
        pre: The presynaptic factor of the positive phase.
        negative_post: The postsynaptic factor of the negative phase.
        negative_pre: The presynaptic factor of the negative phase.
        rate: The learning rate, with its optimizer.
    """
    for first_row in range(0, weights.height, BLOCK_HEIGHT):
        add_outer_product(weights, first_row, post, pre, 1)
        add_outer_product(weights, first_row, negative_post, negative_pre, -1)
        apply_block_update(weights, first_row, rate)


@operation
def adjust_mutually(weights: Weights, state: Signal, rate: LearningRate) -> None:
    """weights[j, i] += rate * the batch mean of state[j] * state[i], for j != i.

    Args:
        weights: A trainable square matrix.
        state: The neurons' outputs.
        rate: The learning rate, with its optimizer.
    """
    vector_type = make_wide_vector(weights)
    for first_row in range(0, weights.height, BLOCK_HEIGHT):
        add_outer_product(weights, first_row, state, state, 1)
        for neuron in range(first_row, min(first_row + BLOCK_HEIGHT, weights.height)):
            lane = neuron % len(vector_type)
            index = (neuron - first_row) * weights.stride + neuron - lane
            sums = load_lanes(weights.sums, index, vector_type)
            off_diagonal = select_lanes(get_lane_indices(vector_type) != lane, sums, 0)
            store_lanes(weights.sums, index, off_diagonal)
        apply_block_update(weights, first_row, rate)


def _add_instar_terms(weights: Weights, first_row: int, post: Signal, pre: Signal) -> bool:
    """Adds post * (pre - weights) to one weight block's sums, and returns whether any post != 0.

    Most values of `post` are usually 0, and those are skipped.
    """
    context, vector_type = weights.context, make_wide_vector(weights)
    fraction_bits = max(pre.format.fraction_bits, weights.format.fraction_bits)
    factor_bits = post.format.fraction_bits + context.row_weight_fraction_bits
    shift = align_sums(weights, factor_bits + fraction_bits, BLOCK_HEIGHT)
    pre_shift = fraction_bits - pre.format.fraction_bits
    weight_shift = fraction_bits - weights.format.fraction_bits
    max_pre = get_max_abs_code(pre) * pre.format.step
    max_difference = max_pre + get_max_abs_code(weights) * weights.format.step
    weight_values, pre_values, sums, has_nonzero = weights.values, pre.values, weights.sums, False
    for row in range(context.row_count):
        for j in range(min(BLOCK_HEIGHT, weights.height - first_row)):
            value = post.values[row * post.stride + first_row + j]
            if value != 0:
                magnitude = abs(float(value)) * post.format.step * context.row_weights[row]
                weights.row_bounds[j] += magnitude * max_difference
                row_factor = get_row_weight_code(context, row, vector_type) << shift
                factor, has_nonzero = convert_lanes(value, vector_type) * row_factor, True
                sum_start, pre_start = j * weights.stride, row * pre.stride
                weight_start = (first_row + j) * weights.stride
                for column in range(0, weights.width, len(vector_type)):
                    x = load_lanes(pre_values, pre_start + column, vector_type)
                    w = load_lanes(weight_values, weight_start + column, vector_type)
                    term = factor * ((x << pre_shift) - (w << weight_shift))
                    index = sum_start + column
                    store_lanes(sums, index, load_lanes(sums, index, vector_type) + term)
    return has_nonzero
