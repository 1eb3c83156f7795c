"""The result of a simulation, and the limits on how much of it stays in memory."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, get_args

from numpy.typing import NDArray

from neurosim.backends.spec import Backend
from neurosim.backends.statistics import SignalStatistics, count_overflows
from neurosim.common import limits
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.rendering import Renderable
from neurosim.common.text import format_count
from neurosim.simulation.channels import Channel, count_columns

PREVIEW_TICKS = 200
_MAX_PREVIEW_VALUES = 2**24

KeepMode = Literal["all", "json", "preview"]


@dataclass(frozen=True)
class BackendDifference:
    """The first value in which a backend differs from the first backend of a run.

    Attributes:
        tick: The tick at which the values differ.
        signal: The signal's name.
        neuron: The index within the signal.
        first: The value on the first backend.
        value: The value on this backend.
    """

    tick: int
    signal: str
    neuron: int
    first: float
    value: float


@dataclass(frozen=True, eq=False)
class Simulation(Renderable):
    """The signals and statistics of a run on one backend.

    Attributes:
        backend: The backend that ran.
        ticks: The range of ticks that ran.
        channels: The recorded signals.
        buffers: For each channel, its stored values, with one row per retained tick.
        statistics: Each signal's range and overflow count.
        raw: Whether text and JSON show integer codes instead of real values.
        saturated: The number of weights that were clamped to their format's range.
        others: The runs on the second and later backends.
        difference: In one of `others`, the first difference above the tolerance, if any.
        largest_difference: In one of `others`, the maximum absolute difference.
    """

    backend: Backend
    ticks: range
    channels: Sequence[Channel]
    buffers: Sequence[NDArray[Any]]
    statistics: list[SignalStatistics]
    raw: bool = False
    saturated: int = 0
    others: tuple[Simulation, ...] = ()
    difference: BackendDifference | None = None
    largest_difference: float = 0.0

    @cached_property
    def signals(self) -> dict[str, FloatArray]:
        """Each signal's real values, by name, in an array of shape (ticks, neurons)."""
        buffers = self._get_requested_buffers()
        return {channel.name: channel.decode_values(buffer) for channel, buffer in buffers}

    @property
    def codes(self) -> dict[str, NDArray[Any]]:
        """`signals` as integer codes, in LSBs of each signal's format. Integer backends only."""
        check_has_codes(self.backend)
        return {channel.name: buffer for channel, buffer in self._get_requested_buffers()}

    @property
    def overflows(self) -> int:
        """The number of overflows in all signals, excluding harmless ones."""
        return count_overflows(self.statistics)

    def to_json(self) -> dict[str, Any]:
        """Returns the dict that `simulate --json` prints."""
        first_run = self._serialize_run()
        other_runs = [
            run._serialize_run()
            | {
                "difference": run.difference and asdict(run.difference),
                "largest_difference": run.largest_difference,
            }
            for run in self.others
        ]
        return first_run | ({"runs": [first_run, *other_runs]} if other_runs else {})

    def _serialize_run(self) -> dict[str, Any]:
        signals = self.codes if self.raw and self.backend.is_integer else self.signals
        return {
            "backend": str(self.backend),
            "first_tick": self.ticks.start,
            "ticks": len(self.ticks),
            "overflows": self.overflows,
            "saturated": self.saturated,
            "signals": {name: rows.tolist() for name, rows in signals.items()},
        }

    def _get_requested_buffers(self) -> list[tuple[Channel, NDArray[Any]]]:
        if len(self.buffers[0]) < len(self.ticks):
            raise InputError(
                f"the result retains only {format_count(len(self.buffers[0]), 'tick')} of "
                f'{len(self.ticks):,}; to retain all, pass keep="all"'
            )
        pairs = zip(self.channels, self.buffers, strict=True)
        return [(channel, buffer) for channel, buffer in pairs if not channel.display_only]


def check_has_codes(backend: Backend) -> None:
    if not backend.is_integer:
        raise InputError(
            f"{backend} has no raw codes: use an integer backend, such as --backend fixed:s16/12"
        )


def count_retained_ticks(
    tick_count: int, channels: Sequence[Channel], keep: KeepMode, backend_count: int = 1
) -> int:
    """Returns how many of a run's first ticks stay in memory, or raises InputError at a limit."""
    if keep not in get_args(KeepMode):
        raise InputError(f"keep should be one of {', '.join(get_args(KeepMode))}, not {keep!r}")
    values_per_tick = backend_count * count_columns(channels)
    if keep == "preview":
        return min(tick_count, PREVIEW_TICKS, max(_MAX_PREVIEW_VALUES // values_per_tick, 1))
    value_count, is_json = tick_count * values_per_tick, keep == "json"
    limit = limits.MAX_JSON_VALUES if is_json else limits.MAX_RECORDED_VALUES
    if value_count > limit:
        raise InputError(
            f"{format_count(tick_count, 'tick')} would retain {value_count:,} values, and the "
            f"limit is {limit:,}{' in JSON' if is_json else ''}: record fewer signals with "
            "--only, or write to --csv or --vcd"
        )
    return tick_count
