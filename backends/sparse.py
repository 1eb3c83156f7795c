"""Builds, saves and restores a sparse connection's state.

The kernels are in kernels/spike_accumulation.py and, for the general case, kernels/events.py.
"""

import math
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .compiler.structs import allocate_aligned
from .errors import InputError
from .kernels import events, spike_accumulation
from .kernels.events import SCRATCH_LENGTH, EventList, EventQueue, EventQueueState
from .kernels.spike_accumulation import (
    WEIGHT_BITS,
    AnySpikeAccumulators,
    PackedSpikeAccumulators,
    WideSpikeAccumulators,
)
from .processor import Processor, get_unpadded_values
from .structs import Signal

_CHUNK_SIZE = 2**20  # synapses converted at a time, which limits temporary memory
_MAX_PAGE_BITS = 9
_MAX_PACKED_ACCUMULATORS = 2 ** (32 - WEIGHT_BITS)
_MAX_WIDE_ACCUMULATORS = 2**20


class SynapseGroups(Protocol):
    """Synapses in groups with a common source and delay, sorted by source and then by delay."""

    @property
    def group_sources(self) -> NDArray[np.int32]: ...
    @property
    def group_delays(self) -> NDArray[np.int32]: ...
    @property
    def starts(self) -> NDArray[np.int32]: ...
    @property
    def targets(self) -> NDArray[np.int32]: ...
    @property
    def weights(self) -> NDArray[np.float64]: ...


def get_max_event_count(groups: SynapseGroups) -> int:
    """Returns the maximum number of pending events: each input's longest delay + 1, summed."""
    is_last_group = np.append(groups.group_sources[1:] != groups.group_sources[:-1], True)
    return int(groups.group_delays[is_last_group].sum(dtype=np.int64)) + int(is_last_group.sum())


def create_sparse_connection(
    processor: Processor,
    name: str,
    layer: str,
    groups: SynapseGroups,
    source: Signal,
    result: Signal,
    veto: bool,
    levels: NDArray[Any] | None,
) -> EventQueueConnection | AccumulatorConnection:
    """Returns a connection that uses accumulators if possible, and otherwise an event queue.

    Args:
        processor: The processor of the run.
        name: The connection's name.
        layer: The target layer, whose weight format applies.
        groups: The synapses.
        source: The source's output.
        result: The target layer's potential.
        veto: Whether the connection counts positive inputs, instead of adding products.
        levels: Every code that `source` can take, or None if that is unknown.
    """
    first_groups = np.flatnonzero(np.diff(groups.group_sources, prepend=-1)).astype(np.int32)
    input_count = len(first_groups)
    fields = {
        "context": processor.context,
        "source": source,
        "is_veto": veto,
        "has_zero_delay": groups.group_delays.min() == 0,
        "input_count": input_count,
        "input_columns": groups.group_sources[first_groups],
        "active_inputs": np.zeros(input_count + 1 + spike_accumulation.PREFETCH_DISTANCE, np.int32),
    }
    if veto:
        weights = (groups.weights != 0).astype(processor.element_types.storage_dtype)
    else:
        weights, fraction_bits = _quantize_weights(processor, name, layer, groups.weights)
        fields["weight_fraction_bits"] = fraction_bits
    if not veto and levels is not None:
        starts = groups.starts[np.append(first_groups, -1)].astype(np.int64)
        stride, narrow_dtype = result.padded_width, processor.element_types.narrow_dtype
        if accumulators := _create_accumulators(
            fields | {"starts": starts}, groups, weights, levels, stride, narrow_dtype
        ):
            return AccumulatorConnection(processor, name, accumulators)
    state = EventQueueState(**fields, first_groups=first_groups, weights=weights)
    return EventQueueConnection(processor, name, state, groups)


def _quantize_weights(
    processor: Processor, name: str, layer: str, weights: NDArray[np.float64]
) -> tuple[NDArray[Any], int]:
    """Returns the codes that products would read from the weight store, and their fraction bits."""
    if not processor.backend.is_integer:
        return np.ascontiguousarray(processor.quantize_constants(name, weights)), 0
    codes = np.empty(len(weights), processor.element_types.storage_dtype)
    for start in range(0, len(weights), _CHUNK_SIZE):
        chunk, chunk_name = np.s_[start : start + _CHUNK_SIZE], f"{name}[{start}:]"
        matrix = processor.weights(
            chunk_name if start else name, "weight", layer, weights[None, chunk], False
        )
        codes[chunk] = get_unpadded_values(matrix)[0]
    return codes, matrix.format.fraction_bits


