"""A file's text as UTF-8. A plain UTF-8 file stays on disk, where pandas reads it in parallel."""

import io
import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO

from neurosim.common.errors import InputError
from neurosim.data import limits
from neurosim.data.files import check_size, is_gzipped, read_bytes, translate_read_errors

_SAMPLE_LINE_COUNT = 2000
_BLOCK_BYTES = 2**17  # fits in the CPU cache
# An unrestricted detector misreads short Western labels as other scripts.
_EXCEL_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]


class TextFile:
    """The text of a file or a pipe, which may be gzipped.

    Args:
        path: The file.
        encoding: Its text encoding. If None, it must be UTF-8 or one that Excel writes.
        text: The text to use instead of the file's contents.
    """

    def __init__(self, path: Path, encoding: str | None = None, text: str | None = None) -> None:
        self.name, self.path = str(path), path.absolute()
        self._contents = None if text is None else text.encode(errors="replace")
        with translate_read_errors(path, "a table"):
            if text is None and (not path.is_file() or is_gzipped(path)):
                self._contents = read_bytes(path, limits.MAX_TABLE_BYTES)
            check_size(path, path.stat().st_size, limits.MAX_TABLE_BYTES)
            self._convert_to_utf8(encoding or ("utf-8" if text else None))
            with self._open_stream() as file:
                self.sample = self._decode_text(b"".join(islice(file, _SAMPLE_LINE_COUNT)))

    @property
    def is_on_disk(self) -> bool:
        return self._contents is None

    @cached_property
    def text(self) -> str:
        with translate_read_errors(self.path, "a table"), self._open_stream() as file:
            return self._decode_text(file.read())

    def iterate_blocks(self) -> Iterator[bytes]:
        with self._open_stream() as file:
            while block := file.read(_BLOCK_BYTES):
                yield block

    def read_last_byte(self) -> bytes:
        """Returns the byte before the final line ending."""
        with self._open_stream() as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 3))
            return file.read().removesuffix(b"\n").removesuffix(b"\r")[-1:]

    def _open_stream(self) -> IO[bytes]:
        return self.path.open("rb") if self._contents is None else io.BytesIO(self._contents)

    def _convert_to_utf8(self, encoding: str | None) -> None:
        """Replaces the contents with UTF-8, unless they are detected as that."""
        with self._open_stream() as file:
            contents = file.read()
        source_encoding = encoding or self._detect_encoding(contents)
        if encoding or source_encoding not in ("ascii", "utf-8", "utf-8-sig"):
            try:
                self._contents = contents.decode(source_encoding).encode()
            except UnicodeError as error:
                raise InputError(f"{self.name}: is not {source_encoding} text: {error}") from None

    def _detect_encoding(self, contents: bytes) -> str:
        import chardet

        encoding = chardet.detect(
            contents,
            max_bytes=limits.MAX_TABLE_BYTES,
            include_encodings=_EXCEL_ENCODINGS,
            no_match_encoding=None,
            compat_names=False,
        )["encoding"]
        if encoding is None:
            raise InputError(
                f"{self.name}: is not UTF-8, UTF-16 or Windows-1252 text; if it is text, "
                "pass its --encoding, such as shift_jis or utf-16-le, or save it as UTF-8"
            )
        return encoding

    def _decode_text(self, contents: bytes) -> str:
        """Decodes UTF-8, and converts each lone CR to LF."""
        text = contents.decode("utf-8-sig")
        if (nul_offset := text.find("\0")) >= 0:
            line_number = text.count("\n", 0, nul_offset) + 1
            raise InputError(
                f"{self.name}: row {line_number} has a NUL byte, so it is not plain text; "
                "if it is UTF-16 without a byte-order mark, pass --encoding utf-16-le"
            )
        return re.sub("\r(?!\n)", "\n", text) if "\r" in text else text
