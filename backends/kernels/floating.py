"""The float backends' implementations of `interface.py` and of the smooth transfer functions."""

import math

from ..compiler.lanes import (
    Lanes,
    check_any_unlikely,
    convert_lanes,
    extract_float,
    get_lane_bits,
    get_power_of_two,
    load_lanes,
    make_wide_vector,
    reduce_max,
    reduce_min,
    reduce_sum,
    round_float_half_even,
    select_lanes,
    select_max,
    select_min,
    store_lanes,
)
from ..compiler.structs import StorageArray
from ..interface import narrow
from ..structs import (
    BLOCK_HEIGHT,
    InputBuffer,
    LearningRate,
    RowCursor,
    Signal,
    TransferFunction,
    Weights,
)
from .input_loading import KEEP_FRACTIONS, copy_rows_in_bounds, load_scaled_values
from .prefetching import fill_prefetch_queue
from .sums import add_to_sums, mask_padding, pop_sums
from .transfer_functions import narrow_relative_to_max

_INVERSE_FACTORIALS = tuple(1 / math.factorial(power) for power in range(14))
_LN2 = 0.6931471805599453
_LN2_HIGH = 355 / 512  # has few significant bits, so that its integer multiples are exact
_LN2_LOW = -2.1219444005469058e-4  # ln 2 - _LN2_HIGH


class FloatWeights(Weights):
    """The weights of a float backend."""

    velocity: StorageArray  # allocated only with momentum


def _record_range(signal: Signal, minima: Lanes, maxima: Lanes) -> None:
    counters = signal.counters
    if check_any_unlikely((minima < counters.unclamped_min) | (maxima > counters.unclamped_max)):
        counters.unclamped_min = min(counters.unclamped_min, extract_float(reduce_min(minima)))
        counters.unclamped_max = max(counters.unclamped_max, extract_float(reduce_max(maxima)))


def narrow_floats(signal: Signal) -> None:
    """Implements `narrow`: moves the sums to the values without rounding."""
    zeros = minima = maxima = make_wide_vector(signal)
    for row in range(signal.context.row_count):
        for column in range(0, signal.width, len(zeros)):
            value = pop_sums(signal, row, column, zeros)
            store_lanes(signal.values, row * signal.stride + column, value)
            minima, maxima = select_min(minima, value), select_max(maxima, value)
    _record_range(signal, minima, maxima)


def load_float_batch(signal: Signal, buffer: InputBuffer, cursor: RowCursor) -> None:
    """Implements `load_batch`."""
    fill_prefetch_queue(signal, buffer, cursor)
    vector_type, width = make_wide_vector(signal), signal.width
    row, row_count = 0, signal.context.row_count
    while row < row_count:
        bounds = signal.counters.unclamped_min, signal.counters.unclamped_max, KEEP_FRACTIONS
        row = copy_rows_in_bounds(signal, buffer, cursor, row, bounds)
        for column in range(0, width if row < row_count else 0, len(vector_type)):
            value = load_scaled_values(buffer, cursor, row, column, width, vector_type)
            store_lanes(signal.values, row * signal.stride + column, value)
            _record_range(signal, value, value)
        row += 1


def divide_floats(result: Signal, numerator: Signal, divisor: Signal) -> None:
    """Implements `divide`."""
    zeros = make_wide_vector(result)
    for row in range(result.context.row_count):
        denominator = reduce_sum(pop_sums(divisor, row, 0, zeros))
        for column in range(0, result.width, len(zeros)):
            value = load_lanes(numerator.values, row * numerator.stride + column, zeros)
            add_to_sums(result, row, column, select_lanes(denominator != 0, value / denominator, 0))
    narrow(result)


def adjust_floats_online(
    weights: FloatWeights, post: Signal, pre: Signal, rate: LearningRate
) -> None:
    """Implements `adjust` for a batch of one row."""
    for row in range(weights.height):
        if post.values[row] != 0 or rate.momentum != 0:
            update = pre.values, 0, rate.value * post.values[row]
            _apply_row_update(weights, row, update, rate.momentum)


