"""The perceptron rule, and the delta rule, which is the same update on a continuous output.

    corrective   w += rate * (target - output) * x
    forced       w += rate * (target - mean target) * x, whether or not the output is correct
    gamma        either one with x - mean(x) for x, which conserves the sum of a neuron's weights

x is the input and w the weights.

Rosenblatt (1962), "Principles of Neurodynamics".
"""

import math
from typing import Any, Literal

from pydantic import Field

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Struct, get_layout
from neurosim.backends.operations import (
    add,
    add_row_sums,
    clear_row_sums,
    narrow,
    subtract,
    subtract_mean,
)
from neurosim.backends.structs import Signal
from neurosim.network.plan import PlannedLayer
from neurosim.neurons import LayerState, Net, forward, update_layer_weights
from neurosim.rules.base import LearningRateContext, Loss, Rule
from neurosim.runtime.compiled_network import CompiledNetwork


class CenteredInput(Struct):
    source: Signal
    signal: Signal  # source, minus the mean of all the layer's inputs with trainable weights


class ResponseLayerState(Struct):
    """The reinforcement state of one output layer."""

    layer: LayerState  # with gamma, a copy whose connections read the centered inputs
    baseline: Signal  # the output, or the mean target in forced training
    centered_inputs: list[CenteredInput]  # empty with alpha
    input_sum: Signal
    input_count: int


class PerceptronState(Struct):
    responses: list[ResponseLayerState]


def apply_error_correction(net: Net) -> None:
    forward(net)
    for layer in net.outputs:
        if layer.requires_gradient:
            subtract(layer.delta, layer.target, layer.output)
            update_layer_weights(layer, net.rate)


def apply_reinforcement(net: Net, state: PerceptronState) -> None:
    """The step for forced training, gamma reinforcement, or both."""
    forward(net)
    for response in state.responses:
        subtract(response.layer.delta, response.layer.target, response.baseline)
        _center_inputs(response)
        update_layer_weights(response.layer, net.rate)


def _center_inputs(response: ResponseLayerState) -> None:
    for centered in response.centered_inputs:
        add_row_sums(response.input_sum, centered.source)
    for centered in response.centered_inputs:
        add(centered.signal, centered.source, 1)
        subtract_mean(centered.signal, response.input_sum, response.input_count)
        narrow(centered.signal)
    clear_row_sums(response.input_sum)


class Perceptron(Rule):
    """The perceptron rule, with Rosenblatt's reinforcement systems and training procedures."""

    title = "the perceptron rule"
    class_transfer = "step"
    regression_transfer = "step"
    stops_at_zero_loss = True

    reinforcement: Literal["alpha", "gamma"] = Field(
        "alpha", description="alpha updates active inputs' weights; gamma conserves the weight sum."
    )
    training: Literal["corrective", "forced"] = Field(
        "corrective", description="corrective updates after errors only; forced after every row."
    )

    def step(self, loss: Loss) -> Kernel:
        is_standard = self.reinforcement == "alpha" and self.training == "corrective"
        return apply_error_correction if is_standard else apply_reinforcement

    def prepare(self, compiled: CompiledNetwork) -> Struct:
        responses = [
            self._create_response_state(compiled, layer)
            for layer in compiled.plan.outputs
            if compiled.layers[layer.name].requires_gradient
        ]
        return PerceptronState(responses=responses)

    @property
    def usual_epochs(self) -> int | None:
        return 1 if self.training == "forced" else None  # more epochs would only scale the weights

    def default_rate(self, context: LearningRateContext) -> float:
        rate = 0.125  # the learning rate only scales the weights, and 1 would saturate them
        if self.training == "forced":  # the weights grow with every row, and should end within +-4
            rate = min(max(16 / max(context.presentation_count, 1), 2**-9), rate)
        if len(context.plan.layers) > len(context.plan.outputs):  # Rosenblatt's association units
            return min(rate, 0.1)
        return math.ldexp(0.5, math.frexp(rate)[1])  # a power of two, so float sums are exact

    def _create_response_state(
        self, compiled: CompiledNetwork, layer: PlannedLayer
    ) -> ResponseLayerState:
        state = compiled.layers[layer.name]
        is_forced = self.training == "forced"
        response = ResponseLayerState(
            layer=state,
            baseline=_create_mean_target(compiled, layer) if is_forced else state.output,
            centered_inputs=[],
            input_sum=compiled.processor.create_row_sum(),
        )
        if self.reinforcement == "gamma":
            _connect_centered_inputs(response, compiled, layer)
        return response


def _create_mean_target(compiled: CompiledNetwork, layer: PlannedLayer) -> Signal:
    """Creates a neuron's mean target for balanced classes, so that its deltas average to 0."""
    assert compiled.requirements is not None
    off_target = -1 if layer.spec.transfer in ("sign", "bipolar", "tanh") else 0
    name = f"{layer.name}.chance"
    signal = compiled.processor.create_target(name, layer.name, 1)
    mean_target = off_target + (1 - off_target) / max(compiled.requirements.class_count, 2)
    signal.values[:, 0] = compiled.processor.quantize_constants(name, mean_target)
    return signal


def _connect_centered_inputs(
    response: ResponseLayerState, compiled: CompiledNetwork, layer: PlannedLayer
) -> None:
    """Makes the weight updates of `response` use x - mean(x). The forward pass still uses x."""
    centered_inputs, connections = [], []
    for planned in layer.incoming:
        connection = compiled.connections[planned.name]
        if connection.learns:
            name, width = f"{planned.name}.centred", connection.source.width
            signal = compiled.processor.create_signal(name, "potential", layer.name, width)
            centered_inputs.append(CenteredInput(source=connection.source, signal=signal))
            connections.append(_replace_fields(connection, source=signal))
            response.input_count += width
    response.centered_inputs = centered_inputs
    response.layer = _replace_fields(response.layer, incoming=connections)


def _replace_fields[S: Struct](struct: S, **changes: Any) -> S:
    """Returns a shallow copy of `struct` with `changes` applied."""
    fields = {name: getattr(struct, name) for name in get_layout(type(struct))} | changes
    return type(struct)(**{name: value for name, value in fields.items() if value is not None})


class Delta(Rule):
    """The delta rule: w += rate * (target - output) * x, without the output's derivative."""

    title = "the delta rule"

    def step(self, loss: Loss) -> Kernel:
        return apply_error_correction

    def default_rate(self, context: LearningRateContext) -> float:
        is_logistic = all(layer.spec.transfer == "logistic" for layer in context.plan.outputs)
        return (0.4 if is_logistic else 0.1) / (1 + context.get_input_power())
