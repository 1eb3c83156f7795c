"""Validation of a backend's formats against the weights, errors and targets of a run."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from neurosim.common.errors import InputError
from neurosim.inference.data_binding import DataBinding
from neurosim.model.model import Model
from neurosim.network.plan import plan_ticks
from neurosim.preprocessing.columns import map_output_columns
from neurosim.runtime.format_validation import FormatValidationResult, validate_formats
from neurosim.training.setup import TrainingSetup


def validate_training_formats(
    setup: TrainingSetup, model: Model, study: bool
) -> FormatValidationResult:
    """Checks that the formats of `model.backend` can represent the run's constants and errors.

    An out-of-range weight or target raises `InputError`. If `study` is set, it is counted and
    reported as a warning instead.
    """
    network, backend = setup.specified_network, model.backend
    plan = plan_ticks(network, sparse_layers=network.layers)
    validation = validate_formats(plan, backend, saturate=study)
    if not backend.is_integer:
        return validation
    _check_error_formats_are_signed(model)
    warnings, saturated_count = list(validation.warnings), validation.saturated_count
    for name, targets in _iter_layer_targets(setup, model):
        encoding = backend.encoding("activation", name)
        lsb, low, high = encoding.format.step, float(targets.min()), float(targets.max())
        min_allowed, max_allowed = (encoding.min_code - 1) * lsb, (encoding.max_code + 1) * lsb
        if low < min_allowed or high > max_allowed:
            message = (
                f"targets run from {low:g} to {high:g}, outside the activation format of layer "
                f'"{name}", {encoding.format}; '
                f"{name}.activation={encoding.format.fit_range(low, high)} would hold them"
            )
            if not study:
                raise InputError(message)
            warnings.append(message)
            saturated_count += int(((targets < min_allowed) | (targets > max_allowed)).sum())
        error_format = backend.encoding("error", name).format
        if 2.0**error_format.integer_bits < high - low:
            warnings.append(
                f'layer "{name}": its error format, {error_format}, cannot hold target - output, '
                f"which can reach {high - low:g}"
            )
    return FormatValidationResult(tuple(warnings), saturated_count)


def _check_error_formats_are_signed(model: Model) -> None:
    for name in sorted(DataBinding(model).plan.layers_requiring_gradient):
        error_format = model.backend.encoding("error", name).format
        if not error_format.signed:
            suggestion = f"s{max(error_format.width, 2)}/{error_format.fraction_bits - 1}"
            raise InputError(
                f'layer "{name}" has the unsigned error format {error_format}, but errors can be '
                f"negative: add error={suggestion}"
            )


def _iter_layer_targets(setup: TrainingSetup, model: Model) -> Iterator[tuple[str, Any]]:
    """Yields the name of each output layer and the target values that it must represent."""
    encoder, targets = model.encoder, setup.train.data.targets
    if targets is None:
        return
    layer_columns = map_output_columns(model.network).items()
    if encoder.task.kind == "classify":
        for name, columns in layer_columns:
            yield name, np.array([min(model.negative_class_targets[columns]), 1])
    elif encoder.task.kind == "regress":
        values = encoder.task.encode_targets(setup.train.select_values(targets))
        scaled = values if encoder.targets.is_identity else encoder.targets.transform(values)
        for name, columns in layer_columns:
            yield name, scaled[:, columns]
