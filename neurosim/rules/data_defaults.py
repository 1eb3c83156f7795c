"""Input scalings and initial weights that the unsupervised rules derive from the data.

Sums are computed on integers, so that NumPy's summation order cannot change any bit of a run.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends import rng
from neurosim.common.array_fields import FloatArray
from neurosim.preprocessing.scaling import Scaling, fit_column_scaling, fit_uniform_gain

_MAX_SAMPLE_VALUE_COUNT = 2**21
_MIN_SAMPLE_ROW_COUNT = 4096
_FULL_SCALE = 2**16  # the integer that represents the largest magnitude
_CANDIDATE_COUNT = 8  # per centroid, in greedy k-means++


def sample_row_indices(row_count: int, column_count: int) -> NDArray[np.int64]:
    """Returns all row indices of a small table, or a fixed random sample of a large one.

    The sample is random and not strided, because the class labels may be periodic.
    """
    sample_size = max(_MAX_SAMPLE_VALUE_COUNT // column_count, _MIN_SAMPLE_ROW_COUNT)
    if row_count <= sample_size:
        return np.arange(row_count)
    return np.sort(rng.draw_permutations(0, "sample", range(1), row_count)[0, :sample_size])


def fit_centered_scaling(values: NDArray[Any], row_indices: NDArray[Any]) -> Scaling:
    """Subtracts the mean, and fits one gain that bounds values by 1 and row norms by 4.

    A single gain for all columns preserves the geometry of the data.
    """
    column_scaling = fit_column_scaling(values, row_indices)
    sample = _sample_rows(values, row_indices)
    sums = np.rint(column_scaling.transform(sample) * _FULL_SCALE).astype(np.int64).sum(axis=0)
    mean = column_scaling.inverse_transform(sums / len(sample) / _FULL_SCALE)
    resolution = np.ldexp(1.0, -np.frexp(column_scaling.gain)[1] - 10)
    offset = np.rint(mean / resolution) * resolution
    max_abs, max_norm = _compute_max_abs_and_norm(sample - offset)
    return Scaling(offset=offset, gain=_fit_unit_gain(max(max_abs, max_norm / 4)))


def fit_unit_norm_scaling(values: NDArray[Any], row_indices: NDArray[Any]) -> Scaling:
    """Fits one gain that scales the largest row norm to 1."""
    _, max_norm = _compute_max_abs_and_norm(_sample_rows(values, row_indices))
    return Scaling(gain=_fit_unit_gain(max_norm))


def fit_min_max_scaling(values: NDArray[Any], row_indices: NDArray[Any], low: int) -> Scaling:
    """Maps the minimum over all columns to `low`, and the maximum to 1."""
    minimum = float(values.min(axis=1)[row_indices].min())
    maximum = float(values.max(axis=1)[row_indices].max())
    if maximum - minimum < 1e-300:
        return Scaling()
    scale = (maximum - minimum) / (1 - low)
    return Scaling(offset=np.array(maximum - scale), gain=np.array(1 / scale))


def select_random_rows(rows: FloatArray, count: int, seed: int, name: str) -> FloatArray:
    """Draws `count` rows for the connection `name`. None repeats until all have been drawn."""
    permutation = rng.draw_permutations(seed, f"{name}.start", range(1), len(rows))[0]
    return rows[np.resize(permutation, count)]


def select_kmeans_plus_plus_rows(rows: FloatArray, count: int, seed: int, name: str) -> FloatArray:
    """Draws `count` rows for the connection `name`, by greedy k-means++.

    A row's probability is proportional to its squared distance from the nearest selected row.
    """
    points = _quantize_values(rows, 2**10)[0].astype(np.float64)  # small, so products sum exactly
    squared_norms = np.sum(points**2, axis=1)
    min_distances = np.ones(len(rows))
    selected_indices: list[int] = []
    draws = rng.draw_uniform(seed, f"{name}.start", count * _CANDIDATE_COUNT).reshape(count, -1)
    for uniform in draws:
        cumulative = np.cumsum(min_distances)
        candidates = np.searchsorted(cumulative, uniform * cumulative[-1])
        distances = (
            squared_norms[candidates, None] + squared_norms - 2 * points[candidates] @ points.T
        )
        if selected_indices:
            distances = np.minimum(distances, min_distances)
        best_index = int(np.argmin(distances.sum(axis=1)))
        min_distances = distances[best_index]
        selected_indices.append(int(candidates[best_index]))
    return rows[selected_indices]


def _sample_rows(values: NDArray[Any], row_indices: NDArray[Any]) -> FloatArray:
    sampled_indices = row_indices[sample_row_indices(len(row_indices), values.shape[1])]
    return np.asarray(values[sampled_indices], np.float64)


def _quantize_values(values: FloatArray, full_scale: int) -> tuple[NDArray[np.int64], float]:
    """Returns integers within +-`full_scale`, and the magnitude that `full_scale` represents."""
    max_abs = float(np.abs(values).max())
    return np.rint(values / (max_abs or 1.0) * full_scale).astype(np.int64), max_abs


def _compute_max_abs_and_norm(sample: FloatArray) -> tuple[float, float]:
    """Returns the largest magnitude of a value, and the largest Euclidean norm of a row."""
    integers, max_abs = _quantize_values(sample, _FULL_SCALE)
    return max_abs, math.sqrt(np.sum(integers**2, axis=1).max()) / _FULL_SCALE * max_abs


def _fit_unit_gain(magnitude: float) -> FloatArray:
    """Returns the gain that scales `magnitude` to 1."""
    return fit_uniform_gain(np.array([[magnitude]]), np.arange(1)).gain
