"""`plot machine`: a model's state on one row, drawn as the front panel of a Mark I Perceptron."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.collections import EllipseCollection, LineCollection
from numpy.typing import NDArray

from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.files import PathLike
from neurosim.data import DataLike
from neurosim.inference.batch_runner import BatchRunner
from neurosim.inference.data_binding import DataBinding
from neurosim.inference.evaluation import evaluate_model
from neurosim.model.data_loading import load_model_data
from neurosim.model.model import Model
from neurosim.model.serialization import ModelLike, load_model
from neurosim.neurons import forward
from neurosim.preprocessing.splitting import RowSelection
from neurosim.reports.plots.figures import (
    NEGATIVE_COLOR,
    POSITIVE_COLOR,
    ReportFigure,
    format_label,
    open_figure,
)

_MAX_DIAL_COUNT, _MAX_OUTPUT_COUNT = 1024, 32
_MAX_NEEDLE_ANGLE = math.radians(135)  # from vertical, in either direction
_ZERO_COLOR = "#999999"
# A unit is active above the midpoint of its transfer function, which for the others is 0.
_ACTIVITY_THRESHOLDS = {"logistic": 0.5, "softmax": 0.5, "ramp": 0.5}


@dataclass(frozen=True, eq=False)
class MachineState:
    """The units that feed a model's outputs, and the weights that the dials show."""

    units: FloatArray
    active_count: int
    reads_inputs_only: bool  # there is no hidden layer, so `units` are the inputs
    weights: FloatArray
    is_source_active: NDArray[np.bool_]  # for each of `weights`


def plot_machine(model: ModelLike, data: DataLike, row: int, path: PathLike | None) -> ReportFigure:
    """Plots the retina, the active units, the output weights as dials, and the potentials.

    `row` counts from 1.
    """
    model = load_model(model)
    dataset = load_model_data(model, data)
    if not 1 <= row <= len(dataset):
        raise InputError(f"there is no row {row}: {dataset.name} has rows 1 to {len(dataset):,}")
    selection = RowSelection(dataset, np.array([row - 1]))
    evaluation = evaluate_model(model, selection)
    potentials = evaluation.potentials[0]
    state = _read_machine_state(model, selection, int(potentials.argmax()))
    title = f"response: {format_label(evaluation.predictions[0])}"
    if dataset.targets is not None:
        title += f"    target: {format_label(dataset.targets[row - 1])}"
    with open_figure(path, 11.5, 3.9) as figure:
        panels = figure.subplots(1, 4, width_ratios=[3, 3, 3, 1.8])
        retina_axes, unit_axes, dial_axes, output_axes = panels
        inputs = model.encoder.inputs.transform(dataset.inputs[row - 1])
        _draw_activations(retina_axes, inputs, model.encoder.image_shape, "gray")
        retina_axes.set_title(f"retina: row {row}")
        shape = model.encoder.image_shape if state.reads_inputs_only else None
        _draw_activations(unit_axes, state.units, shape, "YlOrBr")
        noun = "inputs" if state.reads_inputs_only else "units"
        unit_axes.set_title(f"{state.active_count:,} of {len(state.units):,} {noun} active")
        _draw_dials(dial_axes, state.weights, state.is_source_active)
        _draw_potentials(output_axes, potentials, _list_output_labels(model))
        figure.suptitle(title, fontsize=11)
    return figure


def _read_machine_state(model: Model, selection: RowSelection, winner_index: int) -> MachineState:
    """Runs `model` on the one row of `selection`.

    From each output layer it takes the weights of one neuron: the one at `winner_index` among all
    outputs if it is in that layer, and otherwise the first.
    """
    binding = DataBinding(model)
    runner = BatchRunner(binding, binding.create_input_buffers(selection.data), {}, forward, 1)
    runner.queue_rows(selection.rows, 1)
    runner.run_batches()
    network = runner.compiled_network
    read_values = network.processor.read
    units, is_active, weights, is_source_active, offset = {}, {}, [], [], 0
    for layer in binding.plan.outputs:
        neuron_index = winner_index - offset if 0 <= winner_index - offset < layer.spec.size else 0
        offset += layer.spec.size
        for connection in layer.incoming:
            name, source_layer = connection.source, model.network.layers.get(connection.source)
            units[name] = read_values(network.signals[name])[0]
            threshold = _ACTIVITY_THRESHOLDS.get(source_layer.transfer, 0) if source_layer else 0
            is_active[name] = units[name] > threshold
            weights.append(read_values(network.connections[connection.name].weights)[neuron_index])
            is_source_active.append(is_active[name])
    if not weights:
        raise InputError("the model's outputs have no connections, so there is nothing to draw")
    return MachineState(
        np.concatenate(list(units.values())),
        sum(int(mask.sum()) for mask in is_active.values()),
        units.keys() <= binding.plan.network.inputs.keys(),
        np.concatenate(weights),
        np.concatenate(is_source_active),
    )


