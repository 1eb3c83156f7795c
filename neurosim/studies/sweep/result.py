"""The result of `sweep`: each run's record, aggregated over the seeds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurosim.common.rendering import Renderable
from neurosim.studies.sweep.axes import SweepAxes
from neurosim.studies.sweep.executors import RunRecord
from neurosim.studies.sweep.grid import SweepPoint
from neurosim.studies.sweep.inputs import SweepInputs
from neurosim.training.result import TrainResult
from neurosim.training.run import run_training
from neurosim.training.setup import TrainingSetup

DEFAULT_SEED_COUNT = 3
_AVERAGED_KEYS = ("train_score", "loss", "overflows", "lost_update_share")


@dataclass(frozen=True, eq=False)
class SweepOutcome:
    """The runs of one grid point.

    Attributes:
        point: The settings, backend and training options.
        inputs: The data and the network.
        runs: One record per seed, as under "runs" in `--json`. A failed run has an "error" key.
    """

    point: SweepPoint
    inputs: SweepInputs
    runs: tuple[RunRecord, ...]

    @property
    def finished_runs(self) -> list[RunRecord]:
        return [record for record in self.runs if "error" not in record]

    @property
    def metric(self) -> str | None:
        return next((str(record["measure"]) for record in self.finished_runs), None)

    def mean(self, key: str = "score") -> float | None:
        """Returns the mean over the finished runs, or None if every run failed.

        Args:
            key: The numeric field of the run records, such as "score" or "loss".
        """
        values = [record[key] for record in self.finished_runs]
        return float(np.mean(values)) if values else None

    def spread(self, key: str = "score") -> float | None:
        """Returns the sample standard deviation, or None if fewer than two runs finished.

        Args:
            key: The numeric field of the run records, such as "score" or "loss".
        """
        values = [record[key] for record in self.finished_runs]
        return float(np.std(values, ddof=1)) if len(values) > 1 else None

    def repeat_first_run(self) -> TrainResult:
        """Trains the first finished seed again, since a sweep does not keep models."""
        options = self.point.options | {"seed": self.finished_runs[0]["seed"]}
        return run_training(self.inputs.create_setup(options), self.point.backend, study=True)

    def compute_aggregates(self) -> dict[str, Any]:
        scores = [record["score"] for record in self.finished_runs]
        return {
            "measure": self.metric,
            "mean": self.mean(),
            "std": self.spread(),
            "min": min(scores, default=None),
            "max": max(scores, default=None),
            **{key: self.mean(key) for key in _AVERAGED_KEYS},
            "finished": len(scores),
            "failed": len(self.runs) - len(scores),
        }

    def describe_point(self) -> dict[str, Any]:
        return {"settings": self.point.settings, "backend": str(self.point.backend)}


@dataclass(frozen=True, eq=False)
class SweepResult(Renderable):
    """The result of `sweep`.

    Attributes:
        setup: The setup of the first run.
        axes: The values of each varied option.
        seeds: The seeds that each point was trained with.
        outcomes: One outcome per grid point. The last axis varies fastest.
        reused_count: The number of runs that were read from the cache.
    """

    setup: TrainingSetup
    axes: SweepAxes
    seeds: range
    outcomes: tuple[SweepOutcome, ...]
    reused_count: int

    def to_json(self) -> dict[str, Any]:
        """Returns what `sweep --json` prints."""
        return {
            "vary": {name: list(values) for name, values in self.axes.items()},
            "seeds": list(self.seeds),
            "reused": self.reused_count,
            "points": [
                outcome.describe_point() | outcome.compute_aggregates() for outcome in self.outcomes
            ],
            "runs": [
                outcome.describe_point() | record
                for outcome in self.outcomes
                for record in outcome.runs
            ],
        }
