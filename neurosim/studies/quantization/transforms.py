"""The changes to a network before fine-tuning: pruning, and thresholds as transfer functions."""

import math
from dataclasses import replace
from itertools import chain

import numpy as np

from neurosim.backends.spec import parse_backend
from neurosim.common.array_fields import FloatArray
from neurosim.model.backend_selection import list_quantizer_options
from neurosim.model.model import Model
from neurosim.network.graph import Network
from neurosim.network.layer import THRESHOLD_TRANSFERS, Layer, Transfer
from neurosim.network.plan import PlannedConnection, flatten_weights, plan_ticks
from neurosim.preprocessing.splitting import RowSelection
from neurosim.rules.backprop import Backprop
from neurosim.studies.quantization.calibration import sample_model_signals

_WIDE_BACKEND = "fixed:s32/16"


def prune_network(network: Network, sparsity: float) -> Network:
    """Masks the fraction `sparsity` of the trainable weights, including those already masked.

    A weight's score is its square over the sum of the squares that are at least as large in its
    layer (the LAMP score). Scores compare across layers of any scale, and each layer's largest
    weight has the highest possible score.
    """
    plan = plan_ticks(network)
    groups = [[item for item in layer.incoming if item.learns] for layer in plan.layers]
    scores = np.concatenate([_score_weights(group) for group in groups])
    is_kept = scores >= 0
    is_kept[np.argsort(scores, kind="stable")[: math.ceil(sparsity * len(scores))]] = False
    connections, start = [connection for _, connection in network.split_by_delay()], 0
    for item in chain.from_iterable(groups):
        assert item.weights is not None
        mask = is_kept[start : start + item.weights.size].reshape(item.weights.shape)
        changes = {"weights": np.where(mask, item.weights, 0.0), "mask": mask.astype(np.float64)}
        connections[item.split_index] = connections[item.split_index].model_copy(update=changes)
        start += mask.size
    return network.model_copy(update={"connections": tuple(connections)})


def binarize_activations(model: Model, rows: RowSelection) -> Model:
    """Replaces each hidden transfer function by the `step` or `sign` that approximates it."""
    samples, plan = sample_model_signals(model, rows), plan_ticks(model.network)
    layers = dict(model.network.layers)
    weights = {c.name: c.weights for c in plan.iter_connections() if c.weights is not None}
    for layer in plan.layers:
        if layer in plan.outputs or layer.spec.transfer in THRESHOLD_TRANSFERS:
            continue
        outputs = samples[layer.name, "activation"]
        transfer, threshold, half_width, level = _approximate_transfer(layer.spec, outputs)
        bias = (layer.spec.biases - threshold) / half_width
        layers[layer.name] = layer.spec.model_copy(
            update={"transfer": transfer, "beta": None, "bias": bias, "threshold": None}
        )
        for connection in layer.incoming:
            weights[connection.name] = weights[connection.name] / half_width
        for connection in plan.iter_connections():
            if connection.source == layer.name and not connection.veto:
                weights[connection.name] = weights[connection.name] * level
    network = plan.replace_parameters(weights, {}).model_copy(update={"layers": layers})
    backend = model.backend
    if backend.is_integer:  # only the formats of its inputs still fit
        backend = parse_backend(_WIDE_BACKEND)
        for name in network.inputs:
            backend = backend.with_options(list_quantizer_options(model, name))
    return replace(model, network=network, backend=backend, state={})


def enable_straight_through(model: Model) -> Model:
    """Lets backprop pass through the model's `step` and `sign` layers, if it has any."""
    transfers = {layer.transfer for layer in model.network.layers.values()}
    if not isinstance(model.rule, Backprop) or transfers.isdisjoint(THRESHOLD_TRANSFERS):
        return model
    return replace(model, rule=model.rule.model_copy(update={"straight_through": True}))


def _score_weights(connections: list[PlannedConnection]) -> FloatArray:
    """Returns the flattened scores of one layer, which are -1 for weights already masked."""
    squares = np.square(flatten_weights(connections))
    order, scores = np.argsort(-squares, kind="stable"), np.zeros(squares.size)
    scores[order] = squares[order] / np.maximum(np.cumsum(squares[order]), np.finfo(float).tiny)
    masks = [np.ones_like(item.weights) if item.mask is None else item.mask for item in connections]
    return np.where(np.concatenate([[], *masks], axis=None), scores, -1.0)


def _approximate_transfer(
    layer: Layer, outputs: FloatArray
) -> tuple[Transfer, float, float, float]:
    """Returns (g, threshold, half_width, level): f(v) is near level * g(v - threshold).

    f is steep within `half_width` of `threshold`, so the straight-through derivative covers that.
    """
    magnitudes = np.abs(outputs[outputs != 0])
    level = math.fsum(magnitudes) / len(magnitudes) if len(magnitudes) else 1.0
    match layer.transfer:
        case "relu":
            return "step", level / 2, level / 2, level
        case "ramp":
            return "step", 0.5, 0.5, 1.0
        case "logistic":
            return "step", 0.0, 2 / (layer.beta or 1), 1.0
        case "bipolar":
            return "sign", 0.0, 2 / (layer.beta or 1), 1.0
        case "tanh":
            return "sign", 0.0, 1.0, 1.0
        case _:
            return "sign", 0.0, level, level
