"""Weights stored in potentiometers: a motor turns the shaft, and a wiper reads its position."""

from ..compiler.lanes import (
    Lanes,
    convert_lanes,
    count_true,
    get_lane_indices,
    load_lanes,
    make_float64_vector,
    make_narrow_vector,
    make_uint32_vector,
    make_wide_vector,
    round_float_down,
    select_lanes,
    select_max,
    select_min,
    store_lanes,
)
from ..compiler.structs import Float64Array, StorageArray
from ..rng import WEYL_INCREMENT, draw_word
from ..structs import Signal
from .registers import Registers
from .rounding import CodeRange, get_observed_range, limit_with_cached_range

GAIN_BITS = 12  # the fraction bits of motor gains and of `carry`
UNITY_GAIN = 1 << GAIN_BITS
DECAY_BITS = 30  # the fraction bits of `decay_factor`
_CHUNK_COLUMNS = 2**16  # the travel of this many columns cannot overflow a 32-bit lane

# held, shaft positions, wiper readings, spacing, (first_position, last_position)
type _ShaftFields = tuple[Signal, StorageArray, StorageArray, int, tuple[Lanes, Lanes]]
# speeds_up, speeds_down, shaft positions, (taper, taper_bits)
type _MotorFields = tuple[StorageArray, StorageArray, StorageArray, tuple[int, Lanes]]
# amplitude, an RNG key per lane
type _NoiseState = tuple[int, Lanes]


class Potentiometers(Registers):
    """A weight store of potentiometers. docs/mark1.md defines the device model.

    `held` has the shaft positions, and its limits are the end stops. `values` has the wiper
    readings. Distances are in counts, which are steps of the weight format.
    """

    max_pulse: int
    spacing: int  # between adjacent wiper positions
    first_position: int
    last_position: int
    total_travel: Float64Array  # partial sums, one per lane
    wipers_current: bool  # the next `read_wipers` has nothing to refresh
    # The remaining fields are for devices with faults. Gains are in units of 1 / UNITY_GAIN.
    min_pulse: int
    speeds_up: StorageArray  # the gain for positive pulses; both gains are 0 for a stuck device
    speeds_down: StorageArray
    noise_amplitude: int
    noise_key: int
    taper: int  # the gain lost per count from the centre, with `taper_bits` more fraction bits
    taper_bits: int
    carry: StorageArray  # the fraction of a count that is left from earlier pulses
    backlash: int
    slack: StorageArray  # each gear's position within its backlash
    decay_factor: int  # the fraction of a weight that one decay removes
    decay_period: int  # in rows
    next_decay_step: int  # no decay is due before this step index


def turn_shafts(weights: Potentiometers, row: int) -> None:
    """The `drive` kernel of fault-free devices: shaft += clamp(update, max_pulse)."""
    zeros, row_start, updates = make_narrow_vector(weights), row * weights.stride, weights.updates
    max_pulse, fields = convert_lanes(weights.max_pulse, zeros), _get_shaft_fields(weights, zeros)
    for start in range(0, weights.width, _CHUNK_COLUMNS):
        travel, observed_range = zeros, get_observed_range(weights.held, zeros)
        for column in range(start, min(start + _CHUNK_COLUMNS, weights.width), len(zeros)):
            update = load_lanes(updates, column, zeros)
            pulse = select_min(select_max(update, -max_pulse), max_pulse)
            index = row_start + column
            travel, observed_range = _move_shafts(fields, index, pulse, travel, observed_range)
        _record_travel(weights, travel)


def turn_imperfect_shafts(weights: Potentiometers, row: int) -> None:
    """The `drive` kernel of devices with faults.

    It makes two passes, because a CPU overlaps short dependency chains better than a long one.
    """
    _apply_motor_gains(weights, row)
    zeros, row_start, updates = make_narrow_vector(weights), row * weights.stride, weights.updates
    fields = _get_shaft_fields(weights, zeros)
    carry, slack, backlash = weights.carry, weights.slack, weights.backlash
    for start in range(0, weights.width, _CHUNK_COLUMNS):
        travel, observed_range = zeros, get_observed_range(weights.held, zeros)
        for column in range(start, min(start + _CHUNK_COLUMNS, weights.width), len(zeros)):
            index, scaled_distance = row_start + column, load_lanes(updates, column, zeros)
            if count_true(scaled_distance != 0) == 0:
                continue
            distance = _round_with_carry(carry, index, scaled_distance)
            if backlash:
                distance = _apply_backlash(slack, backlash, index, distance)
            travel, observed_range = _move_shafts(fields, index, distance, travel, observed_range)
        _record_travel(weights, travel)


