"""The model file format: one `.npz` with a JSON header and numeric arrays, and no pickle."""

import json
import os
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from neurosim.backends.spec import parse_backend_string
from neurosim.common import limits
from neurosim.common.errors import InputError, validate_model
from neurosim.common.files import PathLike, check_replaceable, write_atomically
from neurosim.model.model import DataEncoder, Model, TrainingProgress
from neurosim.model.options import parse_options
from neurosim.model.state_validation import check_state_matches_network
from neurosim.model.weight_read import apply_weight_read
from neurosim.network.graph import Network
from neurosim.network.serialization import NetworkLike, load_network
from neurosim.network.synapses import EDGE_COLUMNS
from neurosim.preprocessing.row_summary import RowSummary

FORMAT_VERSION = 2
type ModelLike = Model | PathLike


class _ModelHeader(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: int
    network: dict[str, Any]  # without its weights, which are stored as arrays
    backend: str
    options: dict[str, Any]
    encoder: DataEncoder
    progress: TrainingProgress
    state: list[str]
    quantized_signals: tuple[str, ...] = ()


def save_model(model: Model, path: PathLike) -> None:
    """Writes a model file atomically, so that an existing file survives any failure.

    Args:
        model: The model to save.
        path: The `.npz` file to create or replace.

    Raises:
        InputError: The file cannot be written, or it exists and is not a model.
    """
    check_model_path(path)
    array_fields = {"connections": {"__all__": {"weights", "synapses", "mask"}}}
    header = _ModelHeader(
        format_version=FORMAT_VERSION,
        network=model.network.model_dump(mode="json", exclude_none=True, exclude=array_fields),
        backend=str(model.backend),
        options=model.options.model_dump(mode="json") | model.rule.model_dump(mode="json"),
        encoder=model.encoder,
        progress=model.progress,
        state=list(model.state),
        quantized_signals=model.quantized_signals,
    )
    arrays: dict[str, Any] = {"header": np.frombuffer(header.model_dump_json().encode(), np.uint8)}
    for index, connection in enumerate(model.network.connections):
        synapses = connection.synapses
        columns = {"weights": connection.weights} if synapses is None else synapses.to_columns()
        if connection.mask is not None:
            columns["mask"] = connection.mask != 0
        arrays |= {f"{name}_{index}": column for name, column in columns.items()}
    arrays |= {f"state_{index}": array for index, array in enumerate(model.state.values())}
    if summary := model.trained_rows:
        arrays |= {"row_digests": summary.digests, "input_range": summary.input_range}
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **arrays)


def check_model_path(path: PathLike) -> None:
    """Raises `InputError` if `path` exists and is not a model. A truncated model counts as one."""
    # `header` is the first member, and a ZIP archive has that member's name at offset 30.
    check_replaceable(path, "a model", rb"PK.{28}header\.npy")


def load_model(source: ModelLike) -> Model:
    """Reads and validates a model file.

    Args:
        source: The path of a model file. A `Model` is returned unchanged.

    Returns:
        The model.

    Raises:
        InputError: The file is missing, corrupt, too large, or of a newer format version.
    """
    if isinstance(source, Model):
        return source
    try:
        return _deserialize_model(read_arrays(Path(source)))
    except FileNotFoundError:
        raise InputError(f"cannot read {source}: there is no such file") from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except Exception as error:  # zipfile, zlib and NumPy raise many types for a corrupt file
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{source} is damaged, or is not a neurosim model: {cause}") from None


def load_network_or_model(source: ModelLike | NetworkLike) -> tuple[Network, Model | None]:
    """Returns the network of `source`, and its model if it is one.

    A path is a network file if it ends in .toml or .json, and otherwise a model file.
    """
    if isinstance(source, Model):
        return source.network, source
    is_path = isinstance(source, str | os.PathLike)
    if is_path and Path(str(source)).suffix.lower() not in (".toml", ".json"):
        model = load_model(source)  # type: ignore[arg-type]
        return model.network, model
    return load_network(source), None


