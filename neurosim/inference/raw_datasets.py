"""Conversion between integer codes and values, for `train --raw` and `predict --raw`."""

from dataclasses import replace
from typing import Any

import numpy as np

from neurosim.backends.spec import Backend
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.data import DataLike, Dataset, Table, load, read_with_hex_mask
from neurosim.inference.prediction import Prediction
from neurosim.model.backend_selection import keep_quantizers
from neurosim.model.data_loading import load_model_data
from neurosim.model.model import Model
from neurosim.model.options import parse_options
from neurosim.network.graph import Network
from neurosim.network.serialization import load_network
from neurosim.preprocessing import raw_codes
from neurosim.preprocessing.columns import (
    map_input_columns,
    map_output_columns,
    reorder_target_columns,
)
from neurosim.preprocessing.scaling import Scaling


def load_raw_dataset(model: Model, source: DataLike, backend: Backend, offset: int) -> Dataset:
    """Loads codes in the formats of `backend`, subtracts `offset`, and returns their values."""
    data, hex_mask = read_with_hex_mask(
        source, lambda table: load_model_data(model, table, codes=True), model.options
    )
    data = replace(data, columns=data.columns or model.encoder.columns)
    backend, is_regression = keep_quantizers(model, backend), model.encoder.task.kind == "regress"
    return _decode_dataset(data, hex_mask, model.network, backend, offset, is_regression)


def decode_training_arguments(
    arguments: dict[str, Any], backend: Backend | None, offset: int
) -> dict[str, Any]:
    """Returns the `arguments` of `create_setup`, with "data" and "test" decoded to values."""
    sources = {key: arguments[key] for key in ("data", "test") if arguments[key] is not None}
    model: Model | None = arguments["resume"]
    if arguments.get("scale") not in (None, "none") or (model and _has_scaling(model)):
        raise InputError("--raw reads unscaled codes, so it cannot go with a scaling")
    if model:
        return arguments | {
            key: load_raw_dataset(model, source, backend or model.backend, offset)
            for key, source in sources.items()
        }
    options, rule = parse_options(
        {key: value for key, value in arguments.items() if key not in (*sources, "network")}
    )
    task = options.task or ("regress" if rule.supervised else None)
    network = None if arguments["network"] is None else load_network(arguments["network"])

    def load_codes(source: DataLike) -> Dataset:
        if options.sequence and isinstance(source, Table):
            source.reject_blank_rows()
        data = load(source, target=options.target, labelled=rule.supervised, codes=True)
        return reorder_target_columns(data, network)

    datasets = {}
    for key, source in sources.items():
        data, hex_mask = read_with_hex_mask(source, load_codes, options)
        datasets[key] = _decode_dataset(data, hex_mask, network, backend, offset, task == "regress")
    return arguments | datasets | {"scale": "none", "task": task}


def remove_scaling(model: Model) -> Model:
    """Returns `model` with identity scaling for inputs and targets."""
    if not _has_scaling(model):
        return model
    encoder = model.encoder.model_copy(update={"inputs": Scaling(), "targets": Scaling()})
    return replace(model, encoder=encoder)


def encode_prediction(prediction: Prediction) -> Prediction:
    """Converts outputs, and a regression's predictions, to codes. Float results are unchanged."""
    model = prediction.model
    if not model.backend.is_integer:
        return prediction
    codes: Any = np.hstack(
        [
            raw_codes.encode_values(
                prediction.outputs[:, columns], model.backend.encoding("activation", name).format
            )
            for name, columns in map_output_columns(model.network).items()
        ]
    )
    predictions = prediction.predictions
    if model.encoder.task.kind == "regress":
        predictions = codes.reshape(predictions.shape)
    return replace(prediction, outputs=codes, predictions=predictions)


def _has_scaling(model: Model) -> bool:
    return not (model.encoder.inputs.is_identity and model.encoder.targets.is_identity)


def _decode_dataset(
    data: Dataset,
    hex_mask: Dataset | None,
    network: Network | None,
    backend: Backend | None,
    offset: int,
    is_regression: bool,
) -> Dataset:
    """Converts the inputs of `data`, and a regression's targets, from codes to values.

    `hex_mask` marks the cells that were written in hexadecimal. If `network` is None, it will be
    generated, with the input `x` and the output layer `y`.
    """
    if backend is None or not backend.is_integer:
        raise InputError(
            "--raw needs formats for its codes: add one such as --backend fixed:s16/12"
        )

    def decode_array(codes: Any, is_hex: Any, role: str, column_map: dict[str, Any]) -> FloatArray:
        values = np.array(codes, np.float64)
        for name, columns in column_map.items():
            values[:, columns] = raw_codes.decode_codes(
                values[:, columns],
                backend.encoding(role, name).format,
                offset,
                f'{data.name}, {role} of "{name}"',
                None if is_hex is None else is_hex[:, columns],
            )
        return values

    input_columns = map_input_columns(network, data.columns) if network else {"x": slice(None)}
    targets = data.targets
    if is_regression and targets is not None and targets.dtype.kind != "U":
        output_columns = map_output_columns(network) if network else {"y": slice(None)}
        targets = decode_array(targets, hex_mask and hex_mask.targets, "activation", output_columns)
    inputs = decode_array(data.inputs, hex_mask and hex_mask.inputs, "input", input_columns)
    test = data.test and _decode_dataset(data.test, None, network, backend, offset, is_regression)
    return replace(data, inputs=inputs, targets=targets, test=test)
