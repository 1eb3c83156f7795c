"""Sparse sums for inputs of a single magnitude (spikes), with short delays.

An active input adds its weights directly to accumulators for future ticks, so no event queue is
needed. The results equal those of `events.py`. Small integer weights use 16-bit accumulators, so
that more of them fit in the cache.
"""

from collections.abc import Callable
from typing import Annotated, Any

from numpy import int8
from numpy.typing import NDArray

from ..compiler.lanes import (
    Lanes,
    convert_lanes,
    load_lanes,
    make_narrow_vector,
    make_uint32_vector,
    make_wide_vector,
    prefetch_element,
    store_lanes,
)
from ..compiler.structs import Int64Array, NarrowArray, StorageArray
from ..structs import Signal
from .events import SparseConnectionState, find_active_inputs
from .sums import add_to_sums, align_sums

Uint32Array = Annotated[NDArray[Any], "uint32"]
Int16Array = Annotated[NDArray[Any], "int16"]

WEIGHT_BITS = 8  # of a packed weight
PREFETCH_DISTANCE = 3  # in active inputs
_CACHE_LINE_WORDS = 16
_MAX_PREFETCH_WORDS = 128


class SpikeAccumulators(SparseConnectionState):
    """A sparse connection with a row of accumulators for each future tick."""

    starts: Int64Array  # by input: the index of its first synapse
    words: Uint32Array  # by synapse: the index of its accumulator
    stride: int
    accumulator_count: int  # excludes the last row, which is always zero
    weight_unit: float  # the weight code that an accumulator's 1 represents
    spike_code: float  # the magnitude of an active input


class PackedSpikeAccumulators(SpikeAccumulators):
    """Each word is (accumulator index << WEIGHT_BITS) | weight."""

    accumulators: Int16Array


class WideSpikeAccumulators(SpikeAccumulators):
    """For weights that do not fit in `WEIGHT_BITS` bits."""

    accumulators: NarrowArray
    weights: StorageArray  # by synapse


type AnySpikeAccumulators = PackedSpikeAccumulators | WideSpikeAccumulators


def send_packed_spikes(connection: PackedSpikeAccumulators) -> None:
    _send_spikes(connection, _add_packed_weights, connection.words, False)


def send_wide_spikes(connection: WideSpikeAccumulators) -> None:
    _send_spikes(connection, _add_wide_weights, connection.weights, True)


def _send_spikes(
    connection: AnySpikeAccumulators,
    add_weights: Callable[..., None],
    weights: NDArray[Any],
    has_separate_weights: bool,
) -> None:
    values, columns = connection.source.values, connection.input_columns
    active_inputs, input_count = connection.active_inputs, connection.input_count
    starts, words, accumulators = connection.starts, connection.words, connection.accumulators
    mean_fan_out = starts[input_count] // input_count
    prefetch_length = min(mean_fan_out + _CACHE_LINE_WORDS, _MAX_PREFETCH_WORDS)
    for position in range(find_active_inputs(connection)):
        prefetch_start = starts[active_inputs[position + PREFETCH_DISTANCE]]
        for offset in range(0, prefetch_length, _CACHE_LINE_WORDS):
            prefetch_element(words, prefetch_start + offset)
            if has_separate_weights:
                prefetch_element(weights, prefetch_start + offset)
                prefetch_element(weights, prefetch_start + offset + _CACHE_LINE_WORDS // 2)
        index = active_inputs[position]
        if values[columns[index]] > 0:
            add_weights(accumulators, words, weights, starts[index], starts[index + 1], 1)
        else:
            add_weights(accumulators, words, weights, starts[index], starts[index + 1], -1)


def _add_packed_weights(
    accumulators: Int16Array, words: Uint32Array, _: Any, start: int, end: int, sign: int
) -> None:
    for synapse in range(start, end):
        word = words[synapse]
        accumulators[word >> WEIGHT_BITS] += sign * int8(word)


def _add_wide_weights(
    accumulators: NarrowArray,
    words: Uint32Array,
    weights: StorageArray,
    start: int,
    end: int,
    sign: int,
) -> None:
    for synapse in range(start, end):
        if sign > 0:
            accumulators[words[synapse]] += weights[synapse]
        else:
            accumulators[words[synapse]] -= weights[synapse]


def deliver_packed_spikes(connection: PackedSpikeAccumulators, result: Signal) -> None:
    _deliver_spikes(connection, result, make_uint32_vector(make_narrow_vector(result)))


def deliver_wide_spikes(connection: WideSpikeAccumulators, result: Signal) -> None:
    _deliver_spikes(connection, result, make_narrow_vector(result))


def _deliver_spikes(connection: AnySpikeAccumulators, result: Signal, copy_type: Lanes) -> None:
    """Adds the current tick's accumulators to `result.sums`, and shifts the later rows up."""
    vector_type = make_wide_vector(result)
    accumulators, stride = connection.accumulators, connection.stride
    fraction_bits = connection.weight_fraction_bits + connection.source.format.fraction_bits
    shift = align_sums(result, fraction_bits, 1)
    weight_unit = convert_lanes(connection.weight_unit, vector_type)
    unit = (weight_unit * convert_lanes(connection.spike_code, vector_type)) << shift
    for column in range(0, result.width, len(vector_type)):
        add_to_sums(result, 0, column, load_lanes(accumulators, column, vector_type) * unit)
    for index in range(0, connection.accumulator_count, len(copy_type)):
        store_lanes(accumulators, index, load_lanes(accumulators, index + stride, copy_type))
