"""The `import` command: converts an ONNX model or a scikit-learn estimator to a `Model`."""

import csv
import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurosim.backends.spec import BackendLike
from neurosim.common.errors import InputError
from neurosim.common.files import PathLike, check_writable
from neurosim.importers.chain import ImportedNetwork
from neurosim.importers.conversion import convert_to_model, prepend_scaler
from neurosim.importers.scalers import read_scaler
from neurosim.importers.weight_dump import read_weight_dump
from neurosim.model.model import Model
from neurosim.model.serialization import ModelLike, save_model
from neurosim.preprocessing.target_encoding import Label, TaskKind

logger = logging.getLogger("neurosim")

type NameList = str | Sequence[Any] | None  # a string is parsed as one CSV row


def import_model(
    source: Any,
    *,
    columns: NameList = None,
    target: NameList = None,
    labels: NameList = None,
    task: TaskKind | None = None,
    scaler: Any = None,
    target_scaler: Any = None,
    into: ModelLike | None = None,
    backend: BackendLike | None = None,
    out: PathLike | None = None,
) -> Model:
    """Converts a trained dense network to a model on `float`, or a QONNX network to `fixed`.

    `columns`, `target` and `labels` are sequences or comma-separated strings, in network order.

    Args:
        source: An ONNX path or `ModelProto`, or a fitted scikit-learn estimator or pipeline.
        columns: The input column names. Default: the source's names, or matching by position.
        target: The target column names. One name per output makes each a binary target.
        labels: The class labels. Default: the source's labels, or 0, 1, ...
        task: "classify" or "regress". Default: from the source, or inferred from the last layer.
        scaler: The input scaling used in training: a fitted scikit-learn scaler, or a mapping or
            JSON file with `mean` and `std`, `min` and `max`, or `offset` and `gain`.
        target_scaler: The scaling of a regression's targets, in the same forms as `scaler`.
        into: A model that was exported with `learn`. `source` is then the path of a weight dump
            from that export, and the result is this model with those weights.
        backend: With `into`, the backend of the export. Default: the model's.
        out: A path at which to save the model.

    Returns:
        The model, ready for `predict` or `train(resume=...)`.

    Raises:
        InputError: If `source` is unreadable or unsupported, or an option does not fit it.
    """
    if into is not None:
        if any(item is not None for item in (columns, target, labels, task, scaler, target_scaler)):
            raise InputError(
                "with --into, the model describes the data: give only --backend and --out"
            )
        return _import_weight_dump(source, into, backend, out)
    if backend is not None:
        raise InputError("--backend applies only to a weight dump: add --into MODEL")
    if task not in (None, "classify", "regress"):
        raise InputError(f"task should be classify or regress, not {task!r}")
    if task == "regress" and labels is not None:
        raise InputError("--labels names classes, so it cannot be combined with --task regress")
    if out is not None:
        check_writable(out, [source, _get_external_data_path(source), scaler, target_scaler])
    imported = _read_network(source)
    if scaler is not None:
        input_scaler = read_scaler(scaler, imported.chain.input_count, "the scaler")
        imported = prepend_scaler(imported, input_scaler)
    imported = replace(
        imported,
        task_kind=task or ("classify" if labels is not None else imported.task_kind),
        labels=_parse_labels(labels) or imported.labels,
        columns=_parse_names(columns, "--columns") or imported.columns,
    )
    if target_scaler is not None:
        output_scaler = read_scaler(target_scaler, imported.chain.output_count, "the target scaler")
        task_kind = imported.task_kind or "regress"
        imported = replace(imported.prepend_target_scaler(output_scaler), task_kind=task_kind)
    model = convert_to_model(imported, _parse_names(target, "--target"))
    if imported.chain.scaler.is_identity:
        logger.info(
            "%s has no scaler, so inputs are used unscaled; if it was trained on scaled inputs, "
            "pass --scaler",
            imported.name,
        )
    if out is not None:
        save_model(model, out)
    return model


def _import_weight_dump(
    path: PathLike, into: ModelLike, backend: BackendLike | None, out: PathLike | None
) -> Model:
    if out is not None:
        check_writable(out, [path])
    model = read_weight_dump(path, into, backend)
    if out is not None:
        save_model(model, out)
    return model


def _get_external_data_path(source: Any) -> str | None:
    """Returns the path at which PyTorch stores an ONNX file's weights."""
    return f"{os.fspath(source)}.data" if isinstance(source, str | os.PathLike) else None


def _read_network(source: Any) -> ImportedNetwork:
    # Imported lazily: onnx is optional, and scikit-learn is slow to import.
    if isinstance(source, str | os.PathLike) or type(source).__name__ == "ModelProto":
        from neurosim.importers.onnx_file import read_onnx

        return read_onnx(source)
    from neurosim.importers.scikit_learn import read_estimator

    return read_estimator(source)


def _parse_unique_items(value: NameList, option: str) -> list[Any]:
    if isinstance(value, str):
        value = [cell.strip() for cell in next(csv.reader([value], skipinitialspace=True))]
    items = [] if value is None else [np.asarray(item).item() for item in value]
    for item, count in Counter(items).items():
        if item == "":
            raise InputError(f"{option} has an empty name")
        if count > 1:
            raise InputError(f"{option} has {item!r} twice")
    return items


def _parse_names(value: NameList, option: str) -> tuple[str, ...] | None:
    return tuple(map(str, _parse_unique_items(value, option))) or None


def _parse_labels(value: NameList) -> tuple[Label, ...]:
    """Labels in a string become integers if all are in canonical form, so "007" stays text."""
    labels = _parse_unique_items(value, "--labels")
    if isinstance(value, str) and all(label.removeprefix("-").isdecimal() for label in labels):
        integers = tuple(map(int, labels))
        return integers if list(map(str, integers)) == labels else tuple(labels)
    return tuple(labels)
