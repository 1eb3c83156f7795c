"""Formatting of user-supplied text and numbers for messages."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

MISSING_VALUE = "-"


def quote_text(value: object, max_length: int = 60) -> str:
    """Returns `value` in quotes, truncated to `max_length`, with control characters escaped."""
    text = str(value)
    escaped = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:max_length])
    return f'"{escaped}{"..." if len(text) > max_length else ""}"'


def format_names(names: Sequence[str]) -> str:
    suffix = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(map(quote_text, names[:10])) + suffix


def escape_unprintable(text: str) -> str:
    """Escapes control characters, so that user text cannot move the cursor or break a line."""
    return text if text.isprintable() else repr(text)[1:-1]


def format_percent(ratio: float | None) -> str:
    return MISSING_VALUE if ratio is None else f"{ratio:.1%}"


def format_number(value: float | None, digit_count: int = 4) -> str:
    return MISSING_VALUE if value is None else f"{value + 0.0:.{digit_count}g}"


def format_exact(value: float) -> str:
    """Returns the shortest text that parses back to `value`. Negative zero becomes "0"."""
    return repr(float(value) + 0.0).removesuffix(".0")


def format_cells(values: NDArray[Any], format_value: Callable[[Any], str]) -> NDArray[Any]:
    """Returns an array of strings. Formats each distinct value once, since logic has few."""
    distinct = np.unique(values)
    texts = np.array([*map(format_value, distinct.tolist())], object)
    return texts[np.searchsorted(distinct, values)]


def format_vector(values: Sequence[float], max_length: int = 8, *, exact: bool = False) -> str:
    """Formats `values` to 6 digits or, with `exact` and at most `max_length` of them, in full."""
    if len(values) > max_length:
        items = [*(format_number(value, 6) for value in values[:max_length]), "..."]
    else:
        items = [format_exact(value) if exact else format_number(value, 6) for value in values]
    return items[0] if len(values) == 1 else f"({', '.join(items)})"


def format_count(count: int, noun: str) -> str:
    """Returns "1 row" or "1,200 rows". `noun` must take its plural with an "s"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
