"""The training options that shape weight updates, whatever the rule."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from neurosim.backends.optimizer import Optimizer
from neurosim.backends.update_queues import MAX_UPDATE_DELAY
from neurosim.common.text import format_count
from neurosim.runtime.rate_schedule import (
    CONSTANT_SCHEDULE,
    DEFAULT_FLOOR,
    RateSchedule,
    ScheduleKind,
)


def _validate_fraction(value: float) -> float:
    if not 2**-40 <= value <= 1:
        raise ValueError(f"should be above 0, from 2^-40 to 1, not {value:g}")
    return value


def _validate_weight_decay(value: float) -> float:
    if value != 0 and not 2**-40 <= value <= 1:
        raise ValueError(f"should be 0, or from 2^-40 to 1, not {value:g}")
    return value


class OptimizerOptions(BaseModel):
    """A base class of `TrainOptions`. An option that is still None when training starts is off."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    momentum: float = Field(
        0.0, ge=0, lt=1, description="Fraction of the previous update added to the next."
    )
    weight_decay: Annotated[float, AfterValidator(_validate_weight_decay)] | None = Field(
        None, description="L2 coefficient: each update also subtracts rate * this * weight."
    )
    schedule: ScheduleKind | None = Field(
        None, description="Learning rate by epoch: constant, halved in steps, or half a cosine."
    )
    schedule_epochs: int | None = Field(
        None,
        ge=1,
        lt=2**32,
        description="Epochs over which the schedule falls. Default: those of the first run.",
    )
    schedule_floor: Annotated[float, AfterValidator(_validate_fraction)] | None = Field(
        None, description="The schedule's final learning rate over its first. Default: 1/16."
    )
    class_weight: Literal["none", "balanced"] | None = Field(
        None, description="balanced weights each row by the inverse of its class's frequency."
    )
    update_delay: int | None = Field(
        None,
        ge=0,
        le=MAX_UPDATE_DELAY,
        description="Apply each update this many batches later, as pipelined hardware does.",
    )

    @property
    def has_schedule(self) -> bool:
        return self.schedule not in (None, "constant")

    def create_optimizer(self, class_weights: tuple[float, ...] = ()) -> Optimizer:
        """Returns the optimizer. The caller computes `class_weights` from the data."""
        return Optimizer(
            self.momentum,
            self.weight_decay or 0.0,
            class_weights,
            update_delay=self.update_delay or 0,
        )

    def create_schedule(self) -> RateSchedule:
        """Returns the learning rate schedule, which is constant until its length is resolved."""
        if not (self.schedule and self.has_schedule and self.schedule_epochs):
            return CONSTANT_SCHEDULE
        floor = self.schedule_floor or DEFAULT_FLOOR
        return RateSchedule(self.schedule, self.schedule_epochs, floor)

    def describe_optimizer(self) -> list[str]:
        """Returns a phrase for each option that is in effect, for reports."""
        schedule = self.create_schedule()
        phrases = {
            f"{schedule.kind} schedule to {schedule.floor:g} of the rate over "
            f"{format_count(schedule.epoch_count, 'epoch')}": schedule != CONSTANT_SCHEDULE,
            f"momentum {self.momentum:g}": self.momentum,
            f"weight decay {self.weight_decay or 0:g}": self.weight_decay,
            "balanced class weights": self.class_weight == "balanced",
            f"update delay {self.update_delay}": self.update_delay,
        }
        return [phrase for phrase, is_in_effect in phrases.items() if is_in_effect]
