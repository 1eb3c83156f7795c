"""`neurosim bits`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from neurosim.api.bits import bits, resolve_search_name
from neurosim.cli import parameters as shared
from neurosim.cli.output import print_json, show_progress
from neurosim.reports.text.word_length import summarize_word_lengths
from neurosim.studies.word_length.result import DEFAULT_TOLERANCE

_FIRST_HELP = "The data to learn from or, if DATA follows, a trained model."
_TOLERANCE_HELP = "Allowed loss of accuracy, or allowed relative increase in squared error."
_SEEDS_HELP = "The most training runs per candidate. Default: 4, more for few rows or epochs."
_BACKEND_HELP = "Modes, and formats to keep, as in fixed:rounding=floor,input=u8/8."
_OUTPUT_HELP = "values to keep the range of the outputs, or class if only the class is read."
_FINE_TUNE_HELP = "Also find the fewest weight bits after fine-tuning, as quantize does it."
_OUT_HELP = "Save a result as a .toml backend file or, with --fine-tune, as an .npz model."
_SAVED_RESULT_HELP = (
    "What --out saves: fine_tuned, learn, learn_stochastic or run. Default: the first that applies."
)


@shared.add_train_options
def run_command(
    first: Annotated[str, typer.Argument(metavar="DATA|MODEL", help=_FIRST_HELP)],
    second: Annotated[str | None, typer.Argument(metavar="[DATA]", help="Rows for MODEL.")] = None,
    tolerance: Annotated[float, typer.Option(help=_TOLERANCE_HELP)] = DEFAULT_TOLERANCE,
    seeds: Annotated[int | None, typer.Option(help=_SEEDS_HELP)] = None,
    backend: Annotated[str | None, typer.Option(metavar="B", help=_BACKEND_HELP)] = None,
    network: shared.NetworkFile = None,
    test: shared.TestData = None,
    output: Annotated[str, typer.Option(metavar="KIND", help=_OUTPUT_HELP)] = "values",
    fine_tune: Annotated[bool, typer.Option("--fine-tune", help=_FINE_TUNE_HELP)] = False,
    out: Annotated[Path | None, typer.Option(help=_OUT_HELP)] = None,
    answer: Annotated[str | None, typer.Option(metavar="NAME", help=_SAVED_RESULT_HELP)] = None,
    report: shared.ReportFile = None,
    json: shared.Json = False,
    **options: Any,
) -> None:
    """Find the narrowest formats for inference and for training that nearly match float.

    Example: neurosim bits digits --tolerance 0.01
    """
    with show_progress() as progress:
        result = bits(
            first,
            second,
            tolerance=tolerance,
            seeds=seeds,
            backend=backend,
            network=network,
            test=test,
            output=output,
            fine_tune=fine_tune,
            out=out,
            answer=answer,
            report=report,
            progress=progress,
            **options,
        )
    if json:
        print_json(result.to_json())
    else:
        print(summarize_word_lengths(result))
    name = resolve_search_name(answer, is_trained=second is not None, fine_tune=fine_tune)
    if out and not result.search_results[name].met:
        raise typer.Exit(1)
