"""The report that displays each type of `Renderable` result."""

import html
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from neurosim.common.errors import InputError
from neurosim.common.rendering import Renderable
from neurosim.inference.prediction import Prediction
from neurosim.model.inspection import Inspection
from neurosim.reports.text.comparison import summarize_comparison
from neurosim.reports.text.inspection import format_inspection
from neurosim.reports.text.prediction import build_prediction_table, render_prediction_html
from neurosim.reports.text.quantization import format_quantization
from neurosim.reports.text.simulation import format_tick_table
from neurosim.reports.text.sweep import summarize_sweep
from neurosim.reports.text.training import format_training_result, render_training_html
from neurosim.reports.text.word_length import summarize_word_lengths
from neurosim.simulation.result import Simulation
from neurosim.studies.comparison import Comparison
from neurosim.studies.quantization.result import QuantizeResult
from neurosim.studies.sweep.result import SweepResult
from neurosim.studies.word_length.result import WordLengthResult
from neurosim.training.result import TrainResult

# Each function returns a string, or an object with `__str__` and `_repr_html_`.
_REPORTS: dict[type[Renderable], Callable[[Any], Any]] = {
    TrainResult: format_training_result,
    Prediction: build_prediction_table,
    Inspection: format_inspection,
    Simulation: format_tick_table,
    Comparison: summarize_comparison,
    SweepResult: summarize_sweep,
    QuantizeResult: format_quantization,
    WordLengthResult: summarize_word_lengths,
}
# Results whose HTML is more than their text report.
_HTML_REPORTS: dict[type[Renderable], Callable[[Any], str]] = {
    TrainResult: render_training_html,
    Prediction: render_prediction_html,
}


def render_text(result: Renderable) -> str:
    return str(_REPORTS[type(result)](result))


def render_html(result: Renderable) -> str:
    """Returns the report of `result`, followed by its figure if it has one."""
    from neurosim.reports.plots.results import RESULT_PLOTS  # imports Matplotlib, which is slow

    page = _render_report_html(result)
    if plot_result := RESULT_PLOTS.get(type(result)):
        with suppress(InputError):  # such as a simulation with too many signals to plot
            figure = plot_result(result, None)
            style = f"width: {figure.get_figwidth():.1f}in; max-width: 100%"
            source = f"data:image/png;base64,{figure.encode_png()}"
            page += f'<img alt="plot" style="{style}" src="{source}">'
    return page


def _render_report_html(result: Renderable) -> str:
    if type(result) in _HTML_REPORTS:
        return _HTML_REPORTS[type(result)](result)
    report = _REPORTS[type(result)](result)
    return f"<pre>{html.escape(report)}</pre>" if isinstance(report, str) else report._repr_html_()
