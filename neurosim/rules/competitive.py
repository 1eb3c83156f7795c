"""Competitive learning (online k-means): the neuron nearest to the input moves towards it.

    w += rate * y * (x - w)

x is the input and w a neuron's weights. y is 1 for the neuron with the least |x - w|, else 0.

Rumelhart and Zipser (1985), "Feature discovery by competitive learning".
"""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Struct
from neurosim.backends.operations import Schedule, WinnerState, adjust_towards, anneal_rate
from neurosim.common.array_fields import FloatArray
from neurosim.network.graph import Network
from neurosim.network.plan import PlannedLayer
from neurosim.neurons import Net, add_distances_to_loss, forward
from neurosim.preprocessing.scaling import Scaling
from neurosim.rules.base import LearningRateContext, Loss, NetworkRequirements
from neurosim.rules.data_defaults import fit_centered_scaling, select_kmeans_plus_plus_rows
from neurosim.rules.schedule import AnnealedRule
from neurosim.rules.unsupervised import EvaluationSample, Measures, UnitCount
from neurosim.runtime.compiled_network import CompiledNetwork


class CompetitiveState(Struct):
    rate_schedule: Schedule
    winner_state: WinnerState


def select_winners(net: Net, state: CompetitiveState) -> None:
    """Sets the learning rate, finds each row's winner, and adds its distance to the loss."""
    anneal_rate(net.rate, state.rate_schedule, net.context)
    forward(net)
    add_distances_to_loss(net, state.winner_state)


def update_winners(net: Net, state: CompetitiveState) -> None:
    select_winners(net, state)
    layer = net.outputs[0]
    adjust_towards(layer.incoming[0].weights, layer.output, layer.incoming[0].source, net.rate)


class VectorQuantizer(AnnealedRule):
    """Base class of rules that represent each row by the nearest centroid in one layer."""

    layer_options: ClassVar[dict[str, Any]] = {"soma": "distance", "transfer": "winner"}
    prediction_label = "winner"

    def scaling(self, values: NDArray[Any], row_indices: NDArray[Any]) -> Scaling:
        return fit_centered_scaling(values, row_indices)

    def predictions(self, outputs: FloatArray, scaling: Scaling) -> NDArray[Any]:
        return np.asarray(np.argmax(outputs, axis=1)[:, None])

    def measure(self, sample: EvaluationSample) -> tuple[float, Measures]:
        winners = np.argmax(sample.outputs, axis=1)
        residuals = sample.inputs - sample.weights[winners]
        residual_sum_of_squares = float(np.sum(residuals**2))
        total_sum_of_squares = float(np.sum((sample.inputs - sample.inputs.mean(axis=0)) ** 2))
        squared_distances = np.sum((residuals / sample.scaling.gain) ** 2, axis=1)  # in data units
        return residual_sum_of_squares / 2 / len(residuals), {
            "explained": 1 - residual_sum_of_squares / (total_sum_of_squares or 1.0),
            "distortion": float(squared_distances.mean()),
            "quantisation_error": float(np.sqrt(squared_distances).mean()),
            "units_used": len(np.unique(winners)) / len(sample.weights),
        }


class Competitive(VectorQuantizer):
    """Winner-take-all learning, with k-means++ initialization."""

    title = "competitive learning"
    picture = "centres"

    units: UnitCount = None

    def step(self, loss: Loss) -> Kernel:
        return update_winners

    def prepare(self, compiled: CompiledNetwork) -> Struct:
        (layer,) = compiled.layers.values()
        return CompetitiveState(
            rate_schedule=self.create_rate_schedule(compiled, 200 * layer.output.width),
            winner_state=layer.transfer_function,
        )

    def default_rate(self, context: LearningRateContext) -> float:
        return 0.25

    def start(self, layer: PlannedLayer, rows: FloatArray, seed: int) -> dict[str, FloatArray]:
        name = layer.incoming[0].name
        return {name: select_kmeans_plus_plus_rows(rows, layer.spec.size, seed, name)}

    def network(self, requirements: NetworkRequirements) -> Network:
        return self.build_parallel_layers(requirements.input_count, {"y": self.units or 8})
