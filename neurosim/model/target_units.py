"""Folding of a regression's target scaling into the output layers' weights and biases."""

from dataclasses import replace

import numpy as np

from neurosim.common.array_fields import FloatArray
from neurosim.network.graph import Connection, Network
from neurosim.preprocessing.columns import map_output_columns
from neurosim.preprocessing.scaling import Scaling


def fold_target_scaling(network: Network, target_scaling: Scaling) -> Network:
    """Returns `network` with its linear output layers in the targets' units.

    The weights of an adaptive filter, for example, then equal its coefficients.
    """
    output_count = sum(map(network.get_size, network.output_layers))
    offsets, gains = target_scaling.broadcast_to_columns(output_count)
    layers, connections = dict(network.layers), network.connections
    for name, columns in map_output_columns(network).items():
        if _can_rescale(network, name):
            bias = layers[name].biases / gains[columns] + offsets[columns]
            layers[name] = layers[name].model_copy(update={"bias": bias, "threshold": None})
            connections = tuple(
                _divide_weights(connection, gains[columns])
                if connection.target == name
                else connection
                for connection in connections
            )
    return network.model_copy(update={"layers": layers, "connections": connections})


def _can_rescale(network: Network, layer_name: str) -> bool:
    layer = network.layers[layer_name]
    is_read_or_vetoed = any(
        connection.source == layer_name or (connection.target == layer_name and connection.veto)
        for connection in network.connections
    )
    return layer.transfer == "linear" and layer.is_standard and not is_read_or_vetoed


def _divide_weights(connection: Connection, gains: FloatArray) -> Connection:
    """Divides each weight by the element of `gains` for its receiving neuron."""
    synapses = connection.synapses
    if synapses is None:
        weights = np.asarray(connection.weights) / gains[:, None]
        return connection.model_copy(update={"weights": weights})
    weights = synapses.weights / gains[synapses.targets]
    return connection.model_copy(update={"synapses": replace(synapses, weights=weights)})
