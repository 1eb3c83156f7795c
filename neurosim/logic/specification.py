"""Parsing and validation of the truth table that `synthesize` takes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.data import Dataset, load
from neurosim.logic.threshold_logic import BoolArray
from neurosim.logic.truth_table import TruthTable, enumerate_patterns
from neurosim.preprocessing.columns import get_column_names

MAX_SYNTHESIS_INPUTS = 16


@dataclass(frozen=True, eq=False)
class LogicSpecification:
    """The distinct rows of a truth table. Input patterns that are absent are don't-cares."""

    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    inputs: BoolArray
    outputs: BoolArray
    bipolar: bool  # whether the table used -1 for false


def read_specification(table: Any, target: Sequence[str]) -> LogicSpecification:
    """Reads `table`, whose `target` columns are the outputs, and rejects contradictory rows."""
    data = _load_dataset(table, target)
    assert data.targets is not None
    input_count = data.inputs.shape[1]
    if input_count > MAX_SYNTHESIS_INPUTS:
        raise InputError(
            f"{data.name}: has {input_count} inputs; the limit is {MAX_SYNTHESIS_INPUTS}"
        )
    input_names = data.columns or tuple(get_column_names("x", input_count))
    output_names = data.target_columns or tuple(get_column_names("y", data.targets.shape[1]))
    columns = (*data.inputs.T, *data.targets.T)
    for name, values in zip((*input_names, *output_names), columns, strict=True):
        _check_levels(f'{data.name}: column "{name}"', values)
    inputs, outputs = data.inputs > 0, data.targets > 0
    _, unique_rows, inverse = np.unique(inputs, axis=0, return_index=True, return_inverse=True)
    first_occurrences = unique_rows[inverse.ravel()]
    if (conflicts := (outputs[first_occurrences] != outputs).any(axis=1)).any():
        row_index = conflicts.argmax()
        raise InputError(
            f"{data.name}: rows {first_occurrences[row_index] + 1} and {row_index + 1} of the "
            "table have the same inputs and different outputs; correct or delete one"
        )
    bipolar = any((values < 0).any() for values in columns)
    return LogicSpecification(
        input_names, output_names, inputs[unique_rows], outputs[unique_rows], bipolar
    )


def _load_dataset(table: Any, target: Sequence[str]) -> Dataset:
    if isinstance(table, TruthTable):
        names = table.input_names, table.output_names
        return Dataset("the truth table", table.inputs, table.outputs, *names)
    if isinstance(table, str) and re.fullmatch("[01xX]+", table) and not os.path.exists(table):
        symbols = np.array(list(table.lower()))
        return _expand_output_column(symbols == "1", symbols != "x")
    if isinstance(table, list | tuple | np.ndarray) and all(map(np.isscalar, table)):
        return _expand_output_column(np.asarray(table), np.ones(len(table), bool))
    return load(table, target=target)


def _expand_output_column(outputs: Any, care_mask: BoolArray) -> Dataset:
    """Pairs `outputs` with the input patterns in binary counting order."""
    input_count = len(outputs).bit_length() - 1
    if input_count < 1 or len(outputs) != 2**input_count:
        raise InputError(
            f"the truth table has {format_count(len(outputs), 'output')}, but it needs one per "
            "row: 4 for two inputs, 8 for three, and so on"
        )
    return Dataset("the outputs", enumerate_patterns(input_count)[care_mask], outputs[care_mask])


def _check_levels(location: str, values: Any) -> None:
    if values.dtype.kind == "U":
        row_index = int(np.isin(values, ("0", "1", "-1")).argmin())
    elif (is_valid := np.isin(values, (0, 1, -1))).all():
        if 0 in values and -1 in values:
            raise InputError(f"{location} has both 0 and -1; use only one of them for false")
        return
    else:
        row_index = int(is_valid.argmin())
    raise InputError(
        f"{location} has {values[row_index].item()!r} in row {row_index + 1} of the table; "
        "use 1 for true and 0 or -1 for false, and omit don't-care rows"
    )
