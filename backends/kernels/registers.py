"""Rounding of updates, and their addition to integer weights."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from ..compiler.lanes import (
    Lanes,
    convert_lanes,
    get_lane_bits,
    get_power_of_two,
    load_lanes,
    make_float64_vector,
    make_int32_vector,
    make_narrow_vector,
    make_wide_vector,
    select_max,
    select_min,
    store_lanes,
)
from ..compiler.structs import (
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    NarrowArray,
    StorageArray,
)
from ..formats import quantize_mantissa
from ..structs import BLOCK_HEIGHT, LearningRate, Signal, Weights
from .rounding import (
    STOCHASTIC,
    get_observed_range,
    get_rng_state,
    get_rounding_constants,
    get_underflow_threshold,
    limit_with_cached_range,
    round_deterministic,
    round_stochastic,
)
from .rounding_statistics import (
    accumulate_rounding_statistics,
    create_rounding_statistics,
    record_rounding_statistics,
)
from .tiles import Region, get_max_abs_code

BOUND_MARGIN = 1.000001  # covers the rounding error of a bound that is computed in float64
SOURCE_STRIDE = 64  # of an update that covers several rows

# (source, start, scale, shift): column i changes by source[start + i] * scale / 2**shift steps.
type RowUpdate = tuple[NDArray[Any], int, int, int]
# Has the parameters of `apply_row_update`.
type _RowUpdater = Callable[[Registers, int, RowUpdate, float, LearningRate], None]


class Registers(Weights):
    """The weight store of the `fixed` backend, and the base class of other integer stores.

    Updates are applied to `held`. Products read `values`, which is the same array unless
    `buffered` is set. Each kernel field takes the store and a row index.

    Attributes:
        velocity: The optimizer's state, with `VELOCITY_BITS` more fraction bits than `held`.
        max_abs_velocity: The largest magnitude in each row of `velocity`.
        buffered: Whether `values` is a separate array. `FixedProcessor.buffer` sets it.
        refresh_row: If `buffered`, recomputes one row of `values` from `held`.
        has_read_format: Whether `values` is `held` in the `weight_read` format.
        driven: Whether `drive` applies updates, instead of an addition.
        drive: If `driven`, changes one row of `held` according to `updates`.
        decays: Whether `held` also changes without updates.
        decay_row: If `decays`, is called for each row once per update.
        updates: The rounded updates of one row in steps, for `drive`.
        previous_row: One row of `held` before an update, for the rounding statistics. It is also
            scratch for the changes of one tile.
        panel: Scratch for `adjust_panels`.
        float_row: Scratch for `adjust_online`.
    """

    velocity: Int64Array
    max_abs_velocity: Float64Array
    buffered: bool
    refresh_row: Callable[[Registers, int], None]
    has_read_format: bool
    driven: bool
    drive: Callable[[Registers, int], None]
    decays: bool
    decay_row: Callable[[Registers, int], None]
    updates: NarrowArray
    previous_row: StorageArray
    panel: Int32Array
    float_row: Float32Array


def apply_integer_block_update(weights: Registers, first_row: int, rate: LearningRate) -> None:
    """Implements `apply_block_update`."""
    apply_block_sums(weights, first_row, rate, apply_row_update)


def apply_outer_product(
    weights: Registers, post: Signal, pre: Signal, rate: LearningRate, update_row: _RowUpdater
) -> None:
    """weights[j, i] += rate * post[j] * pre[i]. One row needs no sum, so this bypasses `sums`."""
    shift = get_update_shift(weights, post.format.fraction_bits + pre.format.fraction_bits, rate)
    mantissa, factors, max_abs_pre = rate.mantissa, post.values, get_max_abs_code(pre)
    for row in range(weights.height):
        update_row(weights, row, (pre.values, 0, mantissa * factors[row], shift), max_abs_pre, rate)
        _apply_decay(weights, row)
    update_bounds(weights)


def apply_block_sums(
    weights: Registers, first_row: int, rate: LearningRate, update_row: _RowUpdater
) -> None:
    """Adds rate / row_count * sums to the weight block at `first_row`, and clears the sums."""
    zeros, sum_bits = make_wide_vector(weights), weights.format.sum_fraction_bits
    shift = get_update_shift(weights, sum_bits, rate)
    for j in range(min(BLOCK_HEIGHT, weights.height - first_row)):
        start, bound = j * weights.stride, weights.row_bounds[j] * get_power_of_two(sum_bits)
        update = weights.sums, start, rate.mantissa, shift
        update_row(weights, first_row + j, update, bound * BOUND_MARGIN, rate)
        if bound != 0:
            for column in range(0, weights.width, len(zeros)):
                store_lanes(weights.sums, start + column, zeros)
            weights.row_bounds[j] = 0.0
        _apply_decay(weights, first_row + j)
    update_bounds(weights)


def get_update_shift(weights: Registers, sum_bits: int, rate: LearningRate) -> int:
    """Returns the right shift that turns sum * rate.mantissa into steps of the weights.

    It first quantizes rate.value / row_count, unless `rate` already has the result.
    """
    context = weights.context
    value_per_row = rate.value / context.row_count
    if value_per_row != rate.value_per_row:
        rate.value_per_row = value_per_row
        rate.mantissa, rate.fraction_bits = quantize_mantissa(value_per_row, context.rate_bits)
    return sum_bits + rate.fraction_bits - weights.held.format.fraction_bits


def is_plain_update(weights: Registers) -> bool:
    """Whether this batch's update is only an addition, with no device model and no statistics."""
    return not (weights.driven or weights.decays or weights.context.statistics_weight)


