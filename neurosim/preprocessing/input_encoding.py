"""The stored conversion of a table's columns to network inputs: imputation and one-hot encoding."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, FiniteFloat

from neurosim.common.text import format_count, format_names, quote_text
from neurosim.data import Table, limits
from neurosim.data.files import check_size
from neurosim.data.tabular.names import fold_label
from neurosim.data.tabular.table import Array, stack_columns
from neurosim.preprocessing.scaling import transpose_to_floats

log = logging.getLogger("neurosim")

# Plain aliases, not `type` statements: pydantic and the CLI inspect them at run time.
MissingPolicy = Literal["fill", "drop", "error"]
Exclusion = Literal["requested", "counter", "identifier", "date", "free text", "empty"]

MAX_CATEGORY_COUNT = 100
_MAX_MEDIAN_SAMPLE_CELLS, _MIN_MEDIAN_SAMPLE_ROWS = 2**20, 1000
_MAX_LINES_PER_DECISION = 12
_EXCLUSION_REASONS = {
    "requested": "by --exclude",
    "counter": "as a row counter (--include keeps it)",
    "identifier": "as an identifier (--include keeps it)",
    "date": "as a date or time (--include keeps it)",
    "free text": "as free text (--include keeps it)",
    "empty": "as it is empty",
}


class InputColumn(BaseModel):
    """The treatment of one column of the training table. The field names are keys in model files.

    Attributes:
        name: The column's name, or "column N" if the table has no header.
        exclusion: Why the column is not an input, or None if it is one.
        categories: The value of each one-hot input, with "" for a missing cell. None if numeric.
        median: The number that replaces a missing cell.
        unit: A currency sign or unit that is removed from each number.
        missing_count: The number of missing cells in the training table.
        rare_category_count: The number of categories beyond the limit, which have no input.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    exclusion: Exclusion | None = None
    categories: tuple[str, ...] | None = None
    median: FiniteFloat = 0.0
    unit: str = ""
    missing_count: int = 0
    rare_category_count: int = 0

    @property
    def is_numeric(self) -> bool:
        return not self.exclusion and self.categories is None

    @property
    def depends_on_statistics(self) -> bool:
        """Whether the column's inputs depend on the rows that the encoding is fitted to."""
        return self.categories is not None or self.missing_count > 0

    @property
    def input_names(self) -> list[str]:
        if self.exclusion:
            return []
        if self.categories is None:
            return [self.name]
        return [f"{self.name}={category or '(missing)'}" for category in self.categories]


