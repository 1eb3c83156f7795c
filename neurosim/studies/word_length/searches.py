"""What all searches share, and the search for inference formats."""

import math
from collections.abc import Iterable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from threading import Event, Lock

from neurosim.backends.spec import Backend
from neurosim.inference.evaluation import evaluate_model
from neurosim.studies.word_length.costs import compute_hardware_cost
from neurosim.studies.word_length.format_assignment import WordLengthAssignment, remove_options
from neurosim.studies.word_length.problem import SearchProblem
from neurosim.studies.word_length.result import WIDENING_BITS, FormatCandidate, SearchResult
from neurosim.studies.word_length.sampling_error import measure_row_variation
from neurosim.studies.word_length.scoring import CandidateScore, TrialScore
from neurosim.studies.word_length.search import (
    AcceptanceTest,
    find_starting_assignment,
    limit_weight_read,
    list_starting_assignments,
    narrow_signal,
    widen_assignment,
)
from neurosim.studies.word_length.trials import SearchTrial, TrialSeries

EPSILON = 1e-12  # so that a shortfall equal to the tolerance passes despite rounding
_WEIGHT_TOLERANCE_FRACTION = 0.9  # for inference; the other signals get what the weights leave


@dataclass(frozen=True)
class SearchSettings:
    """What all searches of one call share."""

    base_backend: Backend  # the modes, and the formats that a search must not change
    tolerance: float
    outputs_class: bool
    cancel_event: Event


