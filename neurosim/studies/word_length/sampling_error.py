"""The sampling error of a quantized model's shortfall: how far it may differ on other rows."""

import math
from dataclasses import dataclass

import numpy as np

from neurosim.common.array_fields import FloatArray
from neurosim.inference.evaluation import Evaluation
from neurosim.model.model import Model
from neurosim.preprocessing.columns import map_output_columns
from neurosim.studies.word_length.trials import SearchTrial

_Z_SCORE = 2.0
# Changed predictions are rare events in a small test set, where the normal approximation is too
# pessimistic. By Markov's inequality, a multiple of their expected fraction also bounds them.
_MAX_CHANGE_MULTIPLE = 4.0
_NEAR_ROW_FRACTION = 0.1
_MIN_NEAR_ROW_COUNT = 20


@dataclass(frozen=True)
class RowVariation:
    """How the shortfall varies between rows."""

    variance: float  # of one row's shortfall
    changed_fraction: float = math.inf  # for a classifier, the expected share of changed classes

    def compute_margin(self, row_count: int) -> float:
        """Returns how far the shortfall of `row_count` other rows may exceed the measured one."""
        standard_error = math.sqrt(self.variance / row_count)
        return min(_Z_SCORE * standard_error, _MAX_CHANGE_MULTIPLE * self.changed_fraction)


def measure_boundary_density(model: Model, potentials: FloatArray) -> float:
    """Returns the fraction of rows per unit of margin, near the decision boundary."""
    margins = np.sort(_compute_margins(model, potentials, potentials))
    near_count = min(max(round(_NEAR_ROW_FRACTION * len(margins)), 4), len(margins))
    return near_count / len(margins) / (float(margins[near_count - 1]) or math.inf)


def measure_row_variation(
    trial: SearchTrial, candidate: Evaluation, min_density: float, *, is_balanced: bool
) -> RowVariation:
    """Compares `candidate` with the reference of `trial`.

    `min_density` is the boundary density of unseen rows, if known. Training pushes its own rows
    away from the boundary, so they understate the risk.
    """
    model, rows, reference = trial.model, trial.rows, trial.reference
    assert rows.data.targets is not None
    task, targets, row_count = model.encoder.task, rows.data.targets[rows.rows], len(rows)
    old, new = (each.predictions.reshape(row_count, -1) for each in (reference, candidate))
    if task.kind == "regress":
        expected = task.encode_targets(targets)
        old_errors, new_errors = (((each - expected) ** 2).mean(axis=1) for each in (old, new))
        return RowVariation(float(np.var(new_errors - old_errors)) / (old_errors.mean() ** 2 or 1))
    weights = np.ones(row_count)
    if is_balanced:
        _, groups, counts = np.unique(
            task.get_class_indices(targets), axis=0, return_inverse=True, return_counts=True
        )
        weights = row_count / len(counts) / counts[groups]
    observed = (old != new).any(axis=1)
    estimated = _estimate_change_probabilities(
        model, reference.potentials, candidate.potentials, min_density
    )
    variance, changed_fraction = (
        max(float(np.mean(weights**power * changes)) for changes in (observed, estimated))
        for power in (2, 1)
    )
    return RowVariation(variance, changed_fraction)


def _estimate_change_probabilities(
    model: Model, old: FloatArray, new: FloatArray, min_density: float
) -> FloatArray:
    """Returns, for each row, the probability that a similar row changes its class.

    Counting changed rows misses most of the risk if they are few. So this takes the margins of the
    rows nearest to the decision boundary as uniformly distributed from 0, and compares their range
    with the noise between the `old` and the `new` potentials.
    """
    old_margins, new_margins = (_compute_margins(model, each, old) for each in (old, new))
    near_count = max(round(_NEAR_ROW_FRACTION * len(old)), _MIN_NEAR_ROW_COUNT)
    near_rows = np.argsort(old_margins, kind="stable")[:near_count]
    probabilities, span = np.zeros(len(old)), old_margins[near_rows[-1]]
    # Saturation of large margins and a common gain change no class, so neither is noise.
    expected = np.minimum(old_margins[near_rows], new_margins.max())
    actual = new_margins[near_rows]
    if span > 0 and (correlation := (expected * actual).sum()) > 0:
        noise = actual * (expected**2).sum() / correlation - expected
        density = max(1 / span, min_density * len(old) / len(near_rows))
        probabilities[near_rows] = np.minimum(np.abs(noise) * density, 1) / 2
    return probabilities


def _compute_margins(model: Model, potentials: FloatArray, reference: FloatArray) -> FloatArray:
    """Returns each row's distance from the boundary of the class that `reference` selects."""
    if model.encoder.task.is_one_hot:
        is_selected = np.arange(reference.shape[1]) == reference.argmax(axis=1)[:, None]
        runner_up = np.where(is_selected, -np.inf, potentials).max(axis=1)
        return np.asarray(potentials[is_selected] - runner_up)
    thresholds = (1 + np.array(model.negative_class_targets)) / 2
    for name, columns in map_output_columns(model.network).items():
        is_linear = model.network.layers[name].transfer in ("linear", "relu", "ramp")
        thresholds[columns] *= is_linear and not model.outputs_logits
    signs = np.where(reference >= thresholds, 1, -1)
    return np.asarray((signs * (potentials - thresholds)).min(axis=1))
