"""Quantization of exact sums, quotients and input data to integer codes."""

from ..compiler.lanes import (
    Lanes,
    convert_lanes,
    get_lane_indices,
    get_power_of_two,
    load_lanes,
    make_float64_vector,
    make_narrow_vector,
    make_wide_vector,
    reduce_sum,
    round_float_down,
    select_lanes,
    select_max,
    select_min,
    store_lanes,
)
from ..interface import narrow
from ..structs import InputBuffer, RowCursor, Signal
from .input_loading import (
    REQUIRE_INTEGERS,
    ROUND_HALF_EVEN,
    copy_rows_in_bounds,
    load_scaled_values,
)
from .prefetching import fill_prefetch_queue
from .rounding import (
    HALF_EVEN,
    STOCHASTIC,
    RoundingConstants,
    create_overflow_tracker,
    get_rng_state,
    get_rounding_constants,
    is_within_recorded_range,
    limit_and_track,
    record_overflows,
    round_deterministic,
    round_stochastic,
)
from .rounding_statistics import (
    RoundingStatistics,
    accumulate_rounding_statistics,
    create_rounding_statistics,
    record_rounding_statistics,
)
from .sums import add_to_sums, align_sums, pop_sums

GUARD_BITS = 8  # a quotient has this many more fraction bits than its result

# right shift, rounding constants, whether rounding is stochastic, whether to collect statistics
type Quantizer = tuple[int, RoundingConstants, bool, bool]


def create_quantizer(signal: Signal, vector_type: Lanes) -> Quantizer:
    """Returns the constants with which `round_sums` rounds the signal's sums to its format."""
    shift = signal.format.sum_fraction_bits - signal.format.fraction_bits
    mode = signal.format.rounding
    constants = get_rounding_constants(mode, shift, vector_type)
    return shift, constants, mode == STOCHASTIC, signal.context.statistics_weight != 0


def round_sums(
    signal: Signal,
    sums: Lanes,
    quantizer: Quantizer,
    row: int,
    position: int,
    statistics: RoundingStatistics,
) -> tuple[Lanes, RoundingStatistics]:
    """Returns the rounded codes, before overflow handling, and the updated statistics."""
    shift, constants, is_stochastic, collects_statistics = quantizer
    if shift == 0:
        codes = sums
    elif is_stochastic:
        rng_state = get_rng_state(signal, signal.context.step_index + row, shift, sums)
        codes = round_stochastic(sums, position, rng_state)
    else:
        codes = round_deterministic(sums, constants)
    if collects_statistics:
        float_type = make_float64_vector(sums)
        exact = convert_lanes(sums, float_type) * get_power_of_two(-shift)
        rounded = convert_lanes(codes, float_type)
        statistics = accumulate_rounding_statistics(statistics, exact, rounded)
    return codes, statistics


def narrow_codes(signal: Signal) -> None:
    """Implements `narrow`."""
    zeros, values, sums = make_wide_vector(signal), signal.values, signal.sums
    quantizer, tracker = create_quantizer(signal, zeros), create_overflow_tracker(signal, zeros)
    statistics, row_count = create_rounding_statistics(zeros), signal.context.row_count
    is_one_vector, has_tracked = row_count == 1 and signal.width <= len(zeros), False
    width, stride = signal.width, signal.stride
    for row in range(row_count):
        for column in range(0, width, len(zeros)):
            exact = load_lanes(sums, row * stride + column, zeros)
            exact = select_lanes(get_lane_indices(zeros) < width - column, exact, 0)
            store_lanes(sums, row * stride + column, zeros)
            codes, statistics = round_sums(signal, exact, quantizer, row, column, statistics)
            if not (is_one_vector and is_within_recorded_range(signal, codes)):
                codes, tracker = limit_and_track(codes, tracker)
                has_tracked = True
            store_lanes(values, row * stride + column, codes)
    if has_tracked:
        record_overflows(signal, tracker)
    if signal.context.statistics_weight:
        record_rounding_statistics(signal, statistics)


