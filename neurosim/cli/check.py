"""The `check` command line."""

from pathlib import Path
from typing import Annotated, Any

import typer

import neurosim
from neurosim.cli import parameters as shared
from neurosim.cli.hardware import ModelArgument, add_hardware_options
from neurosim.cli.output import print_json
from neurosim.hardware.options import CheckOptions


@add_hardware_options(CheckOptions)
def run_command(
    model: ModelArgument,
    trace: Annotated[Path, typer.Argument(metavar="TRACE", help="A CSV file or a .vcd dump.")],
    *,
    json: shared.Json = False,
    **options: Any,
) -> None:
    """Compare your hardware's trace with the simulator, and report the first mismatch.

    Example: neurosim check lms.npz dump.vcd --learn --map y=dout --valid strobe --latency 3
    """
    result = neurosim.check(model, trace, **options)
    if json:
        print_json(result.to_json())
    else:
        print(result)
    if not result.passed:
        raise typer.Exit(1)
