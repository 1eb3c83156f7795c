"""Access to a signal's exact sums, and elementwise operations, for integers and floats."""

from ..compiler.lanes import (
    Lanes,
    convert_lanes,
    get_lane_indices,
    load_lanes,
    make_wide_vector,
    reduce_max,
    reduce_sum,
    select_lanes,
    select_max,
    store_lanes,
)
from ..compiler.linking import operation
from ..compiler.structs import WideArray
from ..interface import narrow
from ..structs import OutputBuffer, RowCursor, Signal


def align_sums(result: Signal, fraction_bits: int, row_count: int) -> int:
    """Gives the sums at least `fraction_bits`. Returns the left shift that aligns such a term."""
    if fraction_bits > result.format.sum_fraction_bits:
        _extend_sum_fraction(result, fraction_bits, row_count)
    return result.format.sum_fraction_bits - fraction_bits


@operation
def _extend_sum_fraction(result: Signal, fraction_bits: int, row_count: int) -> None:
    vector_type, shift = make_wide_vector(result), fraction_bits - result.format.sum_fraction_bits
    for index in range(0, row_count * result.stride, len(vector_type)):
        store_lanes(result.sums, index, load_lanes(result.sums, index, vector_type) << shift)
    result.format.sum_fraction_bits = fraction_bits


def load_operand(signal: Signal, row: int, column: int, vector_type: Lanes) -> Lanes:
    """Loads one vector of values, and broadcasts a signal of height 1 or width 1."""
    start = row * signal.stride if signal.height > 1 else 0
    if signal.width == 1:
        return convert_lanes(signal.values[start], vector_type)
    return load_lanes(signal.values, start + column, vector_type)


def add_to_sums(result: Signal, row: int, column: int, term: Lanes) -> None:
    index = row * result.stride + column
    store_lanes(result.sums, index, load_lanes(result.sums, index, term) + term)


def mask_padding(signal: Signal, column: int, value: Lanes) -> Lanes:
    """Zeroes the lanes beyond the signal's width, because matrix products read the padding."""
    return select_lanes(get_lane_indices(value) < signal.width - column, value, 0)


def pop_sums(signal: Signal, row: int, column: int, zeros: Lanes) -> Lanes:
    """Returns one vector of sums with its padding masked, and clears it in the signal."""
    index = row * signal.stride + column
    sums = load_lanes(signal.sums, index, zeros)
    store_lanes(signal.sums, index, zeros)
    return mask_padding(signal, column, sums)


def get_max_sum(sums: WideArray, start: int, width: int, vector_type: Lanes) -> Lanes:
    """Returns max(sums[start : start + width]) in every lane."""
    lanes = get_lane_indices(vector_type)
    maxima = reduce_sum(select_lanes(lanes == 0, load_lanes(sums, start, vector_type), 0))
    for column in range(0, width, len(vector_type)):
        values = load_lanes(sums, start + column, vector_type)
        maxima = select_max(maxima, select_lanes(lanes < width - column, values, maxima))
    return reduce_max(maxima)


@operation
def add(result: Signal, term: Signal, sign: int) -> None:
    """result.sums += sign * term

    Args:
        result: The signal whose sums change.
        term: Has the shape of `result`, or height 1 or width 1 to be broadcast.
        sign: 1 or -1.
    """
    row_count, vector_type = result.context.row_count, make_wide_vector(result)
    shift = align_sums(result, term.format.fraction_bits, row_count)
    for row in range(row_count):
        for column in range(0, result.width, len(vector_type)):
            value = load_operand(term, row, column, vector_type) << shift
            add_to_sums(result, row, column, value if sign > 0 else -value)


@operation
def add_product(result: Signal, a: Signal, b: Signal, sign: int) -> None:
    """result.sums += sign * a * b, elementwise.

    Args:
        result: The signal whose sums change.
        a: A factor, which is broadcast as in `add`.
        b: The other factor. At most one of the two may have the error format.
        sign: 1 or -1.
    """
    row_count, vector_type = result.context.row_count, make_wide_vector(result)
    shift = align_sums(result, a.format.fraction_bits + b.format.fraction_bits, row_count)
    for row in range(row_count):
        for column in range(0, result.width, len(vector_type)):
            a_values = load_operand(a, row, column, vector_type)
            value = (a_values * load_operand(b, row, column, vector_type)) << shift
            add_to_sums(result, row, column, value if sign > 0 else -value)


@operation
def add_squares(result: Signal, vector: Signal) -> None:
    """result.sums[row, 0] += the squared Euclidean norm of vector[row]

    Args:
        result: A signal of width 1, such as one from `Processor.create_row_sum`.
        vector: The signal whose values are squared.
    """
    row_count, zeros = result.context.row_count, make_wide_vector(result)
    shift = align_sums(result, 2 * vector.format.fraction_bits, row_count)
    for row in range(row_count):
        total = zeros
        for column in range(0, vector.width, len(zeros)):
            value = load_lanes(vector.values, row * vector.stride + column, zeros)
            total += value * value
        add_to_sums(result, row, 0, mask_padding(result, 0, reduce_sum(total) << shift))


@operation
def signum(result: Signal, value: Signal) -> None:
    """result = Q(sign(value)), where the sign is 1, 0 or -1.

    Args:
        result: Receives the signs.
        value: The operand, which is broadcast as in `add`.
    """
    row_count, vector_type = result.context.row_count, make_wide_vector(result)
    align_sums(result, 0, row_count)
    one = convert_lanes(1, vector_type) << result.format.sum_fraction_bits
    for row in range(row_count):
        for column in range(0, result.width, len(vector_type)):
            v = load_operand(value, row, column, vector_type)
            add_to_sums(result, row, column, select_lanes(v > 0, one, select_lanes(v < 0, -one, 0)))
    narrow(result)


@operation
def negate(signal: Signal) -> None:
    """signal.sums = -signal.sums

    Args:
        signal: The signal whose sums change. Its values do not.
    """
    vector_type = make_wide_vector(signal)
    for index in range(0, signal.context.row_count * signal.stride, len(vector_type)):
        store_lanes(signal.sums, index, -load_lanes(signal.sums, index, vector_type))


@operation
def write_output(signal: Signal, buffer: OutputBuffer, cursor: RowCursor) -> None:
    """Copies the batch to `buffer` as real numbers, starting at row `cursor.position`."""
    values, step = signal.values, signal.format.step
    for row in range(signal.context.row_count):
        source_start, target_start = row * signal.stride, (cursor.position + row) * buffer.stride
        for column in range(signal.width):
            buffer.values[target_start + column] = values[source_start + column] * step