def _create_accumulators(
    fields: dict[str, Any],
    groups: SynapseGroups,
    weights: NDArray[Any],
    levels: NDArray[Any],
    stride: int,
    narrow_dtype: str,
) -> AnySpikeAccumulators | None:
    """Returns None if accumulators would be inexact, or too many for the number of synapses."""
    first_delay = 0 if fields["has_zero_delay"] else 1  # the delay of accumulator row 0
    row_count = int(groups.group_delays.max()) + 1 - first_delay
    magnitudes, unit = np.unique(np.abs(levels[levels != 0])), _find_weight_unit(weights)
    if unit:
        max_count = min(_MAX_PACKED_ACCUMULATORS, 2 * len(weights))
    else:
        max_count = min(_MAX_WIDE_ACCUMULATORS, len(weights) // 2)
    if row_count * stride > max_count or len(magnitudes) != 1:
        return None
    words, sum_bounds = np.empty(len(weights), np.uint32), np.zeros(stride)
    boundaries = [*range(0, len(weights), _CHUNK_SIZE), len(weights)]
    for start, end in pairwise(np.searchsorted(groups.starts, boundaries)):
        chunk = slice(*groups.starts[[start, end]])
        group_sizes = np.diff(groups.starts[start : end + 1])
        scaled_weights, targets = weights[chunk] / (unit or 1.0), groups.targets[chunk]
        row_starts = (groups.group_delays[start:end] - first_delay) * stride
        words[chunk] = np.repeat(row_starts, group_sizes) + targets
        if unit:
            weight_bytes = scaled_weights.astype(np.int8).view(np.uint8)
            words[chunk] = words[chunk] << WEIGHT_BITS | weight_bytes
        sum_bounds += np.bincount(targets, np.abs(scaled_weights), stride)
    state = (
        PackedSpikeAccumulators(**fields)
        if unit
        else WideSpikeAccumulators(**fields, weights=weights)
    )
    state.words, state.stride, state.accumulator_count = words, stride, row_count * stride
    state.weight_unit, state.spike_code = unit or 1.0, magnitudes[0]
    dtype = np.dtype("int16" if unit else narrow_dtype)
    state.accumulators = allocate_aligned((row_count + 1, stride), dtype.name)
    return state if dtype.kind == "f" or sum_bounds.max() < np.iinfo(dtype).max else None


def _find_weight_unit(weights: NDArray[Any]) -> float:
    """Returns the largest power of two that divides every weight.

    Returns 0 instead if the quotients do not fit in `WEIGHT_BITS` bits.
    """
    max_magnitude = max(-float(weights.min()), float(weights.max()))
    if not 2.0**-60 < max_magnitude < 2.0**60:
        return 0
    min_unit, used_bits = math.ldexp(1, math.frexp(max_magnitude)[1] - WEIGHT_BITS + 1), 0
    for start in range(0, len(weights), _CHUNK_SIZE):
        chunk = weights[start : start + _CHUNK_SIZE]
        quotients = (chunk / min_unit).astype(np.int8)
        if not np.array_equal(quotients * min_unit, chunk):
            return 0
        used_bits |= int(np.bitwise_or.reduce(quotients))
    return min_unit * (used_bits & -used_bits)


class AccumulatorConnection:
    """Compiles the kernels of `SpikeAccumulators`, and saves and restores the accumulators."""

    state_keys = ("counts",)  # also the parameters of `restore_state`

    def __init__(self, processor: Processor, name: str, state: AnySpikeAccumulators) -> None:
        self.name, self.kernel_state = name, state
        if isinstance(state, PackedSpikeAccumulators):
            state.send = processor.compile_kernel(spike_accumulation.send_packed_spikes)
            state.deliver = processor.compile_kernel(spike_accumulation.deliver_packed_spikes)
        else:
            state.send = processor.compile_kernel(spike_accumulation.send_wide_spikes)
            state.deliver = processor.compile_kernel(spike_accumulation.deliver_wide_spikes)

    def reset_state(self) -> None:
        """Sets the accumulators as if the source had its current values at every earlier tick."""
        state, accumulators = self.kernel_state, self.kernel_state.accumulators
        accumulators[...] = 0
        state.send(state)
        pending = np.cumsum(accumulators[::-1], axis=0, dtype=accumulators.dtype)[::-1]
        accumulators[:-1] = pending[1:] if state.has_zero_delay else pending[:-1]

    def get_state(self) -> dict[str, NDArray[Any]]:
        return {"counts": self.kernel_state.accumulators[:-1].copy()}

    def restore_state(self, counts: NDArray[Any]) -> None:
        accumulators = self.kernel_state.accumulators[:-1]
        if (counts.shape, counts.dtype) != (accumulators.shape, accumulators.dtype):
            raise InputError(f'the saved counts of "{self.name}" do not fit its synapses')
        accumulators[...] = counts


class EventQueueConnection:
    """Completes an `EventQueueState`, and saves and restores its pending events."""

    state_keys = ("dues", "groups", "values")  # also the parameters of `restore_state`

    def __init__(
        self, processor: Processor, name: str, state: EventQueueState, groups: SynapseGroups
    ) -> None:
        self.processor, self.name, self.kernel_state = processor, name, state
        self.capacity = get_max_event_count(groups)
        state.delays, state.starts = groups.group_delays, groups.starts
        state.delay_increments = np.diff(state.delays, append=np.int32(0))
        state.delay_increments[state.first_groups - 1] = 0
        state.synapse_count, state.targets = len(groups.targets), groups.targets
        state.batch_targets = allocate_aligned((SCRATCH_LENGTH,), "int32")
        wide_dtype = processor.element_types.wide_dtype
        state.batch_terms, state.group_terms = allocate_aligned((2, SCRATCH_LENGTH), wide_dtype)
        exceeds_64_bits = state.batch_terms.itemsize > 8
        state.process_batch = processor.compile_kernel(
            events.process_wide_events if exceeds_64_bits else events.process_events
        )
        state.send = processor.compile_kernel(events.send_events)
        state.deliver = processor.compile_kernel(events.deliver_events)

    def reset_state(self) -> None:
        """Fills the queue as if the source had its current values at every earlier tick."""
        self._allocate_queue()
        state = self.kernel_state
        inputs = get_unpadded_values(state.source)[0, state.input_columns]
        values = inputs > 0 if state.is_veto else inputs
        is_active = values != 0
        if is_active.any():
            group_counts = np.diff(state.first_groups, append=len(state.delays))
            event_counts = self._get_wait_ticks() * np.repeat(is_active, group_counts)
            groups = np.repeat(np.arange(len(event_counts)), event_counts)
            first_events = np.cumsum(event_counts) - event_counts
            due_ticks = np.arange(len(groups)) - np.repeat(first_events, event_counts)
            self._enqueue_events(due_ticks, groups, np.repeat(values, group_counts)[groups])

    def get_state(self) -> dict[str, NDArray[Any]]:
        queue = self.kernel_state.queue
        max_count = queue.first_unused_page << queue.page_bits
        pending = self._create_event_list(*np.zeros((3, max_count), np.int8))
        self.processor.compile_kernel(events.list_events)(self.kernel_state, pending)
        arrays = pending.due_ticks, pending.groups, pending.values
        return {
            key: array[: pending.count].copy()
            for key, array in zip(self.state_keys, arrays, strict=True)
        }

    def restore_state(self, dues: NDArray[Any], groups: NDArray[Any], values: NDArray[Any]) -> None:
        """Replaces the pending events. `dues` has the ticks until each is due."""
        wait_ticks = self._get_wait_ticks()
        # Kernels do not check these, and the pool has capacity for each (due, group) pair once.
        if not (
            dues.shape == groups.shape == values.shape == (dues.size,)
            and dues.dtype == groups.dtype == np.int32
            and ((groups >= 0) & (groups < len(wait_ticks))).all()
            and ((dues >= 0) & (dues < wait_ticks[groups])).all()
            and np.diff(np.sort(dues.astype(np.int64) << 32 | groups)).all()
        ):
            raise InputError(f'the saved events of "{self.name}" do not fit its synapses')
        self._allocate_queue()
        self._enqueue_events(dues, groups, values)

    def _get_wait_ticks(self) -> NDArray[np.int32]:
        """Returns, by group, the number of ticks for which its events stay in the queue."""
        state = self.kernel_state
        wait_ticks = np.roll(state.delay_increments, 1)
        wait_ticks[state.first_groups] = state.delays[state.first_groups]
        return wait_ticks

    def _enqueue_events(
        self, due_ticks: NDArray[Any], groups: NDArray[Any], values: NDArray[Any]
    ) -> None:
        event_list = self._create_event_list(due_ticks, groups, values)
        self.processor.compile_kernel(events.enqueue_events)(self.kernel_state, event_list)

    def _create_event_list(
        self, due_ticks: NDArray[Any], groups: NDArray[Any], values: NDArray[Any]
    ) -> EventList:
        return EventList(
            count=len(due_ticks),
            due_ticks=due_ticks.astype(np.int32),
            groups=groups.astype(np.int32),
            values=values.astype(self.processor.element_types.storage_dtype),
        )

    def _allocate_queue(self) -> None:
        """Sets an empty queue for `capacity` events. Only the pages in use take physical memory."""
        state = self.kernel_state
        max_wait = max(state.delay_increments.max(), state.delays[state.first_groups].max())
        slot_count = 1 << int(max_wait).bit_length()
        page_bits = min(max((self.capacity // slot_count).bit_length() - 2, 0), _MAX_PAGE_BITS)
        page_count = (self.capacity >> page_bits) + slot_count + 3
        pool_size = page_count << page_bits
        state.queue = EventQueue(
            slot_mask=slot_count - 1,
            heads=np.zeros(slot_count, np.int32),
            tails=np.zeros(slot_count, np.int32),
            page_bits=page_bits,
            next_pages=np.zeros(page_count, np.int32),
            first_unused_page=1,  # pool index 0 marks an empty list
            groups=np.zeros(pool_size + 2 * events.PREFETCH_DISTANCE, np.int32),
            values=np.zeros(pool_size, self.processor.element_types.storage_dtype),
        )
