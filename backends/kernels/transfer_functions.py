"""The transfer functions, derivatives and vetoes that integer and float backends share.

A transfer kernel narrows the potential's sums and sets output = Q(f(potential)). A derivative
kernel sets delta = Q(error * f'), with f' computed from the output, or for a threshold from the
potential.
"""

from ..compiler.lanes import (
    convert_lanes,
    load_lanes,
    make_wide_vector,
    select_lanes,
    select_max,
    select_min,
    store_lanes,
)
from ..compiler.linking import operation
from ..interface import narrow
from ..structs import Signal, TransferFunction, Weights
from .sums import add, add_product, add_to_sums, align_sums, get_max_sum


def apply_threshold(function: TransferFunction, potential: Signal, output: Signal) -> None:
    """Implements `step` and `sign`."""
    narrow(potential)
    row_count, vector_type = output.context.row_count, make_wide_vector(output)
    shift = align_sums(output, output.format.fraction_bits, row_count)
    on_term = convert_lanes(function.on_code, vector_type) << shift
    off_term = convert_lanes(function.off_code, vector_type) << shift
    for row in range(row_count):
        for column in range(0, output.width, len(vector_type)):
            v = load_lanes(potential.values, row * potential.stride + column, vector_type)
            fires = v > 0 if function.strict else v >= 0
            add_to_sums(output, row, column, select_lanes(fires, on_term, off_term))
    narrow(output)


def apply_linear(function: TransferFunction, potential: Signal, output: Signal) -> None:
    narrow(potential)
    add(output, potential, 1)
    narrow(output)


def apply_rectifier(function: TransferFunction, potential: Signal, output: Signal) -> None:
    """Implements `relu`, and `ramp` if the function is `capped`."""
    narrow(potential)
    row_count, vector_type = output.context.row_count, make_wide_vector(output)
    fraction_bits = max(potential.format.fraction_bits, 0)
    one = convert_lanes(1, vector_type) << align_sums(output, fraction_bits, row_count)
    one <<= fraction_bits
    shift = output.format.sum_fraction_bits - potential.format.fraction_bits
    for row in range(row_count):
        for column in range(0, output.width, len(vector_type)):
            v = load_lanes(potential.values, row * potential.stride + column, vector_type)
            y = select_max(v << shift, 0)
            add_to_sums(output, row, column, select_min(y, one) if function.capped else y)
    narrow(output)


def narrow_relative_to_max(potential: Signal) -> None:
    """potential = Q(sums - max(sums)). Narrowing first could saturate different sums equally."""
    vector_type, sums, width = make_wide_vector(potential), potential.sums, potential.width
    for row in range(potential.context.row_count):
        start = row * potential.stride
        max_sum = get_max_sum(sums, start, width, vector_type)
        for column in range(0, width, len(vector_type)):
            index = start + column
            store_lanes(sums, index, load_lanes(sums, index, vector_type) - max_sum)
    narrow(potential)


def apply_linear_derivative(
    function: TransferFunction, error: Signal, output: Signal, delta: Signal
) -> None:
    add(delta, error, 1)
    narrow(delta)


def apply_rectifier_derivative(
    function: TransferFunction, error: Signal, output: Signal, delta: Signal
) -> None:
    """f' is 1 where the output is above 0 and, if `capped`, below `on_code`. Elsewhere it is 0."""
    row_count, vector_type = delta.context.row_count, make_wide_vector(delta)
    shift = align_sums(delta, error.format.fraction_bits, row_count)
    for row in range(row_count):
        for column in range(0, delta.width, len(vector_type)):
            y = load_lanes(output.values, row * output.stride + column, vector_type)
            e = load_lanes(error.values, row * error.stride + column, vector_type)
            term = select_lanes(y > 0, e, 0)
            term = select_lanes(y < function.on_code, term, 0) if function.capped else term
            add_to_sums(delta, row, column, term << shift)
    narrow(delta)


def apply_straight_through_derivative(
    function: TransferFunction, error: Signal, output: Signal, delta: Signal
) -> None:
    """For `step` and `sign`, f' is taken as 1 where |potential| <= 1. Elsewhere it is 0."""
    row_count, vector_type = delta.context.row_count, make_wide_vector(delta)
    shift, potential = align_sums(delta, error.format.fraction_bits, row_count), function.potential
    limit = convert_lanes(function.potential_limit, vector_type)
    for row in range(row_count):
        for column in range(0, delta.width, len(vector_type)):
            v = load_lanes(potential.values, row * potential.stride + column, vector_type)
            e = load_lanes(error.values, row * error.stride + column, vector_type)
            add_to_sums(delta, row, column, select_lanes(abs(v) <= limit, e, 0) << shift)
    narrow(delta)


def apply_smooth_derivative(
    function: TransferFunction, error: Signal, output: Signal, delta: Signal
) -> None:
    """For `logistic`, `bipolar` and `tanh`, f' is a quadratic polynomial in the output."""
    derivative, row_count = function.derivative, delta.context.row_count
    vector_type, fraction_bits = make_wide_vector(delta), max(output.format.fraction_bits, 0)
    shift = align_sums(derivative, 2 * fraction_bits + function.gain_fraction_bits, row_count)
    gain = convert_lanes(function.gain, vector_type) << shift
    constant = convert_lanes(function.constant_coefficient, vector_type) << 2 * fraction_bits
    linear = convert_lanes(function.linear_coefficient, vector_type) << fraction_bits
    for row in range(row_count):
        for column in range(0, delta.width, len(vector_type)):
            y = load_lanes(output.values, row * output.stride + column, vector_type)
            y <<= fraction_bits - output.format.fraction_bits
            add_to_sums(derivative, row, column, gain * (constant + y * (linear - y)))
    narrow(derivative)
    add_product(delta, error, derivative, 1)
    narrow(delta)


@operation
def apply_veto(output: Signal, mask: Weights, source: Signal, off_code: float) -> None:
    """Sets output[j] to `off_code` if mask[j, i] != 0 and source[i] > 0 for any input i."""
    for row in range(output.context.row_count):
        for input_index in range(source.width):
            if source.values[row * source.stride + input_index] > 0:
                for neuron in range(output.width):
                    if mask.values[neuron * mask.stride + input_index] != 0:
                        output.values[row * output.stride + neuron] = off_code
    output.least = min(output.least, int(off_code))
