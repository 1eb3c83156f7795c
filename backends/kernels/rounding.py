"""The rounding modes and overflow modes of integer codes."""

from ..compiler.lanes import (
    Lanes,
    check_any_unlikely,
    convert_lanes,
    count_true,
    extract_float,
    extract_int,
    fold_max,
    fold_min,
    get_lane_bits,
    get_lane_indices,
    get_power_of_two,
    make_float64_vector,
    make_uint32_vector,
    reduce_max,
    reduce_min,
    select_max,
    select_min,
)
from ..formats import ROUNDING_MODES
from ..rng import WEYL_INCREMENT, draw_word
from ..structs import Signal

# Indices into ROUNDING_MODES.
FLOOR, CEIL, TOWARD_ZERO, HALF_UP, HALF_DOWN = range(5)
HALF_AWAY, HALF_TOWARD_ZERO, HALF_EVEN, STOCHASTIC = range(5, len(ROUNDING_MODES))

# offset, correction mask, correction shift, shift
type RoundingConstants = tuple[Lanes, Lanes, Lanes, Lanes]
# an RNG key per lane, the mask of the random bits, their right and left shift, the value's shift
type RngState = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]
# the minimum and the maximum code, each in every lane
type CodeRange = tuple[Lanes, Lanes]
# the format's range, whether it wraps, each lane's range before and after wrapping, overflow count
type OverflowTracker = tuple[CodeRange, bool, CodeRange, CodeRange, int]


def get_rounding_constants(mode: int, shift: int, zeros: Lanes) -> RoundingConstants:
    """Returns the constants with which `round_deterministic` divides by 2**shift in `mode`.

    Every mode adds an offset and a correction, and then shifts right. The correction comes from
    the value's sign bit or, for `half_even`, from the last bit that the shift keeps.
    """
    one = convert_lanes(1, zeros)
    offset, mask, correction_shift = zeros, zeros, get_lane_bits(zeros) - 1
    if shift > 0:
        half, fraction_mask = one << (shift - 1), (one << shift) - 1
        if mode == CEIL:
            offset = fraction_mask
        elif mode == TOWARD_ZERO:
            mask = fraction_mask
        elif mode in (HALF_UP, HALF_AWAY):
            offset, mask = half, -one if mode == HALF_AWAY else zeros
        elif mode in (HALF_DOWN, HALF_TOWARD_ZERO, HALF_EVEN):
            offset, mask = half - 1, zeros if mode == HALF_DOWN else one
            correction_shift = shift if mode == HALF_EVEN else correction_shift
    return offset, mask, convert_lanes(correction_shift, zeros), convert_lanes(shift, zeros)


def round_deterministic(value: Lanes, constants: RoundingConstants) -> Lanes:
    """Returns value / 2**shift, rounded by the constants from `get_rounding_constants`."""
    offset, mask, correction_shift, shift = constants
    return (value + offset + ((value >> correction_shift) & mask)) >> shift


def get_rng_state(signal: Signal, step_index: int, shift: int, vector_type: Lanes) -> RngState:
    """Returns the state with which `round_stochastic` divides by 2**shift at `step_index`."""
    word_type = make_uint32_vector(vector_type)
    stream_key = convert_lanes(signal.format.rng_key, word_type)
    step_key = draw_word(stream_key, convert_lanes(step_index, word_type))
    bit_count = min(signal.context.random_bits, shift)
    mask = convert_lanes(-1 << (32 - bit_count), word_type)
    right_shift = convert_lanes(min(max(32 - shift, 0), 31), word_type)
    left_shift = convert_lanes(max(shift - 32, 0), vector_type)
    keys = step_key + get_lane_indices(word_type) * WEYL_INCREMENT
    return keys, mask, right_shift, left_shift, convert_lanes(shift, vector_type)


def round_stochastic(value: Lanes, position: int, rng_state: RngState) -> Lanes:
    """Returns floor(value / 2**shift + a random fraction). Lane k draws at `position` + k."""
    keys, mask, right_shift, left_shift, shift = rng_state
    noise = (draw_word(keys, position) & mask) >> right_shift
    return (value + (convert_lanes(noise, value) << left_shift)) >> shift


