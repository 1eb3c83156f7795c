"""Extracts the stimulus from a trace, for `check` without `--data`."""

from collections.abc import Collection

import numpy as np

from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.hardware.design import Design
from neurosim.hardware.vectors.golden import Probe, Stimulus
from neurosim.hardware.verification.signal_mapping import SampledTrace, SignalMapping


class InvalidStimulusError(Exception):
    """The trace's inputs are too few, unknown or out of range, so the check fails."""


def extract_stimulus(
    design: Design,
    probes: list[Probe],
    trace: SampledTrace,
    requested_steps: int | None,
    is_sensor_known: bool,
) -> tuple[Stimulus, list[Probe]]:
    """Returns the stimulus, and the probes that it was read from.

    It is read from the sensor's readings if their format is known and the trace has them, and
    otherwise from the scaled inputs.
    """
    mappings = {(mapping.probe, mapping.index): mapping for mapping in trace.mappings}
    uses_sensor = is_sensor_known and any(probe.role == "sensor" for probe, _ in mappings)
    input_role = "sensor" if uses_sensor else "input"
    input_probes = [probe for probe in probes if probe.role == input_role]
    target_probes = [probe for probe in probes if probe.role == "target"]
    step_count = _count_steps(trace, requested_steps)

    def read_column(probe: Probe, index: int) -> list[float]:
        if (probe, index) not in mappings:
            raise InputError(
                f"the trace has no signal for {probe.get_element_name(index)}: name it with --map, "
                "or give the rows with --data (a scaled model's sensor also needs its --sensor "
                "format)"
            )
        return _decode_values(trace, mappings[probe, index], step_count)

    def read_matrix(selected: list[Probe]) -> FloatArray:
        columns = [read_column(probe, index) for probe in selected for index in range(probe.size)]
        return np.array(columns, np.float64).reshape(-1, step_count).T

    targets = None
    if (
        design.takes_targets
    ):  # an output layer that needs no gradient has no target signal, and gets 0
        matrices = {probe.owner: read_matrix([probe]) for probe in target_probes}
        targets = np.hstack(
            [
                matrices.get(layer.name, np.zeros((step_count, layer.size)))
                for layer in design.outputs
            ]
        )
    sensor = input_probes[0].format if uses_sensor else None
    stimulus = Stimulus(
        read_matrix(input_probes), targets, sensor, scaled_targets=design.takes_targets
    )
    return stimulus, input_probes + target_probes


def find_unverifiable_steps(
    design: Design, trace: SampledTrace, sources: list[Probe], step_count: int
) -> Collection[int]:
    """Returns the steps whose results depend on a value of `sources` that a gap hides."""
    steps = {
        step
        for mapping in trace.mappings
        if mapping.probe in sources and trace.samples.gap_cycles
        for step, code in enumerate(trace.get_codes(mapping)[:step_count])
        if code is ...
    }
    has_state = design.learns or any(any(connection.delays) for connection in design.connections)
    return range(min(steps), step_count) if steps and has_state else steps


def _count_steps(trace: SampledTrace, requested_steps: int | None) -> int:
    if trace.timing.valid:
        available = len(trace.input_cycles)
    else:  # the last cycles only drain the pipeline
        available = min(len(trace.get_cycles(mapping)) for mapping in trace.mappings)
    if available < (required := requested_steps or 1):
        total = format_count(required, "step")
        raise InvalidStimulusError(f"the trace is short: it has {available:,} of {total}")
    return requested_steps or available


def _decode_values(trace: SampledTrace, mapping: SignalMapping, step_count: int) -> list[float]:
    format, name, values = mapping.probe.format, mapping.wire.name, []
    min_code, max_code, lsb = format.min_code, format.max_code, format.step
    for step, code in enumerate(trace.get_codes(mapping)[:step_count]):
        if code is ...:
            code = 0  # `find_unverifiable_steps` excludes the results of this step
        elif code is None or not min_code <= code <= max_code:
            location = trace.get_location(mapping, step)
            fault = "X or Z" if code is None else f"{code}, which is not a code of {format},"
            raise InvalidStimulusError(f"{name!a} is {fault} in step {step} ({location})")
        values.append(code * lsb)
    if len(values) < step_count:
        available = format_count(len(values), "step")
        raise InvalidStimulusError(f"the trace is short: {name!a} has {available}")
    return values
