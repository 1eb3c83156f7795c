"""The truth table of a loop-free network: its steady-state outputs for every input pattern."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.spec import BackendLike
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError, suggest_name
from neurosim.common.text import format_cells, format_count, format_number
from neurosim.common.text_table import TextTable
from neurosim.model.model import Model
from neurosim.model.options import parse_levels
from neurosim.network.graph import Network
from neurosim.preprocessing.columns import get_column_names
from neurosim.simulation.simulator import Simulator
from neurosim.simulation.stimulus import load_simulation_target

MAX_TRUTH_TABLE_INPUTS = 20
MAX_TRUTH_TABLE_VALUES = 2**27


@dataclass(frozen=True, eq=False)
class TruthTable:
    """A network's steady-state outputs for every input pattern.

    Attributes:
        input_names: The name of each column of `inputs`.
        output_names: The name of each column of `outputs`.
        inputs: The patterns in counting order, with the first column as the most significant bit.
        outputs: One row per pattern, with the probed layers before the output layers.
        latency: The number of ticks from an input change until every output is final.
    """

    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    inputs: NDArray[np.int64]
    outputs: FloatArray
    latency: int

    def iter_rows(self) -> Iterator[list[float]]:
        """Yields each row's inputs followed by its outputs."""
        for inputs, outputs in zip(self.inputs, self.outputs, strict=True):
            yield inputs.tolist() + to_compact_numbers(outputs)

    def to_text_table(self) -> TextTable:
        values = np.hstack([self.inputs, self.outputs])
        cells = format_cells(values, partial(format_number, digit_count=6)).tolist()
        return TextTable([*self.input_names, *self.output_names], cells, label_column_count=0)

    def __str__(self) -> str:
        return f"{self.to_text_table()}\n\nlatency: {format_count(self.latency, 'tick')}"

    def _repr_html_(self) -> str:
        return self.to_text_table()._repr_html_()

    def to_json(self) -> dict[str, Any]:
        """Returns the dict that `truth-table --json` prints."""
        return {
            "input_names": list(self.input_names),
            "output_names": list(self.output_names),
            "inputs": self.inputs.tolist(),
            "outputs": self.outputs.tolist(),
            "latency": self.latency,
        }


def to_compact_numbers(values: FloatArray) -> list[float]:
    """Converts integral values to `int`, so that files show 1 instead of 1.0."""
    return [int(value) if value.is_integer() else value for value in values.tolist()]


def parse_logic_levels(levels: Any) -> tuple[int, int]:
    """Returns the values of false and true, from text such as "-1,1" or from a pair."""
    try:
        return parse_levels(levels)
    except ValueError as error:
        raise InputError(f"levels {error}") from None


def enumerate_patterns(input_count: int) -> NDArray[np.bool_]:
    """Returns all patterns of `input_count` bits in counting order, most significant bit first."""
    bit_positions = np.arange(input_count)[::-1]
    return np.asarray(np.arange(2**input_count)[:, None] >> bit_positions & 1, bool)


def compute_latency(network: Network, layer_names: Sequence[str]) -> int:
    """Returns the longest total delay on any path to these layers."""
    incoming = defaultdict(list)
    for connection in network.connections:
        incoming[connection.target].append(connection)
    latencies = dict.fromkeys(network.inputs, 0)
    for name in network.sort_layers(zero_delay_only=False):
        latencies[name] = max(
            (latencies[c.source] + max(c.delays, default=0) for c in incoming[name]), default=0
        )
    return max(latencies[name] for name in layer_names)


def select_table_layers(network: Network, probe: Sequence[str]) -> list[str]:
    """Returns the `probe` layers, then the output layers in file order.

    Raises:
        InputError: The network has no truth table, or `probe` names an unknown layer.
    """
    input_count = sum(network.inputs.values())
    if not 1 <= input_count <= MAX_TRUTH_TABLE_INPUTS:
        raise InputError(
            f"the network has {format_count(input_count, 'input')}, and a truth table takes 1 to "
            f"{MAX_TRUTH_TABLE_INPUTS}; use simulate with the rows that you need"
        )
    try:
        network.sort_layers(zero_delay_only=False)
    except ValueError as loop:
        raise InputError(
            f"the network has the loop {loop}, so its outputs depend on its state and it has no "
            "truth table; use simulate"
        ) from None
    for name in probe:
        if name not in network.layers:
            hint = suggest_name(name, network.layers)
            raise InputError(f'--probe names no layer "{name}"; {hint}')
    for name, layer in network.layers.items():
        if layer.stochastic or layer.asynchronous:
            raise InputError(
                f'layer "{name}" is stochastic or asynchronous, so it has no truth table; '
                "use simulate"
            )
    output_set = set(network.output_layers)
    outputs = network.outputs or [name for name in network.layers if name in output_set]
    return list(dict.fromkeys([*probe, *outputs]))


def compute_truth_table(
    network: Network,
    model: Model | None,
    layer_names: Sequence[str],
    levels: tuple[int, int] | None,
    backend: BackendLike | None,
) -> TruthTable:
    """Simulates every input pattern, holding each until the layers `layer_names` have settled."""
    false_level = levels[0] if levels else _get_default_false_level(network, model)
    inputs = np.where(enumerate_patterns(sum(network.inputs.values())), 1, false_level)
    compressed = _compress_delays(network)
    hold_ticks = compute_latency(compressed, layer_names) + 1
    column_count = sum(map(network.get_size, [*network.inputs, *layer_names]))
    if len(inputs) * hold_ticks * column_count > MAX_TRUTH_TABLE_VALUES:
        raise InputError(
            f"the truth table would exceed the limit of {MAX_TRUTH_TABLE_VALUES:,} values"
        )
    target = load_simulation_target(
        replace(model, network=compressed, state={}) if model else compressed
    )
    first_backend, *other_backends = target.resolve_backends(backend)
    if other_backends:
        raise InputError(
            f"truth_table takes one backend, not {1 + len(other_backends)}; "
            "call it for each, or compare them with simulate"
        )
    simulator = Simulator(target, backend=first_backend, only=layer_names)
    signals = simulator.run(np.repeat(inputs, hold_ticks, axis=0)).signals
    outputs = np.hstack([signals[name][hold_ticks - 1 :: hold_ticks] for name in layer_names])
    model_columns = model.encoder.columns if model else None
    return TruthTable(
        input_names=model_columns or _list_column_names(network, list(network.inputs)),
        output_names=_list_column_names(network, layer_names),
        inputs=inputs,
        outputs=outputs.astype(float),
        latency=compute_latency(network, layer_names),
    )


def _get_default_false_level(network: Network, model: Model | None) -> int:
    if model:
        return model.options.levels[0]
    return -1 if all(layer.transfer == "sign" for layer in network.layers.values()) else 0


def _compress_delays(network: Network) -> Network:
    """Replaces each delay with its rank among the delays between the same two nodes.

    The network reaches the same steady state sooner. Ranks preserve the order of summation.
    """
    connections = [connection for _, connection in network.to_dense().split_by_delay()]
    delays: dict[tuple[str, str], set[int]] = defaultdict(set)
    for connection in connections:
        delays[connection.source, connection.target].update(connection.delays)
    ranks = {
        endpoints: {delay: rank for rank, delay in enumerate(sorted(distinct_delays))}
        for endpoints, distinct_delays in delays.items()
    }
    compressed = (
        c.model_copy(update={"delay": ranks[c.source, c.target][c.delays[0]]}) for c in connections
    )
    return network.model_copy(update={"connections": tuple(compressed)})


def _list_column_names(network: Network, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        column for name in names for column in get_column_names(name, network.get_size(name))
    )
