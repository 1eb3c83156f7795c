"""The storage of a sparse connection, built from an edge list or a SciPy sparse matrix."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.common import limits
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import suggest_name

type Indices = NDArray[np.int32]

EDGE_COLUMNS = ("from", "to", "weight", "delay")
_ROW_FORMAT = "rows of [from, to, weight] or of [from, to, weight, delay]"
_SORT_CHUNK_SIZE = 2**17  # synapses sorted at a time, to keep temporary arrays small
_INDEX_BITS, _DELAY_BITS = limits.MAX_NEURONS.bit_length(), limits.MAX_DELAY.bit_length()


@dataclass(frozen=True, eq=False)
class Synapses:
    """Read-only synapses sorted by source, delay and target, in a layout similar to CSC.

    A group consists of the synapses that have the same source and delay.
    """

    group_sources: Indices
    group_delays: Indices
    starts: Indices  # the offset of each group, followed by the total synapse count
    targets: Indices
    weights: FloatArray
    shape: tuple[int, int] | None = None  # of the original matrix; None for an edge list

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def sources(self) -> Indices:
        return np.repeat(self.group_sources, np.diff(self.starts))

    @property
    def delays(self) -> Indices:
        return np.repeat(self.group_delays, np.diff(self.starts))

    @cached_property
    def distinct_delays(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(np.bincount(self.group_delays)).tolist())

    @cached_property
    def digest(self) -> str:
        """The SHA-256 hash of the arrays, in hexadecimal."""
        hasher = hashlib.sha256()
        for array in (
            self.group_sources,
            self.group_delays,
            self.starts,
            self.targets,
            self.weights,
        ):
            hasher.update(array.data)
        return hasher.hexdigest()

    def to_columns(self) -> dict[str, NDArray[Any]]:
        """Returns an array for each name in `EDGE_COLUMNS`."""
        arrays = self.sources, self.targets, self.weights, self.delays
        return dict(zip(EDGE_COLUMNS, arrays, strict=True))

    def to_rows(self) -> list[list[Any]]:
        """Returns [from, to, weight, delay] for each synapse, as in a network file."""
        columns = (column.tolist() for column in self.to_columns().values())
        return [*map(list, zip(*columns, strict=True))]

    def iter_matrices(self, shape: tuple[int, int]) -> Iterator[tuple[int, FloatArray]]:
        """Yields each delay and its dense weight matrix, which has one row per target neuron."""
        for delay, synapse_indices, coordinates in self._group_by_delay():
            matrix = np.zeros(shape)
            matrix[coordinates] = self.weights[synapse_indices]
            matrix.flags.writeable = False
            yield delay, matrix

    def replace_weights(self, matrices: Mapping[int, FloatArray]) -> Synapses:
        """Returns the same synapses with weights read from dense `matrices`, keyed by delay."""
        weights = self.weights.copy()
        for delay, synapse_indices, coordinates in self._group_by_delay():
            if delay in matrices:
                weights[synapse_indices] = matrices[delay][coordinates]
        return replace(self, weights=weights)

    def _group_by_delay(self) -> Iterator[tuple[int, Any, tuple[Indices, Indices]]]:
        """Yields each delay, the indices of its synapses, and their (row, column) coordinates."""
        sources, delays = self.sources, self.delays
        order = np.argsort(delays, kind="stable")
        indices_by_delay = np.split(order, np.flatnonzero(np.diff(delays[order])) + 1)
        for delay, indices in zip(self.distinct_delays, indices_by_delay, strict=False):
            yield delay, indices, (self.targets[indices], sources[indices])


def is_sparse(value: Any) -> bool:
    """Returns whether `value` is a SciPy sparse array or matrix, without importing SciPy."""
    return hasattr(value, "tocsc")


def select_edge_columns(names: list[Any]) -> list[str]:
    """Returns the `EDGE_COLUMNS` in `names`.

    An unknown column is ignored only if all four are present. Otherwise it may be a misspelling.
    """
    missing = [name for name in EDGE_COLUMNS if name not in names]
    unknown = [str(name) for name in names if name not in EDGE_COLUMNS]
    if missing and unknown:
        hint = suggest_name(unknown[0], missing)
        raise ValueError(f'has a column "{unknown[0]}" and no "{missing[0]}"; {hint}')
    if missing not in ([], ["delay"]):
        raise ValueError(f'has no column "{missing[0]}"; it needs from, to and weight')
    return [name for name in EDGE_COLUMNS if name in names]


def parse_edge_columns(edges: Any) -> dict[str, Any]:
    """Returns the named columns of `edges`, which is a list of rows, a mapping or a data frame."""
    if isinstance(edges, Mapping) or hasattr(edges, "columns"):
        return {name: edges[name] for name in select_edge_columns([*edges])}
    try:
        rows = np.asarray(edges)
    except ValueError:
        raise ValueError(f"has rows of different lengths; it should be {_ROW_FORMAT}") from None
    rows = rows.reshape(0, 3) if rows.shape == (0,) else rows
    if rows.ndim != 2 or rows.shape[1] not in (3, 4):
        raise ValueError(f"should be {_ROW_FORMAT}, or the name of a CSV file")
    return dict(zip(EDGE_COLUMNS, rows.T, strict=False))


def convert_edge_list(columns: Mapping[str, Any], delays: tuple[int, ...] = (1,)) -> Synapses:
    """Validates and sorts an edge list.

    Args:
        columns: Arrays keyed by the names in `EDGE_COLUMNS`. A scalar is broadcast.
        delays: If there is no "delay" column, every edge is repeated at each of these delays.
    """
    arrays = {name: _to_numeric_array(name, values) for name, values in columns.items()}
    lengths = {len(array) for array in arrays.values() if array.ndim}
    if len(lengths) != 1:
        raise ValueError("needs columns of equal length")
    edge_count = lengths.pop()
    copy_count = 1 if "delay" in arrays else len(delays)
    _check_synapse_count(edge_count * copy_count)
    arrays = {
        name: np.tile(np.broadcast_to(array, edge_count), copy_count)
        for name, array in arrays.items()
    }
    sources = _to_integer_array("from", arrays["from"], limits.MAX_NEURONS - 1)
    targets = _to_integer_array("to", arrays["to"], limits.MAX_NEURONS - 1)
    synapse_delays = _to_integer_array(
        "delay", arrays.get("delay", np.repeat(delays, edge_count)), limits.MAX_DELAY
    )
    order = np.argsort(sources, kind="stable")
    distinct_sources, offsets = np.unique(sources[order], return_index=True)
    weights = arrays["weight"][order].astype(np.float64, copy=False)
    offsets = np.append(offsets, len(order))
    return _group_synapses(
        distinct_sources, offsets, targets[order], weights, synapse_delays[order]
    )


def convert_sparse_matrix(weights: Any, delays: Any) -> Synapses:
    """Validates and sorts the stored entries of a SciPy sparse matrix.

    Args:
        weights: A sparse matrix with one row per target neuron. It is not modified.
        delays: A tuple of delays at which every synapse is repeated, or a matrix with the shape
            of `weights` that holds each synapse's delay.
    """
    if weights.ndim != 2 or max(weights.shape) > limits.MAX_NEURONS:
        raise ValueError(f"has the shape {weights.shape}; it needs one row per target neuron")
    _check_synapse_count(weights.nnz)
    if isinstance(delays, tuple) and len(delays) > 1:
        entries = weights.tocsc().tocoo()
        columns = {"from": entries.col, "to": entries.row, "weight": entries.data}
        return replace(convert_edge_list(columns, delays), shape=weights.shape)
    matrix = weights.tocsc(copy=True)
    matrix.sum_duplicates()
    synapse_delays = np.broadcast_to(
        _to_integer_array("delay", _gather_delays(matrix, delays), limits.MAX_DELAY), matrix.nnz
    )
    distinct_sources = np.flatnonzero(np.diff(matrix.indptr))
    offsets = np.append(matrix.indptr[distinct_sources], matrix.nnz)
    targets = matrix.indices.astype(np.int32, copy=False)
    values = _to_numeric_array("weight", matrix.data).astype(np.float64, copy=False)
    synapses = _group_synapses(distinct_sources, offsets, targets, values, synapse_delays)
    return replace(synapses, shape=weights.shape)


def _gather_delays(matrix: Any, delays: Any) -> NDArray[Any]:
    """Returns delays that broadcast against the stored entries of the CSC `matrix`."""
    if isinstance(delays, tuple):
        return np.array(delays)
    if delays.shape != matrix.shape:
        raise ValueError(f"has the shape {matrix.shape}, but its delays have {delays.shape}")
    if is_sparse(delays):
        entry_count, delays = delays.nnz, delays.tocsc()
        if not delays.has_canonical_format:
            delays = delays.copy()
            delays.sum_duplicates()
        if delays.nnz < entry_count:
            raise ValueError("has two delays for one synapse, which SciPy would sum")
        if np.array_equal(delays.indptr, matrix.indptr) and np.array_equal(
            delays.indices, matrix.indices
        ):
            return _to_numeric_array("delay", delays.data)
    entries = matrix.tocoo()
    values: Any = np.ravel(delays[entries.row, entries.col]) if entries.nnz else []
    return _to_numeric_array("delay", values)


def _group_synapses(
    distinct_sources: Any, source_offsets: Any, targets: Indices, weights: FloatArray, delays: Any
) -> Synapses:
    """Sorts each source's synapses by delay and target, modifying `targets` and `weights`.

    The synapses of `distinct_sources[i]` are at `source_offsets[i]:source_offsets[i + 1]`.
    """
    chunk_offsets = [*range(0, len(targets), _SORT_CHUNK_SIZE), len(targets)]
    chunk_bounds = np.unique(np.searchsorted(source_offsets, chunk_offsets))
    groups = [np.zeros((3, 0), np.int32)]
    for start, stop in pairwise(chunk_bounds):
        chunk = slice(source_offsets[start], source_offsets[stop])
        source_ranks = np.repeat(np.arange(stop - start), np.diff(source_offsets[start : stop + 1]))
        keys = (source_ranks << _DELAY_BITS | delays[chunk]) << _INDEX_BITS | targets[chunk]
        order = np.argsort(keys)
        keys = keys[order]
        targets[chunk], weights[chunk] = targets[chunk][order], weights[chunk][order]
        sources, sorted_delays = distinct_sources[start + source_ranks], delays[chunk][order]
        for is_invalid, reason in (
            (np.diff(keys) == 0, "is listed twice at one delay"),
            (~np.isfinite(weights[chunk]), "has a weight that is not finite"),
        ):
            if is_invalid.any():
                index = is_invalid.argmax()
                raise ValueError(
                    f"has a synapse from {sources[index]} to {targets[chunk][index]} that {reason}"
                )
        starts = np.flatnonzero(np.diff(keys >> _INDEX_BITS, prepend=-1))
        groups.append(
            np.array([sources[starts], sorted_delays[starts], chunk.start + starts], np.int32)
        )
    group_sources, group_delays, group_starts = np.concatenate(groups, axis=1)
    group_starts = np.append(group_starts, np.int32(len(targets)))
    return Synapses(group_sources, group_delays, group_starts, targets, weights)


def _to_numeric_array(column_name: str, values: Any) -> NDArray[Any]:
    message = f'should have one number per synapse for "{column_name}"'
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(message) from None
    if array.dtype.kind not in "biuf" or array.ndim > 1:
        raise ValueError(message)
    return array


def _to_integer_array(column_name: str, values: NDArray[Any], maximum: int) -> Any:
    """Checks for integers from 0 to `maximum`. Returns int32, or narrower delays unconverted."""
    if values.size and not (
        values.dtype.kind != "f" and values.min() >= 0 and values.max() <= maximum
    ):
        is_valid = (values >= 0) & (values <= np.int32(maximum)) & (values == np.floor(values))
        if not is_valid.all():
            index, kind = is_valid.argmin(), "a delay" if column_name == "delay" else "an index"
            raise ValueError(
                f'has "{column_name}" = {values[index]:.15g} in synapse {index} '
                f"(indexed from 0), but {kind} must be an integer from 0 to {maximum:,}"
            )
    is_narrow_delay = column_name == "delay" and values.dtype.kind in "iu" and values.itemsize < 4
    return values if is_narrow_delay else values.astype(np.int32, copy=False)


def _check_synapse_count(count: int) -> None:
    if count > limits.MAX_SPARSE_SYNAPSES:
        raise ValueError(f"has {count:,} synapses; the limit is {limits.MAX_SPARSE_SYNAPSES:,}")
