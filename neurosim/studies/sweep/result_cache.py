"""An on-disk cache of finished runs, keyed by a hash of everything that affects the result."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import neurosim.backends
from neurosim.common.errors import InputError
from neurosim.common.files import PathLike, write_atomically

DEFAULT_CACHE_DIRECTORY = ".neurosim-cache"


class ResultCache:
    """Stores one JSON file per run. If `directory` is None, caching is disabled."""

    def __init__(self, directory: PathLike | None) -> None:
        self.directory = None if directory is None else Path(directory)
        try:
            if self.directory and not self.directory.is_dir():
                self.directory.mkdir(parents=True, exist_ok=True)
                (self.directory / ".gitignore").write_text("*\n")
        except OSError as error:
            raise InputError(
                f"cannot create the cache directory {directory}: {error.strerror}; "
                "choose another with --cache, or pass --no-cache"
            ) from None

    def load_record(self, key: str) -> dict[str, Any] | None:
        """Returns None on a cache miss. A corrupt file counts as a miss."""
        if self.directory is None:
            return None
        try:
            content = json.loads((self.directory / f"{key}.json").read_bytes())
        except OSError, ValueError:
            return None
        return content.get(key) if isinstance(content, dict) else None

    def save_record(self, key: str, record: dict[str, Any]) -> None:
        if self.directory:
            with write_atomically(self.directory / f"{key}.json") as temporary_path:
                temporary_path.write_text(json.dumps({key: record}))


def compute_cache_key(*components: object) -> str:
    return hashlib.sha256(repr((compute_code_version(), components)).encode()).hexdigest()[:32]


@cache
def compute_code_version() -> str:
    """Hashes the source code, which can change in a checkout without a new version number."""
    digest = hashlib.sha256(f"{version('numba')} {version('numpy')}".encode())
    package_root = Path(neurosim.__file__).parent
    backend_paths = Path(neurosim.backends.__file__).parent.rglob("*.py")
    # In a checkout, neurosim/backends is a symlink, which only some Python versions follow.
    other_paths = (
        path
        for path in package_root.rglob("*.py")
        if not path.is_relative_to(package_root / "backends")
    )
    for path in [*sorted(other_paths), *sorted(backend_paths)]:
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()
