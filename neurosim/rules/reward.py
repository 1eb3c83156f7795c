"""Associative reward-penalty (A_R-P): stochastic neurons learn from one global scalar reward.

    correct output     w += rate * (y - p) * x
    incorrect output   w += rate * penalty * (1 - y - p) * x

x is the input and w the weights. The output y is 1 with probability p, else 0. Only the fraction
`feedback` of the rows gets a reward or a penalty, and the other rows cause no update.

Barto and Anandan (1985), "Pattern-recognizing stochastic learning automata".
"""

from itertools import pairwise

from pydantic import Field

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Struct
from neurosim.backends.operations import (
    ConstantSignal,
    Sampler,
    add_product,
    draw_uniform,
    narrow,
    publish,
)
from neurosim.common.errors import InputError
from neurosim.network.graph import Network
from neurosim.network.plan import Plan
from neurosim.network.serialization import load_network
from neurosim.neurons import LayerState, Net, forward, update_layer_weights
from neurosim.rules.base import LearningRateContext, Loss, NetworkRequirements, Rule
from neurosim.runtime.compiled_network import CompiledNetwork


class Actor(Struct):
    """A trainable stochastic layer."""

    layer: LayerState
    pseudo_target: ConstantSignal  # y after a reward, and its complement after a penalty


class Critic(Struct):
    """The environment. It compares outputs with the targets, which no actor reads."""

    actors: list[Actor]
    update_scale: ConstantSignal  # per row: 1 for a reward, `penalty`, or 0 without feedback
    sampler: Sampler
    feedback_probability: float
    penalty: float


def apply_reward_penalty(net: Net, critic: Critic) -> None:
    forward(net)
    for row in range(net.context.row_count):
        is_correct = _is_output_correct(net, row)
        has_feedback = draw_uniform(critic.sampler, row, 0) < critic.feedback_probability
        scale = 1.0 if is_correct else critic.penalty
        critic.update_scale.real_values[row] = scale if has_feedback else 0.0
        for actor in critic.actors:
            _set_pseudo_target(actor, row, is_correct)
    publish(critic.update_scale)
    for actor in critic.actors:
        layer = actor.layer
        publish(actor.pseudo_target)
        add_product(layer.delta, critic.update_scale, actor.pseudo_target, 1)
        add_product(layer.delta, critic.update_scale, layer.probability, -1)
        narrow(layer.delta)
        update_layer_weights(layer, net.rate)


def _is_output_correct(net: Net, row: int) -> bool:
    is_correct = True
    for layer in net.outputs:
        y, target = layer.output, layer.target
        for index in range(row * y.stride, row * y.stride + y.width):
            is_correct &= (y.values[index] > 0) == (target.values[index] > 0)
    return is_correct


def _set_pseudo_target(actor: Actor, row: int, is_correct: bool) -> None:
    """In a softmax layer, a penalty's target is uniform over the neurons that did not fire."""
    y = actor.layer.output
    is_distributed = actor.layer.sampler.categorical and not is_correct
    on_value = 1.0 / max(y.width - 1, 1) if is_distributed else 1.0
    for neuron in range(y.width):
        has_fired = y.values[row * y.stride + neuron] > 0
        value = on_value if has_fired == is_correct else 0.0
        actor.pseudo_target.real_values[row * y.width + neuron] = value


class Reward(Rule):
    """A_R-P for classification, with optional stochastic hidden layers."""

    title = "reward and penalty"
    refuses = ("loss", "sequence")
    shaped_by = ("hidden",)

    feedback: float = Field(
        0.25, ge=0, le=1, description="Fraction of rows that get a reward or a penalty."
    )
    penalty: float = Field(
        0.125, ge=0, le=1, description="Size of a penalty's update, relative to a reward's."
    )

    def step(self, loss: Loss) -> Kernel:
        return apply_reward_penalty

    def prepare(self, compiled: CompiledNetwork) -> Struct:
        create_signal = compiled.processor.create_constant_signal
        output_name = compiled.plan.outputs[0].name
        actors = [
            Actor(
                layer=layer,
                pseudo_target=create_signal(f"{name}.aim", "activation", name, layer.output.width),
            )
            for name, layer in compiled.layers.items()
            if layer.requires_gradient and layer.stochastic
        ]
        return Critic(
            actors=actors,
            update_scale=create_signal(f"{output_name}.strength", "error", output_name, 1),
            sampler=compiled.processor.create_sampler("feedback"),
            feedback_probability=self.feedback,
            penalty=self.penalty,
        )

    def default_rate(self, context: LearningRateContext) -> float:
        has_hidden_layers = len(context.plan.layers) > 1
        return 0.0625 if has_hidden_layers else min(0.125, 1 / (1 + context.get_input_power()))

    def network(self, requirements: NetworkRequirements) -> Network:
        task, hidden_sizes = requirements.task, requirements.hidden_sizes
        if task.kind != "classify":
            raise InputError(f"{self.title} learns classes, but the task is regression")
        names = [f"hidden{index + 1}" for index in range(len(hidden_sizes))]
        names = ["hidden"] if len(names) == 1 else names
        layers = {
            name: {"size": size, "transfer": "logistic", "stochastic": True}
            for name, size in zip([*names, "y"], [*hidden_sizes, task.neurons], strict=True)
        }
        if task.is_one_hot:
            layers["y"]["transfer"] = "softmax"
        connections = [
            {"from": source, "to": target, "delay": 0}
            for source, target in pairwise(["x", *layers])
        ]
        inputs = {"x": requirements.input_count}
        return load_network({"inputs": inputs, "layers": layers, "connections": connections})

    def check(self, plan: Plan, loss: Loss) -> None:
        for layer in plan.layers:
            is_supported = layer.spec.nonstandard_options == ["stochastic = true"]
            if (layer.learns or layer in plan.outputs) and not is_supported:
                raise InputError(
                    f'{self.title} cannot train layer "{layer.name}": it needs a weighted sum, '
                    "logistic or softmax, and stochastic = true"
                )
