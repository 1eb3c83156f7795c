"""Size-limited file reading, with I/O and decoding errors translated to `InputError`."""

import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from neurosim.common.errors import InputError
from neurosim.common.text import quote_text

_MAX_DEFLATE_RATIO = 1032


@contextmanager
def translate_read_errors(
    path: Path, format_name: str, *extra_error_types: type[Exception]
) -> Iterator[None]:
    """Converts the exceptions of a library that reads `path` to `InputError`.

    Args:
        path: The file being read.
        format_name: The expected format, with its article, such as "a gzip file".
        extra_error_types: Further exception types that indicate a corrupt file.
    """
    error_types: tuple[type[Exception], ...] = (
        OSError,
        EOFError,
        zlib.error,
        zipfile.BadZipFile,
        *extra_error_types,
    )
    try:
        yield
    except InputError:
        raise
    except error_types as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: cannot be read: {error.strerror.lower()}") from None
        raise InputError(
            f"{path}: is damaged, or is not {format_name} ({quote_text(error, 120)}); "
            "save or copy it again"
        ) from None


def check_size(name: object, byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise InputError(
            f"{name}: needs more than the limit of {max_bytes / 2**20:,.0f} MiB uncompressed; "
            "use a subset of the data"
        )


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Reads at most `max_bytes` from a pipe or a file. A gzipped file is decompressed."""
    with translate_read_errors(path, "a gzip file"), path.open("rb") as file:
        check_size(path, path.stat().st_size, max_bytes)
        if not path.is_file():
            contents = bytearray()
            while block := file.read(2**20):
                contents += block
                check_size(path, len(contents), max_bytes)
            return bytes(contents)
        if not is_gzipped(path):
            return path.read_bytes()
        file.seek(-4, os.SEEK_END)
        declared_size = int.from_bytes(file.read(4), "little")
        check_size(path, declared_size, max_bytes)
        file.seek(0)
        with gzip.open(file) as stream:
            decompressed = stream.read(min(declared_size, _MAX_DEFLATE_RATIO * path.stat().st_size))
            if not stream.read(1):
                return decompressed
            # The declared size covers only the last gzip member, modulo 4 GiB.
            # Seeking measures the true size without keeping the data in memory.
            check_size(path, stream.seek(max_bytes + 1), max_bytes)
            stream.seek(0)
            return stream.read()


def check_archive_size(path: Path, max_bytes: int) -> None:
    """Rejects a zip file whose members exceed `max_bytes` in total when decompressed.

    The declared sizes are sufficient, because `zipfile` never reads past them.
    """
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()), max_bytes)
