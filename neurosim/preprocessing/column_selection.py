"""Decides whether each column of a table is numeric, categorical, or not an input at all."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from neurosim.common.errors import InputError
from neurosim.common.text import quote_text
from neurosim.data import Table
from neurosim.data.tabular.table import Array
from neurosim.preprocessing.input_encoding import Exclusion, InputColumn
from neurosim.preprocessing.row_scan import compute_column_range

_MIN_COUNTER_ROW_COUNT = 8  # fewer consecutive integers can be a coincidence
_MIN_SAMPLE_ROW_COUNT = 20  # for the tests that rely on a proportion of rows
_PREFILTER_ROW_COUNT = 64
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|guid|serial|code.number|serial.number)$|^id[\W_])|[a-z](Id|ID)$"
)
_ROW_NUMBER_NAME = re.compile(r"(?i)#|no\.?|nr\.?|row|index|idx|unnamed: 0")
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|time|timestamp|datetime)($|[\W_])")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?i)([a-z]+,? )?(\d{{1,4}}([-/.])\d\d?\3\d{{1,4}}|(19|20)\d\d-[01]\d$|\d\d?:\d\d"
    rf"|\d\d?\.?[- ]{_MONTH}[-, ]+\d\d|{_MONTH}[- ]\d[\d, ])"
)


def select_columns(
    table: Table, included: Collection[int], excluded: Collection[int]
) -> list[InputColumn]:
    """Returns the treatment of each column of `table`, without medians and categories.

    Args:
        table: The candidate input columns.
        included: The indices of columns that are used whatever they look like.
        excluded: The indices of columns that are left out.

    Raises:
        InputError: If no column remains.
    """
    measurements = _find_measurement_columns(table)
    columns = [
        InputColumn(name=table.get_column_name(index), exclusion="requested")
        if index in excluded
        else InputColumn(name=table.get_column_name(index))
        if index in measurements
        else _classify_column(table, index, is_included=index in included)
        for index in range(len(table.columns))
    ]
    if all(column.exclusion for column in columns):
        counters = [index for index, column in enumerate(columns) if column.exclusion == "counter"]
        if not counters:
            reasons = ", ".join(
                f"{quote_text(column.name)} ({column.exclusion})" for column in columns[:10]
            )
            raise InputError(
                f"{table.name}: no input column remains after leaving out {reasons}; "
                "pass --include COLUMN to use one, or choose another --target"
            )
        # The last, because a row number precedes the measured columns.
        columns[counters[-1]] = _classify_column(table, counters[-1], is_included=True)
    return columns


def _find_measurement_columns(table: Table) -> set[int]:
    """Returns the columns of a finite matrix that cannot be counters or identifiers."""
    if table.matrix is None or table.names or table.nominal_indices:
        return set()
    are_candidates = _are_varied_integers(table.matrix[:_PREFILTER_ROW_COUNT])
    if are_candidates.any():
        minima, maxima = compute_column_range(table.matrix)
        are_candidates &= maxima / 2 - minima / 2 > (len(table) / 2 - 1) / 2
    return set(np.flatnonzero(~are_candidates).tolist())


def _classify_column(table: Table, index: int, *, is_included: bool) -> InputColumn:
    name, missing_count = (
        table.get_column_name(index),
        int(np.count_nonzero(table.find_missing_cells(index))),
    )
    if missing_count == len(table):
        if is_included:  # it has no median to impute
            table.reject_missing_cells(index)
        return InputColumn(name=name, exclusion="empty")
    unit = table.detect_unit(index)
    if unit or table.is_numeric(index):
        exclusion = None
        if not (is_included or unit):
            exclusion = _find_numeric_exclusion(table, index, missing_count)
        return InputColumn(name=name, exclusion=exclusion, unit=unit, missing_count=missing_count)
    cells = sorted(set(table.read_categories(index)[0]) - {""})
    is_declared = is_included or index in table.nominal_indices
    exclusion = None if is_declared else _find_text_exclusion(cells, len(table) - missing_count)
    return InputColumn(name=name, exclusion=exclusion, categories=(), missing_count=missing_count)


def _find_text_exclusion(distinct_cells: list[str], row_count: int) -> Exclusion | None:
    sample = distinct_cells[:200]
    if sum(bool(_DATE.match(cell)) for cell in sample) >= 0.8 * len(sample):
        return "date"
    distinct_count = len(distinct_cells)
    is_unique = distinct_count == row_count > 2
    if is_unique or distinct_count > max(_MIN_SAMPLE_ROW_COUNT, row_count / 2):
        has_sentences = sum(cell.count(" ") for cell in sample) >= 3 * len(sample)
        return "free text" if has_sentences else "identifier"
    return None


def _find_numeric_exclusion(table: Table, index: int, missing_count: int) -> Exclusion | None:
    values, name = table.read_optional_numbers(index), table.get_column_name(index)
    if missing_count:
        values = values[~np.isnan(values)]
    if _DATE_NAME.search(name) and _are_numeric_dates(values, name):
        return "date"
    # The first rows rule out most columns of a large table cheaply.
    if not (_are_varied_integers(values[:_PREFILTER_ROW_COUNT]) or _IDENTIFIER_NAME.search(name)):
        return None
    if not _are_varied_integers(values):
        return None
    values = values.astype(np.float64)
    if not missing_count and _is_counter(values, name):
        return "counter"
    if _IDENTIFIER_NAME.search(name):
        return "identifier"
    is_first_unnamed = table.names is None and index == 0
    return "identifier" if is_first_unnamed and _is_serial_number(values) else None


def _are_numeric_dates(values: Array, name: str) -> bool:
    """Detects Unix times and, if `name` says date, YYYYMMDD or a spreadsheet's day count."""
    ranges = [(6.3e8 * scale, 4.1e9 * scale) for scale in (1, 1000)]
    if "date" in name.lower():
        ranges += [(19_000_101, 21_000_101), (20_000, 73_000)]
    return any(low <= values.min() and values.max() <= high for low, high in ranges)


