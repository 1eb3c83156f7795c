"""Normalizes data with low-precision constants, which integer hardware can apply exactly."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from neurosim.common.array_fields import FloatArray, PerNeuron
from neurosim.common.errors import InputError
from neurosim.preprocessing.row_scan import compute_column_range

GAIN_SIGNIFICAND_BITS = 8
ROBUST_LIMIT = 4.0  # half the range of s16/12, which leaves room for a difference of two values
_ROBUST_SPAN = 3.0  # of the 5th to the 95th percentile; a normal distribution's is 3.29 deviations
_OUTLIER_FACTOR = 4.0  # times the 98th percentile of the distances from the median
_TRANSPOSE_VALUE_COUNT = 2**15  # a block of this size stays in the CPU cache


class Scaling(BaseModel):
    """scaled = (value - offset) * gain, in float64, and then clipped to +-limit if there is one.

    `offset` and `gain` are per column or scalars.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    offset: PerNeuron = np.array(0.0)
    gain: PerNeuron = np.array(1.0)
    limit: float | None = Field(None, gt=0, allow_inf_nan=False)

    @property
    def is_identity(self) -> bool:
        return self._is_uniform_gain and bool(self.gain == 1) and self.limit is None

    @property
    def _is_uniform_gain(self) -> bool:
        return not (self.gain.ndim or self.offset.any())

    def __str__(self) -> str:
        clipping = "" if self.limit is None else f", clipped at +-{self.limit:g}"
        if not self._is_uniform_gain:
            return f"an offset and a gain per column{clipping}"
        return "none" if self.is_identity else f"one gain of {self.gain:.6g}{clipping}"

    def transform(self, values: NDArray[Any]) -> FloatArray:
        scaled = np.asarray(values - self.offset, np.float64)
        scaled *= self.gain
        return scaled if self.limit is None else np.clip(scaled, -self.limit, self.limit)

    def inverse_transform(self, scaled: FloatArray) -> FloatArray:
        values = np.asarray(scaled / self.gain, np.float64)
        values += self.offset
        return values

    def broadcast_to_columns(self, column_count: int) -> tuple[FloatArray, FloatArray]:
        """Returns the offsets and the gains, each with `column_count` elements."""
        return np.broadcast_to(self.offset, column_count), np.broadcast_to(self.gain, column_count)


def fit_column_scaling(values: NDArray[Any], row_indices: NDArray[np.int64]) -> Scaling:
    """Fits a min-max scaling of each column to 0..1, using only `row_indices`."""
    minimum, maximum = compute_column_range(values, row_indices)
    _check_magnitude(minimum, maximum)
    span = np.where(maximum - minimum > 1e-300, maximum - minimum, np.maximum(np.abs(maximum), 1))
    offset = _quantize_offset(minimum, span)
    return Scaling(offset=offset, gain=_quantize_gain(1 / (span + (minimum - offset))))


def fit_uniform_gain(values: NDArray[Any], row_indices: NDArray[np.int64]) -> Scaling:
    """Fits one gain and no offset, which preserves an image's contrast and a signal's zero."""
    max_magnitude = float(np.abs(compute_column_range(values, row_indices)).max())
    gain = 1 / max_magnitude if max_magnitude > 1e-300 else 1.0
    return Scaling(gain=_quantize_gain(np.array(gain)))


