"""Findings for a model that fits its own training rows poorly.

A low training score can also mean noisy targets. So a model that beats a constant prediction is
reported only if another method, scored on rows that it has not seen, does clearly better.
"""

import math
from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from neurosim.common.array_fields import FloatArray
from neurosim.common.text import quote_text
from neurosim.preprocessing.splitting import MIN_ROWS_FOR_HOLDOUT
from neurosim.training.diagnostics.divergence import CONSTANT_SKILL, compute_skill_score
from neurosim.training.diagnostics.records import Finding, RunRecord
from neurosim.training.setup import TrainingSetup

_SUFFICIENT_SKILL = 0.9
_MINORITY_RATIO = 3  # rows of the largest class per row of a minority class
_MIN_MINORITY_RECALL = 0.25
_BASELINE_ROW_COUNT = 400
_BASELINE_KERNEL_GAMMAS = (0.5, 4.0)  # for squared distances that average 2
_BASELINE_RIDGE = 0.1

_baseline_cache: WeakKeyDictionary[TrainingSetup, float] = WeakKeyDictionary()


def diagnose_missed_class(run: RunRecord) -> Iterator[Finding]:
    """Reports a minority class that the model seldom predicts, which accuracy conceals."""
    if (matrix := run.on_train.confusion_matrix) is None:
        return
    counts = matrix.sum(axis=1)
    is_minority = (counts > 0) & (counts * _MINORITY_RATIO <= counts.max())
    recalls = np.where(is_minority, matrix.diagonal() / np.maximum(counts, 1), 1)
    if recalls[index := int(recalls.argmin())] >= _MIN_MINORITY_RECALL:
        return
    is_weighted = run.model.options.class_weight == "balanced"
    yield Finding(
        "missed_class",
        f"the model finds {matrix[index, index]:,} of the {counts[index]:,} training rows of class "
        f"{quote_text(run.model.encoder.task.labels[0][index])}, so its accuracy of "
        f"{run.train.accuracy:.1%} comes from the larger classes: "
        f"try {_suggest_remedy(run) if is_weighted else '--class-weight balanced'}",
    )


def diagnose_underfitting(run: RunRecord) -> Iterator[Finding]:
    """Reports a training score near that of a constant, or well below that of kernel ridge."""
    if not run.model.rule.supervised:
        return
    skill, (metric, value) = compute_skill_score(run.train), run.train.headline
    if not skill < _SUFFICIENT_SKILL:  # also true for NaN
        return

    def format_metric(number: float) -> str:
        return f"{number:.1%}" if metric == "accuracy" else f"{number:.3g}"

    if run.setup not in _baseline_cache:
        _baseline_cache[run.setup] = _compute_baseline_metric(run.setup)
    baseline = _baseline_cache[run.setup]
    # The margin is 0.05, plus about one standard error of the baseline.
    margin = 0.05 + 0.5 / math.sqrt(min(run.train.rows, _BASELINE_ROW_COUNT))
    symptom = f"the model underfits: its training {metric} is {format_metric(value)}"
    if metric == "accuracy" and run.setup.train.data.is_logic_gate:
        yield Finding("underfit", f"{symptom} on a truth table: try {_suggest_remedy(run)}")
    elif baseline > value + margin:
        yield Finding(
            "underfit",
            f"{symptom}, where kernel ridge regression reaches {format_metric(baseline)} on unseen "
            f"rows: try {_suggest_remedy(run)}",
        )
    elif skill < CONSTANT_SKILL:
        yield Finding(
            "underfit",
            f"{symptom}, about that of a constant prediction: check that the inputs determine the "
            f"target, or try {_suggest_remedy(run)}",
        )


def _suggest_remedy(run: RunRecord) -> str:
    network, options, losses = run.model.network, run.model.options, run.losses
    epochs = f"more epochs (--epochs {4 * len(losses)})"
    if len(losses) < 4 or losses[-1] < 0.9 * losses[len(losses) // 2]:
        return f"{epochs}, since the loss has not converged"
    hidden_names = network.layers.keys() - set(network.output_layers)
    rate = f"another --rate than {options.rate:.3g}"
    if hidden_count := sum(map(network.get_size, hidden_names)):
        return f"more than {hidden_count:,} hidden neurons, {epochs}, or {rate}"
    return f"a hidden layer (--rule backprop --hidden 32), {epochs}, or {rate}"


def _compute_baseline_metric(setup: TrainingSetup) -> float:
    """Returns the leave-one-out accuracy or r2 of RBF kernel ridge regression on a sample.

    It is NaN for a sequence, and if there are too few distinct rows.
    """
    model, sample = setup.initial_model, setup.train.subsample_rows(_BASELINE_ROW_COUNT)
    task, data = model.encoder.task, sample.data
    assert data.targets is not None
    # A copy of the row that is left out would reveal its target.
    distinct_indices = {data.inputs[row].tobytes(): row for row in sample.rows}
    rows = np.array(list(distinct_indices.values()))
    if model.options.sequence or len(rows) < MIN_ROWS_FOR_HOLDOUT:
        return math.nan
    targets = task.encode_targets(data.targets[rows]).astype(np.float64)
    metrics = []
    with np.errstate(all="ignore"):
        distances = _compute_squared_distances(data.inputs[rows].astype(np.float64))
        for gamma in _BASELINE_KERNEL_GAMMAS:
            kernel = np.exp(-gamma * distances) + _BASELINE_RIDGE * np.eye(len(rows))
            inverse = np.linalg.inv(kernel)
            residuals = inverse @ (targets - targets.mean(axis=0)) / inverse.diagonal()[:, None]
            predicted = targets - residuals
            if task.kind == "regress":
                metrics.append(1 - np.mean(residuals**2) / targets.var(axis=0).mean())
            elif task.is_one_hot:
                metrics.append(np.mean(predicted.argmax(axis=1) == targets.argmax(axis=1)))
            else:
                metrics.append(np.mean(((predicted > 0.5) == targets).all(axis=1)))
    return float(max(metrics))


def _compute_squared_distances(inputs: FloatArray) -> FloatArray:
    """Returns the mean squared difference of each pair of rows, over standardized columns."""
    standardized = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    standardized[~np.isfinite(standardized)] = 0  # a constant column
    products = standardized @ standardized.T / inputs.shape[1]
    return np.asarray(products.diagonal()[:, None] + products.diagonal() - 2 * products)
