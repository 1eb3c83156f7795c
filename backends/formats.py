"""Fixed-point formats, rounding and overflow modes, and the quantization of constants."""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError
from .vendor_types import parse_vendor_type

type Rounding = Literal[
    "floor",
    "ceil",
    "toward_zero",
    "half_up",
    "half_down",
    "half_away",
    "half_toward_zero",
    "half_even",
    "stochastic",
]
type Overflow = Literal["saturate", "saturate_symmetric", "wrap"]
ROUNDING_MODES: tuple[Rounding, ...] = get_args(Rounding.__value__)
OVERFLOW_MODES: tuple[Overflow, ...] = get_args(Overflow.__value__)

# These signals exist only inside a sum, so they may be wider than MAX_WIDTH.
UNSTORED_ROLES = ("product", "accumulator")
MAX_WIDTH = 32
MAX_UNSTORED_WIDTH = 64
MAX_FRACTION_BITS = 64


@dataclass(frozen=True)
class Format:
    """A fixed-point format, written as in `s16/12`. The integer code n has the value n * `step`.

    Args:
        signed: Whether codes are two's complement.
        width: The total number of bits, including any sign bit.
        fraction_bits: The bits after the binary point. It may be negative or exceed `width`.
    """

    signed: bool
    width: int
    fraction_bits: int

    def __str__(self) -> str:
        return f"{'s' if self.signed else 'u'}{self.width}/{self.fraction_bits}"

    @property
    def step(self) -> float:
        """The quantization step: the value of the least significant bit."""
        return math.ldexp(1, -self.fraction_bits)

    @property
    def min_code(self) -> int:
        return -(1 << (self.width - 1)) if self.signed else 0

    @property
    def max_code(self) -> int:
        return (1 << (self.width - self.signed)) - 1

    @property
    def range(self) -> tuple[float, float]:
        """The minimum and the maximum value."""
        return self.min_code * self.step, self.max_code * self.step

    @property
    def integer_bits(self) -> int:
        """The bits before the binary point, without the sign: |value| <= 2**integer_bits."""
        return self.width - self.signed - self.fraction_bits

    def decode_bits(self, bits: int) -> int:
        """Returns the code whose `width`-bit pattern is `bits`."""
        return bits - (1 << self.width) if bits > self.max_code else bits

    def fit_range(self, low: float, high: float) -> Format:
        """Returns this format with as few fraction bits removed as covers `low` to `high`."""
        fitted = Format(self.signed or low < 0, self.width, self.fraction_bits)
        while low < fitted.range[0] or high > fitted.range[1]:
            fitted = Format(fitted.signed, fitted.width, fitted.fraction_bits - 1)
        return fitted


@dataclass(frozen=True)
class Encoding:
    """The parameters of a quantizer, `Q(v)` in docs/arithmetic.md.

    Args:
        format: The format of the result.
        rounding: The rounding mode.
        overflow: The overflow mode.
        constant_rounding: The rounding mode of constants. It is never `stochastic`.
        is_binary: Whether the code is 1 for a value of 0 or more, and otherwise -1, whatever the
            modes. Only `weight_read` can be binary.
    """

    format: Format
    rounding: Rounding = "half_even"
    overflow: Overflow = "saturate"
    constant_rounding: Rounding = "half_even"
    is_binary: bool = False

    @property
    def min_code(self) -> int:
        is_symmetric = self.overflow == "saturate_symmetric" and self.format.signed
        return self.format.min_code + is_symmetric

    @property
    def max_code(self) -> int:
        return self.format.max_code

    def to_saturating(self, rounding: Rounding) -> Encoding:
        """Returns this encoding with `rounding`, and with `saturate` in place of `wrap`."""
        overflow: Overflow = "saturate" if self.overflow == "wrap" else self.overflow
        return replace(self, rounding=rounding, overflow=overflow)

    def round_constants(self, constants: ArrayLike) -> NDArray[np.float64]:
        """Returns `constants` in LSBs, rounded by `constant_rounding` but not saturated."""
        with np.errstate(over="ignore"):
            lsbs = np.ldexp(np.asarray(constants, np.float64), self.format.fraction_bits)
        if self.constant_rounding == "half_even":
            return np.asarray(np.rint(lsbs))
        floor = np.floor(lsbs)
        return np.asarray(floor + should_round_up(self.constant_rounding, lsbs, floor, floor + 0.5))

    def quantize_constants(self, constants: ArrayLike) -> NDArray[np.int64]:
        """Returns codes. Constants round by `constant_rounding`, and always saturate."""
        codes = self.round_constants(constants)
        return np.asarray(np.clip(codes, self.min_code, self.max_code), np.int64)


