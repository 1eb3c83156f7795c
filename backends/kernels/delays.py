"""Delay lines and probes, which store a signal's earlier values."""

from ..compiler.structs import StorageArray
from ..structs import ContextStruct, Signal


class DelayTap(Signal):
    """The value of a signal `delay` ticks ago."""

    delay: int


class DelayLine(ContextStruct):
    """A ring buffer of one signal's values, and the taps that read it."""

    source: Signal
    ring: StorageArray  # the last `depth` rows of the source
    depth: int
    head: int  # the row that is written next
    initial_values: StorageArray  # the source's values before tick 0
    taps: list[DelayTap]


class ProbeBuffer(ContextStruct):
    """A recording of `width` consecutive columns of a signal."""

    source: Signal
    first_column: int
    width: int
    samples: StorageArray  # one row per tick


def _copy_elements(
    target: StorageArray, target_start: int, source: StorageArray, source_start: int, count: int
) -> None:
    for offset in range(count):
        target[target_start + offset] = source[source_start + offset]


def read_delay_taps(line: DelayLine) -> None:
    """Sets each tap to its value for the current tick."""
    source = line.source
    for tap in line.taps:
        if tap.delay > line.context.step_index:
            _copy_elements(tap.values, 0, line.initial_values, 0, tap.width)
        else:
            row = line.head - tap.delay + (line.depth if tap.delay > line.head else 0)
            _copy_elements(tap.values, 0, line.ring, row * tap.width, tap.width)
        tap.least, tap.most = source.least, source.most


def push_delay_line(line: DelayLine) -> None:
    """Appends the source's current values to the ring buffer."""
    source = line.source
    _copy_elements(line.ring, line.head * source.width, source.values, 0, source.width)
    line.head = line.head + 1 if line.head + 1 < line.depth else 0


def record_probe(probe: ProbeBuffer, row: int) -> None:
    """Copies the probed columns to `samples[row]`."""
    width = probe.width
    _copy_elements(probe.samples, row * width, probe.source.values, probe.first_column, width)
