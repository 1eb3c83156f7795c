"""`AnnealedRule`, the base class of unsupervised rules whose learning rate decays."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from neurosim.backends.operations import Schedule
from neurosim.rules.unsupervised import Unsupervised
from neurosim.runtime.compiled_network import CompiledNetwork, TrainingRequirements


class AnnealedRule(Unsupervised):
    """Base class of unsupervised rules whose learning rate decays.

    A schedule's length never depends on `--epochs`, so a resumed run equals an uninterrupted one.
    """

    default_cooling: ClassVar[float] = 16.0

    cooling: float | None = Field(
        None,
        ge=1,
        le=2**20,
        description="Initial over final learning rate. Default: depends on the rule.",
    )
    anneal: int | None = Field(
        None,
        ge=1,
        le=2**52,
        description="Rows over which learning rate and radius decay. Default: depends on the rule.",
    )

    def get_final_rate(self, initial_rate: float) -> float:
        return initial_rate / (self.cooling or self.default_cooling)

    def learning(self, requirements: TrainingRequirements) -> TrainingRequirements:
        # Halved, because the schedule's division may round to just below a power of two.
        return replace(requirements, other_rates=(self.get_final_rate(requirements.rate) / 2,))

    def create_rate_schedule(self, compiled: CompiledNetwork, default_row_count: int) -> Schedule:
        """Creates the learning rate schedule. `default_row_count` applies without `--anneal`."""
        initial_rate = compiled.net.rate.value
        return Schedule(
            initial=initial_rate,
            final=self.get_final_rate(initial_rate),
            row_count=self.anneal or default_row_count,
        )
