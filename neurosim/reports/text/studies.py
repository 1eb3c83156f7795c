"""The summary layout and metric formatting that `compare`, `sweep` and `bits` share."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass

from neurosim.common.text import MISSING_VALUE, escape_unprintable, format_percent
from neurosim.common.text_table import TextTable


@dataclass(frozen=True)
class StudySummary:
    """A heading that describes the study, a table of results, and notes."""

    heading: str
    table: TextTable
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        notes = "\n".join(map(escape_unprintable, self.notes))
        return "\n\n".join(filter(None, [self.heading, str(self.table), notes]))

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f"<pre>{html.escape(self.heading)}</pre>{self.table._repr_html_()}{notes}"


def format_metric_name(metric: str) -> str:
    return metric.replace("_", " ")


def format_metric_value(metric: str | None, value: float | None) -> str:
    if value is None or math.isnan(value):
        return MISSING_VALUE
    if metric == "accuracy":
        return format_percent(value)
    return f"{value:.4f}" if abs(value) < 100 else f"{value:.3g}"
