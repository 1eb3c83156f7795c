"""The text and HTML reports of one training run."""

import html
from collections.abc import Sequence
from itertools import chain
from typing import Any

from neurosim.backends.statistics import count_devices
from neurosim.common.text import (
    escape_unprintable,
    format_count,
    format_exact,
    format_names,
    format_number,
    format_percent,
    format_vector,
)
from neurosim.common.text_table import TextTable
from neurosim.inference.evaluation import Score
from neurosim.model.model import Model
from neurosim.network.graph import Network
from neurosim.network.layer import THRESHOLD_TRANSFERS, Layer
from neurosim.training.result import TrainResult
from neurosim.training.setup import TrainingSetup

_MAX_TRACE_NEURON_COUNT, _MAX_TRACE_ROW_COUNT = 4, 4  # per training step
_MAX_CONFUSION_CLASS_COUNT = 12  # a larger matrix is too wide for a terminal
_MAX_LABEL_LENGTH = 16
_TRACE_SIGNALS = ("potential", "output", "target", "error")


def format_training_result(result: TrainResult) -> str:
    tables = map(str, _build_tables(result))
    return "\n\n".join([_format_header(result), *tables, _format_footer(result)])


def render_training_html(result: TrainResult) -> str:
    header, footer = html.escape(_format_header(result)), html.escape(_format_footer(result))
    tables = "".join(table._repr_html_() for table in _build_tables(result))
    return f"<pre>{header}</pre>{tables}<pre>{footer}</pre>"


def format_setup(setup: TrainingSetup) -> str:
    """Describes the data, the task, the network and the rule, on one line each."""
    model = setup.initial_model
    options, encoder = model.options, model.encoder
    data_name = escape_unprintable(setup.train.data.name)
    stages = [
        format_count(sum(model.network.inputs.values()), "input"),
        *map(_format_layers, _group_layers_by_depth(model.network)),
    ]
    loss = "" if "loss" in model.rule.refuses else f"{options.loss} loss, "
    optimizer = "".join(f"{item}, " for item in options.describe_optimizer())
    epochs = format_count(options.epochs or 0, "epoch")
    return (
        f"data     {data_name}: {format_count(len(setup.train), 'row')} to train, "
        f"{_format_held_out_rows(setup)}\n"
        f"{format_table_decisions(model)}"
        f"task     {encoder.task}{_format_target_columns(model)}; scaling: {encoder.inputs}\n"
        f"network  {' -> '.join(stages)}\n"
        f"{_format_sparse_connections(model.network)}"
        f"rule     {options.rule}, {loss}rate {format_exact(options.rate or 0)}, {optimizer}"
        f"batch {setup.batch_size:,}, {epochs}, seed {options.seed}"
    )


def format_table_decisions(model: Model) -> str:
    """Returns a terminated line for each decision on the training table's rows and columns."""
    return "".join(
        f"table    {escape_unprintable(line)}\n" for line in model.encoder.describe_inputs()
    )


def format_score_cells(score: Score, *, balanced: bool = False) -> dict[str, str]:
    """Returns the table cell of each metric, by column heading.

    With `balanced`, a classification also has its balanced accuracy.
    """
    if score.measures:
        metrics = score.measures | {"loss": score.loss}
        return {name.replace("_", " "): format_number(value) for name, value in metrics.items()}
    if score.accuracy is not None:
        cells = {"accuracy": format_percent(score.accuracy)}
        if balanced:
            cells["balanced accuracy"] = format_percent(score.balanced_accuracy)
        return cells | {"loss": format_number(score.loss)}
    return {
        "r2": format_number(score.r2),
        "mse": format_number(score.mse),
        "loss": format_number(score.loss),
    }


def format_trace(result: TrainResult) -> str:
    """Tabulates the traced steps as a worked example: each step's signals and updated weights."""
    table_rows = []
    for step_number, step in enumerate(result.trace, 1):
        data_rows = step["rows"][:_MAX_TRACE_ROW_COUNT]
        for index, data_row in enumerate(data_rows):
            inputs = [value for batch in step["inputs"].values() for value in batch[index]]
            prefix = [str(step_number) if index == 0 else "", str(data_row), format_vector(inputs)]
            for name, layer in step["layers"].items():
                # The last digit can decide a threshold's output, so those layers print in full.
                exact = result.model.network.layers[name].transfer in THRESHOLD_TRANSFERS
                signals = _format_signal_cells(layer, index, exact=exact)
                is_last_row = index == len(data_rows) - 1
                weights = _format_weight_cells(layer, exact=exact) if is_last_row else ["", ""]
                table_rows.append([*prefix, name, *signals, *weights])
                prefix = ["", "", ""]
    headings = ["step", "row", "input", "layer", *_TRACE_SIGNALS, "new weights", "new bias"]
    return str(TextTable(headings, table_rows, label_column_count=len(headings)))


def _format_held_out_rows(setup: TrainingSetup) -> str:
    validation = f"{len(setup.validation):,} to validate, " if setup.validation else ""
    if (rows := setup.test) is None:
        return f"{validation}none to test" if validation else "none held out"
    text = f"{validation}{len(rows):,} to test"
    if rows.excluded_count:
        return f"{text} (and {rows.excluded_count:,} not scored: identical to a training row)"
    if rows.trained_count:
        return f"{text} ({rows.trained_count:,} also trained on: the table repeats a few cases)"
    return text


