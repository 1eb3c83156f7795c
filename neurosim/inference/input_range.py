"""Detection of inputs far outside the range that a model was trained on."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.compiler.structs import Struct
from neurosim.backends.structs import RowCursor
from neurosim.common.array_fields import FloatArray
from neurosim.data import Dataset
from neurosim.model.model import Model
from neurosim.neurons import Net
from neurosim.preprocessing.matrix_view import MatrixView

_SEARCH_ROW_COUNT = 256


class RangeCheck(Struct):
    """The state of `check_range_and_step`."""

    step: Callable[[Net, Struct], None]
    rule_state: Struct  # the second argument of `step`
    cursor: RowCursor  # of the batch loop
    inputs: MatrixView
    limits: MatrixView  # from `compute_input_limits`
    far_row_count: int


def get_training_range(model: Model) -> FloatArray | None:
    """Returns the minimum and the maximum of each input in training, or None if they are unknown.

    All pixels of an image share one range. Without `trained_rows`, a fitted scaling implies it.
    """
    encoder, column_count = model.encoder, sum(model.network.inputs.values())
    scaled_minimum = {"columns": 0.0, "gain": -1.0}.get(model.options.scale or "")
    if model.trained_rows:
        limits = model.trained_rows.input_range
    elif scaled_minimum is not None:
        scaled_limits = np.repeat([[scaled_minimum], [1.0]], column_count, axis=1)
        limits = encoder.inputs.inverse_transform(scaled_limits)
    else:
        return None
    if encoder.image_shape:
        return np.repeat([[limits.min()], [limits.max()]], column_count, axis=1)
    return limits


def compute_input_limits(model: Model, data: Dataset) -> NDArray[Any] | None:
    """Returns the least and the greatest value of each input that is not far, in its dtype.

    An input is far if it is outside its training range by more than the range's width. A constant
    column has a width of its magnitude, and at least 1. If no value can be far, the result is None.
    """
    if (training_range := get_training_range(model)) is None:
        return None
    (minimum, maximum), dtype = training_range, data.inputs.dtype
    with np.errstate(over="ignore"):
        width = np.where(maximum > minimum, maximum - minimum, np.maximum(np.abs(maximum), 1))
        low, high = minimum - width, maximum + width
        if dtype == np.uint8:
            limits = np.array([np.ceil(low), np.floor(high)])
            limits[:, (low > 255) | (high < 0)] = [[255], [0]]  # every byte is far
            is_unbounded = limits[0].max() <= 0 and limits[1].min() >= 255
            return None if is_unbounded else limits.clip(0, 255).astype(dtype)
        limits = np.array([low, high], dtype)
    np.nextafter(limits[0], np.inf, out=limits[0], where=limits[0] < low)
    np.nextafter(limits[1], -np.inf, out=limits[1], where=limits[1] > high)
    return limits


def find_first_far_input(model: Model, data: Dataset) -> tuple[int, int]:
    """Returns the row index and the column index of the first far input, which must exist."""
    limits = compute_input_limits(model, data)
    assert limits is not None
    for start in range(0, len(data), _SEARCH_ROW_COUNT):
        rows = data.inputs[start : start + _SEARCH_ROW_COUNT]
        if (is_far := _is_outside(rows, *limits)).any():
            row_index, column_index = divmod(int(is_far.argmax()), rows.shape[1])
            return start + row_index, column_index
    raise ValueError(f"{data.name} has no far input")


def check_range_and_step(net: Net, check: RangeCheck) -> None:
    """A step kernel that counts far rows while the batch is in the cache, and then runs `step`."""
    inputs, limits, row_count = check.inputs, check.limits, net.context.row_count
    if inputs.element_size == 1:
        _count_far_rows(check, inputs.uint8_values, limits.uint8_values, row_count)
    elif inputs.element_size == 4:
        _count_far_rows(check, inputs.float32_values, limits.float32_values, row_count)
    else:
        _count_far_rows(check, inputs.float64_values, limits.float64_values, row_count)
    check.step(net, check.rule_state)


def _count_far_rows(
    check: RangeCheck, inputs: NDArray[Any], limits: NDArray[Any], row_count: int
) -> None:
    cursor, width = check.cursor, check.inputs.width
    for position in range(cursor.position, cursor.position + row_count):
        start, is_far = cursor.row_indices[position] * width, False
        for column in range(width):
            is_far |= _is_outside(inputs[start + column], limits[column], limits[width + column])
        check.far_row_count += is_far


def _is_outside(values: Any, low: Any, high: Any) -> Any:
    return (values < low) | (values > high)
