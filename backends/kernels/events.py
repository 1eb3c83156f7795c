"""Event-driven sparse sums. A zero input costs one comparison, and waiting out a delay is free.

An input's synapses form one group per delay. Each non-zero input value becomes an event in a
queue. When the event is due, it is applied to one group and enqueued again for the input's next
group. Only the current tick's sums are written, so they stay in the CPU cache.
"""

from collections.abc import Callable
from typing import Annotated, Any

from numpy.typing import NDArray

from ..compiler.lanes import (
    convert_lanes,
    load_lanes,
    load_masked,
    make_narrow_vector,
    make_uint32_vector,
    make_wide_vector,
    prefetch_element,
    select_lanes,
    store_lanes,
)
from ..compiler.linking import operation
from ..compiler.structs import StorageArray, Struct, WideArray
from ..structs import ContextStruct, Signal
from .sums import align_sums

Int32Array = Annotated[NDArray[Any], "int32"]
# slot mask, page offset mask, tails, groups, values
type _QueueFields = tuple[int, int, Int32Array, Int32Array, StorageArray]

FETCH_LENGTH = 16  # synapses loaded per group whatever its size, which avoids a branch on the size
EVENT_BATCH_SIZE = 32  # events whose terms are computed before any is added
PREFETCH_DISTANCE = 16  # in events
SCRATCH_LENGTH = EVENT_BATCH_SIZE * FETCH_LENGTH


class EventQueue(Struct):
    """A timing wheel with a slot per future tick. A slot is a linked list of pages from a pool."""

    slot_mask: int  # slot = tick & slot_mask
    heads: Int32Array  # by slot: the pool index of its first event, or 0 if it is empty
    tails: Int32Array  # by slot: the pool index after its last event, or 0 if it is empty
    page_bits: int  # log2 of the events per page
    next_pages: Int32Array  # by page: the pool index of the next page in its list
    free_list: int  # the pool index of the first released page, or 0
    first_unused_page: int
    groups: Int32Array  # the pool: each event's synapse group
    values: StorageArray  # the pool: each event's input value


class SparseConnectionState(ContextStruct):
    """The fields that both implementations of a sparse connection share."""

    send: Callable[[SparseConnectionState], None]  # consumes the source's current values
    deliver: Callable[[SparseConnectionState, Signal], None]  # adds due terms to the signal's sums
    source: Signal
    is_veto: bool  # if so, the sums count the inputs above 0
    has_zero_delay: bool
    input_count: int
    input_columns: Int32Array  # by input: its source column; only those with synapses are inputs
    active_inputs: Int32Array  # scratch for `find_active_inputs`
    weight_fraction_bits: int


class EventQueueState(SparseConnectionState):
    """A sparse connection that is implemented with an `EventQueue`."""

    queue: EventQueue
    first_groups: Int32Array  # by input
    delays: Int32Array  # by group
    delay_increments: Int32Array  # by group: ticks until the input's next group, or 0 for its last
    starts: Int32Array  # by group: the index of its first synapse
    synapse_count: int
    targets: Int32Array  # by synapse
    weights: StorageArray  # by synapse
    batch_targets: Int32Array  # scratch for `process_events`
    batch_terms: WideArray
    group_terms: WideArray  # scratch for `_process_single_event`
    shift: int  # aligns a product with the sums
    process_batch: Callable[[EventQueueState, Signal, int, int], None]


class EventList(Struct):
    """Pending events as flat arrays, for initializing, saving and restoring a queue."""

    count: int
    due_ticks: Int32Array  # relative to the current tick
    groups: Int32Array
    values: StorageArray


def _get_queue_fields(queue: EventQueue) -> _QueueFields:
    """Returns fields as plain values, which the compiler need not reload after every store."""
    page_size = 1 << queue.page_bits
    return queue.slot_mask, page_size - 1, queue.tails, queue.groups, queue.values


def _enqueue_event(
    queue: EventQueue, fields: _QueueFields, tick: int, group: int, value: float
) -> None:
    slot_mask, offset_mask, tails, groups, values = fields
    slot = tick & slot_mask
    index = int(tails[slot])
    if index & offset_mask == 0:
        index = _append_page(queue, slot, index)
    groups[index], values[index], tails[slot] = group, value, index + 1


