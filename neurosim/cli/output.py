"""Results go to stdout. Progress and notices go to stderr."""

import json
import logging
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neurosim.common.progress import ProgressCallback

_QUIET_SECONDS = 1.0  # a shorter run shows no progress
_LINE_SECONDS = 10.0  # between progress lines, when stderr is no terminal


class StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def print_json(result: Any) -> None:
    try:
        print(json.dumps(result, allow_nan=False))
    except ValueError:
        print(json.dumps(_replace_non_finite(result)))


def _replace_non_finite(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they become null."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    bar: Any = None
    start_time: float | None = None
    last_print_time = 0.0

    def report_progress(label: str, completed: float, total: float) -> None:
        nonlocal bar, start_time, last_print_time
        now = time.monotonic()
        start_time = start_time or now
        if now - start_time < _QUIET_SECONDS:
            return
        if sys.stderr.isatty():
            bar = bar or _start_bar()
            bar.update(bar.task_ids[0], description=label, completed=completed, total=total)
        elif now - max(last_print_time, start_time) >= _LINE_SECONDS:
            last_print_time = now
            print(f"{label}: {completed / (total or 1):.0%}", file=sys.stderr)

    try:
        yield report_progress
    finally:
        if bar:
            bar.stop()


def _start_bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("")
    bar.start()
    return bar
