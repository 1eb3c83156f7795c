"""The validated, immutable description of a network and its connections.

A formal neuron has four parts: synapses (weights), delays, a soma that sums them into a potential,
and a transfer function that maps the potential to the output.

A validator's message is a predicate. `validate_model` prefixes the path of the invalid field.
"""

import graphlib
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    model_serializer,
    model_validator,
)

from neurosim.common import limits
from neurosim.common.array_fields import Matrix
from neurosim.common.errors import InputError, suggest_name
from neurosim.common.text import format_count
from neurosim.network.layer import FrozenSchema, Layer, NeuronCount
from neurosim.network.synapses import (
    Synapses,
    convert_edge_list,
    convert_sparse_matrix,
    is_sparse,
    parse_edge_columns,
)

_MAX_NAME_LENGTH = 200
_MIN_COUNTED_ROW_LENGTH = 32  # rows are padded in memory, so the limit counts short ones as this


def _validate_name(name: str) -> str:
    if not name.strip() or not name.isprintable() or len(name) > _MAX_NAME_LENGTH:
        raise ValueError(f"is not a valid name: use 1 to {_MAX_NAME_LENGTH} printable characters")
    return name


def _parse_delay(value: Any) -> int | tuple[int, ...]:
    is_sequence = isinstance(value, list | tuple | range | np.ndarray)
    if is_sequence and not 0 < len(value) <= limits.MAX_CONNECTIONS:
        raise ValueError(f"should list 1 to {limits.MAX_CONNECTIONS:,} delays")
    for delay in value if is_sequence else [value]:
        if isinstance(delay, bool) or not isinstance(delay, int | float | np.number):
            raise ValueError(f"should be an integer number of ticks, not {delay!r}")
        if not 0 <= delay <= limits.MAX_DELAY or delay != int(delay):
            raise ValueError(
                f"is {delay}, but a delay must be an integer from 0 to {limits.MAX_DELAY:,}"
            )
    if is_sequence and len(set(value)) < len(value):
        raise ValueError("lists a delay twice")
    return tuple(map(int, value)) if is_sequence else int(value)


@dataclass(frozen=True)
class _SparseMatrices:
    """SciPy sparse weights and an optional delay matrix, before conversion to `Synapses`."""

    weights: Any
    delays: Any


def _parse_synapses(value: Any, info: ValidationInfo) -> Synapses:
    if isinstance(value, Synapses):
        return value
    delays = tuple(np.atleast_1d(info.data.get("delay", 1)).tolist())
    if isinstance(value, _SparseMatrices):
        return convert_sparse_matrix(
            value.weights, delays if value.delays is None else value.delays
        )
    columns = parse_edge_columns(value)
    if "delay" in columns and delays != (1,):
        raise ValueError("has a delay per synapse, and the connection also sets delay; keep one")
    return convert_edge_list(columns, delays)


NodeName = Annotated[str, AfterValidator(_validate_name)]
Delay = Annotated[
    int | tuple[int, ...], PlainValidator(_parse_delay, json_schema_input_type=int | list[int])
]
_EDGE_SCHEMA = {"type": "array", "items": {"type": "number"}, "minItems": 3, "maxItems": 4}
EdgeList = Annotated[
    Synapses,
    PlainValidator(_parse_synapses),
    PlainSerializer(Synapses.to_rows, when_used="json"),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "array", "items": _EDGE_SCHEMA}]}),
]


