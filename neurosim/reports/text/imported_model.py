"""The text summary that `neurosim import` prints."""

from neurosim.common.files import PathLike
from neurosim.common.text import escape_unprintable, format_count
from neurosim.model.model import Model


def format_import_summary(model: Model, output_path: PathLike) -> str:
    encoder, network = model.encoder, model.network
    inputs = format_count(sum(network.inputs.values()), "input")
    layers = [f"{layer.size} {layer.transfer}" for layer in network.layers.values()]
    fields = {
        "network": " -> ".join([inputs, *layers]),
        "task": str(encoder.task),
        "labels": ", ".join(map(str, encoder.task.labels[0])) if encoder.task.labels else "",
        "columns": ", ".join(encoder.columns or ["unnamed, so matched by position"]),
        "backend": str(model.backend) if model.backend.is_integer else "",
        "scaling": str(encoder.inputs),
        "saved": str(output_path),
    }
    return "\n".join(f"{key:9}{escape_unprintable(text)}" for key, text in fields.items() if text)
