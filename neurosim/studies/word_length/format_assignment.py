"""Converts one word length per signal into a backend, with a binary point for each layer."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from neurosim.backends.spec import SIGNAL_ROLES, Backend
from neurosim.backends.statistics import SignalStatistics
from neurosim.backends.tables import SMOOTH_TRANSFERS, get_half_span_bits
from neurosim.common.array_fields import FloatArray
from neurosim.inference.data_binding import DataBinding
from neurosim.model.backend_selection import list_quantizer_options
from neurosim.model.model import Model
from neurosim.network.graph import Network
from neurosim.network.layer import THRESHOLD_TRANSFERS
from neurosim.network.plan import plan_ticks
from neurosim.preprocessing.splitting import RowSelection
from neurosim.runtime.format_validation import iter_parameters
from neurosim.studies.word_length.signal_range import (
    SignalRange,
    WordLength,
    count_fraction_bits,
    count_integer_bits,
)

_SIGNALS_ALLOWING_UNSIGNED = ("input", "activation")
_HIGH_PRECISION_OPTIONS = {"table_bits": 16, "rate_bits": 16}
_CLASSIFIER_OUTPUT_WIDTH = 8  # accuracy does not depend on it, so it cannot be searched
_OUTPUT_POTENTIAL_WIDTH = 6  # likewise: 64 steps across the transfer function
_MAX_SMALL_SOFTMAX_SIZE = 32  # more terms of exp(-8) would lower the maximum by over 1%
_CHUNK_SIZE = 2**18


@dataclass(frozen=True)
class WordLengthAssignment:
    """A point in the search space."""

    word_lengths: Mapping[str, WordLength]  # by signal
    high_precision: bool = False  # larger lookup tables and a more precise learning rate

    def with_word_length(self, signal: str, length: WordLength) -> WordLengthAssignment:
        return replace(self, word_lengths={**self.word_lengths, signal: length})


class FormatSelector:
    """Collects the ranges of a network's signals, and derives formats from them.

    Args:
        model: The network and its scaling.
        rows: The data.
        learning: Whether the formats are for training.
        outputs_class: Whether only the class is read, so that the output values may saturate.
    """

    def __init__(
        self, model: Model, rows: RowSelection, *, learning: bool, outputs_class: bool
    ) -> None:
        self._ranges = defaultdict[tuple[str, str], SignalRange](SignalRange)  # by (signal, layer)
        self._saturation_bits: dict[str, int] = {}  # by layer: higher potentials change no output
        binding = DataBinding(model)
        self._delay_lines = binding.unrolled.delay_lines if binding.unrolled else {}
        self._inputs = model.network.inputs
        self._include_input_resolution(model, rows)
        for layer in binding.plan.layers:
            self._include_transfer_function(model, layer.name, outputs_class)
        if learning:
            self._include_targets(model, rows)
        if rows.data.is_logic_gate:
            for name in self._inputs:
                self._ranges["input", name].include_constants(min(model.options.levels), 1)

    def include_statistics(self, statistics: Iterable[SignalStatistics]) -> None:
        """Includes a run's ranges. On an integer backend, its formats also bound the search."""
        for entry in statistics:
            signal, layer_name = entry.signal, entry.layer
            if signal == "input" and layer_name in self._delay_lines:
                # A delay line has the format of its source.
                layer_name = self._delay_lines[layer_name].source
                signal = "input" if layer_name in self._inputs else "activation"
            signal_range, bounds = self._ranges[signal, layer_name], (entry.lowest, entry.highest)
            if entry.encoding and signal in ("weight", "bias"):
                continue  # the registers, whereas inference uses the values of `include_weights`
            if entry.encoding:
                own_format = entry.encoding.format
                low, high = own_format.range
                bounds = (low, high) if entry.overflows else bounds
                signal_range.exact_fraction_bits = min(
                    signal_range.exact_fraction_bits, own_format.fraction_bits
                )
            signal_range.include_observed(*bounds)

    def include_weights(self, networks: Iterable[Network], *, are_trained: bool) -> None:
        """Makes formats cover the weights and biases. Only those that `are_trained` can clip."""
        arrays = defaultdict[tuple[str, str], list[FloatArray]](list)
        for network in networks:
            for _, signal, layer_name, values in iter_parameters(plan_ticks(network)):
                arrays[signal, layer_name].append(values.ravel())
        for key, parts in arrays.items():
            values = np.concatenate(parts)
            self._ranges[key].include_constants(float(values.min()), float(values.max()))
            if are_trained:
                self._ranges[key].set_distribution(values)

    def build_backend(self, assignment: WordLengthAssignment, base_backend: Backend) -> Backend:
        """Options that are set in `base_backend` take precedence over the derived ones."""
        options: dict[str, object] = {}
        for signal, length in assignment.word_lengths.items():
            formats = {}
            for name, signal_range in self._list_ranges(signal, base_backend):
                symmetric = base_backend.encoding(signal, name).overflow == "saturate_symmetric"
                formats[name] = signal_range.select_format(
                    length, allow_unsigned=signal in _SIGNALS_ALLOWING_UNSIGNED, symmetric=symmetric
                )
                if not signal_range.covers_constants(formats[name], symmetric=symmetric):
                    options["constant_overflow"] = "saturate"
            if len(distinct_formats := set(formats.values())) == 1:
                options[signal] = distinct_formats.pop()
            else:
                options |= {f"{name}.{signal}": formats[name] for name in formats}
        if assignment.high_precision:
            options |= _HIGH_PRECISION_OPTIONS
        backend = base_backend.with_options(options | dict(base_backend.options))
        options_by_layer = sorted(backend.options, key=lambda option: option[0].rpartition(".")[0])
        return replace(backend, options=tuple(options_by_layer))

    def _list_ranges(self, signal: str, base_backend: Backend) -> list[tuple[str, SignalRange]]:
        """Returns (layer name, range) for each layer that has `signal`."""
        role = "weight" if signal == "weight_read" else signal
        ranges = {name: each for (key, name), each in self._ranges.items() if key == role}
        for name, bit_count in self._saturation_bits.items() if signal == "potential" else ():
            if base_backend.encoding(signal, name).overflow != "wrap":
                ranges[name] = replace(ranges[name], max_integer_bits=bit_count)
        fixed_keys = dict(base_backend.options)
        return sorted(item for item in ranges.items() if f"{item[0]}.{signal}" not in fixed_keys)

    def _include_input_resolution(self, model: Model, rows: RowSelection) -> None:
        """Inputs on a binary grid, such as pixels, need no more fraction bits than the grid."""
        inputs, fraction_bits = rows.data.inputs, 0.0
        for indices in np.array_split(rows.rows, 1 + len(rows) * inputs.shape[1] // _CHUNK_SIZE):
            scaled_inputs = model.encoder.inputs.transform(inputs[indices])
            fraction_bits = max(fraction_bits, count_fraction_bits(scaled_inputs))
            if fraction_bits == math.inf:
                return
        for name in self._inputs:
            self._ranges["input", name].exact_fraction_bits = fraction_bits

    def _include_transfer_function(self, model: Model, name: str, outputs_class: bool) -> None:
        layer, is_output = model.network.layers[name], name in model.network.output_layers
        potential, activation = self._ranges["potential", name], self._ranges["activation", name]
        if layer.transfer in THRESHOLD_TRANSFERS:
            activation.include_constants(-(layer.transfer == "sign"), 1)
            activation.exact_fraction_bits = 0
            return
        significant_bits = math.inf
        if layer.transfer in (*SMOOTH_TRANSFERS, "softmax"):
            significant_bits = get_half_span_bits(layer.transfer, layer.beta or 1.0)
            potential.min_integer_bits = significant_bits - 1
            significant_bits += layer.transfer == "softmax" and layer.size > _MAX_SMALL_SOFTMAX_SIZE
            # An output layer's potential also selects the class, so its value matters even where
            # the transfer function is flat.
            if layer.transfer == "softmax" or not is_output:
                self._saturation_bits[name] = significant_bits
        if is_output and not outputs_class:
            potential.kept_integer_bits, activation.kept_integer_bits = significant_bits, math.inf
            if model.encoder.task.kind == "classify":
                activation.min_width = _CLASSIFIER_OUTPUT_WIDTH
                potential.min_width = _OUTPUT_POTENTIAL_WIDTH

    def _include_targets(self, model: Model, rows: RowSelection) -> None:
        """Targets use the activation format, and the error format must cover their range."""
        encoder, targets = model.encoder, rows.data.targets
        values = np.array([min(model.negative_class_targets), 1.0])
        if encoder.task.kind == "regress" and targets is not None:
            values = encoder.targets.transform(encoder.task.encode_targets(targets[rows.rows]))
        minimum, maximum = float(values.min()), float(values.max())
        for name in model.network.output_layers:
            activation = self._ranges["activation", name]
            activation.include_observed(minimum, maximum)
            activation.min_integer_bits = count_integer_bits(max(-minimum, maximum))
            activation.exact_fraction_bits = max(
                activation.exact_fraction_bits, count_fraction_bits(values)
            )
            self._ranges["error", name].min_integer_bits = count_integer_bits(maximum - minimum)


def remove_options(backend: Backend, names: Iterable[str]) -> Backend:
    """Returns `backend` without the options `names`, for the whole network and for any layer."""
    names = set(names)
    options = (option for option in backend.options if option[0].rpartition(".")[2] not in names)
    return Backend(backend.name, tuple(options))


def inherit_modes(model: Model, base_backend: Backend) -> Backend:
    """Adds to `base_backend` a `fixed` model's modes, and the quantizers of its function."""
    own = model.backend
    if own.name != "fixed":
        return base_backend
    modes = remove_options(own, ("format", "weight_read", *SIGNAL_ROLES))
    quantizers = {
        key: value
        for name in model.quantized_signals
        for key, value in list_quantizer_options(model, name).items()
        if (role := key.rpartition(".")[2]) in SIGNAL_ROLES
        and not base_backend.has_format(role, name)
    }
    return modes.with_options(quantizers | dict(base_backend.options))
