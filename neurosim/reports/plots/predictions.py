"""Plots of a supervised model's predictions against the targets."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from neurosim.data import Dataset
from neurosim.inference.evaluation import Evaluation, evaluate_model
from neurosim.preprocessing.splitting import RowSelection, select_all_rows
from neurosim.reports.plots.figures import (
    SERIES_COLORS,
    add_legend_below,
    format_label,
    set_integer_ticks,
)
from neurosim.training.result import TrainResult

MAX_CONFUSION_CLASS_COUNT = 20
_MAX_POINT_COUNT = 1000
_MAX_TICK_COUNT = 80
_CURVE_POINT_COUNT = 400
_ROW_STYLES: dict[str, Any] = {
    "training": {"color": SERIES_COLORS[0], "marker": "o", "alpha": 0.6},
    "test": {"color": SERIES_COLORS[1], "marker": "s"},
}


def draw_fitted_curve(axes: Axes, result: TrainResult) -> None:
    """Draws the rows of a regression with one input and one target, and the model's curve."""
    handles: dict[str, Any] = {}
    for name, (rows, _) in _get_evaluations(result).items():
        rows = rows.subsample_rows(_MAX_POINT_COUNT)
        inputs, targets = rows.data.inputs[rows.rows], _get_target_values(result, rows)
        handles[name] = axes.scatter(inputs, targets, 12, lw=0, **_ROW_STYLES[name])
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    columns, x = result.setup.train.data.columns, np.linspace(*axes.get_xlim(), _CURVE_POINT_COUNT)
    curve = evaluate_model(result.model, select_all_rows(Dataset("grid", x, columns=columns)))
    (handles["fit"],) = axes.plot(x, curve.predictions, color="black", lw=1.5)
    axes.set(xlabel=format_label(columns or "x"), ylabel=_get_target_name(result))
    add_legend_below(axes, list(handles.values()), list(handles), 3)


def draw_predicted_against_actual(axes: Axes, result: TrainResult) -> None:
    """Draws a regression's predictions against its targets, over all target columns."""
    handles: dict[str, Any] = {}
    extremes = []
    for name, (rows, evaluation) in _get_evaluations(result).items():
        actual, predicted = _get_target_values(result, rows).ravel(), evaluation.predictions.ravel()
        subset = np.random.default_rng(0).permutation(len(actual))[:_MAX_POINT_COUNT]
        handles[name] = axes.scatter(
            actual[subset], predicted[subset], 12, lw=0, **_ROW_STYLES[name]
        )
        extremes += [actual.min(), actual.max()]
    margin = 0.1 * (np.ptp(extremes) or 1)
    limits = min(extremes) - margin, max(extremes) + margin
    (handles["exact"],) = axes.plot(limits, limits, color="black", lw=0.8)
    target = _get_target_name(result) if result.model.encoder.task.columns == 1 else "targets"
    axes.set(xlabel=f"actual {target}", ylabel=f"predicted {target}", xlim=limits, ylim=limits)
    add_legend_below(axes, list(handles.values()), list(handles), 3)


def draw_sequence(axes: Axes, result: TrainResult) -> None:
    """Draws the first target and its prediction over the last ticks."""
    name, (rows, evaluation) = _get_evaluations(result).popitem()
    task, ticks = result.model.encoder.task, rows.rows[-_MAX_TICK_COUNT:]
    assert rows.data.targets is not None
    targets = rows.data.targets[ticks]
    predictions = evaluation.predictions.reshape(len(rows), -1)[-_MAX_TICK_COUNT:]
    style: Any = {}
    if task.kind == "regress":
        targets = task.encode_targets(targets)
    else:
        targets, predictions = task.get_class_indices(targets), task.get_class_indices(predictions)
        axes.set_yticks(range(len(task.labels[0])), map(format_label, task.labels[0]))
        style = {"drawstyle": "steps-mid"}
    lines = axes.plot(ticks, targets[:, 0], color="0.72", lw=3, **style)
    lines += axes.plot(ticks, predictions[:, 0], color=SERIES_COLORS[0], lw=1, **style)
    axes.set(xlabel=f"tick ({name} rows)", ylabel=_get_target_name(result))
    set_integer_ticks(axes.xaxis)
    add_legend_below(axes, lines, ["actual", "predicted"], 2)


def draw_confusion_matrix(axes: Axes, result: TrainResult) -> None:
    """Draws the counts on the test rows, if any. Shading is the fraction of the actual class."""
    name, (_, evaluation) = _get_evaluations(result).popitem()
    counts = evaluation.confusion_matrix
    assert counts is not None
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(fractions, "Blues", vmin=0, vmax=1)
    font_size = float(np.clip(260 / len(counts) / max(len(str(counts.max())), 3), 4, 10))
    for (row, column), count in np.ndenumerate(counts):
        color = "white" if fractions[row, column] > 0.55 else "black"
        if count:
            axes.text(column, row, str(count), ha="center", va="center", size=font_size, c=color)
    labels = [format_label(label) for label in result.model.encoder.task.labels[0]]
    is_crowded = max(map(len, labels)) * len(labels) > 32
    rotation: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(len(labels)), labels, **rotation)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel=f"predicted class ({name} rows)", ylabel="actual class")
    axes.tick_params(labelsize=min(9, 110 / len(labels)))
    axes.spines[:].set(visible=True, color="0.7")


def _get_evaluations(result: TrainResult) -> dict[str, tuple[RowSelection, Evaluation]]:
    """Returns the training rows and then any test rows, each with the model's evaluation."""
    evaluations = {"training": (result.setup.train, result.on_train)}
    if result.setup.test and result.on_test:
        evaluations["test"] = result.setup.test, result.on_test
    return evaluations


def _get_target_values(result: TrainResult, rows: RowSelection) -> NDArray[Any]:
    assert rows.data.targets is not None
    return result.model.encoder.task.encode_targets(rows.data.targets[rows.rows])


def _get_target_name(result: TrainResult) -> str:
    return format_label((result.model.encoder.target_columns or ("target",))[0])
