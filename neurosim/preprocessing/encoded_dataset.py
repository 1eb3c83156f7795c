"""A `Dataset` that keeps the table it was encoded from, so that it can be encoded again."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from neurosim.data import Dataset, Table
from neurosim.data.examples import Examples
from neurosim.data.tabular.table import Array
from neurosim.preprocessing.input_encoding import InputEncoding, encode_inputs, fit_encoding
from neurosim.preprocessing.splitting import RowSelection


@dataclass(frozen=True, eq=False)
class EncodedDataset(Dataset):
    """A data set whose `inputs` were computed from a table.

    Args:
        table: The used columns of `encoding`, with a row for each row of `inputs`.
        encoding: The conversion of `table` to `inputs`.
    """

    table: Table = field(kw_only=True, repr=False)
    encoding: InputEncoding = field(kw_only=True, repr=False)

    def select_rows(self, rows: Any) -> Dataset:
        subset = super().select_rows(rows)
        vars(subset)["table"] = self.table.select_rows(np.arange(len(self))[rows])
        return subset

    def compute_fingerprint(self) -> str:
        digest = hashlib.sha256(super().compute_fingerprint().encode())
        for index, column in enumerate(self.encoding.used_columns):
            if column.depends_on_statistics:
                digest.update(self.table.columns[index].tobytes())
        return digest.hexdigest()


def create_encoded_dataset(
    examples: Examples, encoding: InputEncoding, *, allow_missing: bool
) -> EncodedDataset:
    """Fits `encoding` to all rows of `examples`, which have its used columns."""
    table = examples.inputs
    encoding = fit_encoding(encoding, table, np.arange(len(table)))
    return EncodedDataset(
        table.name,
        encode_inputs(encoding, table, allow_missing=allow_missing),
        columns=encoding.input_names,
        table=Table(table.name, table.names, table.columns, table.notation, matrix=table.matrix),
        encoding=encoding,
        defer_finite_check=True,  # `encode_inputs` has checked each column
        **examples.get_target_fields(),
    )


def refit_to_training_rows(
    train_rows: RowSelection, test_rows: RowSelection | None, *, keep_categories: bool
) -> tuple[RowSelection, RowSelection | None]:
    """Returns the same rows, encoded with statistics to which the holdout rows do not contribute.

    Unless `keep_categories` is set, a category that only the holdout has loses its input.
    """
    data = train_rows.data
    if len(train_rows) == len(data):
        return train_rows, test_rows
    refitted = refit_encoding(data, train_rows.rows, keep_categories)
    if test_rows and test_rows.data is data:
        test_rows = replace(test_rows, data=refitted)
    return replace(train_rows, data=refitted), test_rows


def refit_encoding(data: Dataset, row_indices: Array, keep_categories: bool = False) -> Dataset:
    """Returns `data` encoded with the medians and categories of the rows `row_indices` only."""
    if not isinstance(data, EncodedDataset):
        return data
    encoding, inputs = (
        fit_encoding(data.encoding, data.table, row_indices, keep_categories),
        data.inputs,
    )
    if any(column.depends_on_statistics for column in encoding.used_columns):
        inputs = encode_inputs(encoding, data.table, allow_missing=True)
    return replace(data, inputs=inputs, columns=encoding.input_names, encoding=encoding)
