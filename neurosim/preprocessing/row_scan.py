"""One pass over the rows of a matrix, for a digest of each row and the range of each column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends import rng
from neurosim.backends.compiler.lanes import prefetch_element
from neurosim.backends.compiler.structs import CACHE_LINE_BYTES, Int64Array, Struct
from neurosim.common.array_fields import FloatArray
from neurosim.preprocessing.matrix_view import MatrixView, create_matrix_view

type RowDigests = NDArray[np.uint64]

MIN_COMPILED_VALUE_COUNT = 2**20  # fewer take NumPy less time than loading the kernel
_CHUNK_VALUE_COUNT = 2**14  # the temporary arrays of a chunk stay in the CPU cache
_EVEN_BYTES, _EVEN_BYTE_PAIRS = np.uint64(0x00FF00FF00FF00FF), np.uint64(0x0000FFFF0000FFFF)


class RowScan(Struct):
    """The arguments and the results of `_scan_matrix`."""

    matrix: MatrixView
    row_indices: Int64Array
    row_count: int
    computes_digests: bool
    multipliers: Int64Array  # one per column
    digests: Int64Array  # one per row index
    extremes: MatrixView  # the minima and the maxima, in the dtype of `matrix`


def scan_rows(
    values: NDArray[Any], row_indices: NDArray[np.int64] | None, stream_name: str | None
) -> tuple[RowDigests, FloatArray]:
    """Returns a 64-bit hash of each selected row, and the minima and the maxima of their columns.

    A hash depends on the numbers and not on their dtype. Model files store it, so it must not
    change.

    Args:
        values: A matrix of finite numbers.
        row_indices: The rows to read, at least one. None selects all.
        stream_name: Selects the hash function. With None, every hash is 0.
    """
    row_indices = np.arange(len(values)) if row_indices is None else row_indices
    words = rng.draw_words(0, stream_name or "", 2 * values.shape[1]).astype(np.uint64)
    multipliers = words[0::2] << np.uint64(32) | words[1::2] | np.uint64(1)
    digests, extremes = np.zeros(len(row_indices), np.uint64), values[row_indices[[0, 0]]]
    is_large = len(row_indices) * values.shape[1] >= MIN_COMPILED_VALUE_COUNT
    if is_large and values.flags.c_contiguous and values.dtype in (np.uint8, np.float32, float):
        from neurosim.backends.compiler.compiling import compile_kernel  # Numba is slow to import

        scan = RowScan(
            matrix=create_matrix_view(values),
            row_indices=np.ascontiguousarray(row_indices, np.int64),
            row_count=len(row_indices),
            computes_digests=stream_name is not None,
            multipliers=multipliers.view(np.int64),
            digests=digests.view(np.int64),
            extremes=create_matrix_view(extremes),
        )
        compile_kernel(_scan_matrix, None)(scan)
    else:
        chunk_row_count = max(_CHUNK_VALUE_COUNT // values.shape[1], 32)
        for start in range(0, len(row_indices), chunk_row_count):
            chunk = values.take(row_indices[start : start + chunk_row_count], axis=0)
            np.minimum(extremes[0], chunk.min(axis=0), out=extremes[0])
            np.maximum(extremes[1], chunk.max(axis=0), out=extremes[1])
            if stream_name:
                digests[start : start + len(chunk)] = _hash_values(chunk, multipliers).sum(axis=1)
    return digests, extremes.astype(np.float64)


def compute_column_range(
    values: NDArray[Any], row_indices: NDArray[np.int64] | None = None
) -> FloatArray:
    """Returns the minima and the maxima of the columns, over `row_indices` or else all rows."""
    return scan_rows(values, row_indices, None)[1]


def _hash_values(values: Any, multipliers: Any) -> Any:
    """Returns the terms of a row's hash. The arguments are arrays, or scalars in a kernel."""
    bits = np.float64(np.float64(values) + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
    # Reversing the bytes moves the sign and the exponent to the low bits, which a product spreads.
    bits = (bits & _EVEN_BYTES) << np.uint64(8) | (bits >> np.uint64(8)) & _EVEN_BYTES
    bits = (bits & _EVEN_BYTE_PAIRS) << np.uint64(16) | (bits >> np.uint64(16)) & _EVEN_BYTE_PAIRS
    return (bits << np.uint64(32) | bits >> np.uint64(32)) * np.uint64(multipliers)


def _scan_matrix(scan: RowScan) -> None:
    matrix, extremes = scan.matrix, scan.extremes
    if matrix.element_size == 1:
        _scan_array(scan, matrix.uint8_values, extremes.uint8_values)
    elif matrix.element_size == 4:
        _scan_array(scan, matrix.float32_values, extremes.float32_values)
    else:
        _scan_array(scan, matrix.float64_values, extremes.float64_values)


def _scan_array(scan: RowScan, values: NDArray[Any], extremes: NDArray[Any]) -> None:
    width, row_indices, row_count = scan.matrix.width, scan.row_indices, scan.row_count
    multipliers, digests, computes_digests = scan.multipliers, scan.digests, scan.computes_digests
    line_length = CACHE_LINE_BYTES // scan.matrix.element_size
    line_count = width // line_length
    for position in range(row_count):
        start = row_indices[position] * width
        for line in range(line_count if position + 2 < row_count else 0):
            prefetch_element(values, row_indices[position + 2] * width + line * line_length)
        if computes_digests:
            digest = np.uint64(0)
            for column in range(width):
                digest += _hash_values(values[start + column], multipliers[column])
            digests[position] = digest
        for column in range(width):
            value, low, high = values[start + column], extremes[column], extremes[width + column]
            extremes[column] = value if value < low else low
            extremes[width + column] = value if value > high else high
