"""Writing of a network's weights to the imperfect devices of a backend."""

from dataclasses import replace

from neurosim.backends.devices import Device
from neurosim.backends.pulses import has_write_faults, program_devices
from neurosim.backends.spec import Backend
from neurosim.common.errors import InputError
from neurosim.network.graph import Network
from neurosim.network.plan import plan_ticks

_TRAINING_ONLY_OPTIONS = ("decay", "decay_every")


def program_network(network: Network, backend: Backend, seed: int) -> Network:
    """Returns `network` with the weights and biases that the machine `seed` holds once written."""
    if not has_write_faults(backend):
        return network
    plan = plan_ticks(network, sparse_layers=network.layers)
    weights, biases, connections = {}, {}, list(network.connections)
    for layer in plan.layers:
        if backend.device.is_hardwired(layer.name):
            continue
        biases[layer.name] = program_devices(
            backend, f"{layer.name}.bias", "bias", layer.name, layer.spec.biases, seed
        )
        for dense in layer.incoming:
            if dense.weights is not None:
                weights[dense.name] = program_devices(
                    backend, dense.name, "weight", layer.name, dense.weights, seed
                )
        for sparse in layer.sparse_connections:
            if not sparse.veto:
                values = program_devices(
                    backend, sparse.name, "weight", layer.name, sparse.synapses.weights, seed
                )
                connections[sparse.file_index] = connections[sparse.file_index].model_copy(
                    update={"synapses": replace(sparse.synapses, weights=values)}
                )
    network = network.model_copy(update={"connections": tuple(connections)})
    return replace(plan, network=network).replace_parameters(weights, biases)


def reject_training_only_options(backend: Backend) -> None:
    """Raises `InputError` if `backend` sets a device option that cannot act in inference."""
    for name, value in backend.options:
        if name in _TRAINING_ONLY_OPTIONS and isinstance(backend.device, Device) and float(value):
            raise InputError(
                f'backend "{backend}": {name}={value} acts only during training, so it cannot '
                "affect this run: remove it"
            )
