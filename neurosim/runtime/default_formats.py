"""Fits the formats that a backend leaves at their default to a trained network."""

import logging

from neurosim.backends.spec import Backend
from neurosim.network.graph import Network
from neurosim.network.plan import plan_ticks
from neurosim.runtime.format_validation import iter_parameters

log = logging.getLogger("neurosim")


def fit_default_formats(backend: Backend, network: Network) -> Backend:
    """Trades fraction bits for range wherever a default format cannot hold a layer's parameters.

    Args:
        backend: The backend that the user asked for. Formats that it states are kept, and so is a
            backend whose devices limit the weights.
        network: The trained network.

    Returns:
        `backend`, with a `LAYER.weight` or `LAYER.bias` option for each format that was too small.
    """
    if not backend.is_integer or backend.device:
        return backend
    fitted = backend
    parameters = iter_parameters(plan_ticks(network, sparse_layers=network.layers))
    # A bias without a format has that of the weights, so those come first.
    for _, role, layer, values in sorted(parameters, key=lambda item: item[1] == "bias"):
        if not backend.has_format(role, layer) and values.size:
            encoding = fitted.encoding(role, layer)
            margin = encoding.format.step * (encoding.overflow == "saturate_symmetric")
            covering = encoding.format.fit_range(float(values.min()) - margin, float(values.max()))
            if covering != encoding.format:
                fitted = fitted.with_options({f"{layer}.{role}": covering})
    if fitted != backend:
        log.info(
            f"The default format cannot hold every weight and bias, so the backend is {fitted}"
        )
    return fitted
