"""Matches the columns of new data to those that a model was trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurosim.common.errors import InputError
from neurosim.common.text import format_count, format_names
from neurosim.data.dataset import Dataset
from neurosim.data.tabular.dataset_formats import SPARSE_COLUMN_PREFIX
from neurosim.data.tabular.names import match_names
from neurosim.data.tabular.table import Table


def add_absent_features(table: Table, columns: Sequence[str] | None) -> Table:
    """Adds a column of zeros to a sparse file's table for each of `columns` that it never lists."""
    if not (table.is_sparse and table.names and columns):
        return table
    present_names = set(table.names)
    names = [n for n in columns if n.startswith(SPARSE_COLUMN_PREFIX) and n not in present_names]
    zeros = [np.zeros(len(table))] * len(names)
    return replace(table, names=(*names, *table.names), columns=(*zeros, *table.columns))


def match_table_columns(
    table: Table,
    columns: Sequence[str] | None,
    target_columns: Sequence[str] | None,
    input_count: int,
    target_positions: Sequence[int] | None,
) -> tuple[list[int], list[int]]:
    """Returns the indices in `table` of the model's input columns and of its target columns.

    Empty `target_positions` mean that the table has no targets.
    """
    column_count = len(table.columns)
    target_indices = []
    if table.names and target_columns:
        matches = match_names([*target_columns, *(columns or ())], table.names)
        if any(index is not None for index in matches[: len(target_columns)]):
            target_indices = _find_named_columns(table.name, target_columns, table.names)
    if table.names and columns:
        input_indices = _find_named_columns(table.name, columns, table.names)
        last_index = column_count - 1
        if not target_columns and last_index == input_count and last_index not in input_indices:
            target_indices = [last_index]
        return input_indices, target_indices
    target_count = len(target_columns or [0] if target_positions is None else target_positions)
    if not target_indices and column_count == input_count + target_count:
        positions = target_positions or range(input_count, column_count)
        target_indices = [index for index in positions if index < column_count]
    if column_count - len(target_indices) != input_count:
        with_target = f", or {input_count + target_count:,} columns with the target"
        raise InputError(
            f"{table.name}: has {format_count(column_count, 'column')}, but the model takes "
            f"{format_count(input_count, 'input')}{with_target if target_count else ''}"
        )
    input_indices = [index for index in range(column_count) if index not in target_indices]
    return input_indices, target_indices


def match_dataset_columns(
    dataset: Dataset,
    columns: Sequence[str] | None,
    target_columns: Sequence[str] | None,
    input_count: int,
    image_shape: tuple[int, int] | None,
) -> Dataset:
    """Reorders `dataset` and its test split to the model's columns, and checks their shape."""
    if columns and dataset.columns and tuple(columns) != dataset.columns:
        order = _find_named_columns(dataset.name, columns, dataset.columns)
        dataset = replace(dataset, inputs=dataset.inputs[:, order], columns=tuple(columns))
    target_names = dataset.target_columns
    if dataset.targets is not None and target_names and target_columns and len(target_names) > 1:
        order = _find_named_columns(dataset.name, target_columns, target_names)
        dataset = replace(
            dataset, targets=dataset.targets[:, order], target_columns=tuple(target_columns)
        )
    if dataset.inputs.shape[1] != input_count:
        raise InputError(
            f"{dataset.name}: has {format_count(dataset.inputs.shape[1], 'input')} per row, "
            f"but the model takes {input_count:,}"
        )
    if image_shape and dataset.image_shape and tuple(image_shape) != dataset.image_shape:
        raise InputError(
            f"{dataset.name}: has images of shape {dataset.image_shape}, "
            f"but the model takes {tuple(image_shape)}"
        )
    if dataset.test is None:
        return dataset
    test = match_dataset_columns(dataset.test, columns, target_columns, input_count, image_shape)
    return replace(dataset, test=test)


def _find_named_columns(
    source_name: str, required: Sequence[str], available: Sequence[str]
) -> list[int]:
    indices = match_names(required, available)
    if missing := [name for name, index in zip(required, indices, strict=True) if index is None]:
        noun = "column" if len(missing) == 1 else "columns"
        raise InputError(
            f"{source_name}: lacks the model's {noun} {format_names(missing)}; "
            f"it has {format_names(available)}"
        )
    return [index for index in indices if index is not None]
