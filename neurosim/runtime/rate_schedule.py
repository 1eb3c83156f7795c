"""Learning rate schedules by epoch. docs/arithmetic.md defines every bit of them."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from neurosim.common.array_fields import FloatArray

ScheduleKind = Literal["constant", "step", "cosine"]  # not a `type` alias: the CLI inspects it

DEFAULT_FLOOR = 1 / 16
_COSINE_TABLE_SIZE = 256
_COSINE_FRACTION_BITS = 16


@dataclass(frozen=True)
class RateSchedule:
    """A factor on the learning rate that falls from 1 to `floor` over `epoch_count` epochs."""

    kind: ScheduleKind = "constant"
    epoch_count: int = 1
    floor: float = 1.0

    def compute_factors(self, epochs: range) -> FloatArray:
        """Returns the factor of each of `epochs`, which count from 0."""
        indices = np.minimum(np.array(epochs, np.int64), self.epoch_count)
        if self.kind == "step":
            halving_count = 1 - math.frexp(self.floor)[1]  # ceil(log2(1 / floor))
            exponents = (halving_count + 1) * indices // self.epoch_count
            return np.asarray(np.maximum(np.ldexp(1.0, -exponents), self.floor))
        if self.kind == "cosine":
            entries = _build_cosine_table()[_COSINE_TABLE_SIZE * indices // self.epoch_count]
            return np.asarray(self.floor + (1 - self.floor) * entries)
        return np.ones(len(indices))


CONSTANT_SCHEDULE = RateSchedule()


@cache
def _build_cosine_table() -> FloatArray:
    """Returns (1 + cos x) / 2 for x from 0 to pi. A Taylor series avoids the platform's libm."""
    angles = np.arange(_COSINE_TABLE_SIZE + 1) * (math.pi / _COSINE_TABLE_SIZE)
    coefficients = [(-1) ** power / math.factorial(2 * power) for power in range(16)]
    cosines = np.polynomial.polynomial.polyval(angles * angles, coefficients)
    scale = 2**_COSINE_FRACTION_BITS
    return np.asarray(np.abs(np.rint((1 + cosines) / 2 * scale)) / scale)
