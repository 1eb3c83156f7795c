"""Reads a `Table` from delimited text, an Excel workbook, or another tool's data file."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from neurosim.common.errors import InputError, validate_model
from neurosim.data.files import translate_read_errors
from neurosim.data.tabular.cells import NumberNotation
from neurosim.data.tabular.column_types import convert_text_column, is_empty_column
from neurosim.data.tabular.dataset_formats import detect_format, read_format
from neurosim.data.tabular.dialect import Dialect
from neurosim.data.tabular.parser import parse_columns
from neurosim.data.tabular.source import TableSource
from neurosim.data.tabular.table import (
    Array,
    FactorizedColumn,
    Table,
)
from neurosim.data.tabular.text_file import TextFile
from neurosim.data.tabular.workbook import convert_workbook_to_tsv

_UNSUPPORTED_SUFFIXES = frozenset(
    {".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".json", ".mat", ".zip", ".npz"}
)


def read_table(
    path: str | os.PathLike[str],
    *,
    codes: bool = False,
    delimiter: str | None = None,
    header: int | str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Reads a table, detecting its separator, header and number notation.

    Args:
        path: A delimited text, ARFF, LIBSVM or FANN file (optionally gzipped), a pipe, or an
            .xlsx or .xlsm workbook.
        codes: Accept only integer codes, in decimal or 0x hexadecimal, as numbers.
        delimiter: The character between cells. Default: detected.
        header: The row number of the column names, or "none". Default: detected.
        decimal: The decimal mark, "." or ",". Default: detected.
        encoding: The text encoding. Default: UTF-8, UTF-16 or Windows-1252.

    Returns:
        The table. A column's cells are validated when `numbers` or `labels` reads it.

    Raises:
        InputError: If the file is unreadable, malformed or over a size limit.
    """
    settings = {"delimiter": delimiter, "header": header, "decimal": decimal, "encoding": encoding}
    return read_table_file(Path(path), codes, validate_model(Dialect, settings))


def read_table_file(path: Path, codes: bool, dialect: Dialect) -> Table:
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path}: {suffix} is not a supported table format; use .csv or .xlsx")
    if suffix in (".xlsx", ".xlsm"):
        workbook = TextFile(path, text=convert_workbook_to_tsv(path))
        return _build_table(TableSource(workbook, "\t", dialect.header), codes, None)
    file = TextFile(path, dialect.encoding)
    if dialect.delimiter is None and (format_name := detect_format(file.sample)):
        # SciPy and scikit-learn raise many exception types on a malformed file.
        with translate_read_errors(path, f"a supported {format_name} file", Exception):
            return read_format(file.name, format_name, file.text, NumberNotation(codes=codes))
    return _build_table(
        TableSource(file, dialect.delimiter, dialect.header), codes, dialect.decimal
    )


def _build_table(source: TableSource, codes: bool, decimal_mark: str | None) -> Table:
    numeric_columns, text_columns, notation = parse_columns(source, codes, decimal_mark)
    columns = numeric_columns | {
        index: convert_text_column(source.name, uniques, inverse, notation)
        for index, (uniques, inverse) in text_columns.items()
    }
    header = source.layout.header or []
    names = {index: name for index, name in enumerate(header) if name}
    indices = [
        index for index in sorted(columns) if index in names or not is_empty_column(columns[index])
    ]
    if header and not header[0] and indices[0] == 0 and _is_row_index(columns[0]):
        indices.pop(0)
    if not indices or (header and indices[-1] >= len(header)):
        raise source.build_parse_error(len(header))
    _check_quotes(source, text_columns, len(indices))
    return Table(
        source.name,
        tuple(names.get(index, f"column {index + 1}") for index in indices) if header else None,
        tuple(columns[index] for index in indices),
        notation,
        get_line_number=source.get_line_number,
        find_blank_rows=partial(source.find_blank_rows, len(columns[indices[0]])),
        column_numbers=tuple(index + 1 for index in indices),
        factorized_columns={
            table_index: text_columns[file_index]
            for table_index, file_index in enumerate(indices)
            if file_index in text_columns
        },
    )


def _check_quotes(
    source: TableSource, text_columns: dict[int, FactorizedColumn], column_count: int
) -> None:
    """Detects two unmatched quotes, which merge all the rows between them into one cell."""
    for column_index, (uniques, inverse) in text_columns.items():
        for unique_index, cell in enumerate(uniques):
            if "\n" in cell and cell.count(source.layout.separator) >= column_count - 1:
                line_number = source.get_line_number(int((inverse == unique_index).argmax()))
                raise InputError(
                    f"{source.name}: row {line_number}, column {column_index + 1} opens a quote "
                    "that spans the next row; close or remove the quote"
                )


def _is_row_index(column: Array) -> bool:
    """Returns whether an unnamed first column is a row index, as pandas and R write."""
    return column.dtype.kind != "f" and len(np.unique(column)) == len(column)
