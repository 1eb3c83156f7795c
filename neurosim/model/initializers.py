"""Weight initialization. The values depend on the seed, and on no backend or library."""

import math
from contextlib import suppress

import numpy as np

from neurosim.backends import rng
from neurosim.backends.tables import SMOOTH_TRANSFERS
from neurosim.common.array_fields import FloatArray
from neurosim.network.graph import Network
from neurosim.network.plan import Plan, PlannedLayer, plan_ticks

_SPREAD_SCALE = 14.0  # the weight limit of `spread`, multiplied by the fan-in
_SPREAD_DIVISORS = {"tanh": 2, "relu": 8}  # steeper or unbounded functions get smaller weights
_MAX_SPREAD_MAGNITUDE = 7.0  # within the default formats and the Mark I's end stops


def parse_initializer(text: str) -> tuple[str, float]:
    """Returns the kind and the scale of an `--init` value. The scale is 0 if it has none."""
    kind, separator, scale = text.partition(":")
    if kind in ("spread", "glorot", "he", "zeros") and not separator:
        return kind, 0.0
    with suppress(ValueError):
        if kind in ("uniform", "normal") and 0 <= float(scale) <= 2**32:
            return kind, float(scale)
    raise ValueError(f'should be spread, glorot, he, zeros, uniform:A or normal:SD, not "{text}"')


def initialize_weights(
    network: Network, initializer: str, seed: int, *, has_centered_inputs: bool = False
) -> Network:
    """Returns `network` with its unspecified weights drawn by `initializer`.

    `spread` takes the input range to be -1..1 if `has_centered_inputs`, and otherwise 0..1.
    """
    plan = plan_ticks(network, sparse_layers=network.layers)
    weights, biases = {}, {}
    for layer in plan.layers:
        if initializer == "spread" and _supports_spread(plan, layer, has_centered_inputs):
            weights[layer.incoming[0].name], biases[layer.name] = _draw_spread_parameters(
                plan, layer, seed, has_centered_inputs
            )
            continue
        fan_in = sum(network.get_size(connection.source) for connection in layer.incoming)
        for connection in layer.incoming:
            if connection.weights is None:
                shape = layer.spec.size, network.get_size(connection.source)
                weights[connection.name] = _draw_weights(
                    initializer, seed, connection.name, shape, fan_in
                )
    return plan.replace_parameters(weights, biases)


def _supports_spread(plan: Plan, layer: PlannedLayer, has_centered_inputs: bool) -> bool:
    """Returns whether `layer` is a nonlinear first hidden layer with no specified parameters."""
    spec, incoming = layer.spec, layer.incoming
    return (
        (spec.transfer in SMOOTH_TRANSFERS or (spec.transfer == "relu" and has_centered_inputs))
        and layer not in plan.outputs
        and spec.bias is None
        and spec.threshold is None
        and spec.learn_bias
        and len(incoming) == 1
        and incoming[0].weights is None
        and incoming[0].source in plan.network.inputs
    )


def _draw_spread_parameters(
    plan: Plan, layer: PlannedLayer, seed: int, has_centered_inputs: bool
) -> tuple[FloatArray, FloatArray]:
    """Returns weights and biases after Nguyen and Widrow.

    Each neuron's potential is zero at a random point of the input range. With few inputs, small
    weights and zero biases would leave every neuron nearly linear.
    """
    connection = layer.incoming[0]
    fan_in = plan.network.get_size(connection.source)
    shape = layer.spec.size, fan_in
    min_input = -1 if has_centered_inputs else 0
    limit = _SPREAD_SCALE / fan_in / (1 - min_input) / _SPREAD_DIVISORS.get(layer.spec.transfer, 1)
    limit = max(min(limit, _MAX_SPREAD_MAGNITUDE), math.sqrt(6 / sum(shape)))
    weights = _draw_weights(f"uniform:{limit}", seed, connection.name, shape, fan_in)
    centres = rng.draw_uniform(seed, f"{connection.name}.places", weights.size).reshape(shape)
    centres = min_input + (1 - min_input) * centres
    biases = np.array([-math.fsum(terms) for terms in weights * centres])
    return weights, np.clip(biases, -_MAX_SPREAD_MAGNITUDE, _MAX_SPREAD_MAGNITUDE)


def _draw_weights(
    initializer: str, seed: int, connection_name: str, shape: tuple[int, int], fan_in: int
) -> FloatArray:
    kind, scale = parse_initializer(initializer)
    stream_name, count = f"{connection_name}.start", shape[0] * shape[1]
    match kind:
        case "zeros":
            return np.zeros(shape)
        case "normal":
            return (rng.draw_normal(seed, stream_name, count) * scale).reshape(shape)
        case "he":
            scale = math.sqrt(6 / fan_in)
        case "glorot" | "spread":
            scale = math.sqrt(6 / (fan_in + shape[0]))
    return ((2 * rng.draw_uniform(seed, stream_name, count) - 1) * scale).reshape(shape)
