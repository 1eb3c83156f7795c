"""`neurosim import`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from neurosim.api.import_model import import_model
from neurosim.api.inspect import inspect
from neurosim.cli import parameters as shared
from neurosim.cli.output import print_json
from neurosim.common.errors import InputError
from neurosim.reports.text.imported_model import format_import_summary

_SCALER_HELP = "a JSON file with mean and std, min and max, or offset and gain."


def _make_list_option(text: str) -> Any:
    return typer.Option(metavar="A,B,...", help=text)


def run_command(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A dense network in ONNX, or a weight dump with --into."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(help="Save the model here. Default: NAME.npz, for NAME.onnx.")
    ] = None,
    columns: Annotated[
        str | None, _make_list_option("The input columns, in the network's order.")
    ] = None,
    target: Annotated[
        str | None, _make_list_option("The column, or columns, that it predicts.")
    ] = None,
    labels: Annotated[
        str | None, _make_list_option("The classes, in the order of its outputs.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="classify or regress. Default: inferred.")
    ] = None,
    scaler: Annotated[
        Path | None, typer.Option(help=f"How training scaled the inputs: {_SCALER_HELP}")
    ] = None,
    target_scaler: Annotated[Path | None, typer.Option(help="The same, for targets.")] = None,
    into: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Put a device's weight dump into this model."),
    ] = None,
    backend: Annotated[
        str | None, typer.Option(metavar="B", help="With --into, the backend of the export.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Convert an ONNX network, as from PyTorch or scikit-learn, to a model.

    Example: neurosim import net.onnx --labels cat,dog --scaler scaler.json --out net.npz
    """
    if out is None:
        out = Path(f"{source.stem}.npz")
        if out.exists():
            raise InputError(f"{out} exists; name it with --out to replace it, or choose another")
    model = import_model(
        source,
        columns=columns,
        target=target,
        labels=labels,
        task=task,  # type: ignore[arg-type]
        scaler=scaler,
        target_scaler=target_scaler,
        into=into,
        backend=backend,
        out=out,
    )
    if json:
        print_json(inspect(model).to_json() | {"out": str(out)})
    else:
        print(format_import_summary(model, out))
