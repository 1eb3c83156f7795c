"""The text report of `inspect`: a model's settings, and each layer's biases and weights."""

from collections.abc import Iterator

import numpy as np

from neurosim.common.text import escape_unprintable, format_count, format_exact, format_vector
from neurosim.common.text_table import TextTable
from neurosim.model.inspection import Inspection
from neurosim.model.model import Model
from neurosim.network.graph import Connection, Network
from neurosim.reports.text.training import format_table_decisions

_MAX_NEURONS = 12  # per layer
_MAX_SYNAPSES = 6  # per neuron and sparse connection


def format_inspection(inspection: Inspection) -> str:
    sections = [_format_model_settings(inspection.model)] if inspection.model else []
    sections += _format_layers(inspection.network, set(inspection.network.layers), "")
    if unscaled := inspection.in_data_units:
        first_layers = {c.target for c in unscaled.connections if c.source in unscaled.inputs}
        sections += _format_layers(unscaled, first_layers, ", in the data's own units")
    return "\n\n".join(sections)


def _format_model_settings(model: Model) -> str:
    task = model.encoder.task
    labels = "; labels: " + ", ".join(map(str, task.labels[0])) if task.labels else ""
    lines = [
        f"backend  {model.backend}",
        f"rule     {model.options.rule}, {format_count(model.progress.epochs, 'epoch')}",
        f"task     {task}{escape_unprintable(labels)}",
        f"scaling  {model.encoder.inputs}",
    ]
    if model.encoder.columns:
        lines.append(f"inputs   {escape_unprintable(', '.join(model.encoder.columns))}")
    return "\n".join([*lines, *format_table_decisions(model).splitlines()])


def _format_layers(network: Network, layer_names: set[str], title_suffix: str) -> Iterator[str]:
    for name, layer in network.layers.items():
        if name not in layer_names:
            continue
        row_count = min(layer.size, _MAX_NEURONS)
        incoming = [connection for connection in network.connections if connection.target == name]
        weight_columns = [_format_weights(connection, row_count) for connection in incoming]
        rows = [
            [
                str(index),
                format_exact(layer.biases[index]),
                format_exact(-layer.biases[index]),
                *(column[index] for column in weight_columns),
            ]
            for index in range(row_count)
        ]
        headers = ["neuron", "bias", "threshold", *map(_format_connection_header, incoming)]
        table = TextTable(headers, rows, label_column_count=len(headers))
        omitted_count = layer.size - row_count
        note = f"\n... and {omitted_count:,} more; --json prints them all" if omitted_count else ""
        yield f'layer "{name}": {layer.size:,} {layer.transfer}{title_suffix}\n{table}{note}'


def _format_connection_header(connection: Connection) -> str:
    if connection.synapses is None:
        kind = "veto" if connection.veto else "weights"
        return f"{kind} from {connection.source}, delay {format_vector(connection.delays)}"
    noun = "veto synapse" if connection.veto else "frozen synapse"
    synapse_count = format_count(len(connection.synapses), noun)
    return f"{synapse_count} from {connection.source}, as index: weight @delay"


def _format_weights(connection: Connection, neuron_count: int) -> list[str]:
    """Returns one table cell for each of the first `neuron_count` target neurons."""
    if connection.weights is not None:
        return [
            format_vector(row.tolist(), exact=True) for row in connection.weights[:neuron_count]
        ]
    if connection.synapses is None:
        return ["uninitialized"] * neuron_count
    cells, synapses = [], connection.synapses
    for neuron_index in range(neuron_count):
        incoming = np.flatnonzero(synapses.targets == neuron_index)
        displayed = incoming[:_MAX_SYNAPSES]
        groups = np.searchsorted(synapses.starts, displayed, "right") - 1
        entries = [
            f"{source}: {format_exact(weight)} @{delay}"
            for source, weight, delay in zip(
                synapses.group_sources[groups],
                synapses.weights[displayed],
                synapses.group_delays[groups],
                strict=True,
            )
        ]
        if len(incoming) > len(displayed):
            entries.append("...")
        cells.append(", ".join(entries) or "none")
    return cells
