"""Candidate causes of poor learning on an integer backend, scored from a run's counters."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from neurosim.backends.devices import MOTOR_EFFECTS
from neurosim.backends.spec import Backend
from neurosim.backends.statistics import SignalStatistics
from neurosim.backends.tables import SMOOTH_TRANSFERS
from neurosim.common.text import format_count
from neurosim.training.diagnostics.records import Finding, RunRecord
from neurosim.training.diagnostics.remedies import (
    PARAMETER_ROLES,
    add_fraction_bits,
    add_integer_bits,
    build_format_options,
    format_options,
    get_encoding,
    get_format,
    get_max_magnitude,
)

_BIASED_ROUNDING_MODES = ("floor", "ceil", "half_up", "half_down")

# Scores are normalized by these thresholds, so a cause at its threshold has a score of 1.
_DRIFT_THRESHOLD = 0.1  # summed rounding error / summed magnitude
_WRAP_THRESHOLD = 1e-4  # fraction of values that wrapped around
_OVERFLOW_THRESHOLD = 0.1  # fraction of values that overflowed
_SATURATED_WEIGHT_THRESHOLD = 0.05  # fraction of a matrix's weights at their limits
_LOST_UPDATE_THRESHOLD = 2.0  # lost update magnitude / applied update magnitude
_UNDERFLOW_THRESHOLD = 0.4  # fraction of magnitude rounded to zero, except in weights and biases
_TIE_THRESHOLD = 0.02  # fraction of rows
_LEVEL_COUNT_THRESHOLD = 3.0  # quantization steps from zero to a signal's maximum magnitude


@dataclass(frozen=True)
class DiagnosticCandidate:
    """A possible finding, and the weight of its evidence."""

    finding: Finding
    score: float
    # A root cause corrupts the weights, so the other counters show only its symptoms.
    is_root_cause: bool = False


type _Signals = list[SignalStatistics]
type _Candidates = Iterator[DiagnosticCandidate]


def collect_candidates(run: RunRecord) -> list[DiagnosticCandidate]:
    """Returns at most one candidate per diagnostic rule, sorted by descending score."""
    backend, layers = run.model.backend, run.model.network.layers
    signals = [signal for signal in run.statistics if signal.encoding]
    lookup_table_outputs = {
        f"{name}.output" for name, layer in layers.items() if layer.transfer in SMOOTH_TRANSFERS
    }
    candidates = [
        *_diagnose_drift(backend, signals),
        *_diagnose_wraparound(backend, signals),
        *_diagnose_overflow(backend, signals),
        *_diagnose_lost_updates(backend, signals),
        *_diagnose_resolution(backend, signals, lookup_table_outputs),
        *_diagnose_saturated_ties(run, signals),
        *_diagnose_device_faults(backend),
    ]
    return sorted(candidates, key=lambda candidate: -candidate.score)


def get_signal_title(signal: SignalStatistics) -> str:
    """Returns the name of `signal` within its layer, such as "weight from x" or "delta"."""
    if signal.signal in ("weight", "weight_read") and "->" in signal.name:
        return f"{signal.signal} from {signal.name.rpartition(f'->{signal.layer}@')[0]}"
    return signal.name.removeprefix(f"{signal.layer}.")


def _diagnose_drift(backend: Backend, signals: _Signals) -> _Candidates:
    has_few_random_bits = backend.random_bits < 16

    def score_signal(signal: SignalStatistics) -> float:
        mode = get_encoding(signal).rounding
        is_biased = mode in _BIASED_ROUNDING_MODES or (mode == "stochastic" and has_few_random_bits)
        if not (is_biased and signal.size):
            return 0.0
        return abs(signal.drift) / signal.size / _DRIFT_THRESHOLD

    if not (worst := _find_worst_signal(signals, score_signal)):
        return
    mode = get_encoding(worst).rounding
    quantity = "updates" if worst.signal in PARAMETER_ROLES else get_signal_title(worst)
    if mode == "stochastic":
        remedies = [{"random_bits": "16"}]
    else:
        keys = [key for key, value in backend.options if value in _BIASED_ROUNDING_MODES]
        keys = [key for key in keys if not key.endswith("constant_rounding")]
        remedies = [dict.fromkeys(keys, "half_even"), dict.fromkeys(keys, "stochastic")]
    text = (
        f"{mode} rounding makes the {quantity} of {_format_location(worst)} drift "
        f"{'up' if worst.drift > 0 else 'down'}, by {abs(worst.drift) / worst.size:.0%} of "
        f"the exact magnitude: try {', or '.join(map(format_options, remedies))}"
    )
    finding = Finding("drift", text, tuple(remedies))
    yield DiagnosticCandidate(finding, score_signal(worst), is_root_cause=True)


def _diagnose_wraparound(backend: Backend, signals: _Signals) -> _Candidates:
    def score_signal(signal: SignalStatistics) -> float:
        is_on_device = signal.signal in PARAMETER_ROLES and backend.device
        if get_encoding(signal).overflow != "wrap" or is_on_device:
            return 0.0
        return signal.overflows / max(signal.weights or signal.nonzero, 1) / _WRAP_THRESHOLD

    if not (worst := _find_worst_signal(signals, score_signal)):
        return
    saturate_options = {key: "saturate" for key, value in backend.options if value == "wrap"}
    overflowed = [signal for signal in signals if signal.overflows]
    width_options = build_format_options(backend, overflowed, add_integer_bits)
    text = (
        f"{_format_signal(worst)} wrapped around {format_count(worst.overflows, 'time')} "
        f"in {get_format(worst)}: try {format_options(saturate_options)}"
    )
    if width_options:
        text += f", and more integer bits if that is not enough ({format_options(width_options)})"
    finding = Finding("wrap", text, (saturate_options | width_options,))
    yield DiagnosticCandidate(finding, score_signal(worst), is_root_cause=True)


def _diagnose_overflow(backend: Backend, signals: _Signals) -> _Candidates:
    def score_signal(signal: SignalStatistics) -> float:
        if signal.harmless or not signal.overflows:
            return 0.0
        if signal.weights:
            return signal.at_limits / signal.weights / _SATURATED_WEIGHT_THRESHOLD
        return _get_overflow_ratio(signal) / _OVERFLOW_THRESHOLD

    if not (worst := _find_worst_signal(signals, score_signal)):
        return
    low, high = get_format(worst).range
    limits = f"{get_format(worst)} ({low:.3g} to {high:.3g})"
    if worst.weights:
        limits = "the end stops" if _is_stop_limited(backend, worst) else f"the limits of {limits}"
        symptom = (
            f"{_format_location(worst)} has {worst.at_limits / worst.weights:.0%} of its "
            f"{'biases' if worst.signal == 'bias' else 'weights'} at {limits}"
        )
    else:
        symptom = (
            f"{_format_signal(worst)} ranged from {worst.lowest:.3g} to {worst.highest:.3g}, "
            f"and {_get_overflow_ratio(worst):.0%} of its values overflowed {limits}"
        )
    remedy = _build_overflow_remedy(backend, signals)
    if not remedy:
        advice = "scaling the data down"
    elif "stop" in remedy:
        advice = format_options(remedy)
    else:
        advice = f"more integer bits ({format_options(remedy)})"
    finding = Finding("overflow", f"{symptom}: try {advice}", (remedy,) if remedy else ())
    yield DiagnosticCandidate(finding, score_signal(worst))


def _build_overflow_remedy(backend: Backend, signals: _Signals) -> dict[str, str]:
    """Widens every signal that overflowed, since widening one increases the range downstream."""
    device = backend.device
    overflowed = [signal for signal in signals if signal.overflows and not signal.harmless]
    stop_limited = [signal for signal in overflowed if _is_stop_limited(backend, signal)]
    wide_enough = [s for s in stop_limited if 4 * device.stop <= 2.0 ** get_format(s).integer_bits]
    too_narrow = [signal for signal in overflowed if signal not in wide_enough]
    remedy = build_format_options(backend, too_narrow, add_integer_bits)
    if stop_limited:
        remedy["stop"] = f"{device.stop * 4:g}"
        if device.positions:  # scaled with the stop, to preserve the wiper's resolution
            remedy["positions"] = str(min(device.positions * 4, 2**32))
    return remedy


def _diagnose_lost_updates(backend: Backend, signals: _Signals) -> _Candidates:
    def score_signal(signal: SignalStatistics) -> float:
        # Stochastic rounding compensates for a lost update with later ones. A lost update of one
        # LSB or more was blocked by a limit, not by rounding.
        is_deterministic = get_encoding(signal).rounding != "stochastic"
        if not (signal.signal == "weight" and is_deterministic and signal.lost_size < signal.lost):
            return 0.0
        return signal.lost_ratio / max(1 - signal.lost_ratio, 0.01) / _LOST_UPDATE_THRESHOLD

    if not (worst := _find_worst_signal(signals, score_signal)):
        return
    bit_count = min(max(math.ceil(math.log2(worst.nonzero / worst.size)), 2), 12)
    affected = _select_affected_signals(signals, score_signal, worst)
    precision_options = build_format_options(
        backend, affected, partial(add_fraction_bits, bit_count=bit_count)
    )
    layer_keys = [key for key, _ in backend.options if key.endswith(".update_rounding")]
    remedies = [dict.fromkeys(["update_rounding", *layer_keys], "stochastic")]
    text = (
        f"{_format_location(worst)} lost {worst.lost_ratio:.0%} of its update size to rounding: "
        f"try {format_options(remedies[0])}"
    )
    if precision_options:
        remedies.append(precision_options)
        text += (
            f", or {bit_count} more fraction bits in weight ({format_options(precision_options)})"
        )
    yield DiagnosticCandidate(Finding("lost_updates", text, tuple(remedies)), score_signal(worst))


def _diagnose_resolution(
    backend: Backend, signals: _Signals, lookup_table_outputs: set[str]
) -> _Candidates:
    def get_resolution(signal: SignalStatistics) -> float:
        """Returns the format's LSB, or the distance between wiper positions if that is larger."""
        device, number_format = backend.device, get_format(signal)
        if not (device and device.positions and signal.signal == "weight"):
            return number_format.step
        wiper_step = 2 * (device.stop or number_format.range[1]) / device.positions
        return float(max(number_format.step, wiper_step))

    def get_underflow_ratio(signal: SignalStatistics) -> float:
        is_deterministic = get_encoding(signal).rounding != "stochastic"
        is_parameter = signal.signal in PARAMETER_ROLES
        return signal.lost_ratio if is_deterministic and not is_parameter else 0.0

    def score_signal(signal: SignalStatistics) -> float:
        if signal.signal == "bias":
            return 0.0
        underflow_score = get_underflow_ratio(signal) / _UNDERFLOW_THRESHOLD
        is_weight = signal.signal in ("weight", "weight_read")
        if not (signal.drift or is_weight or signal.name in lookup_table_outputs):
            return underflow_score  # it is exact, like a logic gate's input: few levels suffice
        step = get_resolution(signal)
        level_score = _LEVEL_COUNT_THRESHOLD * step / max(get_max_magnitude(signal), step)
        return max(underflow_score, level_score)

    if not (worst := _find_worst_signal(signals, score_signal)):
        return
    affected = _select_affected_signals(signals, score_signal, worst)
    wiper_limited = [s for s in affected if get_resolution(s) > get_format(s).step]
    format_limited = [signal for signal in affected if signal not in wiper_limited]
    remedy = build_format_options(backend, format_limited, add_fraction_bits)
    if wiper_limited:
        remedy["positions"] = str(backend.device.positions * 16)
    if not remedy:
        return
    if (ratio := get_underflow_ratio(worst)) > _UNDERFLOW_THRESHOLD / 2:
        symptom = f"lost {ratio:.0%} of its size by rounding to zero in {get_format(worst)}"
    else:
        symptom = (
            f"reached only {get_max_magnitude(worst):.3g}, in steps of {get_resolution(worst):.3g}"
        )
    options = format_options(remedy)
    advice = options if wiper_limited else f"more fraction bits ({options})"
    finding = Finding("coarse", f"{_format_signal(worst)} {symptom}: try {advice}", (remedy,))
    yield DiagnosticCandidate(finding, score_signal(worst))


