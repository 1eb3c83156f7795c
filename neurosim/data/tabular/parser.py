"""Parses a table's data rows with pandas, using the detected layout."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from neurosim.common.errors import InputError
from neurosim.common.text import quote_text
from neurosim.data import limits
from neurosim.data.tabular.cells import (
    NumberNotation,
    detect_notation,
    find_ambiguous_thousands,
    is_number,
    normalize_cell,
)
from neurosim.data.tabular.source import TableSource
from neurosim.data.tabular.table import Array, FactorizedColumn


def parse_columns(
    source: TableSource, codes: bool, decimal_mark: str | None
) -> tuple[dict[int, Array], dict[int, FactorizedColumn], NumberNotation]:
    """Returns the numeric columns and the text columns by index, and the file's number notation."""
    sample_notation = (
        NumberNotation(decimal_mark, has_thousands_separator=True)
        if decimal_mark
        else _detect_sample_notation(source)
    )
    frame = _read_dataframe(source, sample_notation.decimal_mark or ".", codes)
    numeric_columns, text_columns = {}, {}
    for index, series in frame.items():
        if series.dtype.kind in "if" and not series.iloc[:1].isna().any():
            numeric_columns[index] = series.to_numpy()
        else:
            text_columns[index] = _factorize_series(series)
    has_floats = any(column.dtype.kind == "f" for column in numeric_columns.values())
    decimal_mark = sample_notation.decimal_mark or ("." if has_floats else None)
    # Decimal commas or thousands separators may first appear after the sample rows.
    cells_with_commas = (
        cell for uniques, _ in text_columns.values() for cell in uniques if "," in cell
    )
    notation = detect_notation(cells_with_commas, source.layout.separator, decimal_mark)
    is_grouped = sample_notation.has_thousands_separator or notation.has_thousands_separator
    notation = replace(notation, has_thousands_separator=is_grouped, codes=codes)
    return numeric_columns, text_columns, notation


def _detect_sample_notation(source: TableSource) -> NumberNotation:
    rows, separator = source.layout.sample_rows, source.layout.separator
    cells = [cell for row in rows for cell in row.cells]
    if separator == ";" and detect_notation(cells, ",").decimal_mark is None:
        for column_index in range(len(rows[0].cells)):
            column = ["".join(row.cells[column_index : column_index + 1]) for row in rows]
            if (row_index := find_ambiguous_thousands(column)) is not None:
                cell = column[row_index]
                raise InputError(
                    f"{source.name}: row {rows[row_index].line_number}, column {column_index + 1}: "
                    f"{quote_text(cell)} {NumberNotation().describe_parse_error(cell)}"
                )
    return detect_notation(cells, separator)


def _read_dataframe(source: TableSource, decimal_mark: str, codes: bool) -> Any:
    """Reads the non-empty rows. Each column is finite numbers, entirely empty, or raw text."""
    text_indices = {
        index
        for row in source.layout.sample_rows
        for index, cell in enumerate(row.cells)
        if cell and not is_number(cell)
    }
    frame = _call_read_csv(source, decimal_mark, text_indices)
    nonempty_rows = _get_nonempty_row_mask(frame)
    has_leading_zeros = source.scan_result.has_leading_zeros and not codes
    lossy_indices = {
        index
        for index, series in frame.items()
        if index not in text_indices
        and not _is_lossless(series.to_numpy(), nonempty_rows, has_leading_zeros, codes)
    }
    if lossy_indices:
        frame = _call_read_csv(source, decimal_mark, text_indices | lossy_indices)
    return frame if nonempty_rows.all() else frame[nonempty_rows]


def _call_read_csv(source: TableSource, decimal_mark: str, text_indices: set[int]) -> Any:
    import pandas as pd

    layout = source.layout
    column_count = max(len(layout.header or ()), *(row.field_count for row in layout.sample_rows))
    if column_count * source.scan_result.line_count > limits.MAX_CELLS:
        raise InputError(f"{source.name}: has more than the limit of {limits.MAX_CELLS:,} cells")
    path_or_buffer, skipped_line_count = source.get_pandas_input()
    try:
        # pandas warns about mixed-type columns, which the caller rereads as text.
        with warnings.catch_warnings(action="ignore"):
            return pd.read_csv(
                path_or_buffer,
                compression=None,
                skiprows=skipped_line_count,
                sep=layout.separator,
                decimal=decimal_mark,
                header=None,
                names=range(column_count),
                dtype=dict.fromkeys(text_indices, object),
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
            )
    except pd.errors.ParserError, OverflowError, UnicodeDecodeError:
        raise source.build_parse_error(column_count) from None


def _get_nonempty_row_mask(frame: Any) -> Array:
    mask = np.zeros(len(frame), bool)
    # Numeric columns come first: they are cheaper, and usually sufficient.
    for _, series in sorted(frame.items(), key=lambda item: item[1].dtype.kind == "O"):
        if series.dtype.kind == "O":
            uniques, inverse = _factorize_series(series)
            mask |= np.array([bool(cell) for cell in uniques], bool)[inverse]
        else:
            mask |= series.notna().to_numpy()
        if mask.all():
            break
    return mask


def _is_lossless(values: Array, nonempty_rows: Array, has_leading_zeros: bool, codes: bool) -> bool:
    """Returns whether the `values` that pandas parsed keep all the information in the text."""
    if values.dtype.kind != "f":
        return values.dtype.kind == "i" and not has_leading_zeros
    if np.isnan(values[0]) and np.isnan(values).all():
        return True
    if not nonempty_rows.all():
        values = values[nonempty_rows]
        if (values == np.rint(values)).all():  # possibly integers, made float by the empty rows
            return False
    return not codes and bool(np.isfinite(values).all())


def _factorize_series(series: Any) -> FactorizedColumn:
    inverse, raw_uniques = series.factorize()
    uniques = [normalize_cell(str(text)) for text in raw_uniques.tolist()]
    if (inverse < 0).any():  # pandas gives empty cells the index -1
        inverse = np.where(inverse < 0, len(uniques), inverse)
        uniques.append("")
    return uniques, inverse