def _format_sparse_connections(network: Network) -> str:
    names = [f"{c.source} -> {c.target}" for c in network.connections if c.synapses is not None]
    if not names:
        return ""
    return f"frozen   {format_names(names)}: sparse connections do not learn\n"


def _format_target_columns(model: Model) -> str:
    """Names the target columns, since they may have been selected by default."""
    names, positions = model.encoder.target_columns, model.encoder.target_positions
    if not (positions and model.rule.supervised):
        return ""
    columns = format_names(names) if names else ", ".join(str(index + 1) for index in positions)
    return f", in {'columns' if len(positions) > 1 else 'column'} {escape_unprintable(columns)}"


def _group_layers_by_depth(network: Network) -> list[list[Layer]]:
    visited, groups = set(network.inputs), []
    while remaining := [name for name in network.layers if name not in visited]:
        blocked = {
            connection.target
            for connection in network.connections
            if connection.source not in visited and connection.source != connection.target
        }
        # In a cycle every layer is blocked, so the first one is taken.
        names = [name for name in remaining if name not in blocked] or remaining[:1]
        groups.append([network.layers[name] for name in names])
        visited.update(names)
    return groups


def _format_layers(layers: Sequence[Layer]) -> str:
    """Formats layers of equal depth, as in "32 logistic + 8 step (2 layers)"."""
    sizes_by_kind: dict[str, list[int]] = {}
    for layer in layers:
        prefix = "asynchronous " * bool(layer.asynchronous) + "stochastic " * bool(layer.stochastic)
        sizes_by_kind.setdefault(prefix + layer.transfer, []).append(layer.size)
    return " + ".join(
        f"{sum(sizes)} {kind}" + (f" ({len(sizes)} layers)" if len(sizes) > 1 else "")
        for kind, sizes in sizes_by_kind.items()
    )


def _build_tables(result: TrainResult) -> list[TextTable]:
    """Returns the scores and, for a few classes, the confusion matrix."""
    scores = {"train": result.train} | ({"test": result.test} if result.test else {})
    cells = {
        name: format_score_cells(score, balanced=result.train.is_imbalanced)
        for name, score in scores.items()
    }
    rows = [[name, f"{score.rows:,}", *cells[name].values()] for name, score in scores.items()]
    tables = [TextTable(["", "rows", *cells["train"]], rows)]
    matrix = (result.on_test or result.on_train).confusion_matrix
    if matrix is not None and len(matrix) <= _MAX_CONFUSION_CLASS_COUNT:
        labels = [_format_label(label) for label in result.model.encoder.task.labels[0]]
        rows = [
            [label, *(f"{count:,}" for count in counts)]
            for label, counts in zip(labels, matrix.tolist(), strict=True)
        ]
        tables.append(TextTable([f"{[*scores][-1]}: true \\ predicted", *labels], rows))
    return tables


def _format_label(label: object) -> str:
    text = str(label)
    is_short = len(text) <= _MAX_LABEL_LENGTH
    return escape_unprintable(text if is_short else f"{text[:6]}...{text[-7:]}")


def _format_header(result: TrainResult) -> str:
    return f"{format_setup(result.setup)}\nbackend  {result.model.backend}"


def _format_footer(result: TrainResult) -> str:
    model, epoch_count = result.model, len(result.losses)
    summary = format_count(epoch_count, "epoch")
    if model.progress.epochs > epoch_count:
        summary += f" ({model.progress.epochs:,} in total)"
    if epoch_count < (model.options.epochs or 0):
        summary += ", stopped early,"
    summary += f" in {result.seconds:.3f} s"
    if model.backend.is_integer:
        summary += (
            f"; rate quantized to {result.rate_used:.6g}; "
            f"{format_count(result.overflows, 'overflow')}; "
            f"{result.lost_update_share:.1%} of update size lost to rounding"
        )
    lines = [summary]
    if result.best_epoch is not None:
        lines.append(f"kept the weights of epoch {result.best_epoch:,}: the lowest validation loss")
    if device_counts := count_devices(result.statistics):
        lines.append(str(device_counts))
    lines += (f"finding: {escape_unprintable(str(finding))}" for finding in result.findings)
    return "\n".join(lines)


def _format_signal_cells(layer: dict[str, Any], row_index: int, *, exact: bool) -> list[str]:
    return [
        format_vector(layer[signal][row_index], _MAX_TRACE_NEURON_COUNT, exact=exact)
        if signal in layer
        else ""
        for signal in _TRACE_SIGNALS
    ]


def _format_weight_cells(layer: dict[str, Any], *, exact: bool) -> list[str]:
    weight_rows = [list(chain(*parts)) for parts in zip(*layer["weights"].values(), strict=True)]
    vectors = [format_vector(row, exact=exact) for row in weight_rows[:_MAX_TRACE_NEURON_COUNT]]
    if len(weight_rows) > _MAX_TRACE_NEURON_COUNT:
        vectors.append("...")
    return [" ".join(vectors), format_vector(layer["bias"], _MAX_TRACE_NEURON_COUNT, exact=exact)]