class Connection(FrozenSchema):
    """The synapses from an input or a layer to a layer.

    Args:
        source: The name of an input or a layer. Its key in a file is `from`.
        target: The name of a layer. Its key in a file is `to`.
        weights: A matrix with one row per target neuron, or None for `train` to initialize.
        delay: The delay in ticks, or a sequence that stands for one connection per delay.
        veto: Whether the weights are a mask for absolute inhibition.
        learn: Whether training updates the weights. Always false for a sparse connection.
        synapses: A sparse edge list, instead of `weights`.
        mask: A matrix of the shape of `weights`. Where it is 0, the weight is 0 and never learns.
    """

    source: str = Field(alias="from", description="an input or a layer")
    target: str = Field(alias="to", description="a layer")
    weights: Matrix | None = Field(None, description="one row per target neuron")
    delay: Delay = Field(1, description="in ticks; a list means one connection per delay")
    veto: bool = Field(False, description="an active source forces the target neuron off")
    learn: bool = True
    synapses: EdgeList | None = Field(
        None, description="instead of weights: rows of [from, to, weight, delay], or a CSV file"
    )
    mask: Matrix | None = Field(None, description="0 for each weight that stays 0 in training")

    @property
    def delays(self) -> tuple[int, ...]:
        """The distinct delays, for a dense or a sparse connection."""
        if self.synapses is not None:
            return self.synapses.distinct_delays
        return self.delay if isinstance(self.delay, tuple) else (self.delay,)

    @model_validator(mode="before")
    @classmethod
    def _normalize_sparse_fields(cls, fields: Any) -> Any:
        """Moves SciPy weights to `synapses`, and makes sparse connections frozen by default."""
        if not isinstance(fields, Mapping):
            return fields
        fields = dict(fields)
        if is_sparse(fields.get("weights")) and fields.get("synapses") is None:
            delays = fields.pop("delay") if getattr(fields.get("delay"), "ndim", 0) == 2 else None
            fields["synapses"] = _SparseMatrices(fields.pop("weights"), delays)
        return fields if fields.get("synapses") is None else {"learn": False} | fields

    @model_validator(mode="after")
    def _check_sparse_fields(self) -> Self:
        if self.synapses is not None and self.weights is not None:
            raise ValueError("has both weights and synapses; keep one")
        if self.synapses is not None and self.learn:
            raise ValueError(
                "is sparse, so it cannot learn: remove learn, or use dense weights with a mask"
            )
        if self.synapses is not None and self.mask is not None:
            raise ValueError("has both a mask and synapses; keep one")
        return self

    @model_serializer(mode="wrap")
    def _serialize_fields(self, default_serializer: Any) -> Any:
        fields = default_serializer(self)
        if self.synapses is not None:
            fields.pop("delay", None)  # each serialized synapse includes its delay
        return fields


