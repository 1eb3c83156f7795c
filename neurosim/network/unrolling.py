"""Conversion of a network with delays to a feedforward network, for training on sequences.

Each tapped delay line becomes one input, which concatenates the source's delayed values.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from neurosim.backends.spec import Backend
from neurosim.common.errors import InputError
from neurosim.network.graph import Connection, Network
from neurosim.network.plan import Plan, PlannedConnection, plan_ticks


@dataclass(frozen=True)
class TappedDelayLine:
    """One source at several ascending delays. Its columns are ordered by delay, then by index."""

    source: str
    delays: tuple[int, ...]

    def build_tap_matrix(self, history: NDArray[Any], initial_values: Any = 0) -> NDArray[Any]:
        """Returns the values of all taps, with one row per tick.

        Args:
            history: The source's values, with one row per tick.
            initial_values: The source's values before tick 0.
        """
        tick_count, width = history.shape
        min_delay, max_delay = self.delays[0], self.delays[-1]
        # A tap with a longer delay reads only `initial_values`, so it needs no more padding.
        padding_length = min(max_delay, tick_count + len(self.delays))
        padding = np.broadcast_to(
            np.asarray(initial_values, history.dtype), (padding_length, width)
        )
        if self.delays != tuple(range(min_delay, max_delay + 1)) or padding_length < max_delay:
            padded = np.concatenate([padding, history])
            starts = (padding_length - min(delay, padding_length) for delay in self.delays)
            return np.hstack([padded[start:][:tick_count] for start in starts])
        # In reverse time order, consecutive taps are contiguous, so each row can be a view.
        reversed_values = np.concatenate([history[::-1], padding]).reshape(-1)
        windows = sliding_window_view(
            reversed_values[min_delay * width :], len(self.delays) * width
        )
        return windows[: tick_count * width : width][::-1]


@dataclass(frozen=True, eq=False)
class UnrolledNetwork:
    """The trainable part of a network without its delays, and the mapping back to the original."""

    original_plan: Plan
    network: Network  # the layers that learn, and those downstream of them
    delay_lines: dict[str, TappedDelayLine]  # one per input of `network`
    # For each connection of `network`, the original connections that it concatenates.
    merged_connections: tuple[tuple[PlannedConnection, ...], ...]

    @property
    def frozen_sources(self) -> list[str]:
        """The frozen layers that feed `network`. Their outputs come from a simulation."""
        sources = {delay_line.source for delay_line in self.delay_lines.values()}
        return sorted(sources & self.original_plan.network.layers.keys())

    def adapt_backend(self, backend: Backend) -> Backend:
        """Returns a backend for `network`, in which each delay line has its source's encoding."""
        if not backend.is_integer:
            return backend
        scopes = {*self.network.layers, ""}  # "" is the scope of options without a layer prefix
        options = {key: value for key, value in backend.options if key.rpartition(".")[0] in scopes}
        for name, delay_line in self.delay_lines.items():
            is_input = delay_line.source in self.original_plan.network.inputs
            encoding = backend.encoding("input" if is_input else "activation", delay_line.source)
            options[f"{name}.input"] = str(encoding.format)
            options[f"{name}.input_rounding"] = encoding.rounding
            options[f"{name}.input_overflow"] = encoding.overflow
        return Backend(backend.name, tuple(options.items()))

    def restore_network(self, trained: Network) -> Network:
        """Returns the original network with the parameters of `trained`, a copy of `network`."""
        weights: dict[str, Any] = {}
        for originals, merged in zip(self.merged_connections, trained.connections, strict=True):
            assert merged.weights is not None
            matrices = np.hsplit(merged.weights, len(originals))
            weights.update(zip((original.name for original in originals), matrices, strict=True))
        biases = {name: layer.biases for name, layer in trained.layers.items()}
        return self.original_plan.replace_parameters(weights, biases)


def unroll_network(network: Network) -> UnrolledNetwork:
    """Unrolls `network`. Raises InputError if learning would cross a loop or a delay."""
    trainable = plan_ticks(network, sparse_layers=network.layers).layers_requiring_gradient
    plan = plan_ticks(network, sparse_layers=network.layers.keys() - trainable)
    _check_trainable(plan)
    incoming = (c for c in plan.iter_connections() if c.target in trainable)
    groups = [tuple(group) for _, group in groupby(incoming, _get_merge_key)]
    delay_lines = [
        TappedDelayLine(group[0].source, tuple(c.delay for c in group)) for group in groups
    ]
    input_lines = [line for line in dict.fromkeys(delay_lines) if line.source not in trainable]
    names = {line: line.source for line in delay_lines} | _disambiguate_names(input_lines, network)
    connections = [
        Connection.model_construct(
            source=names[line],
            target=group[0].target,
            weights=_concatenate_weights(group),
            delay=0,
            veto=group[0].veto,
            learn=group[0].learns,
            mask=_concatenate_masks(group),
        )
        for line, group in zip(delay_lines, groups, strict=True)
    ]
    inputs = {names[line]: line for line in input_lines}
    feedforward = Network.model_construct(
        inputs={
            name: network.get_size(line.source) * len(line.delays) for name, line in inputs.items()
        },
        layers={name: layer for name, layer in network.layers.items() if name in trainable},
        connections=tuple(connections),
        outputs=network.output_layers,
    )
    return UnrolledNetwork(plan, feedforward, inputs, tuple(groups))


def _disambiguate_names(
    delay_lines: list[TappedDelayLine], network: Network
) -> dict[TappedDelayLine, str]:
    """Names the delay lines that share a source.

    The names sort by delay, which preserves the order in which an accumulator adds the terms.
    """
    source_counts, names = Counter(line.source for line in delay_lines), {}
    digit_count = len(str(len(delay_lines)))
    for index, line in enumerate(sorted(delay_lines, key=lambda line: (line.source, line.delays))):
        if source_counts[line.source] > 1:
            name = f"{line.source} ({index:0{digit_count}})"
            while name in network.inputs or name in network.layers:
                name += "'"
            names[line] = name
    return names


def _get_merge_key(connection: PlannedConnection) -> tuple[object, ...]:
    """Parallel connections get different keys, so that no delay line repeats a delay."""
    parallel_suffix = connection.name.rpartition("@")[2].partition("#")[2]
    return connection.target, connection.source, connection.learns, connection.veto, parallel_suffix


def _concatenate_weights(connections: tuple[PlannedConnection, ...]) -> Any:
    """Returns the matrices joined column-wise, or None if any is uninitialized."""
    matrices = [c.weights for c in connections if c.weights is not None]
    return np.hstack(matrices) if len(matrices) == len(connections) else None


def _concatenate_masks(connections: tuple[PlannedConnection, ...]) -> Any:
    """Returns the masks joined column-wise, or None if no connection has one."""
    masks = [c.mask for c in connections if c.mask is not None]
    if not masks:
        return None
    return np.hstack([np.ones_like(masks[0]) if c.mask is None else c.mask for c in connections])


def _check_trainable(plan: Plan) -> None:
    for connection in plan.iter_connections():
        if connection.source in plan.layers_requiring_gradient and connection.delay:
            raise InputError(
                f'connections[{connection.file_index}] has a delay after "{connection.source}", '
                "whose output depends on trainable parameters. Learning through a loop or a delay "
                "is not supported: set delay = 0, or freeze the upstream layers with "
                "learn = false and learn_bias = false"
            )
    for layer in plan.outputs:
        if layer.name not in plan.layers_requiring_gradient:
            raise InputError(f'output "{layer.name}" depends on no trainable weight or bias')
