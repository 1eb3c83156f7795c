"""Splits delimited text into rows, for layout detection and for error messages."""

import csv
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from neurosim.common.errors import InputError
from neurosim.data import limits
from neurosim.data.tabular.cells import normalize_cell


class TextRow(NamedTuple):
    line_number: int  # of the row's first line, one-based
    offset: int  # of the row's first character
    cells: list[str]  # normalized, without trailing empty cells
    field_count: int  # including trailing empty cells
    line_count: int  # more than 1 if a quoted cell has a line break

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and self.cells[0] != "#"


def iterate_rows(name: str, text: str, separator: str, offset: int = 0) -> Iterator[TextRow]:
    """Yields the non-empty rows of `text`, starting at character `offset`."""
    position, line_number = offset, text.count("\n", 0, offset) + 1
    column_limit_error = InputError(
        f"{name}: has more than the limit of {limits.MAX_COLUMNS:,} columns"
    )
    # Space-aligned columns have many separators between them.
    max_separator_count = limits.MAX_COLUMNS * (30 if separator == " " else 1)

    def iterate_lines() -> Iterator[str]:
        nonlocal position
        while position < len(text):
            start, position = position, text.find("\n", position) + 1 or len(text)
            if text.count(separator, start, position) >= max_separator_count:
                raise column_limit_error
            yield text[start:position]

    try:
        for record in csv.reader(iterate_lines(), delimiter=separator, skipinitialspace=True):
            if len(record) > limits.MAX_COLUMNS:
                raise column_limit_error
            cells = [normalize_cell(cell) for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            line_count = text.count("\n", offset, position)
            if cells:
                yield TextRow(line_number, offset, cells, len(record), line_count)
            line_number += line_count
            offset = position
    except csv.Error:
        raise InputError(
            f"{name}: row {line_number} has a cell of over {csv.field_size_limit():,} characters; "
            "look for a quote that is never closed"
        ) from None


def get_body_rows(rows: list[TextRow]) -> list[TextRow]:
    """Returns the second half of the sample, which is assumed to be past any preamble."""
    return rows[len(rows) // 2 :]


def detect_column_count(rows: list[TextRow]) -> int:
    frequencies = Counter(len(row.cells) for row in get_body_rows(rows))
    return max(frequencies, key=lambda column_count: (frequencies[column_count], column_count))