def apply_float_block_update(weights: FloatWeights, first_row: int, rate: LearningRate) -> None:
    """Implements `apply_block_update`."""
    zeros, sums = make_wide_vector(weights), weights.sums
    rate_per_row = rate.value / weights.context.row_count
    for j in range(min(BLOCK_HEIGHT, weights.height - first_row)):
        update = sums, j * weights.stride, rate_per_row
        _apply_row_update(weights, first_row + j, update, rate.momentum)
        for column in range(0, weights.width, len(zeros)):
            store_lanes(sums, j * weights.stride + column, zeros)


def _apply_row_update(
    weights: FloatWeights, row: int, update: tuple[StorageArray, int, float], momentum: float
) -> None:
    """`update` is (source, start, scale): the update of column i is source[start + i] * scale."""
    source, start, scale = update
    vector_type = make_wide_vector(weights)
    values, velocity, row_start = weights.values, weights.velocity, row * weights.stride
    for column in range(0, weights.width, len(vector_type)):
        index = row_start + column
        change = load_lanes(source, start + column, vector_type) * scale
        if momentum != 0:
            change += load_lanes(velocity, index, vector_type) * momentum
            store_lanes(velocity, index, change)
        store_lanes(values, index, load_lanes(values, index, vector_type) + change)


def compute_exponential(value: Lanes) -> Lanes:
    """Returns exp(value) as 2**n * exp(remainder), by a Taylor series. libm's is not vectorized."""
    is_float32 = get_lane_bits(value) == 32
    limit = 87.0 if is_float32 else 708.0  # keeps the result a normal number
    value = select_lanes(value < -limit, convert_lanes(-limit, value), value)  # preserves NaN
    value = select_lanes(value > limit, convert_lanes(limit, value), value)
    n = round_float_half_even(value * (1 / _LN2))
    remainder = value - n * _LN2_HIGH - n * _LN2_LOW
    series = convert_lanes(0, value)
    for power in range(7 if is_float32 else 13, -1, -1):
        series = series * remainder + _INVERSE_FACTORIALS[power]
    return series * get_power_of_two(select_lanes(n == n, n, 0))


def apply_logistic(function: TransferFunction, potential: Signal, output: Signal) -> None:
    """output = 1 / (1 + exp(-beta * potential))"""
    narrow(potential)
    vector_type = make_wide_vector(output)
    for row in range(output.context.row_count):
        start = row * output.stride
        for index in range(start, start + output.width, len(vector_type)):
            exponent = load_lanes(potential.values, index, vector_type) * -function.beta
            store_lanes(output.sums, index, 1 / (1 + compute_exponential(exponent)))
    narrow(output)


def apply_tanh(function: TransferFunction, potential: Signal, output: Signal) -> None:
    """output = tanh(beta * potential / 2), which is `bipolar`, and `tanh` when beta is 2."""
    narrow(potential)
    for row in range(output.context.row_count):
        for index in range(row * output.stride, row * output.stride + output.width):
            output.sums[index] = math.tanh(0.5 * function.beta * potential.values[index])
    narrow(output)


def apply_softmax(function: TransferFunction, potential: Signal, output: Signal) -> None:
    """output = exp(potential) / the row's sum of exp(potential)"""
    narrow_relative_to_max(potential)
    zeros, sums = make_wide_vector(output), output.sums
    for row in range(output.context.row_count):
        start, total = row * output.stride, zeros
        for column in range(0, output.width, len(zeros)):
            exponent = load_lanes(potential.values, start + column, zeros)
            terms = mask_padding(output, column, compute_exponential(exponent))
            store_lanes(sums, start + column, terms)
            total += terms
        total = reduce_sum(total)
        for index in range(start, start + output.width, len(zeros)):
            store_lanes(sums, index, load_lanes(sums, index, zeros) / total)
    narrow(output)
