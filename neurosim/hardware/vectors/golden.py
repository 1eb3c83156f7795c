"""Records golden vectors by running the simulator one step at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.formats import Format
from neurosim.backends.processor import get_unpadded_values
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.data import Dataset
from neurosim.hardware.design import CodeArray, Design
from neurosim.hardware.ir.graph import Value
from neurosim.hardware.ir.tracing import trace_design
from neurosim.inference.batch_runner import BatchRunner
from neurosim.inference.data_binding import DataBinding
from neurosim.model.model import Model
from neurosim.neurons import forward
from neurosim.preprocessing import raw_codes
from neurosim.preprocessing.scaling import Scaling
from neurosim.preprocessing.splitting import select_all_rows
from neurosim.preprocessing.target_encoding import Task
from neurosim.simulation.simulator import Simulator
from neurosim.training.epoch_driver import EpochDriver
from neurosim.training.setup import TrainingSetup

MAX_VALUE_COUNT = 50_000_000
PARAMETER_ROLES = ("weights", "bias")

_INTERNAL_ROLES = ("error", "derivative")  # recorded only if an update reads them


@dataclass(frozen=True, eq=False)
class Probe:
    """A signal in the golden vectors. Its `name` is the same in files, in C and in Verilog."""

    name: str
    role: str
    owner: str  # the simulator's name of the input, layer or connection
    format: Format
    size: int
    fan_in: int = 0  # nonzero only for weights
    entry_name: str = ""  # its key in the simulator's `Processor.entries`

    def get_element_name(self, index: int) -> str:
        return self.name if self.size == 1 else f"{self.name}[{index}]"


@dataclass(frozen=True, eq=False)
class Stimulus:
    """The inputs and targets, with a row per step. Input columns are in sensor order."""

    inputs: FloatArray
    targets: NDArray[Any] | None
    sensor: Format | None  # None if `inputs` are already scaled
    scaled_targets: bool = False  # `targets` are already encoded, with a value per output neuron
    unrounded: FloatArray | None = None  # the readings before quantization to `sensor`

    def __len__(self) -> int:
        return len(self.inputs)

    def take_first_steps(self, step_count: int) -> Stimulus:
        targets = None if self.targets is None else self.targets[:step_count]
        return replace(self, inputs=self.inputs[:step_count], targets=targets)


def list_probes(design: Design, sensor: Format | None) -> list[Probe]:
    """Returns the signals of the design's graph in the order of a step, then its parameters."""
    graph, probes = trace_design(design), []
    if sensor and design.input_count:
        probes.append(Probe("sensor", "sensor", "", sensor, design.input_count))
    factors = {
        operand.signal
        for update in graph.updates
        for product in update.products
        for operand in (product.post, product.pre)
        if isinstance(operand, Value)
    }
    values = (node for node in (*graph.forward, *graph.learning) if isinstance(node, Value))
    for signal in dict.fromkeys(value.signal for value in values):
        if signal.encoding and (signal.role not in _INTERNAL_ROLES or signal in factors):
            # A rule's own signal must not be mistaken for one of the network's.
            is_standard = signal.name == f"{signal.owner.name}.{signal.role}"
            role, format = signal.role if is_standard else "signal", signal.encoding.format
            owner = signal.owner.name
            probes.append(
                Probe(signal.identifier, role, owner, format, signal.size, 0, signal.name)
            )
    for parameter in graph.parameters:
        is_matrix = parameter.codes.ndim == 2
        probes.append(
            Probe(
                name=parameter.identifier,
                role=parameter.role,
                owner=parameter.name if is_matrix else parameter.owner.name,
                format=parameter.encoding.format,
                size=parameter.codes.size,
                fan_in=parameter.size if is_matrix else 0,
                entry_name=parameter.name,
            )
        )
    return probes


def validate_step_count(step_count: int | None, values_per_step: int) -> None:
    if step_count is None:
        return
    if step_count < 1:
        raise InputError(f"--steps must be 1 or more, not {step_count}")
    max_step_count = MAX_VALUE_COUNT // max(values_per_step, 1)
    if step_count > max_step_count:
        raise InputError(
            f"{format_count(step_count, 'step')} of {format_count(values_per_step, 'value')} would "
            f"exceed the limit of {MAX_VALUE_COUNT:,} values: use --steps "
            f"{max(max_step_count, 1)} or fewer"
        )


