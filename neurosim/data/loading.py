"""The entry points that load any supported data source as a `Dataset`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurosim.common.errors import InputError
from neurosim.common.text import format_count, quote_text
from neurosim.data.column_matching import (
    add_absent_features,
    match_dataset_columns,
    match_table_columns,
)
from neurosim.data.dataset import Dataset
from neurosim.data.examples import Examples, divide_table
from neurosim.data.in_memory import (
    convert_labels_to_positions,
    convert_series_to_record,
    convert_to_table,
)
from neurosim.data.sources import IN_MEMORY_NAME, Source, is_table_file, read_source
from neurosim.data.tabular.column_types import is_empty_column
from neurosim.data.tabular.dialect import DETECTED_DIALECT, Dialect
from neurosim.data.tabular.reader import read_table_file
from neurosim.data.tabular.table import Table

type DataLike = Dataset | Examples | Table | str | os.PathLike[str] | tuple[Any, Any] | ArrayLike


def load(
    data: DataLike,
    *,
    target: Sequence[str] = (),
    labelled: bool = True,
    levels: tuple[int, int] = (0, 1),
    image_size: tuple[int, int] | None = None,
    codes: bool = False,
) -> Dataset:
    """Loads a data set whose inputs are all numbers, with every row and column.

    Args:
        data: A built-in name, a file or directory path, a DataFrame, an array, or an
            (inputs, targets) tuple.
        target: The target columns of a table or array. Without a header, these are positions:
            "1" is the first column and "-1" the last.
        labelled: Whether targets are required. If so, `target` defaults to the last column.
        levels: The values of false and true in a built-in logic gate.
        image_size: The (height, width) to which image files are resized.
        codes: Require every number to be an integer code, in decimal or hexadecimal.

    Returns:
        The data set. C-contiguous uint8, float32 or float64 inputs are not copied.

    Raises:
        InputError: If the source is unreadable, malformed, over a size limit, or lacks targets.
    """
    source = read_examples(
        data, target=target, labelled=labelled, levels=levels, image_size=image_size, codes=codes
    )
    dataset = source.to_dataset() if isinstance(source, Examples) else source
    if codes:
        _check_integer_codes(dataset)
    return dataset


def read_examples(
    data: DataLike,
    *,
    target: Sequence[str],
    labelled: bool,
    levels: tuple[int, int],
    image_size: tuple[int, int] | None,
    codes: bool = False,
    dialect: Dialect = DETECTED_DIALECT,
) -> Examples | Dataset:
    """Reads `data` as `load` does, but leaves the cells of a table unconverted."""
    target = [target] if isinstance(target, str) else [str(column) for column in target]
    target = convert_labels_to_positions(data, target)
    source = read_source(data, levels, image_size, codes, dialect)
    if isinstance(source, np.ndarray):
        if source.ndim not in (1, 2) or not source.size:
            source = Dataset(IN_MEMORY_NAME, source)
        else:
            source = convert_to_table(source, IN_MEMORY_NAME, codes)
    if isinstance(source, Table):
        return divide_table(source, *_partition_columns(source, target, labelled))
    if isinstance(source, Examples):
        name, target_names = source.inputs.name, source.targets.names
        has_targets = bool(source.targets.columns)
    else:
        name, target_names = source.name, source.target_columns
        has_targets = source.targets is not None
    if target and tuple(target) != target_names and (target_names or not source.target_positions):
        raise InputError(
            f"{name}: is not a table, so {quote_text(target[0])} cannot be selected as its "
            "target; omit --target"
        )
    if labelled and not has_targets:
        raise InputError(
            f"{name}: has inputs but no targets to learn; provide an (inputs, targets) "
            "tuple, arrays x and y, an IDX labels file, or one image subdirectory per class"
        )
    return source


def read_new_source(
    data: DataLike,
    columns: Sequence[str],
    levels: tuple[int, int],
    image_shape: tuple[int, int] | None,
    codes: bool,
    dialect: Dialect = DETECTED_DIALECT,
) -> Source:
    """Reads data for a trained model. A Series that is indexed by its `columns` is one row."""
    return read_source(convert_series_to_record(data, columns), levels, image_shape, codes, dialect)


def load_matching(
    data: DataLike,
    *,
    columns: Sequence[str] | None,
    target_columns: Sequence[str] | None,
    width: int,
    image_shape: tuple[int, int] | None = None,
    target_positions: Sequence[int] | None = None,
    levels: tuple[int, int] = (0, 1),
    codes: bool = False,
    defer_finite_check: bool = False,
) -> Dataset:
    """Loads data with the column layout of the `Dataset` that a model was trained on.

    Columns are matched by name if both sides have names, and otherwise by position.

    Args:
        data: Any source that `load` accepts, or a single row. A bare array contains only inputs.
        columns: The training data's input column names, or None.
        target_columns: The training data's target column names, or None.
        width: The number of input columns.
        image_shape: The training data's (height, width). Image files are resized to it.
        target_positions: The zero-based indices of the targets in the training table.
        levels: The values of false and true in a built-in logic gate.
        codes: Require every number to be an integer code, in decimal or hexadecimal.
        defer_finite_check: Skip the scan of a bare array for NaN; see `Dataset`.

    Returns:
        The data set. Its `targets` is None if the target columns are absent or empty.

    Raises:
        InputError: If the source is invalid, or its columns or image shape do not match.
    """
    source = read_new_source(data, columns or (), levels, image_shape, codes)
    if isinstance(source, Table):
        source = add_absent_features(source, columns)
        input_indices, target_indices = match_table_columns(
            source, columns, target_columns, width, target_positions
        )
        # An empty target column is a placeholder for the predictions.
        if all(is_empty_column(source.columns[index]) for index in target_indices):
            target_indices = []
        dataset = divide_table(source, input_indices, target_indices).to_dataset()
        return replace(dataset, image_shape=image_shape)
    if isinstance(source, np.ndarray):
        dataset = load_matching_array(source, width, image_shape, defer_finite_check)
    else:
        source = source.to_dataset() if isinstance(source, Examples) else source
        dataset = match_dataset_columns(source, columns, target_columns, width, image_shape)
    if codes:
        _check_integer_codes(dataset)
    return dataset


def load_matching_array(
    array: Any, width: int, image_shape: tuple[int, int] | None, defer_finite_check: bool
) -> Dataset:
    """Loads a NumPy array of inputs, or one row of them, as `load_matching` does."""
    is_single_row = array.shape in ((width,), image_shape) and array.shape[-1:] != (1,)
    inputs = array[None] if is_single_row else array
    dataset = Dataset(IN_MEMORY_NAME, inputs, defer_finite_check=defer_finite_check)
    return match_dataset_columns(dataset, None, None, width, image_shape)


def read_with_hex_mask[T](
    data: Any, read: Callable[[Any], T], dialect: Dialect = DETECTED_DIALECT
) -> tuple[T, T | None]:
    """Applies `read` to a source of integer codes, and to a mask of its hexadecimal cells.

    The second result is None unless `data` is a table with at least one hexadecimal cell.
    """
    table = read_table_file(Path(data), True, dialect) if is_table_file(data) else data
    if not isinstance(table, Table):
        return read(data), None
    hex_mask = table.get_hex_mask()
    return read(table), None if hex_mask is None else read(hex_mask)


def _partition_columns(
    table: Table, target: Sequence[str], labelled: bool
) -> tuple[list[int], list[int]]:
    """Returns the indices of the input columns and of the target columns."""
    column_count = len(table.columns)
    target_indices = [table.get_column_index(name) for name in target]
    if labelled and not target_indices:
        target_indices = list(range(column_count - table.target_count, column_count))
    if len(set(target_indices)) < len(target_indices):
        raise InputError(f"{table.name}: a column is listed as a target twice; list each once")
    input_indices = [index for index in range(column_count) if index not in target_indices]
    if not input_indices and len(table):
        raise InputError(
            f"{table.name}: has {format_count(column_count, 'column')}, which leaves no input "
            "besides the target; pass --delimiter if the columns were not recognized"
        )
    return input_indices, target_indices


def _check_integer_codes(dataset: Dataset) -> None:
    """Raises an `InputError` that locates the first non-integer value, if there is one."""
    for values, names in (
        (dataset.inputs, dataset.columns),
        (dataset.targets, dataset.target_columns),
    ):
        if values is not None and values.dtype.kind == "f":
            table = replace(convert_to_table(values, dataset.name, codes=True), names=names)
            for index in range(values.shape[1]):
                table.numbers(index)
    if dataset.test is not None:
        _check_integer_codes(dataset.test)
