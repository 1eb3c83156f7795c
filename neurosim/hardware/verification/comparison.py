"""Compares a hardware trace with the simulator, bit for bit."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from neurosim.common.text import format_count
from neurosim.hardware.design import Design
from neurosim.hardware.options import CheckOptions
from neurosim.hardware.sensor import attach_sensor
from neurosim.hardware.vectors.golden import (
    Stimulus,
    list_probes,
    record_golden_vectors,
    validate_step_count,
)
from neurosim.hardware.vectors.stimulus import read_stimulus
from neurosim.hardware.verification.explanations import (
    find_matching_latencies,
    find_matching_settings,
)
from neurosim.hardware.verification.mismatches import (
    ObservedCodes,
    find_first_mismatch,
    list_observed_probes,
)
from neurosim.hardware.verification.result import TraceMismatch, VerificationResult
from neurosim.hardware.verification.signal_mapping import (
    STIMULUS_ROLES,
    SampledTrace,
    TraceTiming,
    map_signals,
    parse_signal_map,
)
from neurosim.hardware.verification.trace_files import is_empty_trace, open_trace
from neurosim.hardware.verification.trace_stimulus import (
    InvalidStimulusError,
    extract_stimulus,
    find_unverifiable_steps,
)


def verify_trace(design: Design, path: Path, options: CheckOptions) -> VerificationResult:
    """Runs the simulator on `options.data`, or else on the trace's own inputs, and compares."""
    validate_step_count(options.steps, design.input_count)
    is_sensor_known = bool(options.sensor) or not design.has_scaling
    if options.data is None:
        design, encoding = attach_sensor(design, options.sensor)
        stimulus, probes = None, list_probes(design, encoding.format)
    else:
        design, stimulus = read_stimulus(design, options)
        probes = list_probes(design, stimulus.sensor)
    if is_empty_trace(path):
        return VerificationResult(problem="no values were compared: the trace is empty")

    trace_file = open_trace(path)
    mappings = map_signals(trace_file, probes, parse_signal_map(options.map))
    valid, output_valid = _to_sequence(options.valid), _to_sequence(options.output_valid)
    timing = TraceTiming(options.clock, valid, output_valid, options.latency)
    trace = SampledTrace(trace_file, mappings, timing)
    observed = {mapping: trace.get_codes(mapping) for mapping in mappings}
    results = [mapping for mapping in mappings if mapping.probe.role not in STIMULUS_ROLES]
    if not any(observed[mapping] for mapping in results):
        reason = _explain_missing_results(design, trace, has_result_signal=bool(results))
        return VerificationResult(problem=f"no values were compared: {reason}")

    if stimulus is None:
        try:
            stimulus, sources = extract_stimulus(
                design, probes, trace, options.steps, is_sensor_known
            )
        except InvalidStimulusError as error:
            return VerificationResult(problem=str(error))
        trace.excluded_steps = find_unverifiable_steps(design, trace, sources, len(stimulus))
        observed = {
            mapping: trace.get_codes(mapping)
            for mapping in mappings
            if mapping.probe not in sources and (is_sensor_known or mapping.probe.role != "sensor")
        }
    compares_sensor = any(mapping.probe.role == "sensor" for mapping in observed)
    if design.has_scaling and not options.sensor and not compares_sensor:
        stimulus = _select_stimulus_rounding(design, stimulus, observed)
    return _compare_with_simulator(design, stimulus, trace, observed)


def _to_sequence(names: Sequence[str] | str) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _explain_missing_results(design: Design, trace: SampledTrace, has_result_signal: bool) -> str:
    if not has_result_signal:
        name = f"{design.outputs[0].identifier}_output"
        return f"no result has a signal; name one, as in --map {name}=dout"
    if not trace.samples.cycle_count:
        return "the trace has no clock cycles"
    return "no step is valid, or the latency puts its results outside the trace"


def _select_stimulus_rounding(
    design: Design, stimulus: Stimulus, observed: ObservedCodes
) -> Stimulus:
    """Returns the rounded or the unrounded readings, whichever match the trace for more steps.

    Without `--sensor`, the hardware's inputs may come from `export`'s vectors, or may have been
    scaled directly from the data.
    """
    if stimulus.unrounded is None or np.array_equal(stimulus.unrounded, stimulus.inputs):
        return stimulus
    probes = list_observed_probes(observed)

    def count_matching_steps(candidate: Stimulus) -> int:
        mismatch = find_first_mismatch(record_golden_vectors(design, candidate, probes), observed)
        return mismatch[0] if mismatch else len(candidate)

    return max(stimulus, replace(stimulus, inputs=stimulus.unrounded), key=count_matching_steps)


def _compare_with_simulator(
    design: Design, stimulus: Stimulus, trace: SampledTrace, observed: ObservedCodes
) -> VerificationResult:
    step_count, probes = len(stimulus), list_observed_probes(observed)
    golden = record_golden_vectors(design, stimulus, probes)
    hidden_steps = [
        step
        for codes in (observed.values() if trace.samples.gap_cycles else ())
        for step, code in enumerate(codes[:step_count])
        if code is ...
    ]
    result = VerificationResult(
        steps=step_count,
        values=sum(min(len(codes), step_count) for codes in observed.values()) - len(hidden_steps),
        gap_steps=len(set(hidden_steps)),
        signals={
            probe.name: (sum(mapping.probe is probe for mapping in observed), probe.size)
            for probe in probes
        },
    )
    if mismatch := find_first_mismatch(golden, observed):
        step, mapping = mismatch
        probe, code = mapping.probe, observed[mapping][step]
        assert code is not ...
        neuron, input_index = divmod(mapping.index, probe.fan_in or 1)
        difference = TraceMismatch(
            step=step,
            signal=probe.name,
            neuron=neuron,
            line=input_index if probe.fan_in else None,
            expected=int(golden[probe.name][step, mapping.index]),
            found=code,
            format=probe.format,
            wire=mapping.wire.name,
            place=trace.get_location(mapping, step),
            follows_gap=trace.follows_gap(mapping, step),
        )
        explanations = find_matching_latencies(golden, trace, observed, step_count, mapping)
        if not explanations and difference.found is not None:
            explanations = find_matching_settings(design, stimulus, observed, step)
        return replace(result, difference=difference, explanations=tuple(explanations))

    shortest = min(observed, key=lambda mapping: len(observed[mapping]))
    observed_step_count = len(observed[shortest])
    if observed_step_count < step_count:
        coverage = f"{observed_step_count:,} of {format_count(step_count, 'step')}"
        return replace(result, problem=f"the trace is short: {shortest.wire.name!a} has {coverage}")
    if not result.values:
        return replace(result, problem="no values were compared: $dumpoff hides every step")
    problem = trace.unknown_valid_message
    input_count, output_count = len(trace.input_cycles), len(trace.output_cycles)
    if not problem and output_count > input_count:
        problem = (
            f"--output-valid is high at {format_count(output_count, 'clock')}, "
            f"for only {format_count(input_count, 'step')}"
        )
    available = output_count if trace.timing.valid else observed_step_count
    return replace(result, problem=problem, unchecked_steps=max(available - step_count, 0))
