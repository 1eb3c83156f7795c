"""Online source separation by independent component analysis (ICA).

    y  = W x
    W += rate * (variance * I - y y' - g y' + y g') W / (1 + |y|^2)

x is the mixture and W the unmixing matrix. The first two terms decorrelate the outputs. The last
two rotate them until g[j] * y[k] averages 0 for j != k, which is Herault and Jutten's criterion of
independence. g is tanh of the standardized output, negated for a source with light tails.

Cardoso and Laheld (1996), "Equivariant adaptive source separation".
Lee, Girolami and Sejnowski (1999), the extended infomax algorithm, for the sign of g.
"""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Struct
from neurosim.backends.operations import (
    Schedule,
    add,
    add_product,
    add_squares,
    add_weighted_back,
    adjust,
    anneal_rate,
    divide,
    multiply,
    narrow,
    signum,
    transfer,
)
from neurosim.backends.structs import LearningRate, Signal, TransferFunction, Weights
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.network.graph import Network
from neurosim.network.plan import Plan, PlannedLayer
from neurosim.neurons import LayerState, Net, add_to_loss, forward
from neurosim.preprocessing.scaling import Scaling
from neurosim.rules.base import LearningRateContext, Loss, NetworkRequirements
from neurosim.rules.data_defaults import fit_centered_scaling, sample_row_indices
from neurosim.rules.schedule import AnnealedRule
from neurosim.rules.unsupervised import EvaluationSample, Measures, UnitCount, Unsupervised
from neurosim.runtime.compiled_network import CompiledNetwork, TrainingRequirements

_MAX_UNIT_COUNT = 16
# The outputs have a standard deviation of 1 / _OUTPUT_GAIN, which leaves headroom for heavy tails.
_OUTPUT_GAIN = 4
_MIN_INPUT_DEVIATION, _MAX_INPUT_PEAK = 0.5, 8  # W then has magnitudes near 1
_TAIL_WINDOW = 256  # rows in the moving average of the tail weight


class SourceState(Struct):
    """The layer that recovers one source, and the signals of its update."""

    layer: LayerState
    standardized: Signal  # u = gain * y
    tanh_function: TransferFunction
    tanh: Signal
    tail_weight: Weights  # the moving average of tanh'(u) - u * tanh(u): positive for heavy tails
    tail_error: Signal
    tail_sign: Signal
    score: Signal  # g
    numerator: Signal
    update: Signal


class IcaState(Struct):
    rate_schedule: Schedule
    tail_rate: LearningRate
    gain: Signal
    variance: Signal
    sources: list[SourceState]
    output_feedback: Signal  # y' W
    score_feedback: Signal  # g' W
    divisor: Signal


def apply_ica(net: Net, state: IcaState) -> None:
    anneal_rate(net.rate, state.rate_schedule, net.context)
    forward(net)
    for source in state.sources:
        _compute_score(source, state)
        weights = source.layer.incoming[0].weights
        add_weighted_back(state.output_feedback, weights, source.layer.output)
        add_weighted_back(state.score_feedback, weights, source.score)
    narrow(state.output_feedback)
    narrow(state.score_feedback)
    for source in state.sources:
        y, weights = source.layer.output, source.layer.incoming[0].weights
        add_product(source.numerator, state.variance, weights, 1)
        add_product(source.numerator, y, state.output_feedback, -1)
        add_product(source.numerator, source.score, state.output_feedback, -1)
        add_product(source.numerator, y, state.score_feedback, 1)
        narrow(source.numerator)
        _normalize_signal(source.update, source.numerator, state)
        adjust(weights, source.layer.bias_input, source.update, net.rate)
        add(source.layer.error, source.layer.bias_input, 1)
        add_product(source.layer.error, source.tail_sign, source.tail_weight, -1)
        narrow(source.layer.error)  # 1 - |tail weight|, which falls as y becomes less Gaussian
        add_to_loss(net, source.layer.error)