def fit_robust_scaling(sample: NDArray[Any], *, preserves_tails: bool) -> Scaling:
    """Centres each column on its median, scales its central 90% to a span of 3, and clips at +-4.

    Args:
        sample: The training rows, or a random sample of them.
        preserves_tails: Lower the gain until only outliers are clipped. A regression needs this,
            since its largest targets often depend on the largest inputs.
    """
    columns = transpose_to_floats(sample)
    columns.sort()
    _check_magnitude(float(columns[:, 0].min()), float(columns[:, -1].max()))
    low, median, high = (_get_percentile(columns, percent) for percent in (5, 50, 95))
    span = high - low
    for index in np.flatnonzero(span <= 1e-300):  # such as a rare category's indicator
        distances = np.abs(columns[index] - median[index])
        nonzero_distances = distances[distances > 1e-300]
        default_distance = max(abs(median[index]), 1) * _ROBUST_SPAN / 2  # of a constant column
        span[index] = 2 * (
            np.median(nonzero_distances) if nonzero_distances.size else default_distance
        )
    gain = _ROBUST_SPAN / span
    if preserves_tails:
        distances = np.abs(columns - median[:, None])
        distances.sort(axis=1)
        max_distance = np.minimum(
            distances[:, -1], _OUTLIER_FACTOR * _get_percentile(distances, 98)
        )
        gain /= np.maximum(max_distance * gain / ROBUST_LIMIT, 1)
    return Scaling(
        offset=_quantize_offset(median, span), gain=_quantize_gain(gain), limit=ROBUST_LIMIT
    )


def fit_standard_scaling(values: FloatArray) -> Scaling:
    """Scales each column to mean 0 and standard deviation 1, or less if it would exceed +-4."""
    unit_scaling = fit_column_scaling(values, np.arange(len(values)))
    unit_values = unit_scaling.transform(values)  # whose squares cannot overflow
    unit_mean = _compute_column_means(unit_values)
    unit_deviation = np.sqrt(_compute_column_means((unit_values - unit_mean) ** 2))
    deviation = np.where(np.ptp(values, axis=0) > 1e-300, unit_deviation, 1) / unit_scaling.gain
    offset = _quantize_offset(unit_scaling.inverse_transform(unit_mean), deviation)
    max_distance = np.abs(values - offset).max(axis=0)
    gain = 1 / np.maximum(deviation, max_distance / ROBUST_LIMIT)
    return Scaling(offset=offset, gain=_quantize_gain(gain))


def transpose_to_floats(matrix: NDArray[Any]) -> NDArray[Any]:
    """Returns a C-contiguous copy of the transpose, as float32 if that is exact."""
    columns = np.empty(matrix.shape[::-1], np.result_type(matrix, np.float32))
    block_row_count = max(_TRANSPOSE_VALUE_COUNT // matrix.shape[1], 128)
    for start in range(0, len(matrix), block_row_count):
        rows = slice(start, start + block_row_count)
        columns[:, rows] = matrix[rows].T
    return columns


def _check_magnitude(minimum: Any, maximum: Any) -> None:
    if max(-np.min(minimum), np.max(maximum)) > 1e300:
        raise InputError("the data has magnitudes above 1e300, which cannot be scaled")


def _get_percentile(sorted_rows: NDArray[Any], percent: int) -> FloatArray:
    """Returns an element of each row. Rounding toward the median excludes a lone outlier."""
    last_index = sorted_rows.shape[1] - 1
    tail_count = -(-last_index * min(percent, 100 - percent) // 100)
    return sorted_rows[:, tail_count if percent < 50 else last_index - tail_count].astype(float)


def _compute_column_means(values: FloatArray) -> FloatArray:
    """The sums are correctly rounded, so they do not depend on NumPy's summation order."""
    return np.array([math.fsum(column.tolist()) / len(values) for column in values.T])


def _quantize_offset(offset: FloatArray, span: FloatArray) -> FloatArray:
    """Rounds down to a multiple of a power of two that is at most `span` / 256."""
    offset_lsb = np.ldexp(1.0, np.frexp(span)[1] - GAIN_SIGNIFICAND_BITS - 1)
    return np.asarray(np.floor(offset / offset_lsb) * offset_lsb)


def _quantize_gain(gain: FloatArray) -> FloatArray:
    """Rounds down to `GAIN_SIGNIFICAND_BITS`, so that no scaled value exceeds 1."""
    significand, exponent = np.frexp(gain)
    mantissa = np.floor(significand * 2**GAIN_SIGNIFICAND_BITS)
    return np.asarray(np.ldexp(mantissa, exponent - GAIN_SIGNIFICAND_BITS))
