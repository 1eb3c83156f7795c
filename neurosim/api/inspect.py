"""The `inspect` command."""

from neurosim.common.files import PathLike
from neurosim.model.inspection import Inspection
from neurosim.model.serialization import ModelLike, load_network_or_model
from neurosim.network.serialization import NetworkLike


def inspect(source: ModelLike | NetworkLike, *, plot: PathLike | None = None) -> Inspection:
    """Loads a model or a network, to examine its parameters.

    Args:
        source: A model or a network, or the path of one.
        plot: An image file to draw the network's diagram to.

    Returns:
        The network, the model if there is one, and the network for unscaled data.

    Raises:
        InputError: `source` is invalid, or `plot` cannot be written.
    """
    inspection = Inspection(*load_network_or_model(source))
    if plot is not None:
        from neurosim.reports.plots.network import plot_network

        plot_network(inspection.network, plot)
    return inspection
