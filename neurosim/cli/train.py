"""`neurosim train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from neurosim.api.train import DEFAULT_CHECKPOINT_SECONDS, train
from neurosim.cli import parameters as shared
from neurosim.cli.output import print_json, show_progress
from neurosim.reports.text.diagnostics import build_diagnostics_table
from neurosim.reports.text.training import format_trace, format_training_result
from neurosim.training.diagnostics.findings import raise_if_diverged


@shared.add_train_options
def run_command(
    data: shared.Data,
    backend: shared.OneBackend = None,
    network: shared.NetworkFile = None,
    test: shared.TestData = None,
    resume: shared.Resume = None,
    out: Annotated[Path | None, typer.Option(help="Save the model to this .npz file.")] = None,
    checkpoint_every: Annotated[
        float, typer.Option(metavar="SECONDS", help="With --out, how often to save a checkpoint.")
    ] = DEFAULT_CHECKPOINT_SECONDS,
    trace: Annotated[bool, typer.Option("--trace", help="Print the first training steps.")] = False,
    trace_steps: Annotated[
        int | None, typer.Option(metavar="N", help="Print the first N steps. --trace prints 10.")
    ] = None,
    plot: shared.Plot = None,
    animate: Annotated[
        Path | None, typer.Option(help="Write a .gif of the model changing, step by step.")
    ] = None,
    raw: shared.Raw = False,
    raw_offset: shared.RawOffset = 0,
    diagnostics: shared.Diagnostics = False,
    json: shared.Json = False,
    **options: Any,
) -> None:
    """Train a network on one backend (default: float).

    Example: neurosim train iris --backend fixed:s12/8 --out iris.npz
    """
    with show_progress() as progress:
        result = train(
            data,
            backend=backend,
            network=network,
            test=test,
            resume=resume,
            out=out,
            checkpoint_every=checkpoint_every,
            trace=trace,
            trace_steps=trace_steps,
            plot=plot,
            animate=animate,
            raw=raw,
            raw_offset=raw_offset,
            progress=progress,
            **options,
        )
    if json:
        print_json(result.to_json())
    else:
        if result.trace:
            print(format_trace(result), end="\n\n")
        print(format_training_result(result))
        if diagnostics:
            print(f"\n{build_diagnostics_table(result.statistics)}")
    raise_if_diverged(result, result.findings, is_resumed=resume is not None)
