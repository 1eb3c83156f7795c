"""`Table`: typed columns, with errors that locate an invalid cell."""

from collections import Counter
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any, Concatenate

import numpy as np
from numpy.typing import NDArray

from neurosim.common.errors import InputError, suggest_name
from neurosim.common.text import quote_text
from neurosim.data.tabular import column_types
from neurosim.data.tabular.cells import (
    BOOLEAN_LITERALS,
    NumberNotation,
    is_hex,
    is_missing,
    is_number,
    normalize_cell,
)
from neurosim.data.tabular.names import fold_label, match_names

type Array = NDArray[Any]
type FactorizedColumn = tuple[list[str], Array]  # (uniques, inverse): row i is uniques[inverse[i]]

_COPY_BLOCK_ROWS = 4096  # fits in the CPU cache


def _count_from_one(row_index: int) -> int:
    return row_index + 1


def _cache_per_table[**P, R](
    method: Callable[Concatenate[Table, P], R],
) -> Callable[Concatenate[Table, P], R]:
    """For methods that scan a column's text, and that preprocessing calls repeatedly."""

    @wraps(method)
    def call_cached(table: Table, /, *args: P.args, **kwargs: P.kwargs) -> R:
        key = (method.__name__, *args, *kwargs.items())
        if key not in table._cache:
            table._cache[key] = method(table, *args, **kwargs)
        return table._cache[key]  # type: ignore[no-any-return]

    return call_cached