def _compute_score(source: SourceState, state: IcaState) -> None:
    """Sets g = sign(tail weight) * tanh(u), and then updates the tail weight."""
    one, u, tanh = source.layer.bias_input, source.standardized, source.tanh
    add_product(u, state.gain, source.layer.output, 1)
    transfer(tanh, u, source.tanh_function)
    signum(source.tail_sign, source.tail_weight)
    multiply(source.score, source.tail_sign, tanh)
    add(source.tail_error, one, 1)
    add_product(source.tail_error, tanh, tanh, -1)
    add_product(source.tail_error, u, tanh, -1)
    add(source.tail_error, source.tail_weight, -1)
    narrow(source.tail_error)
    _normalize_signal(source.layer.delta, source.tail_error, state)
    adjust(source.tail_weight, one, source.layer.delta, state.tail_rate)


def _normalize_signal(result: Signal, numerator: Signal, state: IcaState) -> None:
    """result = Q(numerator / (1 + |y|^2)), which bounds the effect of an outlier."""
    add(state.divisor, state.sources[0].layer.bias_input, 1)
    for source in state.sources:
        add_squares(state.divisor, source.layer.output)
    divide(result, numerator, state.divisor)


class Ica(AnnealedRule):
    """Equivariant adaptive source separation, with one single-neuron layer per source."""

    title = "independent component analysis"
    batch = 16  # with smaller updates, more of them round to 0 in s16/12
    default_cooling = 2.0
    refuses = (*Unsupervised.refuses, "network")
    prediction_label = "source"
    picture = "sources"

    units: UnitCount = None

    def step(self, loss: Loss) -> Kernel:
        return apply_ica

    def prepare(self, compiled: CompiledNetwork) -> Struct:
        processor, first = compiled.processor, compiled.plan.outputs[0].name
        width, batch_size = compiled.signals["x"].width, processor.workload.row_count
        variance = processor.create_target("variance", first, 1)
        variance.values[:, 0] = processor.quantize_constants("variance", _OUTPUT_GAIN**-2)
        return IcaState(
            rate_schedule=self.create_rate_schedule(compiled, 60_000),
            tail_rate=processor.create_learning_rate(min(batch_size / _TAIL_WINDOW, 1)),
            gain=processor.create_integer_constant(_OUTPUT_GAIN),
            variance=variance,
            sources=[_create_source_state(compiled, layer.name) for layer in compiled.plan.outputs],
            output_feedback=processor.create_signal("x.feedback", "error", first, width),
            score_feedback=processor.create_signal("x.score_feedback", "error", first, width),
            divisor=processor.create_row_sum(),
        )

    @property
    def uses_division(self) -> bool:
        return True

    def learning(self, requirements: TrainingRequirements) -> TrainingRequirements:
        other_rates = (*super().learning(requirements).other_rates, 1 / _TAIL_WINDOW, 1.0)
        return replace(requirements, other_rates=other_rates, multiplier=_OUTPUT_GAIN)

    def default_rate(self, context: LearningRateContext) -> float:
        """The update is relative to W, so the rate does not depend on the inputs' power."""
        return min(context.batch_size / 16, 0.5)

    def scaling(self, values: NDArray[Any], row_indices: NDArray[Any]) -> Scaling:
        """Also checks the rank, because W grows without bound along a direction of no variance."""
        scaling = fit_centered_scaling(values, row_indices)
        sample = values[row_indices[sample_row_indices(len(row_indices), values.shape[1])]]
        scaled = scaling.transform(sample)
        rank, unit_count = _compute_rank(scaled), self.units or values.shape[1]
        if rank < unit_count:
            raise InputError(
                f"{self.title} needs a linearly independent column for each of "
                f"{format_count(unit_count, 'source')}, but the data has {rank}"
                + (f": use --units {rank}" if rank else "")
            )
        # The squares are integers, so that NumPy's summation order cannot affect the gain.
        deviation = math.sqrt(np.mean(np.rint(scaled * 2**12) ** 2)) / 2**12
        factor = min(2 ** math.frexp(_MIN_INPUT_DEVIATION / deviation)[1], _MAX_INPUT_PEAK)
        return scaling.model_copy(update={"gain": np.asarray(scaling.gain * factor)})

    def start(self, layer: PlannedLayer, rows: FloatArray, seed: int) -> dict[str, FloatArray]:
        """With a unit per column, W starts as a multiple of I, which is well conditioned."""
        if (self.units or rows.shape[1]) < rows.shape[1]:
            return {}
        column_index = int(layer.name.removeprefix("y")) - 1
        return {layer.incoming[0].name: np.eye(1, rows.shape[1], column_index) / 2}

    def network(self, requirements: NetworkRequirements) -> Network:
        unit_count = self.units or requirements.input_count
        if unit_count > (max_unit_count := min(requirements.input_count, _MAX_UNIT_COUNT)):
            raise InputError(
                f"{self.title} can separate at most {format_count(max_unit_count, 'source')} "
                f"here, not {unit_count}: use --units {max_unit_count} or fewer"
            )
        names = [f"y{index + 1}" for index in range(unit_count)]
        return self.build_parallel_layers(requirements.input_count, dict.fromkeys(names, 1))

    def check(self, plan: Plan, loss: Loss) -> None:
        self.check_topology(plan.network)
        self.check_parallel_layers(plan)

    def measure(self, sample: EvaluationSample) -> tuple[float, Measures]:
        u = sample.outputs * _OUTPUT_GAIN
        row_weights = 1 / (1 + np.sum(sample.outputs**2, axis=1, keepdims=True))
        terms = 1 - np.tanh(u) ** 2 - u * np.tanh(u)
        tail_weights = np.sum(row_weights * terms, axis=0) / row_weights.sum()
        loss = float(np.sum((1 - abs(tail_weights)) ** 2)) / 2
        correlation = match_sources(sample.outputs, _run_fast_ica(sample.inputs))[1]
        return loss, {"correlation": float(abs(correlation).min())}


