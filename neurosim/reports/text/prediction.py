"""The output of `predict`: the predictions as rows, and a summary table."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from neurosim.common.text import MISSING_VALUE, format_count, format_number, format_percent
from neurosim.common.text_table import TextTable
from neurosim.inference.prediction import Prediction
from neurosim.preprocessing.columns import get_column_names
from neurosim.reports.text.studies import format_metric_value
from neurosim.reports.text.training import format_score_cells
from neurosim.rules import Unsupervised

_PREVIEW_ROW_COUNT, _PREVIEW_COLUMN_COUNT = 10, 12  # in a notebook


def build_prediction_rows(prediction: Prediction) -> tuple[list[str], Iterable[list[Any]]]:
    """Returns the column names and the rows of predictions."""
    values = prediction.predictions.reshape(len(prediction.outputs), -1)
    rule, encoder = prediction.model.rule, prediction.model.encoder
    if not isinstance(rule, Unsupervised):
        label, names = "prediction", encoder.target_columns
    elif rule.prediction_label:
        label, names = rule.prediction_label, None
    else:  # the rule reconstructs its inputs
        label, names = "x", encoder.columns
    return list(names or get_column_names(label, values.shape[1])), values.tolist()


def render_prediction_html(prediction: Prediction) -> str:
    """Renders the summary table, then a preview of the predictions."""
    names, rows = build_prediction_rows(prediction)
    ellipsis = ["..."] if len(names) > _PREVIEW_COLUMN_COUNT else []
    preview = TextTable(
        ["row", *names[:_PREVIEW_COLUMN_COUNT], *ellipsis],
        [
            [str(row_number), *map(_format_cell, row[:_PREVIEW_COLUMN_COUNT]), *ellipsis]
            for row_number, row in enumerate(islice(rows, _PREVIEW_ROW_COUNT), 1)
        ],
    )
    footer = f"<p>{format_count(len(prediction.outputs), 'row')} in total</p>"
    return build_prediction_table(prediction)._repr_html_() + preview._repr_html_() + footer


def build_prediction_table(prediction: Prediction) -> TextTable:
    """Returns the scores and the overflow count, with one row per backend."""
    rows, runs = [], (prediction, *prediction.others)
    all_machines = [run.machines for run in runs if run.machines]
    for run in runs:
        cells = {"backend": str(run.model.backend)}
        if run.score:
            cells |= format_score_cells(run.score, balanced=run.score.is_imbalanced)
        if run.score and all_machines:
            metric, value = run.score.headline
            mean, worst = (
                (run.machines.mean, run.machines.worst) if run.machines else (value, value)
            )
            machine_count = len(all_machines[0].seeds)
            cells[f"mean of\n{machine_count:,} machines"] = format_metric_value(metric, mean)
            cells["worst"] = format_metric_value(metric, worst)
        if prediction.others:
            cells["agrees\nw. first"] = format_percent(prediction.agreement(run))
            cells["weights\nsaturated"] = f"{run.saturated_count:,}"
        cells["overflows"] = f"{run.overflows:,}" if run.model.backend.is_integer else MISSING_VALUE
        rows.append(cells)
    return TextTable(list(rows[0]), [list(cells.values()) for cells in rows])


def _format_cell(value: Any) -> str:
    return format_number(value) if isinstance(value, float) else str(value)
