"""The setup for further training of a saved model."""

import logging
from dataclasses import replace
from typing import Any

from neurosim.backends.pulses import has_write_faults
from neurosim.backends.spec import Backend
from neurosim.common.errors import InputError
from neurosim.data import DataLike, Dataset
from neurosim.data.tabular.dialect import Dialect
from neurosim.model.data_loading import load_labelled_data
from neurosim.model.model import Model
from neurosim.model.optimizer_options import OptimizerOptions
from neurosim.model.options import parse_options, resolve_aliases
from neurosim.model.state_validation import check_state_matches_network
from neurosim.model.weight_read import restore_weight_registers
from neurosim.preprocessing.target_encoding import Task
from neurosim.runtime.device_programming import program_network
from neurosim.training.holdout import record_trained_rows, split_dataset
from neurosim.training.setup import (
    TrainingSetup,
    create_training_plan,
    get_default_rate,
    replace_options,
    resolve_duration,
    split_validation_rows,
)

log = logging.getLogger("neurosim")

_MUTABLE_OPTIONS = (
    *("rate", "epochs", "batch", "stop_at", "stall_epochs", "shuffle"),
    *("missing", *Dialect.model_fields),  # further data may be in another kind of file
)


def create_resume_setup(
    model: Model, data: DataLike, *, test: DataLike | None = None, **raw_options: Any
) -> TrainingSetup:
    """Returns a setup with the saved options of `model`, so the holdout rows stay the same."""
    check_state_matches_network(model)
    model = restore_weight_registers(model)
    if model.outputs_logits:
        model = _restore_output_transfer(model)
    saved = model.options.model_dump() | model.rule.model_dump()
    requested = resolve_aliases(raw_options)
    if requested.pop("network", None) is not None:
        raise InputError("--resume takes its network from the model: remove --network")
    if requested.get("rule", saved["rule"]) != saved["rule"]:
        raise _create_immutable_option_error("rule", saved["rule"], requested["rule"])
    remaining_epochs = model.progress.epochs_left or None
    implied = {"epochs": remaining_epochs}
    if "epochs" in requested:  # that many run, unless --stall-epochs is passed as well
        implied["stall_epochs"] = None
    rate = parse_options({"rate": requested.get("rate", saved["rate"])})[0].rate
    if rate != saved["rate"] and "schedule" not in requested:  # a new --rate is constant
        implied |= dict.fromkeys(("schedule", "schedule_epochs", "schedule_floor"))
    options, rule = parse_options(saved | implied | requested)
    is_imported = model.progress.rows == 0 and not model.state
    mutable_keys = {*_MUTABLE_OPTIONS, *OptimizerOptions.model_fields, *type(rule).model_fields}
    if is_imported:
        mutable_keys |= {"holdout", "validation", "seed"}
    mutable_keys -= {*rule.shaped_by, *rule.keeps}
    inferred = _infer_effective_options(model)
    for key, value in (options.model_dump() | rule.model_dump()).items():
        is_changed = key in requested and value not in (saved[key], inferred.get(key))
        if is_changed and key not in mutable_keys:
            raise _create_immutable_option_error(key, inferred.get(key, saved[key]), value)
    model = replace(model, options=options, rule=rule)
    plan = create_training_plan(model.network, options, rule)
    rule.check(plan, options.loss or "squared")
    train_rows, test_rows = split_dataset(model, load_labelled_data(model, data), test)
    _reject_unknown_labels(model.encoder.task, train_rows.data)
    model = record_trained_rows(model, train_rows)
    train_rows, validation_rows = split_validation_rows(model, train_rows)
    setup = TrainingSetup(model, model.network, train_rows, test_rows, validation_rows)
    setup = resolve_duration(setup)
    if is_imported and options.rate and "rate" not in requested:
        # The importer chose the learning rate without access to any data.
        return replace_options(setup, rate=min(options.rate, get_default_rate(setup, plan)))
    return setup


def program_resumed_model(setup: TrainingSetup, backend: Backend) -> TrainingSetup:
    """Writes the weights of a resumed model to the devices of `backend`, unless they are its own.

    A model of format version 1 starts from its exact weights, so that it resumes with its bits.
    """
    model = setup.initial_model
    if backend.device == model.backend.device or model.trained_rows is None:
        return setup
    if not has_write_faults(backend):
        return setup
    network = program_network(model.network, backend, model.options.seed)
    return replace(setup, initial_model=replace(model, network=network, state={}))


def _infer_effective_options(model: Model) -> dict[str, Any]:
    """Returns the values that defaulted options resolved to. Passing one is not a change."""
    layers, encoder = model.network.layers, model.encoder
    positions = tuple(str(index + 1) for index in encoder.target_positions or ())
    options: dict[str, Any] = {"target": encoder.target_columns or positions}
    if model.rule.supervised and "y" in layers:
        hidden_layers = [layer for name, layer in layers.items() if name.startswith("hidden")]
        options["hidden"] = tuple(layer.size for layer in hidden_layers)
        options["transfer"] = [*hidden_layers, layers["y"]][0].transfer
        options["output_transfer"] = layers["y"].transfer
    return options


def _reject_unknown_labels(task: Task, data: Dataset) -> None:
    if task.kind != "classify" or data.targets is None:
        return
    if labels := data.targets[task.get_class_indices(data.targets) < 0][:1].tolist():
        raise InputError(
            f"{data.name} has the class {labels[0]!r}, for which the model has no output neuron"
        )


def _create_immutable_option_error(key: str, saved: Any, requested: Any) -> InputError:
    return InputError(
        f"--resume cannot change {key}: the model has {_format_option_value(saved)}, "
        f"and you gave {_format_option_value(requested)}"
    )


def _format_option_value(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "none"
    return "its default" if value is None else str(value)


def _restore_output_transfer(model: Model) -> Model:
    """Switches an imported classifier to its output transfer function and cross-entropy.

    Squared loss on its logits would destroy the trained weights.
    """
    network, transfer = model.network, model.options.output_transfer
    log.info(f"the model ends in logits: training it through {transfer}")
    output_layers = {
        name: network.layers[name].model_copy(update={"transfer": transfer})
        for name in network.output_layers
    }
    return replace(
        model,
        network=network.model_copy(update={"layers": network.layers | output_layers}),
        options=model.options.model_copy(update={"loss": "cross-entropy"}),
    )
