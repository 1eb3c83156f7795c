"""Lowers quotients to restoring division, which takes one iteration per bit and no divider."""

from neurosim.backends.formats import Encoding, Format
from neurosim.backends.kernels.quantization import GUARD_BITS
from neurosim.hardware.ir import expressions as ex
from neurosim.hardware.ir.expressions import Expr
from neurosim.hardware.ir.program import InnerLoop, Pass

_ZERO, _ONE = ex.make_constant(0), ex.make_constant(1)


def divide_for_encoding(
    layer_pass: Pass, dividend: Expr, divisor: Expr, encoding: Encoding, *, is_ratio: bool = False
) -> Expr:
    """Returns the quotient with the guard bits and the sticky bit of docs/arithmetic.md.

    It is 0 unless `divisor` is positive. `is_ratio` promises that 0 <= dividend <= divisor > 0.
    """
    fraction_bits = encoding.format.fraction_bits + GUARD_BITS - 1
    # Any quotient with more bits than this saturates.
    max_bits = None if encoding.overflow == "wrap" else encoding.format.width + GUARD_BITS
    positive = divisor
    if divisor.low < 1 and not is_ratio:
        positive = ex.select_if_greater(
            divisor, 0, divisor, ex.make_constant(1, divisor.fraction_bits)
        )
        positive = ex.override_range(positive, 1, max(divisor.high, 1))
        positive = layer_pass.assign_register(
            "denominator", "the divisor, or 1 LSB for 0", positive
        )
    quotient, remainder = _divide_magnitudes(
        layer_pass, dividend, positive, fraction_bits, max_bits, is_ratio=is_ratio
    )
    sticky_bit = ex.select_if_greater(remainder, 0, _ONE, _ZERO)
    result = _copy_sign(layer_pass, ex.add_exact(_shift_code(quotient, 1), sticky_bit), dividend)
    result = result if is_ratio else ex.select_if_greater(divisor, 0, result, _ZERO)
    return ex.reinterpret_fraction(result, fraction_bits + 1)


def divide_toward_zero(layer_pass: Pass, dividend: Expr, count: int, fraction_bits: int) -> Expr:
    quotient, _ = _divide_magnitudes(layer_pass, dividend, ex.make_constant(count), fraction_bits)
    return ex.reinterpret_fraction(_copy_sign(layer_pass, quotient, dividend), fraction_bits)


def _divide_magnitudes(
    layer_pass: Pass,
    dividend: Expr,
    divisor: Expr,
    fraction_bits: int,
    max_bits: int | None = None,
    *,
    is_ratio: bool = False,
) -> tuple[Expr, Expr]:
    """Returns the code of floor(|dividend| / divisor) at `fraction_bits`, and the remainder.

    One register holds the remainder in its high bits and the quotient in its low bits. A quotient
    of more than `max_bits` bits becomes all ones.
    """
    shift = fraction_bits - dividend.fraction_bits + divisor.fraction_bits
    magnitude = ex.select_if_greater(dividend, -1, dividend, ex.negate_exact(dividend))
    magnitude = ex.override_range(
        magnitude, max(magnitude.low, 0), max(dividend.high, -dividend.low)
    )
    if dividend.low < 0:
        magnitude = layer_pass.assign_register("numerator", "the dividend's magnitude", magnitude)
    magnitude, divisor = _shift_code(magnitude, max(shift, 0)), _shift_code(divisor, max(-shift, 0))
    max_quotient = 2 ** max(fraction_bits, 0) if is_ratio else magnitude.high // divisor.low
    required_bits = max(max_quotient.bit_length(), 1)
    quotient_bits = required_bits if is_ratio else min(required_bits, max_bits or required_bits)
    divisor = _shift_code(divisor, quotient_bits)
    if quotient_bits < required_bits:
        largest = ex.subtract_exact(divisor, _ONE)
        magnitude = ex.select_if_greater(
            ex.subtract_exact(magnitude, largest), 0, largest, magnitude
        )
        magnitude = ex.override_range(magnitude, 0, largest.high)
    register = layer_pass.make_register("divider", 0, max(divisor.high, magnitude.high), 0)
    state = layer_pass.add_assignment("load_dividend", "the dividend", register, magnitude)
    doubled = _shift_code(state, 1)
    difference = ex.subtract_exact(doubled, divisor)
    value = ex.select_if_greater(difference, -1, ex.add_exact(difference, _ONE), doubled)
    value = ex.override_range(value, 0, register.buffer.high)
    loop = InnerLoop(quotient_bits, f"{layer_pass.owner}_quotient_bits")
    comment = "the next bit of the quotient"
    layer_pass.add_assignment("compute_quotient_bit", comment, register, value, loop)
    quotient = ex.apply_overflow(state, Encoding(Format(False, quotient_bits, 0), overflow="wrap"))
    return quotient, ex.round_to_fraction(state, -quotient_bits, "floor")


def _copy_sign(layer_pass: Pass, magnitude: Expr, dividend: Expr) -> Expr:
    if dividend.low >= 0:
        return magnitude
    magnitude = layer_pass.assign_register("magnitude", "the quotient's magnitude", magnitude)
    return ex.select_if_greater(dividend, -1, magnitude, ex.negate_exact(magnitude))


def _shift_code(value: Expr, shift: int) -> Expr:
    """Returns the code of `value` times 2**shift, as an integer."""
    return ex.reinterpret_fraction(ex.align_fraction(value, value.fraction_bits + shift), 0)