def can_change_weights(weights: Registers, bound: float, shift: int) -> bool:
    """Whether value / 2**shift can round to other than zero, for some |value| <= bound."""
    threshold = get_underflow_threshold(weights.held.format.rounding, shift)
    return bound != 0 and bound * BOUND_MARGIN >= threshold


def _apply_decay(weights: Registers, row: int) -> None:
    if weights.decays:
        weights.decay_row(weights, row)
        weights.refresh_row(weights, row)


def update_bounds(weights: Registers) -> None:
    if not weights.buffered:
        weights.least, weights.most = weights.held.least, weights.held.most


def fits_in_lanes(bound: float, shift: int, vector_type: Lanes) -> bool:
    """Whether the lanes can round value / 2**shift and add a weight, for any |value| <= bound."""
    usable_bits = get_lane_bits(vector_type) - 2
    return bool(shift <= usable_bits and bound < get_power_of_two(usable_bits + min(shift, 0)))


def fits_in_int32(target: Signal, bound: float, shift: int) -> bool:
    """`fits_in_lanes` for int32 lanes, which may be narrower than the format of `target`."""
    return target.format.max_code < 2**29 and fits_in_lanes(bound, shift, make_int32_vector())


def apply_row_update(
    weights: Registers, row: int, update: RowUpdate, max_abs_source: float, _rate: LearningRate
) -> None:
    """Rounds `update` and applies it to one row. `max_abs_source` bounds the update's source."""
    _, _, scale, shift = update
    bound = abs(scale) * max_abs_source
    if bound == 0:
        return
    collects_statistics = weights.context.statistics_weight != 0
    if collects_statistics:
        _save_previous_row(weights, row)
    if can_change_weights(weights, bound, shift):
        narrow_type, region = make_narrow_vector(weights), (row, row + 1, 0, weights.width)
        if fits_in_lanes(bound, shift, narrow_type):
            add_rounded_update(weights, region, update, narrow_type)
        else:
            add_rounded_update(weights, region, update, make_wide_vector(weights))
        if weights.driven:
            weights.drive(weights, row)
        if weights.buffered:
            weights.refresh_row(weights, row)
    if collects_statistics:
        _record_update_statistics(weights, row, update)


def add_rounded_update(
    weights: Registers, region: Region, update: RowUpdate, vector_type: Lanes
) -> None:
    """Adds the rounded update to `held`, or stores it in `updates` if the store is `driven`."""
    source, start, scale, shift = update
    held, width, driven = weights.held, weights.width, weights.driven
    (first_row, end_row, first_column, end_column), values, stride = (
        region,
        held.values,
        weights.stride,
    )
    factor, shift = convert_lanes(scale, vector_type) << max(-shift, 0), max(shift, 0)
    constants = get_rounding_constants(held.format.rounding, shift, vector_type)
    is_stochastic = held.format.rounding == STOCHASTIC
    rng_state = get_rng_state(held, weights.context.step_index, shift, vector_type)
    limit = convert_lanes(1, vector_type) << (get_lane_bits(make_narrow_vector(weights)) - 2)
    observed_range, updates = get_observed_range(held, vector_type), weights.updates
    for row in range(first_row, end_row):
        row_start, source_start = (
            row * stride,
            start + (row - first_row) * SOURCE_STRIDE - first_column,
        )
        for column in range(first_column, end_column, len(vector_type)):
            exact = load_lanes(source, source_start + column, vector_type) * factor
            if is_stochastic:
                change = round_stochastic(exact, row * width + column, rng_state)
            else:
                change = round_deterministic(exact, constants)
            if driven:
                store_lanes(updates, column, select_min(select_max(change, -limit), limit))
            else:
                unclamped = load_lanes(values, row_start + column, vector_type) + change
                codes, observed_range = limit_with_cached_range(held, unclamped, observed_range)
                store_lanes(values, row_start + column, codes)


def _save_previous_row(weights: Registers, row: int) -> None:
    vector_type = make_narrow_vector(weights)
    for column in range(0, weights.width, len(vector_type)):
        values = load_lanes(weights.held.values, row * weights.stride + column, vector_type)
        store_lanes(weights.previous_row, column, values)


def _record_update_statistics(weights: Registers, row: int, update: RowUpdate) -> None:
    """Compares the exact update with the actual change of `held` since `_save_previous_row`."""
    source, start, scale, shift = update
    float_type = make_float64_vector(make_wide_vector(weights))
    statistics, factor = create_rounding_statistics(float_type), scale * get_power_of_two(-shift)
    for column in range(0, weights.width, len(float_type)):
        current = load_lanes(weights.held.values, row * weights.stride + column, float_type)
        change = current - load_lanes(weights.previous_row, column, float_type)
        exact = load_lanes(source, start + column, float_type) * factor
        statistics = accumulate_rounding_statistics(statistics, exact, change)
    record_rounding_statistics(weights.held, statistics)
