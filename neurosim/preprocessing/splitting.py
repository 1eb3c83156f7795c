"""Train/test splitting. It depends only on the seed, not on a backend or library."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends import rng
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.data import Dataset
from neurosim.preprocessing.row_scan import RowDigests
from neurosim.preprocessing.row_summary import sort_distinct_digests

type RowIndices = NDArray[np.int64]

MIN_ROWS_FOR_HOLDOUT = 20  # a smaller table is treated as a complete list of cases, not a sample
_MAX_GRID_ROW_COUNT = 256  # distinct rows
_MAX_GRID_LEVEL_COUNT = 16  # distinct values in one column


def split_rows(
    row_count: int,
    holdout_fraction: float,
    seed: int,
    class_indices: NDArray[np.int64] | None,
    stream_name: str = "holdout",
) -> tuple[RowIndices, RowIndices]:
    """Returns the sorted training and holdout row indices, stratified by any `class_indices`."""
    holdout_count = count_holdout_rows(row_count, holdout_fraction)
    is_holdout = _sample_rows(row_count, holdout_count, seed, class_indices, stream_name)
    return np.flatnonzero(~is_holdout), np.flatnonzero(is_holdout)


def split_distinct_rows(
    digests: RowDigests,
    trained_digests: RowDigests,
    holdout_fraction: float,
    seed: int,
    class_indices: NDArray[np.int64] | None,
    stream_name: str,
) -> NDArray[np.bool_]:
    """Returns a mask of `holdout_fraction` of the distinct rows, with all their copies.

    It never selects a row in `trained_digests`, or one with more copies than the holdout has rows.
    """
    distinct, first_indices, copy_counts = np.unique(digests, return_index=True, return_counts=True)
    max_copy_count = count_holdout_rows(len(digests), holdout_fraction)
    is_eligible = (copy_counts <= max_copy_count) & ~np.isin(distinct, trained_digests)
    candidates = np.sort(first_indices[is_eligible])
    requested_count = max(round(len(distinct) * holdout_fraction), 1)
    holdout_count = min(requested_count, len(candidates), len(distinct) - 1)
    strata = None if class_indices is None else class_indices[candidates]
    is_selected = _sample_rows(len(candidates), holdout_count, seed, strata, stream_name)
    return np.isin(digests, digests[candidates[is_selected]])


def is_exhaustive_table(inputs: NDArray[Any], digests: RowDigests, min_copy_count: int = 2) -> bool:
    """Returns whether a few distinct rows are the whole problem, as in a repeated truth table.

    The rows must have `min_copy_count` copies on average. They must be too few for a holdout, or
    cover at least half of the combinations of discrete inputs.
    """
    max_distinct_count = min(_MAX_GRID_ROW_COUNT, len(digests) / min_copy_count)
    first_digests = digests[: 2 * _MAX_GRID_ROW_COUNT]  # which rule out most large tables
    if any(
        len(sort_distinct_digests(part)) > max_distinct_count for part in (first_digests, digests)
    ):
        return False
    first_indices = np.unique(digests, return_index=True)[1]
    if len(first_indices) < MIN_ROWS_FOR_HOLDOUT:
        return True
    distinct_inputs = np.unique(inputs[first_indices], axis=0)
    level_counts = [len(np.unique(column)) for column in distinct_inputs.T]
    is_discrete = max(level_counts) <= _MAX_GRID_LEVEL_COUNT
    return is_discrete and math.prod(level_counts) <= 2 * len(distinct_inputs)


def _sample_rows(
    row_count: int,
    sample_count: int,
    seed: int,
    class_indices: NDArray[np.int64] | None,
    stream_name: str,
) -> NDArray[np.bool_]:
    is_sampled = np.zeros(row_count, bool)
    if sample_count:
        order = rng.draw_permutations(seed, stream_name, range(1), row_count)[0]
        if class_indices is not None:
            order = order[np.argsort(class_indices[order], kind="stable")]
        # Evenly spaced positions in `order` sample every class in proportion to its size.
        positions = (2 * np.arange(sample_count) + 1) * row_count // (2 * sample_count)
        is_sampled[order[positions]] = True
    return is_sampled


def count_holdout_rows(row_count: int, holdout_fraction: float) -> int:
    """Returns at least 1 for a nonzero `holdout_fraction`, and checks that training rows remain."""
    holdout_count = max(round(row_count * holdout_fraction), 1) if holdout_fraction else 0
    if holdout_count >= row_count:
        raise InputError(
            f"--holdout {holdout_fraction} leaves none of the {format_count(row_count, 'row')} "
            "to train on"
        )
    return holdout_count


@dataclass(frozen=True, eq=False)
class RowSelection:
    """A subset of a data set, stored as row indices so that the data is not copied."""

    data: Dataset
    rows: RowIndices
    excluded_count: int = 0  # test rows that were removed, because they are trained rows
    trained_count: int = 0  # trained rows that remain as test rows, in an exhaustive table

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def is_prefix(self) -> bool:
        """Whether `rows` are the first rows of `data`, in order."""
        rows = self.rows
        return not len(rows) or bool(rows[-1] == len(rows) - 1 and (rows[1:] > rows[:-1]).all())

    def select_values(self, values: NDArray[Any]) -> NDArray[Any]:
        """Returns `values[rows]`, which may be a view of `values`."""
        return values[: len(self)] if self.is_prefix else values.take(self.rows, axis=0)

    def exclude_rows(self, is_excluded: NDArray[np.bool_]) -> RowSelection:
        """Removes and counts the rows where `is_excluded`, which has one element per row."""
        return replace(self, rows=self.rows[~is_excluded], excluded_count=int(is_excluded.sum()))

    def subsample_rows(self, max_row_count: int) -> RowSelection:
        """Returns at most `max_row_count` evenly spaced rows."""
        stride = -(-len(self) // max_row_count)
        return replace(self, rows=self.rows[::stride])


def select_all_rows(data: Dataset) -> RowSelection:
    return RowSelection(data, np.arange(len(data)))