def _count_grid_columns(cell_count: int) -> int:
    """Returns the side of the smallest square grid with at least `cell_count` cells."""
    return math.isqrt(cell_count - 1) + 1


def _draw_activations(
    axes: Any, values: FloatArray, shape: tuple[int, int] | None, colormap: str
) -> None:
    column_count = _count_grid_columns(len(values))
    grid = np.full(shape or (math.ceil(len(values) / column_count), column_count), np.nan)
    grid.flat[: len(values)] = values
    minimum, maximum = min(float(values.min()), 0.0), max(float(values.max()), 1.0)
    axes.imshow(grid, cmap=colormap, vmin=minimum, vmax=maximum)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="0.7")


def _draw_dials(axes: Any, weights: FloatArray, is_source_active: NDArray[np.bool_]) -> None:
    """Draws one dial per weight, highlighted if its source is active."""
    visible, full_scale = weights[:_MAX_DIAL_COUNT], float(np.abs(weights).max()) or 1.0
    column_count = _count_grid_columns(len(visible))
    rows, columns = np.divmod(np.arange(len(visible)), column_count)
    centers = np.column_stack([columns, -rows])
    face_colors = np.where(is_source_active[: len(visible)], "#fdd49e", "#f0f0f0")
    placement: Any = {"units": "xy", "offsets": centers, "offset_transform": axes.transData}
    axes.add_collection(EllipseCollection(0.92, 0.92, 0, facecolors=face_colors, **placement))

    angles = visible / full_scale * _MAX_NEEDLE_ANGLE
    tips = centers + 0.45 * np.column_stack([np.sin(angles), np.cos(angles)])
    colors = np.select([visible > 0, visible < 0], [POSITIVE_COLOR, NEGATIVE_COLOR], _ZERO_COLOR)
    needles = list(np.stack([centers, tips], axis=1))
    axes.add_collection(LineCollection(needles, colors=colors, linewidths=0.9))

    count = f"{len(visible):,}" + (f" of {len(weights):,}" if len(visible) < len(weights) else "")
    axes.set(xlim=(-0.5, column_count - 0.5), ylim=(-rows[-1] - 0.5, 0.5), aspect="equal")
    axes.set_title(f"{count} dials\n-{full_scale:.3g} (red) to +{full_scale:.3g} (blue)")
    axes.set_axis_off()


def _draw_potentials(axes: Any, potentials: FloatArray, labels: list[str]) -> None:
    indices = np.sort(np.argsort(-potentials, kind="stable")[:_MAX_OUTPUT_COUNT])
    colors = np.where(potentials[indices] > 0, POSITIVE_COLOR, NEGATIVE_COLOR)
    axes.barh(np.arange(len(indices)), potentials[indices], height=0.6, color=colors)
    axes.set_yticks(np.arange(len(indices)), [labels[index] for index in indices])
    axes.tick_params("y", labelsize=min(9, 170 / len(indices)))
    axes.axvline(0, color="black", linewidth=0.8)
    limit = 1.1 * float(np.abs(potentials).max()) or 1.0
    axes.set(xlabel="potential", xlim=(-limit, limit), ylim=(len(indices), -1))


def _list_output_labels(model: Model) -> list[str]:
    task, output_count = model.encoder.task, len(model.negative_class_targets)
    if task.is_one_hot:
        return [format_label(label) for label in task.labels[0]]
    if task.kind == "classify" and output_count == 1:
        return [f"+ {format_label(task.labels[0][1])}\n- {format_label(task.labels[0][0])}"]
    return [str(index + 1) for index in range(output_count)]
