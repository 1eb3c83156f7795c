"""Histograms of each signal's magnitudes, against the range of its format."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from neurosim.backends.statistics import SignalStatistics
from neurosim.common.array_fields import FloatArray
from neurosim.common.files import PathLike
from neurosim.reports.plots.figures import ReportFigure, open_figure
from neurosim.reports.text.diagnostics import sort_statistics
from neurosim.training.diagnostics.diagnostic_rules import get_signal_title

_PANELS_PER_ROW, _MAX_PANEL_COUNT = 4, 40
_MAX_FLOAT_BIN_COUNT = 24


def plot_signal_histograms(
    samples: Sequence[tuple[SignalStatistics, FloatArray]], path: PathLike | None
) -> ReportFigure:
    """Plots the output of `sample_signals`, with one bin per power of two."""
    values_by_name = {statistics.name: values for statistics, values in samples}
    active = [statistics for statistics, values in samples if values.any() or statistics.nonzero]
    active = sort_statistics(active)[:_MAX_PANEL_COUNT]
    row_count = max(math.ceil(len(active) / _PANELS_PER_ROW), 1)
    with open_figure(path, 9.5, 1.55 * row_count) as figure:
        for panel_number, statistics in enumerate(active, 1):
            axes = figure.add_subplot(row_count, _PANELS_PER_ROW, panel_number)
            _draw_histogram(axes, statistics, values_by_name[statistics.name])
    return figure


def _draw_histogram(axes: Axes, statistics: SignalStatistics, values: FloatArray) -> None:
    """Draws the bins from 2**start to 2**stop: the format's range, or the data's for float."""
    exponents = np.frexp(values[values != 0])[1] - 1
    subtitle = f"{1 - exponents.size / values.size:.0%} zero"
    if statistics.encoding:
        signal_format = statistics.encoding.format
        start, stop = -signal_format.fraction_bits, signal_format.integer_bits
        subtitle = f"{signal_format}, {subtitle}"
        axes.axvspan(start, stop, color="#dcebd9")
    else:
        stop = int(exponents.max()) + 1 if exponents.size else 0
        start = max(int(exponents.min(initial=stop - 1)), stop - _MAX_FLOAT_BIN_COUNT)
    counts = np.bincount(np.clip(exponents, start, stop - 1) - start, minlength=stop - start)
    axes.bar(np.arange(start, stop) + 0.5, counts, 0.9)
    if statistics.overflows:
        axes.axvline(stop, color="grey" if statistics.harmless else "crimson", lw=2)
    title = f"{statistics.layer}: {get_signal_title(statistics)}"[:40]
    axes.set_title(f"{title}\n{subtitle}", fontsize=8)
    axes.set(xlim=(start - 1, stop + 1), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda tick, _: _format_power_of_two(int(tick))))
    axes.tick_params(labelsize=7)


def _format_power_of_two(exponent: int) -> str:
    if abs(exponent) > 12:
        return f"2^{exponent}"
    return str(2**exponent) if exponent >= 0 else f"1/{2**-exponent}"