def _append_page(queue: EventQueue, slot: int, tail: int) -> int:
    """Links a free page to the end of the slot's list, and returns the page's pool index."""
    page_bits, start = queue.page_bits, queue.free_list
    if start:
        queue.free_list = queue.next_pages[start >> page_bits]
    else:
        start = queue.first_unused_page << page_bits
        queue.first_unused_page += 1
    if tail:
        queue.next_pages[(tail - 1) >> page_bits] = start
    else:
        queue.heads[slot] = start
    return start


def find_active_inputs(connection: SparseConnectionState) -> int:
    """Lists the non-zero inputs (for a veto, the positive ones), and returns their count."""
    values, columns = connection.source.values, connection.input_columns
    active_inputs, is_veto, count = connection.active_inputs, connection.is_veto, 0
    for index in range(connection.input_count):  # branchless: the outcome is unpredictable
        active_inputs[count] = index
        count += values[columns[index]] > 0 if is_veto else values[columns[index]] != 0
    return count


def send_events(connection: EventQueueState) -> None:
    """Enqueues an event for the first group of each active input."""
    values, columns = connection.source.values, connection.input_columns
    active_inputs, is_veto = connection.active_inputs, connection.is_veto
    queue, tick = connection.queue, connection.context.step_index
    fields = _get_queue_fields(queue)
    first_groups, delays = connection.first_groups, connection.delays
    for index in range(find_active_inputs(connection)):
        group, value = first_groups[active_inputs[index]], values[columns[active_inputs[index]]]
        _enqueue_event(queue, fields, tick + delays[group], group, 1 if is_veto else value)


def deliver_events(connection: EventQueueState, result: Signal) -> None:
    """result.sums[target] += weight * value, for each event that is due."""
    if not connection.is_veto:
        fraction_bits = connection.weight_fraction_bits + connection.source.format.fraction_bits
        connection.shift = align_sums(result, fraction_bits, 1)
    queue = connection.queue
    slot, page_bits = connection.context.step_index & queue.slot_mask, queue.page_bits
    page_start, tail = int(queue.heads[slot]), int(queue.tails[slot])
    queue.heads[slot], queue.tails[slot] = 0, 0
    while page_start:
        page = page_start >> page_bits
        is_last = page == (tail - 1) >> page_bits
        end = tail if is_last else page_start + (1 << page_bits)
        for start in range(page_start, end, EVENT_BATCH_SIZE):
            batch_end = min(start + EVENT_BATCH_SIZE, end)
            _requeue_events(connection, start, batch_end)
            connection.process_batch(connection, result, start, batch_end)
        next_start = 0 if is_last else int(queue.next_pages[page])
        queue.next_pages[page], queue.free_list = queue.free_list, page_start
        page_start = next_start


@operation
def _requeue_events(connection: EventQueueState, event: int, end: int) -> None:
    """Enqueues each event for its input's next group. Adjacent events usually share a slot."""
    queue, increments = connection.queue, connection.delay_increments
    slot_mask, offset_mask, tails, groups, values = _get_queue_fields(queue)
    while event < end:
        increment = increments[groups[event]]
        slot = (connection.context.step_index + increment) & slot_mask
        if increment == 0:
            event += 1
            continue
        index = int(tails[slot])
        if index & offset_mask == 0:
            index = _append_page(queue, slot, index)
        run_end = min(end, event + offset_mask + 1 - (index & offset_mask))
        while event < run_end and increments[groups[event]] == increment:
            groups[index], values[index] = groups[event] + 1, values[event]
            event, index = event + 1, index + 1
        tails[slot] = index


