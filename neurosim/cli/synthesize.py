"""`neurosim synthesize`."""

from pathlib import Path
from typing import Annotated

import typer

from neurosim.api.synthesize import synthesize
from neurosim.cli import parameters as shared
from neurosim.cli.output import print_json


def run_command(
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE",
            help="A table file, a gate such as xor, or the outputs in counting order, as in 0110.",
        ),
    ],
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="An output; repeat for several. Default: the last."),
    ] = None,
    levels: Annotated[
        str | None,
        typer.Option(
            metavar="LOW,HIGH", help="False and true: 0,1 or -1,1. Default: as in the table."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the network to this .toml or .json file.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Turn a truth table into a threshold network: one neuron if it can be, else two layers.

    Example: neurosim synthesize 00010111 --out majority.toml
    """
    result = synthesize(table, target=target or (), levels=levels, out=out)
    if json:
        print_json(result.to_json())
    else:
        print(f"{out}: {result.format_summary()}" if out else result)
