"""Range, overflow and rounding statistics of a run's signals."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from .formats import Encoding

_ADDITIVE_FIELDS = ("overflows", "nonzero", "lost", "size", "lost_size", "drift")


@dataclass(frozen=True)
class SignalStatistics:
    """The statistics of one signal. The field names are JSON keys.

    The range and the overflow count cover every step. The rounding statistics, `nonzero` to
    `drift`, are estimated from sampled steps. For weights and biases they describe the updates.

    Attributes:
        layer: The layer or input that owns the signal.
        signal: The role that gives the format: `input`, `weight`, `bias`, `potential` and so on.
        name: The signal's unique name.
        encoding: The format and modes, or None on a float backend.
        lowest: The minimum value before the overflow mode is applied.
        highest: The maximum value before the overflow mode is applied.
        overflows: The number of values that saturated or wrapped.
        harmless: Whether overflows only feed a threshold, or a saturated end of a lookup table.
        nonzero: The number of values that were not zero before rounding.
        lost: The number of those that rounded to zero.
        size: The sum of the magnitudes of the values, in LSBs.
        lost_size: The same sum over the values that rounded to zero.
        drift: The sum of the rounding errors, in LSBs.
        weights: The number of weights or biases, if the signal is a matrix of them.
        at_limits: The number of those at either end of their range.
        travel: The total distance that motors moved the weights, or None without motors.
        stuck: The number of stuck devices.
    """

    layer: str
    signal: str
    name: str
    encoding: Encoding | None
    lowest: float
    highest: float
    overflows: int
    harmless: bool
    nonzero: float
    lost: float
    size: float
    lost_size: float
    drift: float
    weights: int = 0
    at_limits: int = 0
    travel: float | None = None
    stuck: int = 0

    @property
    def lost_ratio(self) -> float:
        """The fraction of the total magnitude that rounded to zero."""
        return self.lost_size / self.size if self.size else 0.0

    def to_json(self) -> dict[str, Any]:
        fields = {key: value for key, value in vars(self).items() if key != "encoding"}
        return fields | {"format": self.encoding and str(self.encoding.format)}


def merge_statistics(shards: Sequence[Sequence[SignalStatistics]]) -> list[SignalStatistics]:
    """Combines the statistics of copies of one network that each processed some of the rows."""
    return [_merge_signal(parts) for parts in zip(*shards, strict=True)]


def _merge_signal(parts: Sequence[SignalStatistics]) -> SignalStatistics:
    if parts[0].signal in ("weight", "bias", "weight_read"):  # identical in every copy
        return parts[0]
    totals: dict[str, Any] = {
        name: sum(getattr(part, name) for part in parts) for name in _ADDITIVE_FIELDS
    }
    return replace(
        parts[0],
        lowest=min(part.lowest for part in parts),
        highest=max(part.highest for part in parts),
        **totals,
    )


def count_overflows(statistics: Sequence[SignalStatistics], *, harmless: bool = False) -> int:
    """Sums the overflows of the signals whose `harmless` flag has the given value."""
    return sum(entry.overflows for entry in statistics if entry.harmless == harmless)


@dataclass(frozen=True)
class DeviceCounts:
    """Totals over the motor-driven weights and biases of a run. `travel` is in weight units."""

    count: int
    travel: float
    at_stops: int
    stuck: int

    def __str__(self) -> str:
        noun = "potentiometer" if self.count == 1 else "potentiometers"
        return (
            f"{self.count:,} {noun}; motor travel {self.travel:,.1f} "
            f"({self.travel / self.count:.3g} each); {self.at_stops:,} at their stops"
            + (f"; {self.stuck:,} stuck" if self.stuck else "")
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def count_devices(statistics: Sequence[SignalStatistics]) -> DeviceCounts | None:
    """Returns None if no weight is motor-driven."""
    driven = [entry for entry in statistics if entry.travel is not None]
    if not driven:
        return None
    return DeviceCounts(
        count=sum(entry.weights for entry in driven),
        travel=sum(entry.travel or 0.0 for entry in driven),
        at_stops=sum(entry.at_limits for entry in driven),
        stuck=sum(entry.stuck for entry in driven),
    )
