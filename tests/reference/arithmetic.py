"""Reference quantization, transfer functions and random numbers."""

import math
import zlib
from copy import replace
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction

HALF = Fraction(1, 2)
DETERMINISTIC_ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "toward_zero": math.trunc,
    "half_up": lambda v: math.floor(v + HALF),
    "half_down": lambda v: math.ceil(v - HALF),
    "half_away": lambda v: math.floor(v + HALF) if v > 0 else math.ceil(v - HALF),
    "half_toward_zero": lambda v: math.ceil(v - HALF) if v > 0 else math.floor(v + HALF),
    "half_even": round,
}
OVERFLOWS = ("saturate", "saturate_symmetric", "wrap")


def hash_counter(key, position):
    """Returns the 32-bit random word that the docs call draw(key, position)."""
    word = (key + position * 0x9E3779B9) % 2**32
    word = (word ^ word >> 16) * 0x85EBCA6B % 2**32
    word = (word ^ word >> 13) * 0xC2B2AE35 % 2**32
    return word ^ word >> 16


def get_rounding_noise(seed, stream, step, position, bits=32):
    """Returns the fraction in [0, 1) that stochastic rounding adds before it takes the floor."""
    stream_key = hash_counter(zlib.crc32(stream.encode()), seed)
    word = hash_counter(hash_counter(stream_key, step), position)
    return Fraction(word >> (32 - bits), 2**bits)


def round_to_integer(value, rounding, noise=None):
    if rounding == "stochastic":
        return math.floor(value + noise)
    return DETERMINISTIC_ROUNDINGS[rounding](value)


@dataclass(frozen=True)
class Q:
    """A quantizer: `Q("s8/4", "floor", "wrap")(value)`. Stochastic rounding also needs `noise`."""

    format: str
    rounding: str = "half_even"
    overflow: str = "saturate"

    @property
    def width(self):
        return int(self.format[1:].split("/")[0])

    @property
    def step(self):
        return Fraction(2) ** -int(self.format.split("/")[1])

    @property
    def limits(self):
        """The minimum and the maximum code."""
        if self.format[0] == "u":
            return 0, 2**self.width - 1
        max_code = 2 ** (self.width - 1) - 1
        return -max_code if self.overflow == "saturate_symmetric" else -max_code - 1, max_code

    def round_to_code(self, value, noise=None):
        """Returns value / step as an integer, which may be outside `limits`."""
        return round_to_integer(Fraction(value) / self.step, self.rounding, noise)

    def apply_overflow(self, code):
        """Returns the value of `code` after wrapping or saturation."""
        min_code, max_code = self.limits
        if self.overflow == "wrap":
            return ((code - min_code) % 2**self.width + min_code) * self.step
        return min(max(code, min_code), max_code) * self.step

    def __call__(self, value, noise=None):
        return self.apply_overflow(self.round_to_code(value, noise))

    def to_saturating(self):
        return replace(self, overflow="saturate") if self.overflow == "wrap" else self

    def to_deterministic(self):
        return replace(self, rounding="half_even") if self.rounding == "stochastic" else self

    def quantize_constant(self, value):
        return replace(self.to_saturating(), rounding="half_even")(value)

    def quantize_input(self, value):
        return self.to_saturating().to_deterministic()(value)


def round_significand(value, bits=8):
    """Rounds a learning rate or another coefficient to `bits` significant bits."""
    if value == 0:
        return Fraction(0)
    unit = Fraction(2) ** (math.frexp(value)[1] - bits)
    return round(Fraction(value) / unit) * unit


def compute_exp(value):
    context = Context(prec=60)
    return Fraction(context.exp(context.divide(value.numerator, value.denominator)))


def compute_quotient(numerator, divisor, quantizer):
    """Returns numerator / divisor with 8 guard bits, the last one sticky, for `quantizer`."""
    if divisor == 0:
        return Fraction(0)
    unit = quantizer.step / 256
    exact = abs(numerator / divisor) / unit
    truncated = exact if exact.denominator == 1 else math.floor(exact) | 1
    return truncated * unit * (-1 if numerator < 0 else 1)


def get_table_entry(transfer, potential, activation, beta=1, table_bits=12):
    """Returns the lookup table's entry for `logistic`, `bipolar` or `tanh`."""
    min_half_span = 4 if transfer == "tanh" else 8 / Fraction(beta)
    half_span = min(Fraction(2) ** n for n in range(-30, 30) if Fraction(2) ** n >= min_half_span)
    cell_width, half_count = 2 * half_span / 2**table_bits, 2 ** (table_bits - 1)
    index = min(max(math.floor(potential / cell_width + HALF), -half_count), half_count - 1)
    exponential = compute_exp(index * cell_width * (2 if transfer == "tanh" else Fraction(beta)))
    numerator = exponential if transfer == "logistic" else exponential - 1
    return activation.quantize_constant(numerator / (exponential + 1))


def apply_transfer(transfer, potentials, activation, beta=1, strict=False, table_bits=12):
    """Returns f(potentials), which the caller still has to quantize with `activation`."""
    if transfer in ("step", "sign"):
        off_value = -1 if transfer == "sign" else 0
        return [
            activation.quantize_constant(1 if (v > 0 if strict else v >= 0) else off_value)
            for v in potentials
        ]
    if transfer in ("linear", "relu", "ramp"):
        minimum = -math.inf if transfer == "linear" else 0
        maximum = 1 if transfer == "ramp" else math.inf
        return [min(max(v, minimum), maximum) for v in potentials]
    if transfer != "softmax":
        return [get_table_entry(transfer, v, activation, beta, table_bits) for v in potentials]
    cell_width, min_index = Fraction(16, 2**table_bits), 1 - 2**table_bits
    indices = [min(max(math.floor(v / cell_width + HALF), min_index), 0) for v in potentials]
    terms = [Fraction(round(compute_exp(index * cell_width) * 2**24)) for index in indices]
    return [compute_quotient(term, sum(terms), activation) for term in terms]
