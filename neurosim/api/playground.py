"""`SteppedRun`: the training run of `train`, advanced in steps by the caller."""

from dataclasses import replace
from typing import Any

from neurosim.backends.spec import Backend
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import DivergenceError
from neurosim.model.model import Model
from neurosim.training.result import TrainResult
from neurosim.training.run import build_result, start_training
from neurosim.training.setup import TrainingSetup, replace_options

_DURATION_DEPENDENT_OPTIONS = {
    "rate",
    "schedule",
    "schedule_epochs",
    "weight_decay",
    "stall_epochs",
}


class SteppedRun:
    """Trains `setup` on `backend` with the epoch driver of `train`, one batch or epoch per call.

    Attributes:
        driver: The epoch driver. Its compiled network holds the signals of the last step.
        format_check: The warnings about the backend's formats.
        previous_weights: Each trainable matrix before the last step, by signal name.
        failure: The error message if training diverged.
    """

    def __init__(self, setup: TrainingSetup, backend: Backend) -> None:
        self.setup, self.backend = setup, backend
        self.driver, self.format_check = start_training(setup, backend)
        self.previous_weights: dict[str, FloatArray] = {}
        self.failure: str | None = None
        self._model: Model | None = None

    @property
    def is_finished(self) -> bool:
        return self.failure is not None or self.driver.is_finished

    @property
    def completed_epochs(self) -> float:
        """The number of epochs so far, including a fraction of the current one."""
        return self.driver.epoch_count + self.driver.epoch_row_position / len(self.setup.train)

    def run_step(self) -> None:
        """Trains on one batch, unless the run is finished."""
        self._run_batches(1)

    def run_epoch(self) -> None:
        """Trains to the end of the current epoch, unless the run is finished."""
        remaining_row_count = len(self.setup.train) - self.driver.epoch_row_position
        self._run_batches(-(-remaining_row_count // self.setup.batch_size))

    def get_model(self) -> Model:
        """Returns the model with the current weights.

        Raises:
            DivergenceError: Training has diverged.
        """
        if self.failure:
            raise DivergenceError(self.failure)
        self._model = self._model or self.driver.build_model(finished=self.driver.is_finished)
        return self._model

    def build_result(self) -> TrainResult:
        """Evaluates the current model as if the run had been requested to end here."""
        result = build_result(self.driver, self.get_model(), self.format_check)
        setup = replace_options(self.setup, **self.get_stopping_options())
        return replace(result, setup=setup)  # so that a reference run on float ends here too

    def get_stopping_options(self) -> dict[str, Any]:
        """Returns the options with which `train` ends at the last completed epoch of this run.

        They include each default that depends on the number of epochs.
        """
        if self.is_finished:
            return {}
        options = self.driver.initial_model.options.model_dump(include=_DURATION_DEPENDENT_OPTIONS)
        return options | {"epochs": self.driver.epoch_count}

    def _run_batches(self, batch_count: int) -> None:
        if self.is_finished:
            return
        self._model = None
        processor = self.driver.compiled_network.processor
        try:
            if batch_count > 1:
                self.driver.run_batches(batch_count - 1)
            self.previous_weights = {
                name: processor.read(entry.signal)
                for name, entry in processor.entries.items()
                if entry.role in ("weight", "bias") and entry.state
            }
            self.driver.run_batches(1)
        except DivergenceError as error:
            self.failure = str(error)
