"""Converts an Excel workbook to tab-separated text, so that it is parsed like any other table."""

import csv
import io
import warnings
from pathlib import Path
from typing import Any

from neurosim.common.errors import InputError
from neurosim.common.text import format_names
from neurosim.data import limits
from neurosim.data.files import check_archive_size, check_size, translate_read_errors
from neurosim.data.tabular.cells import is_number

_MAX_WORKSHEET_ROWS = 2**20  # Excel's own limit


def convert_workbook_to_tsv(path: Path) -> str:
    """Converts the one visible sheet with numeric rows or, failing that, with any content."""
    import openpyxl

    # openpyxl can raise any exception type on a corrupt file, and warns about ignored styles.
    with (
        translate_read_errors(path, "an Excel workbook", Exception),
        warnings.catch_warnings(action="ignore"),
    ):
        check_archive_size(path, limits.MAX_WORKBOOK_BYTES)
        with path.open("rb") as file:
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {
                worksheet.title: _convert_worksheet(path, worksheet)
                for worksheet in workbook
                if worksheet.sheet_state == "visible"
            }
    titles = [title for title, (_, has_numeric_rows) in sheets.items() if has_numeric_rows]
    titles = titles or [title for title, (text, _) in sheets.items() if text.strip()]
    if len(titles) > 1:
        raise InputError(
            f"{path}: has data on several sheets ({format_names(titles)}); "
            "save the required sheet as a separate file"
        )
    return sheets[titles[0]][0] if titles else ""


def _convert_worksheet(path: Path, worksheet: Any) -> tuple[str, bool]:
    """Returns the sheet's text, and whether at least two of its rows contain a number."""
    from openpyxl.utils.escape import unescape  # Excel stores a carriage return as _x000D_

    worksheet.reset_dimensions()  # some programs declare too few rows
    text, numeric_row_count = io.StringIO(), 0
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    for row_number, row in enumerate(worksheet.iter_rows(values_only=True), 1):
        if row_number > _MAX_WORKSHEET_ROWS:
            raise ValueError(f"a sheet has more than {_MAX_WORKSHEET_ROWS:,} rows")
        writer.writerow(
            unescape(cell).replace("\r", "") if isinstance(cell, str) else cell for cell in row
        )
        check_size(path, text.tell(), limits.MAX_WORKBOOK_BYTES)
        if numeric_row_count < 2:
            numeric_row_count += any(is_number(str(cell)) for cell in row)
    return text.getvalue(), numeric_row_count > 1