def _create_source_state(compiled: CompiledNetwork, name: str) -> SourceState:
    processor, width = compiled.processor, compiled.signals["x"].width

    def create_signal(suffix: str, role: str, width: int = 1) -> Signal:
        return processor.create_signal(f"{name}.{suffix}", role, name, width)

    return SourceState(
        layer=compiled.layers[name],
        standardized=create_signal("standardized", "potential"),
        tanh=create_signal("tanh", "activation"),
        tanh_function=processor.create_transfer_function("tanh", 1.0, False, f"{name}.tanh", False),
        tail_weight=processor.weights(f"{name}.tail", "bias", name, np.zeros((1, 1)), True),
        tail_error=create_signal("tail_error", "error"),
        tail_sign=create_signal("tail_sign", "activation"),
        score=create_signal("score", "activation"),
        numerator=create_signal("numerator", "error", width),
        update=create_signal("update", "error", width),
    )


def match_sources(outputs: FloatArray, sources: FloatArray) -> tuple[NDArray[np.intp], FloatArray]:
    """Pairs outputs with distinct sources, since ICA determines neither order nor sign.

    Args:
        outputs: The separated signals, one per column.
        sources: The reference signals, one per column.

    Returns:
        For each paired output, the column index of its source and their signed correlation.
    """
    from scipy.optimize import linear_sum_assignment

    with np.errstate(all="ignore"):
        correlations = np.corrcoef(outputs.T, sources.T)[: outputs.shape[1], outputs.shape[1] :]
    correlations = np.nan_to_num(correlations)  # of a constant signal
    rows, columns = linear_sum_assignment(abs(correlations), maximize=True)
    return columns, correlations[rows, columns]


def _run_fast_ica(inputs: FloatArray) -> FloatArray:
    """Returns the sources that scikit-learn's batch algorithm finds in `inputs`."""
    from sklearn.decomposition import FastICA

    if not (rank := _compute_rank(inputs)):
        return inputs
    with warnings.catch_warnings(action="ignore"):  # Gaussian sources never converge
        return np.asarray(FastICA(min(rank, _MAX_UNIT_COUNT), random_state=0).fit_transform(inputs))


def _compute_rank(rows: FloatArray) -> int:
    """Counts the principal axes whose standard deviation exceeds 1/1000 of the largest."""
    return int(np.linalg.matrix_rank(rows - rows.mean(axis=0), rtol=1e-3))
