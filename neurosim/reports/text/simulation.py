"""Text reports of a simulation: a table, waveforms and a summary."""

import shutil
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len

from neurosim.common.text import format_count, format_exact, format_number
from neurosim.common.text_table import TextTable
from neurosim.simulation.channels import count_columns
from neurosim.simulation.result import PREVIEW_TICKS, Simulation

_MAX_COLUMNS = 32
_BAR_GLYPHS = "▁▂▃▄▅▆▇"  # excludes the full block, which would touch the row above
_RANGE_LABEL_WIDTH = 24


def format_tick_table(run: Simulation) -> str:
    """Returns a table with one row per tick and one column per signal element."""
    columns = _select_columns(run)
    format_value = format_exact if run.raw else lambda value: format_number(value, 6)
    cells = [map(format_value, values.tolist()) for _, values in columns]
    rows = [*zip(map(str, run.ticks), *cells, strict=False)]
    table = TextTable(["tick", *(label for label, _ in columns)], rows, label_column_count=0)
    return f"{table}{_format_truncation_note(run)}"


def format_waveform(run: Simulation) -> str:
    """Returns one row per signal element, with one character per tick and the range of values."""
    columns = _select_columns(run)
    margin = max(map(cell_len, ["tick", *(label for label, _ in columns)])) + 2
    available_width = shutil.get_terminal_size().columns - margin - _RANGE_LABEL_WIDTH
    page_ticks = max(available_width // 10 * 10, 20)
    sparklines = [(label, *_format_sparkline(values)) for label, values in columns]
    tick_count, pages = len(columns[0][1]), []
    for start in range(0, tick_count, page_ticks):
        ticks = run.ticks[start : min(start + page_ticks, tick_count)]
        rows = ["tick".ljust(margin) + "".join(f"{tick:<10}" for tick in ticks[::10]).rstrip()]
        for label, bars, range_label in sparklines:
            padding = " " * (margin - cell_len(label))
            rows.append(f"{label}{padding}{bars[start : start + page_ticks]}  {range_label}")
        pages.append("\n".join(rows))
    return "\n\n".join(pages) + _format_truncation_note(run)


def format_simulation_summary(run: Simulation) -> str:
    """Returns the tick and overflow counts, then one line per compared backend."""
    headline = f"{format_count(len(run.ticks), 'tick')} on {_describe_backend(run)}"
    return "\n".join([headline, *_describe_differences(run)])


def _describe_backend(run: Simulation) -> str:
    notes = []
    if run.overflows:
        notes.append(format_count(run.overflows, "overflow"))
    if run.saturated:
        notes.append(f"{format_count(run.saturated, 'weight')} saturated")
    return f"{run.backend} ({', '.join(notes)})" if notes else str(run.backend)


def _describe_differences(run: Simulation) -> Iterator[str]:
    for other in run.others:
        backend = _describe_backend(other)
        largest = f"; the largest difference is {format_number(other.largest_difference)}"
        if difference := other.difference:
            yield (
                f'{backend} first differs at tick {difference.tick}, in "{difference.signal}", '
                f"neuron {difference.neuron}: {format_exact(difference.value)} against "
                f"{format_exact(difference.first)}{largest}"
            )
        else:
            yield f"{backend} agrees at every tick{largest if other.largest_difference else ''}"


def _select_columns(run: Simulation) -> list[tuple[str, NDArray[Any]]]:
    """Returns (label, values) pairs. All channels have one quota, so a wide one hides no other."""
    widths = [len(channel.indices) for channel in run.channels]
    quota = _MAX_COLUMNS
    while quota > 1 and sum(min(width, quota) for width in widths) > _MAX_COLUMNS:
        quota -= 1
    columns = (
        (channel.get_label(index), column if run.raw else channel.decode_values(column))
        for channel, buffer in zip(run.channels, run.buffers, strict=True)
        for index, column in enumerate(buffer[:PREVIEW_TICKS, :quota].T)
    )
    return list(islice(columns, _MAX_COLUMNS))


def _format_truncation_note(run: Simulation) -> str:
    omitted_tick_count = len(run.ticks) - min(len(run.buffers[0]), PREVIEW_TICKS)
    omitted_column_count = count_columns(run.channels) - len(_select_columns(run))
    notes = []
    if omitted_tick_count > 0:
        notes.append(format_count(omitted_tick_count, "more tick"))
    if omitted_column_count > 0:
        notes.append(f"{format_count(omitted_column_count, 'more column')} (select with --only)")
    return f"\n... and {' and '.join(notes)}; --csv writes them all" if notes else ""


def _format_sparkline(values: NDArray[Any]) -> tuple[str, str]:
    """Returns one bar per value, or "?" if it is not finite, and the range that the bars span."""
    is_finite = np.isfinite(values)
    low = float(np.min(values[is_finite], initial=0))
    high = float(np.max(values[is_finite], initial=0))
    # Halving keeps the differences from overflowing.
    heights = (np.where(is_finite, values, low) / 2 - low / 2) / (high / 2 - low / 2 or 1)
    levels = np.rint(heights * (len(_BAR_GLYPHS) - 1)).astype(int)
    bars = "".join(
        _BAR_GLYPHS[level] if finite else "?"
        for level, finite in zip(levels, is_finite, strict=True)
    )
    return bars, f"{format_number(low)} to {format_number(high)}" if high > low else "0"
