"""Finds the header of a table when `--header` is not given."""

from collections import Counter
from itertools import pairwise

import numpy as np

from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.data.tabular.cells import BOOLEAN_LITERALS, is_missing, is_number
from neurosim.data.tabular.rows import TextRow, detect_column_count, get_body_rows

_MIN_ROW_COUNT = 10  # required to classify the first row as an outlier


def detect_header(name: str, rows: list[TextRow]) -> tuple[TextRow | None, int]:
    """Returns the header, if there is one, and the index in `rows` of the first data row.

    A row that might be data is never skipped: it is parsed, and yields values or an error.
    """
    column_count = detect_column_count(rows)
    body = [row.cells for row in get_body_rows(rows) if len(row.cells) >= column_count]
    counts = Counter(index for cells in body for index, cell in enumerate(cells) if _is_value(cell))
    numeric_columns = {index for index, count in counts.items() if 2 * count >= len(body)}
    full_indices = [index for index, row in enumerate(rows) if len(row.cells) >= column_count]
    if not numeric_columns:  # names, unlike most categories, do not recur below
        index = next((i for i in full_indices if not rows[i].is_comment), full_indices[0])
        cells, below = rows[index].cells, [row.cells for row in rows[index + 1 :]]
        recurring_count = sum(_occurs_in_column(cell, i, below) for i, cell in enumerate(cells))
        if 0 < 2 * recurring_count < len(cells):
            raise _create_ambiguity_error(name, rows[index], "has only text, some of which recurs")
        return (None, index) if recurring_count else (rows[index], index + 1)

    start = _count_metadata_rows(rows, column_count)
    data_indices = (
        index
        for index in range(start, len(rows))
        if _is_data_row(rows[index], body, numeric_columns, column_count)
    )
    data_start = next(data_indices, len(rows))
    candidates = [index for index in full_indices if start <= index < data_start]
    if data_start < len(rows):
        below = [rows[index].cells for index in full_indices if index > data_start]
        if _is_numeric_header(name, rows[data_start], below, numeric_columns):
            candidates.append(data_start)
        elif data_start and not candidates:
            _check_title_row(name, rows[data_start - 1], rows[data_start:], column_count)
    if not candidates:
        return None, data_start
    index = next((i for i in candidates if _has_distinct_names(rows[i])), candidates[-1])
    return rows[index], index + 1


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in BOOLEAN_LITERALS


def _occurs_in_column(cell: str, column_index: int, rows: list[list[str]]) -> bool:
    return any(cells[column_index : column_index + 1] == [cell] for cells in rows)


def _has_distinct_names(row: TextRow) -> bool:
    """A row of column group names has empty or duplicate cells."""
    return not row.is_comment and len(set(row.cells)) == len(row.cells) and all(row.cells[1:])


def _count_metadata_rows(rows: list[TextRow], column_count: int) -> int:
    """Counts leading rows such as "Rate,1000", if an empty line and a header follow them."""
    for row_count, (row, next_row) in enumerate(pairwise(rows), 1):
        if _is_value(row.cells[0]) or (
            2 < column_count <= len(row.cells) and any(map(_is_value, row.cells))
        ):
            break
        is_header = len(next_row.cells) >= column_count and not any(
            _is_value(cell) or (cell and is_missing(cell)) for cell in next_row.cells
        )
        if is_header and next_row.line_number > row.line_number + row.line_count:
            return row_count
    return 0


def _is_data_row(
    row: TextRow, body: list[list[str]], numeric_columns: set[int], column_count: int
) -> bool:
    if len(row.cells) < column_count and not _is_value(row.cells[0]):
        return 0 not in numeric_columns and len(row.cells) > 2 and any(map(_is_value, row.cells))
    if row.cells[0].startswith("# "):
        return False
    cells = [cell for index, cell in enumerate(row.cells) if index in numeric_columns]
    text_count = sum(not _is_value(cell) and not is_missing(cell) for cell in cells)
    value_count = sum(map(_is_value, cells))
    if value_count and value_count >= text_count:
        return True
    labels = {index: cell for index, cell in enumerate(row.cells) if index not in numeric_columns}
    if not text_count and cells not in ([""], ["Na"]):  # a row index has no name; Na is sodium
        return True
    others = [cells for cells in body if cells != row.cells]
    return bool(labels) and all(
        cell and _occurs_in_column(cell, index, others) for index, cell in labels.items()
    )


def _is_numeric_header(
    name: str, row: TextRow, below: list[list[str]], numeric_columns: set[int]
) -> bool:
    """Detects names such as wavelengths: a monotonic sequence, unlike the rows below.

    Without a text name beside it, the sequence could also be data, which raises `InputError`.
    """
    indices = [i for i, cell in enumerate(row.cells) if i in numeric_columns and is_number(cell)]
    if len(indices) > 3 and row.cells[-1] == "0":
        indices.pop()  # pandas numbers the columns of a joined target from 0 again
    values = np.array([[_parse_float(cells[i]) for i in indices] for cells in [row.cells, *below]])
    with np.errstate(all="ignore"):
        steps = np.diff(values).round(6)
        if len(indices) < 2 or not ((steps[0] > 0).all() or (steps[0] < 0).all()):
            return False
        is_even = (steps == steps[:, :1]).all(axis=1) & (steps[:, 0] != 0)
        is_unusual = bool(is_even[0] and steps[0, 0] == 1 and (values[1:] % 1).any(axis=1).all())
        is_unusual &= len(below) > 0 and values[0, 0] in (0, 1)
        if len(below) >= _MIN_ROW_COUNT:
            low, high = np.fmin.reduce(values[1:]), np.fmax.reduce(values[1:])
            is_unusual |= bool(((values[0] < 2 * low - high) | (values[0] > 2 * high - low)).all())
            is_unusual |= bool(len(indices) >= 5 and is_even[0] and not is_even[1:].any())
    texts = {index: cell for index, cell in enumerate(row.cells) if not _is_value(cell)}
    if any(index in numeric_columns and not is_missing(cell) for index, cell in texts.items()):
        return is_unusual or bool(is_even[0] and len(indices) > 2)
    if is_unusual and any(not _occurs_in_column(cell, i, below) for i, cell in texts.items()):
        return len(below) >= _MIN_ROW_COUNT or len(indices) > 2
    if is_unusual and len(indices) > 2:
        reason = f"is the sequence {', '.join(row.cells[:3])}, ..., unlike the rows below"
        raise _create_ambiguity_error(name, row, reason)
    return False


def _create_ambiguity_error(name: str, row: TextRow, reason: str) -> InputError:
    return InputError(
        f"{name}: row {row.line_number} {reason}, so it could be column names or data; "
        f"pass --header {row.line_number} or --header none"
    )


def _parse_float(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _check_title_row(name: str, title: TextRow, rows: list[TextRow], column_count: int) -> None:
    """Rejects a short row above headerless data if it could be an incomplete header or row."""
    if title.is_comment or title.line_number + 1 < rows[0].line_number:
        return
    # Two integer columns may be one column with decimal commas.
    are_integers = all(cell.lstrip("-").isdecimal() for row in rows for cell in row.cells)
    is_label = not _is_value(rows[0].cells[0])
    if len(title.cells) > 1 or is_label or (column_count == 2 and are_integers):
        raise InputError(
            f"{name}: row {title.line_number} has {format_count(len(title.cells), 'cell')}, but "
            f"the rows below have {column_count:,}; name every column, or put an empty row below a "
            "title. If the numbers have decimal commas, pass --delimiter ';'"
        )