@dataclass(frozen=True, eq=False)
class Table:
    """Equal-length columns of numbers, bools or strings.

    A column with any non-numeric cell is stored as strings, with "" for an empty cell. Cells are
    validated only when `numbers` or `labels` reads their column, so unused columns may contain
    anything.

    Args:
        name: The source's name, used in messages.
        names: The column names, or None if there is no header.
        columns: One 1-D array per column.
        notation: How string cells are parsed as numbers.
        get_line_number: Maps a row index to the row number that an editor shows.
        column_numbers: The one-based position of each column in the file.
        factorized_columns: The parser's factorization of text columns, by index, for reuse.
        find_blank_rows: Returns, for each blank row inside the data, the index of the next row.
        nominal_indices: The columns that the file declares to be categories.
        target_count: The number of final columns that are targets by default.
        is_sparse: Whether the file omits zeros, and so may lack whole columns.
        is_verbatim: Whether every non-empty string is a label, exactly as it is spelled.
        matrix: The 2-D array that `columns` are views of, if all its values are finite.
        source_positions: Each column's one-based position before `select_columns`.
    """

    name: str
    names: tuple[str, ...] | None
    columns: tuple[Array, ...]
    notation: NumberNotation = field(default_factory=NumberNotation)
    get_line_number: Callable[[int], int] = _count_from_one
    column_numbers: tuple[int, ...] | None = None
    factorized_columns: dict[int, FactorizedColumn] = field(default_factory=dict)
    find_blank_rows: Callable[[], list[int]] = list
    nominal_indices: Set[int] = frozenset()
    target_count: int = 1
    is_sparse: bool = False
    is_verbatim: bool = False
    matrix: Array | None = None
    source_positions: tuple[int, ...] | None = None
    _cache: dict[tuple[Any, ...], Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if duplicates := [name for name, count in Counter(self.names or ()).items() if count > 1]:
            raise InputError(
                f"{self.name}: several columns are named {quote_text(duplicates[0])}; rename them"
            )

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def get_column_index(self, column: str | int) -> int:
        """Resolves an index, a name or, without a header, a position such as "1" or "-1"."""
        if isinstance(column, int):
            return column
        if self.names is None:
            column_count = len(self.columns)
            numbers = self.source_positions or range(1, column_count + 1)
            positions = {str(number): index for index, number in enumerate(numbers)}
            positions |= {str(index - column_count): index for index in range(column_count)}
            if column not in positions:
                raise InputError(
                    f"{self.name}: has no header, so no column is named {quote_text(column)}; "
                    f"use a position from {min(numbers, default=1)} to {max(numbers, default=1)}"
                )
            return positions[column]
        (index,) = match_names([column], self.names)
        if index is None:
            suggestion = suggest_name(column, (quote_text(name)[1:-1] for name in self.names))
            raise InputError(f"{self.name}: has no column {quote_text(column)}; {suggestion}")
        return index

    def get_column_name(self, index: int) -> str:
        """Returns the name in the header or, without one, "column N"."""
        position = self.source_positions[index] if self.source_positions else index + 1
        return self.names[index] if self.names else f"column {position}"

    def select_columns(self, indices: Sequence[int]) -> Table:
        all_positions = range(1, len(self.columns) + 1)
        if list(indices) == list(range(len(self.columns))):
            return self

        def select_items[T](items: Sequence[T]) -> tuple[T, ...]:
            return tuple(items[index] for index in indices)

        return replace(
            self,
            names=self.names and select_items(self.names),
            columns=select_items(self.columns),
            column_numbers=select_items(self.column_numbers or all_positions),
            source_positions=select_items(self.source_positions or all_positions),
            factorized_columns={
                new_index: self.factorized_columns[index]
                for new_index, index in enumerate(indices)
                if index in self.factorized_columns
            },
            nominal_indices={i for i, index in enumerate(indices) if index in self.nominal_indices},
            matrix=None,
        )

    def select_rows(self, row_indices: Array) -> Table:
        """Returns those rows. A column that loses all its non-numeric cells becomes numeric."""
        columns, factorized_columns = [column[row_indices] for column in self.columns], {}
        for index in (i for i, column in enumerate(columns) if column.dtype.kind == "U"):
            cells, inverse = self._factorize_column(index)
            kept_indices, inverse = np.unique(inverse[row_indices], return_inverse=True)
            kept_cells = [cells[cell_index] for cell_index in kept_indices]
            factorized_columns[index] = kept_cells, inverse
            if not all(map(is_number, set(cells).difference(kept_cells))):
                columns[index] = column_types.convert_text_column(
                    self.name, kept_cells, inverse, self.notation
                )
        return replace(
            self,
            columns=tuple(columns),
            get_line_number=partial(_get_selected_line_number, self.get_line_number, row_indices),
            factorized_columns=factorized_columns,
            find_blank_rows=list,
            matrix=None,
        )

    def format_cell_location(self, row_index: int, column: str | int) -> str:
        """Returns a message prefix such as `flowers.csv: row 3, column "height"`."""
        index = self.get_column_index(column)
        column_number = self.column_numbers[index] if self.column_numbers else index + 1
        column_label = quote_text(self.names[index]) if self.names else column_number
        return f"{self.name}: row {self.get_line_number(row_index)}, column {column_label}"

    def numbers(self, column: str | int) -> Array:
        """Returns a column as finite numbers.

        Args:
            column: A zero-based index, a name or, without a header, a position such as "1".

        Raises:
            InputError: If the column does not exist, or a cell is not a finite number.
        """
        index = self.get_column_index(column)
        values = self.columns[index]
        if values.dtype.kind == "U":
            return self._parse_numbers(index, "", set())
        if values.dtype.kind == "f":
            is_valid = np.isfinite(values)
            if self.notation.codes:
                is_valid &= (values == np.rint(values)) & (np.abs(values) < 2.0**63)
            if not is_valid.all():
                raise self._build_cell_error(int(is_valid.argmin()), column)
            return values.astype(np.int64) if self.notation.codes else values
        return values

    def labels(self, column: str | int) -> Array:
        """Returns a column of targets in its original type: numbers, bools or strings.

        Args:
            column: A zero-based index, a name or, without a header, a position such as "1".

        Raises:
            InputError: If the column does not exist, a cell is empty, a numeric column has an
                invalid cell, or two labels differ only in case or a trailing period.
        """
        index = self.get_column_index(column)
        values = self.columns[index]
        if values.dtype.kind != "U":
            return self.numbers(column)
        label_counts = self._count_labels(index)
        if "" in label_counts:
            raise self._build_cell_error(int((values == "").argmax()), column)
        if self.is_verbatim:
            return values
        if column_types.is_malformed_numeric_column(label_counts, self.notation):
            return self.numbers(column)
        self._check_label_spelling(column, values, label_counts)
        return values

    def is_numeric(self, index: int) -> bool:
        """Returns whether a column is meant as numbers, though some cells may be invalid."""
        if index in self.nominal_indices:
            return False
        is_text = self.columns[index].dtype.kind == "U"
        return not is_text or self._holds_numbers(index)

    @_cache_per_table
    def detect_unit(self, index: int) -> str:
        """Returns the currency sign or unit that every cell of a column has, or ""."""
        if self.columns[index].dtype.kind != "U" or index in self.nominal_indices:
            return ""
        cells = self._factorize_column(index)[0]
        return column_types.find_common_unit([cell for cell in cells if not is_missing(cell)])

    def find_missing_cells(self, index: int) -> Array:
        """Returns a mask of the rows in which a column has no value."""
        values = self.columns[index]
        if values.dtype.kind == "U":
            cells, inverse = self.read_categories(index)
            return np.array([not cell for cell in cells], bool)[inverse]
        may_have_nan = values.dtype.kind == "f" and self.matrix is None
        return np.isnan(values) if may_have_nan else np.zeros(len(values), bool)

    def find_incomplete_rows(self) -> Array:
        """Returns a mask of the rows that have a missing cell."""
        is_incomplete = np.zeros(len(self), bool)
        for index in range(len(self.columns)):
            is_incomplete |= self.find_missing_cells(index)
        return is_incomplete

    def reject_missing_cells(self, index: int) -> None:
        if (is_missing_cell := self.find_missing_cells(index)).any():
            raise self._build_cell_error(int(is_missing_cell.argmax()), index)

    def reject_blank_rows(self) -> None:
        """Raises `InputError` at a blank row inside the data, where each row is a tick."""
        if row_indices := self.find_blank_rows():
            raise InputError(
                f"{self.name}: row {self.get_line_number(row_indices[0]) - 1} is blank, but each "
                "row is a tick; fill in its values, or delete it if it is not a tick"
            )

    @_cache_per_table
    def read_optional_numbers(self, index: int, unit: str = "") -> Array:
        """Returns a column as numbers without `unit`, with NaN for each missing cell."""
        values = self.columns[index]
        if values.dtype.kind == "U":
            cells = self._factorize_column(index)[0]
            return self._parse_numbers(index, unit, column_types.find_missing_numbers(cells))
        if values.dtype.kind == "f" and self.matrix is None and np.isinf(values).any():
            raise self._build_cell_error(int(np.isinf(values).argmax()), index)
        return values

    def read_categories(self, index: int) -> FactorizedColumn:
        """Returns the text of a column's cells, with "" for each missing one."""
        if self.columns[index].dtype.kind != "U":
            uniques, inverse = np.unique(self.columns[index], return_inverse=True)
            return [*map(_format_number, uniques.tolist())], inverse
        cells, inverse = self._factorize_column(index)
        return cells if self.is_verbatim else self._blank_missing_cells(index), inverse

    def format_category(self, category: str) -> str:
        """Returns what `read_categories` gives for `category` in a column parsed as numbers."""
        value = self.notation.parse_number(category)
        return fold_label(category if value is None else _format_number(value))

    def to_matrix(self, columns: Sequence[str | int]) -> Array:
        """Stacks numeric columns. The dtype is float64, unless all are uint8 or all are float32."""
        if self.matrix is not None and list(columns) == list(range(len(self.columns))):
            return self.matrix
        return stack_columns([self.numbers(column) for column in columns], len(self))

    def to_targets(self, columns: Sequence[str | int]) -> Array | None:
        """Stacks target columns, as `labels` reads them. Returns None if `columns` is empty."""
        arrays = [self.labels(column) for column in columns]
        if len({array.dtype.kind == "U" for array in arrays}) > 1:
            raise InputError(
                f"{self.name}: some target columns are text and others are numeric; use one type"
            )
        if len(arrays) == 1:
            return arrays[0][:, None]
        return np.column_stack(arrays) if arrays else None

    def get_hex_mask(self) -> Table | None:
        """Returns a table with 1 for each hexadecimal cell and 0 elsewhere, or None if all 0."""
        mask = np.zeros((len(self.columns), len(self)), np.uint8)
        for index, (uniques, inverse) in self.factorized_columns.items():
            mask[index] = np.array([*map(is_hex, uniques)])[inverse]
        return replace(self, columns=tuple(mask), factorized_columns={}) if mask.any() else None

    def _factorize_column(self, index: int) -> FactorizedColumn:
        """Returns the normalized cells of a text column. Two of them may be equal."""
        if index not in self.factorized_columns:
            uniques, inverse = np.unique(self.columns[index], return_inverse=True)
            cells = uniques.tolist()
            cells = cells if self.is_verbatim else [*map(normalize_cell, cells)]
            self.factorized_columns[index] = cells, inverse
        return self.factorized_columns[index]

    @_cache_per_table
    def _holds_numbers(self, index: int) -> bool:
        return column_types.holds_numbers(self._count_labels(index))

    @_cache_per_table
    def _blank_missing_cells(self, index: int) -> list[str]:
        cells = self._factorize_column(index)[0]
        markers = column_types.find_missing_markers(cells, self._holds_numbers(index))
        return ["" if cell in markers else cell for cell in cells]

    def _count_labels(self, index: int) -> Counter[str]:
        uniques, inverse = self._factorize_column(index)
        label_counts: Counter[str] = Counter()
        for label, count in zip(uniques, np.bincount(inverse).tolist(), strict=True):
            label_counts[label] += count
        return label_counts

    def _parse_numbers(self, index: int, unit: str, missing_markers: Set[str]) -> Array:
        def parse_cell(cell: str) -> float | None:
            if cell in missing_markers:
                return np.nan
            value = self.notation.parse_number(column_types.remove_unit(cell, unit))
            return BOOLEAN_LITERALS.get(cell.lower()) if value is None and is_boolean else value

        cells, inverse = self._factorize_column(index)
        is_boolean = not any(map(is_number, cells))
        values = [*map(parse_cell, cells)]
        if None in values:
            is_invalid = np.array([value is None for value in values])[inverse]
            raise self._build_cell_error(int(is_invalid.argmax()), index)
        fits_int64 = all(isinstance(value, int) and abs(value) < 2**63 for value in values)
        return np.array(values, np.int64 if fits_int64 else np.float64)[inverse]

    def _build_cell_error(self, row_index: int, column: str | int) -> InputError:
        cells = self.columns[self.get_column_index(column)]
        cell, location = str(cells[row_index]), self.format_cell_location(row_index, column)
        if not cell:
            return InputError(f"{location} is empty; fill in the value or delete the row")
        reason = self.notation.describe_parse_error(cell)
        if row_index == 0 and not is_number(cell):
            if is_missing(cell) or any(is_number(str(other)) for other in cells[:100]):
                if not self._is_first_row_numeric():
                    reason += " (a row of units or a second header row must be deleted)"
            else:
                reason = "is not a number, and the whole column is text; numbers are required here"
        return InputError(f"{location}: {quote_text(cell)} {reason}")

    def _is_first_row_numeric(self) -> bool:
        return 2 * sum(is_number(str(cells[0])) for cells in self.columns) >= len(self.columns)

    def _check_label_spelling(
        self, column: str | int, values: Array, label_counts: Counter[str]
    ) -> None:
        """Rejects "Setosa" alongside "setosa", which would silently become a separate class."""
        canonical_labels: dict[str, str] = {}
        for label, _ in label_counts.most_common():
            key = fold_label(label)
            if canonical_labels.setdefault(key, label) != label:
                location = self.format_cell_location(int((values == label).argmax()), column)
                raise InputError(
                    f"{location}: {quote_text(label)} is nearly the label "
                    f"{quote_text(canonical_labels[key])}; use one spelling, or rename one if they "
                    "are different classes"
                )


def stack_columns(arrays: Sequence[Array], row_count: int) -> Array:
    """Returns a matrix of float64, unless all `arrays` are uint8 or all are float32."""
    dtypes = {array.dtype for array in arrays}
    is_kept = len(dtypes) == 1 and dtypes <= {np.dtype(np.uint8), np.dtype(np.float32)}
    matrix = np.empty((row_count, len(arrays)), dtypes.pop() if is_kept else np.float64)
    for start in range(0, row_count, _COPY_BLOCK_ROWS):
        block = slice(start, start + _COPY_BLOCK_ROWS)
        for index, array in enumerate(arrays):
            matrix[block, index] = array[block]
    return matrix


def _get_selected_line_number(
    get_line_number: Callable[[int], int], row_indices: Array, row_index: int
) -> int:
    return get_line_number(int(row_indices[row_index]))


def _format_number(value: float) -> str:
    return "" if value != value else str(value).removesuffix(".0")
