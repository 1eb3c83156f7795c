"""Plots over the plane of a model's two inputs: decision regions and output surfaces."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.patheffects import withTickedStroke

from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.files import PathLike
from neurosim.data import Dataset
from neurosim.inference.data_binding import DataBinding
from neurosim.inference.evaluation import evaluate_model
from neurosim.model.model import Model
from neurosim.preprocessing.columns import get_column_names, map_input_columns
from neurosim.preprocessing.splitting import RowSelection, select_all_rows
from neurosim.reports.plots.figures import (
    CLASS_COLORS,
    ReportFigure,
    add_legend_below,
    format_label,
    open_figure,
)

MAX_CODE_BIT_COUNT = 4  # binary outputs whose combinations get a region each
_REGION_GRID_SIZE, _SURFACE_GRID_SIZE = 300, 60  # points along each axis
_MAX_POINT_COUNT = 600
_MAX_LINE_COUNT = 8
_MAX_LEGEND_ENTRY_COUNT = 16
_MAX_SURFACE_COUNT, _MAX_PANEL_COUNT = 4, 12
_MARKERS = "os^DvP<X>"  # one more than the colors, so that later classes get new combinations


@dataclass(frozen=True, eq=False)
class InputPlane:
    """A rectangle of a model's two inputs, in the data's units, and any rows to draw in it."""

    model: Model
    limits: FloatArray  # the lower left and the upper right corner
    rows: RowSelection | None = None

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.rows.data.columns if self.rows else None

    @property
    def axis_labels(self) -> dict[str, Any]:
        names = self.columns or self.model.encoder.columns or _list_names(self.model.network.inputs)
        return {"xlabel": format_label(names[0]), "ylabel": format_label(names[1])}

    @property
    def extent(self) -> Any:
        """The limits in Matplotlib's order: left, right, bottom and top."""
        return tuple(self.limits.T.flat)

    @property
    def output_names(self) -> list[str]:
        network = self.model.network
        return _list_names({name: network.get_size(name) for name in network.output_layers})

    def create_grid(self, size: int) -> FloatArray:
        """Returns points of shape (size, size, 2), indexed by y and then by x."""
        x, y = np.linspace(self.limits[0], self.limits[1], size).T
        return np.stack(np.meshgrid(x, y), axis=-1)

    def evaluate_grid(self, grid: FloatArray) -> tuple[Any, FloatArray]:
        """Returns the predictions and the outputs, each with one row per point of `grid`."""
        points = Dataset("grid", grid.reshape(-1, 2), columns=self.columns)
        evaluation = evaluate_model(self.model, select_all_rows(points), scored=False)
        return evaluation.predictions.reshape(len(points), -1), evaluation.outputs


def create_input_plane(
    model: Model, rows: RowSelection | None, interval: tuple[float, float] | None = None
) -> InputPlane:
    """Returns a plane that spans `interval`, or else `rows`, or else scaled inputs of -2 to 2."""
    rows = rows.subsample_rows(_MAX_POINT_COUNT) if rows else None
    if interval:
        limits = np.column_stack([interval, interval])
    elif rows:
        points = rows.data.inputs[rows.rows].astype(float)
        margin = 0.15 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
        limits = np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])
    else:
        limits = model.encoder.inputs.inverse_transform(np.array([[-2.0, -2.0], [2.0, 2.0]]))
    return InputPlane(model, limits, rows)


def plot_decision_regions(plane: InputPlane, path: PathLike | None) -> ReportFigure:
    if (task := plane.model.encoder.task).kind != "classify":
        raise InputError("the model is not a classifier, so it has no boundary: use plot output")
    if task.columns <= MAX_CODE_BIT_COUNT:
        with open_figure(path, 5, 5) as figure:
            draw_decision_regions(figure.add_subplot(title=str(plane.model.backend)), plane)
        return figure
    names = (plane.model.encoder.target_columns or plane.output_names)[:_MAX_PANEL_COUNT]
    row_count = math.ceil(len(names) / 3)
    with open_figure(path, 9, 3.2 * row_count) as figure:
        figure.suptitle(str(plane.model.backend), fontsize=10)
        for index, name in enumerate(names):
            axes = figure.add_subplot(row_count, 3, index + 1, title=format_label(name))
            draw_decision_regions(axes, plane, slice(index, index + 1))
    return figure


