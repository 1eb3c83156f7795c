"""A model or network prepared for hardware: integer codes, delay lines and identifiers."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.formats import Encoding, Format
from neurosim.backends.spec import Backend, parse_backend
from neurosim.backends.update_queues import remove_pending_updates
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError, validate_model
from neurosim.hardware import supported_features
from neurosim.hardware.identifiers import assign_identifiers
from neurosim.hardware.options import HardwareOptions
from neurosim.inference.data_binding import DataBinding
from neurosim.inference.raw_datasets import remove_scaling
from neurosim.model.backend_selection import select_backend
from neurosim.model.model import Model
from neurosim.model.serialization import ModelLike, load_network_or_model
from neurosim.model.weight_read import fold_weight_read, restore_weight_registers
from neurosim.network.graph import Network
from neurosim.network.layer import THRESHOLD_TRANSFERS, Layer
from neurosim.network.plan import Plan, PlannedConnection, PlannedLayer, plan_ticks
from neurosim.network.serialization import NetworkLike
from neurosim.preprocessing.columns import map_input_columns
from neurosim.preprocessing.scaling import Scaling
from neurosim.preprocessing.target_encoding import Label
from neurosim.runtime.format_validation import validate_formats

log = logging.getLogger("neurosim")

type CodeArray = NDArray[np.int64]

MAX_WEIGHT_COUNT = 5_000_000
_MAX_SCALING_BITS = 24


@dataclass(frozen=True, eq=False)
class HardwareSource:
    """A network input or a layer's output."""

    name: str
    identifier: str  # the name in generated code
    size: int
    encoding: Encoding


@dataclass(frozen=True, eq=False)
class HardwareConnection:
    """The synapses from one source to one layer."""

    name: str  # the simulator's name, which keys the random stream
    identifier: str
    source: HardwareSource
    delays: tuple[int, ...]
    codes: CodeArray  # a row per neuron; columns are ordered by delay, then by source index
    veto: bool

    @property
    def fan_in(self) -> int:
        return int(self.codes.shape[1])


@dataclass(frozen=True, eq=False)
class HardwareLayer(HardwareSource):
    """A layer with its incoming connections."""

    spec: Layer
    connections: tuple[HardwareConnection, ...]
    requires_gradient: bool


@dataclass(frozen=True)
class Decision:
    """The class is 1 if the signal `role` exceeds `threshold`; without one, its first maximum."""

    layer: HardwareLayer
    role: str
    threshold: int | None
    labels: tuple[Label, ...]  # empty if the classes are the units of an unsupervised model

    @property
    def class_count(self) -> int:
        return len(self.labels) or self.layer.size


