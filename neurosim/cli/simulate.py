"""`neurosim simulate`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from neurosim.api.simulate import simulate
from neurosim.cli import parameters as shared
from neurosim.cli import table_parameters
from neurosim.cli.output import print_json, show_progress
from neurosim.common.errors import InputError
from neurosim.reports.text import simulation as text


def _make_file_option(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="FILE", help=help)  # type: ignore[no-any-return]


def run_command(
    network: Annotated[Path, typer.Argument(metavar="NETWORK", help="A network file or a model.")],
    input: Annotated[
        str | None,
        typer.Option(
            metavar="TABLE", help="A row per tick, and a column per input: x, or x[0], x[1], ..."
        ),
    ] = None,
    ticks: Annotated[
        int | None,
        typer.Option(help="Default: up to the input's last row. After it, the input is 0."),
    ] = None,
    delimiter: table_parameters.Delimiter = None,
    header: table_parameters.Header = None,
    decimal: table_parameters.Decimal = None,
    encoding: table_parameters.Encoding = None,
    backend: shared.Backends = None,
    probe: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SIGNAL", help="Also record this, as in y.potential. Can be repeated."
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SIGNAL", help="Record this, as in y or y[0:10], instead of every layer."
        ),
    ] = None,
    waveform: Annotated[bool, typer.Option("--waveform", help="Print waveforms.")] = False,
    csv: Annotated[Path | None, _make_file_option("Write every tick as CSV; - is stdout.")] = None,
    vcd: Annotated[
        Path | None, _make_file_option("Write every tick for GTKWave or Surfer.")
    ] = None,
    plot: shared.Plot = None,
    raw: shared.Raw = False,
    raw_offset: shared.RawOffset = 0,
    tolerance: Annotated[
        float, typer.Option(help="Largest difference between backends that is ignored.")
    ] = 0.0,
    seed: Annotated[
        int | None, typer.Option(help="Random seed. Default: the model's, or 0.")
    ] = None,
    save: Annotated[Path | None, _make_file_option("Save the state after the last tick.")] = None,
    resume: Annotated[
        Path | None, _make_file_option("Continue from a state that --save wrote.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Run a network tick by tick, with real delays and feedback.

    Example: neurosim simulate xor.toml --input bits.csv --probe y.potential
    """
    piped = str(csv) == "-"
    if piped + json + waveform > 1:
        raise InputError("--json, --waveform and --csv - each need the terminal: choose one")
    with show_progress() as progress:
        run = simulate(
            network,
            input,
            ticks=ticks,
            delimiter=delimiter,
            header=header,
            decimal=decimal,
            encoding=encoding,
            backend=backend,
            probe=probe or (),
            only=only or None,
            seed=seed,
            tolerance=tolerance,
            raw=raw,
            raw_offset=raw_offset,
            csv=sys.stdout if piped else csv,
            vcd=vcd,
            plot=plot,
            resume=resume,
            save=save,
            keep="json" if json else "preview",
            progress=progress,
        )
    if json:
        print_json(run.to_json())
        return
    if waveform:
        print(text.format_waveform(run), end="\n\n")
    elif not (csv or vcd or plot):
        print(text.format_tick_table(run), end="\n\n")
    print(text.format_simulation_summary(run), file=sys.stderr if piped else sys.stdout)
