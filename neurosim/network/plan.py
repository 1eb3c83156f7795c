"""The canonical order of a network's layers and connections.

Summation, weight initialization and export all follow the plan, so that no result depends on the
order of the tables in a network file.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.network.graph import Connection, Network
from neurosim.network.layer import Layer
from neurosim.network.synapses import Synapses


@dataclass(frozen=True, eq=False)
class PlannedConnection:
    """A dense connection at one delay.

    `name` keys its random streams and its saved state. It is "source->target@delay", followed by
    "!" for a veto, and by "#2", "#3", ... for parallel connections that would share a name.
    """

    name: str
    source: str
    target: str
    delay: int
    weights: FloatArray | None
    veto: bool
    learns: bool
    file_index: int  # in `Network.connections`, for error messages
    split_index: int  # in `Network.split_by_delay()`
    mask: FloatArray | None = None


@dataclass(frozen=True, eq=False)
class PlannedSparseConnection:
    """A sparse connection that runs without conversion to dense matrices."""

    name: str
    source: str
    target: str
    synapses: Synapses
    veto: bool
    file_index: int  # in `Network.connections`, for error messages


@dataclass(frozen=True, eq=False)
class PlannedLayer:
    """A layer and the connections into it."""

    name: str
    spec: Layer
    incoming: tuple[PlannedConnection, ...]  # sorted by source name, then by delay
    vetoes: tuple[PlannedConnection, ...]
    # Empty unless the layer is among the `sparse_layers` of `plan_ticks`.
    sparse_connections: tuple[PlannedSparseConnection, ...] = ()

    @property
    def learns(self) -> bool:
        return self.spec.learn_bias or any(connection.learns for connection in self.incoming)


@dataclass(frozen=True, eq=False)
class Plan:
    """A network and its layers in evaluation order."""

    network: Network
    layers: tuple[PlannedLayer, ...]  # each follows the layers that it reads within one step

    @cached_property
    def outputs(self) -> tuple[PlannedLayer, ...]:
        layers_by_name = {layer.name: layer for layer in self.layers}
        return tuple(layers_by_name[name] for name in self.network.output_layers)

    @cached_property
    def layers_requiring_gradient(self) -> set[str]:
        """The names of the layers that learn, and of all layers downstream of them."""
        names = {layer.name for layer in self.layers if layer.learns}
        while targets := {c.target for c in self.network.connections if c.source in names} - names:
            names |= targets
        return names

    def iter_connections(self) -> Iterator[PlannedConnection]:
        """Yields the dense connections, including vetoes, in plan order."""
        for layer in self.layers:
            yield from (*layer.incoming, *layer.vetoes)

    def get_source_role(self, connection: PlannedConnection | PlannedSparseConnection) -> str:
        """Returns the role that determines the number format of the connection's source."""
        return "input" if connection.source in self.network.inputs else "activation"

    def replace_parameters(
        self, weights: Mapping[str, FloatArray], biases: Mapping[str, FloatArray]
    ) -> Network:
        """Returns the network with new `weights` by connection name, and `biases` by layer name."""
        connections = [connection for _, connection in self.network.split_by_delay()]
        replacements: dict[int, dict[int, FloatArray]] = {}
        for planned in self.iter_connections():
            if planned.name in weights:
                matrix = _get_read_only_view(weights[planned.name])
                replacements.setdefault(planned.split_index, {})[planned.delay] = matrix
        for split_index, matrices_by_delay in replacements.items():
            connection = connections[split_index]
            connections[split_index] = connection.model_copy(
                update={"weights": matrices_by_delay[connection.delays[0]]}
                if connection.synapses is None
                else {"synapses": connection.synapses.replace_weights(matrices_by_delay)}
            )
        layers = dict(self.network.layers)
        for name in layers.keys() & biases.keys():
            bias = _get_read_only_view(biases[name])
            layers[name] = layers[name].model_copy(update={"bias": bias, "threshold": None})
        return self.network.model_copy(update={"layers": layers, "connections": (*connections,)})


def flatten_weights(connections: Iterable[PlannedConnection]) -> FloatArray:
    """Returns the initialized weights of `connections` as one vector, which may be empty."""
    matrices = [item.weights for item in connections if item.weights is not None]
    return np.concatenate([np.zeros(0), *matrices], axis=None)


def plan_ticks(network: Network, sparse_layers: Collection[str] = ()) -> Plan:
    """Plans a tick-by-tick run, in which delays apply.

    Sparse connections into `sparse_layers` stay sparse. Every other sparse connection becomes one
    frozen dense connection per delay.
    """
    return _build_plan(network, network.sort_layers(zero_delay_only=True), set(sparse_layers))


