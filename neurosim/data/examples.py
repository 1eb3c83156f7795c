"""`Examples`: a table that is divided into inputs and targets, but not yet converted to numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from neurosim.common.errors import InputError
from neurosim.data.dataset import Dataset
from neurosim.data.tabular.table import Array, Table


@dataclass(frozen=True, eq=False)
class Examples:
    """Two tables with the same rows.

    Args:
        inputs: The input columns.
        targets: The target columns. There may be none.
        target_positions: The zero-based indices of the targets, if both parts were one table.
    """

    inputs: Table
    targets: Table
    target_positions: tuple[int, ...] | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def select_rows(self, row_indices: Array) -> Examples:
        inputs, targets = (
            self.inputs.select_rows(row_indices),
            self.targets.select_rows(row_indices),
        )
        return replace(self, inputs=inputs, targets=targets)

    def remove_target_units(self) -> Examples:
        """Converts each target column of numbers with a unit, such as $1,200.50, to numbers."""
        table = self.targets
        columns = tuple(
            table.read_optional_numbers(index, unit)
            if (unit := table.detect_unit(index))
            else column
            for index, column in enumerate(table.columns)
        )
        return replace(self, targets=replace(table, columns=columns))

    def get_target_fields(self) -> dict[str, Any]:
        """Returns the arguments of `Dataset` that describe the targets."""
        indices = range(len(self.targets.columns))
        is_nominal = indices and self.targets.nominal_indices == set(indices)
        return {
            "targets": self.targets.to_targets(indices),
            "target_columns": self.targets.names or None,
            "target_positions": self.target_positions,
            "task": "classify" if is_nominal else None,
        }

    def to_dataset(self) -> Dataset:
        """Converts every input column to numbers. A missing or text cell raises `InputError`."""
        inputs = self.inputs.to_matrix(range(len(self.inputs.columns)))
        fields = self.get_target_fields()
        return Dataset(self.inputs.name, inputs, columns=self.inputs.names, **fields)


def divide_table(
    table: Table, input_indices: Sequence[int], target_indices: Sequence[int]
) -> Examples:
    if not len(table):
        raise InputError(f"{table.name}: has no rows")
    inputs, targets = table.select_columns(input_indices), table.select_columns(target_indices)
    return Examples(inputs, targets, tuple(target_indices) or None)
