"""Squared Euclidean distances and winner-take-all selection."""

from ..compiler.lanes import (
    Lanes,
    convert_lanes,
    count_true,
    extract_float,
    extract_int,
    get_lane_bits,
    get_lane_indices,
    get_power_of_two,
    load_lanes,
    make_float64_vector,
    make_narrow_vector,
    make_wide_vector,
    reduce_min,
    reduce_sum,
    select_lanes,
    store_lanes,
)
from ..compiler.linking import operation
from ..compiler.structs import Float64Array, Int64Array
from ..interface import narrow
from ..structs import Signal, TransferFunction, Weights
from .sums import add_to_sums, align_sums, get_max_sum
from .tiles import get_max_abs_code


class WinnerState(TransferFunction):
    """The `winner` transfer function, with its results for each row of the batch."""

    winners: Int64Array  # neuron indices
    winning_sums: Float64Array  # the winners' exact sums, as real numbers


@operation
def subtract_distances(result: Signal, weights: Weights, source: Signal) -> None:
    """result.sums[j] -= the sum over i of (source[i] - weights[j, i])^2

    Args:
        result: One column per neuron.
        weights: One row per neuron.
        source: One column per input.
    """
    weight_bits, source_bits = weights.format.fraction_bits, source.format.fraction_bits
    fraction_bits = max(weight_bits, source_bits)
    shift = align_sums(result, 2 * fraction_bits, result.context.row_count)
    shifts = fraction_bits - weight_bits, fraction_bits - source_bits
    max_weight = get_max_abs_code(weights) * get_power_of_two(shifts[0])
    max_difference = max_weight + get_max_abs_code(source) * get_power_of_two(shifts[1])
    narrow_zeros, wide_zeros = make_narrow_vector(result), make_wide_vector(result)
    # Each lane must hold its partial sum of squares, and a float64 the total of all lanes.
    lane_limit = min(get_power_of_two(get_lane_bits(narrow_zeros) - 1), 2.0**53 / len(narrow_zeros))
    lane_bound = (max_difference * max_difference + 1) * (source.padded_width // len(narrow_zeros))
    fits_narrow = lane_bound < lane_limit and max(shifts) < 30
    for row in range(result.context.row_count):
        for first_neuron in range(0, weights.height, len(wide_zeros)):
            distances = wide_zeros
            for lane in range(min(len(wide_zeros), weights.height - first_neuron)):
                starts = (first_neuron + lane) * weights.stride, row * source.stride
                if fits_narrow:
                    squares = _sum_squares(weights, source, starts, shifts, narrow_zeros)
                    float_squares = convert_lanes(squares, make_float64_vector(narrow_zeros))
                    distance = convert_lanes(extract_float(reduce_sum(float_squares)), wide_zeros)
                else:
                    distance = reduce_sum(_sum_squares(weights, source, starts, shifts, wide_zeros))
                distances = select_lanes(get_lane_indices(wide_zeros) == lane, distance, distances)
            add_to_sums(result, row, first_neuron, -(distances << shift))


def _sum_squares(
    weights: Weights, source: Signal, starts: tuple[int, int], shifts: tuple[int, int], zeros: Lanes
) -> Lanes:
    """Sums squared differences per lane. `starts` and `shifts` are for (weights, source)."""
    total, weight_values, source_values = zeros, weights.values, source.values
    for column in range(0, source.width, len(zeros)):
        w = load_lanes(weight_values, starts[0] + column, zeros)
        x = load_lanes(source_values, starts[1] + column, zeros)
        difference = (x << shifts[1]) - (w << shifts[0])
        total += difference * difference
    return total


def select_winner(function: WinnerState, potential: Signal, output: Signal) -> None:
    """output = one_hot(argmax(sums)), and potential = Q(sums - max(sums)).

    The argmax is over the exact sums. On a tie, the lowest index wins.
    """
    vector_type, width = make_wide_vector(potential), potential.width
    for row in range(potential.context.row_count):
        start, winner = row * potential.stride, width
        max_sum = get_max_sum(potential.sums, start, width, vector_type)
        for column in range(0, width, len(vector_type)):
            difference = load_lanes(potential.sums, start + column, vector_type) - max_sum
            store_lanes(potential.sums, start + column, difference)
            if winner == width and count_true(difference == 0):
                lanes = get_lane_indices(vector_type)
                candidates = select_lanes(difference == 0, lanes, len(vector_type))
                winner = column + extract_int(reduce_min(candidates))
        function.winners[row] = winner = winner if winner < width else 0  # no match if max is NaN
        sum_step = get_power_of_two(-potential.format.sum_fraction_bits)
        function.winning_sums[row] = extract_float(max_sum) * sum_step
        add_one_hot(output, row, winner, function.on_code)
    narrow(potential)
    narrow(output)


def add_one_hot(output: Signal, row: int, neuron: int, code: float) -> None:
    """output.sums[row, neuron] += code"""
    vector_type = make_wide_vector(output)
    lane = neuron % len(vector_type)
    shift = output.format.sum_fraction_bits - output.format.fraction_bits
    term = convert_lanes(code, vector_type) << shift
    one_hot = select_lanes(get_lane_indices(vector_type) == lane, term, 0)
    add_to_sums(output, row, neuron - lane, one_hot)
