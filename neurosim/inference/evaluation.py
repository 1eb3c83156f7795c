"""Predictions and metrics of a model on a selection of rows."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.statistics import SignalStatistics
from neurosim.common.array_fields import FloatArray
from neurosim.data import Dataset
from neurosim.inference.batch_inference import run_inference
from neurosim.inference.classification_metrics import (
    compute_balance_metrics,
    compute_confusion_matrix,
)
from neurosim.inference.session import InferenceResult
from neurosim.model.model import Model
from neurosim.network.layer import THRESHOLD_TRANSFERS
from neurosim.preprocessing.columns import map_output_columns
from neurosim.preprocessing.scaling import Scaling
from neurosim.preprocessing.splitting import RowSelection, select_all_rows
from neurosim.rules.data_defaults import sample_row_indices
from neurosim.rules.unsupervised import EvaluationSample, Unsupervised

_MIN_IMBALANCE_RATIO = 1.5
_MAX_CONFUSION_CLASS_COUNT = 1000


@dataclass(frozen=True)
class Score:
    """The metrics of a model on a set of rows.

    Attributes:
        rows: The number of rows that were scored.
        loss: The mean per row of the loss that the rule minimizes.
        accuracy: The fraction of rows classified correctly. None unless the task is classification.
        mse: The mean squared error of a regression, in the data's units.
        r2: The coefficient of determination of a regression. None if the targets are constant.
        measures: The metrics of an unsupervised rule, with the primary one first.
        balanced_accuracy: The mean recall of the classes in the rows. None with only one class.
        imbalance_ratio: The rows of the largest class per row of the smallest. None likewise.
        majority_accuracy: The accuracy of always predicting the most frequent targets.
    """

    rows: int
    loss: float
    accuracy: float | None = None
    mse: float | None = None
    r2: float | None = None
    measures: dict[str, float] = field(default_factory=dict)
    balanced_accuracy: float | None = None
    imbalance_ratio: float | None = None
    majority_accuracy: float | None = None

    @property
    def is_imbalanced(self) -> bool:
        """Whether the class sizes differ enough for reports to show the balanced accuracy."""
        return (self.imbalance_ratio or 1) >= _MIN_IMBALANCE_RATIO

    @property
    def headline(self) -> tuple[str, float]:
        """The name and value of the primary metric. Higher is better, and the maximum is 1."""
        if self.measures:
            return next(iter(self.measures.items()))
        if self.accuracy is not None:
            return "accuracy", self.accuracy
        return "r2", math.nan if self.r2 is None else self.r2

    def to_json(self) -> dict[str, Any]:
        """Returns the metrics that apply. The key "accuracy" is always present."""
        metrics = {
            name: value
            for name, value in asdict(self).items()
            if value is not None or name == "accuracy"
        }
        del metrics["measures"]
        return metrics | self.measures


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The predictions, output signals and score of a model on a selection of rows."""

    predictions: NDArray[Any]  # labels, or values in the data's units; 1-D for a single target
    outputs: FloatArray  # the output neurons' activations
    potentials: FloatArray
    score: Score | None  # None if a supervised model has no targets, or scoring was disabled
    statistics: list[SignalStatistics]
    # Row counts by true and predicted class, if one target column of classes was scored.
    confusion_matrix: NDArray[np.int64] | None = None


def evaluate_model(model: Model, selection: RowSelection, *, scored: bool = True) -> Evaluation:
    """Runs `model` on `selection`, and computes its metrics unless `scored` is False."""
    return interpret_inference(model, selection, run_inference(model, selection), scored=scored)


def interpret_inference(
    model: Model, selection: RowSelection, result: InferenceResult, *, scored: bool = True
) -> Evaluation:
    """Converts `result`, the outputs of `model` on `selection`, to predictions and metrics."""
    predictions, score, confusion_matrix = decode_and_score(model, selection, result, scored)
    statistics = list(result.statistics)
    return Evaluation(
        predictions, result.outputs, result.potentials, score, statistics, confusion_matrix
    )


def decode_and_score(
    model: Model, selection: RowSelection, result: InferenceResult, scored: bool = True
) -> tuple[NDArray[Any], Score | None, NDArray[np.int64] | None]:
    """Returns the predictions, the score and the confusion matrix of an `Evaluation`."""
    targets, rule, confusion_matrix = selection.data.targets, model.rule, None
    if not rule.supervised:
        assert isinstance(rule, Unsupervised)
        predictions = rule.predictions(result.outputs, model.encoder.inputs)
        score = _score_unsupervised(model, rule, selection, result.outputs) if scored else None
    else:
        targets = selection.select_values(targets) if scored and targets is not None else None
        if model.encoder.task.kind == "regress":
            predictions, score = _evaluate_regression(model, result, targets)
        else:
            predictions, score, confusion_matrix = _evaluate_classification(model, result, targets)
    return predictions[:, 0] if predictions.shape[1] == 1 else predictions, score, confusion_matrix


