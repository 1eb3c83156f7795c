"""ADALINE: least mean squares (LMS) on the potential, before any threshold.

    LMS          w += rate * (target - v) * x
    normalized   w += rate * (target - v) * x / |x|^2
    sign-error   w += rate * sign(target - v) * x

x is the input, w the weights, and v = w . x + bias the potential.

Widrow and Hoff (1960), "Adaptive switching circuits".
"""

from typing import Self

from pydantic import Field, model_validator

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Struct
from neurosim.backends.operations import add, add_squares, divide, signum, subtract
from neurosim.backends.structs import Signal
from neurosim.neurons import Net, forward, update_layer_weights
from neurosim.rules.base import LearningRateContext, Loss, Rule
from neurosim.runtime.compiled_network import CompiledNetwork


class NormalizedLmsState(Struct):
    input_power: Signal  # |x|^2 of each row, over the inputs whose weights are trainable


def apply_lms(net: Net) -> None:
    forward(net)
    for layer in net.outputs:
        if layer.requires_gradient:
            subtract(layer.delta, layer.target, layer.potential)
            update_layer_weights(layer, net.rate)


def apply_normalized_lms(net: Net, state: NormalizedLmsState) -> None:
    forward(net)
    for layer in net.outputs:
        if layer.requires_gradient:
            for connection in layer.incoming:
                if connection.learns:
                    add_squares(state.input_power, connection.source)
            if layer.learns_bias:
                add(state.input_power, layer.bias_input, 1)
            subtract(layer.error, layer.target, layer.potential)
            divide(layer.delta, layer.error, state.input_power)
            update_layer_weights(layer, net.rate)


def apply_sign_error_lms(net: Net) -> None:
    forward(net)
    for layer in net.outputs:
        if layer.requires_gradient:
            subtract(layer.error, layer.target, layer.potential)
            signum(layer.delta, layer.error)
            update_layer_weights(layer, net.rate)


class Adaline(Rule):
    """LMS, or its normalized or sign-error variant."""

    title = "ADALINE"
    class_transfer = "sign"
    loss_uses_potential = True

    normalised: bool = Field(False, description="Normalized LMS: divide each update by |x|^2.")
    sign_error: bool = Field(False, description="Sign-error LMS: use only the sign of the error.")

    @model_validator(mode="after")
    def _check_single_variant(self) -> Self:
        if self.normalised and self.sign_error:
            raise ValueError("choose one of --normalised and --sign-error")
        return self

    @property
    def uses_division(self) -> bool:
        return self.normalised

    def step(self, loss: Loss) -> Kernel:
        if self.normalised:
            return apply_normalized_lms
        return apply_sign_error_lms if self.sign_error else apply_lms

    def prepare(self, compiled: CompiledNetwork) -> Struct:
        return NormalizedLmsState(input_power=compiled.processor.create_row_sum())

    def default_rate(self, context: LearningRateContext) -> float:
        if self.normalised:
            return 0.1
        return (0.02 if self.sign_error else 0.1) / (1 + context.get_input_power())