@dataclass(frozen=True, eq=False)
class Design:
    """The network to export or check.

    With a `model`, a step is one forward pass of a row. Without one, the design is a circuit and a
    step is one tick.
    """

    network: Network
    backend: Backend
    model: Model | None  # converted to `backend`, and to online learning if `learns`
    learns: bool
    seed: int
    # For each reading, its fraction bits minus the sensor format's. Empty if all are 0.
    extra_fraction_bits: tuple[int, ...] = ()
    outputs_class: bool = False  # whether the class replaces the outputs and potentials

    @cached_property
    def data_binding(self) -> DataBinding | None:
        return DataBinding(self.model) if self.model else None

    @cached_property
    def plan(self) -> Plan:
        return self.data_binding.plan if self.data_binding else plan_ticks(self.network)

    @cached_property
    def inputs(self) -> list[HardwareSource]:
        return [self._sources[name] for name in self.network.inputs]

    @cached_property
    def layers(self) -> list[HardwareLayer]:
        return [self._build_layer(layer) for layer in self.plan.layers]

    @cached_property
    def outputs(self) -> list[HardwareLayer]:
        layers_by_name = {layer.name: layer for layer in self.layers}
        return [layers_by_name[layer.name] for layer in self.plan.outputs]

    @property
    def connections(self) -> list[HardwareConnection]:
        return [connection for layer in self.layers for connection in layer.connections]

    @property
    def input_count(self) -> int:
        return sum(self.network.inputs.values())

    @cached_property
    def column_order(self) -> CodeArray:
        """The data column of each reading. Readings are ordered by input, then by index."""
        column_names = self.model.encoder.columns if self.model else None
        selections = map_input_columns(self.network, column_names).values()
        columns = np.arange(self.input_count)
        return np.array([column for part in selections for column in columns[part]], np.int64)

    @cached_property
    def scaling(self) -> tuple[FloatArray, FloatArray]:
        """The offset and the gain of each reading, in the units of the sensor format."""
        scaling = self.model.encoder.inputs if self.model else Scaling()
        offsets, gains = scaling.broadcast_to_columns(self.input_count)
        factors = self.sensor_scale_factors
        return offsets[self.column_order] * factors, gains[self.column_order] / factors

    @property
    def has_scaling(self) -> bool:
        offsets, gains = self.scaling
        return bool(offsets.any() or (gains != 1).any())

    @property
    def sensor_scale_factors(self) -> FloatArray:
        """The power of two that converts each reading to the sensor format's binary point."""
        return np.asarray(np.ldexp(1.0, np.array(self.extra_fraction_bits or 0)))

    def get_reading_format(self, sensor: Format, index: int) -> Format:
        extra_bits = self.extra_fraction_bits[index] if self.extra_fraction_bits else 0
        return replace(sensor, fraction_bits=sensor.fraction_bits + extra_bits)

    def format_sensor_option(self, sensor: Format) -> str:
        """Returns the readings' formats in the syntax of `--sensor`."""
        indices = range(len(self.extra_fraction_bits) or 1)
        return ",".join(str(self.get_reading_format(sensor, index)) for index in indices)

    @property
    def first_step(self) -> int:
        """The step index at which the random streams start."""
        return self.model.progress.rows if self.model and self.learns else 0

    @property
    def update_delay(self) -> int:
        """The number of steps by which each update is late."""
        return (self.model.options.update_delay or 0) if self.model and self.learns else 0

    @property
    def input_limit(self) -> float | None:
        """The magnitude at which scaled inputs are clipped."""
        return self.model.encoder.inputs.limit if self.model else None

    @property
    def target_layers(self) -> list[HardwareLayer]:
        """The output layers that take a target in each step."""
        is_supervised = self.model is not None and self.model.rule.supervised
        return [layer for layer in self.outputs if layer.requires_gradient and is_supervised]

    @property
    def takes_targets(self) -> bool:
        return bool(self.target_layers)

    @property
    def output_roles(self) -> tuple[str, ...]:
        """The signals of each output layer that exported code must compute."""
        if self.outputs_class and self.decision:
            return (self.decision.role,)
        return ("potential", "output") if self.model else ("output",)

    @cached_property
    def decision(self) -> Decision | None:
        """How a row's class follows from the outputs, or None unless a row has exactly one."""
        if self.model is None or len(self.outputs) > 1:
            return None
        layer, task = self.outputs[0], self.model.encoder.task
        if task.kind == "classify" and task.columns == 1:
            role, threshold = (
                ("potential", None) if task.is_one_hot else self.get_decision_threshold(layer)
            )
            return Decision(layer, role, threshold, task.labels[0])
        if not self.model.rule.supervised and layer.spec.transfer == "winner":
            return Decision(layer, "output", None, ())
        return None

    def get_encoding(self, role: str, layer: HardwareLayer) -> Encoding:
        return self.backend.encoding(role, layer.name)

    def get_decision_threshold(self, layer: HardwareLayer) -> tuple[str, int]:
        """Returns (role, code): a binary classifier is positive if that signal exceeds the code."""
        assert self.model
        if layer.spec.transfer in THRESHOLD_TRANSFERS:
            return "output", 0
        uses_potential = self.model.rule.loss_uses_potential or self.model.outputs_logits
        if layer.spec.transfer in ("linear", "relu", "ramp") and not uses_potential:
            return "output", math.ceil(0.5 / layer.encoding.format.step) - 1
        return "potential", -1

    @cached_property
    def _sources(self) -> dict[str, HardwareSource]:
        network, sources = self.network, {}
        for name, identifier in assign_identifiers([*network.inputs, *network.layers]).items():
            role = "input" if name in network.inputs else "activation"
            encoding = self.backend.encoding(role, name)
            sources[name] = HardwareSource(name, identifier, network.get_size(name), encoding)
        return sources

    def _build_layer(self, layer: PlannedLayer) -> HardwareLayer:
        output, connections = self._sources[layer.name], []
        encoding = self.backend.encoding("weight", layer.name)
        groups = list(self._group_connections(layer))
        for group_index, (group, source, delays) in enumerate(groups):
            first = group[0]
            matrices = [member.weights for member in group if member.weights is not None]
            if len(matrices) < len(group):
                raise InputError(f"connections[{first.file_index}] has no weights; train it first")
            weights = np.hstack(matrices)
            duplicate_count = sum(other is source for _, other, _ in groups[:group_index])
            suffix = f"_from_{source.identifier}" if len(groups) > 1 else ""
            suffix += f"_{duplicate_count + 1}" if duplicate_count else ""
            if first.veto:
                codes = (weights != 0).astype(np.int64)
            else:
                codes = encoding.quantize_constants(weights)
            connections.append(
                HardwareConnection(
                    name=first.name,
                    identifier=output.identifier + suffix,
                    source=source,
                    delays=delays,
                    codes=codes,
                    veto=first.veto,
                )
            )
        return HardwareLayer(
            **vars(output),
            spec=layer.spec,
            connections=tuple(connections),
            requires_gradient=self.learns and layer.name in self.plan.layers_requiring_gradient,
        )

    def _group_connections(
        self, layer: PlannedLayer
    ) -> Iterator[tuple[list[PlannedConnection], HardwareSource, tuple[int, ...]]]:
        """Yields the connections that share one weight matrix, with their source and delays."""
        connections = (*layer.incoming, *layer.vetoes)
        if self.data_binding is None:
            for (source, _), members in groupby(connections, lambda c: (c.source, c.veto)):
                group = list(members)
                yield group, self._sources[source], tuple(member.delay for member in group)
            return
        unrolled = self.data_binding.unrolled
        for connection in connections:
            if unrolled and (delay_line := unrolled.delay_lines.get(connection.source)):
                yield [connection], self._sources[delay_line.source], delay_line.delays
            else:
                yield [connection], self._sources[connection.source], (0,)


