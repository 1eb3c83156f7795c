"""What a model stores about its training rows: a digest of each, and the range of each input."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from neurosim.common.array_fields import FloatArray
from neurosim.preprocessing.row_scan import RowDigests, compute_column_range


@dataclass(frozen=True, eq=False)
class RowSummary:
    """A summary of every row that a model was trained on.

    Attributes:
        row_digests: The hashes of the rows, in any order.
        input_range: The minimum (row 0) and the maximum (row 1) of each unscaled input column.
    """

    row_digests: RowDigests
    input_range: FloatArray

    def __post_init__(self) -> None:
        self.input_range.flags.writeable = False

    @cached_property
    def digests(self) -> RowDigests:
        """The sorted, distinct `row_digests`. Sorting can take longer than an epoch."""
        return sort_distinct_digests(self.row_digests)

    def merge_summary(self, other: RowSummary) -> RowSummary:
        """Returns the summary of the rows of both `self` and `other`."""
        ranges = np.concatenate([self.input_range, other.input_range])
        digests = np.concatenate([self.digests, other.row_digests])
        return RowSummary(digests, compute_column_range(ranges))


def sort_distinct_digests(digests: RowDigests) -> RowDigests:
    """Returns what `np.unique` does. That builds a hash table, which is far slower for these."""
    digests = np.sort(digests)
    is_repeated = digests[1:] == digests[:-1]
    return np.delete(digests, np.flatnonzero(is_repeated)) if is_repeated.any() else digests


def find_known_digests(digests: RowDigests, known_digests: RowDigests) -> NDArray[np.bool_]:
    """Returns a mask of the `digests` that are among `known_digests`."""
    if not len(known_digests):
        return np.zeros(len(digests), bool)
    known_digests, order = np.sort(known_digests), np.argsort(digests)
    positions = np.empty(len(digests), np.int64)
    positions[order] = np.searchsorted(known_digests, digests[order])  # sorted keys hit the cache
    return np.asarray(known_digests.take(positions, mode="clip") == digests)
