"""Backprop's default learning rate, duration, schedule and weight decay on sampled data.

The constants were selected on the tuning problems of `benchmarks/defaults.py`. The rate and the
decay are powers of two, which hardware applies as shifts.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurosim.model.model import Model
from neurosim.network.plan import Plan, PlannedLayer
from neurosim.preprocessing.splitting import RowSelection

PRESENTED_ROW_COUNT = 240_000  # summed over all epochs
_CURVATURE_SAMPLE_SIZE = 256
_MAX_WEIGHT_DECAY = 2**-5
# A few rows can determine a curve in one or two inputs, which a stronger decay would flatten.
_MAX_WEIGHT_DECAY_PER_SQUARED_INPUT = 2**-11


@dataclass(frozen=True)
class _Coefficients:
    max_rate: float  # with one `relu` layer and the default batch size
    stability_bound: float  # on rate * curvature
    decay_strength: float  # weight decay * rows / sqrt(inputs)


_BOUNDED_OUTPUT = _Coefficients(max_rate=0.25, stability_bound=8.0, decay_strength=0.6)
_UNBOUNDED_OUTPUT = _Coefficients(max_rate=0.125, stability_bound=1.5, decay_strength=1.6)


def select_schedule_and_decay(model: Model, plan: Plan, row_count: int) -> dict[str, Any]:
    """Returns the defaults of the options that are None, for a run without a rate or epochs."""
    defaults: dict[str, Any] = {"schedule": "cosine"}
    # The decay is calibrated for robust scaling. A linear model keeps its unbiased coefficients.
    # Without decay, softmax potentials grow until they saturate a fixed-point format.
    has_softmax = any(layer.spec.transfer == "softmax" for layer in plan.outputs)
    if (model.options.scale == "robust" or has_softmax) and _list_hidden_layers(plan):
        input_count = sum(plan.network.inputs.values())
        decay = _get_coefficients(plan).decay_strength * math.sqrt(input_count) / row_count
        max_decay = min(_MAX_WEIGHT_DECAY_PER_SQUARED_INPUT * input_count**2, _MAX_WEIGHT_DECAY)
        defaults["weight_decay"] = _round_to_power_of_two(min(decay, max_decay))
    return {key: value for key, value in defaults.items() if getattr(model.options, key) is None}


def select_rate(
    model: Model, plan: Plan, rows: RowSelection, batch_size: int, rule_rate: float
) -> float:
    """Returns a learning rate that is stable for the curvature of the loss.

    Args:
        model: The initial model, with its scaling and schedule resolved.
        plan: Its network.
        rows: The training rows.
        batch_size: Rows per update.
        rule_rate: The rule's own default, which is the maximum if a hidden layer is not `relu`.
    """
    coefficients, options = _get_coefficients(plan), model.options
    transfers = [layer.spec.transfer for layer in _list_hidden_layers(plan)]
    stable_rate = coefficients.stability_bound / _estimate_curvature(model, plan, rows, batch_size)
    if set(transfers) <= {"relu"}:
        max_rate = coefficients.max_rate * min(math.sqrt(batch_size / model.rule.batch), 1)
        rate = min(max_rate, stable_rate) / max(len(transfers), 1)
        rate /= 1 if options.has_schedule else 2  # a constant rate must be low enough to settle
    else:  # the logistic's derivative is at most 1/4, and the curvature contains its square
        rate = min(rule_rate, stable_rate * (16 if transfers[0] == "logistic" else 1))
    return _round_to_power_of_two(rate * (1 - options.momentum))


def _list_hidden_layers(plan: Plan) -> list[PlannedLayer]:
    return [layer for layer in plan.layers if layer not in plan.outputs]


def _get_coefficients(plan: Plan) -> _Coefficients:
    is_unbounded = any(layer.spec.transfer in ("linear", "relu", "ramp") for layer in plan.outputs)
    return _UNBOUNDED_OUTPUT if is_unbounded else _BOUNDED_OUTPUT


def _estimate_curvature(model: Model, plan: Plan, rows: RowSelection, batch_size: int) -> float:
    """Estimates the largest eigenvalue of the Hessian of a batch's squared error.

    With x a row of inputs and the bias's 1, the terms are: the Frobenius norm of the mean of
    x x^T, which grows with the correlation of the columns; mean(|x|^2) / `batch_size`, for the
    variation between batches; and the nonzero mean of the hidden activations.
    """
    sample = rows.subsample_rows(_CURVATURE_SAMPLE_SIZE)
    inputs = model.encoder.inputs.transform(sample.data.inputs[sample.rows])
    quantized = np.rint(inputs * 16) / 16  # so that the products sum exactly, in any order
    gram_matrix = (quantized @ quantized.T + 1) / len(sample)
    frobenius_norm = math.sqrt(math.fsum((gram_matrix**2).ravel().tolist()))
    input_power = math.fsum(gram_matrix.diagonal())
    hidden_size = max((layer.spec.size for layer in _list_hidden_layers(plan)), default=0)
    return frobenius_norm + input_power / batch_size + min(input_power, hidden_size) / 3


def _round_to_power_of_two(value: float) -> float:
    """Returns the nearest power of two on a logarithmic scale."""
    return math.ldexp(0.5, math.frexp(value * math.sqrt(2))[1])
