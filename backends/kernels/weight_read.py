"""The `refresh_row` kernels of the `weight_read` format: values = Q_weight_read(held)."""

from ..compiler.lanes import (
    Lanes,
    convert_lanes,
    load_lanes,
    make_int32_vector,
    make_narrow_vector,
    make_wide_vector,
    select_lanes,
    store_lanes,
)
from .registers import Registers, fits_in_int32
from .rounding import (
    create_overflow_tracker,
    get_rounding_constants,
    limit_and_track,
    record_overflows,
    round_deterministic,
)
from .sums import mask_padding
from .tiles import get_max_abs_code


def refresh_quantized_row(weights: Registers, row: int) -> None:
    shift = weights.held.format.fraction_bits - weights.format.fraction_bits
    if fits_in_int32(weights, get_max_abs_code(weights.held) + 1, shift):
        _quantize_row(weights, row, shift, make_int32_vector())
    else:
        _quantize_row(weights, row, shift, make_wide_vector(weights))


def _quantize_row(weights: Registers, row: int, shift: int, vector_type: Lanes) -> None:
    constants = get_rounding_constants(weights.format.rounding, max(shift, 0), vector_type)
    tracker, start = create_overflow_tracker(weights, vector_type), row * weights.stride
    registers, values = weights.held.values, weights.values
    for index in range(start, start + weights.width, len(vector_type)):
        exact = load_lanes(registers, index, vector_type) << max(-shift, 0)
        codes, tracker = limit_and_track(round_deterministic(exact, constants), tracker)
        store_lanes(values, index, codes)
    record_overflows(weights, tracker)


def refresh_binary_row(weights: Registers, row: int) -> None:
    """values = 1 if held >= 0, else -1."""
    vector_type, row_start = make_narrow_vector(weights), row * weights.stride
    for column in range(0, weights.width, len(vector_type)):
        held = load_lanes(weights.held.values, row_start + column, vector_type)
        codes = select_lanes(held >= 0, convert_lanes(1, vector_type), -1)
        store_lanes(weights.values, row_start + column, mask_padding(weights, column, codes))
    weights.least, weights.most = -1, 1
    weights.counters.unclamped_min, weights.counters.unclamped_max = -1.0, 1.0
