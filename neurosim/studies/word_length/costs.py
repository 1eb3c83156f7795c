"""The hardware cost of a backend's formats for one network."""

import math
from dataclasses import dataclass

import numpy as np

from neurosim.backends.spec import Backend
from neurosim.model.model import Model
from neurosim.network.plan import Plan, plan_ticks


@dataclass(frozen=True)
class HardwareCost:
    """Word lengths, memory size and multiplier sizes.

    Attributes:
        widths: Each signal's greatest width in any layer, in bits. If there are hidden layers,
            "activation" is theirs, and "output" is that of the output layers' activations.
        memory_bits: The storage for weights and biases, excluding momentum velocities.
        multipliers: The operand widths of the largest multiplier in each of the "forward",
            "backward" and "update" passes that the hardware needs.
    """

    widths: dict[str, int]
    memory_bits: int
    multipliers: dict[str, tuple[int, int]]


def compute_hardware_cost(model: Model, backend: Backend, *, learning: bool) -> HardwareCost:
    """Returns the cost of inference, or of training if `learning` is true."""
    plan = plan_ticks(model.network)
    widths: dict[str, int] = {}
    multipliers: dict[str, tuple[int, int]] = {}
    memory_bits, has_hidden_layers = 0, len(plan.layers) > len(plan.outputs)

    def record_width(signal: str, layer_name: str) -> int:
        width = _get_width(plan, backend, signal, layer_name, learning)
        is_output = layer_name in plan.network.output_layers and has_hidden_layers
        key = "output" if signal == "activation" and is_output else signal
        widths[key] = max(widths.get(key, 0), width)
        return width

    def record_multiplier(pass_name: str, operand_widths: tuple[int, int]) -> None:
        largest = multipliers.get(pass_name, (0, 0))
        multipliers[pass_name] = max(largest, operand_widths, key=math.prod)

    for layer in plan.layers:
        name = layer.name
        memory_bits += layer.spec.size * record_width("bias", name)
        record_width("potential", name)
        record_width("activation", name)
        read_signal = "weight_read" if backend.has_signal("weight_read", name) else "weight"
        for connection in layer.incoming:
            weight_count = layer.spec.size * model.network.get_size(connection.source)
            width, read_width = record_width("weight", name), record_width(read_signal, name)
            memory_bits += weight_count * (width if learning else read_width)
            source_width = record_width(plan.get_source_role(connection), connection.source)
            record_multiplier("forward", (read_width, source_width))
            if learning and connection.source in plan.layers_requiring_gradient:
                record_multiplier("backward", (read_width, record_width("error", name)))
            if learning and connection.learns:
                record_multiplier("update", (record_width("error", name), source_width))
    return HardwareCost(widths, memory_bits, multipliers)


def _get_width(plan: Plan, backend: Backend, signal: str, layer_name: str, learning: bool) -> int:
    """Returns the format's width, or 1 for weights that are all -1 or 1 LSB."""
    encoding = backend.encoding(signal, layer_name)
    is_binary = encoding.is_binary
    if signal == "weight" and encoding.format.width == 2 and not learning:
        is_binary = all(
            (np.abs(encoding.quantize_constants(connection.weights)) == 1).all()
            for connection in plan.iter_connections()
            if connection.target == layer_name and connection.weights is not None
        )
    return 1 if is_binary else encoding.format.width
