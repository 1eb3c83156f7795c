"""One training run on one backend: `train` makes one, and a study makes many."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from neurosim.backends.spec import BackendLike, parse_backend
from neurosim.common.progress import ProgressCallback
from neurosim.data import DataLike
from neurosim.inference.evaluation import evaluate_model
from neurosim.model.model import Model
from neurosim.model.serialization import ModelLike, load_model, save_model
from neurosim.runtime.format_validation import FormatValidationResult
from neurosim.training.epoch_driver import EpochDriver
from neurosim.training.format_checks import validate_training_formats
from neurosim.training.result import TrainResult
from neurosim.training.resuming import create_resume_setup
from neurosim.training.setup import TrainingSetup, create_initial_setup

log = logging.getLogger("neurosim")


def create_setup(
    data: DataLike, targets: Any = None, *, resume: ModelLike | None = None, **options: Any
) -> TrainingSetup:
    """Returns the setup for a new model, or for further training of the model `resume`."""
    data = data if targets is None else (data, targets)
    if resume is None:
        return create_initial_setup(data, **options)
    return create_resume_setup(load_model(resume), data, **options)


def run_training(
    setup: TrainingSetup,
    backend: BackendLike,
    *,
    study: bool = False,
    trace: int = 0,
    progress: ProgressCallback | None = None,
    checkpoint: tuple[Path, float] | None = None,
) -> TrainResult:
    """Validates the formats, trains, and evaluates the trained model.

    Args:
        setup: The initial model and the data.
        backend: The backend to train on. If it is not the model's, saved state is discarded.
        study: Saturate out-of-range constants instead of raising `InputError`, and return the
            warnings without logging them.
        trace: The number of initial steps to record.
        progress: Called with the backend's name, the completed epochs and the total.
        checkpoint: The checkpoint's path, and the minimum interval between writes in seconds.
    """
    driver, format_check = start_training(setup, backend, study=study, trace=trace)
    initial_model = driver.initial_model
    last_save_time = time.monotonic()

    def report_progress(completed_epochs: float) -> None:
        if progress:
            progress(
                str(initial_model.backend), completed_epochs, initial_model.options.epochs or 0
            )

    for _ in driver.run_epochs(report_progress):
        if checkpoint and not driver.is_finished:
            checkpoint_path, interval_seconds = checkpoint
            if time.monotonic() - last_save_time >= interval_seconds:
                save_model(driver.build_model(finished=False), checkpoint_path)
                last_save_time = time.monotonic()
    return build_result(driver, driver.build_model(finished=True), format_check)


def start_training(
    setup: TrainingSetup, backend: BackendLike, *, study: bool = False, trace: int = 0
) -> tuple[EpochDriver, FormatValidationResult]:
    """Validates the formats, and compiles the network. The arguments are `run_training`'s."""
    initial_model, parsed_backend = setup.initial_model, parse_backend(backend)
    if parsed_backend != initial_model.backend:
        initial_model = replace(initial_model, backend=parsed_backend, state={})
    format_check = validate_training_formats(setup, initial_model, study)
    if not study:
        for warning in format_check.warnings:
            log.warning(warning)
    return EpochDriver(setup, initial_model, trace, monitors_test=True), format_check


def build_result(
    driver: EpochDriver, model: Model, format_check: FormatValidationResult
) -> TrainResult:
    """Evaluates `model`, which `driver` has built."""
    setup = driver.setup
    return TrainResult(
        setup=setup,
        model=model,
        on_train=evaluate_model(model, setup.train),
        on_test=setup.test and evaluate_model(model, setup.test),  # type: ignore[arg-type]
        losses=driver.losses,
        holdout_curve=driver.monitor.curve if driver.monitor else None,
        best_epoch=driver.early_stopping.best_epoch if driver.early_stopping else None,
        seconds=driver.seconds,
        statistics=driver.compiled_network.get_statistics(),
        warnings=format_check.warnings,
        saturated_count=format_check.saturated_count,
        trace=driver.trace,
    )
