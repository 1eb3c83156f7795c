"""Detection of divergence that never produces a non-finite value.

Integer formats and saturating transfer functions keep every value finite, so the evidence is
indirect: the loss, the weight magnitudes and the size of the updates.
"""

from dataclasses import replace

import numpy as np

from neurosim.common.array_fields import FloatArray
from neurosim.inference.evaluation import Score, compute_score
from neurosim.model.model import Model
from neurosim.training.diagnostics.records import Finding, RunRecord
from neurosim.training.setup import TrainingSetup

CONSTANT_SKILL = 0.1  # a lower skill score is no better than a constant prediction
_MAX_SKILL_DROP = 0.15  # in a run that starts from a trained model
_SAMPLE_ROW_COUNT = 256


def detect_divergence(
    setup: TrainingSetup, model: Model, losses: FloatArray, score: Score
) -> str | None:
    """Returns a description of the evidence that training `model` diverged, or None."""
    if model.rule.stops_at_zero_loss or not model.rule.supervised:  # their loss need not decrease
        return None
    skill = compute_skill_score(score)
    if has_learned(score) and skill > 1 - _MAX_SKILL_DROP:
        return None
    sample = setup.train.subsample_rows(_SAMPLE_ROW_COUNT)
    initial_model = replace(setup.initial_model, backend=model.backend)
    initial_score = compute_score(initial_model, sample)
    if has_learned(initial_score) and _is_degraded(initial_score, score):
        before = compute_score(initial_model, setup.train)  # a sample is too noisy to decide
        if _is_degraded(before, score):
            return (
                f"the loss went from {before.loss:.3g} to {score.loss:.3g}, and the "
                f"{score.headline[0]} from {before.headline[1]:.3g} to {score.headline[1]:.3g}"
            )
    if has_learned(score):
        return None
    initial_loss, final_loss = initial_score.loss, compute_score(model, sample).loss
    loss_limit = 2 * initial_loss + 0.01
    if not final_loss <= loss_limit and not score.loss <= loss_limit:  # also true for NaN
        return f"the loss went from {initial_loss:.3g} to {final_loss:.3g}"
    is_near_baseline = skill < CONSTANT_SKILL
    if is_near_baseline and losses.max() > 2 * loss_limit:
        return (
            f"the loss went from {initial_loss:.3g} up to {losses.max():.3g}, "
            "and the model learned nothing"
        )
    max_weight = _get_max_abs_weight(model)
    if is_near_baseline and max_weight > max(6 * _get_max_abs_weight(initial_model), 7):
        return f"the weights grew to {max_weight:.3g}, and the model learned nothing"
    return None


def has_learned(score: Score) -> bool:
    """Returns whether `score` is clearly better than that of a constant predictor."""
    return compute_skill_score(score) > 0.5 and score.loss < 2


def has_oversized_updates(run: RunRecord) -> bool:
    """Returns whether a matrix's mean nonzero update exceeds a quarter of its maximum weight."""
    return any(
        signal.size / signal.nonzero > signal.encoding.max_code / 4
        for signal in run.update_statistics
        if signal.encoding and signal.nonzero and signal.signal == "weight"
    )


def create_divergence_finding(run: RunRecord, evidence: str) -> Finding:
    lower_rate = (run.model.options.rate or 0.0) / 10
    return Finding(
        "diverged",
        f"training diverged: {evidence}. Try a lower rate, such as --rate {lower_rate:.2g}",
    )


def compute_skill_score(score: Score) -> float:
    """Returns 1 for a perfect model, and 0 for one that predicts the majority class or the mean.

    With unequal classes, finding the smaller ones counts as skill even if it lowers the accuracy.
    """
    if score.accuracy is None or score.majority_accuracy is None:
        return score.headline[1]
    majority = score.majority_accuracy
    skill = (score.accuracy - majority) / max(1 - majority, 1 / score.rows)
    if score.is_imbalanced and score.balanced_accuracy is not None:
        return max(skill, 2 * score.balanced_accuracy - 1)
    return skill


def _is_degraded(before: Score, after: Score) -> bool:
    """Returns whether a trained model lost skill as its loss rose, or its loss rose severalfold."""
    skill_drop = compute_skill_score(before) - compute_skill_score(after)
    if skill_drop > _MAX_SKILL_DROP:
        return after.loss > 1.2 * before.loss
    return skill_drop > 0 and after.loss > 3 * before.loss + 0.25


def _get_max_abs_weight(model: Model) -> float:
    return max(
        (
            float(np.abs(connection.weights).max())
            for connection in model.network.connections
            if connection.learn and connection.weights is not None
        ),
        default=0.0,
    )
