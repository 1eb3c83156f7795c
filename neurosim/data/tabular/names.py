"""Compares column names and labels, ignoring differences of spelling such as case."""

import unicodedata
from collections.abc import Sequence


def fold_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def fold_label(label: str) -> str:
    """Returns a key that is equal for spellings of one label, such as "Yes" and "yes."."""
    key = fold_name(label).rstrip(".")
    # Case is significant in short labels, such as letters and genotypes.
    return key if len(key) > 2 or key in ("no", "on") else label


def match_names(requested: Sequence[str], available: Sequence[str]) -> list[int | None]:
    """Returns each requested name's index in `available`, or None if it has no match.

    An exact match takes priority. Otherwise a unique case-insensitive match is used.
    """
    exact_indices = {name: index for index, name in enumerate(available)}
    folded_indices: dict[str, int | None] = {}
    for name in exact_indices.keys() - set(requested):
        key = fold_name(name)
        folded_indices[key] = None if key in folded_indices else exact_indices[name]
    return [
        exact_indices[name] if name in exact_indices else folded_indices.pop(fold_name(name), None)
        for name in requested
    ]
