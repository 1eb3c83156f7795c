"""Momentum for integer weights: updates go to a velocity, which is then added to the weights."""

from ..compiler.lanes import (
    Lanes,
    convert_lanes,
    extract_float,
    get_lane_bits,
    load_lanes,
    make_narrow_vector,
    make_wide_vector,
    reduce_max,
    select_max,
    select_min,
    store_lanes,
)
from ..structs import LearningRate, Signal
from .registers import (
    BOUND_MARGIN,
    Registers,
    RowUpdate,
    apply_block_sums,
    apply_outer_product,
    apply_row_update,
    fits_in_lanes,
)
from .rounding import (
    STOCHASTIC,
    TOWARD_ZERO,
    get_rng_state,
    get_rounding_constants,
    round_deterministic,
    round_stochastic,
)

VELOCITY_BITS = 8  # the velocity has this many more fraction bits than the weight
_VELOCITY_LIMIT = 2**62


def adjust_online(weights: Registers, post: Signal, pre: Signal, rate: LearningRate) -> None:
    """Implements `adjust` for a batch of one row."""
    apply_outer_product(weights, post, pre, rate, _apply_momentum_update)


def apply_integer_block_update(weights: Registers, first_row: int, rate: LearningRate) -> None:
    """Implements `apply_block_update`."""
    apply_block_sums(weights, first_row, rate, _apply_momentum_update)


def _apply_momentum_update(
    weights: Registers, row: int, update: RowUpdate, max_abs_source: float, rate: LearningRate
) -> None:
    if rate.momentum == 0:  # a rule's secondary learning rate has no momentum
        apply_row_update(weights, row, update, max_abs_source, rate)
        return
    source, start, scale, shift = update
    velocity_shift, narrow_type = shift - VELOCITY_BITS, make_narrow_vector(weights)
    velocity_update = source, start, scale, velocity_shift
    update_bound, max_abs_velocity = abs(scale) * max_abs_source, weights.max_abs_velocity[row]
    if update_bound == 0 and max_abs_velocity == 0:
        return
    decay_bound = max_abs_velocity * max(rate.momentum_mantissa, 1)
    # Each of the two terms may use half of the lanes' range.
    if fits_in_lanes(2 * update_bound + 1, velocity_shift, narrow_type) and fits_in_lanes(
        2 * decay_bound, rate.momentum_fraction_bits, narrow_type
    ):
        _update_velocity(weights, row, velocity_update, rate, narrow_type)
    else:
        _update_velocity(weights, row, velocity_update, rate, make_wide_vector(weights))
    weight_update = weights.velocity, row * weights.stride, 1, VELOCITY_BITS
    velocity_bound = weights.max_abs_velocity[row] * BOUND_MARGIN
    apply_row_update(weights, row, weight_update, velocity_bound, rate)


def _update_velocity(
    weights: Registers, row: int, update: RowUpdate, rate: LearningRate, zeros: Lanes
) -> None:
    """velocity = toward_zero(momentum * velocity) + round(update)"""
    source, start, scale, shift = update
    held, width, velocities = weights.held, weights.width, weights.velocity
    row_start = row * weights.stride
    rng_position = (weights.height + row) * width  # after the positions of the weights
    factor, shift = convert_lanes(scale, zeros) << max(-shift, 0), max(shift, 0)
    constants = get_rounding_constants(held.format.rounding, shift, zeros)
    rng_state = get_rng_state(held, weights.context.step_index, shift, zeros)
    momentum = rate.momentum_mantissa
    decay_constants = get_rounding_constants(TOWARD_ZERO, rate.momentum_fraction_bits, zeros)
    is_stochastic, maxima = held.format.rounding == STOCHASTIC, zeros
    for column in range(0, width, len(zeros)):
        exact = load_lanes(source, start + column, zeros) * factor
        if is_stochastic:
            increment = round_stochastic(exact, rng_position + column, rng_state)
        else:
            increment = round_deterministic(exact, constants)
        decayed = load_lanes(velocities, row_start + column, zeros) * momentum
        velocity = round_deterministic(decayed, decay_constants) + increment
        if get_lane_bits(zeros) > 32:
            velocity = select_min(select_max(velocity, -_VELOCITY_LIMIT), _VELOCITY_LIMIT)
        store_lanes(velocities, row_start + column, velocity)
        maxima = select_max(maxima, abs(velocity))
    weights.max_abs_velocity[row] = extract_float(reduce_max(maxima))
