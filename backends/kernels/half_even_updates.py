"""Updates of integer weights that are rounded `half_even` by the CPU's floating-point unit.

Adding 1.5 * 2**(mantissa bits) to a float rounds it to an integer, with ties to even, and leaves
that integer in the low bits. So one multiply-add scales and rounds an update, and it is exact
wherever `can_round_as_float` holds. The other modes, and larger values, use integer lanes.
"""

from ..compiler.lanes import (
    Lanes,
    convert_lanes,
    get_lane_bits,
    get_power_of_two,
    has_fused_multiply_add,
    load_lanes,
    make_element_vector,
    make_float32_vector,
    make_narrow_vector,
    multiply_add,
    reinterpret_as_integer,
    store_lanes,
)
from ..structs import LearningRate, Signal
from .registers import (
    BOUND_MARGIN,
    Registers,
    apply_outer_product,
    apply_row_update,
    get_update_shift,
    is_plain_update,
    update_bounds,
)
from .rounding import (
    HALF_EVEN,
    create_overflow_tracker,
    get_observed_range,
    get_underflow_threshold,
    is_outside_range,
    limit_and_track,
    record_overflows,
)
from .tiles import get_max_abs_code

_MAX_SHIFT = 100  # keeps a float32 scale normal


def _count_mantissa_bits(float_type: Lanes) -> int:
    return 23 if get_lane_bits(float_type) == 32 else 52


def can_round_as_float(
    weights: Registers, max_abs_source: float, max_abs_scale: float, shift: int, float_type: Lanes
) -> bool:
    """Whether `round_as_float` is exact for source * scale / 2**shift in `float_type`."""
    held, limit = weights.held, get_power_of_two(_count_mantissa_bits(float_type))
    max_product = max_abs_source * max_abs_scale
    max_change = max_product * get_power_of_two(-shift) + 2
    max_unrounded = max(max_abs_source, max_abs_scale) if has_fused_multiply_add() else max_product
    # A sum that wraps around in the weights' own lanes must not return into their observed range.
    lane_range = get_power_of_two(get_lane_bits(make_element_vector(held.values)))
    return bool(
        held.format.rounding == HALF_EVEN
        and abs(shift) < _MAX_SHIFT
        and max(max_unrounded, 2 * max_change) < limit
        and max_change + max(held.most - held.least, max_change) < lane_range
    )


def round_as_float(source: Lanes, scale: Lanes, vector_type: Lanes) -> Lanes:
    """Returns round(source * scale) as `vector_type`. `scale` is of the float type."""
    magic = convert_lanes(1.5 * get_power_of_two(_count_mantissa_bits(scale)), scale)
    rounded = multiply_add(convert_lanes(source, scale), scale, magic)
    return convert_lanes(
        reinterpret_as_integer(rounded) - reinterpret_as_integer(magic), vector_type
    )


def add_with_overflow(weights: Registers, start: int, changes: Lanes, width: int) -> None:
    """Adds `changes`, in rows of `width`, to `held` from the index `start`."""
    held, scratch, vector_type = weights.held, weights.previous_row, make_narrow_vector(weights)
    values, stride = held.values, weights.stride
    tracker = create_overflow_tracker(held, vector_type)
    store_lanes(scratch, 0, changes)
    for offset in range(0, len(changes), len(vector_type)):
        index = start + offset // width * stride + offset % width
        codes = load_lanes(values, index, vector_type) + load_lanes(scratch, offset, vector_type)
        codes, tracker = limit_and_track(codes, tracker)
        store_lanes(values, index, codes)
    record_overflows(held, tracker)


def adjust_online(weights: Registers, post: Signal, pre: Signal, rate: LearningRate) -> None:
    """Implements `adjust` for a batch of one row."""
    values, factors, sources = weights.held.values, post.values, weights.float_row
    vector_type, max_abs_pre = make_element_vector(values), get_max_abs_code(pre)
    float_type = make_float32_vector(vector_type)
    shift = get_update_shift(weights, post.format.fraction_bits + pre.format.fraction_bits, rate)
    max_abs_scale = get_max_abs_code(post) * rate.mantissa
    if not (
        is_plain_update(weights)
        and can_round_as_float(weights, max_abs_pre, max_abs_scale, shift, float_type)
    ):
        apply_outer_product(weights, post, pre, rate, apply_row_update)
        return
    observed_range, width, stride = (
        get_observed_range(weights.held, vector_type),
        weights.width,
        weights.stride,
    )
    unit_scale = convert_lanes(rate.mantissa * get_power_of_two(-shift), float_type)
    unit_bound = abs(rate.mantissa) * max_abs_pre * BOUND_MARGIN
    threshold = get_underflow_threshold(HALF_EVEN, shift)
    for column in range(0, width, len(float_type)):
        store_lanes(sources, column, load_lanes(pre.values, column, float_type))
    # In reverse, since the forward pass has left the last rows in the first-level cache.
    for row in range(weights.height - 1, -1, -1):
        if abs(float(factors[row])) * unit_bound >= threshold:
            scale, start = unit_scale * factors[row], row * stride
            for column in range(0, width, len(vector_type)):
                change = round_as_float(load_lanes(sources, column, scale), scale, vector_type)
                codes = load_lanes(values, start + column, vector_type) + change
                if is_outside_range(codes, observed_range):
                    add_with_overflow(weights, start + column, change, len(change))
                else:
                    store_lanes(values, start + column, codes)
            if weights.buffered:
                weights.refresh_row(weights, row)
    update_bounds(weights)