def _are_varied_integers(values: Array) -> Any:
    """Tests each column for integers, of which more than two and over half are distinct."""
    min_count = max(2, len(values) / 2)
    if values.dtype.kind == "b" or 256**values.itemsize <= min_count:
        return np.zeros(values.shape[1:], bool)
    are_candidates = np.all(values == np.rint(values), axis=0) if values.dtype.kind == "f" else True
    are_candidates &= values.max(axis=0) / 2 - values.min(axis=0) / 2 > (min_count - 1) / 2
    if not are_candidates.any():
        return are_candidates
    values = np.sort(values, axis=0)
    return are_candidates & (1 + (values[1:] != values[:-1]).sum(axis=0) > min_count)


def _is_counter(values: Array, name: str) -> bool:
    """Detects row numbers in any order, also after up to half of the rows were deleted."""
    row_count, span = len(values), values.max() - values.min() + 1
    if len(np.unique(values)) < row_count:
        return False
    if _ROW_NUMBER_NAME.fullmatch(name):
        return True
    if span == row_count:
        return row_count >= _MIN_COUNTER_ROW_COUNT
    has_unit_steps = np.diff(np.sort(values)).min() == 1
    return bool(row_count >= 2 * _MIN_SAMPLE_ROW_COUNT and span <= 2 * row_count and has_unit_steps)


def _is_serial_number(values: Array) -> bool:
    """Detects long, nearly unique codes that were issued in about the order of the rows."""
    steps = np.diff(values)
    return bool(
        len(values) >= _MIN_SAMPLE_ROW_COUNT
        and values.min() >= 10_000
        and len(np.unique(values)) >= 0.8 * len(values)
        and (steps >= 0).mean() >= 0.7
        and (values % 10).any()  # round numbers are settings, such as a frequency sweep
    )
