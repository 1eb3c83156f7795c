"""Selects the shortened trainings on which the signals other than the weights are narrowed."""

import math
from dataclasses import dataclass
from statistics import fmean

from neurosim.studies.word_length.problem import SearchProblem
from neurosim.studies.word_length.sampling_error import measure_row_variation
from neurosim.studies.word_length.trials import SearchTrial, TrialSeries

# A shortened training must leave float's error rate or mean squared error near a full one's.
_MAX_ERROR_RATIO = 1.25
_MAX_ACCURACY_DROP = 0.02  # in addition to that ratio
_NOISE_FACTOR = 1.5


@dataclass(frozen=True)
class Screening:
    """The trials for screening, and how far their results vary without any quantization."""

    trials: TrialSeries
    # On the fraction of classes that chance changes. If infinite, only the shortfall counts.
    noise_bound: float


def create_screening(problem: SearchProblem) -> Screening:
    """Selects the shortest trainings in which float learns nearly as much as in a full one."""
    is_classification = problem.model.encoder.task.kind == "classify"

    def measure_error(trials: TrialSeries) -> float:
        score = fmean(problem.get_metric_value(each.reference) for each in trials.first_folds)
        return 1 - score if is_classification else score

    def measure_noise(trial: SearchTrial, reordered: SearchTrial) -> float:
        """Returns the fraction of classes that another order of the training rows changes."""
        return measure_row_variation(
            trial, reordered.reference, 0.0, is_balanced=problem.is_balanced
        ).changed_fraction

    max_error = _MAX_ERROR_RATIO * measure_error(problem.validation)
    max_error += _MAX_ACCURACY_DROP * is_classification
    *shortened, full = problem.screening
    usable = (pair for pair in shortened if measure_error(pair[0]) <= max_error)
    trials, reordered_trials = next(usable, full)
    if problem.is_truth_table or not is_classification:
        return Screening(trials, math.inf)
    noises = map(measure_noise, trials.first_folds, reordered_trials.first_folds, strict=True)
    return Screening(trials, _NOISE_FACTOR * fmean(noises))
