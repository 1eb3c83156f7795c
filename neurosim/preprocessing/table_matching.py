"""Finds the columns that an `InputEncoding` uses in data other than the training table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurosim.data import Dataset, Table
from neurosim.data.column_matching import add_absent_features, match_table_columns
from neurosim.data.examples import Examples, divide_table
from neurosim.data.in_memory import convert_to_table
from neurosim.data.sources import IN_MEMORY_NAME, Source, convert_to_examples
from neurosim.data.tabular.table import Array
from neurosim.preprocessing.encoded_dataset import EncodedDataset
from neurosim.preprocessing.input_encoding import InputEncoding


def match_examples(
    source: Source,
    encoding: InputEncoding,
    target_columns: Sequence[str] | None,
    target_positions: Sequence[int] | None,
    defer_finite_check: bool,
) -> Examples | None:
    """Returns the used columns of `encoding` and any targets, or None if `source` is encoded."""
    if isinstance(source, Table):
        table = add_absent_features(source, _get_used_names(encoding))
        if table.names is None and not encoding.has_skipped_columns:
            table = _restore_empty_columns(table)
        return divide_table(table, *_match_table(table, encoding, target_columns, target_positions))
    if isinstance(source, np.ndarray):
        is_single_row = source.ndim == 1 and len(encoding.columns) > 1
        array = source[None] if is_single_row else source
        if _is_encoded_array(array, encoding, defer_finite_check):
            return None
        table = convert_to_table(array, IN_MEMORY_NAME)
        source = Examples(table, table.select_columns([]))
    elif isinstance(source, Dataset):
        if isinstance(source, EncodedDataset) and source.encoding != encoding:
            source = replace(convert_to_examples(source), inputs=source.table)
        elif source.columns == encoding.input_names or encoding.preserves_columns:
            return None
        else:
            source = convert_to_examples(source)
    input_indices, _ = _match_table(source.inputs, encoding, None, ())
    targets = source.targets
    if targets.names and target_columns and len(targets.names) > 1:
        targets = targets.select_columns([*map(targets.get_column_index, target_columns)])
    return Examples(source.inputs.select_columns(input_indices), targets)


def _get_used_names(encoding: InputEncoding) -> list[str] | None:
    return [column.name for column in encoding.used_columns] if encoding.has_header else None


def _restore_empty_columns(table: Table) -> Table:
    """Reinserts the columns that the reader skipped because every cell in them is missing."""
    numbers = table.column_numbers
    if not numbers or max(numbers) == len(numbers):
        return table
    columns_by_number, empty = (
        dict(zip(numbers, table.columns, strict=True)),
        np.full(len(table), ""),
    )
    columns = tuple(columns_by_number.get(number, empty) for number in range(1, max(numbers) + 1))
    return replace(table, columns=columns, column_numbers=None, factorized_columns={})


def _is_encoded_array(array: Array, encoding: InputEncoding, defer_finite_check: bool) -> bool:
    """Returns whether `array` holds network inputs, and needs no imputation."""
    if array.ndim not in (1, 2):
        return True
    if array.dtype.kind == "U":
        return False
    if not encoding.preserves_columns:
        has_categories = any(column.categories for column in encoding.used_columns)
        return has_categories and array.shape[-1] == len(encoding.input_names or ())
    if defer_finite_check and not any(column.missing_count for column in encoding.columns):
        return True
    return not np.isnan(array).any()


def _match_table(
    table: Table,
    encoding: InputEncoding,
    target_columns: Sequence[str] | None,
    target_positions: Sequence[int] | None,
) -> tuple[list[int], list[int]]:
    """Returns the indices of the used columns and of the targets.

    Without names, the table has the training table's columns, with or without the excluded ones.
    Empty `target_positions` mean that it has no targets.
    """
    columns = encoding.columns
    if table.names and encoding.has_header:
        names = _get_used_names(encoding)
        return match_table_columns(table, names, target_columns, len(columns), target_positions)
    used_indices = [index for index, column in enumerate(columns) if not column.exclusion]
    target_count = len([0] if target_positions is None else target_positions)
    fits_used = len(table.columns) - len(used_indices) in (0, target_count)
    if not fits_used or len(table.columns) - len(columns) in (0, target_count):
        inputs, targets = match_table_columns(
            table, None, target_columns, len(columns), target_positions
        )
        # A table without the identifier, but with the target, has the same number of columns.
        has_identifiers = not any(
            table.columns[index].dtype.kind == "f" and (table.columns[index] % 1 > 0).any()
            for index, column in zip(inputs, columns, strict=True)
            if column.exclusion in ("counter", "identifier")
        )
        if has_identifiers or not fits_used:
            return [inputs[index] for index in used_indices], targets
    if target_positions:
        positions = [i for i in range(len(columns) + target_count) if i not in target_positions]
        kept_positions = sorted([*target_positions, *(positions[i] for i in used_indices)])
        target_positions = [*map(kept_positions.index, target_positions)]
    return match_table_columns(table, None, target_columns, len(used_indices), target_positions)
