"""Classifies and parses the text of a cell: a localized number, an integer code, or a label."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_UNICODE_MINUS = "\u2212"
_GROUP_SEPARATORS = " \u00a0\u202f\u2009'\u2019"  # thousands separators other than "." and ","
# These two tables are keyed by decimal mark.
_PLAIN_NUMBER = {
    mark: re.compile(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?") for mark in ".,"
}
_GROUPED_NUMBER = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}{_GROUP_SEPARATORS}]\d{{3}})+([{mark}]\d+)?")
    for mark, other in (".,", ",.")
}
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 or 1.234
_INTEGER = re.compile(r"[+-]?\d{1,400}")
_HEX_INTEGER = re.compile(r"[+-]?0[xX][0-9a-fA-F]{1,16}")
_ANY_NUMBER = re.compile(
    "|".join(p.pattern for p in (*_PLAIN_NUMBER.values(), *_GROUPED_NUMBER.values(), _HEX_INTEGER))
)
_ZERO_PADDED = re.compile(r"0\d+")
_MISSING_VALUE = re.compile(
    r"|[+-]?(nan|inf|infinity)|n/?a|<na>|null|none|-+|\?|#[a-z/0]+[!?]|#n/a", re.IGNORECASE
)
BOOLEAN_LITERALS = {"true": True, "false": False}


def normalize_cell(cell: str) -> str:
    """Strips whitespace and applies NFC, so that visually identical text compares equal."""
    return unicodedata.normalize("NFC", cell.strip().replace("\r\n", "\n"))


def is_missing(cell: str) -> bool:
    """Returns whether `cell` is empty, or a common marker for a missing or non-finite value."""
    return bool(_MISSING_VALUE.fullmatch(cell))


def is_infinite(cell: str) -> bool:
    return cell.lower().lstrip("+-") in ("inf", "infinity")


def is_zero_padded(cell: str) -> bool:
    """Returns whether `cell` has leading zeros. As labels, 007 and 7 are distinct."""
    return bool(_ZERO_PADDED.fullmatch(cell))


def is_hex(cell: str) -> bool:
    return bool(_HEX_INTEGER.fullmatch(cell))


def is_number(cell: str) -> bool:
    """Returns whether `cell` is a number in any supported notation."""
    return bool(_ANY_NUMBER.fullmatch(cell.replace(_UNICODE_MINUS, "-")))


def find_ambiguous_thousands(column: Sequence[str]) -> int | None:
    """Returns the index of a cell that, between semicolons, may have a thousands separator.

    That is one such as 1.234, or 1,200 among integers.
    """
    has_integers = any(_INTEGER.fullmatch(cell) for cell in column)
    for index, cell in enumerate(column):
        if _AMBIGUOUS_NUMBER.fullmatch(cell) and (
            "." in cell or (has_integers and cell[-1] == "0")
        ):
            return index
    return None


@dataclass(frozen=True)
class NumberNotation:
    """The number notation of one file."""

    decimal_mark: str | None = "."  # None if no cell determines it
    has_thousands_separator: bool = False  # shown by an unambiguous cell, such as 1,234.5
    codes: bool = False  # only decimal or hexadecimal integers are valid

    def parse_number(self, cell: str) -> int | float | None:
        """Returns the value of `cell`, or None if it is not a finite number in this notation."""
        cell = cell.replace(_UNICODE_MINUS, "-")
        if self.codes and is_hex(cell):
            return int(cell, 16)
        if _INTEGER.fullmatch(cell):
            return int(cell) if math.isfinite(float(cell)) else None
        if self.codes:
            return None
        mark = self.decimal_mark or "."
        if _PLAIN_NUMBER[mark].fullmatch(cell):
            value = float(cell.replace(",", "."))
            return value if math.isfinite(value) else None
        if _GROUPED_NUMBER[mark].fullmatch(cell) and (
            self.has_thousands_separator or not _AMBIGUOUS_NUMBER.fullmatch(cell)
        ):
            return self.parse_number(re.sub(rf"[^\d+\-{mark}]", "", cell))
        return None

    def describe_parse_error(self, cell: str) -> str:
        """Returns the end of an error message: why `parse_number` rejects `cell`, and the fix."""
        if is_missing(cell):
            return "is not a finite number; fill in the value or delete the row"
        if self.codes:
            return "is not an integer code; write it in decimal (-88) or in hex (0x3A8)"
        if is_hex(cell):
            return "is in hex, which is read only as an integer code (--raw)"
        if _AMBIGUOUS_NUMBER.fullmatch(cell):
            return (
                "could have a decimal mark or a thousands separator; "
                "pass --decimal . or --decimal , to say which is the decimal mark"
            )
        if _PLAIN_NUMBER[self.decimal_mark or "."].fullmatch(cell) or _INTEGER.fullmatch(cell):
            return "is too large for a 64-bit float"
        if is_number(cell):
            return "has a different decimal mark from the rest of the file; use one mark throughout"
        return "is not a number; use plain decimal notation, such as -1234.5"


def detect_notation(
    cells: Iterable[str], separator: str, decimal_mark: str | None = None
) -> NumberNotation:
    """Infers the notation of `cells`. `decimal_mark` is passed if it is already known."""
    mark_counts = {".": 0, ",": 0}
    marks_with_grouping, ambiguous_marks = set(), set()
    for cell in cells:
        cell = cell.replace(_UNICODE_MINUS, "-")
        if _AMBIGUOUS_NUMBER.fullmatch(cell):
            ambiguous_marks.add(cell[-4])
            continue
        for mark, other_mark in (".,", ",."):
            is_grouped = _GROUPED_NUMBER[mark].fullmatch(cell)
            if mark in cell and (is_grouped or _PLAIN_NUMBER[mark].fullmatch(cell)):
                mark_counts[mark] += 1
            if is_grouped and other_mark in cell:
                marks_with_grouping.add(mark)
    if decimal_mark is None and any(mark_counts.values()):
        decimal_mark = max(mark_counts, key=mark_counts.__getitem__)
    if decimal_mark is None and separator == ";" and ambiguous_marks == {","}:
        decimal_mark = ","  # spreadsheets use semicolons in locales with a decimal comma
    return NumberNotation(decimal_mark, (decimal_mark or ".") in marks_with_grouping)
