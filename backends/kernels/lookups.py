"""The smooth transfer functions of the integer backends, which use lookup tables."""

from typing import Any

from numpy.typing import NDArray

from ..compiler.lanes import (
    convert_lanes,
    get_lane_bits,
    load_lanes,
    make_narrow_vector,
    make_wide_vector,
    reduce_sum,
    select_max,
    select_min,
    store_lanes,
)
from ..interface import narrow
from ..structs import Signal, TransferFunction
from .quantization import GUARD_BITS, compute_quotient
from .rounding import (
    HALF_UP,
    create_overflow_tracker,
    get_rounding_constants,
    limit_and_track,
    record_overflows,
    round_deterministic,
)
from .sums import add_to_sums, align_sums, mask_padding
from .transfer_functions import narrow_relative_to_max

_MAX_INDEX_BITS = 20  # an index of 2**20 is outside every table


def _look_up_entries(
    function: TransferFunction, potential: Signal, table: NDArray[Any], target: NDArray[Any]
) -> None:
    """target = table[potential], with potentials rounded `half_up` to cells and clamped."""
    vector_type, indices, values = make_narrow_vector(potential), function.scratch, potential.values
    row_count, width, stride = potential.context.row_count, potential.width, potential.stride
    shift = potential.format.fraction_bits - function.cell_fraction_bits
    right_shift = min(max(shift, 0), get_lane_bits(vector_type) - 2)
    constants = get_rounding_constants(HALF_UP, right_shift, vector_type)
    left_shift = min(max(-shift, 0), _MAX_INDEX_BITS)
    limit = convert_lanes(1 << (_MAX_INDEX_BITS - left_shift), vector_type)
    first_index, last_index = function.first_index, function.last_index
    for row in range(row_count):
        for index in range(row * stride, row * stride + width, len(vector_type)):
            cells = round_deterministic(load_lanes(values, index, vector_type), constants)
            cells = select_min(select_max(cells, -limit), limit) << left_shift
            cells = select_min(select_max(cells, first_index), last_index)
            store_lanes(indices, index, cells - first_index)
    for row in range(row_count):  # scalar loads are faster than a vector gather
        for index in range(row * stride, row * stride + width):
            target[index] = table[indices[index]]


def apply_lookup_table(function: TransferFunction, potential: Signal, output: Signal) -> None:
    """output = table[potential], for `logistic`, `bipolar` and `tanh`."""
    narrow(potential)
    values, vector_type = output.values, make_narrow_vector(output)
    _look_up_entries(function, potential, function.table_entries, values)
    tracker, width, stride = (
        create_overflow_tracker(output, vector_type),
        output.width,
        output.stride,
    )
    for row in range(output.context.row_count):  # for the range; the entries are within the format
        for index in range(row * stride, row * stride + width, len(vector_type)):
            _, tracker = limit_and_track(load_lanes(values, index, vector_type), tracker)
    record_overflows(output, tracker)


def apply_integer_softmax(function: TransferFunction, potential: Signal, output: Signal) -> None:
    """output = Q(e / the row's sum of e), where e = exponentials[potential]."""
    narrow_relative_to_max(potential)
    row_count, zeros, terms = output.context.row_count, make_wide_vector(output), function.scratch
    _look_up_entries(function, potential, function.exponentials, terms)
    fraction_bits = output.format.fraction_bits + GUARD_BITS
    shift = align_sums(output, fraction_bits, row_count)
    for row in range(row_count):
        start, total = row * output.stride, zeros
        for column in range(0, output.width, len(zeros)):
            total += mask_padding(output, column, load_lanes(terms, start + column, zeros))
        total = reduce_sum(total)
        for column in range(0, output.width, len(zeros)):
            quotient = compute_quotient(
                load_lanes(terms, start + column, zeros), total, fraction_bits
            )
            add_to_sums(output, row, column, quotient << shift)
    narrow(output)
