"""Selection of a model's training and test rows, such that no trained row is a test row."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from neurosim.common.array_fields import FloatArray
from neurosim.data import DataLike, Dataset
from neurosim.model.data_loading import load_labelled_data
from neurosim.model.model import Model
from neurosim.preprocessing.row_scan import RowDigests, compute_column_range, scan_rows
from neurosim.preprocessing.row_summary import RowSummary, find_known_digests
from neurosim.preprocessing.scaling import fit_column_scaling
from neurosim.preprocessing.splitting import (
    RowSelection,
    count_holdout_rows,
    is_exhaustive_table,
    select_all_rows,
    split_distinct_rows,
    split_rows,
)

log = logging.getLogger("neurosim")

_NO_DIGESTS = np.zeros(0, np.uint64)


def split_dataset(
    model: Model, data: Dataset, test: DataLike | None
) -> tuple[RowSelection, RowSelection | None]:
    """Returns the training and test rows. The latter are `test`, the holdout or `data.test`."""
    rows, fraction = select_all_rows(data), model.options.holdout or 0.0
    test_data = data.test if test is None else load_labelled_data(model, test)
    if not fraction and test_data is None:
        return rows, None
    digests = compute_data_digests(model, data)
    trained_digests = get_trained_digests(model, data)
    if trained_digests is None and test is None and fraction:
        log.warning(
            f"no test score: the model's file does not list its training rows, and {data.name} "
            "differs from its training data; pass unseen rows with --test"
        )
        return _split_by_position(model, rows, fraction, "holdout")[0], None
    trained_digests = _NO_DIGESTS if trained_digests is None else trained_digests
    train_rows, test_rows = _split_rows(model, rows, fraction, "holdout", digests, trained_digests)
    trained_digests = np.concatenate([trained_digests, digests[train_rows.rows]])
    if test_data is not None and (test is not None or not fraction):
        test_rows, test_digests = select_all_rows(test_data), compute_data_digests(model, test_data)
        allows_copies = is_exhaustive_table(data.inputs, digests, min_copy_count=1)
    else:
        test_digests = digests[test_rows.rows]
        allows_copies = is_exhaustive_table(data.inputs, digests)
    is_trained = find_known_digests(test_digests, trained_digests)
    if allows_copies:
        return train_rows, replace(test_rows, trained_count=int(is_trained.sum()))
    if is_trained.all():
        log.warning(f"no test score: the model is trained on every row of {test_rows.data.name}")
        return train_rows, None
    return train_rows, test_rows.exclude_rows(is_trained)


def split_selection(
    model: Model, rows: RowSelection, fraction: float, stream_name: str
) -> tuple[RowSelection, RowSelection]:
    """Holds out `fraction` of `rows`, none of them a copy of a row that remains for training.

    The result does not depend on the rows that `model` has already been trained on.
    """
    digests = compute_data_digests(model, rows.data)
    train_rows, holdout_rows = _split_rows(model, rows, fraction, stream_name, digests, _NO_DIGESTS)
    is_copy = find_known_digests(digests[holdout_rows.rows], digests[train_rows.rows])
    if is_exhaustive_table(rows.data.inputs, digests):
        return train_rows, holdout_rows
    return train_rows, holdout_rows.exclude_rows(is_copy)


def record_trained_rows(model: Model, rows: RowSelection) -> Model:
    """Returns `model` with `rows` added to `trained_rows`, unless its earlier rows are unknown."""
    if _has_unrecorded_training(model):
        return model
    summary = RowSummary(*_scan_selection(model, rows))
    previous = model.trained_rows
    return replace(model, trained_rows=previous.merge_summary(summary) if previous else summary)


def compute_data_digests(model: Model, data: Dataset) -> RowDigests:
    """Returns a digest of each row's inputs and targets and, in a sequence, of all earlier rows."""
    return _scan_selection(model, select_all_rows(data))[0]


