"""Statistics of rounding errors. Collecting them does not change a run's results."""

from ..compiler.lanes import (
    Lanes,
    count_true,
    extract_float,
    make_float64_vector,
    reduce_sum,
    select_lanes,
)
from ..structs import Signal

# Partial totals for the last five fields of `SignalCounters`, in the same order.
type RoundingStatistics = tuple[int, int, Lanes, Lanes, Lanes]


def create_rounding_statistics(vector_type: Lanes) -> RoundingStatistics:
    zeros = make_float64_vector(vector_type)
    return 0, 0, zeros, zeros, zeros


def accumulate_rounding_statistics(
    statistics: RoundingStatistics, exact: Lanes, rounded: Lanes
) -> RoundingStatistics:
    """Adds one vector to `statistics`. `exact` and `rounded` are float64, in steps."""
    nonzero_count, underflow_count, magnitudes, underflow_magnitudes, errors = statistics
    is_underflow, error = (exact != 0) & (rounded == 0), rounded - exact
    return (
        nonzero_count + count_true(exact != 0),
        underflow_count + count_true(is_underflow),
        magnitudes + abs(exact),
        underflow_magnitudes + select_lanes(is_underflow, abs(exact), 0),
        # An error of one step or more is due to overflow or to a device, not to rounding.
        errors + select_lanes(abs(error) < 1, error, 0),
    )


def record_rounding_statistics(signal: Signal, statistics: RoundingStatistics) -> None:
    """signal.counters += statistics_weight * statistics"""
    nonzero_count, underflow_count, magnitudes, underflow_magnitudes, errors = statistics
    counters, weight = signal.counters, signal.context.statistics_weight
    counters.nonzero_count += weight * nonzero_count
    counters.underflow_count += weight * underflow_count
    counters.magnitude_sum += weight * extract_float(reduce_sum(magnitudes))
    counters.underflow_magnitude_sum += weight * extract_float(reduce_sum(underflow_magnitudes))
    counters.rounding_error_sum += weight * extract_float(reduce_sum(errors))
