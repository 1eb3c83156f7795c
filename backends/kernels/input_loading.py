"""Loading and scaling of the rows of an `InputBuffer`."""

from typing import Any

from numpy.typing import NDArray

from ..compiler.lanes import (
    Lanes,
    check_any_unlikely,
    convert_lanes,
    count_true,
    get_lane_bits,
    load_lanes,
    load_masked,
    make_element_vector,
    make_float32_vector,
    make_float64_vector,
    prefetch_element,
    round_float_half_even,
    select_max,
    select_min,
    store_lanes,
)
from ..compiler.structs import CACHE_LINE_BYTES, Float64Array
from ..structs import InputBuffer, RowCursor, Signal

# In rows. Shuffled rows come from main memory, unless the signal's queue has prefetched them.
_PREFETCH_DISTANCE, _QUEUED_PREFETCH_DISTANCE = 12, 1
_MAX_BYTE_FACTOR = 128  # a byte times this fits in 16 bits
_FLOAT32_INTEGER_LIMIT = 2**24  # float32 represents every smaller integer

# What `copy_rows_in_bounds` does with a fraction. Integers are the same in every rounding mode.
KEEP_FRACTIONS, ROUND_HALF_EVEN, REQUIRE_INTEGERS = range(3)

# minimum, maximum, one of the constants above
type _Bounds = tuple[float, float, int]


def load_scaled_values(
    buffer: InputBuffer, cursor: RowCursor, row: int, column: int, width: int, vector_type: Lanes
) -> Lanes:
    """Returns one vector of a batch row, scaled and clipped in float64. The padding is zero."""
    index = cursor.row_indices[cursor.position + row] * buffer.stride + column
    count, float_type = width - column, make_float64_vector(vector_type)
    if buffer.element_size == 1:
        raw = load_partial(buffer.uint8_values, index, count, float_type)
    elif buffer.element_size == 4:
        raw = load_partial(buffer.float32_values, index, count, float_type)
    else:
        raw = load_partial(buffer.float64_values, index, count, float_type)
    if check_any_unlikely(raw - raw != 0):
        buffer.has_non_finite = True
    scaled, limit = _apply_scaling(raw, buffer.offsets, buffer.gains, column), buffer.limit
    return scaled if limit == 0 else select_min(select_max(scaled, -limit), limit)


def load_partial(array: NDArray[Any], index: int, count: int, vector_type: Lanes) -> Lanes:
    """Loads at most `count` elements, since the caller's array has no padding."""
    if count >= len(vector_type):
        return load_lanes(array, index, vector_type)
    return load_masked(array, index, count, vector_type)


def _apply_scaling(raw: Lanes, offsets: Float64Array, gains: Float64Array, column: int) -> Lanes:
    return (raw - load_lanes(offsets, column, raw)) * load_lanes(gains, column, raw)


def copy_rows_in_bounds(
    signal: Signal, buffer: InputBuffer, cursor: RowCursor, first_row: int, bounds: _Bounds
) -> int:
    """Stores scaled rows without overflow handling. Returns the first that is outside `bounds`.

    Nearly every row lies in the range observed so far, and then needs no clamping or counting.
    That range is within the quantized `buffer.limit`, so such a row needs no clipping either.
    """
    # Products load whole registers, which the CPU cannot forward from two narrower stores.
    element_type = make_element_vector(signal.values)
    float32_type = make_float32_vector(element_type)
    float64_type = make_float64_vector(element_type)
    task, factor = (signal, buffer, cursor, first_row, bounds), buffer.power_of_two_gain
    is_gain_only, factor = factor != 0, factor / signal.format.step
    is_float32_exact = is_gain_only and signal.format.max_code < _FLOAT32_INTEGER_LIMIT
    if buffer.element_size == 8:
        return _copy_rows(task, buffer.float64_values, float64_type, is_gain_only)
    if buffer.element_size == 4 and is_float32_exact:
        return _copy_rows(task, buffer.float32_values, float32_type, True)
    if buffer.element_size == 4:
        return _copy_rows(task, buffer.float32_values, float64_type, False)
    if 1 <= factor <= _MAX_BYTE_FACTOR:  # bytes then need no rounding
        return _copy_rows(task, buffer.uint8_values, element_type, True)
    if is_float32_exact:
        return _copy_rows(task, buffer.uint8_values, float32_type, True)
    return _copy_rows(task, buffer.uint8_values, float64_type, False)


def _copy_rows(
    task: tuple[Signal, InputBuffer, RowCursor, int, _Bounds],
    array: NDArray[Any],
    zeros: Lanes,
    is_gain_only: bool,
) -> int:
    signal, buffer, cursor, first_row, (low, high, rounding) = task
    values, width, stride, row_count = (
        signal.values,
        signal.width,
        signal.stride,
        signal.context.row_count,
    )
    offsets, gains, source_stride = buffer.offsets, buffer.gains, buffer.stride
    row_indices, position, last_position = cursor.row_indices, cursor.position, cursor.length - 1
    distance = _QUEUED_PREFETCH_DISTANCE if signal.prefetch.capacity else _PREFETCH_DISTANCE
    gain = buffer.power_of_two_gain if is_gain_only else 1.0
    factor = convert_lanes(gain / signal.format.step, zeros)
    min_code, max_code = convert_lanes(low, zeros), convert_lanes(high, zeros)
    line_length = 8 * CACHE_LINE_BYTES // get_lane_bits(make_element_vector(array))
    for row in range(first_row, row_count):
        start, is_in_bounds = row_indices[position + row] * source_stride, zeros == 0
        prefetch_start = row_indices[min(position + row + distance, last_position)] * source_stride
        for column in range(0, width, len(zeros)):
            for offset in range(0, len(zeros), line_length):
                prefetch_element(array, prefetch_start + column + offset)
            raw = load_partial(array, start + column, width - column, zeros)
            codes = (raw if is_gain_only else _apply_scaling(raw, offsets, gains, column)) * factor
            if rounding == ROUND_HALF_EVEN:
                codes = round_float_half_even(codes)
            elif rounding == REQUIRE_INTEGERS:
                is_in_bounds &= round_float_half_even(codes) == codes
            is_in_bounds &= (codes >= min_code) & (codes <= max_code)  # false for NaN
            store_lanes(values, row * stride + column, codes)
        if count_true(is_in_bounds) < len(zeros):
            return row
    return row_count
