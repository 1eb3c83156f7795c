"""A restricted Boltzmann machine (RBM), trained by contrastive divergence (CD-k).

    w += rate * (p * v - p' * v')

v is the data, v' the visible state after k Gibbs steps, and p and p' the hidden probabilities
given each. The visible and hidden layers are sampled alternately, through the same weights w.

Hinton (2002), "Training products of experts by minimizing contrastive divergence".
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Struct
from neurosim.backends.operations import (
    add_weighted_back,
    adjust,
    adjust_by_contrast,
    copy,
    subtract,
)
from neurosim.backends.structs import Signal
from neurosim.common.array_fields import FloatArray
from neurosim.network.graph import Connection, Network
from neurosim.network.plan import Plan
from neurosim.network.serialization import load_network
from neurosim.neurons import LayerState, Net, add_to_loss, fire_layer
from neurosim.preprocessing.scaling import Scaling
from neurosim.rules.base import LearningRateContext, Loss, NetworkRequirements
from neurosim.rules.data_defaults import fit_min_max_scaling
from neurosim.rules.unsupervised import EvaluationSample, Measures, UnitCount, Unsupervised
from neurosim.runtime.compiled_network import CompiledNetwork

_MAX_DEFAULT_UNIT_COUNT = 64
_MAX_PARTITION_TERM_COUNT = 2**23  # above this, the exact log-likelihood is not reported


class GibbsChainState(Struct):
    hidden: LayerState
    visible: LayerState
    positive_v: Signal  # v and p of the positive phase, which the chain would overwrite
    positive_p: Signal
    step_count: int


def apply_contrastive_divergence(net: Net, chain: GibbsChainState) -> None:
    hidden, visible = chain.hidden, chain.visible
    weights, v, p = hidden.incoming[0].weights, hidden.incoming[0].source, hidden.probability
    hidden.sampler.draw_index = 0
    fire_layer(hidden)
    copy(chain.positive_v, v)
    copy(chain.positive_p, p)
    for step in range(chain.step_count):
        visible.sampler.draw_index, hidden.sampler.draw_index = step, step + 1
        add_weighted_back(visible.potential, weights, hidden.output)
        fire_layer(visible)
        copy(v, visible.output)
        fire_layer(hidden)
    adjust_by_contrast(weights, chain.positive_p, chain.positive_v, p, v, net.rate)
    subtract(hidden.delta, chain.positive_p, p)
    subtract(visible.delta, chain.positive_v, v)
    adjust(hidden.bias, hidden.bias_input, hidden.delta, net.rate)
    adjust(visible.bias, visible.bias_input, visible.delta, net.rate)
    add_to_loss(net, visible.delta)


class Boltzmann(Unsupervised):
    """An RBM with stochastic logistic layers named `hidden` and `visible`."""

    title = "a Boltzmann machine"
    batch = 10
    refuses = (*Unsupervised.refuses, "network")
    prediction_label = None
    picture = "features"

    units: UnitCount = None
    gibbs_steps: int = Field(5, ge=1, le=1000, description="Gibbs steps per update: k in CD-k.")

    def step(self, loss: Loss) -> Kernel:
        return apply_contrastive_divergence

    def prepare(self, compiled: CompiledNetwork) -> Struct:
        hidden, visible = compiled.layers["hidden"], compiled.layers["visible"]
        create_signal = compiled.processor.create_signal
        return GibbsChainState(
            hidden=hidden,
            visible=visible,
            positive_v=create_signal("x.data", "input", "x", visible.output.width),
            positive_p=create_signal("hidden.evoked", "activation", "hidden", hidden.output.width),
            step_count=self.gibbs_steps,
        )

    @property
    def pass_count(self) -> int:
        return 2 * self.gibbs_steps + 1

    def default_rate(self, context: LearningRateContext) -> float:
        return min(0.1, 2 / math.sqrt(context.plan.network.get_size("x")))

    def scaling(self, values: NDArray[Any], row_indices: NDArray[Any]) -> Scaling:
        return fit_min_max_scaling(values, row_indices, 0)

    def network(self, requirements: NetworkRequirements) -> Network:
        input_count = requirements.input_count
        hidden_size = self.units or min(input_count, _MAX_DEFAULT_UNIT_COUNT)
        layer_options = {"transfer": "logistic", "stochastic": True}
        return load_network(
            {
                "inputs": {"x": input_count},
                "layers": {
                    "hidden": layer_options | {"size": hidden_size},
                    "visible": layer_options | {"size": input_count},
                },
                "connections": [{"from": "x", "to": "hidden", "delay": 0}],
                "outputs": ["visible"],
            }
        )

    def check(self, plan: Plan, loss: Loss) -> None:
        """Does nothing, because `self.plan` has validated the topology."""

    def whole(self, network: Network) -> Network:
        """Closes the loop with frozen copies of the weights, so that `simulate` runs the chain."""
        trained = network.connections[0]
        weights = trained.weights
        assert weights is not None
        to_visible = Connection(source="hidden", target="visible", weights=weights.T, delay=0)
        to_hidden = Connection(source="visible", target="hidden", weights=weights, delay=1)
        frozen = [item.model_copy(update={"learn": False}) for item in (to_visible, to_hidden)]
        return network.model_copy(update={"connections": (trained, *frozen)})

    def plan(self, network: Network, *, learning: bool) -> Plan:
        self.check_topology(network)
        connections = network.connections[: 1 if learning else 2]
        subnetwork = network.model_copy(update={"connections": connections})
        return super().plan(subnetwork, learning=learning)

    def measure(self, sample: EvaluationSample) -> tuple[float, Measures]:
        matches = (sample.outputs >= 0.5) == (sample.inputs >= 0.5)
        measures = {
            "bits_rebuilt": float(matches.mean()),
            "rows_rebuilt": float(matches.all(axis=1).mean()),
        }
        is_binary = np.isin(sample.inputs.round(9), (0, 1)).all()
        term_count = max(sample.weights.shape) << min(sample.weights.shape)
        if is_binary and term_count <= _MAX_PARTITION_TERM_COUNT:
            measures["log_likelihood"] = float(_compute_log_likelihoods(sample).mean())
        return float(np.sum((sample.outputs - sample.inputs) ** 2)) / 2 / len(matches), measures


def _compute_log_likelihoods(sample: EvaluationSample) -> FloatArray:
    """Returns each row's exact log-likelihood, by enumerating the smaller layer's states."""
    visible_biases = sample.network.layers["visible"].biases
    hidden_biases = sample.network.layers["hidden"].biases
    visible_parameters = sample.weights, visible_biases, hidden_biases
    hidden_parameters = sample.weights.T, hidden_biases, visible_biases
    size = min(len(visible_biases), len(hidden_biases))
    parameters = visible_parameters if size == len(visible_biases) else hidden_parameters
    states = ((np.arange(2**size)[:, None] >> np.arange(size)) & 1).astype(float)
    log_partition = float(np.logaddexp.reduce(_compute_negative_free_energy(states, *parameters)))
    return _compute_negative_free_energy(sample.inputs, *visible_parameters) - log_partition


def _compute_negative_free_energy(
    states: FloatArray, weights: FloatArray, biases: FloatArray, other_biases: FloatArray
) -> FloatArray:
    """Returns the unnormalized log-probabilities of one layer's `states`, the other summed out."""
    softplus = np.logaddexp(0, states @ weights.T + other_biases)
    return np.asarray(states @ biases + softplus.sum(axis=1))
