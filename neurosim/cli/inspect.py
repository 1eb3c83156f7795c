"""`neurosim inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from neurosim.api.inspect import inspect
from neurosim.cli import parameters as shared
from neurosim.cli.output import print_json
from neurosim.reports.text.inspection import format_inspection


def run_command(
    source: Annotated[Path, typer.Argument(metavar="MODEL", help="A model or a network file.")],
    plot: shared.Plot = None,
    json: shared.Json = False,
) -> None:
    """Show the weights, biases and thresholds of a model or a network.

    Example: neurosim inspect iris.npz
    """
    inspection = inspect(source, plot=plot)
    if json:
        print_json(inspection.to_json())
    else:
        print(format_inspection(inspection))
