"""Finds the rows of a table that are not examples: those without a target, and totals."""

import re

import numpy as np

from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.data import Table
from neurosim.data.examples import Examples
from neurosim.data.tabular.column_types import remove_unit
from neurosim.data.tabular.table import Array

_SUMMARY_LABEL = re.compile(
    r"(?i)(grand )?(totals?|sum|summe|gesamt|suma|somme|totale|totaal|average|mean|avg):?"
)
_MAX_SUMMARY_ROW_COUNT = 3
_MAX_COLUMN_COUNT = 16  # examined in each of the inputs and the targets
_MIN_SUMMED_ROW_COUNT = 4
_MIN_SUM_RATIO = 2.1  # over the largest other value; each power of 2 is nearly a sum, at 2
_SUM_TOLERANCE = 2e-3  # relative; a spreadsheet sums the values before they are rounded for display


def skip_incomplete_rows(
    examples: Examples, table: Table, reason: str
) -> tuple[Examples, list[str]]:
    """Removes the rows in which `table`, a part of `examples`, has a missing cell.

    Returns the remaining rows, and a description of any that were removed.
    """
    is_incomplete = table.find_incomplete_rows()
    if not is_incomplete.any():
        return examples, []
    if is_incomplete.all():
        raise InputError(f"{table.name}: no row remains after skipping the rows {reason}")
    row_count = format_count(int(is_incomplete.sum()), "row")
    first_line_number = table.get_line_number(int(is_incomplete.argmax()))
    description = f"{row_count} {reason} (first: row {first_line_number})"
    return examples.select_rows(np.flatnonzero(~is_incomplete)), [description]


def skip_summary_rows(examples: Examples) -> tuple[Examples, list[str]]:
    """Removes totals from the top and the bottom, and returns a description of each."""
    descriptions = []
    for _ in range(_MAX_SUMMARY_ROW_COUNT):
        row_indices = (len(examples) - 1, 0)
        row_index = next((index for index in row_indices if _is_summary_row(examples, index)), None)
        if row_index is None:
            break
        line_number = examples.inputs.get_line_number(row_index)
        descriptions.append(f"row {line_number}, which summarizes the other rows")
        examples = examples.select_rows(np.delete(np.arange(len(examples)), row_index))
    return examples, descriptions


def _is_summary_row(examples: Examples, row_index: int) -> bool:
    """Returns whether a row is labelled as a summary, or mostly holds the sums of the others."""
    tables = (examples.inputs, examples.targets)
    columns = [
        (table, i) for table in tables for i in range(len(table.columns))[:_MAX_COLUMN_COUNT]
    ]
    has_label = any(_has_summary_label(table.columns[index], row_index) for table, index in columns)
    if len(examples) <= _MIN_SUMMED_ROW_COUNT:
        return False
    column_count = sum_count = 0
    has_outlier = False
    for table, index in columns:
        values = _parse_valid_numbers(table, index)
        value = abs(float(values[row_index]))
        if not 0 < value < np.inf:
            continue
        others = values[1:] if row_index == 0 else values[:-1]
        with np.errstate(over="ignore", invalid="ignore"):
            total = float(others.sum(dtype=np.float64))
            if np.isnan(total):  # `nansum` copies the column
                total = float(np.nansum(others, dtype=np.float64))
        summaries = [total]
        if has_label:  # a mean, and either of them with a row of sums still among the others
            summaries += [total / 2, total / len(others), total / 2 / max(len(others) - 1, 1)]
        column_count += 1
        if any(
            abs(float(values[row_index]) - summary) <= _SUM_TOLERANCE * value
            for summary in summaries
        ):
            sum_count += 1
            has_outlier |= bool(value > _MIN_SUM_RATIO * np.nanmax(np.abs(others)))
    if has_label:
        return sum_count > 0
    return has_outlier and sum_count >= 2 and 2 * sum_count >= column_count


def _has_summary_label(column: Array, row_index: int) -> bool:
    is_label = column.dtype.kind == "U" and _SUMMARY_LABEL.fullmatch(column[row_index])
    return bool(is_label and (column == column[row_index]).sum() == 1)


def _parse_valid_numbers(table: Table, index: int) -> Array:
    """Returns a column as numbers, with NaN for every other cell."""
    if table.columns[index].dtype.kind != "U":
        return table.columns[index]
    (cells, inverse), unit = table.read_categories(index), table.detect_unit(index)
    numbers = [table.notation.parse_number(remove_unit(cell, unit)) for cell in cells]
    return np.array(numbers, np.float64)[inverse]