def _scan_selection(model: Model, selection: RowSelection) -> tuple[RowDigests, FloatArray]:
    """Returns `compute_data_digests` of the selected rows, and the range of their inputs."""
    data, rows, task = selection.data, selection.rows, model.encoder.task
    if model.options.sequence and not selection.is_prefix:
        input_range = compute_column_range(data.inputs, rows)
        return compute_data_digests(model, data)[rows], input_range
    digests, input_range = scan_rows(data.inputs, rows, "inputs")
    if data.targets is not None and model.rule.supervised:
        encode = task.get_class_indices if task.kind == "classify" else task.encode_targets
        digests += scan_rows(encode(data.targets), rows, "targets")[0]
    if model.options.sequence:
        digests |= np.uint64(1)
        digests *= np.arange(1, 2 * len(rows), 2, dtype=np.uint64)
        np.cumsum(digests, out=digests)
    return digests, input_range


def get_trained_digests(model: Model, data: Dataset) -> RowDigests | None:
    """Returns the digests of the rows that `model` was trained on, or None if they are unknown.

    A file of format version 1 has no digests. Its split is repeated on `data`, and accepted if it
    reproduces the model's row count and input scaling.
    """
    if not _has_unrecorded_training(model):
        return model.trained_rows.digests if model.trained_rows else _NO_DIGESTS
    fraction, scaling = model.options.holdout or 0.0, model.encoder.inputs
    rows = _split_by_position(model, select_all_rows(data), fraction, "holdout")[0].rows
    if model.progress.rows != model.progress.epochs * len(rows):
        return None
    if model.options.scale == "columns":
        refitted = fit_column_scaling(data.inputs, rows)
        if np.any(refitted.offset != scaling.offset) or np.any(refitted.gain != scaling.gain):
            return None
    return compute_data_digests(model, data)[rows]


def _has_unrecorded_training(model: Model) -> bool:
    return model.trained_rows is None and model.progress.rows > 0


def _split_rows(
    model: Model,
    rows: RowSelection,
    fraction: float,
    stream_name: str,
    digests: RowDigests,
    trained_digests: RowDigests,
) -> tuple[RowSelection, RowSelection]:
    """Splits by position, or by distinct rows if over a quarter of that holdout would be trained.

    A model whose training rows are unrecorded keeps the split that it was trained with.
    """
    train_rows, holdout_rows = _split_by_position(model, rows, fraction, stream_name)
    if model.options.sequence or _has_unrecorded_training(model) or not fraction:
        return train_rows, holdout_rows
    all_trained_digests = np.concatenate([trained_digests, digests[train_rows.rows]])
    trained_ratio = find_known_digests(digests[holdout_rows.rows], all_trained_digests).mean()
    if trained_ratio <= 0.25 or is_exhaustive_table(rows.data.inputs, digests):
        return train_rows, holdout_rows
    is_holdout = split_distinct_rows(
        digests[rows.rows],
        trained_digests,
        fraction,
        model.options.seed,
        _get_strata(model, rows),
        stream_name,
    )
    return replace(rows, rows=rows.rows[~is_holdout]), replace(rows, rows=rows.rows[is_holdout])


def _split_by_position(
    model: Model, rows: RowSelection, fraction: float, stream_name: str
) -> tuple[RowSelection, RowSelection]:
    if model.options.sequence:
        train_count = len(rows) - count_holdout_rows(len(rows), fraction)
        train_indices, holdout_indices = np.split(np.arange(len(rows)), [train_count])
    else:
        train_indices, holdout_indices = split_rows(
            len(rows), fraction, model.options.seed, _get_strata(model, rows), stream_name
        )
    return (
        replace(rows, rows=rows.rows[train_indices]),
        replace(rows, rows=rows.rows[holdout_indices]),
    )


def _get_strata(model: Model, rows: RowSelection) -> NDArray[np.int64] | None:
    task, targets = model.encoder.task, rows.data.targets
    if task.kind != "classify" or targets is None:
        return None
    return task.get_class_indices(targets[rows.rows])[:, 0]