class FormatSearch:
    """A search's candidates, and its cache of scores by backend and trial."""

    is_learning: bool
    all_signals: tuple[str, ...]  # in the order in which they are narrowed

    def __init__(self, problem: SearchProblem, settings: SearchSettings) -> None:
        self._problem, self._settings, self._tolerance = problem, settings, settings.tolerance
        self._limit = settings.tolerance + EPSILON
        self._selector = problem.create_format_selector(
            learning=self.is_learning, outputs_class=settings.outputs_class
        )
        self._scorer = problem.create_scorer(settings.tolerance)
        self._trial_scores: dict[tuple[Backend, SearchTrial], TrialScore] = {}
        self._trial_locks: dict[tuple[Backend, SearchTrial], Lock] = {}
        self._candidates: dict[Backend, FormatCandidate] = {}
        self.signals = self._list_free_signals(settings.base_backend)

    def find_start(self) -> WordLengthAssignment | None:
        return find_starting_assignment(self.signals, self._create_test(self._tolerance))

    def _score_trials(
        self, backend: Backend, trials: TrialSeries, limit: float, *, is_test: bool = False
    ) -> CandidateScore:
        raise NotImplementedError

    def _list_free_signals(self, base_backend: Backend) -> list[str]:
        fixed_signals = set(dict(base_backend.options))
        if "weight" in fixed_signals:
            fixed_signals.add("weight_read")
        return [signal for signal in self.all_signals if signal not in fixed_signals]

    def _build_backend(self, assignment: WordLengthAssignment) -> Backend:
        base_backend = self._settings.base_backend
        return self._selector.build_backend(limit_weight_read(assignment), base_backend)

    def _create_test(self, limit: float) -> AcceptanceTest:
        return lambda each: self._is_within(self._validate_assignment(each, limit), limit)

    def _is_within(self, score: CandidateScore, limit: float) -> bool:
        return (score.shortfall if self.is_learning else score.shortfall_bound) <= limit + EPSILON

    def _validate_assignment(
        self, assignment: WordLengthAssignment, limit: float
    ) -> CandidateScore:
        backend = self._build_backend(assignment)
        score = self._score_trials(backend, self._problem.validation, limit)
        return self._record_candidate(backend, score).validation

    def _record_candidate(self, backend: Backend, score: CandidateScore) -> FormatCandidate:
        cost = compute_hardware_cost(self._problem.model, backend, learning=self.is_learning)
        self._candidates[backend] = FormatCandidate(backend, cost, score)
        return self._candidates[backend]

    def _build_result(self, assignment: WordLengthAssignment | None) -> SearchResult:
        """Scores `assignment` on the test rows. For a failure, it finds the signal to widen."""
        candidates, problem = tuple(self._candidates.values()), self._problem
        if assignment is None:
            return SearchResult(candidates, signal_to_widen=self._find_limiting_fixed_signal())
        chosen = self._candidates[self._build_backend(assignment)]
        test = self._score_trials(chosen.backend, problem.test, self._tolerance, is_test=True)
        if test.shortfall <= self._limit:
            return SearchResult(candidates, chosen, test, met=True)
        backends = {
            signal: self._build_backend(widen_assignment(assignment, 0, **{signal: WIDENING_BITS}))
            for signal in assignment.word_lengths
        }
        backends = {signal: each for signal, each in backends.items() if each != chosen.backend}
        signal, widened = self._find_best_backend(backends, problem.test)
        return SearchResult(candidates, chosen, test, signal_to_widen=signal, widened=widened)

    def _find_limiting_fixed_signal(self) -> str | None:
        """Returns the signal whose given format, if it were wide, would let the search succeed."""
        base_backend, backends = self._settings.base_backend, {}
        for signal in (*self.all_signals, "product", "accumulator"):
            if (freed := remove_options(base_backend, [signal])) != base_backend:
                widest = list_starting_assignments(self._list_free_signals(freed))[-1]
                backends[signal] = self._selector.build_backend(widest, freed)
        best_signal, best = self._find_best_backend(backends, self._problem.validation)
        return best_signal if best and self._is_within(best, self._tolerance) else None

    def _find_best_backend(
        self, backends: dict[str, Backend], trials: TrialSeries
    ) -> tuple[str | None, CandidateScore | None]:
        scores: dict[str, CandidateScore] = {}
        for signal, backend in backends.items():
            scores[signal] = self._score_trials(backend, trials, self._tolerance, is_test=True)
            if self.is_learning and self._is_within(scores[signal], self._tolerance):
                return signal, scores[signal]  # each further signal would cost trainings
        return min(scores.items(), key=lambda item: item[1].shortfall_bound, default=(None, None))

    def _iter_scores(self, backend: Backend, trials: Iterable[SearchTrial]) -> Iterable[TrialScore]:
        for trial in trials:
            with self._trial_locks.setdefault((backend, trial), Lock()):
                if (backend, trial) not in self._trial_scores:
                    self._trial_scores[backend, trial] = self._run_trial(backend, trial)
            yield self._trial_scores[backend, trial]

    def _run_trial(self, backend: Backend, trial: SearchTrial) -> TrialScore:
        def raise_if_cancelled(_: float) -> None:
            if self._settings.cancel_event.is_set():
                raise CancelledError

        raise_if_cancelled(0)
        problem = self._problem
        model = trial.build_model(backend, learning=self.is_learning, progress=raise_if_cancelled)
        evaluation = evaluate_model(model, trial.rows)
        variation = measure_row_variation(
            trial, evaluation, problem.boundary_density, is_balanced=problem.is_balanced
        )
        score, reference = map(problem.get_metric_value, (evaluation, trial.reference))
        return TrialScore(score, reference, variation)


class InferenceSearch(FormatSearch):
    """Narrows one signal after another, and lets each use part of the remaining tolerance."""

    is_learning = False
    # Potentials are last, since saturated ones would conceal the noise of the other signals.
    all_signals = ("weight", "activation", "input", "bias", "potential")

    def find_formats(self) -> SearchResult:
        assignment, tolerance = self.find_start(), self._tolerance
        for index, signal in enumerate(self.signals if assignment else ()):
            assert assignment
            bound = self._validate_assignment(assignment, tolerance).shortfall_bound
            limit = bound + (tolerance - bound) / (len(self.signals) - index)
            if signal == "weight":
                limit = max(limit, _WEIGHT_TOLERANCE_FRACTION * tolerance)
            steps = (0, 1, 2, 3, 4) if signal == "weight" else (1, 2, 0)
            length = narrow_signal(assignment, signal, self._create_test(limit), steps)
            assignment = assignment.with_word_length(signal, length)
        if assignment:
            self._validate_assignment(assignment, tolerance)
        return self._build_result(assignment)

    def _score_trials(
        self, backend: Backend, trials: TrialSeries, limit: float, *, is_test: bool = False
    ) -> CandidateScore:
        scores = self._iter_scores(backend, folds := trials.first_folds)
        limit = math.inf if is_test else limit + EPSILON
        return self._scorer.score_inference(scores, len(folds), limit)
