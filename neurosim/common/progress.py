"""The type of progress callbacks."""

from collections.abc import Callable

type ProgressCallback = Callable[[str, float, float], None]  # label, completed, total