def process_events(connection: EventQueueState, result: Signal, start: int, end: int) -> None:
    """Applies a batch of events. Small groups are concatenated, so that one loop adds them all."""
    groups, values = connection.queue.groups, connection.queue.values
    starts, targets, weights = connection.starts, connection.targets, connection.weights
    batch_targets, batch_terms = connection.batch_targets, connection.batch_terms
    sums, shift = result.sums, connection.shift
    term_type, index_type = make_wide_vector(result), make_uint32_vector(make_narrow_vector(result))
    term_count, max_fetch_start = 0, connection.synapse_count - FETCH_LENGTH
    for event in range(start, end):
        prefetch_element(starts, groups[event + 2 * PREFETCH_DISTANCE])
        prefetch_element(connection.delay_increments, groups[event + 2 * PREFETCH_DISTANCE])
        prefetch_start = starts[groups[event + PREFETCH_DISTANCE]]
        for offset in (0, FETCH_LENGTH - 1):
            prefetch_element(targets, prefetch_start + offset)
            prefetch_element(weights, prefetch_start + offset)
        group_start, group_end = int(starts[groups[event]]), int(starts[groups[event] + 1])
        value = convert_lanes(values[event], term_type) << shift
        if group_end - group_start > FETCH_LENGTH or group_start > max_fetch_start:
            _process_single_event(connection, result, event)
            continue
        for lane in range(0, FETCH_LENGTH, len(index_type)):
            indices = load_lanes(targets, group_start + lane, index_type)
            store_lanes(batch_targets, term_count + lane, indices)
        for lane in range(0, FETCH_LENGTH, len(term_type)):
            terms = load_lanes(weights, group_start + lane, term_type) * value
            store_lanes(batch_terms, term_count + lane, terms)
        term_count += group_end - group_start
    for index in range(term_count):
        sums[batch_targets[index]] += batch_terms[index]


@operation
def _process_single_event(connection: EventQueueState, result: Signal, event: int) -> None:
    """Applies an event whose group is large, or too near the end of the arrays for a full fetch."""
    group, vector_type = connection.queue.groups[event], make_wide_vector(result)
    value = convert_lanes(connection.queue.values[event], vector_type) << connection.shift
    targets, weights = connection.targets, connection.weights
    sums, terms = result.sums, connection.group_terms
    end = int(connection.starts[group + 1])
    for start in range(connection.starts[group], end, SCRATCH_LENGTH):
        count = min(end - start, SCRATCH_LENGTH)
        for offset in range(0, count, len(vector_type)):
            w = load_masked(weights, start + offset, count - offset, vector_type)
            store_lanes(terms, offset, w * value)
        for offset in range(count):
            sums[targets[start + offset]] += terms[offset]


def process_wide_events(connection: EventQueueState, result: Signal, start: int, end: int) -> None:
    """`process_events` for sums wider than 64 bits, which exist only as single-lane vectors."""
    queue, sums, vector_type = connection.queue, result.sums, make_wide_vector(result)
    for event in range(start, end):
        group = queue.groups[event]
        value = convert_lanes(queue.values[event], vector_type) << connection.shift
        for synapse in range(connection.starts[group], connection.starts[group + 1]):
            target = connection.targets[synapse]
            term = load_lanes(connection.weights, synapse, vector_type) * value
            store_lanes(sums, target, load_lanes(sums, target, vector_type) + term)


@operation
def apply_counted_vetoes(output: Signal, veto_counts: Signal, off_code: float) -> None:
    """Sets each neuron with a non-zero `veto_counts.sums` to `off_code`, and clears the counts."""
    zeros = make_wide_vector(output)
    for column in range(0, output.width, len(zeros)):
        has_no_veto = load_lanes(veto_counts.sums, column, zeros) == 0
        codes = load_lanes(output.values, column, zeros)
        codes = select_lanes(has_no_veto, codes, convert_lanes(off_code, zeros))
        store_lanes(output.values, column, codes)
        store_lanes(veto_counts.sums, column, zeros)
    output.least = min(output.least, int(off_code))


def enqueue_events(connection: EventQueueState, events: EventList) -> None:
    queue = connection.queue
    for index in range(events.count):
        tick = connection.context.step_index + events.due_ticks[index]
        group, value = events.groups[index], events.values[index]
        _enqueue_event(queue, _get_queue_fields(queue), tick, group, value)


def list_events(connection: EventQueueState, events: EventList) -> None:
    """Copies the pending events to `events`, in delivery order."""
    queue, count = connection.queue, 0
    for due_tick in range(queue.slot_mask + 1):
        slot = (connection.context.step_index + due_tick) & queue.slot_mask
        index = int(queue.heads[slot])
        while index:
            events.due_ticks[count], events.groups[count] = due_tick, queue.groups[index]
            events.values[count] = queue.values[index]
            count, index = count + 1, index + 1
            if index == queue.tails[slot]:
                index = 0
            elif index & ((1 << queue.page_bits) - 1) == 0:
                index = int(queue.next_pages[(index - 1) >> queue.page_bits])
    events.count = count
