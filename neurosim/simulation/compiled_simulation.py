"""A compiled network with the delay lines, sparse connections and probes of a simulation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.formats import UNSTORED_ROLES
from neurosim.backends.kernels.delays import DelayLine, DelayTap, ProbeBuffer
from neurosim.backends.processor import create_input_buffer, get_unpadded_values
from neurosim.backends.sizing import Workload
from neurosim.backends.sparse import (
    AccumulatorConnection,
    EventQueueConnection,
    create_sparse_connection,
    get_max_event_count,
)
from neurosim.backends.spec import Backend
from neurosim.backends.structs import RowCursor, Signal
from neurosim.common import limits
from neurosim.common.errors import InputError
from neurosim.network.graph import Network
from neurosim.network.layer import THRESHOLD_TRANSFERS
from neurosim.network.plan import (
    Plan,
    PlannedConnection,
    PlannedLayer,
    PlannedSparseConnection,
    plan_ticks,
)
from neurosim.neurons import ConnectionState
from neurosim.runtime.compiled_network import CompiledNetwork
from neurosim.simulation.channels import Channel
from neurosim.simulation.tick_loop import (
    InputPort,
    SimulatedLayer,
    SimulationState,
    evaluate_sparse_layer,
    run_ticks,
)

type StateArrays = Mapping[str, NDArray[Any]]


def plan_simulation(network: Network, backend: Backend) -> Plan:
    """Plans a simulation, and checks that it has all weights and that its delays fit in memory.

    A layer's sparse connections stay sparse if a zero source adds nothing to its potential, and
    the order of summation is free. A distance soma or a product or accumulator format prevents it.
    """
    sparse_layers = [
        name
        for name, layer in network.layers.items()
        if layer.soma != "distance"
        and not any(backend.has_signal(role, name) for role in UNSTORED_ROLES)
    ]
    plan = plan_ticks(network, sparse_layers)
    max_delays: dict[str, int] = {}
    for connection in plan.iter_connections():
        if connection.weights is None:
            raise InputError(
                f"connections[{connection.file_index}] has no weights; "
                "only train can initialize them"
            )
        max_delays[connection.source] = max(max_delays.get(connection.source, 0), connection.delay)
    value_count = sum(delay * network.get_size(name) for name, delay in max_delays.items())
    value_count += sum(get_max_event_count(c.synapses) for c in _list_sparse_connections(plan))
    if value_count > limits.MAX_DELAYED_VALUES:
        raise InputError(
            f"the delays would buffer {value_count:,} values (the sum of each source element's "
            f"longest delay), and the limit is {limits.MAX_DELAYED_VALUES:,}: shorten them, or "
            "set long delays only on the synapses that need them"
        )
    return plan


class CompiledSimulation(CompiledNetwork):
    """Runs up to `block_ticks` ticks per call.

    Each tick reads one row of `input_buffer`, and writes one row of each of `probe_buffers`.
    """

    def __init__(
        self, plan: Plan, backend: Backend, seed: int, channels: Sequence[Channel], block_ticks: int
    ) -> None:
        # By source name and delay. The base class fills it through `create_connection_state`.
        self._taps: dict[str, dict[int, DelayTap]] = {}
        super().__init__(plan, backend, seed=seed)
        self.input_buffer = np.zeros((block_ticks, sum(plan.network.inputs.values())))
        self._sparse_connections = {
            planned.name: self._create_sparse_connection(planned)
            for planned in _list_sparse_connections(plan)
        }
        self._delay_lines = [self._create_delay_line(name) for name in self._taps]
        self.kernel_state = SimulationState(
            context=self.context,
            ports=self._create_input_ports(),
            cursor=RowCursor(
                row_indices=np.arange(block_ticks, dtype=np.int64), length=block_ticks
            ),
            layers=[self._create_simulated_layer(layer) for layer in plan.layers],
            delay_lines=list(self._delay_lines),
            delayed_sparse_connections=[
                connection.kernel_state
                for connection in self._sparse_connections.values()
                if not connection.kernel_state.has_zero_delay
            ],
            probes=[self._create_probe(channel, block_ticks) for channel in channels],
        )
        compile_kernel = self.processor.compile_kernel
        if self._sparse_connections:
            self.kernel_state.evaluate_sparse_layer = compile_kernel(evaluate_sparse_layer)
        self.probe_buffers = [probe.samples for probe in self.kernel_state.probes]
        self._run_ticks = compile_kernel(run_ticks)
        self.reset_state()

    def run_block(self, tick_count: int) -> None:
        self._run_ticks(self.kernel_state, tick_count)

    def reset_state(self) -> None:
        """Restores the state before tick 0."""
        self.context.step_index = 0
        for name, signal in self.signals.items():
            is_layer = name in self.layers
            codes = self._quantize_initial_outputs(name) if is_layer else np.asarray(0)
            self._extend_signal_range(signal, codes)
            get_unpadded_values(signal)[0] = codes
        for delay_line in self._delay_lines:
            delay_line.head = 0
            delay_line.initial_values[:] = get_unpadded_values(delay_line.source)[0]
        for connection in self._sparse_connections.values():
            connection.reset_state()

    def get_state(self) -> dict[str, NDArray[Any]]:
        """Returns a copy of the mutable state. Keys use indices, since names can be any text."""
        state = {"tick": np.array(self.context.step_index)}
        for index, layer in enumerate(self.layers.values()):
            state[f"outputs_{index}"] = get_unpadded_values(layer.output)[0].copy()
        for index, delay_line in enumerate(self._delay_lines):
            state[f"past_{index}"] = delay_line.ring[: self.context.step_index].copy()
        for index, connection in enumerate(self._sparse_connections.values()):
            state |= {f"{key}_{index}": array for key, array in connection.get_state().items()}
        return state

    def restore_state(self, state: StateArrays) -> None:
        """Loads a result of `get_state`. On an error, the state may be partly overwritten."""
        tick = int(state["tick"])
        if not 0 <= tick <= limits.MAX_TICKS:
            raise InputError(f"its tick, {tick}, is outside the range 0 to {limits.MAX_TICKS:,}")
        self.context.step_index = tick
        for index, layer in enumerate(self.layers.values()):
            outputs = get_unpadded_values(layer.output)[0]
            self._restore_array(outputs, layer.output, state[f"outputs_{index}"])
        for index, delay_line in enumerate(self._delay_lines):
            self._restore_array(delay_line.ring[:tick], delay_line.source, state[f"past_{index}"])
            delay_line.head = tick % delay_line.depth
        for index, connection in enumerate(self._sparse_connections.values()):
            arrays = {key: state[f"{key}_{index}"] for key in connection.state_keys}
            # A veto's events have the value 1, which is not in the source's format.
            if "values" in arrays and not connection.kernel_state.is_veto:
                self._extend_signal_range(connection.kernel_state.source, arrays["values"])
            connection.restore_state(**arrays)

    @override
    def create_connection_state(self, connection: PlannedConnection) -> ConnectionState:
        """A delayed connection reads a tap of its source's delay line, instead of the source."""
        state = super().create_connection_state(connection)
        if connection.delay:
            taps, source = self._taps.setdefault(connection.source, {}), state.source
            if connection.delay not in taps:
                tap = self.processor.allocate_signal(DelayTap, 1, source.width)
                tap.delay = connection.delay
                tap.format.step = source.format.step
                tap.format.fraction_bits = source.format.fraction_bits
                taps[connection.delay] = tap
            state.source = taps[connection.delay]
        return state

    @override
    def _get_workload(self, row_count: int) -> Workload:
        workload = super()._get_workload(row_count)
        sparse_term_count = sum(
            self.plan.network.get_size(connection.source) * len(connection.synapses.distinct_delays)
            for connection in _list_sparse_connections(self.plan)
        )
        return replace(workload, term_count=workload.term_count + sparse_term_count)

    def _quantize_initial_outputs(self, layer_name: str) -> NDArray[Any]:
        outputs = self.plan.network.layers[layer_name].initial_outputs
        return np.asarray(self.processor.quantize_constants(f"{layer_name}.output", outputs))

    def _restore_array(
        self, destination: NDArray[Any], signal: Signal, saved: NDArray[Any]
    ) -> None:
        if saved.shape != destination.shape:
            raise InputError(f"it has an array of shape {saved.shape}, not {destination.shape}")
        self._extend_signal_range(signal, saved)
        destination[...] = saved

    def _extend_signal_range(self, signal: Signal, codes: NDArray[Any]) -> None:
        """Adds `codes` to the signal's observed range, from which kernels choose sum widths."""
        if self.backend.is_integer and codes.size:
            min_code, max_code = int(codes.min()), int(codes.max())
            if min_code < signal.format.min_code or max_code > signal.format.max_code:
                raise InputError("it has values outside the range of their format")
            signal.least, signal.most = min(signal.least, min_code), max(signal.most, max_code)

    def _create_input_ports(self) -> list[InputPort]:
        sizes = self.plan.network.inputs
        column_views = np.hsplit(self.input_buffer, np.cumsum([*sizes.values()], dtype=int))
        return [
            InputPort(signal=self.signals[name], buffer=create_input_buffer(view))
            for name, view in zip(sizes, column_views, strict=False)  # the last view is empty
        ]

    def _create_sparse_connection(
        self, planned: PlannedSparseConnection
    ) -> EventQueueConnection | AccumulatorConnection:
        source_layer = self.plan.network.layers.get(planned.source)
        source_levels = None  # every code that the source can output, if that is known
        if source_layer and source_layer.transfer in THRESHOLD_TRANSFERS:
            transfer_function = self.layers[planned.source].transfer_function
            source_levels = np.append(
                self._quantize_initial_outputs(planned.source),
                [transfer_function.on_code, transfer_function.off_code],
            )
        return create_sparse_connection(
            self.processor,
            planned.name,
            planned.target,
            planned.synapses,
            self.signals[planned.source],
            self.layers[planned.target].potential,
            planned.veto,
            source_levels,
        )

    def _create_simulated_layer(self, planned: PlannedLayer) -> SimulatedLayer:
        layer = SimulatedLayer(
            context=self.context,
            state=self.layers[planned.name],
            sparse_connections=[
                self._sparse_connections[connection.name].kernel_state
                for connection in planned.sparse_connections
            ],
            has_sparse_veto=any(connection.veto for connection in planned.sparse_connections),
        )
        if layer.has_sparse_veto:
            layer.veto_counts = self.processor.allocate_signal(Signal, 1, planned.spec.size, 1)
        return layer

    def _create_delay_line(self, source_name: str) -> DelayLine:
        source, taps = self.signals[source_name], self._taps[source_name]
        return DelayLine(
            context=self.context,
            source=source,
            ring=np.zeros((max(taps), source.width), source.values.dtype),
            depth=max(taps),
            initial_values=np.zeros(source.width, source.values.dtype),
            taps=list(taps.values()),
        )

    def _create_probe(self, channel: Channel, block_ticks: int) -> ProbeBuffer:
        name, width = channel.owner, len(channel.indices)
        source = self.layers[name].potential if channel.role == "potential" else self.signals[name]
        samples = np.zeros((block_ticks, width), source.values.dtype)
        return ProbeBuffer(
            source=source, first_column=channel.indices.start, width=width, samples=samples
        )


def _list_sparse_connections(plan: Plan) -> list[PlannedSparseConnection]:
    return [connection for layer in plan.layers for connection in layer.sparse_connections]
