"""Asynchronous updates: one neuron at a time takes its next output, and the others keep theirs."""

from ..compiler.lanes import convert_lanes, load_lanes, make_wide_vector, store_lanes
from ..compiler.linking import operation
from ..compiler.structs import Struct
from ..structs import Signal, Weights
from .sums import add_to_sums, align_sums


class AsyncUpdateState(Struct):
    """The progress of one row towards a fixed point."""

    update_count: int
    max_update_count: int
    synchronous: bool  # update all neurons in one call
    changed_neuron: int  # the last neuron that changed
    change: float  # its change in codes, or 0 if no neuron changed


@operation
def update_next_neuron(state: Signal, next_output: Signal) -> None:
    """Updates every neuron at tick 0, and then one neuron per tick, in index order."""
    for row in range(state.context.row_count):
        tick, row_start = state.context.step_index + row, row * state.stride
        start = row_start + (tick - 1) % state.width if tick else row_start
        for index in range(start, start + (1 if tick else state.width)):
            state.values[index] = next_output.values[index]
    _merge_ranges(state, next_output)


@operation
def update_until_change(state: Signal, next_output: Signal, progress: AsyncUpdateState) -> None:
    """Updates neurons in cyclic order until one changes, for at most one cycle.

    An update that changes nothing leaves `next_output` valid, so it needs no new sums.
    """
    width, start = state.width, progress.update_count % state.width
    progress.change = 0.0
    remaining_count = progress.max_update_count - progress.update_count
    for position in range(start, start + min(width, remaining_count)):
        neuron = position if position < width else position - width
        progress.update_count += 1
        if state.values[neuron] != next_output.values[neuron]:
            progress.changed_neuron = neuron
            progress.change = next_output.values[neuron] - state.values[neuron]
            state.values[neuron] = next_output.values[neuron]
            if not progress.synchronous:
                break
    _merge_ranges(state, next_output)


def _merge_ranges(state: Signal, source: Signal) -> None:
    state.least, state.most = min(state.least, source.least), max(state.most, source.most)
    counters = state.counters
    counters.unclamped_min = min(counters.unclamped_min, source.counters.unclamped_min)
    counters.unclamped_max = max(counters.unclamped_max, source.counters.unclamped_max)


@operation
def update_local_field(
    field: Signal, weights: Weights, state: Signal, progress: AsyncUpdateState
) -> None:
    """field.sums += weights[:, changed_neuron] * change, which keeps them at weights * state."""
    vector_type = make_wide_vector(field)
    fraction_bits = weights.format.fraction_bits + state.format.fraction_bits
    change = convert_lanes(progress.change, vector_type) << align_sums(field, fraction_bits, 1)
    scratch, values, stride = field.values, weights.values, weights.stride
    changed_neuron = progress.changed_neuron
    for neuron in range(field.width):
        scratch[neuron] = values[neuron * stride + changed_neuron]
    for column in range(0, field.width, len(vector_type)):
        add_to_sums(field, 0, column, load_lanes(scratch, column, vector_type) * change)


@operation
def add_local_field(result: Signal, field: Signal) -> None:
    """result.sums += field.sums, without clearing the latter."""
    vector_type = make_wide_vector(result)
    shift = align_sums(result, field.format.sum_fraction_bits, 1)
    for column in range(0, result.width, len(vector_type)):
        add_to_sums(result, 0, column, load_lanes(field.sums, column, vector_type) << shift)


@operation
def clear_local_field(field: Signal) -> None:
    zeros = make_wide_vector(field)
    for column in range(0, field.width, len(zeros)):
        store_lanes(field.sums, column, zeros)