def read_arrays(path: Path) -> dict[str, Any]:
    """Returns the numeric arrays of an `.npz` file, after checking its uncompressed size."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        byte_count = sum(member.file_size for member in archive.infolist())
        # Models are written uncompressed. The factor of 100 admits one that a user has compressed.
        max_byte_count = min(limits.MAX_MODEL_BYTES, max(100 * path.stat().st_size, 2**24))
        if byte_count > max_byte_count:
            raise InputError(f"it unpacks to {byte_count:,} bytes; the limit is {max_byte_count:,}")
        for member in archive.infolist():
            with archive.open(member) as file:
                arrays[member.filename.removesuffix(".npy")] = _read_array(file)
    return arrays


def _read_array(file: Any) -> Any:
    """Reads one `.npy` member. `np.load` would allocate whatever size a corrupt header declares."""
    np.lib.format.read_magic(file)
    shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "biuf":
        raise ValueError(f"it has an array of dtype {dtype}, which is not numeric")
    return np.frombuffer(file.read(), dtype).reshape(shape, order="F" if is_fortran_order else "C")


def _deserialize_model(arrays: dict[str, Any]) -> Model:
    fields = json.loads(arrays["header"].tobytes())
    if fields["format_version"] > FORMAT_VERSION:
        raise InputError(f"its format version, {fields['format_version']}, needs a newer neurosim")
    header = validate_model(_ModelHeader, fields, "header")
    for index, connection in enumerate(header.network["connections"]):
        if f"from_{index}" in arrays:
            connection["synapses"] = {name: arrays[f"{name}_{index}"] for name in EDGE_COLUMNS}
        else:
            connection |= {"weights": arrays[f"weights_{index}"], "synapses": None}
            connection["mask"] = arrays.get(f"mask_{index}")
    options, rule = parse_options(header.options)
    model = Model(
        network=load_network(header.network),
        backend=parse_backend_string(header.backend),
        options=options,
        rule=rule,
        encoder=header.encoder,
        progress=header.progress,
        state={name: arrays[f"state_{index}"] for index, name in enumerate(header.state)},
        trained_rows=(
            RowSummary(arrays["row_digests"], arrays["input_range"])
            if "row_digests" in arrays
            else None
        ),
        quantized_signals=header.quantized_signals,
    )
    _check_consistency(model)
    check_state_matches_network(model)
    if header.format_version == 1:  # its network has the registers behind any `weight_read`
        model = replace(model, network=apply_weight_read(model.network, model.backend))
    return model


def _check_consistency(model: Model) -> None:
    """Raises `ValueError` if the parts of a deserialized model contradict each other."""
    encoder, task = model.encoder, model.encoder.task
    input_count = sum(model.network.inputs.values())
    encoder.inputs.broadcast_to_columns(input_count)  # raises if the lengths differ
    encoder.targets.broadcast_to_columns(task.columns)
    label_counts = [len(labels) for labels in task.labels]
    class_counts = [task.neurons] if task.is_one_hot else [2] * task.columns
    expected_counts = class_counts if task.kind == "classify" else []
    if task.neurons != len(model.negative_class_targets) or label_counts != expected_counts:
        raise ValueError("its labels do not match its outputs")
    if encoder.columns and len(encoder.columns) != input_count:
        raise ValueError("its columns do not match its inputs")
    if None in (model.options.rate, model.options.batch, model.options.loss):
        raise ValueError("its options lack rate, batch or loss")
    if not all(np.isfinite(array).all() for array in model.state.values()):
        raise ValueError("its state is not finite")
    if summary := model.trained_rows:
        has_digests = summary.row_digests.dtype == np.uint64 and summary.row_digests.ndim == 1
        if not has_digests or summary.input_range.shape != (2, input_count):
            raise ValueError("its row_digests or input_range has the wrong shape or type")
