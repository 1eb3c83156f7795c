"""Plots of what unsupervised rules have learned. `Rule.picture` is a key of `PICTURES`."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from neurosim.common.array_fields import FloatArray
from neurosim.inference.evaluation import create_evaluation_sample
from neurosim.preprocessing.columns import get_column_names
from neurosim.reports.plots.figures import SERIES_COLORS, add_legend_below, format_label
from neurosim.reports.plots.weight_images import draw_tiles
from neurosim.rules.hebb import compute_first_component, get_components
from neurosim.rules.hopfield import Hopfield
from neurosim.rules.ica import match_sources
from neurosim.rules.unsupervised import EvaluationSample
from neurosim.training.result import TrainResult

_MAX_POINT_COUNT = 1500
_MAX_SIGNAL_COUNT, _MAX_SAMPLE_COUNT = 4, 200
_MAX_PATTERN_COUNT = 8


def draw_rule_plot(axes: Axes, result: TrainResult) -> None:
    """Draws the plot of the rule that produced `result`, from its training rows."""
    sample = create_evaluation_sample(result.model, result.setup.train, result.on_train.outputs)
    PICTURES[result.model.rule.picture or ""](axes, sample, result)


def _draw_components(axes: Axes, sample: EvaluationSample, result: TrainResult) -> None:
    weights = get_components(sample.network)
    if weights.shape[1] == 2:
        _draw_scatter(axes, sample, result, "0.75")
        for component, outputs in zip(weights, sample.outputs.T, strict=True):
            # The outputs scale with the weights' length, which only Oja's rule keeps at 1.
            endpoints = np.outer([-2, 2], component) * outputs.std() / (component @ component or 1)
            axes.plot(*sample.scaling.inverse_transform(endpoints).T, lw=2)
        axes.set_aspect("equal", "datalim")
    elif len(weights) > 1 and (shape := result.model.encoder.image_shape):
        draw_tiles(axes, weights, shape, signed=True)
        axes.set_xlabel("weights of each unit")
    else:
        exact = compute_first_component(sample.inputs - sample.inputs.mean(axis=0))
        exact = exact if exact @ weights[0] >= 0 else -exact
        axes.plot(exact, color="0.75", lw=4, label="first principal component")
        axes.plot(weights[0], ".-", lw=1, label="weights")
        axes.set(xlabel="input", ylabel="weight")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        add_legend_below(axes, *axes.get_legend_handles_labels(), 2)


def _draw_centroids(axes: Axes, sample: EvaluationSample, result: TrainResult) -> None:
    if shape := result.model.encoder.image_shape:
        draw_tiles(axes, sample.scaling.inverse_transform(sample.weights), shape)
        axes.set_xlabel("centroids")
        return
    project_rows = _draw_scatter(axes, sample, result, np.argmax(sample.outputs, axis=1) % 10)
    axes.plot(*project_rows(sample.weights).T, "X", color="black", mec="white", ms=9)


def _draw_map(axes: Axes, sample: EvaluationSample, result: TrainResult) -> None:
    height, width = result.model.rule.model_dump()["grid"]
    if shape := result.model.encoder.image_shape:
        centroids = sample.scaling.inverse_transform(sample.weights)
        draw_tiles(axes, centroids, shape, tiles_per_row=width)
        axes.set_xlabel("weights of each unit, at its grid position")
        return
    project_rows = _draw_scatter(axes, sample, result, "0.75")
    mesh = project_rows(sample.weights).reshape(height, width, 2)
    for polylines in (mesh, mesh.transpose(1, 0, 2)):
        axes.plot(polylines[..., 0], polylines[..., 1], ".-", color="C0", lw=0.8, ms=3)


def _draw_responses(axes: Axes, sample: EvaluationSample, result: TrainResult) -> None:
    responses, is_sorted = sample.outputs[:, :10], len(sample.outputs) > 40
    if is_sorted:
        responses = -np.sort(-responses, axis=0)
    axes.plot(np.arange(len(responses)) + 1, responses, "-" if is_sorted else "o-", lw=1)
    axes.set(xlabel="rows, sorted by response" if is_sorted else "row", ylabel="response")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_recall(axes: Axes, sample: EvaluationSample, result: TrainResult) -> None:
    rule = cast(Hopfield, result.model.rule)
    patterns = np.where(sample.inputs[:_MAX_PATTERN_COUNT] >= 0, 1.0, -1.0)
    cues = rule.corrupt_patterns(patterns, sample.seed)
    shape = _get_tile_shape(result, patterns.shape[1])
    images = np.vstack([patterns, cues, sample.compute_outputs(cues)])
    draw_tiles(axes, images, shape, tiles_per_row=len(patterns))
    row_centers = (np.arange(3) + 0.5) * (shape[0] + 1)
    axes.set_yticks(row_centers, ["stored", "damaged", "recalled"])


def _draw_features(axes: Axes, sample: EvaluationSample, result: TrainResult) -> None:
    draw_tiles(axes, sample.weights, _get_tile_shape(result, sample.weights.shape[1]), signed=True)
    axes.set_xlabel("weights of each hidden unit")


def _draw_sources(axes: Axes, sample: EvaluationSample, result: TrainResult) -> None:
    """Draws the first samples of the mixtures, and of the outputs over any known sources."""
    data, rows, outputs = result.setup.train.data, result.setup.train.rows, result.on_train.outputs
    mixtures = data.inputs[rows, :_MAX_SIGNAL_COUNT]
    handles = {"mixture": _draw_traces(axes, mixtures, 0, color="0.35", lw=0.9)}
    offset = mixtures.shape[1]
    targets = None if data.targets is None else data.targets[rows]
    if targets is not None and targets.shape == outputs.shape and targets.dtype.kind in "if":
        columns, correlations = match_sources(outputs, targets)
        sources = targets[:, columns] * np.where(correlations < 0, -1, 1)
        handles["true source"] = _draw_traces(axes, sources, offset, color="#f3cf80", lw=3.5)
    handles["output"] = _draw_traces(axes, outputs, offset, color=SERIES_COLORS[0], lw=0.9)
    input_names = data.columns or get_column_names("x", data.inputs.shape[1])
    names = [*input_names[:offset], *result.model.network.output_layers[:_MAX_SIGNAL_COUNT]]
    axes.set_yticks(-np.arange(len(names)), map(format_label, names))
    axes.set(xlabel="sample", ylim=(0.5 - len(names), 0.5))
    add_legend_below(axes, list(handles.values()), list(handles), 3)


def _draw_traces(axes: Axes, signals: FloatArray, first_index: int, **style: Any) -> Line2D:
    """Draws each column at its own scale, one below the other. Returns a line for the legend."""
    signals = signals[:_MAX_SAMPLE_COUNT, :_MAX_SIGNAL_COUNT]
    centered = signals - signals.mean(axis=0)
    peaks = np.abs(centered).max(axis=0)
    baselines = -first_index - np.arange(signals.shape[1])
    return axes.plot(baselines + 0.42 * centered / np.where(peaks > 0, peaks, 1), **style)[0]


def _draw_scatter(
    axes: Axes, sample: EvaluationSample, result: TrainResult, colors: Any
) -> Callable[[FloatArray], FloatArray]:
    """Draws the rows in 2D, in one color or with a color index per row.

    Returns:
        The function that projects other scaled vectors onto the same plane.
    """
    input_count, mean = sample.inputs.shape[1], sample.inputs.mean(axis=0)
    uses_pca = input_count > 2
    if uses_pca:
        labels = ["first principal component", "second principal component"]
        centered = sample.inputs - mean
        first = compute_first_component(centered)
        second = compute_first_component(centered - np.outer(centered @ first, first))
        basis = np.stack([first, second], axis=1)
    else:
        labels = [*(result.model.encoder.columns or ("x[0]", "x[1]")[:input_count]), ""]
        basis = np.eye(input_count, 2)

    def project_rows(scaled: FloatArray) -> FloatArray:
        rows = scaled - mean if uses_pca else sample.scaling.inverse_transform(scaled)
        return np.asarray(rows @ basis)

    subset = slice(None, None, math.ceil(len(sample.inputs) / _MAX_POINT_COUNT))
    style = {"color": colors}
    if not isinstance(colors, str):
        style = {"c": colors[subset], "cmap": "tab10", "vmin": -0.5, "vmax": 9.5}
    points = project_rows(sample.inputs[subset])
    axes.scatter(points[:, 0], points[:, 1], s=8, lw=0, **style)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    return project_rows


def _get_tile_shape(result: TrainResult, input_count: int) -> tuple[int, int]:
    """Returns the data's image shape, or else a nearly square shape for `input_count` pixels."""
    height = math.isqrt(input_count)
    return result.model.encoder.image_shape or (height, math.ceil(input_count / height))


# Plot functions by `Rule.picture`. A plugin may add one that takes (axes, sample, result).
PICTURES: dict[str, Callable[[Axes, EvaluationSample, TrainResult], None]] = {
    "components": _draw_components,
    "centres": _draw_centroids,
    "map": _draw_map,
    "responses": _draw_responses,
    "recall": _draw_recall,
    "features": _draw_features,
    "sources": _draw_sources,
}