def compute_score(model: Model, selection: RowSelection) -> Score:
    """Returns the score of `model` on `selection`, which needs targets if the rule does."""
    score = decode_and_score(model, selection, run_inference(model, selection))[1]
    assert score is not None
    return score


def create_evaluation_sample(
    model: Model, selection: RowSelection, outputs: FloatArray
) -> EvaluationSample:
    """Returns the argument of `Unsupervised.measure`, subsampled if `selection` is large.

    `outputs` holds the model's outputs for every row of `selection`.
    """
    scaling, data = model.encoder.inputs, selection.data
    unscaled_model = replace(model, encoder=model.encoder.model_copy(update={"inputs": Scaling()}))

    def compute_outputs(scaled_inputs: FloatArray) -> FloatArray:
        dataset = Dataset(data.name, scaled_inputs, columns=data.columns)
        return run_inference(unscaled_model, select_all_rows(dataset)).outputs

    indices = sample_row_indices(len(selection), max(data.inputs.shape[1], outputs.shape[1]))
    inputs = scaling.transform(data.inputs[selection.rows[indices]])
    return EvaluationSample(
        model.network, scaling, inputs, outputs[indices], compute_outputs, model.options.seed
    )


def _score_unsupervised(
    model: Model, rule: Unsupervised, selection: RowSelection, outputs: FloatArray
) -> Score:
    sample = create_evaluation_sample(model, selection, outputs)
    with np.errstate(over="ignore", invalid="ignore"):
        loss, measures = rule.measure(sample)
    return Score(len(sample.inputs), loss, measures=measures)


def _evaluate_regression(
    model: Model, result: InferenceResult, targets: NDArray[Any] | None
) -> tuple[NDArray[Any], Score | None]:
    predictions = model.encoder.targets.inverse_transform(result.outputs)
    if targets is None:
        return predictions, None
    with np.errstate(over="ignore", invalid="ignore"):
        expected = model.encoder.task.encode_targets(targets)
        errors = predictions - expected
        mse = float(np.mean(np.square(errors, out=errors)))
        deviations = np.subtract(expected, expected.mean(axis=0), out=errors)
        variance = float(np.mean(np.square(deviations, out=errors).mean(axis=0)))
    r2 = 1 - mse / variance if variance else None
    return predictions, Score(len(targets), result.loss, mse=mse, r2=r2)


def _evaluate_classification(
    model: Model, result: InferenceResult, targets: NDArray[Any] | None
) -> tuple[NDArray[Any], Score | None, NDArray[np.int64] | None]:
    """Returns the predicted labels, the score and the confusion matrix."""
    task = model.encoder.task
    if task.is_one_hot:
        class_indices = result.potentials.argmax(1)[:, None]
    else:
        class_indices = _binarize_outputs(model, result).astype(np.int64)
    labels = task.get_labels(class_indices)
    if targets is None:
        return labels, None, None
    expected = task.get_class_indices(targets)
    accuracy = float(np.mean((class_indices == expected).all(axis=1)))
    balanced_accuracy, imbalance_ratio = compute_balance_metrics(expected, class_indices)
    if task.columns > 1:
        target_counts = np.unique(expected, axis=0, return_counts=True)[1]
    else:
        target_counts = np.bincount(expected[:, 0] + 1)
    score = Score(
        len(targets),
        _compute_logit_loss(model, result, targets) if model.outputs_logits else result.loss,
        accuracy,
        balanced_accuracy=balanced_accuracy,
        imbalance_ratio=imbalance_ratio,
        majority_accuracy=int(target_counts.max()) / len(targets),
    )
    class_count = len(task.labels[0])
    if task.columns > 1 or class_count > _MAX_CONFUSION_CLASS_COUNT:
        return labels, score, None
    return labels, score, compute_confusion_matrix(expected, class_indices, class_count)


def _compute_logit_loss(model: Model, result: InferenceResult, targets: NDArray[Any]) -> float:
    """Returns the mean cross-entropy after the softmax or sigmoid that the model omits."""
    logits, indicators = result.outputs, model.encoder.task.encode_targets(targets)
    if model.options.output_transfer == "softmax":
        losses = indicators * (np.logaddexp.reduce(logits, axis=1, keepdims=True) - logits)
    else:
        losses = np.logaddexp(0, np.where(indicators, -logits, logits))
    return float(losses.sum(axis=1).mean())


def _binarize_outputs(model: Model, result: InferenceResult) -> NDArray[np.bool_]:
    """Returns whether each output is nearer to the positive target than to the negative one."""
    is_positive = result.potentials >= 0
    uses_sign = model.rule.loss_uses_potential or model.outputs_logits
    for name, columns in map_output_columns(model.network).items():
        transfer = model.network.layers[name].transfer
        if transfer in (*THRESHOLD_TRANSFERS, "winner"):
            is_positive[:, columns] = result.outputs[:, columns] > 0
        elif transfer in ("linear", "relu", "ramp") and not uses_sign:
            is_positive[:, columns] = result.outputs[:, columns] >= 0.5
    return is_positive
