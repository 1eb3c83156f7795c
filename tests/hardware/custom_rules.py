"""Rules from outside the package, which exercise what no built-in rule does."""

import numpy as np

from neurosim.backends.compiler.structs import Struct
from neurosim.backends.operations import (
    add,
    add_product,
    add_weighted,
    adjust,
    adjust_by_contrast,
    adjust_mutually,
    adjust_towards,
    copy,
    narrow,
    subtract,
)
from neurosim.backends.structs import Signal, Weights
from neurosim.neurons import Net, forward
from neurosim.rules import Rule


def make_rule(step, prepare=lambda compiled: Struct()):
    """Returns a rule class with the kernel `step`."""

    class CustomRule(Rule):
        title = "the custom rule"

        def step(self, loss):
            return step

        def prepare(self, compiled):
            return prepare(compiled)

        def default_rate(self, context):
            return 1 / 16

    return CustomRule


class TraceState(Struct):
    previous_input: Signal
    previous_output: Signal
    lateral: Weights
    mean_output: Weights


def prepare_trace_state(compiled):
    processor, layer = compiled.processor, compiled.layers["y"]
    size, input_count = layer.output.width, layer.incoming[0].source.width
    return TraceState(
        previous_input=processor.create_signal("y.int", "potential", "y", input_count),
        previous_output=processor.create_signal("y.sum", "activation", "y", size),
        lateral=processor.weights("y.lateral", "weight", "y", np.zeros((size, size)), True),
        mean_output=processor.weights("y.mean", "bias", "y", np.zeros((1, size)), True),
    )


def apply_every_feature(net: Net, state: TraceState) -> None:
    """Has state between steps, weights of its own, and reads and updates in unusual orders."""
    forward(net)
    layer = net.outputs[0]
    weights, x = layer.incoming[0].weights, layer.incoming[0].source
    add_weighted(layer.error, state.lateral, layer.output)  # read before the update below
    adjust_mutually(state.lateral, layer.output, net.rate)
    add_product(layer.error, layer.output, state.previous_output, -1)
    add_product(layer.error, layer.target, state.mean_output, 1)
    narrow(layer.error)
    subtract(layer.delta, layer.target, layer.output)
    adjust_by_contrast(weights, layer.delta, x, layer.error, state.previous_input, net.rate)
    add(layer.delta, layer.error, 1)  # a second value of delta, from the updated weights
    add_weighted(layer.delta, weights, x)
    narrow(layer.delta)
    adjust(weights, layer.delta, state.previous_input, net.rate)
    adjust_towards(state.mean_output, layer.bias_input, layer.output, net.rate)
    copy(state.previous_input, x)
    copy(state.previous_output, layer.output)


def branch_on_data(net: Net) -> None:
    forward(net)
    layer = net.outputs[0]
    if layer.output.values[0] > 0:
        adjust(layer.incoming[0].weights, layer.target, layer.incoming[0].source, net.rate)


def branch_on_step_index(net: Net) -> None:
    forward(net)
    layer = net.outputs[0]
    if net.context.step_index % 2:
        adjust(layer.incoming[0].weights, layer.target, layer.incoming[0].source, net.rate)


def assign_rate(net: Net) -> None:
    net.rate.value = 0.5
    forward(net)


def update_before_forward(net: Net) -> None:
    layer = net.outputs[0]
    adjust(layer.incoming[0].weights, layer.target, layer.incoming[0].source, net.rate)
    forward(net)


def keep_sums(net: Net) -> None:
    forward(net)
    add(net.outputs[0].error, net.outputs[0].output, 1)


def update_nothing(net: Net) -> None:
    forward(net)
