"""Infers what a column of text holds: numbers, numbers with a unit, or categories."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.data import limits
from neurosim.data.files import check_size
from neurosim.data.tabular.cells import (
    BOOLEAN_LITERALS,
    NumberNotation,
    is_infinite,
    is_missing,
    is_number,
    is_zero_padded,
)

type Array = NDArray[Any]

_MAX_NUMERIC_CLASS_COUNT = 20
_MAX_TYPO_COUNT = 10  # more distinct non-numbers indicate codes, such as 113803 and PC 17599
_MISSING_CATEGORY = re.compile(r"|\?|NA|(?i:#?n/a|<na>|null)|nan|NaN")
_REGION_CODE = re.compile(r"[A-Z]{2,4}")
_UNIT = re.compile(
    r"[+\-\u2212]?([$€£¥])\s*\d.*|.*\d(?:\s*([$€£¥%°]|°[CF])|\s+([^\W\d_][\w/]{0,4}))"
)


def find_missing_numbers(cells: Iterable[str]) -> set[str]:
    return {cell for cell in cells if is_missing(cell) and not is_infinite(cell)}


def find_missing_markers(cells: Sequence[str], is_numeric: bool) -> set[str]:
    """Returns the cells of a column that stand for a missing value."""
    if is_numeric:
        return find_missing_numbers(cells)
    markers = {cell for cell in cells if _MISSING_CATEGORY.fullmatch(cell)}
    others = set(cells) - markers
    if any(len(cell) == 2 for cell in others if _REGION_CODE.fullmatch(cell) and cell != "NO"):
        markers.discard("NA")  # beside EU, it is North America
    return markers


def holds_numbers(cell_counts: Counter[str]) -> bool:
    """Returns whether a column is numeric or Boolean, apart from missing cells and a few typos."""
    present = Counter(
        {
            cell: count
            for cell, count in cell_counts.items()
            if not is_missing(cell) or cell.lower() == "none"
        }
    )
    if all(map(is_number, present)) or all(cell.lower() in BOOLEAN_LITERALS for cell in present):
        return True
    return _has_typos(present)


def is_malformed_numeric_column(label_counts: Counter[str], notation: NumberNotation) -> bool:
    """Distinguishes numeric targets with a few invalid cells from classes such as 1, 2, 3+."""
    numbers = {cell for cell in label_counts if is_number(cell) and not is_zero_padded(cell)}
    non_numbers = label_counts.keys() - numbers
    if not numbers:
        return False
    if not non_numbers:
        return any(
            notation.parse_number(cell) is None and "x" not in cell.lower() for cell in numbers
        )
    if all(is_missing(cell) and cell.lower() != "none" for cell in non_numbers):
        return True
    return not all(map(is_zero_padded, non_numbers)) and _has_typos(label_counts)


def find_common_unit(cells: Sequence[str]) -> str:
    """Returns the currency sign or unit that each of the distinct `cells` has, or ""."""
    match = _UNIT.fullmatch(cells[0]) if cells else None
    unit = next(filter(None, match.groups())) if match else ""
    is_common = unit and all(unit in cell and is_number(remove_unit(cell, unit)) for cell in cells)
    return unit if is_common else ""


def remove_unit(cell: str, unit: str) -> str:
    return cell.replace(unit, "", 1).strip() if unit else cell


def is_empty_column(column: Array) -> bool:
    return column.dtype.kind == "U" and bool((column == "").all())


def convert_text_column(
    name: str, uniques: Sequence[str], inverse: Array, notation: NumberNotation
) -> Array:
    """Returns `uniques[inverse]` as bools or numbers if every cell parses, else as strings."""
    if all(cell.lower() in BOOLEAN_LITERALS for cell in uniques):
        return np.array([BOOLEAN_LITERALS[cell.lower()] for cell in uniques], dtype=bool)[inverse]
    values = list(takewhile(lambda value: value is not None, map(notation.parse_number, uniques)))
    if len(values) == len(uniques):
        if not all(isinstance(value, int) for value in values):
            return np.array(values, np.float64)[inverse]
        has_leading_zeros = not notation.codes and any(map(is_zero_padded, uniques))
        if not has_leading_zeros and all(abs(value or 0) < 2**63 for value in values):
            return np.array(values, np.int64)[inverse]
    # NumPy pads every cell to the longest, at 4 bytes per character.
    check_size(name, 4 * len(inverse) * max(map(len, uniques), default=0), limits.MAX_ARRAY_BYTES)
    return np.array(uniques, dtype=str).take(inverse)


def _has_typos(cell_counts: Counter[str]) -> bool:
    """Returns whether the non-numbers among mostly numeric cells look like mistakes."""
    non_numbers = {cell for cell in cell_counts if not is_number(cell)}
    numbers = cell_counts.keys() - non_numbers
    text_row_count, row_count = sum(map(cell_counts.__getitem__, non_numbers)), cell_counts.total()
    if 2 * text_row_count >= row_count:
        return False
    if any("." in cell or "," in cell for cell in numbers) or text_row_count == 1:
        return True
    has_codes = len(non_numbers) > _MAX_TYPO_COUNT and 10 * text_row_count > row_count
    return len(numbers) > _MAX_NUMERIC_CLASS_COUNT and not has_codes