def record_golden_vectors(
    design: Design, stimulus: Stimulus, probes: Sequence[Probe], *, final_weights: bool = False
) -> dict[str, CodeArray]:
    """Returns each probe's codes by name, with a row per step.

    Weights and biases are recorded after each step, or with `final_weights` only after the last.
    """
    final = [probe for probe in probes if final_weights and probe.role in PARAMETER_ROLES]
    per_step = [probe for probe in probes if probe not in final and probe.role != "sensor"]
    validate_step_count(len(stimulus), sum(probe.size for probe in per_step))
    if design.model is None:
        golden = _run_circuit(design, stimulus.inputs, per_step)
    else:
        model = _adapt_model(design, design.model, stimulus)
        # A sequence model's input buffers hold only its taps, which need not include delay 0.
        tapped = [probe for probe in per_step if probe.role == "input" and model.options.sequence]
        untapped = [probe for probe in per_step if probe not in tapped]
        golden = _run_model(design, model, stimulus, untapped, final)
        if tapped:
            golden |= _run_circuit(design, model.encoder.inputs.transform(stimulus.inputs), tapped)
    if stimulus.sensor:
        golden["sensor"] = raw_codes.encode_values(stimulus.inputs, stimulus.sensor)
    return {probe.name: golden[probe.name] for probe in probes}


def quantize_inputs(design: Design, values: FloatArray) -> CodeArray:
    """Returns the codes that the simulator's inputs take for `values`."""
    probes = [probe for probe in list_probes(design, None) if probe.role == "input"]
    return np.hstack([*_run_circuit(design, values, probes).values()])


def to_unsigned_words(codes: CodeArray, format: Format) -> NDArray[np.uint64]:
    """Returns the two's complement bit patterns of `codes`."""
    return codes.astype(np.uint64) & np.uint64(2**format.width - 1)


def _run_circuit(
    design: Design, inputs: FloatArray, probes: Sequence[Probe]
) -> dict[str, CodeArray]:
    names = {
        probe: f"{probe.owner}.potential" if probe.role == "potential" else probe.owner
        for probe in probes
    }
    simulator = Simulator(
        design.network,
        backend=design.backend,
        probe=list(names.values()),
        seed=design.seed,
        saturate=True,  # `load_design` has validated the formats, and logged their warnings
    )
    signals = simulator.run(inputs if design.input_count else None, ticks=len(inputs)).signals
    return {
        probe.name: raw_codes.encode_values(np.asarray(signals[name]), probe.format)
        for probe, name in names.items()
    }


def _adapt_model(design: Design, model: Model, stimulus: Stimulus) -> Model:
    """Returns `model` on the design's backend, with an encoder for the units of `stimulus`."""
    offsets, gains = design.scaling
    scaling = Scaling(offset=offsets, gain=gains, limit=design.input_limit)
    changes: dict[str, Any] = {"inputs": scaling if stimulus.sensor else Scaling()}
    if stimulus.scaled_targets and design.takes_targets:
        neuron_count = model.encoder.task.neurons
        task = Task(kind="regress", columns=neuron_count, neurons=neuron_count)
        changes |= {"task": task, "targets": Scaling()}
    return replace(model, backend=design.backend, encoder=model.encoder.model_copy(update=changes))


def _run_model(
    design: Design, model: Model, stimulus: Stimulus, per_step: list[Probe], final: list[Probe]
) -> dict[str, CodeArray]:
    dataset, step_count = Dataset("the vectors", stimulus.inputs, stimulus.targets), len(stimulus)
    if design.learns:
        setup = TrainingSetup(model, model.network, select_all_rows(dataset), None)
        runner = EpochDriver(setup, model).runner
    else:
        binding = DataBinding(model)
        runner = BatchRunner(binding, binding.create_input_buffers(dataset), {}, forward, 1)
    entries = runner.compiled_network.processor.entries

    def get_view(probe: Probe) -> NDArray[Any]:
        return get_unpadded_values(entries[probe.entry_name].signal)

    golden = {probe.name: np.empty((step_count, probe.size), np.int64) for probe in per_step}
    copies = [(golden[probe.name], get_view(probe)) for probe in per_step]
    runner.queue_rows(np.arange(step_count), step_count)
    for step in range(step_count):
        runner.run_batches(1)
        for destination, view in copies:
            destination[step] = view.reshape(-1)
    return golden | {probe.name: get_view(probe).astype(np.int64).reshape(1, -1) for probe in final}
