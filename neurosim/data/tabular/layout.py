"""Detects the layout of delimited text: its separator, preamble, header and first data row."""

import re
from dataclasses import dataclass
from itertools import islice, takewhile

from neurosim.common.errors import InputError
from neurosim.data.tabular.cells import is_number
from neurosim.data.tabular.header_detection import detect_header
from neurosim.data.tabular.rows import TextRow, detect_column_count, get_body_rows, iterate_rows

_SEPARATORS = "\t;,| "  # in order of preference, for ties
_EXCEL_SEPARATOR_HINT = re.compile(r'"?sep=([\t;,|])"?[\t;,|]*\r?\n')
_MAX_SAMPLE_ROWS = 200
_MIN_SAMPLE_ROWS = 20  # sampled even if they exceed _MAX_SAMPLE_CELLS
_MAX_SAMPLE_CELLS = 20_000


@dataclass(frozen=True)
class TableLayout:
    separator: str
    header: list[str] | None
    sample_rows: list[TextRow]  # the first data rows


def detect_layout(
    name: str, text: str, separator: str | None, header_line: int | None
) -> TableLayout:
    """Detects the layout from `text`, the start of a file.

    `separator` and `header_line` are detected if None. A `header_line` of 0 means no header.
    """
    offset = 0
    if hint := _EXCEL_SEPARATOR_HINT.match(text):
        separator, offset = separator or hint[1], hint.end()
    if header_line:
        offset = sum(len(line) + 1 for line in text.split("\n")[: header_line - 1])
    separator = separator or _detect_separator(name, text[offset:])
    rows = _read_sample_rows(name, text, separator, offset)
    if not rows:
        location = f" from row {header_line}" if header_line else "; save or export the table again"
        raise InputError(f"{name}: is empty{location}")
    if header_line is None:
        header, data_start = detect_header(name, rows)
    elif header_line:
        header, data_start = rows[0], 1
    else:
        header, data_start = None, len([*takewhile(lambda row: row.is_comment, rows)])
    if data_start == len(rows):
        raise InputError(f"{name}: has no rows of data below row {rows[-1].line_number}")
    names = _get_column_names(header, detect_column_count(rows)) if header else None
    return TableLayout(separator, names, rows[data_start:])


def _get_column_names(row: TextRow, column_count: int) -> list[str]:
    """Removes the comment sign that numpy.savetxt writes before the names."""
    first_name, *names = row.cells
    if first_name == "#" and len(names) >= column_count:
        return names
    return [first_name.removeprefix("# "), *names]


def _read_sample_rows(name: str, text: str, separator: str, offset: int = 0) -> list[TextRow]:
    rows, cell_count = [], 0
    for row in islice(iterate_rows(name, text, separator, offset), _MAX_SAMPLE_ROWS):
        rows.append(row)
        cell_count += row.field_count
        if cell_count > _MAX_SAMPLE_CELLS and len(rows) >= _MIN_SAMPLE_ROWS:
            break
    return rows


def _detect_separator(name: str, text: str) -> str:
    """Of the separators that split most rows, selects the one with the most numeric cells."""
    scores: dict[str, float] = {}
    first_error = None
    for separator in _SEPARATORS:
        try:
            rows = _read_sample_rows(name, text, separator) if separator in text else []
        except InputError as error:
            first_error = first_error or error
            continue
        body_rows = get_body_rows(rows)
        if 2 * sum(row.field_count > 1 for row in body_rows) >= len(body_rows) > 0:
            cells = [cell for row in body_rows for cell in row.cells]
            numeric_fraction = sum(map(is_number, cells)) / len(cells)
            # Spaces also occur inside cells, so they need stronger evidence.
            if (
                separator != " "
                or (numeric_fraction >= 0.5 and not any(scores.values()))
                or numeric_fraction == 1
            ):
                scores[separator] = numeric_fraction
    if first_error and not scores:
        raise first_error
    return max(scores, key=scores.__getitem__, default=",")
