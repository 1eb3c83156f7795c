"""The `truth_table` command."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from neurosim.backends.spec import BackendLike
from neurosim.common.files import PathLike, check_replaceable, check_writable, write_atomically
from neurosim.data import write_csv
from neurosim.logic.truth_table import (
    TruthTable,
    compute_truth_table,
    parse_logic_levels,
    select_table_layers,
)
from neurosim.model.serialization import ModelLike, load_network_or_model
from neurosim.network.serialization import NetworkLike, iter_source_files


def truth_table(
    network: NetworkLike | ModelLike,
    *,
    levels: Any = None,
    backend: BackendLike | None = None,
    probe: Sequence[str] = (),
    out: PathLike | None = None,
) -> TruthTable:
    """Computes the steady-state outputs of a loop-free network for every input pattern.

    Args:
        network: A network or a model, or the path of one, with 1 to 20 input elements.
        levels: The input values of false and true: "0,1" or "-1,1", or such a pair. Default: a
            model's levels, else "-1,1" if every layer is "sign", else "0,1".
        backend: The arithmetic. Default: the model's backend, or "float".
        probe: Hidden layers to include.
        out: A CSV file to write the table to.

    Returns:
        The table and the network's latency.

    Raises:
        InputError: An argument is invalid, or the network has a loop, a stochastic or
            asynchronous layer, or too many inputs.
    """
    graph, model = load_network_or_model(network)
    layer_names = select_table_layers(graph, [probe] if isinstance(probe, str) else list(probe))
    if out is not None:
        check_writable(out, chain([backend], iter_source_files(network)))
        # The first row of a truth table has every input low.
        check_replaceable(out, "a truth table", rb"[^\n]*\n(0|-1),")
    logic_levels = None if levels is None else parse_logic_levels(levels)
    table = compute_truth_table(graph, model, layer_names, logic_levels, backend)
    if out is not None:
        with write_atomically(out) as temporary_path:
            write_csv(temporary_path, [*table.input_names, *table.output_names], table.iter_rows())
    return table