def _apply_motor_gains(weights: Potentiometers, row: int) -> None:
    """Replaces each update with its motor's distance, in units of 1 / UNITY_GAIN counts."""
    zeros, row_start, updates = make_narrow_vector(weights), row * weights.stride, weights.updates
    max_pulse = convert_lanes(weights.max_pulse, zeros)
    min_pulse = convert_lanes(max(weights.min_pulse, 1), zeros)
    fields, noise = _get_motor_fields(weights, zeros), _get_noise_state(weights, row, zeros)
    for column in range(0, weights.width, len(zeros)):
        pulse = load_lanes(updates, column, zeros)
        is_running, scaled_distance = abs(pulse) >= min_pulse, zeros
        if count_true(is_running):
            gain = _apply_noise(noise, column, _get_motor_gain(fields, row_start + column, pulse))
            clamped_pulse = select_min(select_max(pulse, -max_pulse), max_pulse)
            scaled_distance = select_lanes(is_running, clamped_pulse, 0) * gain
        store_lanes(updates, column, scaled_distance)


def multiply_gains(a: Lanes, b: Lanes) -> Lanes:
    """Returns a * b, rounded `half_up` to `GAIN_BITS` fraction bits. Also takes NumPy arrays."""
    return (a * b + UNITY_GAIN // 2) >> GAIN_BITS


def compute_random_gain(draws: Lanes, amplitude: int) -> Lanes:
    """Maps draws in [0, 2 * UNITY_GAIN) to UNITY_GAIN +- amplitude. Also takes NumPy arrays."""
    return UNITY_GAIN + multiply_gains(draws - UNITY_GAIN, amplitude)


def _get_motor_fields(weights: Potentiometers, vector_type: Lanes) -> _MotorFields:
    taper = weights.taper, convert_lanes(weights.taper_bits, vector_type)
    return weights.speeds_up, weights.speeds_down, weights.held.values, taper


def _get_motor_gain(fields: _MotorFields, index: int, pulse: Lanes) -> Lanes:
    """The gain is below 4, and below 8 with noise, so gain * a 17-bit pulse fits 32-bit lanes."""
    speeds_up, speeds_down, shafts, (taper, taper_bits) = fields
    gain = select_lanes(
        pulse > 0, load_lanes(speeds_up, index, pulse), load_lanes(speeds_down, index, pulse)
    )
    if taper:
        shaft = load_lanes(shafts, index, pulse)
        outward_position = select_max(select_lanes(pulse > 0, shaft, -shaft), 0)
        gain = multiply_gains(gain, UNITY_GAIN - ((outward_position * taper) >> taper_bits))
    return gain


def _get_noise_state(weights: Potentiometers, row: int, vector_type: Lanes) -> _NoiseState:
    word_type = make_uint32_vector(vector_type)
    stream_key = convert_lanes(weights.noise_key, word_type)
    step_key = draw_word(stream_key, convert_lanes(weights.context.step_index, word_type))
    positions = get_lane_indices(word_type) + row * weights.width
    return weights.noise_amplitude, step_key + positions * WEYL_INCREMENT


def _apply_noise(noise: _NoiseState, column: int, gain: Lanes) -> Lanes:
    amplitude, keys = noise
    if amplitude == 0:
        return gain
    draws = convert_lanes(draw_word(keys, column) >> (31 - GAIN_BITS), gain)
    return multiply_gains(gain, compute_random_gain(draws, amplitude))


def _round_with_carry(carry: StorageArray, index: int, scaled_distance: Lanes) -> Lanes:
    """Rounds to whole counts. The remainder is carried, so that gains affect small pulses too."""
    scaled_distance += load_lanes(carry, index, scaled_distance) + UNITY_GAIN // 2
    store_lanes(carry, index, (scaled_distance & (UNITY_GAIN - 1)) - UNITY_GAIN // 2)
    return scaled_distance >> GAIN_BITS


def _apply_backlash(slack: StorageArray, backlash: int, index: int, distance: Lanes) -> Lanes:
    """Returns the part of `distance` that remains after the gear has taken up its backlash."""
    position, half_backlash = load_lanes(slack, index, distance) + distance, backlash // 2
    clamped = select_min(select_max(position, -half_backlash), backlash - half_backlash)
    store_lanes(slack, index, clamped)
    return position - clamped


def _get_shaft_fields(weights: Potentiometers, vector_type: Lanes) -> _ShaftFields:
    wiper_limits = (
        convert_lanes(weights.first_position, vector_type),
        convert_lanes(weights.last_position, vector_type),
    )
    return weights.held, weights.held.values, weights.values, weights.spacing, wiper_limits


def _move_shafts(
    fields: _ShaftFields, index: int, distance: Lanes, travel: Lanes, observed_range: CodeRange
) -> tuple[Lanes, CodeRange]:
    """Moves shafts within their end stops. Returns `travel` + the distance moved, and the range."""
    held, shafts, _, _, _ = fields
    before = load_lanes(shafts, index, distance)
    after, observed_range = limit_with_cached_range(held, before + distance, observed_range)
    store_lanes(shafts, index, after)
    _store_wiper_readings(fields, index, after)
    return travel + abs(after - before), observed_range


def _store_wiper_readings(fields: _ShaftFields, index: int, shaft: Lanes) -> None:
    """Stores the wiper position nearest to `shaft`, or the upper one on a tie."""
    _, _, wipers, spacing, (first_position, last_position) = fields
    biased = select_min(select_max(shaft, first_position), last_position) + spacing // 2
    if spacing & (spacing - 1) == 0:
        store_lanes(wipers, index, biased & -spacing)
    else:  # CPUs have no SIMD integer division, and float64 is exact in this range
        quotient = convert_lanes(biased, make_float64_vector(shaft)) / spacing
        store_lanes(wipers, index, round_float_down(quotient) * spacing)


def _record_travel(weights: Potentiometers, travel: Lanes) -> None:
    float_type = make_float64_vector(travel)
    total = load_lanes(weights.total_travel, 0, float_type) + convert_lanes(travel, float_type)
    store_lanes(weights.total_travel, 0, total)
    weights.wipers_current = True  # `_move_shafts` has stored the readings


def apply_decay(weights: Potentiometers, row: int) -> None:
    """Decays a row once for each multiple of `decay_period` that this batch's rows reach."""
    context, period = weights.context, weights.decay_period
    row_count = context.row_count + context.row_count_offset
    if context.step_index + row_count < weights.next_decay_step:
        weights.wipers_current = True  # the common case, which needs no division
        return
    weights.next_decay_step = (context.step_index // period + 1) * period
    for _ in range((context.step_index % period + row_count) // period):
        _decay_shafts(weights, row)


def _decay_shafts(weights: Potentiometers, row: int) -> None:
    vector_type, shafts = make_wide_vector(weights), weights.held.values
    row_start, carry, decay_factor = row * weights.stride, weights.carry, weights.decay_factor
    speeds_up, speeds_down = weights.speeds_up, weights.speeds_down
    for index in range(row_start, row_start + weights.width, len(vector_type)):
        shaft = load_lanes(shafts, index, vector_type)
        speed_up = load_lanes(speeds_up, index, vector_type)
        can_move = (speed_up | load_lanes(speeds_down, index, vector_type)) != 0
        loss = select_lanes(can_move, (abs(shaft) * decay_factor) >> (DECAY_BITS - GAIN_BITS), 0)
        distance = _round_with_carry(carry, index, select_lanes(shaft > 0, -loss, loss))
        store_lanes(shafts, index, shaft + distance)


def read_wipers(weights: Potentiometers, row: int) -> None:
    """The `refresh_row` kernel: updates one row of wiper readings, and their bounds."""
    if not weights.wipers_current:
        vector_type, shafts = make_narrow_vector(weights), weights.held.values
        row_start, fields = row * weights.stride, _get_shaft_fields(weights, vector_type)
        for index in range(row_start, row_start + weights.width, len(vector_type)):
            _store_wiper_readings(fields, index, load_lanes(shafts, index, vector_type))
    weights.wipers_current = False
    weights.least = max(weights.held.least - weights.spacing // 2, weights.first_position)
    weights.most = min(weights.held.most + weights.spacing // 2, weights.last_position)
