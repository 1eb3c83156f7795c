"""`neurosim plot`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from neurosim.api.plot import PLOT_KINDS, plot
from neurosim.cli import parameters as shared


def _make_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def run_command(
    kind: Annotated[str, typer.Argument(metavar="KIND", help=", ".join(PLOT_KINDS) + ".")],
    out: Annotated[Path, typer.Option("--out", help="Draw to this .png, .svg or .pdf file.")],
    sources: Annotated[list[str] | None, typer.Argument(metavar="[MODEL] [DATA]")] = None,
    backend: shared.Backends = None,
    transfer: Annotated[
        list[str] | None, _make_option("NAME", "For transfer (can be repeated) and surface.")
    ] = None,
    start: Annotated[
        str | None, _make_option("A,B", "For surface: the two initial weights.")
    ] = None,
    rate: Annotated[float | None, _make_option("R", "For surface: the learning rate.")] = None,
    epochs: Annotated[int | None, _make_option("N", "For surface. Default: 60.")] = None,
    batch: Annotated[str | None, _make_option("N", "For surface. Default: full.")] = None,
    momentum: Annotated[float | None, _make_option("M", "For surface. Default: 0.")] = None,
    limits: Annotated[
        str | None, _make_option("LOW,HIGH", "For boundary and output: both inputs' range.")
    ] = None,
    pulse: Annotated[
        float | None, _make_option("SIZE", "For device: the size of an update.")
    ] = None,
    row: Annotated[
        int | None, _make_option("N", "For machine: the row, from 1. Default: 1.")
    ] = None,
) -> None:
    """Draw a plot for teaching.

    \b
    transfer               transfer functions, with an integer backend's staircase
    surface [DATA]         the loss over two weights, with each backend's path of descent
    boundary MODEL [DATA]  the decision regions of a model or a network with two inputs
    output MODEL [DATA]    its output over the two inputs, as a surface
    device                 a weight device's response to a pulse train
    machine MODEL DATA     the state of a Mark I for one row

    Example: neurosim plot transfer --backend float --backend fixed:s6/3 --out curves.png
    """
    plot(
        kind,
        *sources or (),
        out=out,
        backend=backend,
        transfer=transfer,
        start=start,
        rate=rate,
        epochs=epochs,
        batch=batch,
        momentum=momentum,
        limits=limits,
        pulse=pulse,
        row=row,
    )
