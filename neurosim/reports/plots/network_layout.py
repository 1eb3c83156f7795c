"""The graph of a network diagram: one node per neuron if there are few, else one per layer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from neurosim.common.text import format_number, format_vector
from neurosim.network.graph import Connection, Network
from neurosim.preprocessing.columns import get_column_names

MAX_NEURON_COUNT, MAX_SYNAPSE_COUNT, MAX_BLOCK_COUNT = 24, 40, 30
_MAX_NAME_LENGTH, _MAX_LABEL_LINE_COUNT = 22, 4

type EdgeKind = Literal["excitatory", "inhibitory", "veto", "mixed"]


@dataclass(frozen=True)
class DiagramNode:
    group: str  # the name of its input or layer
    name: str  # drawn below the node
    text: str  # drawn inside the node
    is_input: bool


@dataclass(frozen=True)
class DiagramEdge:
    source: int  # an index into the diagram's nodes
    target: int
    text: str
    kind: EdgeKind


@dataclass(frozen=True)
class NetworkDiagram:
    nodes: Sequence[DiagramNode]
    edges: Sequence[DiagramEdge]
    caption: str
    is_block_diagram: bool

    def assign_columns(self) -> list[int]:
        """Returns each node's column. Edges point rightwards, except those that close a cycle."""
        successors: dict[str, list[str]] = {node.group: [] for node in self.nodes}
        for edge in self.edges:
            successors[self.nodes[edge.source].group].append(self.nodes[edge.target].group)
        groups = list(successors)

        def is_reachable(start: str, goal: str) -> bool:
            visited = {start}
            while frontier := {other for group in visited for other in successors[group]} - visited:
                visited |= frontier
            return goal in visited

        forward_edges = {
            (source, target)
            for source in groups
            for target in successors[source]
            if groups.index(source) < groups.index(target) or not is_reachable(target, source)
        }
        columns = {node.group: 0 if node.is_input else 1 for node in self.nodes}
        for _ in groups:
            for source, target in forward_edges:
                columns[target] = max(columns[target], columns[source] + 1)
        return [columns[node.group] for node in self.nodes]


def build_diagram(network: Network) -> NetworkDiagram:
    neuron_count = sum(map(network.get_size, [*network.inputs, *network.layers]))
    tap_count = sum(len(connection.delays) for connection in network.connections)
    if neuron_count <= MAX_NEURON_COUNT and tap_count <= MAX_SYNAPSE_COUNT:
        diagram = _build_neuron_diagram(network.to_dense())
        if len(diagram.edges) <= MAX_SYNAPSE_COUNT:
            return diagram
    return _build_block_diagram(network)


def _build_neuron_diagram(network: Network) -> NetworkDiagram:
    nodes: list[DiagramNode] = []
    offsets = {}
    for group in (*network.inputs, *network.layers):
        offsets[group], layer = len(nodes), network.layers.get(group)
        names = get_column_names(_truncate_name(group), network.get_size(group))
        for index, name in enumerate(names):
            text = f"{format_number(-layer.biases[index], 3)}\n{layer.transfer}" if layer else ""
            nodes.append(DiagramNode(group, name, text, is_input=layer is None))
    delays = {delay for connection in network.connections for delay in connection.delays}
    edges = []
    for _, connection in network.split_by_delay():
        source, target = connection.source, connection.target
        shape = network.get_size(target), network.get_size(source)
        weights = np.full(shape, np.nan) if connection.weights is None else connection.weights
        for row, column in np.argwhere(weights):
            text, kind = _describe_synapse(weights[row, column], connection.veto)
            text += f" (d {connection.delay})" if len(delays) > 1 else ""
            edges.append(DiagramEdge(offsets[source] + column, offsets[target] + row, text, kind))
    timing = f"; every delay is {min(delays)}" if len(delays) == 1 else " (d: delay in ticks)"
    caption = (
        f"In a neuron: its threshold and transfer function.\nOn a synapse: its weight{timing}."
    )
    return NetworkDiagram(nodes, _merge_parallel_edges(edges), caption, is_block_diagram=False)


def _describe_synapse(weight: float, is_veto: bool) -> tuple[str, EdgeKind]:
    """Returns the label and the kind of edge. A NaN `weight` means that it is unspecified."""
    if is_veto:
        return "veto", "veto"
    if np.isnan(weight):
        return "?", "mixed"
    return format_number(weight, 3), "excitatory" if weight > 0 else "inhibitory"


def _build_block_diagram(network: Network) -> NetworkDiagram:
    names = [*network.inputs, *network.layers]
    indices = {name: index for index, name in enumerate(names[:MAX_BLOCK_COUNT])}
    nodes = []
    for name in indices:
        layer = network.layers.get(name)
        text = f"{network.get_size(name):,}\n{layer.transfer if layer else 'input'}"
        nodes.append(DiagramNode(name, _truncate_name(name), text, is_input=layer is None))
    edges = [
        DiagramEdge(
            indices[connection.source],
            indices[connection.target],
            _describe_connection(network, connection),
            "veto" if connection.veto else "mixed",
        )
        for connection in network.connections
        if connection.source in indices and connection.target in indices
    ]
    caption = (
        "In a block: its size and transfer function.\nOn an arrow: synapses (d: delay in ticks)."
    )
    if len(names) > len(indices):
        caption += f"\nThese are the first {len(indices)} of {len(names):,} inputs and layers."
    return NetworkDiagram(nodes, _merge_parallel_edges(edges), caption, is_block_diagram=True)


def _describe_connection(network: Network, connection: Connection) -> str:
    shape = f"{network.get_size(connection.target):,} x {network.get_size(connection.source):,}"
    size = shape if connection.synapses is None else f"{len(connection.synapses):,} sparse"
    if len(connection.delays) < 3:
        delays = format_vector(connection.delays).strip("()")
    else:
        delays = f"{min(connection.delays)}..{max(connection.delays)}"
    return f"{'veto ' if connection.veto else ''}{size} (d {delays})"


def _merge_parallel_edges(edges: Sequence[DiagramEdge]) -> list[DiagramEdge]:
    """Merges edges with the same source, target and kind into one with a multi-line label."""
    groups = defaultdict(list)
    for edge in edges:
        groups[edge.source, edge.target, edge.kind].append(edge)
    merged = []
    for group in groups.values():
        lines = [edge.text for edge in group]
        if (excess_count := len(lines) - _MAX_LABEL_LINE_COUNT) > 1:
            lines[_MAX_LABEL_LINE_COUNT:] = [f"and {excess_count:,} more"]
        merged.append(replace(group[0], text="\n".join(lines)))
    return merged


def _truncate_name(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LENGTH else name[: _MAX_NAME_LENGTH - 1] + "…"
