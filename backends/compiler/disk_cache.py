"""Stores compiled code on disk, with a checksum, so that a corrupt file is a cache miss."""

import hashlib
import os
import pickle
import uuid
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite

from .target import CPU_FEATURE_FLAGS, CPU_NAME, TARGET_TRIPLE

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def load_entry(name: str, key: str) -> Any:
    """Returns the value that was saved under `name` and `key` for this target, or None."""
    for path in _get_paths(name, key):
        with suppress(OSError):
            content = path.read_bytes()
            checksum, entry = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(entry).digest() == checksum:
                return pickle.loads(entry)
    return None


def save_entry(name: str, key: str, value: Any) -> None:
    """Writes to the first writable directory. If there is none, the next process recompiles."""
    entry = pickle.dumps(value)
    for path in _get_paths(name, key):
        temporary_path = path.with_name(f"{uuid.uuid4().hex}.tmp")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                temporary_path.write_bytes(hashlib.sha256(entry).digest() + entry)
                temporary_path.replace(path)
            finally:
                temporary_path.unlink(missing_ok=True)
            return


def _get_paths(name: str, key: str) -> list[Path]:
    digest = hashlib.sha256(f"{key} {_get_toolchain_identity()}".encode()).hexdigest()[:32]
    if configured := os.environ.get("NUMBA_CACHE_DIR"):
        directories = [Path(configured, "neurosim")]
    else:
        user_directory = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        directories = [Path(__file__).with_name("__pycache__"), Path(user_directory, "neurosim")]
    return [directory / f"{name}.{digest}.kernel" for directory in directories]


@cache
def _get_toolchain_identity() -> str:
    """Reads Numba's version file, since importing Numba or `importlib.metadata` is slow."""
    numba_spec = find_spec("numba")
    assert numba_spec
    numba_version = Path(str(numba_spec.origin)).with_name("_version.py").read_bytes()
    return repr((numba_version, llvmlite.__version__, TARGET_TRIPLE, CPU_NAME, CPU_FEATURE_FLAGS))
