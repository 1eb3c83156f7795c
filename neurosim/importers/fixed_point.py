"""Selects the `fixed` backend on which a quantized layer chain computes exactly.

A signal that the source leaves in floating point gets up to 32 bits, and is rounded if it needs
more. Any other rounding would change the network, so it is an error.
"""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from neurosim.backends.formats import MAX_FRACTION_BITS, MAX_WIDTH, Encoding, Format
from neurosim.backends.spec import Backend, parse_backend
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.importers.chain import DenseLayer, LayerChain, list_layer_names
from neurosim.network.layer import THRESHOLD_TRANSFERS
from neurosim.preprocessing.scaling import Scaling

logger = logging.getLogger("neurosim")

_FLOAT_INPUT_FORMAT = Format(True, 32, 22)  # covers bytes, with about float32's resolution at 2
_SMOOTH_OUTPUT_FORMAT = Format(True, 18, 16)
_PIECEWISE_LINEAR_TRANSFERS = ("linear", "relu", "ramp")


@dataclass(frozen=True)
class _SignalBounds:
    """A layer's input."""

    fraction_bits: int
    max_magnitude: float
    is_exact: bool  # whether it equals the source's value


def convert_to_fixed_point(
    chain: LayerChain, source_name: str
) -> tuple[Scaling, list[DenseLayer], Backend]:
    """Returns the input scaling, the layers with representable parameters, and their backend.

    Raises:
        InputError: No formats make a layer exact.
    """
    if not chain.scaler.gain.all():
        raise InputError(f"{source_name} multiplies an input by 0 before quantizing it")
    input_encoding = chain.input_quantizer or Encoding(_FLOAT_INPUT_FORMAT)
    if not chain.input_quantizer:
        low, high = _FLOAT_INPUT_FORMAT.range
        logger.info(
            f"{source_name} does not quantize its inputs, so they get the format "
            f"{_FLOAT_INPUT_FORMAT}, which spans {low:g} to {high:.0f}"
        )
    options = _list_encoding_options("input", input_encoding)
    source = _get_bounds(input_encoding, is_exact=bool(chain.input_quantizer))
    if chain.input_limit:
        source = replace(source, max_magnitude=1)
    layers, converted_layers = [*chain.layers[:-1], *_split_output_gain(chain.layers[-1])], []
    for name, layer in zip(list_layer_names(len(layers)), layers, strict=True):
        try:
            converted, layer_options, source = _convert_layer(layer, source, is_last=name == "y")
        except ValueError as error:
            raise InputError(f'{source_name}: layer "{name}" cannot be exact: {error}') from None
        converted_layers.append(converted)
        options |= {f"{name}.{key}": value for key, value in layer_options.items()}
    backend = parse_backend("fixed").with_options(options)
    return chain.scaler.to_scaling(chain.input_limit), converted_layers, backend


def _split_output_gain(layer: DenseLayer) -> list[DenseLayer]:
    """Moves a final normalization to a layer of its own, so that the weights stay narrow."""
    gain = layer.gain * np.ones(len(layer.bias))
    if _has_exact_gain(layer) or layer.quantizer or layer.transfer in THRESHOLD_TRANSFERS:
        return [layer]
    sums = DenseLayer(layer.matrix, np.zeros(len(gain)))
    return [sums, replace(layer, matrix=np.diag(gain), gain=1.0)]


def _has_exact_gain(layer: DenseLayer) -> bool:
    return bool(np.isin(np.abs(np.frexp(layer.gain)[0]), (0, 0.5)).all())


