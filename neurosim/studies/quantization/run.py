"""Calibrates a model's formats, fine-tunes it in them, and keeps only what inference reads."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from neurosim.backends.formats import Encoding, Format
from neurosim.backends.spec import Backend
from neurosim.common.errors import InputError
from neurosim.common.progress import ProgressCallback
from neurosim.data import DataLike
from neurosim.inference.data_binding import DataBinding
from neurosim.inference.evaluation import compute_score
from neurosim.model.model import Model, TrainingProgress
from neurosim.model.options import resolve_aliases
from neurosim.model.weight_read import fold_weight_read
from neurosim.network.layer import THRESHOLD_TRANSFERS
from neurosim.network.plan import plan_ticks
from neurosim.runtime.format_validation import validate_formats
from neurosim.studies.quantization import transforms
from neurosim.studies.quantization.calibration import select_training_backend
from neurosim.studies.quantization.options import QuantizationOptions
from neurosim.studies.quantization.result import QuantizeResult
from neurosim.training.epoch_driver import train_unchecked
from neurosim.training.holdout_monitor import HoldoutMonitor
from neurosim.training.resuming import create_resume_setup
from neurosim.training.setup import TrainingSetup, replace_options, resolve_duration

_SCHEDULE_FLOOR = 2**-8  # a narrow weight keeps changing its code until the rate is this low
_RATE_FACTORS = (4, 1, 1 / 4, 1 / 16)  # on the model's own learning rate
_TRAINING_KEYS = ("error", "update_rounding")


def create_fine_tuning_setup(
    model: Model, data: DataLike, *, test: DataLike | None = None, **raw_options: Any
) -> TrainingSetup:
    """Returns the setup of `train --resume`, but with a schedule that starts again."""
    _check_model(model)
    model, requested = transforms.enable_straight_through(model), resolve_aliases(raw_options)
    defaults = {"schedule": "cosine", "schedule_floor": _SCHEDULE_FLOOR}
    setup = create_resume_setup(model, data, test=test, **defaults | requested)
    unset_keys = {"epochs", "schedule_epochs", "stall_epochs"} - requested.keys()
    return resolve_duration(replace_options(setup, **dict.fromkeys(unset_keys)), is_tuned=True)


def quantize_setup(
    setup: TrainingSetup, options: QuantizationOptions, progress: ProgressCallback | None = None
) -> QuantizeResult:
    """Quantizes `setup.initial_model`. The test rows only give scores."""
    start_time, original = time.perf_counter(), setup.initial_model
    if options.weight_bits == 1 and options.sparsity:
        raise InputError(
            "--weight-bits 1 gives only -1 and 1, so no weight can be pruned: "
            "use --weight-bits ternary with --sparsity"
        )
    model = replace(original, state={}, progress=TrainingProgress())
    if options.activation_bits == 1:
        model = transforms.binarize_activations(model, setup.train)
        model = transforms.enable_straight_through(model)
    if options.sparsity:
        model = replace(model, network=transforms.prune_network(model.network, options.sparsity))
    backend = select_training_backend(model, setup.train, options)
    validate_formats(plan_ticks(model.network), backend, saturate=True)
    model = _strip_model(
        _fine_tune(replace(setup, initial_model=model), backend, options, progress)
    )
    return QuantizeResult(
        setup=setup,
        model=model,
        train=compute_score(model, setup.train),
        test=compute_score(model, setup.test) if setup.test else None,
        original_train=compute_score(original, setup.train),
        original_test=compute_score(original, setup.test) if setup.test else None,
        epochs=model.progress.epochs,
        seconds=time.perf_counter() - start_time,
    )


def _check_model(model: Model) -> None:
    if not model.rule.supervised:
        raise InputError(
            f"quantize needs a model that learns from targets, and --rule {model.options.rule} "
            "uses none: train it with a weight_read format, or search its formats with bits"
        )
    for name, layer in model.network.layers.items():
        if not layer.is_standard:
            raise InputError(
                f'layer "{name}" has {layer.nonstandard_options[0]}, which cannot be quantized'
            )
    unrolled = DataBinding(model).unrolled
    if unrolled and (names := model.network.layers.keys() - unrolled.network.layers.keys()):
        raise InputError(f'the frozen layer "{min(names)}" of a sequence model cannot be quantized')


def _fine_tune(
    setup: TrainingSetup,
    backend: Backend,
    options: QuantizationOptions,
    progress: ProgressCallback | None,
) -> Model:
    """Returns the model of lowest loss: that of one learning rate, or the untuned one."""
    epoch_count, rate = setup.initial_model.options.epochs or 0, setup.initial_model.options.rate
    assert rate is not None
    factors = (_RATE_FACTORS if options.searches_rate else (1,)) if epoch_count else ()
    models = [train_unchecked(replace_options(setup, epochs=0), backend)[0]]

    def report_progress(completed_epochs: float) -> None:
        if progress:
            earlier_epochs = (len(models) - 1) * epoch_count
            progress("fine-tuning", earlier_epochs + completed_epochs, len(factors) * epoch_count)

    for factor in factors:
        trial = replace_options(setup, rate=rate * factor)
        models.append(train_unchecked(trial, backend, report_progress)[0])
    monitor = HoldoutMonitor(models[0], "validation", setup.validation or setup.train)
    return min(models, key=lambda model: monitor.compute_loss(model.state))


def _strip_model(model: Model) -> Model:
    """Removes the registers and the training state. No output changes."""
    network, backend = fold_weight_read(model.network, model.backend)
    biases, bias_formats = {}, {}
    for name, layer in network.layers.items():
        # The bias's further bits only decide how the potential rounds, so they round likewise.
        potential = backend.encoding("potential", name).format
        encoding = Encoding(
            replace(potential, width=potential.width + 1), constant_rounding="half_up"
        )
        codes = encoding.quantize_constants(layer.biases)
        width = int(np.maximum(codes, ~codes).max()).bit_length() + 1
        biases[name] = codes.astype(np.float64) * potential.step
        bias_formats[f"{name}.bias"] = Format(True, max(width, 2), potential.fraction_bits)
    options = tuple(item for item in backend.options if item[0] not in _TRAINING_KEYS)
    hidden_names = [
        name
        for name, layer in network.layers.items()
        if name not in network.output_layers and layer.transfer not in THRESHOLD_TRANSFERS
    ]
    return replace(
        model,
        network=plan_ticks(network).replace_parameters({}, biases),
        backend=Backend(backend.name, options).with_options(bias_formats),
        state={},
        quantized_signals=(*network.inputs, *hidden_names),
    )
