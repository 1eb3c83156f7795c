"""Backpropagation, for networks of any depth.

    error  = target - output                            in an output layer
    error  = sum of w * delta over outgoing connections in a hidden layer
    delta  = error * f'(potential)
    w     += rate * delta * x

x is a layer's input, w its weights, and f' the derivative of its transfer function. With
cross-entropy loss the output layer's derivative cancels, so its delta equals its error. The
straight-through estimator takes f' of step and sign as 1 where |potential| <= 1, and else as 0.

Rumelhart, Hinton and Williams (1986), "Learning representations by back-propagating errors".
"""

import math

from pydantic import Field

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Struct
from neurosim.backends.operations import (
    Sampler,
    add,
    add_weighted_back,
    drop_values,
    narrow,
    subtract,
    times_slope,
)
from neurosim.backends.structs import Signal
from neurosim.common.errors import InputError
from neurosim.network.layer import THRESHOLD_TRANSFERS
from neurosim.network.plan import Plan, PlannedLayer
from neurosim.neurons import LayerState, Net, forward, update_layer_weights
from neurosim.rules.base import LearningRateContext, Loss, Rule
from neurosim.runtime.compiled_network import CompiledNetwork


class DropoutState(Struct):
    """The network's inputs, each with its random stream."""

    inputs: list[Signal]
    samplers: list[Sampler]
    probability: float


def compute_delta(layer: LayerState) -> None:
    if layer.is_output:
        add(layer.error, layer.target, 1)
        add(layer.error, layer.output, -1)
    for connection in layer.outgoing:
        add_weighted_back(layer.error, connection.weights, connection.delta)
    narrow(layer.error)
    times_slope(layer.delta, layer.error, layer.output, layer.transfer_function)


def apply_backprop(net: Net, uses_cross_entropy: bool) -> None:
    forward(net)
    for layer in net.layers[::-1]:
        if layer.requires_gradient and layer.is_output and uses_cross_entropy:
            subtract(layer.delta, layer.target, layer.output)
        elif layer.requires_gradient:
            compute_delta(layer)
    for layer in net.layers:  # a separate loop, so that all deltas use the weights before the step
        update_layer_weights(layer, net.rate)


def apply_squared_error_backprop(net: Net) -> None:
    apply_backprop(net, False)


def apply_cross_entropy_backprop(net: Net) -> None:
    apply_backprop(net, True)


def apply_backprop_with_dropout(net: Net, state: DropoutState) -> None:
    for index in range(len(state.inputs)):
        drop_values(state.inputs[index], state.samplers[index], state.probability)
    apply_backprop(net, True)


class Backprop(Rule):
    """Mini-batch gradient descent on squared error or cross-entropy."""

    title = "backprop"
    trains_hidden_layers = True
    batch = 16

    straight_through: bool = Field(
        False, description="Train step and sign, with a derivative of 1 where |potential| <= 1."
    )
    input_dropout: float = Field(
        0.0, ge=0, lt=1, description="Probability that training sets a scaled input to 0."
    )

    def prepare(self, compiled: CompiledNetwork) -> Struct:
        names = list(compiled.plan.network.inputs)
        return DropoutState(
            inputs=[compiled.signals[name] for name in names],
            samplers=[compiled.processor.create_sampler(f"{name}.dropout") for name in names],
            probability=self.input_dropout,
        )

    def step(self, loss: Loss) -> Kernel:
        if self.input_dropout:
            return apply_backprop_with_dropout
        return apply_squared_error_backprop if loss == "squared" else apply_cross_entropy_backprop

    def default_rate(self, context: LearningRateContext) -> float:
        plan = context.plan
        is_sigmoidal = all(layer.spec.transfer in ("logistic", "softmax") for layer in plan.layers)
        rate = (0.5 if is_sigmoidal else 0.125) * min(math.sqrt(context.batch_size / self.batch), 1)
        for layer in plan.outputs:
            if layer.spec.transfer in ("linear", "relu", "ramp"):  # the LMS stability bound applies
                fan_in = sum(plan.network.get_size(item.source) for item in layer.incoming)
                input_power = fan_in / 4 if len(plan.layers) > 1 else context.get_input_power()
                rate = min(rate, 0.5 / (1 + input_power))
        return rate

    def check(self, plan: Plan, loss: Loss) -> None:
        if self.input_dropout and loss == "squared":
            raise InputError(
                "--input-dropout needs --loss cross-entropy: the remaining inputs are not "
                "rescaled, which would bias the outputs of a regression"
            )
        for layer in plan.layers:
            if layer.name not in plan.layers_requiring_gradient:
                continue
            if reason := _get_unsupported_reason(plan, layer, loss, self.straight_through):
                raise InputError(f'backprop cannot train layer "{layer.name}": {reason}')


def _get_unsupported_reason(
    plan: Plan, layer: PlannedLayer, loss: Loss, straight_through: bool
) -> str | None:
    """Returns why no gradient can be computed for `layer`, or None if one can."""
    transfer = layer.spec.transfer
    uses_cross_entropy = layer in plan.outputs and loss != "squared"
    if transfer in THRESHOLD_TRANSFERS and not straight_through:
        alternative = (
            "--rule perceptron"
            if len(plan.layers) == 1
            else "replace --hidden with --association N, which are frozen threshold units"
        )
        return (
            f"{transfer} has no slope (derivative); add --straight-through, use logistic or tanh, "
            f"or {alternative}"
        )
    if not layer.spec.is_standard:
        return f"it has {layer.spec.nonstandard_options[0]}, through which no gradient propagates"
    if layer.vetoes:
        return "a veto connection has no derivative"
    if transfer == "softmax" and not uses_cross_entropy:
        return "softmax is supported only in an output layer, with --loss cross-entropy"
    if uses_cross_entropy and transfer not in ("logistic", "softmax"):
        return f"cross-entropy needs a logistic or softmax output, not {transfer}"
    if uses_cross_entropy and any(item.source == layer.name for item in plan.iter_connections()):
        return "with cross-entropy loss, an output layer cannot feed another layer"
    return None
