"""Loss curves over epochs."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter
from numpy.typing import NDArray

from neurosim.common.array_fields import FloatArray
from neurosim.reports.plots.figures import (
    SERIES_COLORS,
    add_legend_below,
    needs_log_scale,
    set_decimal_labels,
    set_integer_ticks,
)
from neurosim.training.result import TrainResult

_MAX_POINT_COUNT = 100  # a longer curve is averaged
_MAX_MARKER_COUNT = 20


def draw_run_curves(axes: Axes, result: TrainResult) -> None:
    """Draws one run's training loss, and beside it any validation or test loss."""
    lines = [_draw_training_curve(axes, result, color=SERIES_COLORS[0], label="training")]
    if result.holdout_curve:
        style = {"color": SERIES_COLORS[1], "ls": "--", "label": result.holdout_curve.name}
        lines += _draw_holdout_curve(axes, result, **style)
        add_legend_below(axes, lines, [str(line.get_label()) for line in lines], 3)
    format_loss_axes(axes, "loss" if result.holdout_curve else "training loss")


def draw_compared_curves(panels: Sequence[Axes], results: Sequence[TrainResult]) -> None:
    """Draws the runs' training losses in one panel, and their holdout losses in any second one."""
    lines = []
    for index, (result, color) in enumerate(zip(results, cycle(SERIES_COLORS))):
        # Earlier curves are wider, so that they stay visible under an identical later one.
        style = {"color": color, "lw": max(3.0 - 0.9 * index, 1.1)}
        lines.append(_draw_training_curve(panels[0], result, **style))
        if result.holdout_curve:
            _draw_holdout_curve(panels[1], result, **style)
            format_loss_axes(panels[1], f"{result.holdout_curve.name} loss")
    format_loss_axes(panels[0], "training loss")
    labels = [str(result.model.backend) for result in results]
    figure = panels[0].figure
    label_width = max(map(len, labels), default=0) + 8  # in characters, of about 8 pixels each
    column_count = max(int(figure.bbox.width / 8 / label_width), 1)
    figure.legend(lines, labels, loc="outside lower center", ncols=column_count)


def _draw_training_curve(axes: Axes, result: TrainResult, **style: Any) -> Line2D:
    epochs = np.arange(len(result.losses)) + result.setup.initial_model.progress.epochs + 1
    return draw_loss_curve(axes, epochs, result.losses, **style)


def _draw_holdout_curve(axes: Axes, result: TrainResult, **style: Any) -> list[Line2D]:
    """Returns the curve, and with early stopping a marker at the epoch that the model keeps."""
    curve = result.holdout_curve
    assert curve is not None
    lines = [draw_loss_curve(axes, curve.epochs, curve.losses, **style)]
    if (is_best := curve.epochs == result.best_epoch).any():
        marker: Any = {"color": style["color"], "mfc": "none", "ms": 9, "mew": 1.5}
        label = f"kept: epoch {result.best_epoch:,}"
        lines += axes.plot(curve.epochs[is_best], curve.losses[is_best], "o", label=label, **marker)
    return lines


def draw_loss_curve(axes: Axes, epochs: NDArray[Any], losses: FloatArray, **style: Any) -> Line2D:
    """Draws a curve. A long one is drawn as means of epochs, in a band that spans their range."""
    if len(losses) <= _MAX_POINT_COUNT:
        marker = "." if len(losses) <= _MAX_MARKER_COUNT else None
        return axes.plot(epochs, losses, marker=marker, **style)[0]
    # The bins start narrow, because the loss changes fastest in the first epochs.
    fractions = np.linspace(0, 1, _MAX_POINT_COUNT - 1, endpoint=False) ** 1.5
    starts = np.unique([1, *(fractions * len(losses)).astype(int)])
    counts = np.diff(starts, append=len(losses))
    centers, means = (np.add.reduceat(values, starts) / counts for values in (epochs, losses))
    (line,) = axes.plot(centers, means, **style)
    minima, maxima = np.minimum.reduceat(losses, starts), np.maximum.reduceat(losses, starts)
    axes.fill_between(centers, minima, maxima, color=line.get_color(), alpha=0.15, lw=0)
    return line


def format_loss_axes(axes: Axes, loss_label: str) -> None:
    """Labels the axes, and makes the loss logarithmic if the drawn curves span a wide range."""
    losses = np.concatenate([[], *(np.asarray(line.get_ydata()) for line in axes.lines)])
    axes.set_yscale("log" if needs_log_scale(losses) else "linear")
    if axes.get_yscale() == "log":
        if losses.max() < 300 * losses.min():
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        set_decimal_labels(axes.yaxis)
        axes.yaxis.set_minor_formatter(NullFormatter())
    set_integer_ticks(axes.xaxis)
    axes.set(xlabel="epoch", ylabel=loss_label)
