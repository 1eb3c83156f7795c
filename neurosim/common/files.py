"""Validation of output paths, and atomic file writes."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import is_zipfile

from neurosim.common.errors import InputError

PathLike = str | os.PathLike[str]

_SIGNATURE_BYTE_COUNT = 2**16


def check_writable(path: PathLike, input_paths: Iterable[object] = ()) -> None:
    """Raises `InputError` if `path` cannot be written, so that a long run fails before it starts.

    It also refuses to overwrite any of the command's `input_paths`. Other objects are ignored.
    """
    target = Path(path)
    if os.path.isfile(target) and any(_is_input_file(target, source) for source in input_paths):
        raise InputError(f"cannot write {target}: this command reads it; choose another name")
    if target.is_dir():
        raise InputError(f"cannot write {target}: it is a directory")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: there is no folder {target.parent}")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise InputError(f"cannot write {target}: permission denied")


def check_replaceable(path: PathLike, kind: str, signature: bytes) -> None:
    """Raises `InputError` if `path` is a nonempty file of another kind than the one to be written.

    Args:
        path: The output file.
        kind: What will be written, such as "a model", for the error message.
        signature: A regular expression that matches the start of a file of that kind.
    """
    check_writable(path)
    if not os.path.isfile(path):
        return
    try:
        with Path(path).open("rb") as file:
            content = file.read(_SIGNATURE_BYTE_COUNT)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    if content and not re.match(signature, content, re.DOTALL):
        raise InputError(
            f"cannot write {path}: it exists and is not {kind}; choose another name, or delete it"
        )


def _is_input_file(file: Path, source: object) -> bool:
    if not isinstance(source, str | os.PathLike) or not os.path.exists(source):
        return False
    if os.path.isdir(source):  # of images or IDX files, beside which a model may be kept
        return file.resolve().is_relative_to(Path(source).resolve()) and not is_zipfile(file)
    return file.samefile(source)


def check_plot_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
        raise InputError(f"cannot draw to {path}: the name must end in .png, .svg, .pdf or .jpg")
    check_writable(path)


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path with the same suffix, which replaces `path` on success."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device
        yield Path(path)
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(4)}.partial{target.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        temporary.unlink(missing_ok=True)
