"""Infers the learning task, and converts between target labels and output neuron values."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.text import format_count, quote_text
from neurosim.data import Dataset
from neurosim.data.tabular.cells import is_number

# Plain aliases, not `type` statements: pydantic and the CLI inspect them at run time.
TaskKind = Literal["classify", "regress"]
Label = bool | int | float | str

MAX_INFERRED_CLASS_COUNT = 20
# The most classes that may have about one row each: without --task classify, and with it.
MAX_INFERRED_PROTOTYPE_COUNT, _MAX_PROTOTYPE_COUNT = 10, 1000
_PREFILTER_ROW_COUNT = 64  # the first rows decide most tests of a long column
_MAX_TABULATED_LABEL = 2**16


class Task(BaseModel):
    """What a network learns. The field names are keys in model files.

    Attributes:
        kind: Classification, regression or unsupervised learning.
        columns: The number of target columns.
        labels: The class labels of each target column, in output order.
        neurons: The number of output neurons.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal[TaskKind, "unsupervised"]
    columns: int = 1
    labels: tuple[tuple[Label, ...], ...] = ()
    neurons: int = 1

    def __str__(self) -> str:
        if self.kind == "unsupervised":
            return self.kind
        if self.kind == "regress":
            return "regress" + (f", {self.columns} targets" if self.columns > 1 else "")
        if self.columns > 1:
            return f"classify, {self.columns} yes-or-no targets"
        return f"classify, {len(self.labels[0])} classes"

    @property
    def is_one_hot(self) -> bool:
        """Whether there is one output neuron per class, not one per binary target column."""
        return self.kind == "classify" and self.neurons > self.columns

    def get_class_indices(self, targets: NDArray[Any]) -> NDArray[np.int64]:
        """Returns each target's index in its column's labels, or -1 for an unknown label."""
        class_indices = np.empty(targets.shape, np.int64)
        for position, (labels, column) in enumerate(zip(self.labels, targets.T, strict=True)):
            indices: dict[Label, int] = {str(label): index for index, label in enumerate(labels)}
            indices |= {label: index for index, label in enumerate(labels)}
            # The text label "1.50" is parsed as a number if its column has no other text.
            numeric_indices = {_parse_label(label): index for index, label in enumerate(labels)}
            uniques = _find_distinct_labels(column)
            unique_indices = [
                indices.get(label, indices.get(str(label), numeric_indices.get(label, -1)))
                for label in uniques.tolist()
            ]
            if _are_small_naturals(uniques):
                lookup_table = np.zeros(uniques[-1] + 1, np.int64)
                lookup_table[uniques] = unique_indices
                class_indices[:, position] = lookup_table[column]
            else:
                class_indices[:, position] = np.take(unique_indices, uniques.searchsorted(column))
        return class_indices

    def encode_targets(self, targets: NDArray[Any]) -> NDArray[Any]:
        """Returns one column per output neuron: regression values, or 0/1 class indicators."""
        if self.kind == "regress":
            return _convert_regression_targets(targets)
        class_indices = self.get_class_indices(targets)
        if not self.is_one_hot:
            return np.asarray(class_indices == 1).view(np.uint8)
        indicators = np.zeros((len(targets), self.neurons), np.uint8)
        indicators[np.arange(len(targets)), class_indices[:, 0]] = class_indices[:, 0] >= 0
        return indicators

    def get_labels(self, class_indices: NDArray[np.int64]) -> NDArray[Any]:
        """Inverts `get_class_indices`."""
        if self.columns == 1:
            return np.array(self.labels[0])[class_indices]
        columns = [
            np.array(labels)[indices]
            for labels, indices in zip(self.labels, class_indices.T, strict=True)
        ]
        return np.stack(columns, axis=1)


UNSUPERVISED_TASK = Task(kind="unsupervised", columns=0)


def infer_task(data: Dataset, requested_kind: TaskKind | None, output_count: int | None) -> Task:
    """Infers the task from the targets of `data`.

    Args:
        data: The training data.
        requested_kind: The user's `--task`, which overrides the inferred kind.
        output_count: The number of output neurons, if the network is already defined.

    Raises:
        InputError: If the targets are missing or ambiguous, or do not fit `output_count`.
    """
    if data.targets is None:
        raise InputError(f"{data.name} has no target column to learn from")
    kind = requested_kind or data.task or _infer_task_kind(data.name, data.targets)
    column_count = data.targets.shape[1]
    if kind == "classify":
        _reject_unique_labels(
            data.name, data.targets, is_inferred=not (requested_kind or data.task)
        )
    labels = _collect_labels(data.name, data.targets) if kind == "classify" else ()
    if kind == "regress":
        _convert_regression_targets(data.targets, data.name)  # rejects text targets
    class_count = len(labels[0]) if labels and column_count == 1 else 0
    default_count = class_count if class_count > 2 else column_count
    if output_count is not None and output_count not in (default_count, class_count):
        actual = (
            f"{class_count} classes" if class_count else format_count(column_count, "target column")
        )
        may_be_regression = class_count and not requested_kind
        hint = "; pass --task regress if the targets are numbers" if may_be_regression else ""
        raise InputError(
            f"the network has {format_count(output_count, 'output')}, "
            f"but {data.name} has {actual}{hint}"
        )
    return Task(
        kind=kind, columns=column_count, labels=labels, neurons=output_count or default_count
    )


