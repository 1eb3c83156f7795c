"""A model for a network that was written by hand, so that it can run on rows of data."""

from neurosim.backends.spec import parse_backend
from neurosim.model.model import DataEncoder, Model
from neurosim.model.options import parse_options
from neurosim.network.graph import Network
from neurosim.network.layer import THRESHOLD_TRANSFERS
from neurosim.preprocessing.columns import get_column_names
from neurosim.preprocessing.target_encoding import Task


def wrap_network(network: Network) -> Model:
    """Returns an unscaled float model with one target per output neuron, named after it.

    Threshold outputs are binary classes, and any others are regression values.
    """
    layers = {name: network.layers[name] for name in network.output_layers}
    names = [
        column for name, layer in layers.items() for column in get_column_names(name, layer.size)
    ]
    task = Task(kind="regress", columns=len(names), neurons=len(names))
    if all(layer.transfer in THRESHOLD_TRANSFERS for layer in layers.values()):
        labels = tuple(
            (-1 if layer.transfer == "sign" else 0, 1)
            for layer in layers.values()
            for _ in range(layer.size)
        )
        task = task.model_copy(update={"kind": "classify", "labels": labels})
    options, rule = parse_options({"loss": "squared", "scale": "none"})
    encoder = DataEncoder(task=task, target_columns=tuple(names))
    return Model(network, parse_backend("float"), options, rule, encoder)
