"""Weights and patterns drawn as images."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from neurosim.common.array_fields import FloatArray
from neurosim.inference.data_binding import DataBinding
from neurosim.model.model import Model
from neurosim.network.plan import PlannedConnection
from neurosim.reports.plots.figures import SIGNED_COLORMAP, format_label, set_integer_ticks
from neurosim.training.result import TrainResult

_MAX_TILE_COUNT = 100


def find_image_connection(model: Model) -> PlannedConnection | None:
    """Returns the first trainable connection that reads a whole input image, if there is one."""
    if model.encoder.image_shape is None or len(model.network.inputs) > 1:
        return None
    connections = DataBinding(model).plan.iter_connections()
    return next(
        (item for item in connections if item.learns and item.source in model.network.inputs), None
    )


def draw_input_weights(axes: Axes, result: TrainResult) -> None:
    """Draws each first-layer neuron's weights in the shape of the input image."""
    connection, shape = find_image_connection(result.model), result.model.encoder.image_shape
    assert connection and connection.weights is not None and shape
    draw_tiles(axes, connection.weights, shape, signed=True)
    extent = (
        "each neuron"
        if len(connection.weights) <= _MAX_TILE_COUNT
        else f"the first {_MAX_TILE_COUNT} neurons"
    )
    axes.set_xlabel(f'input weights of {extent} of "{format_label(connection.target)}"')


def draw_output_weights(axes: Axes, result: TrainResult) -> None:
    """Draws the weights into the first output layer, with a row per source neuron."""
    connection = DataBinding(result.model).plan.outputs[0].incoming[0]
    assert connection.weights is not None
    peak = float(np.abs(connection.weights).max()) or 1.0
    image = axes.imshow(connection.weights.T, SIGNED_COLORMAP, vmin=-peak, vmax=peak, aspect="auto")
    axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
    source, target = format_label(connection.source), format_label(connection.target)
    axes.set(xlabel=f'weights to neuron of "{target}"', ylabel=f'from neuron of "{source}"')
    set_integer_ticks(axes.xaxis)
    set_integer_ticks(axes.yaxis)


def draw_tiles(
    axes: Axes,
    images: FloatArray,
    shape: tuple[int, int],
    tiles_per_row: int = 0,
    *,
    signed: bool = False,
) -> None:
    """Draws each row of `images` as a tile of `shape`, with a gap of one pixel between tiles.

    Without `tiles_per_row`, it draws the first `_MAX_TILE_COUNT` images in a square grid.
    """
    if not tiles_per_row:
        images = images[:_MAX_TILE_COUNT]
        tiles_per_row = math.ceil(math.sqrt(len(images)))
    row_count = math.ceil(len(images) / tiles_per_row)
    pixels = np.full((row_count * tiles_per_row, shape[0] * shape[1]), np.nan)
    pixels[: len(images), : images.shape[1]] = images
    padding = (0, 0), (0, 0), (1, 0), (1, 0)
    tiles = np.pad(pixels.reshape(row_count, -1, *shape), padding, constant_values=np.nan)
    mosaic = tiles.transpose(0, 2, 1, 3).reshape(row_count * (shape[0] + 1), -1)[1:, 1:]
    peak = float(np.abs(images).max()) or 1.0
    style: Any = (
        {"cmap": SIGNED_COLORMAP, "vmin": -peak, "vmax": peak} if signed else {"cmap": "Greys"}
    )
    image = axes.imshow(mosaic, interpolation="nearest", **style)
    if signed:
        axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
    axes.set(xticks=[], yticks=[], facecolor="0.6" if signed else "lightsteelblue")
    axes.spines[:].set_visible(False)
