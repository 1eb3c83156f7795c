"""Conversions between weight registers and the narrower values that `weight_read` gives."""

from collections.abc import Callable
from dataclasses import replace

from neurosim.backends.processor import Processor
from neurosim.backends.sizing import Workload
from neurosim.backends.spec import Backend
from neurosim.backends.structs import Weights
from neurosim.common.array_fields import FloatArray
from neurosim.model.model import Model
from neurosim.network.graph import Network
from neurosim.network.plan import plan_ticks
from neurosim.network.unrolling import unroll_network


def apply_weight_read(network: Network, backend: Backend) -> Network:
    """Returns `network` with the weights that a model trained on `backend` shows."""
    return _map_weights(network, backend, lambda processor, weights: processor.learned(weights))


def fold_weight_read(network: Network, backend: Backend) -> tuple[Network, Backend]:
    """Returns a network and a backend with the same inference, but without weight registers.

    Each `weight_read` format becomes the `weight` format of its layer.
    """
    layer_names = _list_read_layers(network, backend)
    if not layer_names:
        return network, backend
    options = {
        key: value
        for key, value in backend.options
        if not key.rpartition(".")[2].startswith("weight_read")
    }
    folded = Backend(backend.name, tuple(options.items()))
    for name in layer_names:
        read, bias = backend.encoding("weight_read", name), backend.encoding("bias", name)
        changes: dict[str, object] = {"weight": read.format, "bias": bias.format}
        if folded.encoding("weight", name).overflow == "saturate_symmetric":
            changes |= {"weight_overflow": "saturate", "bias_overflow": bias.overflow}
        folded = folded.with_options({f"{name}.{key}": value for key, value in changes.items()})
    return _map_weights(network, backend, Processor.read), folded


def restore_weight_registers(model: Model) -> Model:
    """Returns `model` with the registers of its state in `network`, as training needs them."""
    if not model.state or not _list_read_layers(model.network, model.backend):
        return model
    unrolled = unroll_network(model.network) if model.options.sequence else None
    plan = model.rule.plan(unrolled.network if unrolled else model.network, learning=True)
    weights = {
        connection.name: codes * model.backend.encoding("weight", connection.target).format.step
        for connection in plan.iter_connections()
        if (codes := model.state.get(f"{connection.name}/weights")) is not None
    }
    network = plan.replace_parameters(weights, {})
    return replace(
        model, network=unrolled.restore_network(network) if unrolled else model.rule.whole(network)
    )


def _list_read_layers(network: Network, backend: Backend) -> list[str]:
    return [name for name in network.layers if backend.has_signal("weight_read", name)]


def _map_weights(
    network: Network, backend: Backend, read_values: Callable[[Processor, Weights], FloatArray]
) -> Network:
    """Loads each matrix that has a `weight_read` format, and replaces it by `read_values`."""
    layer_names = _list_read_layers(network, backend)
    if not layer_names:
        return network
    plan, matrices = plan_ticks(network), {}
    for connection in plan.iter_connections():
        name, layer = connection.name, connection.target
        if layer in layer_names and not connection.veto and connection.weights is not None:
            workload = Workload((("weight", layer), ("weight_read", layer)), 1)
            processor = backend.kind.processor(backend, workload)
            weights = processor.weights(name, "weight", layer, connection.weights, False)
            matrices[name] = read_values(processor, weights)
    return plan.replace_parameters(matrices, {})
