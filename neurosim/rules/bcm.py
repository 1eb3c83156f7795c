"""The BCM rule: a sliding threshold makes a neuron selective for one pattern.

    w += rate * y * (y - threshold) * x
    threshold = gain * moving average of y^2

x is the input, w the weights, and y = w . x the output. With K equally frequent patterns, the
response to the selected pattern converges to K / gain.

Bienenstock, Cooper and Munro (1982), "Theory for the development of neuron selectivity".
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from neurosim.backends import rng
from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Struct
from neurosim.backends.operations import add, add_product, adjust, multiply, narrow
from neurosim.backends.structs import LearningRate, Signal, Weights
from neurosim.common.array_fields import FloatArray
from neurosim.network.graph import Network
from neurosim.network.plan import PlannedLayer
from neurosim.neurons import Net, add_to_loss, forward
from neurosim.preprocessing.scaling import Scaling
from neurosim.rules.base import LearningRateContext, Loss, NetworkRequirements
from neurosim.rules.data_defaults import fit_unit_norm_scaling, select_random_rows
from neurosim.rules.unsupervised import EvaluationSample, Measures, UnitCount, Unsupervised
from neurosim.runtime.compiled_network import CompiledNetwork, TrainingRequirements

_DEFAULT_PATTERN_COUNT = 16
_MAX_GAIN = 1024


class BcmState(Struct):
    mean_square: Weights  # the moving average of y^2
    gain: Signal
    mean_square_error: Signal  # y^2 - mean_square
    threshold_rate: LearningRate


def apply_bcm(net: Net, state: BcmState) -> None:
    forward(net)
    layer = net.outputs[0]
    y, connection = layer.output, layer.incoming[0]
    add(layer.error, y, 1)
    add_product(layer.error, state.gain, state.mean_square, -1)
    narrow(layer.error)  # y - threshold
    multiply(layer.delta, y, layer.error)
    adjust(connection.weights, layer.delta, connection.source, net.rate)
    add_product(state.mean_square_error, y, y, 1)
    add(state.mean_square_error, state.mean_square, -1)
    narrow(state.mean_square_error)
    adjust(state.mean_square, layer.bias_input, state.mean_square_error, state.threshold_rate)
    add_to_loss(net, layer.delta)


class Bcm(Unsupervised):
    """The BCM rule on one layer of independent linear neurons."""

    title = "the BCM rule"
    prediction_label = "response"
    picture = "responses"

    units: UnitCount = None
    threshold_gain: int | None = Field(
        None,
        ge=1,
        le=_MAX_GAIN,
        description="Threshold as a multiple of the mean of y^2. Default: the number of patterns.",
    )
    threshold_rate: float | None = Field(
        None,
        ge=2**-30,
        le=1,
        description="Update rate of the moving average of y^2. Default: depends on the data.",
    )

    @property
    def effective_gain(self) -> int:
        return self.threshold_gain or _DEFAULT_PATTERN_COUNT

    @property
    def effective_threshold_rate(self) -> float:
        return self.threshold_rate or 1 / _DEFAULT_PATTERN_COUNT

    def step(self, loss: Loss) -> Kernel:
        return apply_bcm

    def prepare(self, compiled: CompiledNetwork) -> Struct:
        ((name, layer),) = compiled.layers.items()
        processor, size = compiled.processor, layer.output.width
        zeros = np.zeros((1, size))
        return BcmState(
            mean_square=processor.weights(f"{name}.activity", "bias", name, zeros, True),
            gain=processor.create_integer_constant(self.effective_gain),
            mean_square_error=processor.create_signal(f"{name}.change", "error", name, size),
            threshold_rate=processor.create_learning_rate(self.effective_threshold_rate),
        )

    def learning(self, requirements: TrainingRequirements) -> TrainingRequirements:
        other_rates = (self.effective_threshold_rate,)
        return replace(requirements, other_rates=other_rates, multiplier=self.effective_gain)

    def default_rate(self, context: LearningRateContext) -> float:
        """A higher learning rate would make the weights and the threshold oscillate."""
        return 0.75 * self.effective_threshold_rate / (context.get_input_power() or 1.0)

    def settled(self, row_count: int, column_count: int) -> Self:
        """Counts each row as a pattern if the rows can be linearly independent.

        The moving average must span all patterns, so its rate is at most 1 / their count.
        """
        max_pattern_count = _MAX_GAIN if row_count <= column_count else _DEFAULT_PATTERN_COUNT
        pattern_count = min(row_count, max_pattern_count)
        gain = self.threshold_gain or pattern_count
        rate = self.threshold_rate or 1 / max(pattern_count, _DEFAULT_PATTERN_COUNT)
        return self.model_copy(update={"threshold_gain": gain, "threshold_rate": rate})

    def scaling(self, values: NDArray[Any], row_indices: NDArray[Any]) -> Scaling:
        return fit_unit_norm_scaling(values, row_indices)

    def start(self, layer: PlannedLayer, rows: FloatArray, seed: int) -> dict[str, FloatArray]:
        """Starts near a random row, because a neuron that responds to no row gets no update."""
        name, size = layer.incoming[0].name, layer.spec.size
        uniform = rng.draw_uniform(seed, f"{name}.shares", size * rows.shape[1]).reshape(size, -1)
        return {name: (0.5 + uniform / 2) * select_random_rows(rows, size, seed, name)}

    def network(self, requirements: NetworkRequirements) -> Network:
        return self.build_parallel_layers(requirements.input_count, {"y": self.units or 1})

    def measure(self, sample: EvaluationSample) -> tuple[float, Measures]:
        """Selectivity is 1 - mean |y| / max y over the distinct rows, normalized to 0..1."""
        y = sample.outputs
        distinct_indices = np.unique(sample.inputs, axis=0, return_index=True)[1]
        pattern_count = len(distinct_indices)
        peak, mean = y.max(axis=0), np.abs(y[distinct_indices]).mean(axis=0)
        selectivity = np.where(peak > 0, 1 - mean / np.where(peak > 0, peak, 1), 0).clip(0)
        delta = y * (y - self.effective_gain * np.mean(y**2, axis=0))
        return float(np.sum(delta**2)) / 2 / len(y), {
            "selectivity": float(selectivity.mean()) * pattern_count / max(pattern_count - 1, 1),
            "peak": float(peak.mean()),
        }
