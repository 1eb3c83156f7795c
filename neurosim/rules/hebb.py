"""Hebbian learning with Oja's normalization, which finds the first principal component.

    y  = w . x
    w += rate * y * (x - y * w)

x is the input, w the weights and y the output. Each further unit trains on the residual that the
preceding units leave of x, which is Sanger's rule.

Oja (1982), "Simplified neuron model as a principal component analyzer".
Sanger (1989), "Optimal unsupervised learning in a single-layer linear feedforward neural network".
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Struct
from neurosim.backends.operations import (
    Schedule,
    add,
    add_weighted_back,
    adjust,
    anneal_rate,
    narrow,
    negate,
)
from neurosim.backends.structs import Signal
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.network.graph import Network
from neurosim.network.plan import Plan, plan_patterns
from neurosim.neurons import Net, add_to_loss, forward
from neurosim.preprocessing.scaling import Scaling
from neurosim.rules.base import LearningRateContext, Loss, NetworkRequirements
from neurosim.rules.data_defaults import fit_centered_scaling
from neurosim.rules.schedule import AnnealedRule
from neurosim.rules.unsupervised import EvaluationSample, Measures, UnitCount
from neurosim.runtime.compiled_network import CompiledNetwork

_MAX_UNIT_COUNT = 256


class HebbState(Struct):
    rate_schedule: Schedule
    residuals: list[Signal]  # x, then its residual after each layer


def apply_oja(net: Net, state: HebbState) -> None:
    anneal_rate(net.rate, state.rate_schedule, net.context)
    forward(net)
    for index, layer in enumerate(net.outputs):
        weights, residual = layer.incoming[0].weights, state.residuals[index + 1]
        add_weighted_back(residual, weights, layer.output)
        negate(residual)
        add(residual, state.residuals[index], 1)
        narrow(residual)
        adjust(weights, layer.output, residual, net.rate)
    add_to_loss(net, state.residuals[-1])


class Hebb(AnnealedRule):
    """Oja's rule, or Sanger's rule with one single-neuron layer per component."""

    title = "Hebb's rule"
    default_cooling = 4.0  # with a larger factor, most updates round to 0 in s16/12
    prediction_label = "component"
    picture = "components"

    units: UnitCount = None

    def step(self, loss: Loss) -> Kernel:
        return apply_oja

    def prepare(self, compiled: CompiledNetwork) -> Struct:
        network = compiled.plan.network
        (x,) = (compiled.signals[name] for name in network.inputs)
        residuals = [
            compiled.processor.create_signal(f"{name}.residual", "error", name, x.width)
            for name in network.output_layers
        ]
        rate_schedule = self.create_rate_schedule(compiled, 20_000)
        return HebbState(rate_schedule=rate_schedule, residuals=[x, *residuals])

    def default_rate(self, context: LearningRateContext) -> float:
        return 0.05 / (context.get_input_power() or 1.0)

    def scaling(self, values: NDArray[Any], row_indices: NDArray[Any]) -> Scaling:
        return fit_centered_scaling(values, row_indices)

    def network(self, requirements: NetworkRequirements) -> Network:
        unit_count = self.units or 1
        max_unit_count = min(requirements.input_count, _MAX_UNIT_COUNT)
        if unit_count > max_unit_count:
            limit = format_count(max_unit_count, "component")
            raise InputError(f"--units is {unit_count}, but at most {limit} can be computed")
        names = [f"y{index + 1}" for index in range(unit_count)] if unit_count > 1 else ["y"]
        return self.build_parallel_layers(requirements.input_count, dict.fromkeys(names, 1))

    def check(self, plan: Plan, loss: Loss) -> None:
        self.check_parallel_layers(plan)

    def measure(self, sample: EvaluationSample) -> tuple[float, Measures]:
        weights = get_components(sample.network)
        centered = sample.inputs - sample.inputs.mean(axis=0)
        residual_sum_of_squares = float(np.sum((sample.inputs - sample.outputs @ weights) ** 2))
        norm = float(np.linalg.norm(weights[0]))
        return residual_sum_of_squares / 2 / len(centered), {
            "cosine": abs(float(weights[0] @ compute_first_component(centered))) / (norm or 1.0),
            "explained": 1 - residual_sum_of_squares / (float(np.sum(centered**2)) or 1.0),
            "length": norm,
        }


def get_components(network: Network) -> NDArray[Any]:
    """Returns the weights of `network`, one row per output neuron."""
    matrices: Any = [layer.incoming[0].weights for layer in plan_patterns(network).outputs]
    return np.vstack(matrices)


def compute_first_component(centered: NDArray[Any]) -> NDArray[Any]:
    """Returns the first principal component of the zero-mean rows `centered`, as a unit vector."""
    if len(centered) < centered.shape[1]:
        return np.asarray(np.linalg.svd(centered, full_matrices=False).Vh[0])
    return np.asarray(np.linalg.eigh(centered.T @ centered).eigenvectors[:, -1])