def get_underflow_threshold(mode: int, shift: int) -> float:
    """Returns the magnitude below which value / 2**shift always rounds to zero."""
    if mode in (FLOOR, CEIL, STOCHASTIC):
        return 0.0
    return float(get_power_of_two(shift if mode == TOWARD_ZERO else shift - 1))


def get_observed_range(signal: Signal, vector_type: Lanes) -> CodeRange:
    return convert_lanes(signal.least, vector_type), convert_lanes(signal.most, vector_type)


def is_outside_range(codes: Lanes, code_range: CodeRange) -> bool:
    return bool(
        check_any_unlikely((fold_min(codes) < code_range[0]) | (fold_max(codes) > code_range[1]))
    )


def limit_with_cached_range(
    signal: Signal, codes: Lanes, observed_range: CodeRange
) -> tuple[Lanes, CodeRange]:
    """`apply_overflow` with a fast path for codes in `observed_range`. Returns codes and range."""
    if is_outside_range(codes, observed_range):
        codes = apply_overflow(signal, codes)
        observed_range = get_observed_range(signal, codes)
    return codes, observed_range


def apply_overflow(signal: Signal, codes: Lanes) -> Lanes:
    """Wraps or saturates `codes`, and updates the signal's overflow count and ranges."""
    limited, tracker = limit_and_track(codes, create_overflow_tracker(signal, codes))
    record_overflows(signal, tracker)
    return limited


def create_overflow_tracker(signal: Signal, vector_type: Lanes) -> OverflowTracker:
    """Returns the state with which a loop applies the signal's overflow mode, without a branch."""
    signal_format, zeros = signal.format, convert_lanes(0, vector_type)
    min_code = convert_lanes(signal_format.min_code, zeros)
    max_code = convert_lanes(signal_format.max_code, zeros)
    return (min_code, max_code), signal_format.wraps, (zeros, zeros), (zeros, zeros), 0


def limit_and_track(codes: Lanes, tracker: OverflowTracker) -> tuple[Lanes, OverflowTracker]:
    """Returns `codes` wrapped or saturated, and the updated tracker."""
    (min_code, max_code), wraps, unclamped_range, wrapped_range, overflow_count = tracker
    if wraps:
        limited = ((codes - min_code) & (max_code - min_code)) + min_code
        wrapped_range = _extend_range(wrapped_range, limited)
    else:
        limited = select_min(select_max(codes, min_code), max_code)
    unclamped_range = _extend_range(unclamped_range, codes)
    overflow_count += count_true(limited != codes)
    return limited, ((min_code, max_code), wraps, unclamped_range, wrapped_range, overflow_count)


def _extend_range(code_range: CodeRange, codes: Lanes) -> CodeRange:
    return select_min(code_range[0], codes), select_max(code_range[1], codes)


def is_within_recorded_range(signal: Signal, codes: Lanes) -> bool:
    """Whether `codes` need no limiting, and would change no counter."""
    least, most, counters = signal.least, signal.most, signal.counters
    return (
        not is_outside_range(codes, (least, most))
        and counters.unclamped_min <= least
        and counters.unclamped_max >= most
    )


def record_overflows(signal: Signal, tracker: OverflowTracker) -> None:
    """Adds the tracker's overflow count and ranges to the signal's."""
    (min_code, max_code), wraps, (minima, maxima), (least, most), overflow_count = tracker
    if not wraps:
        least, most = select_max(minima, min_code), select_min(maxima, max_code)
    counters, float_type = signal.counters, make_float64_vector(minima)
    counters.overflow_count += overflow_count
    low, high = convert_lanes(minima, float_type), convert_lanes(maxima, float_type)
    is_new_extreme = (low < counters.unclamped_min) | (high > counters.unclamped_max)
    if check_any_unlikely(is_new_extreme | (least < signal.least) | (most > signal.most)):
        counters.unclamped_min = min(counters.unclamped_min, extract_float(reduce_min(low)))
        counters.unclamped_max = max(counters.unclamped_max, extract_float(reduce_max(high)))
        signal.least = min(signal.least, extract_int(reduce_min(least)))
        signal.most = max(signal.most, extract_int(reduce_max(most)))
