"""The search for training formats."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import filterfalse, islice

from neurosim.backends.spec import Backend
from neurosim.studies.word_length.format_assignment import WordLengthAssignment
from neurosim.studies.word_length.result import SearchResult
from neurosim.studies.word_length.scoring import CandidateScore
from neurosim.studies.word_length.screening import Screening
from neurosim.studies.word_length.search import (
    list_starting_assignments,
    narrow_signal,
    widen_assignment,
)
from neurosim.studies.word_length.searches import EPSILON, FormatSearch
from neurosim.studies.word_length.signal_range import MIN_WIDTH, WordLength
from neurosim.studies.word_length.trials import TrialSeries

# Limits on the shortfall, as multiples of the tolerance.
_SIGNAL_LIMIT = 0.5  # for each signal but the weights, while the rest are wide
# The shortfall falls slowly near the tolerance, so noise would move a width that is located there
# by several bits. The weights are located where it is steeper, and a guard bit at least halves it.
_WEIGHT_LIMIT = 2.0
_HOPELESS_LIMIT = 8.0
_CLIPPING_CHANGE_LIMIT = 3.0  # on the changed predictions, since clipping also regularizes

_CHANGE_ROW_COUNT = 400  # the rows, summed over trials, that estimate the changed predictions
_MIN_TRIAL_COUNT_WITHOUT_MARGIN = 8  # fewer trials locate the weights too roughly for one guard bit
_TYPICAL_CLIPPING_LEVEL = 2
_MAX_CLIPPING_LEVEL = 6
# For the signals but the weights. Screening sees neither their combined noise nor a full training.
_GUARD_BIT_COUNTS = (2, 3, 4, 6, 8)


class TrainingSearch(FormatSearch):
    """Narrows each signal while the others are wide, and then widens them until they pass together.

    Training is noisy, so signals that were narrowed cumulatively would fail by chance once the
    first ones had used up the tolerance.
    """

    is_learning = True
    all_signals = ("weight", "weight_read", "activation", "input", "error", "potential", "bias")

    @property
    def training_count(self) -> int:
        return len(self._trial_scores)

    def screen_start(self, screening: Screening) -> WordLengthAssignment | None:
        """As `find_start`, but without a full training if wide formats change almost nothing."""
        start, limit = list_starting_assignments(self.signals)[0], _SIGNAL_LIMIT * self._tolerance
        changes = self._measure_changes(self._build_backend(start), screening.trials, limit)
        return start if changes <= limit else self.find_start()

    def screen_signal(
        self, start: WordLengthAssignment, signal: str, screening: Screening
    ) -> WordLength:
        """Narrows `signal`, while the others keep their word lengths in `start`."""
        trials, max_changes = screening.trials, max(self._limit, screening.noise_bound)

        def is_acceptable(assignment: WordLengthAssignment) -> bool:
            backend = self._build_backend(assignment)
            changes = self._measure_changes(backend, trials, max_changes)
            if not self._limit < changes <= max_changes:
                return changes <= self._limit
            base = self._score_trials(self._build_backend(start), trials, self._tolerance)
            limit = _SIGNAL_LIMIT * self._tolerance + max(base.shortfall, 0)
            return self._is_within(self._score_trials(backend, trials, limit), limit)

        return narrow_signal(start, signal, is_acceptable, clipping_steps=[1])

    def find_weight_range(
        self, start: WordLengthAssignment, screening: Screening
    ) -> dict[int, float]:
        """Returns the shortfall of wide weights at usable clipping levels, up to the highest.

        It is taken as 0 if few predictions change. The result is empty if the user set the weights.
        """
        if "weight" not in self.signals:
            return {}
        width, shortfalls = start.word_lengths["weight"].width, dict[int, float]()
        max_changes = max(_CLIPPING_CHANGE_LIMIT * self._limit, screening.noise_bound)

        def is_usable(level: int) -> bool:
            length = WordLength(width, level)
            backend = self._build_backend(start.with_word_length("weight", length))
            changes = self._measure_changes(backend, self._problem.validation, max_changes)
            if changes <= self._limit:
                shortfalls[level] = 0.0
            elif changes <= max_changes:
                shortfall = self._measure_weights(start, length, self._tolerance)
                if shortfall <= self._limit:
                    shortfalls[level] = shortfall
            return level in shortfalls

        level = next(filter(is_usable, range(_TYPICAL_CLIPPING_LEVEL, 0, -1)), 0)
        while _TYPICAL_CLIPPING_LEVEL <= level < _MAX_CLIPPING_LEVEL and is_usable(level + 1):
            level += 1
        return shortfalls or {0: 0.0}

    def list_weight_lengths(
        self,
        start: WordLengthAssignment,
        screening: Screening,
        range_shortfalls: Mapping[int, float],
    ) -> list[WordLength]:
        """Returns the word lengths to try for the weights, from the narrowest that may pass.

        `range_shortfalls` is the result of `find_weight_range`.
        """
        if not range_shortfalls:
            return []
        located = self._locate_weight_length(start, screening, max(range_shortfalls))
        backend = self._build_backend(start.with_word_length("weight", located))
        trials = self._problem.validation
        scores = self._iter_scores(backend, trials)
        lengths = [located] if self._scorer.has_margin(scores, len(trials), self._limit) else []
        # An extra bit goes first to the range if clipping causes much of the shortfall.
        needs_range = range_shortfalls.get(located.clipping_level, 0) > self._tolerance / 2
        for extra_bits in range(1, start.word_lengths["weight"].width - located.width):
            range_bit_counts = ((extra_bits - 1) // 2, (extra_bits + 1) // 2)
            lengths += [
                WordLength(located.width + extra_bits, max(located.clipping_level - bit_count, 0))
                for bit_count in sorted(range_bit_counts, reverse=needs_range)
            ]
        return list(dict.fromkeys(lengths))

    def combine_lengths(
        self,
        start: WordLengthAssignment,
        weight_lengths: Sequence[WordLength],
        other_lengths: Mapping[str, WordLength],
    ) -> SearchResult:
        """Returns the result for the first combination that passes on the validation rows."""
        combinations = self._iter_combinations(start, weight_lengths, other_lengths)
        has_few_trials = len(self._problem.validation) < _MIN_TRIAL_COUNT_WITHOUT_MARGIN

        def is_acceptable(assignment: WordLengthAssignment) -> bool:
            score = self._validate_assignment(assignment, self._tolerance)
            return score.shortfall + has_few_trials * score.standard_error <= self._limit

        assignment = next(filter(is_acceptable, combinations), None)
        return self._build_result(assignment or self.find_start())

    def report_failure(self) -> SearchResult:
        """Returns the result if no start passes with deterministic rounding: at most a wide one."""
        return self._build_result(self.find_start())

    def _measure_changes(self, backend: Backend, trials: TrialSeries, limit: float) -> float:
        """Returns the fraction of the reference's classes that change, or infinity for regression.

        It stops once that must exceed `limit`.
        """
        count, total = min(-(-_CHANGE_ROW_COUNT // len(trials[0].rows)), trials.quick_count), 0.0
        for score in islice(self._iter_scores(backend, trials), count):
            total += score.variation.changed_fraction
            if total > limit * count:
                break
        return total / count

    def _measure_weights(
        self, start: WordLengthAssignment, length: WordLength, limit: float
    ) -> float:
        return self._validate_assignment(start.with_word_length("weight", length), limit).shortfall

    def _locate_weight_length(
        self, start: WordLengthAssignment, screening: Screening, max_level: int
    ) -> WordLength:
        """Returns the narrowest length within `_WEIGHT_LIMIT`, at `max_level` or the one below."""
        widest = start.word_lengths["weight"]
        limit, hopeless_limit = _WEIGHT_LIMIT * self._tolerance, _HOPELESS_LIMIT * self._tolerance

        @cache
        def is_hopeless(width: int) -> bool:
            assignment = start.with_word_length("weight", WordLength(width, max_level))
            trials = screening.trials.first_folds
            scores = self._iter_scores(self._build_backend(assignment), trials)
            score = self._scorer.score_training(scores, len(trials), hopeless_limit)
            return score.shortfall > hopeless_limit

        def find_passing_length(width: int) -> WordLength | None:
            clipped, wider_range = WordLength(width, max_level), WordLength(width, max_level - 1)
            shortfalls = {clipped: self._measure_weights(start, clipped, limit)}
            # `wider_range` has the resolution of the previous width.
            has_resolution = width == MIN_WIDTH or not is_hopeless(width - 1)
            if max_level and has_resolution and shortfalls[clipped] > self._limit:
                shortfalls[wider_range] = self._measure_weights(start, wider_range, limit)
            best = min(shortfalls, key=shortfalls.__getitem__)
            return best if shortfalls[best] <= limit + EPSILON else None

        widths = range(MIN_WIDTH, widest.width)
        first_width = next(filterfalse(is_hopeless, widths), widest.width)
        lengths = map(find_passing_length, range(first_width, widest.width))
        located = next(filter(None, lengths), widest)
        # A short training can fail where a full one passes.
        while located.width > MIN_WIDTH and (narrower := find_passing_length(located.width - 1)):
            located = narrower
        return located

    def _iter_combinations(
        self,
        start: WordLengthAssignment,
        weight_lengths: Sequence[WordLength],
        other_lengths: Mapping[str, WordLength],
    ) -> Iterator[WordLengthAssignment]:
        """Yields ever wider assignments. `weight_lengths` is empty if the user set the weights."""

        def build_assignment(
            guard_bit_count: int, weight: WordLength | None
        ) -> WordLengthAssignment:
            others = widen_assignment(replace(start, word_lengths=other_lengths), guard_bit_count)
            weights = {"weight": weight} if weight else {}
            return replace(start, word_lengths={**weights, **others.word_lengths})

        yield build_assignment(_GUARD_BIT_COUNTS[0], next(iter(weight_lengths), None))
        # Either the weights or the other signals are too narrow. Wide weights tell which.
        base_shortfall = max(self._validate_assignment(start, self._tolerance).shortfall, 0)
        limit, trials = (base_shortfall + self._tolerance) / 2, self._problem.validation
        for guard_bit_count in _GUARD_BIT_COUNTS:
            wide_weights = build_assignment(guard_bit_count, start.word_lengths.get("weight"))
            changes = self._measure_changes(self._build_backend(wide_weights), trials, limit)
            if changes <= limit or self._create_test(limit)(wide_weights):
                break
        for weight in weight_lengths:
            yield build_assignment(
                guard_bit_count + (weight.width - weight_lengths[0].width) // 2, weight
            )
        yield from (wide_weights, start)

    def _score_trials(
        self, backend: Backend, trials: TrialSeries, limit: float, *, is_test: bool = False
    ) -> CandidateScore:
        scores = self._iter_scores(backend, trials)
        return self._scorer.score_training(scores, len(trials), limit + EPSILON, is_test=is_test)
