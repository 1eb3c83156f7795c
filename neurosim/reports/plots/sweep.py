"""Plots of a sweep: scores as curves or as a heat map, and learning curves."""

import math
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, PercentFormatter

from neurosim.common.array_fields import FloatArray
from neurosim.common.files import PathLike
from neurosim.reports.plots.figures import (
    ReportFigure,
    needs_log_scale,
    open_figure,
    set_decimal_labels,
    set_integer_ticks,
)
from neurosim.reports.plots.loss_curves import draw_loss_curve, format_loss_axes
from neurosim.reports.text.studies import format_metric_value
from neurosim.reports.text.sweep import format_point_title, format_score_title
from neurosim.studies.sweep.result import SweepOutcome, SweepResult

_MAX_CURVE_COUNT = 3  # a two-axis sweep that would need more curves becomes a heat map
_MAX_LEGEND_ENTRY_COUNT = 16
_MAX_LABELLED_CELL_COUNT = 200
_MAX_TICK_COUNT = 16


def plot_sweep_scores(sweep: SweepResult, path: PathLike | None) -> ReportFigure:
    sizes = {name: len(values) for name, values in sweep.axes.items()}
    varied = [name for name in sizes if sizes[name] > 1] or list(sizes)
    with open_figure(path, 7.5, 4.2) as figure:
        axes = figure.add_subplot()
        if len(varied) == 2 and min(sizes[name] for name in varied) > _MAX_CURVE_COUNT:
            _draw_heat_map(axes, sweep, *varied)
        else:
            numeric = [name for name in varied if _parse_numbers(sweep.axes[name]) is not None]
            x_name = max(numeric or varied, key=lambda name: sizes[name], default="")
            _draw_score_curves(axes, sweep, x_name)
    return figure


def plot_sweep_losses(sweep: SweepResult, path: PathLike | None) -> ReportFigure:
    """Plots the first finished seed of each point, subsampling the points to fit the legend."""
    outcomes = [outcome for outcome in sweep.outcomes if outcome.finished_runs]
    outcomes = outcomes[:: math.ceil(len(outcomes) / _MAX_LEGEND_ENTRY_COUNT)]
    with open_figure(path, 7.5, 4.2) as figure:
        axes, lines = figure.add_subplot(), []
        for outcome, line_style in zip(outcomes, cycle(["-", "--", "-."])):
            curve = outcome.finished_runs[0]["curve"]
            epochs, losses = np.array(curve["epochs"]), np.array(curve["losses"], float)
            lines.append(draw_loss_curve(axes, epochs, losses, ls=line_style))
        format_loss_axes(axes, "training loss")
        labels = map(format_point_title, outcomes)
        figure.legend(lines, labels, loc="outside right upper", fontsize=7)
    return figure


def _draw_score_curves(axes: Axes, sweep: SweepResult, x_name: str) -> None:
    """Draws the score against option `x_name`, one curve per combination of the other options."""
    labels = sweep.axes.get(x_name, ("",))
    numbers = _parse_numbers(labels)
    positions = np.arange(len(labels)) if numbers is None else numbers
    groups: dict[str, list[SweepOutcome]] = {}
    for outcome in sweep.outcomes:
        groups.setdefault(format_point_title(outcome, exclude=x_name), []).append(outcome)
    lines, order = [], np.argsort(positions)
    style = "o" if numbers is None else ".-"
    for outcomes in groups.values():
        scores = np.array([(outcome.mean(), outcome.spread() or 0) for outcome in outcomes], float)
        means, errors = scores[order].T
        lines.append(axes.errorbar(positions[order], means, errors, fmt=style, capsize=2, lw=1.2))
    if numbers is None:
        is_crowded = max(map(len, labels)) * len(labels) > 70
        rotation, alignment = (20, "right") if is_crowded else (0, "center")
        axes.set_xticks(positions, labels, rotation=rotation, ha=alignment)
        axes.set_xlim(-0.5, len(labels) - 0.5)
    elif needs_log_scale(numbers):
        axes.set_xscale("log")
        set_decimal_labels(axes.xaxis)
        axes.xaxis.set_minor_formatter(NullFormatter())
    elif (numbers % 1 == 0).all():
        set_integer_ticks(axes.xaxis)
    score_title = format_score_title(sweep)
    if score_title.endswith("accuracy"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel=x_name, ylabel=score_title)
    if any(groups) and len(groups) <= _MAX_LEGEND_ENTRY_COUNT:
        axes.legend(lines, groups, fontsize=7)


def _draw_heat_map(axes: Axes, sweep: SweepResult, y_name: str, x_name: str) -> None:
    shape = len(sweep.axes[y_name]), len(sweep.axes[x_name])
    means = np.array([outcome.mean() for outcome in sweep.outcomes], float).reshape(shape)
    finite = means[np.isfinite(means)]
    # Without a floor, one very negative score would give all other cells the same color.
    floor = max(finite.min(), -1) if finite.size and finite.max() > -1 else None
    image = axes.imshow(means, "viridis", aspect="auto", origin="lower", vmin=floor)
    if means.size <= _MAX_LABELLED_CELL_COUNT:
        brightness = np.asarray(image.norm(means))
        for outcome, (row, column) in zip(sweep.outcomes, np.ndindex(shape), strict=True):
            score = format_metric_value(outcome.metric, outcome.mean())
            text = score if outcome.finished_runs else "failed"
            color = "white" if brightness[row, column] < 0.6 else "black"
            axes.text(column, row, text, ha="center", va="center", fontsize=7, color=color)
    for name, axis in ((x_name, axes.xaxis), (y_name, axes.yaxis)):
        labels = sweep.axes[name]
        stride = math.ceil(len(labels) / _MAX_TICK_COUNT)
        axis.set_ticks(range(0, len(labels), stride), labels[::stride])
        axis.set_label_text(name)
    score_title = format_score_title(sweep)
    formatter = PercentFormatter(1) if score_title.endswith("accuracy") else None
    axes.figure.colorbar(image, label=score_title, format=formatter)


def _parse_numbers(values: Sequence[str]) -> FloatArray | None:
    try:
        return np.array(values, float)
    except ValueError:
        return None