def draw_decision_regions(axes: Axes, plane: InputPlane, targets: slice = slice(None)) -> None:
    """Colors the plane by the prediction of `targets`. Several of them are the bits of a class."""
    task, grid = plane.model.encoder.task, plane.create_grid(_REGION_GRID_SIZE)
    class_names = [format_label(combination) for combination in product(*task.labels[targets])]

    def get_class_codes(labels: Any) -> Any:
        indices = task.get_class_indices(labels)[:, targets]
        codes = indices @ 2 ** np.arange(indices.shape[1])[::-1]
        return np.where((indices < 0).any(axis=1), -1, codes)

    colors = [CLASS_COLORS[code % len(CLASS_COLORS)] for code in range(len(class_names))]
    axes.imshow(
        get_class_codes(plane.evaluate_grid(grid)[0]).reshape(grid.shape[:2]),
        ListedColormap(colors),
        vmin=-0.5,
        vmax=len(colors) - 0.5,
        alpha=0.25,
        origin="lower",
        aspect="auto",
        extent=plane.extent,
        interpolation="nearest",
    )
    if targets == slice(None):
        _draw_neuron_lines(axes, plane)
    handles: list[Any] = [Patch(color=color, alpha=0.25, lw=0) for color in colors]
    if rows := plane.rows:
        points, labels = rows.data.inputs[rows.rows], rows.data.targets
        style: Any = {
            "s": np.clip(1500 / len(points), 12, 60),
            "ec": "white",
            "lw": 0.4,
            "zorder": 3,
        }
        codes = np.full(len(points), -1) if labels is None else get_class_codes(labels[rows.rows])
        axes.scatter(*points[codes < 0].T, color="0.3", **style)  # with no label that is known
        for code in np.unique(codes[codes >= 0]):
            style |= {"color": colors[code], "marker": _MARKERS[code % len(_MARKERS)]}
            handles[code] = handles[code], axes.scatter(*points[codes == code].T, **style)
    axes.set(xlim=plane.limits[:, 0], ylim=plane.limits[:, 1], **plane.axis_labels)
    if len(handles) <= _MAX_LEGEND_ENTRY_COUNT:
        column_count = int(np.clip(44 // (max(map(len, class_names)) + 6), 1, 4))
        add_legend_below(axes, handles, class_names, column_count)


def _draw_neuron_lines(axes: Axes, plane: InputPlane) -> None:
    """Draws where each first-layer neuron's potential is 0, with ticks on the positive side."""
    model, grid = plane.model, plane.create_grid(_SURFACE_GRID_SIZE)
    scaled, columns = (
        model.encoder.inputs.transform(grid),
        map_input_columns(model.network, plane.columns),
    )
    potentials: dict[str, FloatArray] = {}
    layers = [
        layer
        for layer in DataBinding(model).plan.layers
        if layer.incoming and all(connection.source in columns for connection in layer.incoming)
        if layer.spec.soma != "distance" and layer.spec.transfer not in ("softmax", "winner")
    ]
    if sum(layer.spec.size for layer in layers) > _MAX_LINE_COUNT:
        return
    for layer in layers:
        sums = layer.spec.biases + sum(
            scaled[..., columns[connection.source]] @ np.transpose(connection.weights)
            for connection in layer.incoming
            if connection.weights is not None
        )
        names = get_column_names(format_label(layer.name), layer.spec.size)
        potentials |= dict(zip(names, np.moveaxis(sums, -1, 0), strict=True))
    for name, values in potentials.items():
        if values.min() < 0 < values.max():
            line = axes.contour(
                grid[..., 0], grid[..., 1], values, [0], colors="0.25", linewidths=0.9
            )
            line.set_path_effects([withTickedStroke(spacing=9, angle=90, length=0.45)])
            if len(potentials) > 1:
                vertices = np.asarray(line.get_paths()[0].vertices)
                background = {"fc": "white", "ec": "none", "pad": 1, "alpha": 0.8}
                x, y = vertices[len(vertices) // 6]
                axes.text(
                    x, y, name, ha="center", va="center", size=7, bbox=background, clip_on=True
                )


def plot_output_surfaces(plane: InputPlane, path: PathLike | None) -> ReportFigure:
    """Plots the first outputs in 3D, with a contour map beside a single one."""
    grid, names, surfaces = _compute_surfaces(plane)
    panel_count = max(len(names), 2)
    with open_figure(path, 4.6 * panel_count, 4.2) as figure:
        figure.suptitle(str(plane.model.backend), fontsize=10)
        for panel_number, (name, surface) in enumerate(zip(names, surfaces, strict=True), 1):
            axes: Any = figure.add_subplot(1, panel_count, panel_number, projection="3d")
            axes.plot_surface(*np.moveaxis(grid, -1, 0), surface, cmap="viridis", lw=0)
            axes.set(zlabel=name, **plane.axis_labels)
            axes.locator_params(nbins=4)
            axes.view_init(30, -60)
            axes.set_box_aspect(None, zoom=0.88)
        if len(names) == 1:
            draw_output_map(figure.add_subplot(1, 2, 2), plane)
    return figure


def draw_output_map(axes: Axes, plane: InputPlane) -> None:
    """Draws the first output as colors, and a regression's rows in the colors of their targets."""
    _, names, surfaces = _compute_surfaces(plane)
    image = axes.imshow(surfaces[0], origin="lower", aspect="auto", extent=plane.extent)
    if np.ptp(surfaces[0]):
        axes.contour(
            surfaces[0], 8, colors="white", linewidths=0.4, origin="lower", extent=plane.extent
        )
    rows, task = plane.rows, plane.model.encoder.task
    if rows and rows.data.targets is not None and task.kind == "regress":
        targets = task.encode_targets(rows.data.targets[rows.rows])[:, 0]
        image.set_clim(targets.min(), targets.max())
        style: Any = {"s": 12, "norm": image.norm, "ec": "white", "lw": 0.4, "zorder": 3}
        x, y = rows.data.inputs[rows.rows].T
        axes.scatter(x, y, c=targets, **style)
    axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=names[0])
    axes.set(xlim=plane.limits[:, 0], ylim=plane.limits[:, 1], **plane.axis_labels)


def _compute_surfaces(plane: InputPlane) -> tuple[FloatArray, list[str], FloatArray]:
    """Returns a grid, and the first outputs' names and values: for a regression, in data units."""
    grid, encoder = plane.create_grid(_SURFACE_GRID_SIZE), plane.model.encoder
    predictions, outputs = plane.evaluate_grid(grid)
    names = plane.output_names
    if encoder.task.kind == "regress":
        outputs, names = predictions, list(encoder.target_columns or names)
    surfaces = outputs.T[:_MAX_SURFACE_COUNT].reshape(-1, *grid.shape[:2])
    return grid, [format_label(name) for name in names[:_MAX_SURFACE_COUNT]], surfaces


def _list_names(sizes: dict[str, int]) -> list[str]:
    return [item for name, size in sizes.items() for item in get_column_names(name, size)]
