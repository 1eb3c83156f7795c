"""Helpers that build small feedforward networks and train them on unprocessed data."""

from itertools import pairwise

import numpy as np

import neurosim

# One epoch over the rows in order, with no scaling and no holdout.
_DEFAULT_OPTIONS = {
    "task": "regress",
    "scale": "none",
    "holdout": 0,
    "shuffle": False,
    "batch": 1,
    "epochs": 1,
}


def build_chain(*layers):
    """Returns a network description. Each layer is (weights, other fields).

    The input is named x, the hidden layers h0, h1, ... and the last layer y.
    """
    names = ["x", *(f"h{index}" for index in range(len(layers) - 1)), "y"]
    first_weights, _ = layers[0]
    return {
        "inputs": {"x": len(first_weights[0])},
        "layers": {
            name: {"size": len(weights), **fields}
            for name, (weights, fields) in zip(names[1:], layers, strict=True)
        },
        "connections": [
            {"from": source, "to": target, "delay": 0, "weights": weights}
            for (source, target), (weights, _) in zip(pairwise(names), layers, strict=True)
        ],
    }


def train_network(network, inputs, targets, **options):
    data = np.array(inputs, float), np.array(targets, float)
    return neurosim.train(*data, network=network, **_DEFAULT_OPTIONS | options)


def get_weights(result):
    return [connection.weights.tolist() for connection in result.model.network.connections]


def get_biases(result):
    return [layer.bias.tolist() for layer in result.model.network.layers.values()]


def list_weight_arrays(model):
    return [connection.weights for connection in model.network.connections]
