"""The text report of `quantize`."""

from neurosim.common.text import escape_unprintable, format_count
from neurosim.common.text_table import TextTable
from neurosim.reports.text.training import format_score_cells
from neurosim.studies.quantization.result import QuantizeResult


def format_quantization(result: QuantizeResult) -> str:
    tables = _build_format_table(result), _build_score_table(result)
    return "\n\n".join([*map(str, tables), _format_footer(result)])


def _build_format_table(result: QuantizeResult) -> TextTable:
    backend, rows = result.model.backend, []
    for name in result.model.network.inputs:
        input_format = backend.encoding("input", name).format
        rows.append([escape_unprintable(name), "", "", "", "", str(input_format), ""])
    for layer in result.layers:
        weight, bias, activation = (
            backend.encoding(role, layer.name).format for role in ("weight", "bias", "activation")
        )
        rows.append(
            [
                escape_unprintable(layer.name),
                f"{layer.weight_count:,}",
                f"{layer.zero_count / max(layer.weight_count, 1):.0%}",
                f"binary/{weight.fraction_bits}" if layer.weight_bits == 1 else str(weight),
                str(bias) if layer.bias_count else "none",
                str(activation),
                f"{layer.size_bits:,}",
            ]
        )
    return TextTable(["layer", "weights", "zeros", "weight", "bias", "output", "bits"], rows)


def _build_score_table(result: QuantizeResult) -> TextTable:
    scores = {
        ("original", "train"): result.original_train,
        ("original", "test"): result.original_test,
        ("quantized", "train"): result.train,
        ("quantized", "test"): result.test,
    }
    cells = {
        labels: format_score_cells(score, balanced=result.train.is_imbalanced)
        for labels, score in scores.items()
        if score
    }
    headings = list(cells["quantized", "train"])
    rows = [[*labels, *(row.get(key, "") for key in headings)] for labels, row in cells.items()]
    return TextTable(["", "", *headings], rows, label_column_count=2)


def _format_footer(result: QuantizeResult) -> str:
    size = f"{format_count(-(-result.size_bits // 8), 'byte')} of weights and biases"
    if result.epochs:
        rate = result.model.options.rate
        return f"{size}, fine-tuned for {format_count(result.epochs, 'epoch')} from rate {rate:g}"
    if result.setup.initial_model.options.epochs:
        return f"{size}, calibrated only: fine-tuning did not lower the loss"
    return f"{size}, calibrated only"
