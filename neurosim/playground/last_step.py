"""One neuron's signals and weight updates in the last training step, as the engine holds them."""

from typing import Any

import numpy as np

from neurosim.api.playground import SteppedRun
from neurosim.playground.encoding import Reply

_MAX_INPUT_COUNT = 8


def describe_last_step(run: SteppedRun, layer_name: str, neuron_index: int) -> Reply | None:
    """Describes the last row of the last batch. Returns None if that neuron has not run.

    Each number is {"value", "code"}, where the code is its raw integer, or None on float.
    """
    network = run.driver.compiled_network
    processor, state = network.processor, network.layers.get(layer_name)
    layer = next((each for each in network.plan.layers if each.name == layer_name), None)
    if not (run.previous_weights and state and layer and 0 <= neuron_index < layer.spec.size):
        return None

    def describe_number(value: Any, signal: Any) -> Reply:
        code = round(value / signal.format.step) if run.backend.is_integer else None
        return {"value": value, "code": code}

    def describe_update(name: str, index: tuple[int, int]) -> Reply:
        weights = processor.entries[name].signal
        after = processor.read(weights)[index]
        before = run.previous_weights[name][index] if name in run.previous_weights else after
        values = {"before": before, "change": after - before, "after": after}
        return {key: describe_number(value, weights) for key, value in values.items()}

    terms, input_count = [], 0
    for connection in layer.incoming:
        source = network.signals[connection.source]
        inputs = processor.read(source)[-1]
        input_count += len(inputs)
        for index in sorted(np.argsort(-np.abs(inputs), kind="stable")[:_MAX_INPUT_COUNT]):
            term = {"name": f"{connection.source}[{index}]"}
            number = {"input": describe_number(inputs[index], source)}
            terms.append(term | number | describe_update(connection.name, (neuron_index, index)))
    signals = {"potential": state.potential, "output": state.output}
    if run.setup.initial_model.rule.supervised:
        signals |= {"target": state.target} if state.is_output else {}
        signals |= {"delta": state.delta} if state.requires_gradient else {}
    cursor = run.driver.runner.loop.cursor
    row_index = int(cursor.row_indices.reshape(-1)[cursor.position - 1])
    return {
        "row": row_index + 1,
        "point": run.setup.train.data.inputs[row_index, :2],
        "batchRowCount": network.context.row_count,
        "omittedInputCount": input_count - len(terms),
        "terms": [
            *terms,
            {"name": "bias"} | describe_update(f"{layer_name}.bias", (0, neuron_index)),
        ],
        "signals": {
            name: describe_number(processor.read(signal)[-1, neuron_index], signal)
            for name, signal in signals.items()
        },
    }
