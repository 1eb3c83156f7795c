"""Converts Python objects (DataFrames, mappings, arrays and lists) to tables and arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neurosim.common.errors import InputError
from neurosim.common.text import format_names, quote_text
from neurosim.data.tabular.cells import NumberNotation
from neurosim.data.tabular.table import Array, Table


def is_dataframe(data: object) -> bool:
    """Uses duck typing, to avoid importing pandas."""
    return hasattr(data, "iloc") and hasattr(data, "columns")


def convert_records_to_columns(data: Any) -> Any:
    """Converts a {name: scalar} record, or a list of records, to {name: column}.

    Any other `data` is returned unchanged.
    """
    if isinstance(data, Mapping) and data and all(map(np.isscalar, data.values())):
        data = [data]
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return {name: [row.get(name) for row in data] for name in names}
    return data


def convert_series_to_record(data: Any, columns: Sequence[str]) -> Any:
    """Converts a DataFrame row (a Series indexed by names in `columns`) to a list of one record.

    Any other `data` is returned unchanged.
    """
    is_row = hasattr(data, "iloc") and not is_dataframe(data) and data.index.isin(columns).any()
    return [dict(data.items())] if is_row else data


def convert_labels_to_positions(data: Any, labels: list[str]) -> list[str]:
    """Converts a DataFrame's integer column labels to the one-based positions that `Table` uses."""
    if not is_dataframe(data) or not all(isinstance(label, int) for label in data.columns):
        return labels
    positions = {str(label): str(position) for position, label in enumerate(data.columns, 1)}
    for label in labels:
        if label not in positions and not label.startswith("-"):
            raise InputError(
                f"the DataFrame has no column {quote_text(label)}; "
                f"it has {format_names([*positions])}"
            )
    return [positions.get(label, label) for label in labels]


def convert_to_array(name: str, data: Any) -> Array:
    """Converts array-like `data` to an array of numbers, bools or strings, copying only if needed.

    A missing value becomes NaN in a masked array, and "" in an object array.
    """
    if type(data) is np.ndarray and data.dtype.kind in "biufU":
        return data
    if hasattr(data, "toarray"):
        raise InputError(f"{name}: is a sparse matrix; make it dense with .toarray()")
    try:
        data = fill_masked_values(data)
        array = np.asarray(data)
        if array.dtype.kind in "OT" or (array.dtype.kind == "U" and array is not data):
            cells = np.asarray(data, dtype=object)
            filled_cells = ["" if _is_null(cell) else cell for cell in cells.flat]
            array = np.array(filled_cells).reshape(cells.shape)
        if array.dtype.kind in "OS":
            array = array.astype(str)
    except ValueError:
        raise InputError(
            f"{name}: is not a rectangular array of numbers or text; give every row the same length"
        ) from None
    if array.dtype.kind not in "biufU":
        raise InputError(f"{name}: has dtype {array.dtype}; expected real numbers or text")
    return array


def convert_to_table(data: Any, name: str, codes: bool = False) -> Table:
    """Converts a DataFrame, a Series, a {name: column} mapping, or a 1-D or 2-D array."""
    names: tuple[str, ...] | None = None
    matrix = None
    if hasattr(data, "to_frame"):
        data = data.to_frame()
    if is_dataframe(data):
        columns = [_convert_series(name, series) for _, series in data.items()]
        if not all(isinstance(label, int) for label in data.columns):
            names = tuple(str(label).strip() for label in data.columns)
    elif isinstance(data, Mapping):
        named_columns = [
            pair for key, value in data.items() for pair in _split_columns(name, str(key), value)
        ]
        names = tuple(key for key, _ in named_columns)
        columns = [column for _, column in named_columns]
        if len({len(column) for column in columns}) > 1:
            lengths = ", ".join(
                f"{quote_text(key)} has {len(column)}" for key, column in named_columns[:10]
            )
            raise InputError(f"{name}: the columns need the same number of rows, but {lengths}")
    else:
        array = convert_to_array(name, data)
        columns = [column for _, column in _split_columns(name, "", array)]
        if array.size and not codes and is_finite_array(array):
            matrix = array.reshape(len(array), -1)
    return Table(name, names, tuple(columns), NumberNotation(codes=codes), matrix=matrix)


def is_finite_array(array: Array) -> bool:
    """Returns whether `array` holds only finite numbers, without allocating a mask of it."""
    if array.dtype.kind != "f":
        return array.dtype.kind != "U"
    if array.flags.forc:  # one pass decides, unless the sum of squares overflows
        values = array.ravel(order="K")
        if math.isfinite(np.vdot(values, values)):
            return True
    return bool(np.isfinite([array.min(), array.max()]).all())


def fill_masked_values(data: Any) -> Any:
    """Replaces masked numbers with NaN and masked text with None, also inside a list."""
    if isinstance(data, list | tuple) and any(map(np.ma.isMaskedArray, data)):
        return [*map(fill_masked_values, data)]
    if not np.ma.isMaskedArray(data) or not np.ma.is_masked(data):
        return data
    missing_value: Any = np.nan if data.dtype.kind in "biuf" else None
    return np.where(data.mask, missing_value, data.data)


def _is_null(cell: object) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def _convert_series(name: str, series: Any) -> Array:
    if series.dtype.kind in "mMc":  # timedelta, datetime, complex
        return convert_to_array(name, series.astype(str))
    is_null = series.isna()
    if is_null.any() and not (isinstance(series.dtype, np.dtype) and series.dtype.kind == "f"):
        series = series.astype(object).mask(is_null, "")
    return convert_to_array(name, series)


def _split_columns(name: str, key: str, data: Any) -> list[tuple[str, Array]]:
    """Returns (column name, column) pairs: `key` for 1-D data, and `key[0]`, ... for 2-D data."""
    array = convert_to_array(name, data)
    if array.ndim == 1:
        return [(key, array)]
    if array.ndim != 2:
        raise InputError(f"{name}: has shape {array.shape}; expected (rows, columns)")
    return [(f"{key}[{index}]", column) for index, column in enumerate(array.T)]