def _diagnose_saturated_ties(run: RunRecord, signals: _Signals) -> _Candidates:
    """The class is the argmax of the potentials, which is ambiguous if two of them saturate."""
    names = {f"{layer}.potential" for layer in run.model.network.output_layers}
    saturated = [signal for signal in signals if signal.name in names and signal.overflows]
    if not (saturated and run.model.encoder.task.is_one_hot):
        return
    potentials, number_format = run.on_train.potentials, get_format(saturated[0])
    second_largest, largest = np.sort(potentials[:: len(potentials) // 4096 + 1])[:, -2:].T
    is_saturated_tie = (largest == second_largest) & (np.abs(largest) >= number_format.range[1])
    tie_ratio = float(np.mean(is_saturated_tie))
    if remedy := build_format_options(run.model.backend, saturated, add_integer_bits):
        text = (
            f"in {tie_ratio:.0%} of the rows, the potentials of layer {saturated[0].layer} tie at "
            f"the limit of {number_format}, so the first class wins: "
            f"try more integer bits ({format_options(remedy)})"
        )
        yield DiagnosticCandidate(Finding("overflow", text, (remedy,)), tie_ratio / _TIE_THRESHOLD)


def _diagnose_device_faults(backend: Backend) -> _Candidates:
    """No counter detects device faults, so they score just below the other causes' thresholds."""
    faults = {
        name: f"{value:g}"
        for name in (*MOTOR_EFFECTS, "decay")
        if (value := getattr(backend.device, name, 0))
    }
    if faults:
        remedy = dict.fromkeys(faults, "0")
        text = (
            f"the run scores worse than on float, and its devices have faults "
            f"({format_options(faults)}): try {format_options(remedy)}, "
            "or sweep them to see which matters"
        )
        yield DiagnosticCandidate(Finding("devices", text, (remedy,)), 0.99)


def _find_worst_signal(
    signals: _Signals, score_signal: Callable[[SignalStatistics], float]
) -> SignalStatistics | None:
    """Returns the signal with the highest score, or None if no score is positive."""
    worst = max(signals, key=score_signal, default=None)
    return worst if worst and score_signal(worst) > 0 else None


def _select_affected_signals(
    signals: _Signals, score_signal: Callable[[SignalStatistics], float], worst: SignalStatistics
) -> _Signals:
    """Returns the signals whose score is at least a third of min(score of `worst`, 1)."""
    min_score = min(score_signal(worst), 1) / 3
    return [signal for signal in signals if score_signal(signal) >= min_score]


def _is_stop_limited(backend: Backend, signal: SignalStatistics) -> bool:
    """Returns whether the device's end stops, rather than the format, bound these weights."""
    stop = backend.device and backend.device.stop
    return bool(stop and signal.weights and stop <= 2.0 ** get_format(signal).integer_bits)


def _get_overflow_ratio(signal: SignalStatistics) -> float:
    return signal.overflows / max(signal.nonzero, signal.overflows, 1)


def _format_location(signal: SignalStatistics) -> str:
    return signal.layer if signal.signal == "input" else f"layer {signal.layer}"


def _format_signal(signal: SignalStatistics) -> str:
    return f"the {get_signal_title(signal)} of {_format_location(signal)}"
