"""Chooses the formats of a fine-tuning run from a model's weights and sampled signals."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neurosim.backends.formats import MAX_FRACTION_BITS, Encoding, Format
from neurosim.backends.spec import Backend, parse_backend
from neurosim.common.array_fields import FloatArray
from neurosim.inference.data_binding import DataBinding
from neurosim.model.backend_selection import list_quantizer_options
from neurosim.model.model import Model
from neurosim.network.layer import THRESHOLD_TRANSFERS
from neurosim.network.plan import PlannedLayer, flatten_weights, plan_ticks
from neurosim.preprocessing.splitting import RowSelection
from neurosim.studies.quantization.options import DEFAULT_ACTIVATION_BITS, QuantizationOptions
from neurosim.studies.signal_sampling import sample_signals

type SignalSamples = Mapping[tuple[str, str], FloatArray]  # by (input or layer, role)

_SAMPLE_VALUE_COUNT = 2**20  # of the widest signal
_MIN_SAMPLE_ROW_COUNT = 256
_WORD_WIDTH = 16  # of the signals that are not narrowed; the fastest kernels store no more
_MIN_GUARD_BITS = 4  # of a register or a potential, beyond the signal that is rounded from it
_HEADROOM = 4  # the range of such a signal over its largest sample, since training moves it
_CLIPPING_BITS = 8  # the finest candidate format covers 2^-8 of the largest value
_THRESHOLD_FORMATS = {"step": Format(False, 2, 0), "sign": Format(True, 2, 0)}
_BOUNDED_FORMAT = Format(True, _WORD_WIDTH, _WORD_WIDTH - 2)
_UNBOUNDED_TRANSFERS = ("linear", "relu")


def sample_model_signals(model: Model, rows: RowSelection) -> SignalSamples:
    """Returns the values of each signal on a sample of `rows`, in the model's own arithmetic."""
    binding = DataBinding(model)
    network = binding.plan.network
    max_width = max(map(network.get_size, [*network.inputs, *network.layers]))
    row_count = max(_SAMPLE_VALUE_COUNT // max_width, _MIN_SAMPLE_ROW_COUNT)
    delay_lines = binding.unrolled.delay_lines if binding.unrolled else {}
    samples = defaultdict(list)
    for statistics, values in sample_signals(model, rows, None, row_count):
        line = delay_lines.get(statistics.layer)
        samples[line.source if line else statistics.layer, statistics.signal].append(values)
    return {key: np.concatenate(parts) for key, parts in samples.items()}


def select_training_backend(
    model: Model, rows: RowSelection, options: QuantizationOptions
) -> Backend:
    """Returns a `fixed` backend whose forward pass has the word lengths of `options`.

    Updates go to wider registers, which the multipliers read through `weight_read`.
    """
    samples, plan = sample_model_signals(model, rows), plan_ticks(model.network)
    settings: dict[str, object] = {"update_rounding": "stochastic", "potential_rounding": "half_up"}
    input_width = options.input_bits or max(options.activation_bits, DEFAULT_ACTIVATION_BITS)
    for name in model.network.inputs:
        if name in model.quantized_signals and options.input_bits is None:
            settings |= list_quantizer_options(model, name)
        elif (name, "input") in samples:
            settings[f"{name}.input"] = _fit_signal(samples[name, "input"], input_width)
    output_format = _select_output_format(model, rows, samples)
    for layer in plan.layers:
        name, transfer = layer.name, layer.spec.transfer
        if transfer in THRESHOLD_TRANSFERS:
            activation = _THRESHOLD_FORMATS[transfer]
        elif layer in plan.outputs:
            activation = output_format
        else:
            activation = _fit_signal(samples[name, "activation"], options.activation_bits)
        settings[f"{name}.activation"] = activation
        settings |= {f"{name}.{key}": value for key, value in _fit_weights(layer, options).items()}
    backend = parse_backend("fixed").with_options(settings | {"error": output_format})
    for layer in plan.layers:
        # Smooth functions need potentials to 8 / beta, and softmax differences to 16.
        has_table = layer.spec.transfer not in (*THRESHOLD_TRANSFERS, *_UNBOUNDED_TRANSFERS, "ramp")
        magnitude = max(
            _get_magnitude(samples[layer.name, "potential"]),
            _get_magnitude(layer.spec.biases),
            2 / (layer.spec.beta or 1) if has_table else 0,
        )
        width = max(_WORD_WIDTH, options.activation_bits + _MIN_GUARD_BITS)
        bias = potential = _cover_range(_HEADROOM * (magnitude or 1), width)
        if layer.incoming and layer not in plan.outputs:
            sum_fraction_bits = backend.encoding("weight_read", layer.name).format.fraction_bits
            sum_fraction_bits += max(
                backend.encoding(plan.get_source_role(item), item.source).format.fraction_bits
                for item in layer.incoming
            )
            excess = min(max(bias.fraction_bits - sum_fraction_bits, 0), width - 2)
            potential = Format(True, width - excess, bias.fraction_bits - excess)
        backend = backend.with_options(
            {f"{layer.name}.bias": bias, f"{layer.name}.potential": potential}
        )
    return backend


def select_binary_point(values: FloatArray, encoding: Encoding) -> Format:
    """Returns the format of `encoding`, with the fraction bits of least squared error on `values`.

    Clipping counts as error, so a narrow format gives up the rare large values.
    """

    def compute_squared_error(candidate: Format) -> float:
        if encoding.is_binary:
            codes = np.where(values >= 0, 1, -1)
        else:
            codes = replace(encoding, format=candidate).quantize_constants(values)
        return math.fsum(np.square(codes * candidate.step - values).data)  # exact, in any order

    covering_bits = _cover_range(_get_magnitude(values) or 1, encoding.format.width).fraction_bits
    candidates = (
        replace(encoding.format, fraction_bits=min(bit_count, MAX_FRACTION_BITS - _WORD_WIDTH))
        for bit_count in range(covering_bits + _CLIPPING_BITS, covering_bits - 2, -1)
    )
    return min(candidates, key=compute_squared_error)  # the finest of equals


def _fit_signal(values: FloatArray, width: int) -> Format:
    is_signed = bool(values.min() < 0)
    return select_binary_point(values[values != 0], Encoding(Format(is_signed, width, 0)))


def _fit_weights(layer: PlannedLayer, options: QuantizationOptions) -> dict[str, object]:
    """Returns the backend options of the layer's registers, and of the values that are read."""
    is_binary, is_ternary = options.weight_bits == 1, options.weight_bits == "ternary"
    encoding = Encoding(
        Format(True, max(options.weight_width, 2), 0),
        overflow="saturate_symmetric" if is_ternary else "saturate",
        is_binary=is_binary,
    )
    read = select_binary_point(flatten_weights(layer.incoming), encoding)
    # A register saturates where its value does, so a clipped weight can always come back.
    width = max(_WORD_WIDTH, options.weight_width + 2 * _MIN_GUARD_BITS)
    register = Format(True, width, read.fraction_bits + width - options.weight_width)
    return {
        "weight": register,
        "weight_read": f"binary/{read.fraction_bits}" if is_binary else read,
        "weight_read_overflow": encoding.overflow,
    }


def _select_output_format(model: Model, rows: RowSelection, samples: SignalSamples) -> Format:
    """Returns a format that holds the outputs, the targets and their differences."""
    magnitudes, encoder, targets = [], model.encoder, rows.data.targets
    for name in model.network.output_layers:
        is_unbounded = model.network.layers[name].transfer in _UNBOUNDED_TRANSFERS
        if is_unbounded or model.rule.loss_uses_potential:
            magnitudes += [1.0, _get_magnitude(samples[name, "potential"])]
    if encoder.task.kind == "regress" and targets is not None:
        scaled_targets = encoder.targets.transform(encoder.task.encode_targets(targets[rows.rows]))
        magnitudes.append(_get_magnitude(scaled_targets) or 1)
    return _cover_range(_HEADROOM * max(magnitudes), _WORD_WIDTH) if magnitudes else _BOUNDED_FORMAT


def _get_magnitude(values: FloatArray) -> float:
    return float(np.abs(values).max(initial=0))


def _cover_range(magnitude: float, width: int) -> Format:
    """Returns the finest signed format of `width` bits whose range exceeds `magnitude`."""
    return Format(True, width, min(width - 1 - math.frexp(magnitude)[1], MAX_FRACTION_BITS))
