"""Selection of the findings that explain why a run did not learn.

Healthy runs also overflow and lose updates, so the counters alone give false positives. When they
suggest a cause, the run is repeated on float, and a format is reported only if float scores
better. A run that is too expensive to repeat is diagnosed from its counters, at higher thresholds.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from neurosim.backends.spec import parse_backend
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import DivergenceError
from neurosim.inference.batch_runner import estimate_row_cost
from neurosim.inference.data_binding import DataBinding
from neurosim.inference.evaluation import Score, compute_score
from neurosim.model.model import Model
from neurosim.training.diagnostics.diagnostic_rules import DiagnosticCandidate, collect_candidates
from neurosim.training.diagnostics.divergence import (
    create_divergence_finding,
    detect_divergence,
    has_learned,
    has_oversized_updates,
)
from neurosim.training.diagnostics.records import Finding, RunRecord
from neurosim.training.diagnostics.separability import find_separating_weights
from neurosim.training.diagnostics.underfitting import diagnose_missed_class, diagnose_underfitting
from neurosim.training.epoch_driver import train_unchecked
from neurosim.training.setup import TrainingSetup

_MAX_LINEAR_PROGRAM_SIZE = 20_000  # rows * inputs * output neurons
_MAX_REFERENCE_RUN_COST = 2 * 10**9  # multiplications; a fraction of a second
_MIN_CANDIDATE_SCORE = 0.25  # a lower score does not justify a run on float
_HOPFIELD_CAPACITY = 0.138  # random patterns per neuron
_MAX_WORKED_EXAMPLE_ROWS = 50  # rows * epochs; few enough steps to check by hand
_PERFECT_METRIC = 0.999
_ACCURACY_TOLERANCE = 0.02  # two healthy runs can differ by this much


@dataclass(frozen=True)
class _FloatReference:
    """The outcome of the same run on float."""

    score: Score | None  # on the training rows; None if it diverged


_reference_cache: WeakKeyDictionary[TrainingSetup, _FloatReference] = WeakKeyDictionary()


def diagnose_run(run: RunRecord, float_run: RunRecord | None = None) -> Iterator[Finding]:
    """Yields the findings for `run`. `float_run` is the same run on float, if it is available."""
    if not len(run.losses):
        return
    findings = list(_diagnose_specific_causes(run, float_run))
    yield from findings or list(diagnose_missed_class(run)) or diagnose_underfitting(run)


def _diagnose_specific_causes(run: RunRecord, float_run: RunRecord | None) -> Iterator[Finding]:
    divergence = detect_divergence(run.setup, run.model, run.losses, run.train)
    if run.model.backend.is_integer:
        yield from _diagnose_integer_run(run, divergence, float_run)
    elif divergence:
        yield create_divergence_finding(run, divergence)
    yield from _diagnose_separability(run)
    yield from _diagnose_hopfield_capacity(run)


def _diagnose_integer_run(
    run: RunRecord, divergence: str | None, float_run: RunRecord | None
) -> list[Finding]:
    candidates = [c for c in collect_candidates(run) if c.score >= _MIN_CANDIDATE_SCORE]
    is_oversized = has_oversized_updates(run)
    is_trained = has_learned(run.train)
    has_saturated_weights = any(signal.at_limits for signal in run.update_statistics)
    # Weight limits, or a motor's maximum travel, can mask divergence.
    may_mask_divergence = not is_trained and (has_saturated_weights or run.model.backend.device)
    if not (candidates or divergence or is_oversized or may_mask_divergence):
        return []
    reference = _get_float_reference(run.setup, float_run)
    if reference is None:
        if run.train.headline[1] >= _PERFECT_METRIC:
            return []
    elif reference.score is None:
        # For an unsupervised rule, a good score does not imply that the weights have converged.
        has_overflows = any(signal.overflows for signal in run.update_statistics)
        if is_trained and (run.model.rule.supervised or not has_overflows):
            return []
        evidence = divergence or "it diverges on float, and here only the range limits bound it"
        return [create_divergence_finding(run, evidence)]
    elif not _is_significantly_worse(run.train, reference.score):
        return []
    if is_oversized and (reference or not is_trained):
        return [create_divergence_finding(run, "single updates span much of the weights' range")]
    if reference and reference.score and run.train.loss < 1.1 * reference.score.loss:
        # The losses are close, and accuracy is noisy early in training.
        candidates = [candidate for candidate in candidates if candidate.score >= 1]
    causes = _select_causes(candidates, is_confirmed=reference is not None)
    if divergence and not (causes and (reference or causes[0].is_root_cause)):
        return [create_divergence_finding(run, divergence)]
    return [cause.finding for cause in causes]


def _select_causes(
    candidates: list[DiagnosticCandidate], *, is_confirmed: bool
) -> list[DiagnosticCandidate]:
    """Returns at most one of `candidates` per kind. They must be sorted by descending score.

    `is_confirmed` means that float scored better. The first candidate is then the fallback, even
    if its score is below the threshold.
    """
    min_score = 1 if is_confirmed else 2
    significant = [candidate for candidate in candidates if candidate.score >= min_score]
    root_causes = [candidate for candidate in significant if candidate.is_root_cause]
    dominant = [c for c in significant if c.score >= significant[0].score / 4]
    fallback = candidates[:1] if is_confirmed else []
    causes_by_kind: dict[str, DiagnosticCandidate] = {}
    for candidate in root_causes or dominant or fallback:
        causes_by_kind.setdefault(candidate.finding.kind, candidate)
    return list(causes_by_kind.values())


def _get_float_reference(
    setup: TrainingSetup, float_run: RunRecord | None
) -> _FloatReference | None:
    """Returns the outcome of `setup` on float, or None if it is too expensive to compute."""

    def create_reference(model: Model, losses: FloatArray, score: Score) -> _FloatReference:
        return _FloatReference(None if detect_divergence(setup, model, losses, score) else score)

    if float_run:
        return create_reference(float_run.model, float_run.losses, float_run.train)
    if setup not in _reference_cache and _estimate_training_cost(setup) < _MAX_REFERENCE_RUN_COST:
        try:
            model, driver = train_unchecked(setup, parse_backend("float"))
            score = compute_score(model, setup.train)
            _reference_cache[setup] = create_reference(model, driver.losses, score)
        except DivergenceError:
            _reference_cache[setup] = _FloatReference(None)
    return _reference_cache.get(setup)


def _estimate_training_cost(setup: TrainingSetup) -> int:
    model = setup.initial_model
    return len(setup.train) * (model.options.epochs or 0) * estimate_row_cost(DataBinding(model))


def _is_significantly_worse(score: Score, reference: Score) -> bool:
    (metric, value), (_, reference_value) = score.headline, reference.headline
    if math.isnan(reference_value):
        return score.loss > 1.25 * reference.loss + 1e-4
    if metric == "accuracy":
        return reference_value - value > max(_ACCURACY_TOLERANCE, min(2.5 / score.rows, 0.1))
    return reference_value - value > 0.002 + 0.15 * (1 - reference_value)


def _diagnose_hopfield_capacity(run: RunRecord) -> Iterator[Finding]:
    train_rows, (metric, value) = run.setup.train, run.train.headline
    neuron_count = train_rows.data.inputs.shape[1]
    capacity = _HOPFIELD_CAPACITY * neuron_count
    if metric == "recalled" and value < 0.5 and len(train_rows) > capacity:
        yield Finding(
            "overloaded",
            f"{neuron_count:,} neurons hold about {capacity:.0f} unrelated patterns, "
            f"and the data has {len(train_rows):,}: store fewer rows",
        )


def _diagnose_separability(run: RunRecord) -> Iterator[Finding]:
    model, train_rows = run.model, run.setup.train
    task, data = model.encoder.task, train_rows.data
    is_single_layer = len(model.network.layers) == 1 and not model.options.sequence
    is_small = len(train_rows) * data.inputs.shape[1] * task.neurons <= _MAX_LINEAR_PROGRAM_SIZE
    has_errors = model.rule.stops_at_zero_loss and run.losses[-1] > 0
    is_applicable = has_errors and is_single_layer and is_small and task.kind == "classify"
    if not is_applicable or data.targets is None:
        return
    inputs = model.encoder.inputs.transform(data.inputs[train_rows.rows])
    targets_by_neuron = np.transpose(task.encode_targets(data.targets[train_rows.rows]))
    for neuron_index, targets in enumerate(targets_by_neuron):
        if find_separating_weights(inputs, targets > 0) is None:
            detail = (
                f" ({task.labels[0][neuron_index]} against the rest)" if task.is_one_hot else ""
            )
            yield Finding(
                "not_separable",
                f"the data is not linearly separable{detail}, so the perceptron rule cannot "
                "converge, and ends with the weights of its last update; try --rule delta for a "
                "stable linear boundary, or a hidden layer, with --rule backprop",
            )
            return


def raise_if_diverged(
    run: RunRecord, findings: tuple[Finding, ...], *, is_resumed: bool, replaces_model: bool = False
) -> None:
    """Raises `DivergenceError` if `run` diverged, so that its model is not kept.

    A resumed run whose loss grew has diverged even if `findings` attribute that to a format.
    A worked example is exempt unless it `replaces_model`: its exact bits are the intended result.
    """
    is_worked_example = not is_resumed and run.model.progress.rows <= _MAX_WORKED_EXAMPLE_ROWS
    if is_worked_example and not replaces_model:
        return
    for finding in findings:
        if finding.kind == "diverged":
            raise DivergenceError(finding.text)
    if not (is_resumed and len(run.losses)):
        return
    if evidence := detect_divergence(run.setup, run.model, run.losses, run.train):
        causes = "; ".join(map(str, findings))
        raise DivergenceError(
            f"training diverged: {evidence}; {causes}"
            if causes
            else create_divergence_finding(run, evidence).text
        )
