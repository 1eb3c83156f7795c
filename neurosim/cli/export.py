"""The `export` command line."""

from typing import Any

import neurosim
from neurosim.cli import parameters as shared
from neurosim.cli.hardware import ModelArgument, add_hardware_options
from neurosim.cli.output import print_json
from neurosim.hardware.options import ExportOptions


@add_hardware_options(ExportOptions)
def run_command(model: ModelArgument, *, json: shared.Json = False, **options: Any) -> None:
    """Write C, Verilog or golden vectors that match the simulator bit for bit.

    Example: neurosim export digits.npz --to verilog --out rtl --data digits --learn
    """
    result = neurosim.export(model, **options)
    if json:
        print_json(result.to_json())
    else:
        print(result)
