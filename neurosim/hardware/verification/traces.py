"""The wires of a hardware trace, and their samples at each clock cycle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from neurosim.common.errors import InputError, suggest_name

type Sample = int | None  # None is X or Z


@dataclass(frozen=True)
class Wire:
    """A declared signal, or a bus that is joined from several, its `parts`."""

    name: str  # the hierarchical name, with all scopes
    key: Any  # a CSV column index, or a VCD identifier code, which several names may share
    width: int | None = None  # in bits; unknown in a CSV
    parts: tuple[Wire, ...] = ()  # least significant first; a part of unknown width is one bit

    @classmethod
    def join_parts(cls, name: str, parts: Collection[Wire]) -> Wire:
        width = sum(part.width or 1 for part in parts)
        return cls(name, tuple(part.key for part in parts), width, tuple(parts))


@dataclass(frozen=True)
class TraceSamples:
    values: dict[Wire, list[Sample]]  # one sample per clock cycle
    cycle_count: int
    get_location: Callable[[int], str]  # of a cycle in the file; this rereads a CSV, so it is slow
    gap_cycles: frozenset[int] = frozenset()  # not dumped; samples are None


class HardwareTrace(ABC):
    """The wires of a trace file."""

    def __init__(self, path: Path, wires: list[Wire]) -> None:
        self.path = path
        self._wires_by_suffix: dict[str, list[Wire]] = {}
        self._wires_by_folded_suffix: dict[str, list[Wire]] = {}
        for wire in wires:
            parts = wire.name.split(".")
            for start in range(len(parts)):
                suffix = ".".join(parts[start:])
                self._wires_by_suffix.setdefault(suffix, []).append(wire)
                self._wires_by_folded_suffix.setdefault(suffix.casefold(), []).append(wire)

    def find_wire(self, name: str) -> Wire | None:
        """Looks up a hierarchical name or a suffix of one. The outermost match takes priority.

        Case is ignored if no name matches exactly, since VHDL simulators change it.
        """
        matches = self._wires_by_suffix.get(name)
        matches = matches or self._wires_by_folded_suffix.get(name.casefold(), [])
        depth = min((wire.name.count(".") for wire in matches), default=0)
        outermost = {wire.key: wire for wire in matches if wire.name.count(".") == depth}
        if len(outermost) > 1:
            names = ", ".join(ascii(wire.name) for wire in outermost.values())
            raise InputError(f"{self.path}: {name!a} could be {names}; add its scope to the name")
        return next(iter(outermost.values()), None)

    def require_wire(self, name: str, option: str) -> Wire:
        """As `find_wire`, but a missing wire is an error that names the command-line `option`."""
        if wire := self.find_wire(name):
            return wire
        hint = suggest_name(name, filter(str.isprintable, self._wires_by_suffix))
        raise InputError(f"{self.path} has no signal {name!a} for {option}; {hint}")

    def sample_wires(self, wires: Collection[Wire], clock: str | None) -> TraceSamples:
        """Samples `wires` just before each rising edge of `clock`, as a flip-flop would."""
        declared = {part for wire in wires for part in wire.parts or [wire]}
        samples = self._sample_declared_wires(declared, clock)
        values = {
            wire: self._join_samples(wire, samples) if wire.parts else samples.values[wire]
            for wire in wires
        }
        return replace(samples, values=values)

    @abstractmethod
    def _sample_declared_wires(self, wires: Collection[Wire], clock: str | None) -> TraceSamples:
        """As `sample_wires`, for wires without parts."""

    def _join_samples(self, bus: Wire, samples: TraceSamples) -> list[Sample]:
        words: list[Sample] = [0] * samples.cycle_count
        for part in reversed(bus.parts):
            width, values = part.width or 1, samples.values[part]
            if any(value and value >> width for value in values):
                raise InputError(f"{self.path}: {part.name!a} is not one bit of {bus.name!a}")
            words = [
                None if word is None or value is None else word << width | value
                for word, value in zip(words, values, strict=True)
            ]
        return words
