"""Supervised Hebbian learning: a neuron learns the inputs for which its target is 1.

w += rate * target * x
w += rate * target * (x - w)    with decay, which is Grossberg's instar rule
"""

from pydantic import Field

from neurosim.backends.operations import adjust, adjust_towards
from neurosim.neurons import Net, forward
from neurosim.rules import Rule


def update_weights(net: Net) -> None:
    forward(net)
    for layer in net.outputs:
        for connection in layer.incoming:
            if connection.learns:
                adjust(connection.weights, layer.target, connection.source, net.rate)


def update_weights_with_decay(net: Net) -> None:
    forward(net)
    for layer in net.outputs:
        for connection in layer.incoming:
            if connection.learns:
                adjust_towards(connection.weights, layer.target, connection.source, net.rate)


class Associator(Rule):
    title = "the associator"
    class_transfer = "softmax"

    decay: bool = Field(False, description="Decay the weights at the learning rate.")

    def step(self, loss):
        return update_weights_with_decay if self.decay else update_weights

    def default_rate(self, context):
        return 1 / 64
