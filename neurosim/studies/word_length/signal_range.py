"""What is known about one signal's values, and the format that a word length gives them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.formats import MAX_FRACTION_BITS, Format

MIN_WIDTH, MAX_WIDTH = 2, 31
# For each clipping level from 1, the fraction of a layer's nonzero weights that stay in range.
_UNCLIPPED_FRACTIONS = (0.995, 0.97, 0.88, 0.7)
_MAX_EXACT_FRACTION_BITS = 24


@dataclass(frozen=True)
class WordLength:
    """A width, and how much range it trades for resolution, so that rare large values saturate.

    Each `clipping_level` drops an integer bit or, for trained weights, selects a lower quantile.
    """

    width: int
    clipping_level: int = 0


@dataclass
class SignalRange:
    """The values that one signal of one layer must represent."""

    minimum: float = 0.0  # observed
    maximum: float = 0.0
    constant_range: tuple[float, float] = (0.0, 0.0)  # only `quantile_bits` can clip it
    min_integer_bits: float = -math.inf
    max_integer_bits: float = math.inf
    kept_integer_bits: float = -math.inf  # clipping leaves this many of the observed integer bits
    exact_fraction_bits: float = math.inf  # every value is a multiple of 2**-exact_fraction_bits
    min_width: int = MIN_WIDTH
    quantile_bits: list[int] = field(default_factory=list)  # integer bits by clipping level - 1

    def include_observed(self, minimum: float, maximum: float) -> None:
        self.minimum, self.maximum = min(self.minimum, minimum), max(self.maximum, maximum)

    def include_constants(self, minimum: float, maximum: float) -> None:
        self.include_observed(minimum, maximum)
        old_minimum, old_maximum = self.constant_range
        self.constant_range = min(old_minimum, minimum), max(old_maximum, maximum)

    def set_distribution(self, values: NDArray[np.float64]) -> None:
        """Records all of the signal's values, which gives their resolution and their quantiles."""
        self.exact_fraction_bits = count_fraction_bits(values)
        if (magnitudes := np.abs(values[values != 0])).size:
            quantiles = np.quantile(magnitudes, _UNCLIPPED_FRACTIONS, method="higher")
            self.quantile_bits = [count_integer_bits(float(value)) for value in quantiles]

    def select_format(self, length: WordLength, *, allow_unsigned: bool, symmetric: bool) -> Format:
        """Places the binary point. With `symmetric`, the most negative code is unavailable.

        The format is narrower than `length` if fewer bits represent every value exactly.
        """
        signed, width = self.minimum < 0 or not allow_unsigned, max(length.width, self.min_width)
        observed_bits = count_integer_bits(max(-self.minimum, self.maximum))
        unclipped_bits = min(observed_bits, self.max_integer_bits)
        clips_constants = bool(length.clipping_level and self.quantile_bits)
        if clips_constants:
            integer_bits: float = self.quantile_bits[: length.clipping_level][-1]
        else:
            integer_bits = unclipped_bits - length.clipping_level
        kept_bits = min(unclipped_bits, self.kept_integer_bits)
        integer_bits = max(integer_bits, self.min_integer_bits, kept_bits)
        fraction_bits = int(min(width - signed - integer_bits, MAX_FRACTION_BITS))
        if fraction_bits > self.exact_fraction_bits:
            # The maximum code is just below 2**integer_bits, so that value needs another bit.
            reaches_limit = max(self.maximum, -self.minimum * symmetric) == 2**integer_bits
            fraction_bits = int(self.exact_fraction_bits)
            width = max(int(signed + integer_bits + reaches_limit + fraction_bits), MIN_WIDTH)
        candidate = Format(signed, width, fraction_bits)
        while not (clips_constants or self.covers_constants(candidate, symmetric=symmetric)):
            candidate = Format(signed, width, candidate.fraction_bits - 1)
        return candidate

    def covers_constants(self, candidate: Format, *, symmetric: bool) -> bool:
        low_code, high_code = (round(bound / candidate.step) for bound in self.constant_range)
        min_code = candidate.min_code + (symmetric and candidate.signed)
        return min_code <= low_code and high_code <= candidate.max_code


def count_integer_bits(magnitude: float) -> int:
    """Returns the smallest n with 2**n >= `magnitude`, or 0 if `magnitude` is 0."""
    significand, exponent = math.frexp(magnitude)
    return exponent - (significand == 0.5)


def count_fraction_bits(values: NDArray[Any]) -> float:
    """Returns the fewest fraction bits, from 0, that represent `values` exactly, or infinity."""
    codes = np.ldexp(values % 1, _MAX_EXACT_FRACTION_BITS)
    if (codes != np.floor(codes)).any():
        return math.inf
    used_bits = int(np.bitwise_or.reduce(codes.astype(np.int64), axis=None))
    lowest_bit = used_bits & -used_bits
    return _MAX_EXACT_FRACTION_BITS + 1 - lowest_bit.bit_length() if used_bits else 0