def load_integer_batch(signal: Signal, buffer: InputBuffer, cursor: RowCursor) -> None:
    """Implements `load_batch`."""
    fill_prefetch_queue(signal, buffer, cursor)
    has_fast_path = signal.context.statistics_weight == 0
    rounding = ROUND_HALF_EVEN if signal.format.rounding == HALF_EVEN else REQUIRE_INTEGERS
    row, row_count = 0, signal.context.row_count
    while row < row_count:
        if has_fast_path:
            bounds = float(signal.least), float(signal.most), rounding
            row = copy_rows_in_bounds(signal, buffer, cursor, row, bounds)
            has_fast_path = rounding == ROUND_HALF_EVEN  # the other rows may well need rounding too
        if row < row_count:
            _quantize_row(signal, buffer, cursor, row)
        row += 1


def _quantize_row(signal: Signal, buffer: InputBuffer, cursor: RowCursor, row: int) -> None:
    vector_type, width = make_narrow_vector(signal), signal.width
    collects_statistics = signal.context.statistics_weight != 0
    constants = get_rounding_constants(signal.format.rounding, 2, vector_type)
    statistics = create_rounding_statistics(vector_type)
    tracker = create_overflow_tracker(signal, vector_type)
    half_steps_per_unit = get_power_of_two(signal.format.fraction_bits + 1)
    limit = 4096.0 * (signal.format.max_code + 1)  # far outside the format, but within the lanes
    for column in range(0, width, len(vector_type)):
        value = load_scaled_values(buffer, cursor, row, column, width, vector_type)
        half_steps = select_min(select_max(value * half_steps_per_unit, -limit), limit)
        # The floor in half steps, plus a sticky bit for any remainder, decides every mode exactly.
        floored = round_float_down(half_steps)
        sticky_bit = select_lanes(floored != half_steps, convert_lanes(1, vector_type), 0)
        quarter_steps = (convert_lanes(floored, vector_type) << 1) + sticky_bit
        codes = round_deterministic(quarter_steps, constants)
        if collects_statistics:
            rounded = convert_lanes(codes, half_steps)
            statistics = accumulate_rounding_statistics(statistics, half_steps * 0.5, rounded)
        codes, tracker = limit_and_track(codes, tracker)
        store_lanes(signal.values, row * signal.stride + column, codes)
    record_overflows(signal, tracker)
    if collects_statistics:
        record_rounding_statistics(signal, statistics)


def compute_quotient(numerator: Lanes, divisor: Lanes, shift: int) -> Lanes:
    """Returns numerator * 2**shift / divisor, or 0 where the divisor is not positive.

    The magnitude is truncated, and its last bit is set if the division is inexact.
    """
    magnitude, divisor = abs(numerator) << max(shift, 0), divisor << max(-shift, 0)
    truncated = magnitude // select_max(divisor, 1)
    quotient = select_lanes(truncated * divisor == magnitude, truncated, truncated | 1)
    quotient = select_lanes(divisor > 0, quotient, 0)
    return select_lanes(numerator < 0, -quotient, quotient)


def divide_codes(result: Signal, numerator: Signal, divisor: Signal) -> None:
    """Implements `divide`."""
    row_count, vector_type = result.context.row_count, make_wide_vector(result)
    fraction_bits = result.format.fraction_bits + GUARD_BITS
    result_shift = align_sums(result, fraction_bits, row_count)
    shift = fraction_bits - numerator.format.fraction_bits + divisor.format.sum_fraction_bits
    for row in range(row_count):
        denominator = reduce_sum(pop_sums(divisor, row, 0, vector_type))
        for column in range(0, result.width, len(vector_type)):
            value = load_lanes(numerator.values, row * numerator.stride + column, vector_type)
            quotient = compute_quotient(value, denominator, shift)
            add_to_sums(result, row, column, quotient << result_shift)
    narrow(result)
