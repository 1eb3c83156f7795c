"""The epoch loop of one model on one backend: row order, losses and training state."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from neurosim.backends.rng import draw_permutations
from neurosim.backends.spec import Backend
from neurosim.backends.update_queues import validate_update_queues
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import DivergenceError
from neurosim.inference.batch_runner import BatchRunner
from neurosim.inference.data_binding import DataBinding
from neurosim.model.model import Model, TrainingProgress
from neurosim.preprocessing.splitting import RowIndices
from neurosim.runtime.batch_loop import FULLY_SAMPLED_BATCH_COUNT
from neurosim.runtime.fused_loop import FusedBatchLoop
from neurosim.training.early_stopping import EarlyStopping
from neurosim.training.holdout_monitor import HoldoutMonitor, ProcessorState
from neurosim.training.optimization import (
    compute_row_weights,
    create_training_requirements,
    resolve_schedule,
)
from neurosim.training.setup import TrainingSetup
from neurosim.training.step_trace import read_step_trace

type EpochCallback = Callable[[float], None]  # receives the fractional number of completed epochs

_MAX_QUEUED_ROWS = 2**16  # short epochs are queued together, to amortize Python's overhead
# Rounding statistics are collected for every one of the first batches. This budget, in
# multiplications, reduces the number of those batches in a large network.
_FULL_SAMPLING_COST_BUDGET = 2**22
# The test loss is measured after each of this many epochs, and then at geometric intervals.
_DENSE_TEST_EPOCH_COUNT = 32


class EpochDriver:
    """Trains `initial_model` on `setup.train`, with early stopping on any `setup.validation`.

    Args:
        setup: The data.
        initial_model: The model to train, on its own backend.
        trace_step_count: The number of initial steps to record in `trace`.
        monitors_test: Measure the loss of `setup.test`, if there are no validation rows.
    """

    def __init__(
        self,
        setup: TrainingSetup,
        initial_model: Model,
        trace_step_count: int = 0,
        *,
        monitors_test: bool = False,
    ) -> None:
        self.setup = setup
        self.initial_model = resolve_schedule(initial_model)
        self.binding = DataBinding(initial_model, learning=True)
        self.runner = self._create_runner()
        self.compiled_network = self.runner.compiled_network
        processor = self.compiled_network.processor
        if initial_model.state:
            processor.restore_state(initial_model.state)
        self.monitor: HoldoutMonitor | None = None
        self.early_stopping: EarlyStopping | None = None
        if setup.validation:
            self.monitor = HoldoutMonitor(initial_model, "validation", setup.validation)
            self.early_stopping = EarlyStopping(initial_model, processor.get_state(), self.monitor)
            processor.restore_state(self.early_stopping.resume_state)
        elif setup.test and monitors_test and initial_model.rule.supervised:
            self.monitor = HoldoutMonitor(initial_model, "test", setup.test)
        self.compiled_network.context.step_index = initial_model.progress.rows
        self.epoch_count = 0
        self.seconds = 0.0
        self.trace: list[dict[str, Any]] = []
        self._trace_step_count = trace_step_count
        self._loss_chunks: list[FloatArray] = []
        self._has_queued_epochs = False
        self._fused_loop = FusedBatchLoop(self.runner.loop, processor, self.runner.row_cost)

    @property
    def losses(self) -> FloatArray:
        """The mean loss of each completed epoch."""
        return np.concatenate([np.zeros(0), *self._loss_chunks])

    @property
    def is_finished(self) -> bool:
        """Whether all epochs are complete, or a stopping condition has been met."""
        has_stalled = self.early_stopping is not None and self.early_stopping.has_stalled
        return not self._remaining_epoch_count or self.runner.loop.stopped or has_stalled

    @property
    def epoch_row_position(self) -> int:
        """The number of rows trained since the last completed epoch."""
        return self.runner.loop.cursor.position if self._has_queued_epochs else 0

    @property
    def _total_epoch_count(self) -> int:
        """The completed epochs, including those of earlier runs."""
        return self.initial_model.progress.epochs + self.epoch_count

    @property
    def _remaining_epoch_count(self) -> int:
        return (self.initial_model.options.epochs or 0) - self.epoch_count

    def run_epochs(self, report_progress: EpochCallback) -> Iterator[None]:
        """Yields at epoch boundaries, so that the caller can write a checkpoint."""
        row_count = len(self.setup.train)
        while not self.is_finished:
            self._run_queued_rows(self._count_epochs_to_queue(), None)
            report_progress(self.epoch_count + self.epoch_row_position / row_count)
            if not self._has_queued_epochs:
                yield

    def run_batches(self, batch_count: int) -> None:
        """Runs up to `batch_count` batches of the current epoch, for interactive stepping."""
        if not self.is_finished:
            self._run_queued_rows(1, batch_count)

    def build_model(self, *, finished: bool) -> Model:
        """Returns the model as trained so far. Unless `finished`, it records the epochs left.

        With early stopping, its weights are those of the best epoch.
        """
        initial_model, compiled_network = self.initial_model, self.compiled_network
        validate_update_queues(compiled_network.processor.trainable_weights)
        state: ProcessorState = compiled_network.processor.get_state()
        if not all(np.isfinite(array).all() for array in state.values()):
            raise self._create_divergence_error()
        if self.early_stopping:
            state = self.early_stopping.build_model_state(state)
            compiled_network = self._create_runner().compiled_network
            compiled_network.processor.restore_state(state)
        network = self.binding.restore_network(compiled_network.read_network())
        progress = TrainingProgress(
            epochs=self._total_epoch_count,
            rows=self.compiled_network.context.step_index,
            epochs_left=0 if finished else self._remaining_epoch_count,
        )
        return replace(initial_model, network=network, state=state, progress=progress)

    def _create_runner(self) -> BatchRunner:
        model, data = self.initial_model, self.setup.train.data
        options, rule = model.options, model.rule
        assert options.loss is not None
        row_weights = compute_row_weights(model, self.setup.train)
        runner = BatchRunner(
            self.binding,
            self.binding.create_input_buffers(data),
            self.binding.create_target_buffers(data),
            rule.step(options.loss),
            self.setup.batch_size,
            create_training_requirements(model, row_weights),
        )
        runner.set_row_weights(row_weights)
        runner.loop.fully_sampled_batch_count = int(
            np.clip(_FULL_SAMPLING_COST_BUDGET // runner.row_cost, 16, FULLY_SAMPLED_BATCH_COUNT)
        )
        # A pending update can change the weights after an epoch without errors.
        default_stop_loss = 0.0 if rule.stops_at_zero_loss and not options.update_delay else -1.0
        runner.loop.stop_loss = default_stop_loss if options.stop_at is None else options.stop_at
        return runner

    def _count_epochs_to_queue(self) -> int:
        """Returns the number of epochs to run before the next checkpoint or measurement."""
        if self.early_stopping:
            return 1
        rows_per_call = min(_MAX_QUEUED_ROWS, self.runner.batches_per_call * self.setup.batch_size)
        epoch_count = min(rows_per_call // len(self.setup.train), self._remaining_epoch_count)
        if self.monitor:
            epoch_count = min(epoch_count, 2 * self.epoch_count // _DENSE_TEST_EPOCH_COUNT)
        return max(epoch_count, 1)

    def _run_queued_rows(self, epoch_count: int, batch_count: int | None) -> None:
        """Makes one kernel call. It first queues `epoch_count` epochs, if none are queued."""
        self.compiled_network.processor.wait_for_kernels()  # compilation is not training time
        start_time = time.perf_counter()
        if not self._has_queued_epochs:
            rows = self._draw_row_order(epoch_count)
            self.runner.queue_rows(rows, len(self.setup.train), self._total_epoch_count)
        self._call_kernel(batch_count)
        self._has_queued_epochs = self.runner.has_pending_rows
        self.seconds += time.perf_counter() - start_time
        if not self._has_queued_epochs:
            self._finish_epochs()

    def _finish_epochs(self) -> None:
        loop = self.runner.loop
        losses = loop.losses[: loop.cursor.position // len(self.setup.train)]
        self._loss_chunks.append(losses)
        self.epoch_count += len(losses)
        if not np.isfinite(losses[-1]):
            raise self._create_divergence_error()
        if self.monitor:
            epoch, state = self._total_epoch_count, self.compiled_network.processor.get_state()
            loss = self.monitor.record_loss(epoch, state)
            if self.early_stopping:
                self.early_stopping.record_epoch(epoch, loss, state)

    def _draw_row_order(self, epoch_count: int) -> RowIndices:
        """Returns the row indices of the next `epoch_count` epochs."""
        options, rows = self.initial_model.options, self.setup.train.rows
        if options.sequence or not options.shuffle:
            return rows if epoch_count == 1 else np.tile(rows, epoch_count)
        epochs = range(self._total_epoch_count, self._total_epoch_count + epoch_count)
        return rows[draw_permutations(options.seed, "order", epochs, len(rows))]

    def _call_kernel(self, batch_count: int | None) -> None:
        """Runs up to `batch_count` batches, or a single one while steps are being traced."""
        if len(self.trace) >= self._trace_step_count:
            batch_count = batch_count or self.runner.batches_per_call
            if not self._fused_loop.try_run_batches(batch_count, self._estimate_batch_count()):
                self.runner.run_batches(batch_count)
            return
        cursor = self.runner.loop.cursor
        start = cursor.position
        self.runner.run_batches(1)
        rows = cursor.row_indices.reshape(-1)[start : cursor.position]
        is_supervised = self.initial_model.rule.supervised
        self.trace.append(read_step_trace(self.compiled_network, rows, is_supervised=is_supervised))

    def _estimate_batch_count(self) -> int:
        """Returns the batches still to run. A run that may stop early is expected to double."""
        epoch_count = self._remaining_epoch_count
        if self.early_stopping or self.runner.loop.stop_loss >= 0:
            epoch_count = min(epoch_count, max(self.epoch_count, 1))
        return epoch_count * -(-len(self.setup.train) // self.setup.batch_size)

    def _create_divergence_error(self) -> DivergenceError:
        rate = self.initial_model.options.rate or 0.0
        return DivergenceError(
            f"training diverged on {self.initial_model.backend} in epoch {self.epoch_count}: the "
            f"loss or the weights are not finite. Try a lower rate, such as --rate {rate / 10:.2g}"
        )


def train_unchecked(
    setup: TrainingSetup, backend: Backend, report_progress: EpochCallback = lambda _: None
) -> tuple[Model, EpochDriver]:
    """Trains `setup` on `backend` without format validation, evaluation or diagnostics."""
    driver = EpochDriver(setup, replace(setup.initial_model, backend=backend, state={}))
    for _ in driver.run_epochs(report_progress):
        pass
    return driver.build_model(finished=True), driver
