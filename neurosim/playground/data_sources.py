"""Resolves the data that a page selects. No text from the page is ever opened as a path."""

import csv
import io
import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neurosim.common.errors import InputError, suggest_name
from neurosim.common.text import quote_text
from neurosim.data import load
from neurosim.data.builtin import BUILTIN_DATASETS
from neurosim.playground import limits

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".data", ".xlsx")


@dataclass(frozen=True)
class DataSource:
    """Training data, as the engine loads it and as a copied command names it."""

    location: str
    argument: str
    generated_text: str | None = None  # the content of a table that exists only in the page
    class_column: str | None = None  # of that table


class SessionFiles:
    """A temporary directory for a tab's uploads and exports."""

    def __init__(self) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="neurosim-playground-")
        self._display_names: dict[str, str] = {}

    def close(self) -> None:
        self._directory.cleanup()

    def write_file(self, category: str, name: str, content: bytes, suffixes: Sequence[str]) -> str:
        """Stores `content`, replacing the previous file of `category`, and returns its path.

        Only the suffix of `name` enters the path, and it must be one of `suffixes`.
        """
        suffix = Path(name).suffix.lower()
        if suffix not in suffixes:
            raise InputError(f"{quote_text(name)}: the name must end in {', '.join(suffixes)}")
        path = Path(self._directory.name, category, category + suffix)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        self._display_names[str(path)] = name
        return str(path)

    def restore_names(self, message: str) -> str:
        """Replaces each temporary path in `message` with the name that the user knows."""
        for path, name in self._display_names.items():
            message = message.replace(path, name)
        return message


def check_startup_data(data: str) -> None:
    """Raises the loader's error if `data` does not exist. Its content depends on the options."""
    if not os.path.exists(data):
        load(data, labelled=False)


def resolve_builtin(name: str) -> DataSource:
    if name not in BUILTIN_DATASETS:
        hint = suggest_name(name, BUILTIN_DATASETS)
        raise InputError(f"{quote_text(name)} is not a built-in data set; {hint}")
    # The prefix selects the built-in set even if a file has its name.
    return DataSource(f"builtin:{name}", f"builtin:{name}" if os.path.exists(name) else name)


def store_table(files: SessionFiles, name: str, content: bytes) -> DataSource:
    limits.check_limit(name, len(content), "bytes", limits.MAX_TABLE_BYTES)
    location = files.write_file("table", name, content, TABLE_SUFFIXES)
    return DataSource(location, f"./{name}" if name.startswith("-") else name)


def store_points(files: SessionFiles, points: Sequence[Sequence[float]]) -> DataSource:
    """Stores rows of (x, y, class index), or of (x, y) for a regression, as `points.csv`."""
    limits.check_limit("the drawing", len(points), "points", limits.MAX_POINTS)
    class_column = "class" if all(len(point) == 3 for point in points) else None
    if class_column:
        rows = [(x, y, chr(ord("A") + int(index) % 26)) for x, y, index in points]
        text = format_csv(["x", "y", class_column], rows)
    else:
        text = format_csv(["x", "y"], points)
    location = files.write_file("points", "points.csv", text.encode(), TABLE_SUFFIXES)
    return DataSource(location, "points.csv", text, class_column)


def format_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()
