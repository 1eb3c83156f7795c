"""A check that a model's two copies of its weights agree.

Inference reads the real-valued weights of `Model.network`, and resumed training reads the raw
weights in `Model.state`.
"""

import numpy as np

from neurosim.backends.sizing import Workload
from neurosim.common.errors import InputError
from neurosim.model.model import Model
from neurosim.network.unrolling import unroll_network


def check_state_matches_network(model: Model) -> None:
    """Raises `InputError` if restoring `model.state` would change a weight or a bias."""
    if not model.state:
        return
    network, backend = model.network, model.backend
    if model.options.sequence:
        unrolled = unroll_network(network)
        network, backend = unrolled.network, unrolled.adapt_backend(backend)
    for layer in model.rule.plan(network, learning=True).layers:
        matrices = [(item.name, "weight", item.weights, item.learns) for item in layer.incoming]
        matrices.append(
            (f"{layer.name}.bias", "bias", layer.spec.biases[None], layer.spec.learn_bias)
        )
        for name, role, values, learns in matrices:
            assert values is not None
            workload = Workload(((role, layer.name), ("weight_read", layer.name)), 1)
            processor = backend.kind.processor(backend, workload)
            weights = processor.weights(name, role, layer.name, values, learns)
            network_values = processor.learned(weights)
            processor.restore_state(model.state)
            if not np.array_equal(processor.learned(weights), network_values):
                raise InputError(
                    f'the model\'s weights and its training state disagree in "{name}", so it '
                    "would predict with one and resume from the other; to use edited weights, "
                    "empty the state, as in dataclasses.replace(model, state={})"
                )
