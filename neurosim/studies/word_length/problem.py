"""The data of a word-length search: separate screening, validation and test trials."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np

from neurosim.backends.statistics import SignalStatistics
from neurosim.common.errors import InputError
from neurosim.data import DataLike
from neurosim.inference.evaluation import Evaluation, Score, evaluate_model
from neurosim.model.data_loading import load_labelled_data
from neurosim.model.model import Model
from neurosim.model.options import parse_options
from neurosim.preprocessing.splitting import RowSelection, is_exhaustive_table, select_all_rows
from neurosim.rules import Rule
from neurosim.studies.word_length.format_assignment import FormatSelector
from neurosim.studies.word_length.sampling_error import measure_boundary_density
from neurosim.studies.word_length.scoring import Scorer
from neurosim.studies.word_length.trials import (
    FLOAT_BACKEND,
    FOLD_COUNT,
    SearchTrial,
    TrialSeries,
    create_folds,
    train_reference_trial,
)
from neurosim.training.diagnostics.records import Finding
from neurosim.training.holdout import compute_data_digests, get_trained_digests
from neurosim.training.run import create_setup, run_training
from neurosim.training.setup import TrainingSetup, replace_options

log = logging.getLogger("neurosim")

# By default, cross-validation repeats until it has scored this many rows in total, so that one
# percentage point of accuracy is many rows.
_TARGET_VALIDATION_ROW_COUNT = 1400
_MAX_REPEAT_COUNT = 4
# A short training is cheap, and ends at a noisy point, so it may be repeated more often.
_SHORT_TRAINING_ROW_COUNT = 20_000  # summed over all epochs
_SHORT_TRAINING_SEED_FACTOR = 8
# Screening divides the epochs by one of these.
_SCREENING_DIVISORS = (16, 4)
_MIN_SCREENING_ROW_COUNT = 5000  # summed over all epochs; below it, a run's setup takes longer
_DOMINANT_CLASS_FRACTION = 0.9


@dataclass(frozen=True, eq=False)
class SearchProblem:
    """The references that candidate formats are scored against."""

    model: Model  # the user's model, or the result of `train` on float with the same options
    rows: RowSelection  # the rows available to the search
    validation: TrialSeries
    test: TrialSeries
    is_balanced: bool  # whether balanced accuracy replaces accuracy
    setup: TrainingSetup | None = None  # None if the user supplied a trained model
    findings: tuple[Finding, ...] = ()  # from training `model`
    # By rising epochs: the validation trials shortened, and those again with another row order.
    # Both are scored on all of `rows`.
    screening: tuple[tuple[TrialSeries, TrialSeries], ...] = ()
    boundary_density: float = 0.0  # that of unseen rows, if the validation rows are trained rows

    @property
    def has_held_out_test_rows(self) -> bool:
        test_rows = self.test[0].rows
        return test_rows.data is not self.rows.data or test_rows.rows[0] not in self.rows.rows

    @cached_property
    def is_truth_table(self) -> bool:
        """Whether `rows` enumerate all cases of a classification, so that they are no sample."""
        data, indices = self.rows.data, self.rows.rows
        return self.model.encoder.task.kind == "classify" and is_exhaustive_table(
            data.inputs[indices], compute_data_digests(self.model, data)[indices], min_copy_count=1
        )

    @property
    def reference_training_count(self) -> int:
        series = (self.validation, self.test, *chain(*self.screening))
        return 1 + sum(each.created_count for each in series) if self.setup else 0

    def get_metric_value(self, evaluation: Evaluation) -> float:
        score = evaluation.score
        assert score is not None
        if self.is_balanced and score.balanced_accuracy is not None:
            return score.balanced_accuracy
        value = score.mse if score.accuracy is None else score.accuracy
        assert value is not None
        return value

    def create_scorer(self, tolerance: float) -> Scorer:
        folds = self.validation.first_folds
        is_classification = self.model.encoder.task.kind == "classify"
        trials = islice(self.validation, self.validation.quick_count)
        references = np.array([self.get_metric_value(trial.reference) for trial in trials])
        # A shortfall is the difference of two scores.
        deviation = math.sqrt(2 * references.var()) / (
            1 if is_classification else references.mean() or 1
        )
        row_count = min(sum(len(trial.rows) for trial in folds), len(self.test[0].rows))
        return Scorer(
            is_classification,
            tolerance,
            seed_deviation=max(float(deviation), 1 / len(folds[0].rows)),
            sample_size=None if self.is_truth_table else row_count,
        )

    def create_format_selector(self, *, learning: bool, outputs_class: bool) -> FormatSelector:
        selector = FormatSelector(
            self.model, self.rows, learning=learning, outputs_class=outputs_class
        )
        for statistics in self._inference_statistics.values():
            selector.include_statistics(statistics)
        if learning and self.setup:
            selector.include_weights([self.setup.specified_network], are_trained=False)
            for trial in self.validation.first_folds:
                selector.include_statistics(trial.statistics)
        else:
            networks = (model.network for model in self._inference_statistics)
            selector.include_weights(networks, are_trained=True)
        return selector

    @cached_property
    def _inference_statistics(self) -> dict[Model, list[SignalStatistics]]:
        models = [self.model, *(trial.model for trial in self.validation.first_folds)]
        return {each: evaluate_model(each, self.rows).statistics for each in dict.fromkeys(models)}


def create_training_problem(
    data: DataLike, test: DataLike | None, seed_count: int | None, options: dict[str, Any]
) -> SearchProblem:
    """Trains the float references. Successive seeds validate on successive folds."""
    _, rule = parse_options({"rule": options.get("rule")})
    _check_supervised(rule)
    if "resume" in options:
        raise InputError("bits does not accept --resume: for a trained model, run bits MODEL DATA")
    setup = create_setup(data, test=test, **options)
    reference = run_training(setup, FLOAT_BACKEND, study=True)
    initial_model = setup.initial_model
    epoch_count = initial_model.options.epochs or 0

    def reseed_setup(seed_offset: int) -> TrainingSetup:
        """Only the seed and the initial network change: not the defaults, scaling or split."""
        seed = (initial_model.options.seed + seed_offset) % 2**32
        rate = initial_model.options.rate  # stated, since selecting it again would take time
        overrides: dict[str, Any] = {"rate": rate, "epochs": epoch_count, "seed": seed}
        network = create_setup(setup.train.data, **(options | overrides)).initial_model.network
        model = replace(initial_model, network=network)
        return replace_options(replace(setup, initial_model=model), seed=seed)

    repeat_count = math.ceil(_TARGET_VALIDATION_ROW_COUNT / len(setup.train))
    count = FOLD_COUNT * min(repeat_count, _MAX_REPEAT_COUNT)
    if len(setup.train) * epoch_count <= _SHORT_TRAINING_ROW_COUNT:
        count *= _SHORT_TRAINING_SEED_FACTOR
    count = seed_count or count
    get_folds = cache(partial(create_folds, initial_model, setup.train, FOLD_COUNT))

    @cache
    def get_fold_setup(index: int) -> TrainingSetup:
        train_rows, validation_rows = get_folds(index // FOLD_COUNT)[index % FOLD_COUNT]
        return replace(reseed_setup(1 + index), train=train_rows, test=validation_rows)

    def create_screening_series(divisor: int, row_offset: int) -> TrialSeries:
        def create_trial(index: int) -> SearchTrial:
            shortened = _shorten_training(get_fold_setup(index), divisor)
            rows = replace(shortened.train, rows=np.roll(shortened.train.rows, row_offset))
            return train_reference_trial(replace(shortened, train=rows, test=setup.train))

        return TrialSeries(count, create_trial)

    validation = TrialSeries(count, lambda index: train_reference_trial(get_fold_setup(index)))
    max_divisor = len(setup.train) * epoch_count // _MIN_SCREENING_ROW_COUNT
    return SearchProblem(
        reference.model,
        setup.train,
        validation,
        TrialSeries(count, lambda index: train_reference_trial(reseed_setup(1 + count + index))),
        screening=tuple(
            (create_screening_series(divisor, 0), create_screening_series(divisor, 1))
            for divisor in (*_SCREENING_DIVISORS, 1)
            if divisor <= max(min(max_divisor, epoch_count), 1)
        ),
        is_balanced=_has_dominant_class(reference.train),
        setup=setup,
        findings=reference.findings,
    )


def create_inference_problem(
    model: Model, data: DataLike, test: DataLike | None, options: dict[str, Any]
) -> SearchProblem:
    """Scores a trained model on its own backend. It was not trained on the test rows.

    Without test data, they are such rows of `data`, or half of those if they are the majority.
    """
    _check_supervised(model.rule)
    if options:
        flag = "--" + next(iter(options)).replace("_", "-")
        raise InputError(
            f"{flag} is for training, and the model is already trained: remove {flag} or MODEL"
        )
    rows = _load_labelled_rows(model, data)
    trained_digests = get_trained_digests(model, rows.data)
    if trained_digests is None:
        log.warning(
            "the model's file does not list its training rows: the test score is valid only if "
            "the model was trained on none of the test rows"
        )
    test_data = rows.data.test if test is None else test
    candidates = rows if test_data is None else _load_labelled_rows(model, test_data)
    digests = compute_data_digests(model, candidates.data)
    test_rows = candidates.exclude_rows(
        np.isin(digests, digests[:0] if trained_digests is None else trained_digests)
    )
    if not len(test_rows):
        test_rows = rows
    elif test_data is None:
        if 2 * len(test_rows) > len(rows):
            test_rows = create_folds(model, test_rows, 2)[0][1]
        if len(test_rows) < len(rows):
            rows = replace(rows, rows=np.setdiff1d(rows.rows, test_rows.rows))
    problem = create_model_problem(model, model, rows, test_rows)
    if test_data is None and trained_digests is not None and model.encoder.task.kind == "classify":
        density = measure_boundary_density(model, problem.test[0].reference.potentials)
        return replace(problem, boundary_density=density)
    return problem


def create_model_problem(
    model: Model, reference_model: Model, rows: RowSelection, test_rows: RowSelection
) -> SearchProblem:
    """Returns the problem of quantizing `model`, so that it scores as `reference_model` does."""

    def create_series(selection: RowSelection) -> TrialSeries:
        trial = SearchTrial(model, selection, evaluate_model(reference_model, selection))
        return TrialSeries(1, lambda _: trial)

    validation = create_series(rows)
    score = validation[0].reference.score
    assert score is not None
    return SearchProblem(
        model, rows, validation, create_series(test_rows), _has_dominant_class(score)
    )


def _shorten_training(setup: TrainingSetup, divisor: int) -> TrainingSetup:
    """Divides the epochs and the schedule's length by `divisor`, rounding up."""
    options = setup.initial_model.options
    lengths = {"epochs": options.epochs, "schedule_epochs": options.schedule_epochs}
    return replace_options(
        setup, **{key: math.ceil(length / divisor) for key, length in lengths.items() if length}
    )


def _has_dominant_class(score: Score) -> bool:
    """Returns whether accuracy would conceal a format that misses the smaller classes."""
    return score.is_imbalanced and (score.majority_accuracy or 0) >= _DOMINANT_CLASS_FRACTION


def _load_labelled_rows(model: Model, data: DataLike) -> RowSelection:
    return select_all_rows(load_labelled_data(model, data))


def _check_supervised(rule: Rule) -> None:
    if not rule.supervised:
        raise InputError(
            f"bits needs a rule with targets, but {rule.title} is unsupervised: "
            "try sweep, with --vary bits=4..16"
        )
