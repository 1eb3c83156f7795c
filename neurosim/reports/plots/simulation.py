"""Plots of a simulation: waveforms, or rasters if it records many neurons.

Blocks are aggregated into a bounded number of bins as they arrive, so memory use is independent
of the number of ticks.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from matplotlib.patches import StepPatch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from neurosim.common.errors import InputError
from neurosim.common.files import PathLike
from neurosim.common.text import format_count
from neurosim.reports.plots.figures import SIGNED_COLORMAP, ReportFigure, open_figure
from neurosim.simulation.channels import Channel, count_columns
from neurosim.simulation.output_files import BlockWriter
from neurosim.simulation.result import Simulation

_MAX_WAVEFORMS = 24
_MAX_CHANNELS = 40
_MAX_TICK_BINS, _MAX_NEURON_BINS = 1000, 400  # per channel
_ROLE_COLORS = {"input": "0.35", "activation": "C0", "potential": "C1"}


class _BinnedChannel:
    """The minimum, maximum and sum of a channel's values, in a grid of tick and neuron bins."""

    def __init__(self, channel: Channel, ticks: range) -> None:
        self.channel, self.ticks = channel, ticks
        self.ticks_per_bin = -(-len(ticks) // _MAX_TICK_BINS)
        self.neurons_per_bin = -(-len(channel.indices) // _MAX_NEURON_BINS)
        self.tick_edges = np.array([*ticks[:: self.ticks_per_bin], ticks.stop])
        self.neuron_starts = np.arange(0, len(channel.indices), self.neurons_per_bin)
        shape = len(self.tick_edges) - 1, len(self.neuron_starts)
        self.sums = np.zeros(shape)
        self.minima, self.maxima = np.full(shape, np.inf), np.full(shape, -np.inf)

    def add_block(self, first_tick: int, stored: NDArray[Any]) -> None:
        row_bins = (np.arange(len(stored)) + first_tick - self.ticks.start) // self.ticks_per_bin
        row_starts = np.flatnonzero(np.diff(row_bins, prepend=-1))
        values, tick_bins = self.channel.decode_values(stored), row_bins[row_starts]
        for grid, ufunc in ((self.sums, np.add), (self.minima, np.fmin), (self.maxima, np.fmax)):
            reduced = ufunc.reduceat(ufunc.reduceat(values, self.neuron_starts, axis=1), row_starts)
            grid[tick_bins] = ufunc(grid[tick_bins], reduced)

    def compute_means(self) -> NDArray[Any]:
        neuron_counts = np.diff(self.neuron_starts, append=len(self.channel.indices))
        return np.asarray(self.sums / np.outer(np.diff(self.tick_edges), neuron_counts))


@contextmanager
def open_plot_writer(
    path: PathLike, channels: Sequence[Channel], ticks: range, title: str
) -> Iterator[BlockWriter]:
    """Yields a writer that aggregates each block, and saves the plot to `path` on a normal exit."""
    binned_channels = _create_binned_channels(channels, ticks)
    yield partial(_add_blocks, binned_channels)
    _plot_channels(path, binned_channels, ticks, title)


def plot_simulation(simulation: Simulation, path: PathLike | None) -> ReportFigure:
    """Plots the ticks that `simulation` retains."""
    ticks = simulation.ticks[: len(simulation.buffers[0])]
    binned_channels = _create_binned_channels(simulation.channels, ticks)
    _add_blocks(binned_channels, ticks.start, simulation.buffers)
    return _plot_channels(path, binned_channels, ticks, str(simulation.backend))


def _create_binned_channels(channels: Sequence[Channel], ticks: range) -> list[_BinnedChannel]:
    if not ticks:
        raise InputError("cannot plot a run of 0 ticks")
    if len(channels) > _MAX_CHANNELS:
        raise InputError(
            f"a plot shows at most {_MAX_CHANNELS} signals, not {len(channels)}: use --only"
        )
    return [_BinnedChannel(channel, ticks) for channel in channels]


def _add_blocks(
    binned_channels: Sequence[_BinnedChannel], first_tick: int, blocks: Sequence[NDArray[Any]]
) -> None:
    with np.errstate(invalid="ignore", over="ignore"):
        for binned, stored in zip(binned_channels, blocks, strict=True):
            binned.add_block(first_tick, stored)


def _plot_channels(
    path: PathLike | None, binned_channels: Sequence[_BinnedChannel], ticks: range, title: str
) -> ReportFigure:
    use_waveforms = count_columns([binned.channel for binned in binned_channels]) <= _MAX_WAVEFORMS
    panels: list[tuple[_BinnedChannel, int | None]] = []  # a waveform's column; None for a raster
    heights = []
    for binned in binned_channels:
        bin_count = len(binned.neuron_starts)
        if use_waveforms or bin_count == 1:
            panels += [(binned, column_index) for column_index in range(bin_count)]
            heights += [0.55] * bin_count
        else:
            panels.append((binned, None))
            heights.append(min(0.8 + bin_count / 100, 3.5))
    with open_figure(path, 9, sum(heights) + 0.9) as figure:
        grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
        for axes, (binned, column_index) in zip(grid[:, 0], panels, strict=True):
            if column_index is None:
                _draw_raster(axes, binned)
            else:
                _draw_waveform(axes, binned, column_index)
        grid[0, 0].set_title(title, loc="left")
        grid[-1, 0].set(xlabel="tick", xlim=(ticks.start, ticks.stop))
        grid[-1, 0].xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return figure


def _draw_waveform(axes: Any, binned: _BinnedChannel, column_index: int) -> None:
    """If a bin covers several ticks, draws the envelope from their minimum to their maximum."""
    minima, maxima = (
        np.where(np.isfinite(grid), grid, np.nan)[:, column_index]
        for grid in (binned.minima, binned.maxima)
    )
    color, edges = _ROLE_COLORS[binned.channel.role], binned.tick_edges
    is_envelope = binned.ticks_per_bin > 1
    baseline: Any = minima if is_envelope else 0
    # `axes.stairs` would spend most of the plot's time on data limits, which are set below.
    axes.add_artist(StepPatch(maxima, edges, baseline=baseline, fc=color, alpha=0.2, lw=0))
    outline_style: Any = {"baseline": None, "fill": False, "edgecolor": color, "linewidth": 1.2}
    for outline in (maxima, minima) if is_envelope else (maxima,):
        axes.add_artist(StepPatch(outline, edges, **outline_style))
    low, high = np.nanmin(minima, initial=0), np.nanmax(maxima, initial=0)
    high = high if high > low else 1
    axes.set_ylim(low - 0.12 * (high - low), high + 0.12 * (high - low))
    axes.set_yticks([low, high], [f"{low + 0:.3g}", f"{high + 0:.3g}"])
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.set_ylabel(binned.channel.get_label(column_index), rotation=0, ha="right", va="center")


def _draw_raster(axes: Any, binned: _BinnedChannel) -> None:
    means, indices = np.ma.masked_invalid(binned.compute_means().T), binned.channel.indices
    max_magnitude = float(np.abs(means.filled(0)).max()) or 1.0
    is_signed = bool((means < 0).any())
    top = indices.start + len(binned.neuron_starts) * binned.neurons_per_bin
    right = binned.ticks.start + len(binned.sums) * binned.ticks_per_bin
    image = axes.imshow(
        means,
        cmap=SIGNED_COLORMAP if is_signed else "Greys",
        vmin=-max_magnitude if is_signed else 0,
        vmax=max_magnitude,
        aspect="auto",
        origin="lower",
        extent=(binned.ticks.start, right, indices.start - 0.5, top - 0.5),
    )
    label = ""
    if binned.ticks_per_bin > 1 or binned.neurons_per_bin > 1:
        neurons = format_count(binned.neurons_per_bin, "neuron")
        label = f"mean of {neurons}, {format_count(binned.ticks_per_bin, 'tick')}"
    axes.figure.colorbar(image, ax=axes, pad=0.01, fraction=0.03, label=label)
    axes.set_ylim(indices.start - 0.5, indices.stop - 0.5)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set_ylabel(binned.channel.signal, rotation=0, ha="right", va="center")
