"""The input and the output of diagnosis: a run's record, and a finding."""

from dataclasses import dataclass

from neurosim.backends.statistics import SignalStatistics
from neurosim.common.array_fields import FloatArray
from neurosim.inference.evaluation import Evaluation, Score
from neurosim.model.model import Model
from neurosim.training.setup import TrainingSetup


@dataclass(frozen=True, eq=False)
class RunRecord:
    """The fields of a `TrainResult` that diagnosis reads. They are documented there."""

    setup: TrainingSetup
    model: Model
    on_train: Evaluation
    losses: FloatArray
    statistics: list[SignalStatistics]

    @property
    def train(self) -> Score:
        """The score on the training rows."""
        assert self.on_train.score is not None
        return self.on_train.score

    @property
    def update_statistics(self) -> list[SignalStatistics]:
        """The statistics of weights and biases, whose rounding counters describe their updates."""
        return [signal for signal in self.statistics if signal.signal in ("weight", "bias")]


@dataclass(frozen=True)
class Finding:
    """A diagnosed cause of poor learning.

    Attributes:
        kind: The category, such as "overflow" or "diverged". docs/diagnostics.md lists them.
        text: The message, with the cause and the suggested change.
        remedies: Alternative fixes. Each is a set of options for `Backend.with_options`.
    """

    kind: str
    text: str
    remedies: tuple[dict[str, str], ...] = ()

    def __str__(self) -> str:
        return self.text
