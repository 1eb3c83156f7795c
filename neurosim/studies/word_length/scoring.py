"""Averages a backend's scores over paired trials, and stops once the outcome is clear."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurosim.studies.word_length.sampling_error import RowVariation
from neurosim.studies.word_length.trials import FOLD_COUNT

_EARLY_STOPPING_Z_SCORE = 2.5
_MARGIN_Z_SCORE = 2.0


@dataclass(frozen=True)
class TrialScore:
    """A backend's accuracy or mean squared error in one trial, and the reference's."""

    score: float
    reference: float
    variation: RowVariation


@dataclass(frozen=True)
class CandidateScore:
    """A backend's mean performance over several trials.

    Attributes:
        score: The accuracy, or the mean squared error of a regression.
        reference: The same metric on float, or on a trained model's own backend.
        shortfall: The absolute drop in accuracy, or the relative increase in squared error.
        standard_error: That of `shortfall`, between trials.
        trial_count: The number of trials.
        shortfall_bound: The shortfall plus a margin for chance. For inference, it must meet the
            tolerance. For training, the weights get a guard bit unless it does.
    """

    score: float
    reference: float
    shortfall: float
    standard_error: float
    trial_count: int
    shortfall_bound: float

    def to_json(self) -> dict[str, float]:
        return {
            "score": self.score,
            "float": self.reference,
            "shortfall": self.shortfall,
            "standard_error": self.standard_error,
            "shortfall_bound": self.shortfall_bound,
            "seeds": self.trial_count,
        }


@dataclass(frozen=True)
class Scorer:
    """Each method consumes only as many of the lazily computed `scores` as it needs."""

    is_classification: bool
    tolerance: float
    seed_deviation: float  # an upper estimate of the standard deviation of one trial's shortfall
    sample_size: int | None  # the rows that the margin allows for; None if all cases are known

    def score_training(
        self, scores: Iterable[TrialScore], max_count: int, limit: float, *, is_test: bool = False
    ) -> CandidateScore:
        """Stops after a set of folds whose mean is precise, or significantly far from `limit`.

        Unless `is_test`, it also stops at any trial once the mean is far above `limit`.
        """
        results: list[TrialScore] = []
        for count, result in enumerate(scores, 1):
            results.append(result)
            mean = self._average_scores(results)
            excess = (mean.shortfall - limit) / _EARLY_STOPPING_Z_SCORE
            is_decided = mean.standard_error < max(abs(excess), self.tolerance / 3)
            if is_decided and _is_checkpoint(count, max_count):
                break
            # One failed training in many is tolerable, so a long series needs several to fail.
            if is_test or 32 * count < max_count:
                continue
            is_significant = excess > max(mean.standard_error, self.seed_deviation / count**0.5)
            possible_gain = self.seed_deviation * math.sqrt(max_count - count)
            if is_significant or mean.shortfall * count - possible_gain > limit * max_count:
                break
        return mean

    def has_margin(self, scores: Iterable[TrialScore], max_count: int, limit: float) -> bool:
        """Returns whether `shortfall_bound` is within `limit`, as soon as that can be predicted."""
        results: list[TrialScore] = []
        for count, result in enumerate(scores, 1):
            results.append(result)
            if _is_checkpoint(count, max_count):
                mean = self._average_scores(results)
                if mean.shortfall_bound <= limit:
                    return True
                final_error = mean.standard_error * math.sqrt(count / max_count)
                if _add_margin(mean.shortfall, _MARGIN_Z_SCORE * final_error) > limit:
                    break
        return False

    def score_inference(
        self, scores: Iterable[TrialScore], max_count: int, limit: float
    ) -> CandidateScore:
        """Adds a margin for the sampling of rows. It stops if that is far above `limit`."""
        results: list[TrialScore] = []
        for count, result in enumerate(scores, 1):
            results.append(result)
            mean, margin = self._average_scores(results), 0.0
            if self.sample_size:
                variations = [each.variation for each in results]
                margin = RowVariation(
                    sum(each.variance for each in variations) / count,
                    sum(each.changed_fraction for each in variations) / count,
                ).compute_margin(self.sample_size)
            if margin > 2 * limit or mean.shortfall * count > limit * max_count:
                break
        return replace(mean, shortfall_bound=_add_margin(mean.shortfall, margin))

    def _average_scores(self, results: Sequence[TrialScore]) -> CandidateScore:
        scores, references = np.array([(each.score, each.reference) for each in results]).T
        divisor = -1.0 if self.is_classification else max(float(references.mean()), 1e-100)
        shortfalls, count = (scores - references) / divisor, len(results)
        standard_error = float(shortfalls.std(ddof=1)) / math.sqrt(count) if count > 1 else 0.0
        score, reference, shortfall = (
            float(values.mean()) + 0.0  # adding 0.0 converts -0.0 to 0.0
            for values in (scores, references, shortfalls)
        )
        bound = _add_margin(shortfall, _MARGIN_Z_SCORE * standard_error)
        return CandidateScore(score, reference, shortfall, standard_error, count, bound)


def _add_margin(shortfall: float, margin: float) -> float:
    """A gain from quantization is chance, so a negative `shortfall` does not offset `margin`."""
    return max(shortfall, 0) + margin


def _is_checkpoint(count: int, max_count: int) -> bool:
    """Returns whether `count` trials are whole sets of folds, and enough for a standard error."""
    return count == max_count or (count % FOLD_COUNT == 0 and 8 * count >= max_count)
