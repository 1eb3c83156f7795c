"""`neurosim example`."""

from pathlib import Path
from typing import Annotated

import typer

from neurosim.cli import parameters as shared
from neurosim.cli.output import print_json
from neurosim.common.text_table import TextTable
from neurosim.logic.examples import copy_example, list_examples


def run_command(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The example to copy.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")] = Path(),
    json: shared.Json = False,
) -> None:
    """List the example circuits, or copy one with its input file. No file is overwritten.

    Example: neurosim example serial_adder
    """
    if name is None:
        examples = list_examples()
        result: object = {"examples": examples}
        text = str(
            TextTable(["name", "what it shows"], list(examples.items()), label_column_count=2)
        )
    else:
        files = [str(path) for path in copy_example(name, out)]
        result, text = {"files": files}, "\n".join(files)
    if json:
        print_json(result)
    else:
        print(text)
