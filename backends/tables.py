"""Lookup tables of the smooth transfer functions, computed in integer arithmetic.

The C library's `exp` differs between machines in its last bit, which could change an entry.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Context, Decimal
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from .formats import Encoding, Rounding, should_round_up

SMOOTH_TRANSFERS = ("logistic", "bipolar", "tanh")
EXPONENTIAL_FRACTION_BITS = 24
_WORKING_FRACTION_BITS = 256
_ONE = 1 << _WORKING_FRACTION_BITS


@dataclass(frozen=True)
class LookupTable:
    """`entries[i - first_index]` is the code of the function at i / 2**cell_fraction_bits."""

    entries: NDArray[np.int64]
    first_index: int
    cell_fraction_bits: int


def get_half_span_bits(transfer: str, beta: float) -> int:
    """Returns log2(H) for a table over -H..H: the least power of two at which f has saturated."""
    saturation_point, bits = Fraction(4 if transfer == "tanh" else 8) / Fraction(beta), 0
    while Fraction(2) ** bits < saturation_point:
        bits += 1
    while Fraction(2) ** (bits - 1) >= saturation_point:
        bits -= 1
    return bits


@lru_cache(maxsize=64)
def build_transfer_table(
    transfer: str, beta: float, table_bits: int, output: Encoding
) -> LookupTable:
    """Returns 2**table_bits samples of one of `SMOOTH_TRANSFERS`, as codes of `output`."""
    cell_fraction_bits = table_bits - 1 - get_half_span_bits(transfer, beta)
    gain = 2 if transfer == "tanh" else Fraction(beta)
    half_size = 1 << (table_bits - 1)
    step = gain / Fraction(2) ** cell_fraction_bits
    exponentials = list(_generate_exponentials(step, half_size + 1))

    def compute_entry(index: int) -> int:
        # With a / b = exp(gain * x), logistic is a / (a + b), and the others are (a - b) / (a + b).
        exponential = exponentials[abs(index)]
        a, b = (_ONE, exponential) if index >= 0 else (exponential, _ONE)
        numerator = a if transfer == "logistic" else a - b
        fraction_bits = output.format.fraction_bits
        code = _round_quotient(numerator, a + b, fraction_bits, output.constant_rounding)
        return min(max(code, output.min_code), output.max_code)

    entries = np.array([compute_entry(index) for index in range(-half_size, half_size)], np.int64)
    return LookupTable(entries, -half_size, cell_fraction_bits)


@lru_cache(maxsize=8)
def build_exponential_table(table_bits: int) -> LookupTable:
    """Returns 2**table_bits samples of exp(x) for -16 < x <= 0, for softmax."""
    size, cell_fraction_bits = 1 << table_bits, table_bits - 4
    exponentials = _generate_exponentials(1 / Fraction(2) ** cell_fraction_bits, size)
    entries = [_round_quotient(value, _ONE, EXPONENTIAL_FRACTION_BITS) for value in exponentials]
    return LookupTable(np.array(entries[::-1], np.int64), 1 - size, cell_fraction_bits)


def _generate_exponentials(step: Fraction, count: int) -> Iterator[int]:
    """Yields exp(-i * step) * _ONE for i in range(count)."""
    context = Context(prec=90)
    ratio = context.exp(context.divide(Decimal(-step.numerator), Decimal(step.denominator)))
    factor, value = int(context.multiply(ratio, Decimal(_ONE))), _ONE
    for _ in range(count):
        yield value
        value = value * factor >> _WORKING_FRACTION_BITS


def _round_quotient(
    numerator: int, denominator: int, fraction_bits: int, mode: Rounding = "half_even"
) -> int:
    """Returns numerator / denominator as a code with `fraction_bits`."""
    numerator <<= max(fraction_bits, 0)
    denominator <<= max(-fraction_bits, 0)
    code, remainder = divmod(numerator, denominator)
    if mode == "half_even":
        return code + (2 * remainder + (code & 1) > denominator)
    lower = 2 * code * denominator  # doubled, so that the midpoint is an integer
    return code + bool(should_round_up(mode, 2 * numerator, lower, lower + denominator))
