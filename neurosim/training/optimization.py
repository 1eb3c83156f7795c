"""Turns a model's optimizer options into a schedule length, row weights and kernel requirements."""

import math
from dataclasses import replace

import numpy as np

from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.model.model import Model
from neurosim.model.options import format_flag
from neurosim.preprocessing.splitting import RowSelection
from neurosim.rules.schedule import AnnealedRule
from neurosim.runtime.compiled_network import TrainingRequirements

_CLASS_WEIGHT_BITS = 6  # the significant bits of the smallest class weight


def resolve_schedule(model: Model) -> Model:
    """Returns `model` with its schedule's length in its options, so that resuming continues it."""
    options = model.options
    if not options.has_schedule:
        for key in ("schedule_epochs", "schedule_floor"):
            if options.schedule is None and getattr(options, key) is not None:
                raise InputError(f"{format_flag(key)} needs --schedule step or --schedule cosine")
        return model
    if isinstance(model.rule, AnnealedRule):
        raise InputError(
            f"--schedule does not apply to --rule {options.rule}, which has its own: "
            "use --cooling and --anneal"
        )
    if options.schedule_epochs or not options.epochs:
        return model
    epoch_count = model.progress.epochs + options.epochs
    return replace(model, options=options.model_copy(update={"schedule_epochs": epoch_count}))


def compute_row_weights(model: Model, selection: RowSelection) -> FloatArray | None:
    """Returns a weight for each row of `selection.data`, or None without `--class-weight`.

    The weights balance the classes within `selection`. All other rows have the weight 1.
    """
    task, targets = model.encoder.task, selection.data.targets
    if model.options.class_weight != "balanced":
        return None
    if task.kind != "classify" or task.columns > 1 or targets is None:
        raise InputError(
            f"--class-weight balanced needs one target column of classes, but the task is: {task}"
        )
    class_indices = task.get_class_indices(targets[selection.rows])[:, 0]
    _, inverse, counts = np.unique(class_indices, return_inverse=True, return_counts=True)
    class_weights = len(class_indices) / (len(counts) * counts)
    scale = 2 ** (_CLASS_WEIGHT_BITS - math.frexp(class_weights.min())[1])
    row_weights = np.ones(len(targets))
    row_weights[selection.rows] = (np.rint(class_weights * scale) / scale)[inverse]
    return row_weights


def get_default_rate_divisor(model: Model, selection: RowSelection, batch_size: int) -> float:
    """Returns the power of two that keeps a default rate stable under class weights and delay.

    One row of a rare class can dominate its batch. Its update is then large enough to undo the
    earlier ones, and to exceed a device's maximum pulse. The largest stable rate of delayed LMS is
    roughly inversely proportional to 1 + its delay.
    """
    row_weights = compute_row_weights(model, selection)
    excess = 1.0 if row_weights is None else row_weights.max() / math.sqrt(batch_size)
    delay_divisor = 1 << (model.options.update_delay or 0).bit_length()
    return math.ldexp(0.5, math.frexp(max(excess, 1.0))[1]) * delay_divisor


def create_training_requirements(
    model: Model, row_weights: FloatArray | None = None
) -> TrainingRequirements:
    """Returns what the rule and the options of `model` need from the compiled network."""
    options, rule, task = model.options, model.rule, model.encoder.task
    assert options.rate is not None
    class_weights = () if row_weights is None else tuple(np.unique(row_weights).tolist())
    requirements = TrainingRequirements(
        rate=options.rate,
        optimizer=options.create_optimizer(class_weights),
        uses_derivatives=rule.trains_hidden_layers,
        uses_division=rule.uses_division,
        class_count=task.neurons if task.is_one_hot else 0,
        schedule=options.create_schedule(),
    )
    return rule.learning(requirements)
