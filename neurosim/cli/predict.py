"""`neurosim predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from neurosim.api.predict import predict
from neurosim.cli import parameters as shared
from neurosim.cli import table_parameters
from neurosim.cli.output import print_json
from neurosim.data import write_csv
from neurosim.data.tabular.writer import insert_blank_rows
from neurosim.reports.text.prediction import build_prediction_rows, build_prediction_table


def run_command(
    model: Annotated[Path, typer.Argument(help="A model (.npz) or a network file.")],
    data: shared.Data,
    backend: shared.Backends = None,
    seed: Annotated[
        int | None, typer.Option(help="Seed of the machine's device faults. Default: the model's.")
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(metavar="N", help="Report the mean and the worst score of N machines."),
    ] = None,
    raw: shared.Raw = False,
    raw_offset: shared.RawOffset = 0,
    delimiter: table_parameters.Delimiter = None,
    header: table_parameters.Header = None,
    decimal: table_parameters.Decimal = None,
    encoding: table_parameters.Encoding = None,
    json: shared.Json = False,
) -> None:
    """Print a model's predictions as CSV or, with several backends, how they compare.

    Example: neurosim predict iris.npz flowers.csv
    """
    prediction = predict(
        model,
        data,
        backend=backend,
        seed=seed,
        seeds=seeds,
        raw=raw,
        raw_offset=raw_offset,
        delimiter=delimiter,
        header=header,
        decimal=decimal,
        encoding=encoding,
    )
    if json:
        print_json(prediction.to_json())
    elif prediction.others or prediction.machines:
        print(build_prediction_table(prediction))
    else:
        names, rows = build_prediction_rows(prediction)
        write_csv(sys.stdout, names, insert_blank_rows(rows, prediction.blank_rows))
        if prediction.score:
            print(build_prediction_table(prediction), file=sys.stderr)
