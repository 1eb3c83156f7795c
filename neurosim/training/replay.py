"""Repeats a finished run to get its intermediate models. Runs are deterministic, so they match."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurosim.inference.evaluation import evaluate_model
from neurosim.preprocessing.splitting import RowIndices
from neurosim.training.result import TrainResult
from neurosim.training.run import start_training


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A run after `step` weight updates."""

    step: int
    epoch: float  # completed epochs of this run, with a fraction
    rows: RowIndices  # of the last step
    result: TrainResult  # with the model at this step, and its evaluations


def select_snapshot_steps(result: TrainResult, max_count: int) -> list[int]:
    """Returns up to `max_count` steps from 0 to the last: all of them, or at growing intervals.

    With early stopping, the last is the step whose weights the model has.
    """
    epoch_count = len(result.losses)
    if result.best_epoch is not None:
        epoch_count = max(result.best_epoch - result.setup.initial_model.progress.epochs, 0)
    last_step = epoch_count * _count_steps_per_epoch(result)
    indices = np.arange(min(max_count, last_step + 1))
    power_law = np.rint(last_step * (indices / (max_count - 1)) ** 2.5)
    return [int(step) for step in np.maximum(indices, power_law)]


def replay_training(result: TrainResult, steps: Sequence[int]) -> Iterator[Snapshot]:
    """Yields a snapshot of the run of `result` after each of the ascending `steps`."""
    setup = result.setup
    driver = start_training(setup, result.model.backend, study=True)[0]
    network, loop = driver.compiled_network, driver.runner.loop
    for step in steps:
        rows = np.arange(0)
        while loop.batch_count < step and not driver.is_finished:
            driver.run_batches(min(step - loop.batch_count, driver.runner.batches_per_call))
            end = loop.cursor.position
            rows = loop.cursor.row_indices.reshape(-1)[end - network.context.row_count : end]
        model = replace(
            result.model,
            network=driver.binding.restore_network(network.read_network()),
            state=network.processor.get_state(),
        )
        on_test = evaluate_model(model, setup.test) if setup.test else None
        state = replace(
            result, model=model, on_train=evaluate_model(model, setup.train), on_test=on_test
        )
        yield Snapshot(step, step / _count_steps_per_epoch(result), rows, state)


def _count_steps_per_epoch(result: TrainResult) -> int:
    return math.ceil(len(result.setup.train) / result.setup.batch_size)
