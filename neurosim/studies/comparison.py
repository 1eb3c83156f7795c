"""Training on several backends, with the same initial weights and the same row order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurosim.backends.spec import Backend, parse_backend
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import DivergenceError
from neurosim.common.progress import ProgressCallback
from neurosim.common.rendering import Renderable
from neurosim.inference.prediction import compute_agreement
from neurosim.network.graph import Network
from neurosim.training.result import TrainResult
from neurosim.training.resuming import program_resumed_model
from neurosim.training.run import run_training
from neurosim.training.setup import TrainingSetup

DEFAULT_BACKENDS = (
    "float",
    "fixed:s16/12",
    "fixed:s8/4",
    "fixed:s8/4,update_rounding=stochastic",
    "mark1",
)


@dataclass(frozen=True, eq=False)
class ComparedRun:
    """One backend's training run, measured against the float reference.

    Attributes:
        backend: The backend of the run.
        result: What `train` would return, or None if training diverged.
        failure: The error message if training diverged.
        distance: The relative L2 distance |w - w_float| / |w_float| of the trainable weights and
            biases. None if this run or the reference diverged.
        agreement: The fraction of rows with the same predicted class or winner as the reference,
            on the test rows if there are any. None for real-valued predictions or after divergence.
    """

    backend: Backend
    result: TrainResult | None
    failure: str | None = None
    distance: float | None = None
    agreement: float | None = None

    def to_json(self) -> dict[str, Any]:
        if self.result is None:
            return {"backend": str(self.backend), "error": self.failure}
        return self.result.to_json() | {"distance": self.distance, "agreement": self.agreement}


@dataclass(frozen=True, eq=False)
class Comparison(Renderable):
    """The result of `compare`.

    Attributes:
        setup: The data split and the initial model, which all runs share.
        runs: One run per requested backend, in order.
    """

    setup: TrainingSetup
    runs: tuple[ComparedRun, ...]

    @property
    def results(self) -> list[TrainResult]:
        """The results of the runs that did not diverge."""
        return [run.result for run in self.runs if run.result]

    def to_json(self) -> dict[str, Any]:
        """Returns what `compare --json` prints."""
        return {"runs": [run.to_json() for run in self.runs]}


def compare_backends(
    setup: TrainingSetup,
    backends: Sequence[Backend],
    progress: ProgressCallback | None,
    *,
    is_resumed: bool = False,
) -> Comparison:
    """Trains `setup` on each of `backends`, and on float as the reference."""
    float_backend = parse_backend("float")
    outcomes: dict[Backend, TrainResult | DivergenceError] = {}
    for backend in dict.fromkeys([*backends, float_backend]):
        run_setup = program_resumed_model(setup, backend) if is_resumed else setup
        try:
            outcomes[backend] = run_training(run_setup, backend, study=True, progress=progress)
        except DivergenceError as error:
            outcomes[backend] = error
    reference = outcomes[float_backend]
    runs = (_compare_with_reference(backend, outcomes[backend], reference) for backend in backends)
    return Comparison(setup, tuple(runs))


def _compare_with_reference(
    backend: Backend,
    outcome: TrainResult | DivergenceError,
    reference: TrainResult | DivergenceError,
) -> ComparedRun:
    if isinstance(outcome, DivergenceError):
        return ComparedRun(backend, None, str(outcome))
    if isinstance(reference, DivergenceError):
        return ComparedRun(backend, outcome)
    outcome = replace(outcome, float_reference=reference)
    parameters = _flatten_trainable_parameters(outcome.model.network)
    float_parameters = _flatten_trainable_parameters(reference.model.network)
    with np.errstate(over="ignore", invalid="ignore"):
        squared_distance = np.sum((parameters - float_parameters) ** 2)
        distance = float(np.sqrt(squared_distance / (np.sum(float_parameters**2) or 1.0)))
    predictions = ((run.on_test or run.on_train).predictions for run in (outcome, reference))
    agreement = compute_agreement(outcome.model, *predictions)
    return ComparedRun(backend, outcome, distance=distance, agreement=agreement)


def _flatten_trainable_parameters(network: Network) -> FloatArray:
    weights = [
        connection.weights.ravel()
        for connection in network.connections
        if connection.learn and connection.weights is not None
    ]
    biases = [layer.biases for layer in network.layers.values() if layer.learn_bias]
    return np.concatenate(weights + biases)
