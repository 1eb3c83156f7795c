"""NumPy arrays as pydantic fields: checked, read-only, and plain lists in files."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

FloatArray = NDArray[np.float64]

_NUMBER = {"type": "number"}
_LIST = {"type": "array", "items": _NUMBER}


def _validate_array(value: Any, dimensions: tuple[int, ...], expected_form: str) -> FloatArray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"has rows of different lengths; it should be {expected_form}") from None
    if array.dtype.kind not in "biuf" or array.ndim not in dimensions:
        raise ValueError(f"should be {expected_form}")
    array = np.array(array, np.float64, order="C")
    if not np.isfinite(array).all():
        index = tuple(np.argwhere(~np.isfinite(np.atleast_1d(array)))[0])
        location = f" at {''.join(f'[{i}]' for i in index)}" if array.ndim else ""
        raise ValueError(f"has {np.atleast_1d(array)[index]}{location}; numbers must be finite")
    array.flags.writeable = False
    return array


def _serialize_array(array: FloatArray) -> Any:
    return array.tolist()


PerNeuron = Annotated[
    FloatArray,
    PlainValidator(
        partial(_validate_array, dimensions=(0, 1), expected_form="a number, or one per neuron")
    ),
    PlainSerializer(_serialize_array, when_used="json"),
    WithJsonSchema({"anyOf": [_NUMBER, _LIST]}),
]
Matrix = Annotated[
    FloatArray,
    PlainValidator(
        partial(
            _validate_array,
            dimensions=(2,),
            expected_form="a row of numbers per neuron, as in [[1, -1]]",
        )
    ),
    PlainSerializer(_serialize_array, when_used="json"),
    WithJsonSchema({"type": "array", "items": _LIST}),
]
