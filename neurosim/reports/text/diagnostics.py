"""The `--diagnostics` table: a run's statistics, with one row per signal of each layer."""

import math
from collections.abc import Sequence

from neurosim.backends.statistics import SignalStatistics
from neurosim.common.text import MISSING_VALUE, format_number, format_percent
from neurosim.common.text_table import TextTable
from neurosim.training.diagnostics.diagnostic_rules import get_signal_title

_HEADINGS = (
    "layer",
    "signal",
    "format",
    "lowest",
    "highest",
    "spare\nbits",
    "overflows",
    "rounded\nto zero",
    "size\nlost",
    "drift\nin steps",
    "at\nlimits",
)
_LEADING_SIGNALS = ("input", "weight", "weight_read", "bias")  # the rest keep their creation order


def build_diagnostics_table(statistics: Sequence[SignalStatistics]) -> TextTable:
    """Omits signals that were always zero. A floating-point backend has only the range columns."""
    active = [entry for entry in statistics if entry.lowest or entry.highest or entry.nonzero]
    active = sort_statistics(active)
    if any(entry.encoding for entry in active):
        return TextTable(_HEADINGS, [_format_row(entry) for entry in active], label_column_count=3)
    rows = [[entry.layer, get_signal_title(entry), *_format_range(entry)] for entry in active]
    return TextTable(["layer", "signal", "lowest", "highest"], rows, label_column_count=2)


def sort_statistics(statistics: Sequence[SignalStatistics]) -> list[SignalStatistics]:
    """Groups the signals by layer, with inputs and parameters first."""
    layers = list(dict.fromkeys(entry.layer for entry in statistics))

    def get_sort_key(entry: SignalStatistics) -> tuple[int, int]:
        return layers.index(entry.layer), (*_LEADING_SIGNALS, entry.signal).index(entry.signal)

    return sorted(statistics, key=get_sort_key)


def _format_row(entry: SignalStatistics) -> list[str]:
    assert entry.encoding is not None
    rounding_cells = [MISSING_VALUE] * 3
    if entry.nonzero:
        rounding_cells = [
            format_percent(entry.lost / entry.nonzero),
            format_percent(entry.lost_ratio),
            f"{round(entry.drift / entry.nonzero, 3) + 0.0:+.3f}",
        ]
    return [
        entry.layer,
        get_signal_title(entry),
        str(entry.encoding.format),
        *_format_range(entry),
        _format_spare_bits(entry),
        f"{entry.overflows:,}" + (" harmless" if entry.harmless and entry.overflows > 0 else ""),
        *rounding_cells,
        format_percent(entry.at_limits / entry.weights if entry.weights else None),
    ]


def _format_range(entry: SignalStatistics) -> list[str]:
    return [format_number(entry.lowest, 3), format_number(entry.highest, 3)]


def _format_spare_bits(entry: SignalStatistics) -> str:
    """Formats the number of unused integer bits, which is negative if there were too few."""
    assert entry.encoding is not None
    signal_format = entry.encoding.format
    # In two's complement, the negative range extends one step further than the positive range.
    peak = max(entry.highest, -entry.lowest - signal_format.step)
    return str(signal_format.integer_bits - math.frexp(peak)[1]) if peak > 0 else MISSING_VALUE
