"""Inverse-time decay of learning rates and neighborhood radii, as a function of the row count."""

from ..compiler.structs import Struct
from ..structs import ExecutionContext, LearningRate


class Schedule(Struct):
    """A value that decays as 1/t from `initial` to `final` over `row_count` training rows."""

    initial: float
    final: float
    row_count: int


def evaluate_schedule(schedule: Schedule, step_index: int) -> float:
    """Returns the value of `schedule` after `step_index` rows.

    Args:
        schedule: The initial and final values, and the number of rows between them.
        step_index: The number of rows trained so far. A model saves it, so runs can resume.
    """
    progress = min(step_index / schedule.row_count, 1.0)
    return schedule.initial / (1.0 + (schedule.initial / schedule.final - 1.0) * progress)


def anneal_rate(rate: LearningRate, schedule: Schedule, context: ExecutionContext) -> None:
    """Sets `rate` to the value of `schedule` for the current batch.

    Args:
        rate: The learning rate to change. Call this before any update that uses it.
        schedule: The decay of the rate.
        context: `net.context`, which counts the rows.
    """
    rate.value = evaluate_schedule(schedule, context.step_index)
