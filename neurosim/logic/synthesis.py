"""Synthesis of a network of threshold neurons from a truth table."""

import json
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from neurosim.common.text import format_count
from neurosim.logic.specification import LogicSpecification
from neurosim.logic.threshold_logic import ThresholdLayer, synthesize_function
from neurosim.logic.truth_table import compute_latency, to_compact_numbers
from neurosim.network.graph import Network
from neurosim.network.serialization import load_network
from neurosim.preprocessing.columns import get_column_names, get_consecutive_slices

_WEIGHT_LIMIT = 8  # every default backend represents weights and biases in [-8, 8)


@dataclass(frozen=True, eq=False)
class SynthesisResult:
    """A synthesized network. `str` returns it as a TOML network file.

    Attributes:
        network: The network.
        separable: For each output name, whether it is linearly separable, and so one neuron.
        levels: The values of false and true.
        definition: The network as the dict that its file holds.
        fraction_bits: The fraction bits that the weights need, after scaling into [-8, 8).
    """

    network: Network
    separable: dict[str, bool]
    levels: tuple[int, int]
    definition: dict[str, Any]
    fraction_bits: int

    @property
    def neurons(self) -> int:
        """The total number of neurons."""
        return sum(layer.size for layer in self.network.layers.values())

    @property
    def latency(self) -> int:
        """The number of ticks from the inputs to the outputs."""
        return compute_latency(self.network, self.network.output_layers)

    def format_summary(self) -> str:
        size = format_count(self.neurons, "neuron")
        kind = "linearly separable" if all(self.separable.values()) else "not linearly separable"
        text = f"{size} ({kind}), levels {self.levels[0]},1, latency {self.latency}."
        if self.fraction_bits:
            text += (
                f" Neurons with weights or biases outside [-{_WEIGHT_LIMIT}, {_WEIGHT_LIMIT}) are "
                "scaled down to fit the default backends, so weights need "
                f"{format_count(self.fraction_bits, 'fraction bit')}."
            )
        return text

    def __str__(self) -> str:
        return f"# {self.format_summary()}\n{_format_toml(self.definition)}"

    def to_json(self) -> dict[str, Any]:
        """Returns the dict that `synthesize --json` prints."""
        return {
            "network": self.definition,
            "separable": self.separable,
            "neurons": self.neurons,
            "latency": self.latency,
            "levels": list(self.levels),
        }


def synthesize_network(
    specification: LogicSpecification, levels: tuple[int, int] | None
) -> SynthesisResult:
    """Synthesizes each output separately. `levels` defaults to those of the specification."""
    levels = levels or (-1 if specification.bipolar else 0, 1)
    is_bipolar = levels[0] != 0
    circuits = {
        name: tuple(
            layer.to_bipolar() if is_bipolar else layer
            for layer in synthesize_function(specification.inputs, outputs)
        )
        for name, outputs in zip(specification.output_names, specification.outputs.T, strict=True)
    }
    definition = _build_definition(
        _group_inputs(specification.input_names), circuits, "sign" if is_bipolar else "step"
    )
    all_layers = (layer for layers in circuits.values() for layer in layers)
    return SynthesisResult(
        network=load_network(definition),
        separable={name: len(layers) == 1 for name, layers in circuits.items()},
        levels=levels,
        definition=definition,
        fraction_bits=max(int(_compute_scale_shifts(layer).max()) for layer in all_layers),
    )


def _build_definition(
    inputs: dict[str, int], circuits: dict[str, tuple[ThresholdLayer, ...]], transfer: str
) -> dict[str, Any]:
    """Returns the network file's dict. `circuits` has the one or two layers of each output."""
    layers: dict[str, Any] = {}
    connections = []

    def add_layer(name: str, layer: ThresholdLayer, sources: dict[str, int], delay: int) -> None:
        scales = 0.5 ** _compute_scale_shifts(layer)
        thresholds = to_compact_numbers(layer.thresholds * scales)
        threshold = thresholds[0] if len(layer) == 1 else thresholds
        layers[name] = {"size": len(layer), "transfer": transfer, "threshold": threshold}
        for source, columns in get_consecutive_slices(sources).items():
            weights = [*map(to_compact_numbers, layer.weights[:, columns] * scales[:, None])]
            connections.append({"from": source, "to": name, "weights": weights, "delay": delay})

    max_depth = max(map(len, circuits.values()))
    for name, (*hidden_layers, output_layer) in circuits.items():
        if not hidden_layers:
            add_layer(name, output_layer, inputs, max_depth)  # all outputs have the same latency
            continue
        hidden_name = "hidden" if len(circuits) == 1 else f"{name}_hidden"
        while hidden_name in (*inputs, *circuits, *layers):
            hidden_name += "_"
        add_layer(hidden_name, hidden_layers[0], inputs, 1)
        add_layer(name, output_layer, {hidden_name: len(hidden_layers[0])}, 1)
    return {"outputs": [*circuits], "inputs": inputs, "layers": layers, "connections": connections}


def _group_inputs(column_names: tuple[str, ...]) -> dict[str, int]:
    """Returns the size of each input. Columns x[0], x[1], ... form one input named x."""
    inputs: dict[str, int] = {}
    for stem, group in groupby(column_names, lambda name: name.rpartition("[")[0]):
        names = list(group)
        is_bus = stem and stem not in column_names and names == get_column_names(stem, len(names))
        inputs |= {stem: len(names)} if is_bus else dict.fromkeys(names, 1)
    return inputs


def _compute_scale_shifts(layer: ThresholdLayer) -> Any:
    """Returns the right shift that brings each neuron's weights and bias into range.

    Scaling a neuron's weights and bias by one positive factor does not change its output.
    """
    parameters = np.column_stack([layer.weights, -layer.thresholds])
    magnitudes = np.maximum(parameters, -parameters - 1).max(axis=1)  # two's complement range
    return np.frexp(magnitudes // _WEIGHT_LIMIT)[1]


def _format_toml(definition: dict[str, Any]) -> str:
    tables = [
        ("", {"outputs": definition["outputs"]}),
        ("[inputs]\n", definition["inputs"]),
        *(
            (f"[layers.{_format_toml_key(name)}]\n", layer)
            for name, layer in definition["layers"].items()
        ),
        *(("[[connections]]\n", connection) for connection in definition["connections"]),
    ]
    return "\n\n".join(header + _format_toml_table(table) for header, table in tables)


def _format_toml_table(table: dict[str, Any]) -> str:
    return "\n".join(
        f"{_format_toml_key(key)} = {_format_toml_value(value)}" for key, value in table.items()
    )


def _format_toml_key(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else _format_toml_value(key)


def _format_toml_value(value: Any) -> str:
    """These strings, numbers and lists have the same syntax in JSON and TOML."""
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > 80 and isinstance(value, list) and isinstance(value[0], list):
        return "[\n" + "".join(f"    {_format_toml_value(row)},\n" for row in value) + "]"
    return text
