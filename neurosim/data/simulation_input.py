"""Reads a simulation's input: one row per tick, and one column per element of each input."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from neurosim.common.errors import InputError
from neurosim.common.text import format_count, format_names
from neurosim.data import limits
from neurosim.data.in_memory import convert_to_table
from neurosim.data.tabular.names import match_names
from neurosim.data.tabular.reader import read_table
from neurosim.data.tabular.table import Array, Table


def read_lines(table: Any, lines: Mapping[str, int], *, codes: bool = False) -> dict[str, Array]:
    """Reads the value of each network input at each tick.

    The columns of input `x` are named `x`, or `x[0]`, `x[1]`, ...; other columns are ignored,
    except `tick`, which gives the tick from which each row holds. Without a header, columns are
    matched by position, in the order of `lines`.

    Args:
        table: A path, a `Table`, a DataFrame, an array, or a {name: values} mapping.
        lines: The width of each input, by name.
        codes: Require every number to be an integer code, in decimal or hexadecimal.

    Returns:
        A (ticks, width) float64 array for each input, by name.

    Raises:
        InputError: If a column is missing, a row is blank, or a cell is not a finite number.
    """
    if isinstance(table, str | os.PathLike):
        table = read_table(table, codes=codes)
    elif not isinstance(table, Table):
        table = convert_to_table(table, "the input", codes)
    table, ticks = split_tick_column(table, lines)
    required_names = [
        _get_column_name(name, index, width, table.names or ())
        for name, width in lines.items()
        for index in range(width)
    ]
    indices = iter(_find_columns(table, required_names))
    matrices = {
        name: table.to_matrix([next(indices) for _ in range(width)]).astype(np.float64, copy=False)
        for name, width in lines.items()
    }
    return {name: hold_rows(matrix, ticks, 0) for name, matrix in matrices.items()}


def split_tick_column(table: Table, input_names: Collection[str]) -> tuple[Table, Array | None]:
    """Returns `table` without its `tick` column, and that column, or None if there is none.

    A column that is named in `input_names` is an input, even if its name is `tick`.
    """
    table.reject_blank_rows()
    *_, index = match_names([*input_names, "tick"], table.names or ())
    if index is None or "tick" in input_names:
        return table, None
    ticks = table.numbers(index).astype(np.float64)
    is_invalid = (ticks % 1 != 0) | (np.diff(ticks, prepend=-1) <= 0)
    if is_invalid.any():
        row_index = int(is_invalid.argmax())
        raise InputError(
            f"{table.format_cell_location(row_index, index)}: {ticks[row_index]:.15g} is not a "
            "valid tick; ticks are integers from 0 that increase from row to row"
        )
    return table.select_columns([i for i in range(len(table.columns)) if i != index]), ticks


def hold_rows(rows: Array, ticks: Array | None, first_tick: int) -> Array:
    """Repeats each row from its tick until the next, after zeros from `first_tick`.

    If the first row's tick is before `first_tick`, the ticks count from `first_tick` instead.
    """
    if ticks is None or not len(ticks):
        return rows
    ticks = ticks - first_tick if ticks[0] >= first_tick else ticks
    if (ticks[-1] + 1) * rows.shape[1] > limits.MAX_CELLS:
        raise InputError(
            f"the input's ticks span {ticks[-1] + 1:,.0f} rows, which is more than the limit of "
            f"{limits.MAX_CELLS:,} cells; divide the run with --save and --resume"
        )
    repeat_counts = np.diff(ticks, prepend=0, append=ticks[-1] + 1).astype(np.int64)
    return np.repeat(np.vstack([np.zeros_like(rows[:1]), rows]), repeat_counts, axis=0)


def _get_column_name(input_name: str, index: int, width: int, header: tuple[str, ...]) -> str:
    """An input of width 1 uses `x[0]` if the header has it, and otherwise `x`."""
    indexed_name = f"{input_name}[{index}]"
    is_unindexed = width == 1 and match_names([indexed_name], header) == [None]
    return input_name if is_unindexed else indexed_name


def _find_columns(table: Table, required_names: list[str]) -> list[int]:
    column_count = len(table.columns)
    if table.names is None:
        if column_count > len(required_names):
            raise InputError(
                f"{table.name}: has {format_count(column_count, 'column')}, but the network has "
                f"{format_count(len(required_names), 'input')}; use one row per tick, and remove "
                "the other columns or add a header"
            )
        indices = [index if index < column_count else None for index in range(len(required_names))]
    else:
        indices = match_names(required_names, table.names)
    missing = [name for name, index in zip(required_names, indices, strict=True) if index is None]
    if missing:
        available = (
            format_names(table.names)
            if table.names
            else f"{format_count(column_count, 'column')} and no header"
        )
        raise InputError(
            f"{table.name}: has no column for the input {format_names(missing)}; it has {available}"
        )
    return [index for index in indices if index is not None]