class Network(FrozenSchema):
    """A directed graph of inputs and layers, which share one namespace.

    Args:
        inputs: The size of each input, by name.
        layers: Each `Layer`, by name.
        connections: Each `Connection`. Every loop must contain a nonzero delay.
        outputs: The names of the output layers. Default: the layers that feed no other layer.
    """

    inputs: dict[NodeName, NeuronCount] = Field({}, description="the size of each input, by name")
    layers: dict[NodeName, Layer] = Field(min_length=1, max_length=limits.MAX_LAYERS)
    connections: tuple[Connection, ...] = Field((), max_length=limits.MAX_CONNECTIONS)
    outputs: tuple[str, ...] | None = Field(
        None, min_length=1, description="default: the layers that feed no other layer"
    )

    def get_size(self, name: str) -> int:
        """Returns the size of the input or layer `name`."""
        return self.inputs[name] if name in self.inputs else self.layers[name].size

    @property
    def output_layers(self) -> tuple[str, ...]:
        """`outputs`, or else the layers that feed no other layer, or else all layers."""
        sources = {c.source for c in self.connections if c.source != c.target}
        return self.outputs or tuple(sorted(set(self.layers) - sources) or sorted(self.layers))

    def split_by_delay(self) -> Iterator[tuple[int, Connection]]:
        """Yields (index in `connections`, connection) per delay. Sparse ones are not split."""
        for index, connection in enumerate(self.connections):
            if connection.synapses is not None:
                yield index, connection
            else:
                for delay in connection.delays:
                    yield index, connection.model_copy(update={"delay": delay})

    def densify_connection(self, connection: Connection) -> list[Connection]:
        """Converts a sparse connection to one dense one per delay. A dense one is unchanged."""
        if connection.synapses is None:
            return [connection]
        shape = self.get_size(connection.target), self.get_size(connection.source)
        return [
            connection.model_copy(update={"synapses": None, "delay": delay, "weights": weights})
            for delay, weights in connection.synapses.iter_matrices(shape)
        ]

    def to_dense(self) -> Network:
        """Returns the equivalent network that has only dense connections."""
        self.check_dense_limits(self.layers)
        connections = tuple(dense for c in self.connections for dense in self.densify_connection(c))
        return self.model_copy(update={"connections": connections, "outputs": self.output_layers})

    def check_dense_limits(self, layer_names: Container[str]) -> None:
        """Raises InputError if the sparse connections into the layers are too large to densify."""
        connection_count = synapse_count = 0
        for index, connection in enumerate(self.connections):
            if connection.synapses is None or connection.target not in layer_names:
                continue
            connection_count += len(connection.delays)
            synapse_count += self._count_dense_synapses(connection)
            if (
                connection_count > limits.MAX_CONNECTIONS
                or synapse_count > limits.MAX_DENSE_SYNAPSES
            ):
                raise InputError(
                    f'connections[{index}], from "{connection.source}" to "{connection.target}", '
                    f"is sparse and would have to be converted to {synapse_count:,} dense "
                    f"synapses at {format_count(connection_count, 'delay')}; the limits are "
                    f"{limits.MAX_DENSE_SYNAPSES:,} and {limits.MAX_CONNECTIONS:,}. Only simulate "
                    "keeps it sparse, and only without a distance soma or a product or "
                    "accumulator format"
                )

    def sort_layers(self, *, zero_delay_only: bool) -> list[str]:
        """Returns the layer names in topological order, with ties broken by name.

        Args:
            zero_delay_only: Whether to ignore the connections that have no zero delay.

        Raises:
            ValueError: There is a loop. The message is its path, such as "a -> b -> a".
        """
        sources: dict[str, set[str]] = {name: set() for name in self.layers}
        for connection in self.connections:
            if connection.source in self.layers and (0 in connection.delays or not zero_delay_only):
                sources[connection.target].add(connection.source)
        predecessors = {name: sorted(sources[name]) for name in sorted(sources)}
        try:
            return list(graphlib.TopologicalSorter(predecessors).static_order())
        except graphlib.CycleError as cycle:
            raise ValueError(" -> ".join(cycle.args[1])) from None

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if duplicate_names := sorted(self.inputs.keys() & self.layers.keys()):
            raise ValueError(f'"{duplicate_names[0]}" names both an input and a layer')
        for index, connection in enumerate(self.connections):
            self._check_connection(f"connections[{index}]", connection)
        for name in self.outputs or ():
            if name not in self.layers:
                hint = suggest_name(name, self.layers)
                raise ValueError(f'outputs names no layer "{name}"; {hint}')
        if self.outputs and len(set(self.outputs)) < len(self.outputs):
            raise ValueError("outputs names a layer twice")
        self._check_size_limits()
        try:
            self.sort_layers(zero_delay_only=True)
        except ValueError as loop:
            raise ValueError(
                f"the loop {loop} has no delay; set delay = 1 on one of its connections"
            ) from None
        return self

    def _check_connection(self, location: str, connection: Connection) -> None:
        source, target = connection.source, connection.target
        if source not in self.inputs and source not in self.layers:
            hint = suggest_name(source, [*self.inputs, *self.layers])
            raise ValueError(f'{location}.from names no input or layer "{source}"; {hint}')
        if target not in self.layers:
            hint = "it is an input" if target in self.inputs else suggest_name(target, self.layers)
            raise ValueError(f'{location}.to names no layer "{target}"; {hint}')
        weights = connection.weights if connection.synapses is None else connection.synapses
        if weights is None and connection.veto:
            raise ValueError(f"{location} is a veto, and needs weights as its mask")
        for key, matrix in (("weights", weights), ("mask", connection.mask)):
            if matrix is None or not matrix.shape:
                continue
            axes = zip(matrix.shape, ("row", "column"), (target, source), strict=True)
            for length, axis_name, name in axes:
                if length != self.get_size(name):
                    raise ValueError(
                        f"{location}.{key} has {format_count(length, axis_name)}, "
                        f"but {self._describe_size(name)}"
                    )
        mask, dense_weights = connection.mask, connection.weights
        if mask is not None and dense_weights is not None and dense_weights[mask == 0].any():
            raise ValueError(f"{location} has a nonzero weight where its mask is 0")
        if isinstance(weights, Synapses):
            endpoints = ("from", weights.group_sources, source), ("to", weights.targets, target)
            for column, indices, name in endpoints:
                if indices.max(initial=0) >= self.get_size(name):
                    raise ValueError(
                        f'{location}.synapses has "{column}" = {indices.max()}, '
                        f"but {self._describe_size(name)}, indexed from 0"
                    )

    def _describe_size(self, name: str) -> str:
        kind, unit = ("input", "element") if name in self.inputs else ("layer", "neuron")
        return f'{kind} "{name}" has {format_count(self.get_size(name), unit)}'

    def _count_dense_synapses(self, connection: Connection) -> int:
        row_length = max(self.get_size(connection.source), _MIN_COUNTED_ROW_LENGTH)
        return len(connection.delays) * self.get_size(connection.target) * row_length

    def _check_size_limits(self) -> None:
        dense = [c for c in self.connections if c.synapses is None]
        sparse = [c.synapses for c in self.connections if c.synapses is not None]
        neuron_count = sum(map(self.get_size, [*self.inputs, *self.layers]))
        connection_count = sum(len(c.delays) for c in dense) + len(sparse)
        dense_synapse_count = sum(map(self._count_dense_synapses, dense))
        for count, unit, limit in (
            (neuron_count, "neurons", limits.MAX_NEURONS),
            (connection_count, "connections", limits.MAX_CONNECTIONS),
            (dense_synapse_count, "dense synapses", limits.MAX_DENSE_SYNAPSES),
            (sum(map(len, sparse)), "sparse synapses", limits.MAX_SPARSE_SYNAPSES),
        ):
            if count > limit:
                raise ValueError(f"the network has {count:,} {unit}; the limit is {limit:,}")


NETWORK_FILE_KEYS = tuple(
    field.alias or name
    for schema in (Network, Layer, Connection)
    for name, field in schema.model_fields.items()
)
