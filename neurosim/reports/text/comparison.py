"""The text report of `compare`."""

from neurosim.common.text import MISSING_VALUE, escape_unprintable, format_number, format_percent
from neurosim.common.text_table import TextTable
from neurosim.inference.evaluation import Score
from neurosim.reports.text.diagnostics import build_diagnostics_table
from neurosim.reports.text.studies import StudySummary, format_metric_name, format_metric_value
from neurosim.reports.text.training import format_setup
from neurosim.studies.comparison import ComparedRun, Comparison


def summarize_comparison(comparison: Comparison) -> StudySummary:
    notes = []
    for run in comparison.runs:
        messages = [*run.result.warnings, *run.result.findings] if run.result else [run.failure]
        notes += [f"{run.backend}: {message}" for message in messages]
    return StudySummary(format_setup(comparison.setup), _build_table(comparison), notes)


def format_comparison_diagnostics(comparison: Comparison) -> str:
    """Returns the diagnostics table of each run that did not diverge."""
    return "\n\n".join(
        f"{escape_unprintable(str(result.model.backend))}\n"
        f"{build_diagnostics_table(result.statistics)}"
        for result in comparison.results
    )


def _build_table(comparison: Comparison) -> TextTable:
    results = comparison.results
    metric = format_metric_name(results[0].train.headline[0]) if results else "score"
    headings = [
        "backend",
        f"train\n{metric}",
        f"test\n{metric}",
        f"{'test' if comparison.setup.test else 'train'}\nloss",
        "weights\nvs float",
        "agrees\nw. float",
        "overflows",
        "updates\nlost",
        "seconds",
    ]
    rows = [_format_row(run, len(headings)) for run in comparison.runs]
    if results and results[0].train.is_imbalanced:
        headings.insert(3, "balanced\naccuracy")
        for row, run in zip(rows, comparison.runs, strict=True):
            score = run.result and (run.result.test or run.result.train)
            row.insert(3, format_percent(score.balanced_accuracy if score else None))
    return TextTable(headings, rows)


def _format_row(run: ComparedRun, column_count: int) -> list[str]:
    result, is_integer = run.result, run.backend.is_integer
    if result is None:
        return [str(run.backend), "diverged", *[MISSING_VALUE] * (column_count - 2)]
    return [
        str(run.backend),
        _format_score(result.train),
        _format_score(result.test),
        format_number((result.test or result.train).loss, 3),
        format_percent(run.distance),
        format_percent(run.agreement),
        f"{result.overflows:,}" if is_integer else MISSING_VALUE,
        format_percent(result.lost_update_share if is_integer else None),
        f"{result.seconds:.2f}",
    ]


def _format_score(score: Score | None) -> str:
    return MISSING_VALUE if score is None else format_metric_value(*score.headline)
