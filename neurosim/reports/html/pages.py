"""`--report`: writes a study as one self-contained HTML page."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from neurosim.common.files import PathLike, write_atomically
from neurosim.common.text_table import TextTable
from neurosim.reports.plots.learning import plot_training_runs
from neurosim.reports.plots.signal_histograms import plot_signal_histograms
from neurosim.reports.plots.sweep import plot_sweep_losses, plot_sweep_scores
from neurosim.reports.plots.word_length import plot_word_length_search
from neurosim.reports.text.comparison import summarize_comparison
from neurosim.reports.text.diagnostics import build_diagnostics_table
from neurosim.reports.text.studies import StudySummary
from neurosim.reports.text.sweep import format_point_title, summarize_sweep
from neurosim.reports.text.word_length import summarize_word_lengths
from neurosim.studies.comparison import Comparison
from neurosim.studies.signal_sampling import sample_signals
from neurosim.studies.sweep.result import SweepResult
from neurosim.studies.word_length.result import (
    SEARCH_TITLES,
    TRAINING_SEARCH_NAMES,
    WordLengthResult,
)
from neurosim.training.result import TrainResult

_HISTOGRAM_CAPTION = (
    "Histograms of magnitude, with one bin per power of two, for the trained network on a sample "
    "of rows. The green band is the format's range, from one step to its limit. A red line marks "
    "overflows, and a grey line harmless overflows."
)


@dataclass(frozen=True)
class ReportSection:
    title: str
    png_base64: str
    caption: str
    table: TextTable | None = None


def write_comparison_report(comparison: Comparison, path: PathLike, command: str) -> None:
    results = comparison.results
    sections = [
        ReportSection(
            "Learning",
            plot_training_runs(results, None).encode_png(),
            "The mean loss of each epoch, on each backend.",
        ),
        *(_build_run_section(str(result.model.backend), result) for result in results),
    ]
    title = f"Backends compared on {comparison.setup.train.data.name}"
    _write_page(path, title, command, summarize_comparison(comparison), sections)


def write_sweep_report(sweep: SweepResult, path: PathLike, command: str) -> None:
    sections = [
        ReportSection(
            "Scores",
            plot_sweep_scores(sweep, None).encode_png(),
            "The mean over the seeds. Error bars show one standard deviation.",
        ),
        ReportSection(
            "Learning",
            plot_sweep_losses(sweep, None).encode_png(),
            "The mean loss of each epoch, for one seed.",
        ),
    ]
    ranked = [outcome for outcome in sweep.outcomes if outcome.finished_runs]
    ranked.sort(key=lambda outcome: outcome.mean() or 0)
    for outcome, rank in {ranked[0]: "Worst", ranked[-1]: "Best"}.items():
        heading = f"{rank}: {format_point_title(outcome) or outcome.point.backend}"
        sections.append(_build_run_section(heading, outcome.repeat_first_run()))
    title = f"A sweep on {sweep.setup.train.data.name}"
    _write_page(path, title, command, summarize_sweep(sweep), sections)


def write_word_length_report(result: WordLengthResult, path: PathLike, command: str) -> None:
    sections = [
        ReportSection(
            "The search",
            plot_word_length_search(result, None).encode_png(),
            "The best candidate for each weight width. A circle marks the selected one.",
        )
    ]
    trial = result.problem.test[0]
    for name, search in result.search_results.items():
        if search.backend:
            learning = name in TRAINING_SEARCH_NAMES
            model = search.model or trial.build_model(search.backend, learning=learning)
            samples = sample_signals(model, trial.rows, trial.setup if learning else None)
            png = plot_signal_histograms(samples, None).encode_png()
            heading = f"Signals: {SEARCH_TITLES[name]}"
            sections.append(ReportSection(heading, png, _HISTOGRAM_CAPTION))
    title = f"Bits for {result.problem.rows.data.name}"
    _write_page(path, title, command, summarize_word_lengths(result), sections)


def _build_run_section(title: str, result: TrainResult) -> ReportSection:
    samples = sample_signals(result.model, result.setup.train, result.setup)
    png = plot_signal_histograms(samples, None).encode_png()
    return ReportSection(title, png, _HISTOGRAM_CAPTION, build_diagnostics_table(result.statistics))


def _write_page(
    path: PathLike,
    title: str,
    command: str,
    summary: StudySummary,
    sections: Sequence[ReportSection],
) -> None:
    source = files("neurosim.reports.html").joinpath("page.html").read_text(encoding="utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(source)
    page = template.render(title=title, command=command, summary=summary, sections=sections)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="backslashreplace")
