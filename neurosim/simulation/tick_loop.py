"""The compiled loop that advances a simulation by one tick per iteration, and its structs."""

from collections.abc import Callable

from neurosim.backends.kernels.delays import (
    DelayLine,
    ProbeBuffer,
    push_delay_line,
    read_delay_taps,
    record_probe,
)
from neurosim.backends.kernels.events import SparseConnectionState, apply_counted_vetoes
from neurosim.backends.operations import load_batch
from neurosim.backends.structs import ContextStruct, InputBuffer, RowCursor, Signal
from neurosim.neurons import LayerState, fire_layer


class InputPort(ContextStruct):
    """A network input, and the buffer that supplies its rows."""

    signal: Signal
    buffer: InputBuffer


class SimulatedLayer(ContextStruct):
    """A layer, and the sparse connections into it."""

    state: LayerState
    sparse_connections: list[SparseConnectionState]
    has_sparse_veto: bool
    veto_counts: Signal  # its sums count each neuron's active sparse vetoes


class SimulationState(ContextStruct):
    """Everything that `run_ticks` reads and writes."""

    ports: list[InputPort]
    cursor: RowCursor  # the current row of the ports' buffers
    layers: list[SimulatedLayer]  # each follows the layers that it reads with zero delay
    delay_lines: list[DelayLine]
    delayed_sparse_connections: list[SparseConnectionState]
    probes: list[ProbeBuffer]
    # A function pointer, so that a network with only dense connections does not compile it.
    evaluate_sparse_layer: Callable[[SimulatedLayer], None]


def run_ticks(simulation: SimulationState, tick_count: int) -> None:
    """Computes potential[t] = bias + sum(weight * source[t - delay]), and its transfer function."""
    for row_index in range(tick_count):
        simulation.cursor.position = row_index
        for delay_line in simulation.delay_lines:
            read_delay_taps(delay_line)
        for port in simulation.ports:
            load_batch(port.signal, port.buffer, simulation.cursor)
        for layer in simulation.layers:
            if len(layer.sparse_connections):
                simulation.evaluate_sparse_layer(layer)
            else:
                fire_layer(layer.state)
        for delay_line in simulation.delay_lines:
            push_delay_line(delay_line)
        for connection in simulation.delayed_sparse_connections:
            connection.send(connection)
        for probe in simulation.probes:
            record_probe(probe, row_index)
        simulation.context.step_index += 1


def evaluate_sparse_layer(layer: SimulatedLayer) -> None:
    """Delivers the sparse terms that are due, evaluates the layer, and applies sparse vetoes."""
    state = layer.state
    for connection in layer.sparse_connections:
        if connection.has_zero_delay:  # its source was evaluated earlier in this tick
            connection.send(connection)
        connection.deliver(connection, layer.veto_counts if connection.is_veto else state.potential)
    fire_layer(state)
    if layer.has_sparse_veto:
        apply_counted_vetoes(state.output, layer.veto_counts, state.transfer_function.off_code)
