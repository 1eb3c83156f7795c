"""The record of one training step that `train --trace` prints."""

from typing import Any

from neurosim.preprocessing.splitting import RowIndices
from neurosim.runtime.compiled_network import CompiledNetwork


def read_step_trace(
    network: CompiledNetwork, rows: RowIndices, *, is_supervised: bool
) -> dict[str, Any]:
    """Returns the signals of the last step, which ran on `rows`, and the updated parameters."""
    read_values = network.processor.read
    layers = {}
    for layer in network.plan.layers:
        state = network.layers[layer.name]
        signals = {"potential": state.potential, "output": state.output}
        if is_supervised and state.is_output:
            signals["target"] = state.target
        if is_supervised and state.requires_gradient:
            signals["error"] = state.delta
        layers[layer.name] = {
            **{name: read_values(signal).tolist() for name, signal in signals.items()},
            "weights": {
                incoming.source: read_values(network.connections[incoming.name].weights).tolist()
                for incoming in layer.incoming
            },
            "bias": read_values(state.bias)[0].tolist(),
        }
    inputs = {
        name: read_values(network.signals[name]).tolist() for name in network.plan.network.inputs
    }
    return {"rows": (rows + 1).tolist(), "inputs": inputs, "layers": layers}