def load_design(source: ModelLike | NetworkLike, options: HardwareOptions) -> Design:
    """Loads a model or network, and raises `InputError` if it cannot be exported."""
    network, model = load_network_or_model(source)
    backend = parse_backend(options.backend or (model.backend if model else "fixed"))
    if model and options.learn:
        supported_features.check_learning(model)
    supported_features.check_network(network)
    supported_features.check_backend(backend)
    if model:
        model = restore_weight_registers(model) if options.learn else model
        network, backend = model.network, select_backend(model, backend)
    if options.rate is not None and not options.learn:
        raise InputError("--rate applies only to a learning run: add --learn")
    if options.learn and model is None:
        raise InputError(
            "--learn needs a model, which has a rule and a learning rate: "
            "train --network FILE --epochs 0 --out MODEL saves one"
        )
    plan = plan_ticks(network)
    weight_count = sum(
        network.get_size(connection.source) * network.get_size(connection.target)
        for connection in plan.iter_connections()
    )
    if weight_count > MAX_WEIGHT_COUNT:
        raise InputError(
            f"the network has {weight_count:,} weights; the export limit is {MAX_WEIGHT_COUNT:,}"
        )
    for warning in validate_formats(plan, backend).warnings:
        log.warning(warning)
    if not options.learn:  # nothing updates the registers, so only the values read are stored
        network, backend = fold_weight_read(network, backend)
    if model is None:
        return Design(network, backend, model=None, learns=False, seed=0)

    supported_features.check_model(model)
    # As with `train --resume`, velocities and a rule's own weights continue on the same backend.
    state = remove_pending_updates(model.state) if backend == model.backend else {}
    model = remove_scaling(model) if options.raw else model
    model = replace(model, network=network, backend=backend, state=state)
    if options.scaling_bits is not None:
        scaling = _round_scaling(model.encoder.inputs, options.scaling_bits)
        model = replace(model, encoder=model.encoder.model_copy(update={"inputs": scaling}))
    if options.learn:
        model = _convert_to_online(model, options.rate, options.update_delay)
    design = Design(network, backend, model, options.learn, model.options.seed)
    unrolled = design.data_binding.unrolled if design.data_binding else None
    if unrolled and unrolled.frozen_sources:
        raise InputError(
            f'the frozen layer "{unrolled.frozen_sources[0]}" in front of a sequence model cannot '
            "be exported; export the network file instead, as a circuit"
        )
    if options.learn:
        model.rule.check(design.plan, model.options.loss or "squared")
    return design


