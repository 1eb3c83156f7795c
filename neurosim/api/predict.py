"""The `predict` command."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurosim.api.study_arguments import check_positive_integer
from neurosim.backends.spec import Backend, BackendLike, parse_backends
from neurosim.common.errors import InputError
from neurosim.common.text import format_count, format_names, format_number, quote_text
from neurosim.data import DataLike, Dataset
from neurosim.data.sources import apply_dialect
from neurosim.inference.input_range import find_first_far_input, get_training_range
from neurosim.inference.prediction import Prediction, predict_rows
from neurosim.inference.raw_datasets import encode_prediction, load_raw_dataset, remove_scaling
from neurosim.model.data_loading import load_model_data
from neurosim.model.model import Model
from neurosim.model.network_wrapping import wrap_network
from neurosim.model.options import parse_options
from neurosim.model.serialization import ModelLike, load_network_or_model
from neurosim.network.serialization import NetworkLike
from neurosim.preprocessing.raw_codes import validate_raw_options
from neurosim.preprocessing.splitting import select_all_rows
from neurosim.preprocessing.target_encoding import Task
from neurosim.runtime.device_programming import reject_training_only_options

log = logging.getLogger("neurosim")


def predict(
    model: ModelLike | NetworkLike,
    data: DataLike,
    *,
    backend: BackendLike | Sequence[BackendLike] | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    raw: bool = False,
    raw_offset: int = 0,
    delimiter: str | None = None,
    header: int | str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Prediction:
    """Runs a trained model, or a feedforward network, on new rows.

    Args:
        model: A model or a network, or the file of one.
        data: An array, a data frame, a path, or the name of a built-in data set. If it includes
            targets, the result has a score.
        backend: One or more backends. Default: the model's. With several, out-of-range weights
            saturate and are counted, instead of raising an error.
        seed: The seed of the machine whose devices hold the weights. Default: the model's.
        seeds: The number of machines to score, with seeds that count up from `seed`.
        raw: Read `data` as unscaled integer codes of the first backend's formats, and return
            outputs as codes.
        raw_offset: A value to subtract from each code, for offset binary. Requires `raw`.
        delimiter: The character between the cells of a table file. This and the next three
            default to the model's if all are None, and are otherwise detected.
        header: The row number of that file's column names, or "none".
        decimal: That file's decimal mark.
        encoding: That file's text encoding.

    Returns:
        The result on the first backend. Its `others` are the results on the remaining ones.

    Raises:
        InputError: The model file is invalid, or the data or the backend does not fit the model.
    """
    network, loaded_model = load_network_or_model(model)
    model = loaded_model or wrap_network(network)
    if loaded_model is None and any(max(item.delays, default=0) for item in network.connections):
        log.info("each row gives the network's settled outputs; simulate applies its delays")
    backends = parse_backends(backend) or [model.backend]
    for run_backend in backends:
        if run_backend is not model.backend and run_backend.device != model.backend.device:
            reject_training_only_options(run_backend)
    machine_seeds = _resolve_machine_seeds(model, backends, seed, seeds)
    if (delimiter, header, decimal, encoding) != (None, None, None, None):
        data = apply_dialect(
            data, codes=raw, delimiter=delimiter, header=header, decimal=decimal, encoding=encoding
        )
    if validate_raw_options(raw, raw_offset):
        dataset = load_raw_dataset(model, data, backends[0], raw_offset)
        model = remove_scaling(model)
    else:
        dataset = load_model_data(model, data, defer_finite_check=not model.options.sequence)
    _warn_unknown_labels(model.encoder.task, dataset.scorable or dataset)
    is_study = len(backends) > 1
    results = [
        _predict_dataset(model, dataset, each, is_study, machine_seeds, not (raw or index))
        for index, each in enumerate(backends)
    ]
    if not is_study:  # a study reports overflows in its table
        _check_input_range(results[0], dataset.name)
    if results[0].out_of_range_count:
        _warn_far_inputs(model, dataset, results[0].out_of_range_count)
    first, *others = map(encode_prediction, results) if raw else results
    if others or dataset.blank_rows:
        return replace(first, others=tuple(others), blank_rows=dataset.blank_rows)
    return first


def _predict_dataset(
    model: Model,
    data: Dataset,
    backend: Backend,
    is_study: bool,
    seeds: range | None,
    checks_range: bool,
) -> Prediction:
    """Predicts every row of `data`, and scores those that can be scored."""
    rows, seeds = select_all_rows(data), seeds if seeds and _is_random(backend) else None
    if data.scorable is None:
        return predict_rows(
            model, rows, backend, study=is_study, seeds=seeds, checks_range=checks_range
        )
    scored = predict_rows(
        model, select_all_rows(data.scorable), backend, study=is_study, seeds=seeds
    )
    full = predict_rows(
        model, rows, backend, study=True, seeds=seeds and seeds[:1], checks_range=checks_range
    )
    return replace(
        full, score=scored.score, confusion_matrix=scored.confusion_matrix, machines=scored.machines
    )


def _is_random(backend: Backend) -> bool:
    return getattr(backend.device, "is_random", False)


def _resolve_machine_seeds(
    model: Model, backends: list[Backend], seed: int | None, seed_count: int | None
) -> range | None:
    if seed is None and seed_count is None:
        return None
    if not any(map(_is_random, backends)):
        raise InputError(
            f"{'--seed' if seed_count is None else '--seeds'} selects machines with random device "
            f"faults, and {backends[0]} has none: add some, as in --backend mark1:spread=0.2"
        )
    first_seed = model.options.seed if seed is None else parse_options({"seed": seed})[0].seed
    count = 1 if seed_count is None else check_positive_integer("seeds", seed_count)
    if first_seed + count > 2**32:
        raise InputError(f"--seeds {count} from seed {first_seed} exceeds the maximum of 2^32 - 1")
    return range(first_seed, first_seed + count)


def _warn_far_inputs(model: Model, data: Dataset, row_count: int) -> None:
    training_range = get_training_range(model)
    assert training_range is not None
    row_index, column_index = find_first_far_input(model, data)
    column = quote_text(data.columns[column_index]) if data.columns else column_index + 1
    minimum, maximum = map(format_number, training_range[:, column_index])
    log.warning(
        f"{data.name}: inputs are far outside the training range in {row_count:,} of "
        f"{format_count(len(data), 'row')}, whose predictions are unreliable. In row "
        f"{row_index + 1}, column {column} is {data.inputs[row_index, column_index]:.6g}, and "
        f"training covered {minimum} to {maximum}"
    )


def _check_input_range(result: Prediction, data_name: str) -> None:
    backend = result.model.backend
    if not backend.is_integer and np.isnan(result.outputs).any():
        row_number = np.isnan(result.outputs).any(axis=1).argmax() + 1
        raise InputError(
            f"{data_name}: row {row_number} has inputs too large for {backend}; "
            "check that its units are those of the training data"
        )
    if clipped_count := result.clipped_count:
        log.warning(
            f"{data_name}: clipped {format_count(clipped_count, 'input value')} outside the input "
            f"format of {backend}; check that the units are those of the training data"
        )


def _warn_unknown_labels(task: Task, data: Dataset) -> None:
    if task.kind != "classify" or data.targets is None:
        return
    is_unknown = task.get_class_indices(data.targets) < 0
    if not is_unknown.any():
        return
    row_count = int(is_unknown.any(axis=1).sum())
    unknown_labels = [str(label) for label in np.unique(data.targets[is_unknown]).tolist()[:3]]
    model_labels = [str(label) for label in task.labels[0]]
    log.warning(
        f"{data.name}: the model lacks the labels of {format_count(row_count, 'row')}, such as "
        f"{format_names(unknown_labels)}. Such rows count as misclassified. The model's labels "
        f"are {format_names(model_labels)}; an imported model gets its labels from --labels"
    )
