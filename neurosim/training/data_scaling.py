"""Selects and fits the scaling of a new model's inputs and targets."""

from dataclasses import replace

from neurosim.data import Dataset
from neurosim.model.model import Model
from neurosim.model.network_selection import uses_tuned_defaults
from neurosim.preprocessing.scaling import (
    Scaling,
    fit_column_scaling,
    fit_robust_scaling,
    fit_standard_scaling,
    fit_uniform_gain,
)
from neurosim.preprocessing.splitting import RowSelection
from neurosim.rules.data_defaults import sample_row_indices


def fit_model_scaling(model: Model, train_rows: RowSelection, has_user_weights: bool) -> Model:
    """Fits the scaling on `train_rows`. If the rule supplies it, `options.scale` stays None."""
    encoder, options, data = model.encoder, model.options, train_rows.data
    allows_rule_scaling = not (options.scale or has_user_weights)
    if allows_rule_scaling and (rule_scaling := model.rule.scaling(data.inputs, train_rows.rows)):
        return replace(model, encoder=encoder.model_copy(update={"inputs": rule_scaling}))
    scale = options.scale or _get_default_scale(model, data, has_user_weights)
    model = replace(model, options=options.model_copy(update={"scale": scale}))
    if scale == "none":
        return model
    scalings = {
        "inputs": _fit_inputs(model, train_rows),
        "targets": _fit_targets(model, train_rows),
    }
    return replace(model, encoder=encoder.model_copy(update=scalings))


def _fit_inputs(model: Model, train_rows: RowSelection) -> Scaling:
    inputs, rows = train_rows.data.inputs, train_rows.rows
    if model.options.scale == "robust":
        sample = inputs.take(rows[sample_row_indices(len(rows), inputs.shape[1])], axis=0)
        return fit_robust_scaling(sample, preserves_tails=model.encoder.task.kind == "regress")
    return (fit_uniform_gain if model.options.scale == "gain" else fit_column_scaling)(inputs, rows)


def _fit_targets(model: Model, train_rows: RowSelection) -> Scaling:
    options, task, network = model.options, model.encoder.task, model.network
    if task.kind != "regress" or train_rows.data.targets is None:
        return Scaling()
    targets = task.encode_targets(train_rows.data.targets)
    is_linear = all(network.layers[name].transfer == "linear" for name in network.output_layers)
    if options.scale == "robust" and is_linear:
        return fit_standard_scaling(train_rows.select_values(targets))
    has_one_gain = options.sequence and options.scale == "gain"
    return (fit_uniform_gain if has_one_gain else fit_column_scaling)(targets, train_rows.rows)


def _get_default_scale(model: Model, data: Dataset, has_user_weights: bool) -> str:
    if data.is_logic_gate or has_user_weights:
        return "none"
    if model.options.sequence or data.image_shape:
        return "gain"
    return "robust" if uses_tuned_defaults(model.options, model.rule, data) else "columns"
