"""`neurosim truth-table`."""

from pathlib import Path
from typing import Annotated

import typer

from neurosim.api.truth_table import truth_table
from neurosim.cli import parameters as shared
from neurosim.cli.output import print_json


def run_command(
    network: Annotated[Path, typer.Argument(metavar="NETWORK", help="A network file or a model.")],
    levels: Annotated[
        str | None,
        typer.Option(
            metavar="LOW,HIGH",
            help="The inputs' false and true: 0,1 or -1,1. Default: -1,1 if every layer is sign.",
        ),
    ] = None,
    backend: shared.OneBackend = None,
    probe: Annotated[
        list[str] | None, typer.Option(metavar="LAYER", help="Also show this hidden layer.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Also write the table to this CSV file.")] = None,
    json: shared.Json = False,
) -> None:
    """Print the truth table and the latency of a circuit without feedback.

    Example: neurosim truth-table xor.toml --probe or
    """
    table = truth_table(network, levels=levels, backend=backend, probe=probe or (), out=out)
    if json:
        print_json(table.to_json())
    else:
        print(table)
