"""Selects the narrowest integer dtypes in which no sum of a run can overflow."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from .compiler.structs import ElementTypes
from .errors import InputError
from .formats import UNSTORED_ROLES, Format, quantize_mantissa
from .kernels.quantization import GUARD_BITS
from .optimizer import PLAIN_SGD, Optimizer
from .settings import BackendSettings
from .tables import EXPONENTIAL_FRACTION_BITS

DERIVATIVE_GAIN_BITS = 8
_REGISTER_ROLE = "register"  # a weight behind `weight_read`, which only weight decay multiplies


@dataclass(frozen=True)
class Workload:
    """The properties of a run that determine a processor's dtypes and buffer sizes."""

    signals: tuple[tuple[str, str], ...]  # every (role, layer) in use
    term_count: int  # products in the longest sum over neurons or inputs
    row_count: int = 1  # rows in the largest batch
    rates: tuple[float, ...] = ()  # learning rates; the minimum and the maximum suffice
    optimizer: Optimizer = PLAIN_SGD
    betas: tuple[float, ...] = ()  # gains of the transfer functions whose derivative is used
    uses_division: bool = False  # of one signal by a sum of products
    has_softmax: bool = False
    max_multiplier: int = 1  # the largest integer that multiplies a signal; below 2**15


def select_integer_types(backend: BackendSettings, workload: Workload) -> ElementTypes:
    read_layers = {layer for role, layer in workload.signals if role == "weight_read"}
    formats = [
        (
            _REGISTER_ROLE if role == "weight" and layer in read_layers else role,
            backend.encoding(role, layer).format,
        )
        for role, layer in workload.signals
    ]
    storage_bits = max(
        f.width + (not f.signed) for role, f in formats if role not in UNSTORED_ROLES
    )
    # One more bit holds the sign, and one the rounding offset.
    sum_bits = _count_sum_bits(formats, workload, backend.rate_bits) + 2
    if sum_bits > 256:
        raise InputError(
            f'backend "{backend}" needs {sum_bits} bits for exact sums, and the limit is 256: '
            "its formats and the learning rate differ too much in scale"
        )
    if sum_bits <= 64 and storage_bits <= 16:
        return ElementTypes("int16", "int32", "int64")
    storage_dtype = "int32" if storage_bits <= 32 and sum_bits <= 128 else "int64"
    wide_dtype = "int64" if sum_bits <= 64 else "int128" if sum_bits <= 128 else "int256"
    return ElementTypes(storage_dtype, "int64", wide_dtype)


def count_aligned_sum_bits(products: Iterable[tuple[Format, Format, int]], bias: Format) -> int:
    """Returns the width, without the sign, of a bias plus products aligned at the binary point.

    Each item of `products` is the formats of two factors and the number of such products.
    """
    terms = [
        (a.integer_bits + b.integer_bits, a.fraction_bits + b.fraction_bits, count)
        for a, b, count in products
    ]
    terms.append((bias.integer_bits, bias.fraction_bits, 1))
    fraction_bits = max(bits for _, bits, _ in terms)
    bound = sum(count * 2 ** (integer_bits + fraction_bits) for integer_bits, _, count in terms)
    return int(bound).bit_length()


def _count_sum_bits(formats: list[tuple[str, Format]], workload: Workload, rate_bits: int) -> int:
    """Bounds the width of any sum of products of two signals. Two errors are never multiplied."""
    multiplier = Format(False, workload.max_multiplier.bit_length(), 0)
    all_formats = [multiplier, *(f for _, f in formats)]
    non_factors = (*UNSTORED_ROLES, _REGISTER_ROLE)
    factors = [multiplier, *(f for role, f in formats if role not in non_factors)]
    non_errors = [multiplier, *(f for role, f in formats if role not in (*non_factors, "error"))]
    decayed = [*non_errors, *(f for role, f in formats if role == _REGISTER_ROLE)]
    # The format of a product. Two guard bits cover a squared difference, or an update of two terms.
    integer_bits = sum(max(f.integer_bits for f in side) for side in (factors, non_errors)) + 2
    fraction_bits = sum(max(f.fraction_bits for f in side) for side in (factors, non_errors))
    product_bits, term_bits = integer_bits + fraction_bits, workload.term_count.bit_length()
    max_fraction_bits = max(f.fraction_bits for f in all_formats)
    min_fraction_bits = min(f.fraction_bits for _, f in formats)

    sum_integer_bits = max(integer_bits + term_bits, *(f.integer_bits + 1 for f in all_formats))
    widths = [sum_integer_bits + max(fraction_bits, max_fraction_bits)]
    for beta in workload.betas:
        gain_fraction_bits = quantize_mantissa(beta / 2, DERIVATIVE_GAIN_BITS)[1]
        gain_bits = max(DERIVATIVE_GAIN_BITS + 1 - min(gain_fraction_bits, 0), gain_fraction_bits)
        widths.append(product_bits + gain_bits)
    gradient_integer_bits, gradient_fraction_bits = workload.optimizer.get_gradient_format(
        (max(integer_bits, *(f.integer_bits + 2 for f in decayed)), fraction_bits),
        max(f.fraction_bits for f in decayed),
        rate_bits,
    )
    gradient_bits = gradient_integer_bits + gradient_fraction_bits
    for rate in workload.rates:
        rate_fraction_bits = rate_bits - math.frexp(rate / workload.row_count)[1]
        rate_integer_bits = max(math.frexp(rate)[1] + 1, 0)
        widths.append(gradient_bits + workload.row_count.bit_length() + rate_bits)
        widths.append(gradient_fraction_bits + rate_fraction_bits - min_fraction_bits)
        step_bits = gradient_integer_bits + rate_integer_bits + max_fraction_bits
        widths.append(workload.optimizer.count_update_bits(step_bits, rate_bits))
    if workload.uses_division or workload.has_softmax:
        operand_bits = max(EXPONENTIAL_FRACTION_BITS + 1, product_bits * workload.uses_division)
        shift = max_fraction_bits + max(GUARD_BITS, term_bits - min_fraction_bits)
        widths.append(operand_bits + shift)
    return max(widths)
