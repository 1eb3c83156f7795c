"""Writes an export's files, and overwrites only unmodified files of an earlier export."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from neurosim.common.errors import InputError
from neurosim.common.files import write_atomically

MANIFEST_NAME = ".neurosim-export.json"

type _Manifest = dict[str, list[str]]  # the SHA-256 digests of each exported file


def write_output_directory(directory: Path, files: Mapping[str, str]) -> None:
    """Writes `files`, or nothing if one of them would overwrite a user's file."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"--out must name a directory, but {directory} is a file")
    manifest_path = directory / MANIFEST_NAME
    previous = _read_manifest(manifest_path)
    for name in files:
        path = directory / name
        if path.is_symlink() or (path.exists() and _hash_file(path) not in previous.get(name, ())):
            cause = "was modified after export wrote it" if name in previous else "was not exported"
            raise InputError(f"{path} exists, and {cause}; move it, or choose another --out")
    digests = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create the directory {directory}: {error.strerror}") from None
    # List the old and the new digests until the end, so that an interrupted export can be rerun.
    pending = {name: [*previous.get(name, ()), digest] for name, digest in digests.items()}
    _write_manifest(manifest_path, previous | pending)
    for name, text in files.items():
        _write_text(directory / name, text)
    manifest = previous | {name: [digest] for name, digest in digests.items()}
    for path in directory.glob("*.hex"):  # stale vectors could be mistaken for this export's
        is_exported = not path.is_symlink() and _hash_file(path) in previous.get(path.name, ())
        if is_exported and path.name not in files:
            path.unlink()
            del manifest[path.name]
    _write_manifest(manifest_path, manifest)


def _write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(text.encode())


def _hash_file(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def _write_manifest(path: Path, manifest: _Manifest) -> None:
    _write_text(path, json.dumps({"exported": manifest}, indent=1))


def _read_manifest(path: Path) -> _Manifest:
    if not path.exists() and not path.is_symlink():
        return {}
    try:
        if path.is_file() and not path.is_symlink():
            entries = json.loads(path.read_bytes())["exported"]
            return {name: list(digests) for name, digests in entries.items()}
    except ValueError, LookupError, TypeError, AttributeError:
        pass
    raise InputError(f"{path} is not a valid export manifest; move it, or choose another --out")
