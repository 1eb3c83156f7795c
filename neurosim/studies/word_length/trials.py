"""Trials: reference models with the rows that they are scored on, and the folds of those rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from threading import Lock

import numpy as np

from neurosim.backends.rng import draw_permutations
from neurosim.backends.spec import Backend, parse_backend
from neurosim.backends.statistics import SignalStatistics
from neurosim.inference.evaluation import Evaluation, evaluate_model
from neurosim.model.model import Model
from neurosim.preprocessing.splitting import MIN_ROWS_FOR_HOLDOUT, RowSelection, is_exhaustive_table
from neurosim.training.epoch_driver import train_unchecked
from neurosim.training.holdout import compute_data_digests
from neurosim.training.setup import TrainingSetup

FLOAT_BACKEND = parse_backend("float")
FOLD_COUNT = 4  # this many consecutive trials validate on every row once


@dataclass(frozen=True, eq=False)
class SearchTrial:
    """A trained model, the rows that it is scored on, and the result to match on them."""

    model: Model
    rows: RowSelection
    reference: Evaluation
    setup: TrainingSetup | None = None  # None if the training cannot be repeated
    statistics: Sequence[SignalStatistics] = ()  # collected during the training

    def build_model(
        self,
        backend: Backend,
        *,
        learning: bool,
        progress: Callable[[float], None] = lambda _: None,
    ) -> Model:
        """Retrains on `backend` if `learning`; otherwise moves the trained weights to `backend`."""
        if learning and self.setup:
            return train_unchecked(self.setup, backend, progress)[0]
        return replace(self.model, backend=backend, state={})


class TrialSeries:
    """`length` trials, each created on first use, since most searches need only the first few."""

    def __init__(self, length: int, create_trial: Callable[[int], SearchTrial]) -> None:
        self._length, self._create_trial = length, create_trial
        self._trials: dict[int, SearchTrial] = {}
        self._locks = [Lock() for _ in range(length)]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> SearchTrial:
        index = range(self._length)[index]
        with self._locks[index]:
            if index not in self._trials:
                self._trials[index] = self._create_trial(index)
            return self._trials[index]

    def __iter__(self) -> Iterator[SearchTrial]:
        return (self[index] for index in range(self._length))

    @property
    def created_count(self) -> int:
        return len(self._trials)

    @property
    def quick_count(self) -> int:
        """The number of trials for a rough estimate."""
        return min(max(self._length // 8, FOLD_COUNT), self._length)

    @property
    def first_folds(self) -> list[SearchTrial]:
        """The trials that validate on every row once."""
        return [self[index] for index in range(min(self._length, FOLD_COUNT))]


def train_reference_trial(setup: TrainingSetup) -> SearchTrial:
    model, driver = train_unchecked(setup, FLOAT_BACKEND)
    rows, statistics = setup.test or setup.train, driver.compiled_network.get_statistics()
    return SearchTrial(model, rows, evaluate_model(model, rows), setup, statistics)


def create_folds(
    model: Model, rows: RowSelection, fold_count: int, repeat_index: int = 0
) -> list[tuple[RowSelection, RowSelection]]:
    """Returns (training rows, validation rows) for each fold of a stratified k-fold split.

    Each `repeat_index` gives another split. A very small table enumerates its cases, as a truth
    table does, so it is not split. A sequence always validates on its last `1 / fold_count`. Copies
    of a row are in the same fold.
    """
    if len(rows) < MIN_ROWS_FOR_HOLDOUT:
        return [(rows, rows)] * fold_count
    targets, task = rows.data.targets, model.encoder.task
    digests = compute_data_digests(model, rows.data)
    if is_exhaustive_table(rows.data.inputs[rows.rows], digests[rows.rows], min_copy_count=1):
        digests = np.arange(len(digests), dtype=np.uint64)
    distinct_rows = rows.rows[np.sort(np.unique(digests[rows.rows], return_index=True)[1])]
    repeats = range(repeat_index, repeat_index + 1)
    order = draw_permutations(model.options.seed, "validation", repeats, len(distinct_rows))[0]
    if task.kind == "classify" and targets is not None:
        class_indices = task.get_class_indices(targets[distinct_rows])[order, 0]
        order = order[np.argsort(class_indices, kind="stable")]
    tail = slice(len(rows) - len(rows) // fold_count, None)
    folds = []
    for fold in range(fold_count):
        fold_rows = distinct_rows[tail if model.options.sequence else order[fold::fold_count]]
        mask = np.isin(digests[rows.rows], digests[fold_rows])
        folds.append((replace(rows, rows=rows.rows[~mask]), replace(rows, rows=rows.rows[mask])))
    return folds