def plan_patterns(network: Network) -> Plan:
    """Plans a feedforward pass over independent rows, in which delays are ignored."""
    try:
        layer_order = network.sort_layers(zero_delay_only=False)
    except ValueError as loop:
        raise InputError(
            f"the network has the loop {loop}, so it has no feedforward pass; "
            "loops need simulate, or --sequence with the loop frozen"
        ) from None
    plan = _build_plan(network, layer_order, set())
    delays: dict[tuple[str, str, bool], int] = {}
    for connection in plan.iter_connections():
        source, target = connection.source, connection.target
        first_delay = delays.setdefault((source, target, connection.veto), connection.delay)
        if first_delay != connection.delay:
            raise InputError(
                f'"{source}" feeds "{target}" at more than one delay, which is undefined '
                "when rows are independent; use --sequence if they are consecutive ticks"
            )
    return plan


def _build_plan(network: Network, layer_order: list[str], sparse_layers: set[str]) -> Plan:
    network.check_dense_limits(network.layers.keys() - sparse_layers)
    sparse = _plan_sparse_connections(network, sparse_layers)
    dense = _plan_dense_connections(network, sparse_layers)
    layers = (
        PlannedLayer(
            name,
            network.layers[name],
            incoming=tuple(connection for connection in dense[name] if not connection.veto),
            vetoes=tuple(connection for connection in dense[name] if connection.veto),
            sparse_connections=tuple(sparse.get(name, ())),
        )
        for name in layer_order
    )
    return Plan(network, tuple(layers))


def _plan_dense_connections(
    network: Network, sparse_layers: set[str]
) -> dict[str, list[PlannedConnection]]:
    """Returns the sorted, named dense connections, by target layer."""
    entries = [
        (split_index, file_index, dense)
        for split_index, (file_index, connection) in enumerate(network.split_by_delay())
        if connection.synapses is None or connection.target not in sparse_layers
        for dense in network.densify_connection(connection)
    ]
    parallel_counts = Counter(_get_edge_key(connection) for _, _, connection in entries)

    def get_sort_key(entry: tuple[int, int, Connection]) -> tuple[object, ...]:
        connection = entry[2]
        edge_key, weights = _get_edge_key(connection), connection.weights
        # Parallel connections differ only in their weights, so those break the tie.
        is_parallel = parallel_counts[edge_key] > 1
        tie_breaker = weights.tobytes() if is_parallel and weights is not None else b""
        return (*edge_key, not connection.learn, tie_breaker)

    by_target: dict[str, list[PlannedConnection]] = {name: [] for name in network.layers}
    name_counts: Counter[str] = Counter()
    for split_index, file_index, connection in sorted(entries, key=get_sort_key):
        source, target, veto = connection.source, connection.target, connection.veto
        name = f"{source}->{target}@{connection.delay}" + "!" * veto
        name_counts[name] += 1
        weights, mask = connection.weights, connection.mask
        if weights is not None and mask is not None:  # an initializer fills the whole matrix
            weights = _get_read_only_view(np.where(mask, weights, 0.0))
        by_target[target].append(
            PlannedConnection(
                name=f"{name}#{name_counts[name]}" if name_counts[name] > 1 else name,
                source=source,
                target=target,
                delay=connection.delays[0],
                weights=weights,
                veto=veto,
                learns=connection.learn and not veto,
                file_index=file_index,
                split_index=split_index,
                mask=mask,
            )
        )
    return by_target


def _plan_sparse_connections(
    network: Network, sparse_layers: set[str]
) -> dict[str, list[PlannedSparseConnection]]:
    """Returns the sorted, named, nonempty sparse connections, by target layer."""
    connections = [
        PlannedSparseConnection(
            f"{c.source}=>{c.target}", c.source, c.target, c.synapses, c.veto, file_index
        )
        for file_index, c in enumerate(network.connections)
        if c.synapses is not None and len(c.synapses) and c.target in sparse_layers
    ]
    parallel_counts = Counter(connection.name for connection in connections)

    def get_sort_key(connection: PlannedSparseConnection) -> tuple[object, ...]:
        tie_breaker = connection.synapses.digest if parallel_counts[connection.name] > 1 else ""
        return connection.source, connection.veto, tie_breaker

    by_target: dict[str, list[PlannedSparseConnection]] = {}
    for connection in sorted(connections, key=get_sort_key):
        incoming = by_target.setdefault(connection.target, [])
        incoming.append(replace(connection, name=f"{connection.name}#{len(incoming)}"))
    return by_target


def _get_edge_key(connection: Connection) -> tuple[object, ...]:
    return connection.target, connection.source, connection.delay, connection.veto


def _get_read_only_view(values: FloatArray) -> FloatArray:
    view = np.asarray(values, np.float64).view()
    view.flags.writeable = False
    return view
