"""`neurosim sweep`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from neurosim.api.sweep import sweep
from neurosim.cli import parameters as shared
from neurosim.cli.output import print_json, show_progress
from neurosim.common.errors import InputError
from neurosim.data import write_csv
from neurosim.reports.text.sweep import build_sweep_rows, summarize_sweep
from neurosim.studies.sweep.result import DEFAULT_SEED_COUNT
from neurosim.studies.sweep.result_cache import DEFAULT_CACHE_DIRECTORY

_VARY_HELP = (
    "A training or backend option and its values: rate=0.1,0.5 or bits=4..16 or "
    "rate=0.01..1:x10. Separate values that have commas with ;. Can be repeated."
)


@shared.add_train_options
def run_command(
    data: shared.Data,
    vary: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUES", help=_VARY_HELP)] = None,
    seeds: Annotated[
        int, typer.Option(help="Runs per setting, starting at --seed.")
    ] = DEFAULT_SEED_COUNT,
    backend: shared.Backends = None,
    network: shared.NetworkFile = None,
    test: shared.TestData = None,
    workers: Annotated[
        int | None, typer.Option(help="Worker processes. Default: one per core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    cache: Annotated[Path, typer.Option(help="Directory of cached results.")] = Path(
        DEFAULT_CACHE_DIRECTORY
    ),
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Disable the result cache.")] = False,
    out: Annotated[Path | None, typer.Option(help="Save the table as .csv or .json.")] = None,
    plot: shared.Plot = None,
    report: shared.ReportFile = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print the table as CSV.")] = False,
    json: shared.Json = False,
    **options: Any,
) -> None:
    """Train with every combination of some settings, over several seeds.

    Besides the options of train and of the backends, --vary takes backend, bits (the word length,
    with the range kept), fraction (with the word length kept), and weight_bits and so on.

    Example: neurosim sweep iris --vary bits=6..12 --vary update_rounding=half_even,stochastic
    """
    if csv and json:
        raise InputError("give --csv or --json, not both; --out saves the other")
    with show_progress() as progress:
        result = sweep(
            data,
            vary=vary or (),
            seeds=seeds,
            backend=backend,
            network=network,
            test=test,
            workers=workers,
            scheduler=scheduler,
            cache=None if no_cache else cache,
            out=out,
            plot=plot,
            report=report,
            progress=progress,
            **options,
        )
    if json:
        print_json(result.to_json())
    elif csv:
        write_csv(sys.stdout, *build_sweep_rows(result))
    else:
        print(summarize_sweep(result))