def select_class_output(design: Design) -> Design:
    """Returns `design` with the winning class as its only result."""
    if design.decision is None:
        raise InputError(
            "--output class needs a model with one output layer, which classifies one target "
            "column or selects a winner"
        )
    return replace(design, outputs_class=True)


def _convert_to_online(model: Model, rate: float | None, update_delay: int | None) -> Model:
    """Sets the batch size to 1, and holds a schedule by epoch at the next epoch's rate.

    The default `rate` preserves each row's fraction of an update.
    """
    options, progress = model.options, model.progress
    if rate is None:
        rows_per_epoch = progress.rows // progress.epochs if progress.epochs else 0
        batch_size = min(filter(None, (options.batch, rows_per_epoch)), default=0)
        if not batch_size:
            raise InputError("the model uses full-batch training: give an online --rate")
        factor = options.create_schedule().compute_factors(
            range(progress.epochs, progress.epochs + 1)
        )[0]
        batch_rate = (options.rate or 0) * float(factor)
        rate = batch_rate / batch_size
        if options.has_schedule:
            log.info(
                f"A device has no epochs, so the {options.schedule} schedule stays at the rate "
                f"that it had reached, {batch_rate:g}; --rate overrides it."
            )
        if batch_size > 1:
            log.info(
                f"The model learned in batches of {batch_size} at rate {batch_rate:g}. This run "
                f"learns online, at rate {rate:g}; --rate overrides it. These smaller updates can "
                "round to 0 in a narrow weight format: test your formats with train --batch 1."
            )
    no_schedule = dict.fromkeys(("schedule", "schedule_epochs", "schedule_floor"))
    online_options = options.model_dump() | no_schedule | {"rate": rate, "batch": 1}
    if update_delay is not None:
        online_options["update_delay"] = update_delay
    return replace(model, options=validate_model(type(options), online_options))


def _round_scaling(scaling: Scaling, bits: int) -> Scaling:
    """Rounds gains to `bits` significant bits, and offsets to the same resolution once scaled."""
    if not 1 <= bits <= _MAX_SCALING_BITS:
        raise InputError(f"--scaling-bits must be from 1 to {_MAX_SCALING_BITS}, not {bits}")
    significand, exponent = np.frexp(scaling.gain)
    gain = np.ldexp(np.rint(np.ldexp(significand, bits)), exponent - bits)
    offset = np.ldexp(np.rint(np.ldexp(scaling.offset, exponent + bits)), -exponent - bits)
    return scaling.model_copy(update={"offset": np.asarray(offset), "gain": np.asarray(gain)})
