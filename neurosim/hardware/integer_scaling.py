"""Finds an integer input scaling that equals the simulator's float64 scaling on every code."""

import math
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from neurosim.backends.formats import Encoding, Format
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError

_MAX_CASE_COUNT = 2**20  # that the proof for one column may enumerate
_HALF = Fraction(1, 2)


@dataclass(frozen=True)
class IntegerScaling:
    """In LSBs of the input format, an input is ((code - offset) * multiplier + trim) / 2**shift."""

    offsets: list[int]
    multipliers: list[int]
    trims: list[int]
    shift: int


def compute_integer_scaling(
    sensor: Format, encoding: Encoding, offsets: FloatArray, gains: FloatArray
) -> IntegerScaling:
    """Raises `InputError` unless the result provably matches the simulator on all of `sensor`."""
    pairs = list(zip(offsets.tolist(), gains.tolist(), strict=True))
    columns = {pair: _ColumnScaling(sensor, encoding, *pair) for pair in set(pairs)}
    shift = max(column.min_shift for column in columns.values())
    coefficients = {
        pair: (column.offset, *column.find_coefficients(shift)) for pair, column in columns.items()
    }
    if any(abs(value) >= 2**62 for values in coefficients.values() for value in values):
        raise _make_inexact_error(sensor)
    integer_offsets, multipliers, trims = (
        [coefficients[pair][index] for pair in pairs] for index in range(3)
    )
    return IntegerScaling(integer_offsets, multipliers, trims, shift)


class _ColumnScaling:
    """The scaling of one column.

    The integer and float64 scalings are both monotonic, so they can differ only at sensor codes
    near a rounding boundary.
    """

    def __init__(self, sensor: Format, encoding: Encoding, offset: float, gain: float) -> None:
        self.sensor, self.encoding = sensor, encoding
        self.zero_point = Fraction(offset) / Fraction(sensor.step)
        self.slope = Fraction(gain) * Fraction(sensor.step) / Fraction(encoding.format.step)
        self.offset = round(self.zero_point)
        self.trim = (self.offset - self.zero_point) * self.slope
        self.boundary_cases: list[tuple[int, int]] = []  # (sensor code, the simulator's input code)
        self.max_distance = 0  # from `offset` to a sensor code that the proof covers
        self.float_error = 2.0 ** (encoding.format.width - 51)  # in LSBs of the input format
        self.min_shift = max(self.slope.denominator, self.trim.denominator).bit_length() - 1
        span = (2**sensor.width + abs(self.offset)) * self.zero_point.denominator
        if span * abs(Fraction(math.frexp(gain)[0]).numerator) >= 2**53:  # float64 is inexact
            self._find_boundary_cases(offset, gain)

    def find_coefficients(self, shift: int) -> tuple[int, int]:
        """Returns (multiplier, trim), each adjusted up or down if a boundary case requires it."""
        nearest_multiplier, nearest_trim = round(self.slope * 2**shift), round(self.trim * 2**shift)
        bias = self.max_distance // 2 + 1 + math.ceil(math.ldexp(9 * self.float_error, shift))
        for multiplier_change, trim_change in product((0, 1, -1), (0, bias, -bias)):
            multiplier, trim = nearest_multiplier + multiplier_change, nearest_trim + trim_change
            if all(
                self._quantize_value(Fraction((code - self.offset) * multiplier + trim, 2**shift))
                == expected
                for code, expected in self.boundary_cases
            ):
                return multiplier, trim
        raise _make_inexact_error(self.sensor)

    def _find_boundary_cases(self, offset: float, gain: float) -> None:
        """Also sets `min_shift` high enough for all other codes to round correctly."""
        boundary = 0.5 if self.encoding.rounding.startswith("half") else 0.0
        codes = self._list_candidate_codes(boundary)
        values = (codes * self.sensor.step - offset) * gain / self.encoding.format.step
        distances = np.abs(values - boundary - np.rint(values - boundary))
        is_near = distances <= 32 * self.float_error
        self.boundary_cases = [
            (int(code), self._quantize_value(Fraction(value)))
            for code, value in zip(codes[is_near], values[is_near].tolist(), strict=True)
        ]
        self.max_distance = max(abs(int(code) - self.offset) for code in (codes.min(), codes.max()))
        margin = float(distances[~is_near].min(initial=0.25))
        self.min_shift = math.ceil(math.log2(4 * (self.max_distance + 2) / margin))

    def _list_candidate_codes(self, boundary: float) -> Any:
        """Returns all sensor codes that do not saturate the input, or those beside a boundary."""
        sensor, low, high = self.sensor, self.encoding.min_code - 2, self.encoding.max_code + 2
        bounds = sorted(self.zero_point + code / self.slope for code in (low, high))
        first, last = (
            min(max(code, sensor.min_code), sensor.max_code)
            for code in (math.floor(bounds[0]), math.ceil(bounds[1]))
        )
        if last - first <= min(_MAX_CASE_COUNT, 4 * (high - low)):
            return np.arange(first, last + 1.0)
        if high - low > _MAX_CASE_COUNT:
            raise _make_inexact_error(sensor)
        crossings = (np.arange(low, high) + boundary) / float(self.slope) + float(self.zero_point)
        neighbours = (np.rint(crossings)[:, None] + (-1, 0, 1)).reshape(-1)
        return np.clip(np.append(neighbours, (first, last)), first, last)

    def _quantize_value(self, value: Fraction) -> int:
        """Rounds and saturates `value`, which is in LSBs of the input format."""
        floor, remainder = divmod(value, 1)
        encoding = self.encoding
        rounds_up = {
            "floor": False,
            "down": False,
            "ceil": True,
            "up": True,
            "toward_zero": value < 0,
            "away": value > 0,
            "even": floor % 2 == 1,
        }[encoding.rounding.removeprefix("half_")]
        if encoding.rounding.startswith("half") and remainder != _HALF:
            rounds_up = remainder > _HALF
        code = floor + (rounds_up and remainder != 0)
        return min(max(code, encoding.min_code), encoding.max_code)


def _make_inexact_error(sensor: Format) -> InputError:
    return InputError(
        "no integer offset, multiplier and shift can be proved equal to the model's float64 input "
        f"scaling on every code of the sensor {sensor}: give a narrower --sensor, or round the "
        "scaling itself with --scaling-bits 12"
    )
