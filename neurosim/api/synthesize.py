"""The `synthesize` command."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neurosim.common.errors import InputError
from neurosim.common.files import PathLike, check_replaceable, check_writable, write_atomically
from neurosim.logic.specification import read_specification
from neurosim.logic.synthesis import SynthesisResult, synthesize_network
from neurosim.logic.truth_table import parse_logic_levels
from neurosim.network.serialization import NETWORK_FILE_SUFFIXES


def synthesize(
    table: Any, *, target: Sequence[str] = (), levels: Any = None, out: PathLike | None = None
) -> SynthesisResult:
    """Builds a network of threshold neurons that implements a truth table.

    Args:
        table: A data table, a built-in gate, a `TruthTable`, or the output column in counting
            order, such as "0110". Omitted rows and "x" are don't-cares. At most 16 inputs.
        target: The output columns of a data table. Default: the last column.
        levels: The values of false and true: "0,1" for "step" neurons or "-1,1" for "sign"
            neurons, or such a pair. Default: the levels that `table` uses.
        out: A `.toml` or `.json` file to write the network to.

    Returns:
        The network, its size and latency, and which outputs are linearly separable.

    Raises:
        InputError: An argument is invalid, or the table contradicts itself.
    """
    if out is not None:
        if Path(out).suffix.lower() not in NETWORK_FILE_SUFFIXES:
            raise InputError(
                f"cannot write {out}: a network file's name must end in .toml or .json"
            )
        check_writable(out, [table])
        check_replaceable(out, "a network file", rb".*\blayers\b")
    logic_levels = None if levels is None else parse_logic_levels(levels)
    result = synthesize_network(read_specification(table, target), logic_levels)
    if out is not None:
        text = json.dumps(result.definition) if Path(out).suffix.lower() == ".json" else str(result)
        with write_atomically(out) as temporary_path:
            temporary_path.write_text(text + "\n", encoding="utf-8")
    return result
