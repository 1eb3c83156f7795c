"""Identifies the type of a data source, and dispatches to its reader."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from neurosim.common.errors import InputError, suggest_name
from neurosim.common.text import format_count, quote_text
from neurosim.data.arrays import read_idx_directory, read_npy, read_npz
from neurosim.data.builtin import BUILTIN_DATASETS, GateLevels
from neurosim.data.dataset import Dataset
from neurosim.data.examples import Examples
from neurosim.data.files import translate_read_errors
from neurosim.data.images import is_image, read_images
from neurosim.data.in_memory import (
    convert_records_to_columns,
    convert_to_array,
    convert_to_table,
    is_dataframe,
)
from neurosim.data.tabular.dialect import Dialect
from neurosim.data.tabular.reader import read_table, read_table_file
from neurosim.data.tabular.table import Array, Table

IN_MEMORY_NAME = "the data"

type Source = Dataset | Examples | Table | Array


def read_source(
    data: Any, levels: GateLevels, image_size: tuple[int, int] | None, codes: bool, dialect: Dialect
) -> Source:
    """Reads `data`. In a returned `Table` or array, the targets are not yet separated."""
    if isinstance(data, Dataset | Examples | Table):
        return data
    if isinstance(data, str) and (name := data.removeprefix("builtin:")) in BUILTIN_DATASETS:
        if os.path.exists(data):
            raise InputError(
                f'"{data}" is both a built-in data set and an existing path; '
                f"write builtin:{data} or ./{data}"
            )
        return BUILTIN_DATASETS[name](levels)
    if isinstance(data, str | os.PathLike):
        return _read_path(os.fspath(data), image_size, codes, dialect)
    if isinstance(data, tuple) and len(data) == 2 and not np.isscalar(data[0]):
        return _convert_pair(data[0], data[1], codes)
    data = convert_records_to_columns(data)
    if is_dataframe(data) or isinstance(data, Mapping):
        return convert_to_table(data, IN_MEMORY_NAME, codes)
    return convert_to_array(IN_MEMORY_NAME, data)


def apply_dialect(data: Any, *, codes: bool, **settings: Any) -> Any:
    """Reads a table file with the `settings` of `read_table`. If all are None, returns `data`."""
    if not (names := [name for name, value in settings.items() if value is not None]):
        return data
    if not isinstance(data, str | os.PathLike) or data in BUILTIN_DATASETS:
        raise InputError(f"--{names[0]} applies only to a table file: remove it")
    return read_table(data, codes=codes, **settings)


def is_table_file(data: Any) -> bool:
    is_path = isinstance(data, str | os.PathLike) and data not in BUILTIN_DATASETS
    return is_path and os.path.exists(data) and _detect_path_type(Path(data)) == "table"


def _detect_path_type(path: Path) -> Literal["directory", "image", "npz", "npy", "idx", "table"]:
    if path.is_dir():
        return "directory"
    if is_image(path):
        return "image"
    if path.suffix.lower() == ".npz":
        return "npz"
    if path.suffix.lower() == ".npy":
        return "npy"
    return "idx" if "-ubyte" in path.name else "table"


def _read_path(
    name: str, image_size: tuple[int, int] | None, codes: bool, dialect: Dialect
) -> Source:
    path = Path(name)
    if not os.path.exists(name):
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"{name}: no such file or directory")
        raise InputError(
            f"{quote_text(name)} is not a file, a directory or a built-in data set; "
            f"{suggest_name(name, BUILTIN_DATASETS)}"
        )
    match _detect_path_type(path):
        case "directory":
            with translate_read_errors(path, "a directory"):
                dataset = read_idx_directory(path)
                return read_images(path, image_size) if dataset is None else dataset
        case "image":
            return read_images(path, image_size)
        case "npz":
            return read_npz(path)
        case "npy":
            return convert_to_array(name, read_npy(path))
        case "idx":
            raise InputError(f"{name}: is a single IDX file; pass the directory that contains it")
        case "table":
            return read_table_file(path, codes, dialect)


def create_target_table(targets: Any, codes: bool = False) -> Table:
    """Converts targets that were passed separately from the inputs. They may be None."""
    if targets is None:
        return Table("the targets", None, ())
    table = convert_to_table(targets, "the targets", codes)
    return replace(table, is_verbatim=not hasattr(targets, "iloc"))


def convert_to_examples(data: Dataset) -> Examples:
    inputs = replace(convert_to_table(data.inputs, data.name), names=data.columns)
    return Examples(inputs, replace(create_target_table(data.targets), names=data.target_columns))


def _convert_pair(inputs: Any, targets: Any, codes: bool) -> Dataset | Examples:
    target_table = create_target_table(targets, codes)
    if not (is_dataframe(inputs) or isinstance(inputs, Table)):
        inputs = convert_to_array(IN_MEMORY_NAME, inputs)
        if inputs.ndim not in (1, 2) or not inputs.size:
            target_array = target_table.to_targets(range(len(target_table.columns)))
            return Dataset(IN_MEMORY_NAME, inputs, target_array, None, target_table.names)
    table = inputs if isinstance(inputs, Table) else convert_to_table(inputs, IN_MEMORY_NAME, codes)
    if not len(table) or (targets is not None and len(target_table) != len(table)):
        raise InputError(
            f"{table.name}: has {format_count(len(table), 'row')} of inputs, but targets of "
            f"shape {np.shape(targets)}; expected one target, or one row of targets, per input row"
        )
    return Examples(table, target_table)
