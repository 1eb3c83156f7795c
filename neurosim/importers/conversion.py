"""Converts an `ImportedNetwork` to a `Model` that can predict and resume training."""

import logging
from dataclasses import replace
from itertools import pairwise

import numpy as np

from neurosim.backends.spec import Backend, parse_backend
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.importers.chain import AffineTransform, DenseLayer, ImportedNetwork, list_layer_names
from neurosim.importers.fixed_point import convert_to_fixed_point
from neurosim.importers.scalers import quantize_scaler
from neurosim.model.model import DataEncoder, Model
from neurosim.model.options import parse_options
from neurosim.network.graph import Network
from neurosim.network.layer import Transfer
from neurosim.network.plan import plan_patterns
from neurosim.network.serialization import load_network
from neurosim.preprocessing.scaling import Scaling
from neurosim.preprocessing.target_encoding import Task
from neurosim.rules.base import LearningRateContext

logger = logging.getLogger("neurosim")

# Divides the default learning rate, so that fine-tuning does not destroy the imported weights.
_FINE_TUNING_RATE_DIVISOR = 8


def convert_to_model(imported: ImportedNetwork, target_columns: tuple[str, ...] | None) -> Model:
    """Builds a model on `float`, or on `fixed` if the network is quantized.

    Args:
        imported: The network and its metadata, with the user's overrides applied.
        target_columns: The names of the target columns, if specified.

    Raises:
        InputError: If the names, labels or target scaler do not fit the network, or a weight or
            bias is not finite.
    """
    chain = imported.chain
    task = _infer_task(imported, len(target_columns or ()))
    if imported.columns and len(imported.columns) != chain.input_count:
        raise InputError(
            f"--columns has {format_count(len(imported.columns), 'name')}, "
            f"but {imported.name} has {format_count(chain.input_count, 'input')}"
        )
    if target_columns and len(target_columns) != task.columns:
        raise InputError(
            f"--target has {format_count(len(target_columns), 'name')}, "
            f"but {imported.name} predicts {format_count(task.columns, 'column')}"
        )
    if task.kind == "classify" and imported.target_scaler:
        raise InputError(
            f"{imported.name} is a classifier, whose targets are not scaled; omit --target-scaler"
        )
    if imported.is_quantized:
        input_scaling, layers, backend = convert_to_fixed_point(chain, imported.name)
    else:
        input_scaling, residual = quantize_scaler(chain.scaler)
        layers = [chain.layers[0].fold_input_transform(residual), *chain.layers[1:]]
        backend = parse_backend("float")
    network = _build_network(layers, imported.name)
    encoder = DataEncoder(
        task=task,
        inputs=input_scaling,
        targets=imported.target_scaler.to_scaling() if imported.target_scaler else Scaling(),
        columns=imported.columns,
        target_columns=target_columns,
        image_shape=imported.image_shape,
    )
    quantizers = {"x": chain.input_quantizer} | {
        name: layer.quantizer for name, layer in zip(network.layers, layers, strict=True)
    }
    return replace(
        _build_trainable_model(network, backend, encoder),
        quantized_signals=tuple(name for name, quantizer in quantizers.items() if quantizer),
    )


def prepend_scaler(imported: ImportedNetwork, scaler: AffineTransform) -> ImportedNetwork:
    """Applies the user's `scaler` before any input scaling that the network has itself."""
    chain = imported.chain
    if not chain.scaler.is_identity:
        logger.warning(
            "%s scales its own inputs, and the scaler that you passed is applied before that; "
            "omit it if they are the same scaler",
            imported.name,
        )
    return replace(imported, chain=replace(chain, scaler=scaler.compose_with(chain.scaler)))


def _infer_task(imported: ImportedNetwork, target_name_count: int) -> Task:
    output_count, transfer = imported.chain.output_count, imported.chain.output_transfer
    is_classifier = transfer in ("softmax", "logistic") or output_count > 1
    kind = imported.task_kind or ("classify" if is_classifier else "regress")
    if imported.task_kind is None and transfer != "softmax":
        logger.info(
            "%s does not specify a task, so it is assumed to be %s; pass --task %s to override",
            imported.name,
            kind,
            "regress" if kind == "classify" else "classify",
        )
    if kind == "regress":
        return Task(kind=kind, columns=output_count, neurons=output_count)
    is_multilabel = imported.is_multilabel or target_name_count == output_count
    column_count = output_count if is_multilabel else 1
    class_count = 2 if column_count == output_count else output_count
    labels = imported.labels or tuple(range(class_count))
    if len(labels) != class_count:
        raise InputError(
            f"--labels has {len(labels)}, but {imported.name} has {class_count} classes"
        )
    return Task(
        kind=kind, columns=column_count, labels=(labels,) * column_count, neurons=output_count
    )


def _build_network(layers: list[DenseLayer], source_name: str) -> Network:
    names, layer_specs = list_layer_names(len(layers)), {}
    for name, layer in zip(names, layers, strict=True):
        if not (np.isfinite(layer.weights).all() and np.isfinite(layer.bias).all()):
            raise InputError(f'{source_name}: layer "{name}" has a non-finite weight or bias')
        layer_specs[name] = {
            "size": len(layer.bias),
            "transfer": layer.transfer,
            "bias": layer.bias,
            "strict": layer.is_strict,
        }
    connections = [
        {"from": sender, "to": receiver, "weights": layer.weights, "delay": 0}
        for (sender, receiver), layer in zip(pairwise(["x", *names]), layers, strict=True)
    ]
    inputs = {"x": layers[0].weights.shape[1]}
    return load_network({"inputs": inputs, "layers": layer_specs, "connections": connections})


def _build_trainable_model(network: Network, backend: Backend, encoder: DataEncoder) -> Model:
    """Selects the rule, loss and learning rate that `train --resume` will use."""
    transfer = network.layers["y"].transfer
    is_classifier = encoder.task.kind == "classify"
    uses_cross_entropy = transfer == "softmax" or (is_classifier and transfer == "logistic")
    outputs_logits = is_classifier and transfer == "linear"
    probability_transfer: Transfer = "softmax" if encoder.task.is_one_hot else "logistic"
    options, rule = parse_options(
        {
            "rule": "perceptron" if transfer == "step" else "backprop",
            "loss": "cross-entropy" if uses_cross_entropy else "squared",
            "output_transfer": probability_transfer if outputs_logits else None,
            "task": encoder.task.kind,
            "holdout": 0.0,  # the network may have been trained on any row
        }
    )
    assert options.loss is not None
    input_count = network.inputs["x"]
    context = LearningRateContext(
        plan_patterns(network), options.loss, rule.batch, lambda: input_count
    )
    learning_rate = rule.default_rate(context) / _FINE_TUNING_RATE_DIVISOR
    options = options.model_copy(update={"rate": learning_rate, "batch": rule.batch})
    return Model(network, backend, options, rule, encoder)
