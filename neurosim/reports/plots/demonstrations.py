"""`plot transfer` and `plot surface`: transfer functions, and gradient descent on a surface."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from neurosim.backends.spec import Backend
from neurosim.common.files import PathLike
from neurosim.reports.plots.figures import CLASS_COLORS, SERIES_COLORS, ReportFigure, open_figure
from neurosim.studies.demonstrations import ErrorSurface, evaluate_transfer_function

_MAX_POTENTIAL, _SAMPLE_COUNT = 4, 2049
_PANELS_PER_ROW = 4


def plot_transfer_functions(
    transfers: Sequence[str], backends: Sequence[Backend], path: PathLike | None
) -> ReportFigure:
    """Plots one panel per transfer function, with one curve per backend."""
    potentials = np.linspace(-_MAX_POTENTIAL, _MAX_POTENTIAL, _SAMPLE_COUNT)
    column_count = min(len(transfers), _PANELS_PER_ROW)
    row_count = math.ceil(len(transfers) / column_count)
    scale = 2 if len(transfers) == 1 else 1
    with open_figure(path, 2.8 * column_count * scale, 2.3 * row_count * scale + 0.3) as figure:
        for panel_number, transfer in enumerate(transfers, 1):
            axes = figure.add_subplot(row_count, column_count, panel_number)
            for backend, color in zip(backends, cycle(CLASS_COLORS)):
                outputs = evaluate_transfer_function(transfer, backend, potentials)
                style: Any = {"lw": 1.1} if backend.is_integer else {"lw": 2.6, "alpha": 0.45}
                axes.plot(potentials, outputs, color=color, label=str(backend), **style)
            axes.set(title=transfer, xlabel="potential", ylabel="output")
            axes.grid(alpha=0.25)
        legend_column_count = min(column_count + 1, 3)
        figure.legend(handles=axes.lines, loc="outside lower center", ncols=legend_column_count)
    return figure


def plot_error_surface(surface: ErrorSurface, path: PathLike | None) -> ReportFigure:
    """Plots `surface` and its trajectories in 3D and as a contour plot."""
    x, y = np.meshgrid(surface.first_axis, surface.second_axis)
    losses, (x_label, y_label) = surface.losses, surface.axis_labels
    with open_figure(path, 10, 4.8) as figure:
        axes_3d: Any = figure.add_subplot(1, 2, 1, projection="3d", computed_zorder=False)
        axes_3d.plot_surface(x, y, losses, cmap="bone", alpha=0.6, lw=0)
        axes_3d.set(xlabel=x_label, ylabel=y_label, zlabel="loss")
        axes_3d.locator_params(nbins=5)
        axes_3d.view_init(35, -55)
        axes_3d.set_box_aspect(None, zoom=0.9)
        axes_2d = figure.add_subplot(1, 2, 2, aspect="equal")
        if np.ptp(losses):
            # Quadratically spaced levels give evenly spaced contours on a quadratic surface.
            levels = losses.min() + np.ptp(losses) * np.linspace(0.02, 1, 14) ** 2
            contours = axes_2d.contour(x, y, losses, levels, colors="0.6", linewidths=0.6)
            axes_2d.clabel(contours, levels[1::2], fmt="%.3g", fontsize=7)
        for (name, steps), color in zip(surface.trajectories.items(), cycle(SERIES_COLORS)):
            style: Any = {"color": color, "lw": 1, "ms": 4}
            visible_count = surface.count_visible_steps(steps)
            label = f"{name}: ends at loss {steps[-1, 2]:.3g}"
            if visible_count < len(steps):
                label = f"{name}: diverges, and leaves the plot at step {visible_count:,}"
            axes_3d.plot(*steps[:visible_count].T, ".-", **style)
            axes_2d.plot(*steps[: visible_count + 1].T[:2], ".-", label=label, **style)
            if visible_count == len(steps):
                axes_2d.plot(*steps[-1, :2], "o", color=color, mfc="none", ms=9)
        start = steps[0, 0], steps[0, 1]
        background = {"fc": "white", "ec": "none", "pad": 1}
        axes_2d.plot(*start, "s", color="black", ms=5)
        axes_2d.annotate("start", start, (8, -10), textcoords="offset points", bbox=background)
        axes_2d.set(xlabel=x_label, ylabel=y_label, xlim=x[0, [0, -1]], ylim=y[[0, -1], 0])
        figure.legend(loc="outside lower center", ncols=2)
    return figure
