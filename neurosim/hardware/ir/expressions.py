"""Expression trees for exact integer arithmetic, from which C and Verilog are generated.

Each node carries the range of its codes. The ranges determine word lengths, prove that no
intermediate value overflows, and eliminate saturation that cannot occur.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from neurosim.backends.formats import Encoding, Format
from neurosim.hardware.design import CodeArray

type BufferKind = Literal["register", "memory", "constant", "port"]
type Operation = Literal[
    "constant",  # detail: the name of its C macro, or ""
    "read",  # detail: a BufferAccess
    "noise",  # detail: (RandomDraw, the number of top bits used)
    "shift_left",  # detail: the shift
    "add",
    "subtract",
    "multiply",  # detail: whether it may use the shared multiplier
    "select",  # detail: the threshold code
    "round",  # detail: (rounding mode, shift)
    "saturate",  # detail: (minimum code, maximum code)
    "wrap",  # detail: the Format to wrap to
]

# Each rounding mode adds an offset and then floors. A row is (flag, the offset if the flag is set,
# the offset otherwise), where `one` is the result's LSB and `half` is half of it.
ROUNDING_OFFSETS = {
    "ceil": (None, None, "one - 1"),
    "toward_zero": ("negative", "one - 1", "0"),
    "half_up": (None, None, "half"),
    "half_down": (None, None, "half - 1"),
    "half_away": ("negative", "half - 1", "half"),
    "half_toward_zero": ("negative", "half", "half - 1"),
    "half_even": ("odd", "half", "half - 1"),
}


@dataclass(eq=False)
class Buffer:
    """Storage for codes from `low` to `high`. A register is a scalar, live for one neuron."""

    name: str
    short_name: str  # for local variables, without the layer's prefix
    kind: BufferKind
    format: Format
    low: int
    high: int
    shape: tuple[int, ...] = ()
    comment: str = ""
    codes: CodeArray | None = None  # the constant or initial contents
    words_per_tick: int = 0  # for a delay line, the number of words that each tick prepends
    is_result: bool = False  # live even if no assignment reads it

    @property
    def size(self) -> int:
        return self.shape[0] * (self.shape[1] if len(self.shape) > 1 else 1)


@dataclass(frozen=True)
class BufferAccess:
    """`buffer[base + index]`, where `index` names a loop counter for each dimension."""

    buffer: Buffer
    index: tuple[str, ...] = ()
    base: int = 0
    indirect_index: BufferAccess | None = None  # if set, the code stored there is the index

    @property
    def is_delayed(self) -> bool:
        """Whether it reads only earlier ticks of a delay line, which no assignment writes."""
        first_index = self.indirect_index.buffer.low if self.indirect_index else self.base
        return 0 < self.buffer.words_per_tick <= first_index


@dataclass(frozen=True)
class RandomDraw:
    """The word of `stream` at `start + neuron * neuron_stride + inner_index * inner_stride`."""

    stream: str  # the simulator's name, which determines the key
    identifier: str
    neuron_stride: int = 1
    inner_stride: int = 0
    start: int = 0


@dataclass(frozen=True, eq=False)
class Expr:
    """A node whose code lies from `low` to `high`, and whose value is code / 2**fraction_bits."""

    op: Operation
    args: tuple[Expr, ...]
    low: int
    high: int
    fraction_bits: int
    detail: Any = None  # see `Operation`

    @property
    def bits(self) -> int:
        """The signed width of the result."""
        return count_signed_bits(self.low, self.high)

    @property
    def working_bits(self) -> int:
        """The signed width needed to compute this node from its arguments."""
        if self.op == "round":
            operand, (_, shift) = self.args[0], self.detail
            return count_signed_bits(operand.low, max(operand.high, 0) + 2**shift)
        factor_bits = self.detail + 2 if self.op == "shift_left" else 0
        return max(self.bits, factor_bits, *(arg.bits for arg in self.args))

    @property
    def shared_product(self) -> Expr | None:
        """The outermost product that may use the shared multiplier."""
        return next((n for n in self.iter_nodes() if n.op == "multiply" and n.detail), None)

    def iter_nodes(self) -> Iterator[Expr]:
        yield self
        for arg in self.args:
            yield from arg.iter_nodes()


def count_signed_bits(low: int, high: int) -> int:
    return max((~low).bit_length() if low < 0 else 0, max(high, 0).bit_length(), 1) + 1


def get_minimal_format(low: int, high: int, fraction_bits: int) -> Format:
    """Returns the narrowest format for the codes from `low` to `high`."""
    if low < 0:
        return Format(True, count_signed_bits(low, high), fraction_bits)
    return Format(False, max(high.bit_length(), 1), fraction_bits)


def make_constant(code: int, fraction_bits: int = 0, name: str = "") -> Expr:
    return Expr("constant", (), code, code, fraction_bits, name)


def read_buffer(access: BufferAccess) -> Expr:
    buffer = access.buffer
    return Expr("read", (), buffer.low, buffer.high, buffer.format.fraction_bits, access)


def override_range(value: Expr, low: int, high: int) -> Expr:
    """Sets a range that the caller has proved, such as that of a running sum over all its terms."""
    return replace(value, low=low, high=high)


def reinterpret_fraction(value: Expr, fraction_bits: int) -> Expr:
    """Returns the same code with the binary point moved."""
    return replace(value, fraction_bits=fraction_bits)


def align_fraction(value: Expr, fraction_bits: int) -> Expr:
    """Returns the same value with `fraction_bits`, which must not be fewer than it has."""
    shift = fraction_bits - value.fraction_bits
    if shift == 0:
        return value
    low, high = value.low << shift, value.high << shift
    if value.op == "constant":
        return make_constant(low, fraction_bits)
    return Expr("shift_left", (value,), low, high, fraction_bits, shift)


def add_exact(a: Expr, b: Expr) -> Expr:
    a, b = (align_fraction(term, max(a.fraction_bits, b.fraction_bits)) for term in (a, b))
    if b.op == "constant" and b.low == 0:
        return a
    if a.op == "constant" and a.low == 0:
        return b
    return Expr("add", (a, b), a.low + b.low, a.high + b.high, a.fraction_bits)


def subtract_exact(a: Expr, b: Expr) -> Expr:
    if b.op == "constant" and b.low <= 0:
        return add_exact(a, make_constant(-b.low, b.fraction_bits))
    a, b = (align_fraction(term, max(a.fraction_bits, b.fraction_bits)) for term in (a, b))
    return Expr("subtract", (a, b), a.low - b.high, a.high - b.low, a.fraction_bits)


def negate_exact(value: Expr) -> Expr:
    return subtract_exact(make_constant(0, value.fraction_bits), value)


def add_signed(a: Expr, b: Expr, sign: int) -> Expr:
    return add_exact(a, b) if sign > 0 else subtract_exact(a, b)


def multiply_exact(a: Expr, b: Expr, *, shared: bool = True) -> Expr:
    """Unless it is `shared`, a product never uses a Verilog core's common multiplier."""
    fraction_bits = a.fraction_bits + b.fraction_bits
    if a.op == b.op == "constant":
        return make_constant(a.low * b.low, fraction_bits)
    for factor, other in ((a, b), (b, a)):
        if factor.op == "constant" and factor.low == 1:
            return reinterpret_fraction(other, fraction_bits)
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    low = max(min(corners), 0) if a is b else min(corners)
    return Expr("multiply", (a, b), low, max(corners), fraction_bits, shared)


