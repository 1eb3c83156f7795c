"""A text file with its layout: the input of pandas, and the line number of each row."""

import io
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neurosim.common.errors import InputError
from neurosim.common.text import format_count, quote_text
from neurosim.data.tabular.layout import detect_layout
from neurosim.data.tabular.rows import TextRow, iterate_rows
from neurosim.data.tabular.text_file import TextFile


class ByteScanResult(NamedTuple):
    line_count: int
    has_leading_zeros: bool  # some cell may be zero-padded, as in 007
    has_nul_or_lone_cr: bool  # pandas misparses both


class TableSource:
    """The text and layout of a table.

    Args:
        file: The text.
        separator: The cell separator, or None to detect it.
        header: The header's line number, 0 if there is no header, or None to detect it.
    """

    def __init__(self, file: TextFile, separator: str | None, header: int | None) -> None:
        self.name, self._file = file.name, file
        self.layout = detect_layout(self.name, file.sample, separator, header)
        self._preamble = file.sample[: self.layout.sample_rows[0].offset]  # with the header
        self._padding = f" \r\n{self.layout.separator}"
        self.scan_result = self._scan_bytes()

    def get_pandas_input(self) -> tuple[Path | io.BytesIO, int]:
        """Returns the path or buffer to parse, and the line count before the first data row."""
        has_multiline_quote = any(line.count('"') % 2 for line in self._preamble.split("\n"))
        if (
            not self._file.is_on_disk
            or self.scan_result.has_nul_or_lone_cr
            or has_multiline_quote
            or self._file.read_last_byte() in self._padding.encode()
        ):
            return io.BytesIO(
                self._file.text[len(self._preamble) :].rstrip(self._padding).encode()
            ), 0
        return self._file.path, self._preamble.count("\n")

    def iterate_rows(self) -> Iterator[TextRow]:
        return iterate_rows(self.name, self._file.text, self.layout.separator, len(self._preamble))

    def get_line_number(self, row_index: int) -> int:
        """Returns the first line of a data row. It rescans the text, so use it only for errors."""
        rows = islice(self.iterate_rows(), row_index, None)
        return next(rows, self.layout.sample_rows[-1]).line_number

    def find_blank_rows(self, row_count: int) -> list[int]:
        """Returns, for each blank row between the `row_count` rows, the index of the next row."""
        if self.scan_result.line_count - self._preamble.count("\n") <= row_count:
            return []
        data_text = self._file.text[len(self._preamble) :].rstrip(self._padding)
        if data_text.count("\n") < row_count:
            return []
        gaps = [
            following.line_number - row.line_number - row.line_count
            for row, following in pairwise(self.iterate_rows())
        ]
        spacing = min(gaps) if len(gaps) > 1 else 0  # a double-spaced file has no blank row
        return [index for index, gap in enumerate(gaps, 1) for _ in range(gap - spacing)]

    def build_parse_error(self, column_count: int) -> InputError:
        """Returns an error that explains why the text is not a table of `column_count` columns."""
        row = self.layout.sample_rows[0]
        for row in self.iterate_rows():
            if len(row.cells) > column_count:
                return InputError(
                    f"{self.name}: row {row.line_number} has "
                    f"{format_count(len(row.cells), 'cell')}, but the table has "
                    f"{format_count(column_count, 'column')}; name every column, and quote any "
                    f"cell that contains {quote_text(self.layout.separator)}"
                )
        return InputError(
            f"{self.name}: cannot be split into rows and columns; look for a quote that is never "
            f"closed, from row {row.line_number}, or for extra separators at the end of a row"
        )

    def _scan_bytes(self) -> ByteScanResult:
        """Scans the whole text once with NumPy, which is several times faster than `re` here."""
        line_count, has_leading_zeros, has_nul_or_lone_cr = 0, False, False
        window = b"\n"
        for block in self._file.iterate_blocks():
            window = window[-2:] + block  # the overlap finds patterns that span two blocks
            values = np.frombuffer(window, np.uint8)
            is_newline = values == ord("\n")
            line_count += int(np.count_nonzero(is_newline[-len(block) :]))
            has_nul_or_lone_cr |= b"\0" in window
            if b"\r" in window:
                is_lone_cr = (values[:-1] == ord("\r")) & ~is_newline[1:]
                lone_cr_count = int(np.count_nonzero(is_lone_cr))
                line_count += lone_cr_count
                has_nul_or_lone_cr |= lone_cr_count > 0
            # A cell may start after a separator, whitespace, a quote or a byte-order mark.
            preceding = values[:-2]
            starts_cell = (preceding == ord(self.layout.separator)) | (
                preceding.view(np.int8) <= ord('"')
            )
            is_padded = starts_cell & (values[1:-1] == ord("0")) & (values[2:] - ord("0") < 10)
            has_leading_zeros |= bool(is_padded.any())
        line_count += not window.endswith(b"\n")
        return ByteScanResult(line_count, has_leading_zeros, has_nul_or_lone_cr)
