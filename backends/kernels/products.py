"""Matrix operations on weights and signals, which select serial or parallel execution."""

from ..compiler.linking import operation
from ..structs import BLOCK_HEIGHT, LearningRate, Signal, Weights
from .outer_products import adjust_rows
from .sums import align_sums
from .thread_pool import (
    MATRIX_PRODUCT_JOB,
    TRANSPOSED_PRODUCT_JOB,
    run_parallel_adjust,
    run_parallel_product,
    should_parallelize,
)
from .tiles import multiply_matrices, multiply_transposed


@operation
def add_weighted(result: Signal, weights: Weights, source: Signal) -> None:
    """result.sums[j] += the sum over i of weights[j, i] * source[i]

    Args:
        result: One column per neuron.
        weights: One row per neuron.
        source: One column per input.
    """
    row_count, depth = result.context.row_count, source.padded_width
    fraction_bits = weights.format.fraction_bits + source.format.fraction_bits
    shift = align_sums(result, fraction_bits, row_count)
    if should_parallelize(weights):
        run_parallel_product(result, source, weights, TRANSPOSED_PRODUCT_JOB, depth, shift)
    elif weights.is_packed and row_count >= BLOCK_HEIGHT:
        weights.packed.multiply(weights.packed, result, weights, source, shift)
    else:
        multiply_transposed(result, source, weights, row_count, depth, shift, 0, result.width)


@operation
def add_weighted_back(result: Signal, weights: Weights, source: Signal) -> None:
    """result.sums[i] += the sum over j of weights[j, i] * source[j], as in a backward pass.

    Args:
        result: One column per input.
        weights: One row per neuron.
        source: One column per neuron.
    """
    row_count, depth = result.context.row_count, weights.height
    fraction_bits = weights.format.fraction_bits + source.format.fraction_bits
    shift = align_sums(result, fraction_bits, row_count)
    if should_parallelize(weights):
        run_parallel_product(result, source, weights, MATRIX_PRODUCT_JOB, depth, shift)
    else:
        multiply_matrices(result, source, weights, row_count, depth, shift, 0, result.width)


@operation
def adjust(weights: Weights, post: Signal, pre: Signal, rate: LearningRate) -> None:
    """weights[j, i] += rate * the batch mean of post[j] * pre[i], rounded once.

    Args:
        weights: Trainable weights, with one row per neuron.
        post: The postsynaptic factor, with one column per neuron.
        pre: The presynaptic factor, with one column per input.
        rate: The learning rate, with its optimizer.
    """
    # Rounding statistics are float sums, whose last bits would depend on the split among threads.
    is_parallel = (
        should_parallelize(weights)
        and len(weights.worker_views) > 0
        and weights.context.statistics_weight == 0
    )
    adjust_rows(weights, post, pre, rate, 0, BLOCK_HEIGHT if is_parallel else weights.height)
    if is_parallel:  # the first weight block has quantized `rate`, so workers only read it
        run_parallel_adjust(weights, post, pre, rate)
