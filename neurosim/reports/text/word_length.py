"""The text report of `bits`."""

import shlex

from neurosim.common.text import (
    MISSING_VALUE,
    escape_unprintable,
    format_count,
    format_number,
    format_percent,
)
from neurosim.common.text_table import TextTable
from neurosim.reports.text.studies import StudySummary
from neurosim.reports.text.training import format_setup
from neurosim.studies.word_length.result import SEARCH_TITLES, SearchResult, WordLengthResult
from neurosim.studies.word_length.trials import FOLD_COUNT

_SIGNALS = ("weight", "weight_read", "bias", "input", "potential", "activation", "output", "error")
_PASSES = ("forward", "backward", "update")


def summarize_word_lengths(result: WordLengthResult) -> StudySummary:
    backend_flags = [
        f"{SEARCH_TITLES[name]}: --backend {shlex.quote(str(search.backend))}"
        for name, search in result.search_results.items()
        if search.backend and not search.model  # those formats need the fine-tuned weights
    ]
    return StudySummary(_format_heading(result), _build_table(result), backend_flags + result.notes)


def _format_heading(result: WordLengthResult) -> str:
    problem = result.problem
    tolerance = result.format_shortfall(result.tolerance)
    goal = f"within {tolerance} of the {result.metric} on {result.reference_name}"
    validation_rows = format_count(len(problem.validation[0].rows), "validation row")
    if problem.setup is None:
        test_row_count = len(problem.test[0].rows) if problem.has_held_out_test_rows else 0
        return (
            f"data     {escape_unprintable(problem.rows.data.name)}: {validation_rows}, "
            f"{format_count(test_row_count, 'test row')}\nsearch   {goal}"
        )
    seed_count = len(problem.validation)
    trial_count = f"up to {seed_count}" if seed_count > FOLD_COUNT else seed_count
    return (
        f"{format_setup(problem.setup)}\n"
        f"search   {goal}; selected on {trial_count} x {validation_rows}, tested on new seeds; "
        f"{result.training_count:,} training runs"
    )


def _build_table(result: WordLengthResult) -> TextTable:
    """Returns a table with one column per search, omitting empty rows."""
    labels = [
        *(f"{signal} bits" for signal in _SIGNALS),
        "accumulator bits",
        "weight memory",
        "data in C",
        *(f"{name} multiplier" for name in _PASSES),
        f"{'test' if result.problem.has_held_out_test_rows else 'validation'} {result.metric}",
        f"on {result.reference_name}",
        "shortfall",
        "within tolerance",
    ]
    searches = result.search_results
    columns = [_format_column(result, search, len(labels)) for search in searches.values()]
    rows = [row for row in zip(labels, *columns, strict=True) if set(row[1:]) != {MISSING_VALUE}]
    return TextTable(["", *(SEARCH_TITLES[name] for name in searches)], rows)


def _format_column(result: WordLengthResult, search: SearchResult, row_count: int) -> list[str]:
    if search.chosen is None or search.test is None:
        return [MISSING_VALUE] * (row_count - 1) + ["no format"]
    cost = search.chosen.cost
    format_score = format_number if result.metric == "mse" else format_percent
    multipliers = (" x ".join(map(str, cost.multipliers.get(name, ()))) for name in _PASSES)
    return [
        *(str(cost.widths.get(signal, MISSING_VALUE)) for signal in _SIGNALS),
        str(search.accumulator_bits or MISSING_VALUE),
        f"{cost.memory_bits:,} bits",
        f"{search.c_bytes:,} bytes" if search.c_bytes else MISSING_VALUE,
        *(multiplier or MISSING_VALUE for multiplier in multipliers),
        format_score(search.test.score),
        format_score(search.test.reference),
        result.format_shortfall(search.test.shortfall),
        "yes" if search.met else "NO",
    ]