def select_if_greater(operand: Expr, threshold: int, if_true: Expr, if_false: Expr) -> Expr:
    """Compares the code of `operand` with `threshold`. Both branches need equal fraction bits."""
    if operand.low > threshold:
        return if_true
    if operand.high <= threshold:
        return if_false
    low, high = min(if_true.low, if_false.low), max(if_true.high, if_false.high)
    return Expr("select", (operand, if_true, if_false), low, high, if_true.fraction_bits, threshold)


def select_maximum(a: Expr, b: Expr) -> Expr:
    return select_if_greater(subtract_exact(a, b), 0, a, b)


def saturate_to_range(value: Expr, low: int, high: int) -> Expr:
    if low <= value.low and value.high <= high:
        return value
    result_low, result_high = (min(max(bound, low), high) for bound in (value.low, value.high))
    return Expr("saturate", (value,), result_low, result_high, value.fraction_bits, (low, high))


def apply_overflow(value: Expr, encoding: Encoding) -> Expr:
    low, high = encoding.min_code, encoding.max_code
    if encoding.overflow != "wrap" or (low <= value.low and value.high <= high):
        return saturate_to_range(value, low, high)
    if value.low == value.high:
        return make_constant((value.low - low) % (high - low + 1) + low, value.fraction_bits)
    return Expr("wrap", (value,), low, high, value.fraction_bits, encoding.format)


def round_to_fraction(value: Expr, fraction_bits: int, mode: str) -> Expr:
    shift = value.fraction_bits - fraction_bits
    if shift <= 0:
        return align_fraction(value, fraction_bits)
    low, high = (_round_code(code, mode, shift) for code in (value.low, value.high))
    return Expr("round", (value,), low, high, fraction_bits, (mode, shift))


def get_rounding_offsets(mode: str, shift: int) -> tuple[str | None, int, int]:
    """Returns a row of `ROUNDING_OFFSETS` as numbers, for a result `shift` bits coarser."""
    one, half = 2**shift, 2 ** (shift - 1)
    offsets = {"0": 0, "half - 1": half - 1, "half": half, "one - 1": one - 1}
    flag, if_set, if_clear = ROUNDING_OFFSETS[mode]
    return flag, offsets[if_set or if_clear], offsets[if_clear]


def _round_code(code: int, mode: str, shift: int) -> int:
    if mode == "floor":
        return code >> shift
    flag, if_set, if_clear = get_rounding_offsets(mode, shift)
    is_set = code >> shift & 1 if flag == "odd" else code < 0
    return code + (if_set if is_set else if_clear) >> shift


def round_to_encoding(
    value: Expr, encoding: Encoding, draw: RandomDraw | None, random_bits: int
) -> Expr:
    """Stochastic rounding adds the top `random_bits` of `draw` below the LSB, and then floors."""
    fraction_bits = encoding.format.fraction_bits
    if encoding.rounding != "stochastic" or value.fraction_bits <= fraction_bits:
        return round_to_fraction(value, fraction_bits, encoding.rounding)
    noise_bits = min(random_bits, value.fraction_bits - fraction_bits)
    noise = Expr("noise", (), 0, 2**noise_bits - 1, fraction_bits + noise_bits, (draw, noise_bits))
    return round_to_fraction(add_exact(value, noise), fraction_bits, "floor")


def quantize_to_encoding(
    value: Expr, encoding: Encoding, draw: RandomDraw | None = None, random_bits: int = 0
) -> Expr:
    """Returns Q(value) of docs/arithmetic.md: one rounding, then the overflow mode."""
    return apply_overflow(round_to_encoding(value, encoding, draw, random_bits), encoding)
