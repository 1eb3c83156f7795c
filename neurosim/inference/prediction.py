"""Predictions of a trained model on new rows, on any backend."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.spec import Backend
from neurosim.backends.statistics import SignalStatistics, count_overflows
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.rendering import Renderable
from neurosim.inference.batch_inference import run_inference
from neurosim.inference.evaluation import Score, compute_score, decode_and_score
from neurosim.model.backend_selection import select_backend
from neurosim.model.model import Model
from neurosim.network.plan import plan_ticks
from neurosim.preprocessing.splitting import RowSelection
from neurosim.rules import Unsupervised
from neurosim.runtime.device_programming import program_network
from neurosim.runtime.format_validation import validate_formats

log = logging.getLogger("neurosim")


@dataclass(frozen=True)
class MachineScores:
    """A model's scores on several manufactured machines.

    Attributes:
        seeds: The seed of each machine's devices.
        scores: The score on each machine.
    """

    seeds: range
    scores: tuple[Score, ...]

    @property
    def mean(self) -> float:
        """The mean of the primary metric."""
        return float(np.mean([score.headline[1] for score in self.scores]))

    @property
    def worst(self) -> float:
        """The minimum of the primary metric."""
        return min(score.headline[1] for score in self.scores)

    def to_json(self) -> dict[str, Any]:
        """Returns the value of the key "machines" in `predict --json`."""
        return {
            "measure": self.scores[0].headline[0],
            "mean": self.mean,
            "worst": self.worst,
            "scores": [
                {"seed": seed} | score.to_json()
                for seed, score in zip(self.seeds, self.scores, strict=True)
            ],
        }


@dataclass(frozen=True, eq=False)
class Prediction(Renderable):
    """The result of `neurosim.predict`.

    Attributes:
        model: The model, with the backend that was used and the weights that its devices hold.
        predictions: Class labels, or values in the data's units. 1-D for a single target.
        outputs: The output neurons' activations, with a row per data row.
        score: The metrics, if the data has targets or the rule needs none.
        statistics: Range, overflow and rounding counters per signal.
        saturated_count: The number of weights that were clamped to the backend's formats.
        others: The results on any further backends.
        confusion_matrix: Row counts by true class (row) and predicted class (column), if the data
            has one target column of classes.
        machines: The scores on each machine, if `seeds` is 2 or more. The other attributes then
            describe the first machine.
        blank_rows: For each blank row inside the data's table, the index of the next prediction.
        out_of_range_count: The number of rows with an input far outside its training range.
        clipped_count: The number of input values that were outside the backend's input format.
    """

    model: Model
    predictions: NDArray[Any]
    outputs: FloatArray
    score: Score | None
    statistics: Sequence[SignalStatistics]
    saturated_count: int = 0
    others: tuple[Prediction, ...] = ()
    confusion_matrix: NDArray[np.int64] | None = None
    machines: MachineScores | None = None
    out_of_range_count: int = 0
    blank_rows: tuple[int, ...] = ()
    clipped_count: int = 0

    @property
    def overflows(self) -> int:
        """The number of overflows, excluding harmless ones."""
        return count_overflows(self.statistics)

    def agreement(self, other: Prediction) -> float | None:
        """Compares the predicted classes or winning neurons with those of another result.

        Args:
            other: A result for the same rows, such as one of `others`.

        Returns:
            The fraction of rows that agree, or None if the predictions are continuous.
        """
        return compute_agreement(self.model, self.predictions, other.predictions)

    def get_summary(self) -> dict[str, Any]:
        """Returns the backend, the metrics and the counters, without per-row values."""
        metrics = self.score.to_json() if self.score else {}
        counts = {"overflows": self.overflows, "saturated": self.saturated_count}
        summary = {"backend": str(self.model.backend), **metrics, **counts}
        if self.confusion_matrix is not None:
            summary["confusion_matrix"] = self.confusion_matrix.tolist()
        if self.machines:
            summary["machines"] = self.machines.to_json()
        return summary

    def to_json(self) -> dict[str, Any]:
        """Returns the object that `predict --json` prints."""

        def serialize_rows(run: Prediction) -> dict[str, Any]:
            return {"predictions": run.predictions.tolist(), "outputs": run.outputs.tolist()}

        document = self.get_summary() | serialize_rows(self)
        document["out_of_range_rows"] = self.out_of_range_count
        if self.others:
            document["runs"] = [
                run.get_summary() | {"agreement": self.agreement(run)} | serialize_rows(run)
                for run in (self, *self.others)
            ]
        return document


def predict_rows(
    model: Model,
    rows: RowSelection,
    backend: Backend,
    *,
    study: bool,
    seeds: range | None = None,
    checks_range: bool = False,
) -> Prediction:
    """Runs `model` on `backend`.

    With `study`, out-of-range weights saturate instead of raising `InputError`, and format
    warnings are not logged. The weights are written to the devices of each machine in `seeds`.
    Without `seeds`, they are written to one, unless the model was trained on such devices.
    `checks_range` is required for the result's `out_of_range_count`.
    """
    saturated_count = 0
    if backend is not model.backend and backend != model.backend:
        if seeds is None and backend.device != model.backend.device:
            seeds = range(model.options.seed, model.options.seed + 1)
        backend = select_backend(model, backend)
        plan = plan_ticks(model.network, sparse_layers=model.network.layers)
        validation = validate_formats(plan, backend, saturate=study)
        saturated_count = validation.saturated_count
        model = replace(model, backend=backend, state={})
        if not study:
            for warning in validation.warnings:
                log.warning(warning)
    is_scorable = model.rule.supervised or cast(Unsupervised, model.rule).scores_new_data
    first_model = _program_model(model, seeds[0]) if seeds else model
    result = run_inference(first_model, rows, checks_range=checks_range)
    predictions, score, confusion_matrix = decode_and_score(first_model, rows, result, is_scorable)
    machines = None
    if seeds and len(seeds) > 1:
        if score is None:
            raise InputError(f"--seeds compares scores, and {rows.data.name} gives no score")
        scores = (compute_score(_program_model(model, seed), rows) for seed in seeds[1:])
        machines = MachineScores(seeds, (score, *scores))
    return Prediction(
        first_model,
        predictions,
        result.outputs,
        score,
        result.statistics,
        saturated_count,
        confusion_matrix=confusion_matrix,
        machines=machines,
        out_of_range_count=result.far_row_count,
        clipped_count=result.clipped_count,
    )


def _program_model(model: Model, seed: int) -> Model:
    return replace(model, network=program_network(model.network, model.backend, seed), state={})


def compute_agreement(model: Model, first: NDArray[Any], second: NDArray[Any]) -> float | None:
    """Returns the fraction of rows with equal predictions, or None if those are continuous."""
    task_kind = model.encoder.task.kind
    if task_kind == "regress" or (task_kind != "classify" and first.dtype.kind == "f"):
        return None
    return float(np.mean((first == second).reshape(len(first), -1).all(axis=1)))
