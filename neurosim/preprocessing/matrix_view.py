"""A data matrix for kernels, which are compiled once for all dtypes of a `Dataset`."""

from typing import Any

from numpy.typing import NDArray

from neurosim.backends.compiler.structs import Float32Array, Float64Array, Struct, Uint8Array


class MatrixView(Struct):
    """A C-contiguous matrix of uint8, float32 or float64."""

    element_size: int  # in bytes; selects one of the next three arrays
    uint8_values: Uint8Array
    float32_values: Float32Array
    float64_values: Float64Array
    width: int


def create_matrix_view(matrix: NDArray[Any]) -> MatrixView:
    values = {f"{matrix.dtype.name}_values": matrix}
    return MatrixView(element_size=matrix.itemsize, width=matrix.shape[1], **values)
