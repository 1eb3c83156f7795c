"""`CompiledNetwork`: a network plan with its buffers and kernels on one backend."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.formats import UNSTORED_ROLES
from neurosim.backends.optimizer import PLAIN_SGD, Optimizer
from neurosim.backends.sizing import Workload
from neurosim.backends.spec import DATAPATH_ROLES, Backend
from neurosim.backends.statistics import SignalStatistics
from neurosim.backends.structs import Signal
from neurosim.common import limits
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.network.graph import Network
from neurosim.network.plan import Plan, PlannedConnection, PlannedLayer
from neurosim.neurons import (
    ConnectionState,
    LayerState,
    Net,
    compute_distance,
    compute_exact_sum,
    compute_serial_sum,
    sample_and_update_output,
)
from neurosim.runtime.format_validation import find_harmless_overflows
from neurosim.runtime.rate_schedule import CONSTANT_SCHEDULE, RateSchedule


@dataclass(frozen=True)
class TrainingRequirements:
    """What training needs from a `CompiledNetwork`. It determines buffers and integer widths.

    Attributes:
        rate: The learning rate.
        optimizer: How gradients become weight updates.
        uses_derivatives: Whether errors propagate through transfer function derivatives.
        uses_division: Whether the step calls `divide`.
        class_count: The number of classes if the targets are one-hot, else 0.
        other_rates: Additional learning rates, such as the final rate of a schedule.
        multiplier: The largest integer by which the step multiplies a signal.
        schedule: The factor on `rate` in each epoch.
    """

    rate: float
    optimizer: Optimizer = PLAIN_SGD
    uses_derivatives: bool = False
    uses_division: bool = False
    class_count: int = 0
    other_rates: tuple[float, ...] = ()
    multiplier: int = 1
    schedule: RateSchedule = CONSTANT_SCHEDULE

    @property
    def rates(self) -> tuple[float, ...]:
        """Learning rates that include the minimum and the maximum of the run."""
        return self.rate, self.rate * self.schedule.floor, *self.other_rates


class CompiledNetwork:
    """Allocates a network's signals and weights on a backend, and compiles its layer kernels.

    Weights and biases outside their formats saturate. Call `validate_formats` first to reject them.

    Args:
        plan: The network and its evaluation order.
        backend: The number system.
        batch_size: The maximum number of rows per step.
        seed: The seed of all random streams.
        requirements: What training needs, or None for inference only.

    Attributes:
        processor: The backend's allocator and kernel compiler.
        signals: Each input's signal and each layer's output, by name.
        layers: The layers' kernel-side state, by name.
        connections: The connections' kernel-side state, by name.
        net: The first argument of a step kernel.
    """

    def __init__(
        self,
        plan: Plan,
        backend: Backend,
        batch_size: int = 1,
        seed: int = 0,
        requirements: TrainingRequirements | None = None,
    ) -> None:
        self.plan, self.backend, self.requirements = plan, backend, requirements
        self.processor = backend.kind.processor(backend, self._get_workload(batch_size), seed)
        self.context = self.processor.context
        self.signals: dict[str, Signal] = {
            name: self.processor.create_signal(f"{name}.input", "input", name, width)
            for name, width in plan.network.inputs.items()
        }
        self.layers = {layer.name: self._create_layer_state(layer) for layer in plan.layers}
        self.connections = {
            connection.name: self.create_connection_state(connection)
            for connection in plan.iter_connections()
        }
        self._connect_layer_states()
        self.net = Net(
            context=self.context,
            layers=list(self.layers.values()),
            outputs=[self.layers[layer.name] for layer in plan.outputs],
        )
        if requirements:
            self.net.rate = self.processor.create_learning_rate(
                requirements.rate, requirements.optimizer
            )

    def read_network(self) -> Network:
        """Returns the network with the current weights and biases."""
        read_weights = self.processor.learned
        weights = {
            connection.name: read_weights(self.connections[connection.name].weights)
            for connection in self.plan.iter_connections()
            if not connection.veto
        }
        biases = {name: read_weights(state.bias)[0] for name, state in self.layers.items()}
        return self.plan.replace_parameters(weights, biases)

    def get_statistics(
        self, read_signal: Callable[[Signal], Signal] | None = None
    ) -> list[SignalStatistics]:
        """Returns each signal's range, overflow count and rounding statistics.

        Args:
            read_signal: Maps each signal, except weights and biases, to an earlier copy of it.
        """
        processor = self.processor
        if read_signal:
            processor = copy(processor)
            processor.entries = {
                name: entry
                if entry.role in ("weight", "bias", "weight_read", "target")
                else replace(entry, signal=read_signal(entry.signal))
                for name, entry in processor.entries.items()
            }
        return processor.get_statistics(find_harmless_overflows(self.plan, self.backend))

    def create_connection_state(self, connection: PlannedConnection) -> ConnectionState:
        """Allocates the weights of `connection`. The layer states must already exist."""
        if connection.weights is None:
            raise InputError(
                f"connections[{connection.file_index}] has no weights; only train can draw them"
            )
        learns = connection.learns and self.requirements is not None
        if connection.veto:
            weights = self.processor.create_mask(connection.weights)
        else:
            weights = self.processor.weights(
                connection.name, "weight", connection.target, connection.weights, learns
            )
            if learns and connection.mask is not None:
                weights.is_masked = True
                weights.mask = self.processor.create_mask(connection.mask).values
        source, target_layer = self.signals[connection.source], self.layers[connection.target]
        state = ConnectionState(context=self.context, source=source, weights=weights, learns=learns)
        if target_layer.requires_gradient:
            state.delta = target_layer.delta
        return state

    def _connect_layer_states(self) -> None:
        outgoing: dict[str, list[ConnectionState]] = {name: [] for name in self.signals}
        for layer in self.plan.layers:
            state = self.layers[layer.name]
            state.incoming = [self.connections[connection.name] for connection in layer.incoming]
            state.vetoes = [self.connections[connection.name] for connection in layer.vetoes]
            for connection in layer.incoming:
                outgoing[connection.source].append(self.connections[connection.name])
        for name, state in self.layers.items():
            state.outgoing = outgoing[name]

    def _create_layer_state(self, layer: PlannedLayer) -> LayerState:
        processor, name, spec = self.processor, layer.name, layer.spec
        is_training = self.requirements is not None

        def create_signal(suffix: str, role: str) -> Signal:
            return processor.create_signal(f"{name}.{suffix}", role, name, spec.size)

        state = LayerState(
            context=self.context,
            bias_input=processor.unit_signal,
            requires_gradient=is_training and name in self.plan.layers_requiring_gradient,
            learns_bias=is_training and spec.learn_bias,
            is_output=layer in self.plan.outputs,
        )
        biases = spec.biases[None, :]
        state.bias = processor.weights(f"{name}.bias", "bias", name, biases, state.learns_bias)
        datapath_signals = {
            role: create_signal(role, role)
            for role in UNSTORED_ROLES
            if self.backend.has_signal(role, name)
        }
        state.potential = create_signal("potential", "potential")
        if datapath_signals:
            state.datapath = processor.create_datapath(state.potential, **datapath_signals)
        soma = _select_soma_kernel(layer, has_datapath=bool(datapath_signals))
        state.soma = processor.compile_kernel(soma)

        # The stages probability -> next_output -> output share a signal where they are equal.
        output = state.output = self.signals[name] = create_signal("output", "activation")
        state.stochastic, state.asynchronous = bool(spec.stochastic), bool(spec.asynchronous)
        state.next_output = create_signal("fresh", "activation") if spec.asynchronous else output
        state.probability = (
            create_signal("probability", "activation") if spec.stochastic else state.next_output
        )
        if spec.stochastic or spec.asynchronous:
            is_softmax = spec.transfer == "softmax"
            state.sampler = processor.create_sampler(f"{name}.sample", categorical=is_softmax)
            state.update_output = processor.compile_kernel(sample_and_update_output)

        uses_derivatives = self.requirements is not None and self.requirements.uses_derivatives
        needs_derivative = state.requires_gradient and uses_derivatives
        state.transfer_function = processor.create_transfer_function(
            spec.transfer, spec.beta or 1.0, spec.strict, f"{name}.output", needs_derivative
        )
        if state.is_output:
            state.target = processor.create_target(f"{name}.target", name, spec.size)
        if state.requires_gradient:
            state.error = create_signal("error", "error")
            state.delta = create_signal("delta", "error")
        return state

    def _get_workload(self, batch_size: int) -> Workload:
        """Returns the bounds from which the processor chooses its integer widths."""
        network, training = self.plan.network, self.requirements
        value_count = batch_size * sum(map(network.get_size, [*network.inputs, *network.layers]))
        if value_count > limits.MAX_BLOCK_VALUES:
            raise InputError(
                f"a batch of {format_count(batch_size, 'row')} needs {value_count:,} values at "
                f"once, and the limit is {limits.MAX_BLOCK_VALUES:,}: use a smaller --batch"
            )
        roles = ["weight", "bias", "potential", "activation", *(["error"] if training else [])]
        signals = [("input", name) for name in network.inputs]
        for name in network.layers:
            extra_roles = [role for role in DATAPATH_ROLES if self.backend.has_signal(role, name)]
            signals += [(role, name) for role in roles + extra_roles]
        endpoint_count = sum(
            network.get_size(connection.source) + network.get_size(connection.target)
            for connection in self.plan.iter_connections()
        )
        has_softmax = any(layer.transfer == "softmax" for layer in network.layers.values())
        has_masks = any(c.learns and c.mask is not None for c in self.plan.iter_connections())
        return Workload(
            signals=tuple(signals),
            term_count=endpoint_count + 2,
            row_count=batch_size,
            rates=training.rates if training else (),
            optimizer=replace(training.optimizer, has_masks=has_masks) if training else PLAIN_SGD,
            betas=tuple(layer.beta for layer in network.layers.values() if training and layer.beta),
            uses_division=training is not None and training.uses_division,
            has_softmax=has_softmax,
            max_multiplier=training.multiplier if training else 1,
        )


def _select_soma_kernel(layer: PlannedLayer, *, has_datapath: bool) -> Kernel:
    if layer.spec.soma != "distance":
        return compute_serial_sum if has_datapath else compute_exact_sum
    if has_datapath:
        raise InputError(
            f'layer "{layer.name}" has soma = "distance", but the formats product and accumulator '
            "belong to weighted sums: remove them, or set them for other layers by name"
        )
    return compute_distance
