"""QONNX's quantizers, on constants and on activations. They are called like `OPERATORS`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from neurosim.backends.formats import MAX_WIDTH, Encoding, Format, Rounding
from neurosim.common.array_fields import FloatArray
from neurosim.importers.onnx_values import (
    NodeAttributes,
    SymbolicTensor,
    require_constant,
    require_tensor,
)

QONNX_DOMAINS = ("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")

_ROUNDING_MODES: dict[str, Rounding] = {
    "ROUND": "half_even",
    "HALF_EVEN": "half_even",
    "FLOOR": "floor",
    "CEIL": "ceil",
    "DOWN": "toward_zero",
    "HALF_UP": "half_away",
    "HALF_DOWN": "half_toward_zero",
}
# Clipped to +-0.5 and rounded down, an input is -1 if it is negative, and otherwise 0.
_SIGN_BIT_LIMIT, _SIGN_BIT_ENCODING = 0.5, Encoding(Format(True, 2, 0), "floor")


def _apply_quant(
    attributes: NodeAttributes, x: Any, scale: Any, zero_point: Any, bit_width: Any
) -> Any:
    scale, zero_point = _require_power_of_two(scale), require_constant(zero_point)
    width, is_signed = require_constant(bit_width).item(), bool(attributes.get("signed", 1))
    is_narrow = bool(attributes.get("narrow", 1))
    mode = attributes.get("rounding_mode", b"ROUND").decode().upper()
    if mode not in _ROUNDING_MODES:
        raise ValueError(f"its rounding_mode, {mode}, is not supported")
    if width not in range(1, MAX_WIDTH + 1):
        raise ValueError(f"its bit width, {width:g}, is not an integer from 1 to {MAX_WIDTH}")
    if width == 1 and is_signed and not zero_point.any():
        return _apply_bipolar_quant(attributes, x, scale)
    if width == 1 and is_signed:
        raise ValueError("it has one bit and a zero point")
    integer_format, rounding = Format(is_signed, int(width), 0), _ROUNDING_MODES[mode]
    encoding = Encoding(integer_format, rounding, "saturate_symmetric" if is_narrow else "saturate")
    excludes_max_code = is_narrow and not is_signed
    if not isinstance(x, SymbolicTensor):
        encoding = replace(encoding, constant_rounding=rounding)
        codes = encoding.quantize_constants(require_constant(x) / scale + zero_point)
        return (np.minimum(codes, encoding.max_code - excludes_max_code) - zero_point) * scale
    if zero_point.any():
        raise ValueError("it gives an activation a zero point, which no format has")
    if width == 1 or excludes_max_code:
        raise ValueError("no format has its range: it is unsigned, and narrow or of one bit")
    if np.ptp(scale):
        raise ValueError("it gives each neuron its own scale, but a layer has one format")
    scaled_format = replace(integer_format, fraction_bits=-int(np.log2(scale.max())))
    chain = require_tensor(x).chain.append_quantizer(replace(encoding, format=scaled_format))
    return replace(x, chain=chain)


def _apply_bipolar_quant(_: NodeAttributes, x: Any, scale: Any) -> Any:
    scale = _require_power_of_two(scale)
    if not isinstance(x, SymbolicTensor):
        return np.where(require_constant(x) >= 0, scale, -scale)
    if not require_tensor(x).chain.is_scaler_only:
        return x.append_transfer("sign").append_affine(scale)
    # Quantizing the input itself saves a layer with a weight for each pair of inputs.
    chain = replace(x.chain.append_quantizer(_SIGN_BIT_ENCODING), input_limit=_SIGN_BIT_LIMIT)
    return replace(x, chain=chain).append_affine(2 * scale, scale)


def _require_power_of_two(scale: Any) -> FloatArray:
    scales = require_constant(scale)
    if (is_invalid := np.frexp(scales)[0] != 0.5).any():
        raise ValueError(
            f"its scale, {scales[is_invalid][0]:g}, is not a power of two, so no fixed-point "
            "format is exact"
        )
    return scales


QONNX_OPERATORS: dict[str, Callable[..., Any]] = {
    "Quant": _apply_quant,
    "IntQuant": _apply_quant,
    "BipolarQuant": _apply_bipolar_quant,
}
