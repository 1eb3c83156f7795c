"""A fluent builder of network definitions."""

from typing import Any, Self

from neurosim.common.errors import InputError
from neurosim.network.graph import Network
from neurosim.network.serialization import load_network


class NetworkBuilder(dict[str, Any]):
    """A dict with the schema of a network file, accepted wherever a network is.

    `layer`, `connect` and `outputs` return the builder, so that calls can be chained.

    Args:
        inputs: The size of each input, by name. For names that are not Python identifiers.
        **input_sizes: The size of each input, as in `NetworkBuilder(x=2)`.
    """

    def __init__(self, inputs: dict[str, int] | None = None, /, **input_sizes: int) -> None:
        super().__init__(inputs=(inputs or {}) | input_sizes, layers={}, connections=[])

    def layer(self, name: str, size: int = 1, transfer: str = "step", **fields: Any) -> Self:
        """Adds a layer.

        Args:
            name: The layer's name.
            size: The number of neurons.
            transfer: The transfer (activation) function.
            **fields: Any other field of `Layer`, such as `threshold`.

        Raises:
            InputError: A layer with this name exists.
        """
        if name in self["layers"]:
            raise InputError(f'layer "{name}" is already defined')
        self["layers"][name] = {"size": size, "transfer": transfer, **fields}
        return self

    def connect(self, source: str, target: str, weights: Any = None, **fields: Any) -> Self:
        """Adds a connection.

        Args:
            source: The name of an input or a layer.
            target: The name of a layer.
            weights: A dense or SciPy sparse matrix with one row per target neuron. If it is
                None and there are no `synapses`, `train` initializes the weights.
            **fields: Any other field of `Connection`, such as `delay`.
        """
        self["connections"].append({"from": source, "to": target, "weights": weights, **fields})
        return self

    def outputs(self, *names: str) -> Self:
        """Selects the output layers.

        Args:
            *names: The layers' names, in output order.
        """
        self["outputs"] = names
        return self

    def build(self) -> Network:
        """Validates the definition. Reusing the result avoids sorting sparse synapses again.

        Returns:
            The immutable network.

        Raises:
            InputError: The definition is invalid or exceeds a limit.
        """
        return load_network(self)
