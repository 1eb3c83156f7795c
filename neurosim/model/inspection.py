"""The result of `inspect`: the parameters of a model or a network file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurosim.common.array_fields import FloatArray
from neurosim.common.rendering import Renderable
from neurosim.model.model import Model
from neurosim.model.target_units import fold_target_scaling
from neurosim.network.graph import Connection, Network
from neurosim.network.layer import Layer
from neurosim.preprocessing.columns import map_input_columns


@dataclass(frozen=True, eq=False)
class Inspection(Renderable):
    """The contents of a model or a network file.

    Attributes:
        network: The network, with its weights and biases.
        model: The model, or None for a network file.
    """

    network: Network
    model: Model | None

    @property
    def in_data_units(self) -> Network | None:
        """The network for unscaled inputs and targets, or None if nothing is scaled.

        It is equivalent for inputs that the scaling does not clip.
        """
        if self.model is None:
            return None
        network, encoder = self.network, self.model.encoder
        if not encoder.targets.is_identity:
            network = fold_target_scaling(network, encoder.targets)
        elif encoder.inputs.is_identity:
            return None
        offsets, gains = encoder.inputs.broadcast_to_columns(sum(network.inputs.values()))
        columns_by_input = map_input_columns(network, encoder.columns)
        biases = {name: layer.biases for name, layer in network.layers.items()}
        connections = []
        for connection in _densify_distance_connections(network):
            if connection.source in columns_by_input and not connection.veto:
                columns = columns_by_input[connection.source]
                connection, bias_increment = _fold_input_scaling(
                    connection, network.layers[connection.target], offsets[columns], gains[columns]
                )
                biases[connection.target] = biases[connection.target] + bias_increment
            connections.append(connection)
        layers = {
            name: layer.model_copy(update={"bias": np.array(biases[name]), "threshold": None})
            for name, layer in network.layers.items()
        }
        return network.model_copy(update={"layers": layers, "connections": tuple(connections)})

    def to_json(self) -> dict[str, Any]:
        """Returns the dict that `inspect --json` prints."""
        fields: dict[str, Any] = {
            "network": self.network.to_json(),
            "thresholds": {
                name: (0.0 - layer.biases).tolist() for name, layer in self.network.layers.items()
            },
        }
        if model := self.model:
            fields |= {
                "backend": str(model.backend),
                "epochs": model.progress.epochs,
                "options": model.options.model_dump(mode="json") | model.rule.model_dump(),
                **model.encoder.model_dump(mode="json"),
            }
        if unscaled := self.in_data_units:
            fields["data_units"] = replace(self, network=unscaled, model=None).to_json()
        return fields


def _densify_distance_connections(network: Network) -> Iterator[Connection]:
    """Yields every connection, in dense form if its target has a distance soma.

    That soma treats a missing synapse as a weight of 0, which unscaling makes nonzero.
    """
    distance_layers = {name for name, layer in network.layers.items() if layer.soma == "distance"}
    network.check_dense_limits(distance_layers)
    for connection in network.connections:
        if connection.target in distance_layers:
            yield from network.densify_connection(connection)
        else:
            yield connection


def _fold_input_scaling(
    connection: Connection, target_layer: Layer, offsets: FloatArray, gains: FloatArray
) -> tuple[Connection, Any]:
    """Returns the connection for unscaled inputs, and the term to add to the layer's bias."""
    if connection.synapses is not None:
        sources, targets = connection.synapses.sources, connection.synapses.targets
        weights = connection.synapses.weights * gains[sources]
        synapses = replace(connection.synapses, weights=weights)
        bias_increment = -np.bincount(targets, weights * offsets[sources], target_layer.size)
        return connection.model_copy(update={"synapses": synapses}), bias_increment
    assert connection.weights is not None  # a model's weights are always initialized
    if target_layer.soma == "distance":  # the weights are points in the input space
        return connection.model_copy(update={"weights": connection.weights / gains + offsets}), 0
    weights = connection.weights * gains
    return connection.model_copy(update={"weights": weights}), -weights @ offsets