def _infer_task_kind(name: str, targets: NDArray[Any]) -> TaskKind:
    if targets.dtype.kind in "Ub":
        return "classify"
    parts = (targets[:_PREFILTER_ROW_COUNT], targets)
    if targets.dtype.kind == "f" and any((part != np.rint(part)).any() for part in parts):
        return "regress"
    unique_count = max(len(_find_distinct_labels(column)) for column in targets.T)
    # One prototype per class, such as the ten digits, is numbered from 0 or 1.
    is_class_numbering = targets.min() >= 0 and targets.max() <= min(
        unique_count, MAX_INFERRED_CLASS_COUNT
    )
    if _are_nearly_unique(unique_count, len(targets)) and not is_class_numbering:
        return "regress"
    if unique_count > MAX_INFERRED_CLASS_COUNT:
        raise InputError(
            f"{name}: the target has {unique_count} distinct integers, which could be classes "
            "or quantities: pass --task classify or --task regress"
        )
    return "regress" if targets.shape[1] > 1 and unique_count > 2 else "classify"


def _are_nearly_unique(unique_count: int, row_count: int) -> bool:
    return unique_count > max(2, 0.75 * row_count)


def _reject_unique_labels(name: str, targets: NDArray[Any], *, is_inferred: bool) -> None:
    """A class per row cannot generalize, and needs memory quadratic in the row count."""
    unique_count = len(_find_distinct_labels(targets[:, 0]))
    max_count = MAX_INFERRED_PROTOTYPE_COUNT if is_inferred else _MAX_PROTOTYPE_COUNT
    is_limited = targets.dtype.kind == "U" or not is_inferred
    if is_limited and unique_count > max_count and _are_nearly_unique(unique_count, len(targets)):
        hint = "" if unique_count > _MAX_PROTOTYPE_COUNT else ", or pass --task classify"
        raise InputError(
            f"{name}: the target has {unique_count:,} different values in {len(targets):,} rows, "
            f"such as {quote_text(targets[0, 0])}, so they are not classes; "
            f"choose another column with --target{hint}"
        )


def _collect_labels(name: str, targets: NDArray[Any]) -> tuple[tuple[Label, ...], ...]:
    """Returns each column's sorted labels. Columns with two labels between them share both."""
    labels_by_column = [_find_distinct_labels(column) for column in targets.T]
    column_count = len(labels_by_column)
    if column_count > 1 and len(all_labels := np.unique(np.concatenate(labels_by_column))) == 2:
        labels_by_column = [all_labels] * column_count
    for labels in labels_by_column:
        if len(labels) == 1:
            raise InputError(
                f"{name}: every row has the target {labels[0].item()!r}, but classification needs "
                "at least two classes; choose another column with --target"
            )
        if len(labels) > 2 and column_count > 1:
            raise InputError(
                f"{name}: with several target columns, each has one neuron and must have two "
                f"classes, but one has {len(labels)}"
            )
    return tuple(tuple(labels.tolist()) for labels in labels_by_column)


def _find_distinct_labels(column: NDArray[Any]) -> NDArray[Any]:
    """Returns `np.unique(column)`. Counting is several times faster, where it applies."""
    if _are_small_naturals(column):
        return np.flatnonzero(np.bincount(column))
    return np.unique(column)


def _are_small_naturals(labels: NDArray[Any]) -> bool:
    """Returns whether `labels` can index a table. As uint64, a negative label is too large."""
    if labels.dtype != np.int64 or not len(labels):
        return False
    return bool(labels.view(np.uint64).max() <= _MAX_TABULATED_LABEL)


def _parse_label(label: Label) -> Label:
    """Returns `label` as a float if it parses as one, and otherwise unchanged."""
    try:
        return float(label)
    except ValueError:
        return label


def _convert_regression_targets(targets: NDArray[Any], name: str = "the data") -> FloatArray:
    if targets.dtype.kind == "U":
        text_indices = (index for index, cell in np.ndenumerate(targets) if not is_number(cell))
        row, column = next(text_indices, (0, 0))
        raise InputError(
            f"{name}: regression needs numbers as targets, but data row {row + 1} has the text "
            f"{quote_text(str(targets[row, column]))}"
        )
    return np.asarray(targets, np.float64)