def _convert_layer(
    layer: DenseLayer, source: _SignalBounds, is_last: bool
) -> tuple[DenseLayer, dict[str, object], _SignalBounds]:
    """Returns the layer with representable parameters, its backend options and its output."""
    if not (np.isfinite(layer.weights).all() and np.isfinite(layer.bias).all()):
        raise ValueError("it has a non-finite weight or bias")
    is_threshold = layer.transfer in THRESHOLD_TRANSFERS
    is_smooth = not is_threshold and layer.transfer not in _PIECEWISE_LINEAR_TRANSFERS
    if is_smooth and (layer.quantizer or not is_last):
        raise ValueError(f"fixed point only approximates its transfer function, {layer.transfer}")
    if is_threshold:  # only the sign of the potential matters, so any gain can be divided out
        magnitude = np.where(layer.gain, np.abs(layer.gain), 1)
        layer = replace(layer, gain=np.sign(layer.gain), bias=layer.bias / magnitude)
    is_discrete = is_threshold or layer.quantizer is not None
    weight_format = _fit_format(layer.weights)
    weights = _round_to_format(layer.weights, weight_format)
    if (is_discrete or not is_last) and not np.array_equal(weights, layer.weights):
        raise ValueError(
            "its weights are not quantized"
            if _has_exact_gain(layer)
            else "its batch normalization or scale folds only into the thresholds of BipolarQuant"
        )
    sum_fraction_bits = weight_format.fraction_bits + source.fraction_bits
    max_sum = float(np.abs(weights).sum(axis=1).max()) * source.max_magnitude
    bias = _convert_bias(layer, sum_fraction_bits, max_sum)
    bias_format = _fit_format(bias)
    max_potential = max_sum + float(np.abs(bias).max())
    fraction_bits = max(sum_fraction_bits, bias_format.fraction_bits)
    if is_threshold:  # saturation keeps the sign
        max_potential = min(max_potential, math.ldexp(1, MAX_WIDTH - 2 - fraction_bits))
    elif layer.quantizer:  # the activation saturates first
        max_potential = min(max_potential, _get_bounds(layer.quantizer, True).max_magnitude)
    elif is_smooth:  # it covers a lookup table, and softmax's differences between sums
        max_potential = max(2 * max_potential, 8)
    potential_format = _create_format(max_potential, fraction_bits)
    is_exact = source.is_exact and potential_format.fraction_bits == fraction_bits
    if is_discrete and source.is_exact and not is_exact:
        raise ValueError(f"its potential needs more than {MAX_WIDTH} bits")

    if layer.quantizer:
        activation = layer.quantizer
    elif is_threshold:
        activation = Encoding(Format(True, 2, 0))
    else:
        activation = Encoding(_SMOOTH_OUTPUT_FORMAT if is_smooth else potential_format)
    output = _get_bounds(activation, is_discrete or is_exact)
    if not layer.quantizer:
        output = replace(output, max_magnitude=1 if is_threshold else max_potential)
    options = {"weight": weight_format, "bias": bias_format, "potential": potential_format}
    converted = replace(layer, matrix=weights, gain=1.0, bias=_round_to_format(bias, bias_format))
    return converted, {**options, **_list_encoding_options("activation", activation)}, output


def _convert_bias(layer: DenseLayer, sum_fraction_bits: int, max_sum: float) -> FloatArray:
    """Drops the bits of the bias that cannot change a thresholded or quantized output."""
    if layer.transfer in THRESHOLD_TRANSFERS:
        lsb = math.ldexp(1, -sum_fraction_bits)
        codes = np.ceil(layer.bias / lsb) if layer.is_strict else np.floor(layer.bias / lsb)
        return np.asarray(np.clip(codes * lsb, -max_sum - lsb, max_sum + lsb))
    if not layer.quantizer:
        return layer.bias
    # Sums and decision boundaries lie on this grid, so any bias between two points acts alike.
    lsb = math.ldexp(1, -max(sum_fraction_bits, layer.quantizer.format.fraction_bits + 1))
    return np.asarray((np.floor(layer.bias / lsb) + np.ceil(layer.bias / lsb)) * lsb / 2)


def _fit_format(values: FloatArray) -> Format:
    """Returns the narrowest signed format that holds `values`, or else the finest that fits."""
    significands, exponents = np.frexp(values[values != 0])
    mantissas = np.ldexp(significands, 53).astype(np.int64)
    trailing_zeros = np.frexp(mantissas & -mantissas)[1] - 1
    fraction_bits = int((53 - exponents - trailing_zeros).max()) if mantissas.size else 0
    max_magnitude = max(values.max(), -values.min() - math.ldexp(1, -fraction_bits))
    return _create_format(max_magnitude, fraction_bits)


def _create_format(max_value: float, fraction_bits: int) -> Format:
    """Returns a signed format up to `max_value`, with fewer `fraction_bits` if it is too wide."""
    integer_bits = math.frexp(max_value)[1] if max_value > 0 else -fraction_bits
    fraction_bits = min(fraction_bits, MAX_WIDTH - 1 - integer_bits, MAX_FRACTION_BITS)
    return Format(True, max(1 + integer_bits + fraction_bits, 2), fraction_bits)


def _round_to_format(values: FloatArray, target: Format) -> FloatArray:
    return np.asarray(Encoding(target).quantize_constants(values) * target.step)


def _get_bounds(encoding: Encoding, is_exact: bool) -> _SignalBounds:
    max_code = max(encoding.max_code, -encoding.min_code)
    return _SignalBounds(encoding.format.fraction_bits, max_code * encoding.format.step, is_exact)


def _list_encoding_options(role: str, encoding: Encoding) -> dict[str, object]:
    options: dict[str, object] = {role: encoding.format}
    default = Encoding(encoding.format)
    if encoding.rounding != default.rounding:
        options[f"{role}_rounding"] = encoding.rounding
    if encoding.min_code != default.min_code:
        options[f"{role}_overflow"] = encoding.overflow
    return options
