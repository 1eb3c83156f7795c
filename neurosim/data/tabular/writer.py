"""Writes CSV, escaping spreadsheet formulas and terminal control characters."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from numbers import Number
from typing import IO, Any

import numpy as np

from neurosim.common.errors import InputError

_FORMULA_PREFIX = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*([eE][+-]?\d+)?|0x[0-9a-fA-F]+)", re.ASCII)
# A spreadsheet whose list separator is a semicolon or a tab starts a new cell at these characters.
_EMBEDDED_FORMULA = re.compile(r'([;\t\r\n])(?=[ "]*[=+\-@])')
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PLAIN_NUMBER_TYPES = frozenset({int, float})


def write_csv(
    destination: str | os.PathLike[str] | IO[str],
    header: Iterable[str] | None,
    rows: Iterable[Iterable[Any]],
) -> None:
    """Streams rows to a UTF-8, comma-separated file.

    Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe. On a
    terminal, control characters are escaped.

    Args:
        destination: A path or a text stream.
        header: The column names, or None to write no header.
        rows: The rows, which are consumed lazily.

    Raises:
        InputError: If the path cannot be written.
    """
    if isinstance(destination, str | os.PathLike):
        try:
            with open(destination, "w", encoding="utf-8", newline="") as file:
                write_csv(file, header, rows)
        except OSError as error:
            raise InputError(f"{destination}: cannot be written: {error.strerror}") from None
        return
    writer = csv.writer(destination, lineterminator="\n")
    # Cached, because class labels repeat in many rows.
    escape_text = lru_cache(maxsize=1024)(
        _escape_for_terminal if destination.isatty() else _escape_formulas
    )

    def format_cell(value: Any) -> Any:
        if isinstance(value, str):
            return escape_text(value)
        is_safe = value is None or isinstance(value, np.bool_ | Number)
        return value if is_safe else escape_text(str(value))

    if header is not None:
        writer.writerow(map(format_cell, header))
    writer.writerows(
        [cell if type(cell) in _PLAIN_NUMBER_TYPES else format_cell(cell) for cell in row]
        for row in rows
    )


def insert_blank_rows(
    rows: Iterable[Iterable[Any]], row_indices: Iterable[int]
) -> Iterator[Iterable[Any]]:
    """Yields `rows`, with an empty row before each of `row_indices`, which may repeat."""
    blank_counts = Counter(row_indices)
    for index, row in enumerate(rows):
        if index in blank_counts:
            yield from [()] * blank_counts[index]
        yield row


def _escape_for_terminal(text: str) -> str:
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], _escape_formulas(text))


def _escape_formulas(text: str) -> str:
    text = _EMBEDDED_FORMULA.sub(r"\1'", re.sub("\r\n?", "\n", text))
    is_formula = _FORMULA_PREFIX.match(text) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text
