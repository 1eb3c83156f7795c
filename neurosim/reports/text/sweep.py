"""The results of a sweep as a text table, as CSV and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from neurosim.common.files import PathLike, write_atomically
from neurosim.common.text import MISSING_VALUE, escape_unprintable, format_percent
from neurosim.common.text_table import TextTable
from neurosim.data import write_csv
from neurosim.reports.text.studies import StudySummary, format_metric_name, format_metric_value
from neurosim.studies.sweep.executors import RunRecord
from neurosim.studies.sweep.result import SweepOutcome, SweepResult


def summarize_sweep(sweep: SweepResult) -> StudySummary:
    setup, seeds = sweep.setup, sweep.seeds
    data_name = escape_unprintable(setup.train.data.name)
    lines = [f"data     {data_name}: {setup.initial_model.encoder.task}"]
    if len(backends := {str(outcome.point.backend) for outcome in sweep.outcomes}) == 1:
        lines.append(f"backend  {backends.pop()}")
    seed_text = f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]}"
    lines.append(f"runs     {len(sweep.outcomes) * len(seeds):,}, with {seed_text}")
    return StudySummary("\n".join(lines), _build_table(sweep), list(_generate_notes(sweep)))


def format_score_title(sweep: SweepResult) -> str:
    """Returns a title such as "test accuracy", or a generic one if the runs differ."""
    runs = [run for outcome in sweep.outcomes for run in outcome.finished_runs]
    metrics = {run["measure"] for run in runs}
    splits = {"train" if run["test"] is None else "test" for run in runs}
    metric = format_metric_name(metrics.pop()) if len(metrics) == 1 else "score"
    return f"{splits.pop() if len(splits) == 1 else 'mean'} {metric}"


def format_point_title(outcome: SweepOutcome, exclude: str = "") -> str:
    """Lists the settings of `outcome`, except for the axis named `exclude`."""
    return ", ".join(
        value if name == "backend" else f"{name}={value}"
        for name, value in outcome.point.settings.items()
        if name != exclude
    )


def build_sweep_rows(sweep: SweepResult) -> tuple[list[str], list[list[Any]]]:
    """Returns the column names and one row per point, at full precision."""
    rows = []
    for outcome in sweep.outcomes:
        settings = outcome.point.settings | {"backend": str(outcome.point.backend)}
        # The prefix resolves a name collision: `loss` is both an option and an aggregate.
        aggregates = {
            f"mean_{name}" if name in settings else name: value
            for name, value in outcome.compute_aggregates().items()
        }
        rows.append(settings | aggregates)
    return list(rows[0]), [list(row.values()) for row in rows]


def save_sweep(sweep: SweepResult, path: PathLike) -> None:
    """Writes CSV if `path` ends in .csv, and JSON otherwise."""
    with write_atomically(path) as temporary_path:
        if Path(path).suffix.lower() == ".csv":
            write_csv(temporary_path, *build_sweep_rows(sweep))
        else:
            temporary_path.write_bytes(to_json(sweep.to_json(), inf_nan_mode="null"))


def _build_table(sweep: SweepResult) -> TextTable:
    """Returns a table with one row per point, omitting empty result columns."""
    outcomes = sweep.outcomes
    labels = {name: [outcome.point.settings[name] for outcome in outcomes] for name in sweep.axes}
    if any(name.endswith(("bits", "fraction")) for name in sweep.axes):
        labels["formats"] = _list_resized_formats(sweep)
    if len({outcome.metric for outcome in outcomes} - {None}) > 1:
        labels["measure"] = [outcome.metric or MISSING_VALUE for outcome in outcomes]
    score_heading = format_score_title(sweep).replace(" ", "\n", 1)
    headings = [score_heading, "std", "min", "max", "train"]
    headings += ["balanced\naccuracy", "overflows", "updates\nlost", "findings"]
    result_columns = zip(*map(_format_result_cells, outcomes), strict=True)
    columns: list[tuple[str, Sequence[str]]] = list(labels.items())
    columns += (
        (heading, cells)
        for heading, cells in zip(headings, result_columns, strict=True)
        if set(cells) != {MISSING_VALUE}
    )
    rows = list(zip(*(cells for _, cells in columns), strict=True))
    return TextTable([heading for heading, _ in columns], rows, label_column_count=len(labels))


def _list_resized_formats(sweep: SweepResult) -> list[str]:
    """Returns each point's backend options that vary but have no column of their own."""
    point_options = [outcome.point.backend.options for outcome in sweep.outcomes]
    option_sets = [set(options) for options in point_options if options]
    common_options = set.intersection(*option_sets) if len(option_sets) > 1 else set()
    return [
        ",".join(
            value if key == "format" else f"{key}={value}"
            for key, value in options
            if key not in sweep.axes and (key, value) not in common_options
        )
        or MISSING_VALUE
        for options in point_options
    ]


def _format_result_cells(outcome: SweepOutcome) -> list[str]:
    aggregates, runs = outcome.compute_aggregates(), outcome.finished_runs
    scores = [aggregates["mean"], aggregates["std"]]
    scores += [aggregates["min"], aggregates["max"]] if len(outcome.runs) > 1 else [None, None]
    scores.append(aggregates["train_score"] if any(run["test"] for run in runs) else None)
    balanced = [run["balanced_accuracy"] for run in runs if run["balanced_accuracy"] is not None]
    scores.append(sum(balanced) / len(balanced) if balanced else None)
    has_counters = outcome.point.backend.is_integer and bool(runs)
    kind_counts = Counter(finding["kind"] for run in runs for finding in run["findings"])
    kind_counts["failed"] = aggregates["failed"]
    findings = ", ".join(f"{kind} ({count})" for kind, count in kind_counts.most_common() if count)
    return [
        *(format_metric_value(outcome.metric, score) for score in scores),
        f"{aggregates['overflows']:,.0f}" if has_counters else MISSING_VALUE,
        format_percent(aggregates["lost_update_share"] if has_counters else None),
        findings or MISSING_VALUE,
    ]


def _generate_notes(sweep: SweepResult) -> Iterator[str]:
    """Yields the first failure of each point, then one example of each kind of finding."""
    examples: dict[str, str] = {}
    for outcome in sweep.outcomes:
        if failed_run := next((run for run in outcome.runs if "error" in run), None):
            yield f"{_format_run_title(outcome, failed_run)} failed: {failed_run['error']}"
        for run in outcome.finished_runs:
            title = _format_run_title(outcome, run)
            for finding in run["findings"]:
                examples.setdefault(finding["kind"], f"{title}: {finding['text']}")
            if run["saturated"]:
                examples.setdefault(
                    "saturated",
                    f"{title}: saturated {run['saturated']:,} of the user-specified weights and "
                    "targets, which were out of range",
                )
    yield from examples.values()


def _format_run_title(outcome: SweepOutcome, run: RunRecord) -> str:
    return ", ".join(filter(None, [format_point_title(outcome), f"seed {run['seed']}"]))
