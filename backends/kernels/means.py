"""Subtraction of the mean over the columns of several signals, for integers and floats."""

from ..compiler.lanes import load_lanes, make_wide_vector, reduce_sum, select_lanes, store_lanes
from ..compiler.linking import operation
from ..structs import Signal
from .quantization import GUARD_BITS
from .sums import add_to_sums, align_sums, mask_padding


@operation
def add_row_sums(total: Signal, vector: Signal) -> None:
    """total.sums[row, 0] += the sum of vector[row]"""
    row_count, zeros = total.context.row_count, make_wide_vector(total)
    shift = align_sums(total, vector.format.fraction_bits + GUARD_BITS, row_count) + GUARD_BITS
    for row in range(row_count):
        partial_sums = zeros
        for column in range(0, vector.width, len(zeros)):
            partial_sums += load_lanes(vector.values, row * vector.stride + column, zeros)
        add_to_sums(total, row, 0, mask_padding(total, 0, reduce_sum(partial_sums) << shift))


@operation
def subtract_mean(result: Signal, total: Signal, input_count: int) -> None:
    """result.sums -= total.sums / input_count

    An integer quotient has `GUARD_BITS` extra fraction bits, and is truncated towards zero.
    """
    row_count, vector_type = result.context.row_count, make_wide_vector(result)
    shift = align_sums(result, total.format.sum_fraction_bits, row_count)
    for row in range(row_count):
        row_sum = reduce_sum(load_lanes(total.sums, row * total.stride, vector_type))
        magnitude = (abs(row_sum) // input_count) << shift
        for column in range(0, result.width, len(vector_type)):
            add_to_sums(result, row, column, select_lanes(row_sum < 0, magnitude, -magnitude))


@operation
def clear_row_sums(total: Signal) -> None:
    for row in range(total.context.row_count):
        store_lanes(total.sums, row * total.stride, make_wide_vector(total))