class InputEncoding(BaseModel):
    """The decisions made about a training table. The field names are keys in model files.

    Attributes:
        columns: Every column except the targets, in the table's order.
        has_header: Whether the columns' names are the table's own.
        has_skipped_columns: Whether the file had unnamed columns that the reader skipped.
        skipped_rows: A description of each kind of row that training skipped.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: tuple[InputColumn, ...]
    has_header: bool
    has_skipped_columns: bool = False
    skipped_rows: tuple[str, ...] = ()

    @property
    def used_columns(self) -> list[InputColumn]:
        return [column for column in self.columns if not column.exclusion]

    @property
    def preserves_columns(self) -> bool:
        """Whether each column is exactly one input."""
        return all(column.is_numeric for column in self.columns)

    @property
    def input_names(self) -> tuple[str, ...] | None:
        """The name of each input, or None if the inputs are the columns of a headerless table."""
        if self.preserves_columns and not self.has_header:
            return None
        return tuple(name for column in self.columns for name in column.input_names)

    def describe_decisions(self) -> list[str]:
        """Returns one line for each kind of skipped row, and for each decision about a column."""
        lines = [f"skipped {description}" for description in self.skipped_rows]
        for describe in (_describe_exclusion, _describe_categories, _describe_numbers):
            decisions = [
                f"{self._format_name(column)}: {decision}"
                for column in self.columns
                if (decision := describe(column))
            ]
            lines += decisions[:_MAX_LINES_PER_DECISION]
            if (omitted_count := len(decisions) - _MAX_LINES_PER_DECISION) > 0:
                lines.append(f"and likewise {format_count(omitted_count, 'more column')}")
        return lines

    def describe_interface(self) -> Iterator[str]:
        """Yields what the caller of exported code must do to turn a table row into inputs."""
        for column in self.columns:
            name = self._format_name(column)
            if column.exclusion:
                yield f"{name} is not an input."
            elif column.categories is not None:
                yield f"{name} is one-hot: 1 for the row's category, and 0 for each other."
            elif column.missing_count:
                yield f"If {name} is missing, pass {column.median!r} (in the data's units)."

    def _format_name(self, column: InputColumn) -> str:
        return quote_text(column.name) if self.has_header else column.name


def fit_encoding(
    encoding: InputEncoding, table: Table, row_indices: Array, keep_categories: bool = False
) -> InputEncoding:
    """Returns `encoding` with the medians and categories of the rows `row_indices` of `table`.

    `table` has the used columns of `encoding`.
    """
    # A complete column needs its median only for later data, so a large table is sampled.
    sample_size = max(_MAX_MEDIAN_SAMPLE_CELLS // len(table.columns), _MIN_MEDIAN_SAMPLE_ROWS)
    sample_indices = row_indices[:: -(-len(row_indices) // sample_size)]
    table_indices, columns = iter(range(len(table.columns))), []
    medians = None if table.matrix is None else _compute_medians(table.matrix[sample_indices])
    for column in encoding.columns:
        index = None if column.exclusion else next(table_indices)
        if index is not None and column.is_numeric:
            if medians and not column.missing_count:
                median = medians[index]
            else:
                rows = row_indices if column.missing_count else sample_indices
                values = table.read_optional_numbers(index, column.unit)[rows]
                (median,) = _compute_medians(values[~np.isnan(values), None])
            if median != column.median:
                column = column.model_copy(update={"median": median})
        elif index is not None and not keep_categories:
            cells, inverse = table.read_categories(index)
            column = _fit_categories(column, cells, inverse[row_indices])
        columns.append(column)
    return encoding.model_copy(update={"columns": tuple(columns)})


def encode_inputs(
    encoding: InputEncoding, table: Table, *, allow_missing: bool, warn: bool = False
) -> Array:
    """Returns the (rows, inputs) matrix of `table`, which has the used columns of `encoding`.

    Args:
        encoding: The fitted encoding.
        table: The rows to encode.
        allow_missing: Whether to impute missing cells instead of raising `InputError`.
        warn: Whether to log imputed numbers and unknown categories.
    """
    if table.matrix is not None and all(column.is_numeric for column in encoding.used_columns):
        return table.matrix
    arrays: list[Array] = []
    imputed_counts = {}
    for index, column in enumerate(encoding.used_columns):
        if not allow_missing:
            table.reject_missing_cells(index)
        if column.categories is not None:
            arrays += _encode_categories(column, table, index, warn)
            continue
        values = table.read_optional_numbers(index, column.unit)
        if values.dtype.kind == "f" and (is_missing := np.isnan(values)).any():
            values = np.where(is_missing, column.median, values)
            imputed_counts[column.name] = int(is_missing.sum())
        arrays.append(values)
    if warn and imputed_counts:
        log.warning(
            f"{table.name}: used the training median for "
            f"{format_count(sum(imputed_counts.values()), 'missing cell')} in "
            f"{format_names([*imputed_counts])}"
        )
    check_size(table.name, 8 * len(table) * len(arrays), limits.MAX_ARRAY_BYTES)
    return stack_columns(arrays, len(table))


def _compute_medians(matrix: Array) -> list[float]:
    """Returns the median of each column, or 0 if there are no rows."""
    if not len(matrix):
        return [0.0] * matrix.shape[1]
    columns, middle = transpose_to_floats(matrix), len(matrix) // 2
    columns.partition(middle)
    upper = columns[:, middle].astype(np.float64)
    lower = upper if len(matrix) % 2 else columns[:, :middle].max(axis=1).astype(np.float64)
    return list((lower / 2 + upper / 2).tolist())  # their sum could overflow


def _fit_categories(column: InputColumn, cells: list[str], inverse: Array) -> InputColumn:
    """Keeps the most frequent categories, each in its most frequent spelling, in sorted order."""
    cell_counts = np.bincount(inverse, minlength=len(cells)).tolist()
    spellings: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for negated_count, cell in sorted(zip((-count for count in cell_counts), cells, strict=True)):
        if negated_count:
            counts[spellings.setdefault(fold_label(cell), cell)] -= negated_count
    categories = sorted(category for category, _ in counts.most_common(MAX_CATEGORY_COUNT))
    rare_count = len(counts) - len(categories)
    return column.model_copy(
        update={"categories": tuple(categories), "rare_category_count": rare_count}
    )


def _encode_categories(column: InputColumn, table: Table, index: int, warn: bool) -> list[Array]:
    """Returns an indicator column per category. An unknown category sets none of them."""
    categories = column.categories or ()
    # A file whose categories are all numbers was parsed as numbers, so "007" has become "7".
    indices = {table.format_category(category): i for i, category in enumerate(categories)}
    indices |= {fold_label(category): i for i, category in enumerate(categories)}
    cells, inverse = table.read_categories(index)
    row_categories = np.array([indices.get(fold_label(cell), -1) for cell in cells])[inverse]
    if warn and not column.rare_category_count and (is_unknown := row_categories < 0).any():
        unknown_cells = [cells[cell_index] for cell_index in np.unique(inverse[is_unknown])]
        log.warning(
            f"{table.name}: training saw no {format_names(unknown_cells)} in "
            f"{quote_text(column.name)}; its inputs are 0 in "
            f"{format_count(int(is_unknown.sum()), 'row')}"
        )
    return [row_categories == category_index for category_index in range(len(categories))]


def _describe_exclusion(column: InputColumn) -> str | None:
    return column.exclusion and f"left out {_EXCLUSION_REASONS[column.exclusion]}"


def _describe_categories(column: InputColumn) -> str | None:
    if column.exclusion or column.categories is None:
        return None
    names = [category for category in column.categories if category]
    text = f"{format_count(len(column.categories), 'one-hot input')}, for {format_names(names)}"
    if "" in column.categories:
        text += f" and {format_count(column.missing_count, 'missing cell')}"
    if column.rare_category_count:
        text += f"; none for {format_count(column.rare_category_count, 'rarer value')}"
    return text


def _describe_numbers(column: InputColumn) -> str | None:
    if not column.is_numeric:
        return None
    decisions = [f"read as numbers in {quote_text(column.unit)}"] if column.unit else []
    if column.missing_count:
        decisions.append(
            f"filled {format_count(column.missing_count, 'missing cell')} with the training "
            f"median, {column.median:.10g}"
        )
    return "; ".join(decisions)