def should_round_up(mode: Rounding, value: Any, lower: Any, midpoint: Any) -> Any:
    """Returns whether `value` rounds to the code above it. The arguments may be arrays.

    Args:
        mode: Any mode but `half_even` and `stochastic`.
        value: The value to round, in any unit.
        lower: The value of the nearest code that is not greater, in the same unit.
        midpoint: The value halfway between that code and the next.
    """
    match mode:
        case "ceil" | "half_up":
            prefers_upper: Any = True
        case "toward_zero" | "half_toward_zero":
            prefers_upper = value < 0
        case "half_away":
            prefers_upper = value > 0
        case _:
            prefers_upper = False
    if mode.startswith("half"):
        return (value > midpoint) | ((value == midpoint) & prefers_upper)
    return (value > lower) & prefers_upper


def quantize_mantissa(value: float, bit_count: int) -> tuple[int, int]:
    """Rounds `value` to `bit_count` significant bits, `half_even`. Kernels call this too.

    Returns:
        (mantissa, fraction_bits), which stand for mantissa / 2**fraction_bits. The mantissa is odd,
        or both are 0.
    """
    significand, exponent = math.frexp(value)
    mantissa, fraction_bits = round(math.ldexp(significand, bit_count)), bit_count - exponent
    if mantissa == 0:
        return 0, 0
    while mantissa % 2 == 0:
        mantissa, fraction_bits = mantissa // 2, fraction_bits - 1
    return mantissa, fraction_bits


@lru_cache(maxsize=1024)
def parse_format(text: str, max_width: int = MAX_WIDTH) -> Format:
    """Parses `s16/12`, `u8/8`, or the notation of HLS, MATLAB, VHDL or CMSIS, without its modes."""
    parsed = _parse_notation(text.strip())
    if not 2 <= parsed.width <= max_width or (parsed.width == 64 and not parsed.signed):
        limit = f"{max_width} bits" + (" (63 if unsigned)" if max_width == 64 else "")
        raise InputError(f'format "{text}" has a width of {parsed.width}; widths are 2 to {limit}')
    if abs(parsed.fraction_bits) > MAX_FRACTION_BITS:
        raise InputError(
            f'format "{text}" has {parsed.fraction_bits} fraction bits; '
            f"the limits are -{MAX_FRACTION_BITS} and {MAX_FRACTION_BITS}"
        )
    return parsed


def _parse_notation(text: str) -> Format:
    def match_pattern(pattern: str) -> re.Match[str] | None:
        """Each N in `pattern` captures an integer."""
        return re.fullmatch(pattern.replace("N", r"\s*(-?[0-9]{1,9})\s*"), text, re.IGNORECASE)

    if match := match_pattern("([su])N/N"):
        return Format(match[1].lower() == "s", int(match[2]), int(match[3]))
    if hls_type := parse_vendor_type(text):
        return Format(hls_type.signed, hls_type.width, hls_type.width - hls_type.integer_bits)
    if match := match_pattern(r"fixdt\(\s*(0|1|false|true)\s*,N,N\)"):
        return Format(match[1].lower() in ("1", "true"), int(match[2]), int(match[3]))
    if match := match_pattern("([su])fixN(?:_E(n?)([0-9]{1,9}))?"):
        exponent = int(match[4] or 0)
        return Format(match[1].lower() == "s", int(match[2]), exponent if match[3] else -exponent)
    if match := match_pattern(r"([su])fixed\s*\(NdowntoN\)"):
        return Format(match[1].lower() == "s", int(match[2]) - int(match[3]) + 1, -int(match[3]))
    if match := match_pattern("q(7|15|31)"):
        return Format(True, int(match[1]) + 1, int(match[1]))
    if match := match_pattern(r"qN\.N"):
        width, fraction_bits = int(match[1]) + int(match[2]), int(match[2])
        raise InputError(
            f'format "{text}" is ambiguous, since vendors disagree on whether it counts the sign: '
            f"write s{width}/{fraction_bits} if it does, or s{width + 1}/{fraction_bits} if not"
        )
    raise InputError(
        f'"{text}" is not a format: write s16/12 for signed, 16 bits wide, with 12 fraction bits'
    )
