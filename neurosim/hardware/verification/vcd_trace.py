"""Reads a hardware trace from a value change dump (VCD)."""

import codecs
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote_from_bytes, unquote

from neurosim.common.errors import InputError
from neurosim.hardware.verification.traces import HardwareTrace, Sample, TraceSamples, Wire

_DEFAULT_CLOCK_NAMES = ("clk", "clock")
_BIT_STATES = "01xXzZuUwWhHlL-"  # Verilog's, and VHDL's std_logic
_TIME_PATTERN = re.compile(r"([0-9]+)(?:\.0*)?")
_WEAK_LEVELS = str.maketrans("LlHh", "0011")  # VHDL's pull-down and pull-up
_UNIT_EXPONENTS = {"s": 0, "ms": 3, "us": 6, "ns": 9, "ps": 12, "fs": 15, "as": 18, "zs": 21}
_PERIOD_PATTERN = re.compile(rf"([0-9]{{1,18}}(?:\.[0-9]{{1,18}})?) ?({'|'.join(_UNIT_EXPONENTS)})")
_MAX_PERIOD_COUNT = 10_000_000
_MAX_GAP_CYCLES = 1_000_000  # in total; longer gaps are shortened

type _Values = dict[str, Sample] | None  # by identifier code; None while dumping is off
type _Cycle = tuple[int, _Values]  # the time, and the values sampled then


class VcdTrace(HardwareTrace):
    """The file is streamed, so only the sampled wires are held in memory."""

    def __init__(self, path: Path) -> None:
        self.path, self._time_unit = path, Fraction(1, 10**9)  # in seconds
        scopes: list[str] = []
        declarations = []
        for kind, data in self._read_tokens():
            match kind:
                case "TIMESCALE":
                    self._time_unit = _convert_to_seconds(int(data.magnitude), data.unit.value)
                case "SCOPE":
                    scopes.append(data.ident)
                case "UPSCOPE":
                    scopes = scopes[:-1]
                case "VAR":
                    name = unquote(".".join([*scopes, data.reference.removeprefix("\\")]))
                    declarations.append((Wire(name, data.id_code, data.size), data.bit_index))
                case "ENDDEFINITIONS":
                    break
        self._wires = _join_split_buses(declarations)
        super().__init__(path, self._wires)

    def _sample_declared_wires(self, wires: Collection[Wire], clock: str | None) -> TraceSamples:
        keys = {wire.key for wire in wires}
        clock = clock or self._select_default_clock(keys)
        if clock == "none" and not self.find_wire(clock):
            cycles = self._sample_at_timestamps(keys)
        elif period := _PERIOD_PATTERN.fullmatch(clock):
            cycles = self._sample_periodically(keys, _convert_to_seconds(*period.groups()))
        else:
            cycles = self._sample_at_edges(keys, self.require_wire(clock, "--clock").key)
        values = {
            wire: [sampled[wire.key] if sampled else None for _, sampled in cycles]
            for wire in wires
        }
        times = [time for time, _ in cycles]
        gap_cycles = frozenset(index for index, cycle in enumerate(cycles) if cycle[1] is None)
        return TraceSamples(values, len(times), lambda cycle: f"time {times[cycle]}", gap_cycles)

    def _select_default_clock(self, sampled_keys: set[str]) -> str:
        """Returns "none" only if no wire could be a clock, since a wrong guess fails the check."""
        try:
            if name := next(filter(self.find_wire, _DEFAULT_CLOCK_NAMES), None):
                return name
        except InputError as error:
            raise InputError(f"{error}, and give it as --clock") from None
        excluded_keys = sampled_keys | {part.key for wire in self._wires for part in wire.parts}
        names = [w.name for w in self._wires if w.width == 1 and w.key not in excluded_keys]
        if names:
            raise InputError(
                f"{self.path} has no signal clk or clock: give --clock a signal, such as "
                f"{names[0]!a}; a sampling period, such as 10ns; or none, to sample every timestamp"
            )
        return "none"

    def _sample_at_timestamps(self, keys: set[str]) -> list[_Cycle]:
        """Skips the timestamps before the first value of any of `keys`."""
        cycles = list(self._read_values(keys))
        is_known = (any(value is not None for value in (v or {}).values()) for _, v in cycles)
        return cycles[next((index for index, known in enumerate(is_known) if known), len(cycles)) :]

    def _sample_periodically(self, keys: set[str], seconds: Fraction) -> list[_Cycle]:
        """Samples just before the end of each period. The first starts at the first timestamp."""
        period, timestamps = seconds / self._time_unit, list(self._read_values(keys))
        if period < 1:
            raise InputError(f"the period in --clock is shorter than the time unit of {self.path}")
        cycles: list[_Cycle] = []
        if not timestamps:
            return cycles
        start, end = timestamps[0][0], timestamps[-1][0]
        if (end - start) / period > _MAX_PERIOD_COUNT:
            raise InputError(f"{self.path} spans over {_MAX_PERIOD_COUNT:,} periods of --clock")
        for (_, values), (next_time, _) in pairwise(timestamps):
            while (time := start + (len(cycles) + 1) * period) <= next_time:
                cycles.append((int(time), values))
        if not cycles or cycles[-1][1] != timestamps[-1][1]:  # the dump ends within a period
            cycles.append(timestamps[-1])
        return cycles

    def _sample_at_edges(self, keys: set[str], clock_key: str) -> list[_Cycle]:
        segments: list[list[_Cycle]] = [[]]  # separated by $dumpoff
        for (_, before), (time, after) in pairwise(self._read_values(keys | {clock_key})):
            if after is None:
                segments.append([])
            elif before and before[clock_key] == 0 and after[clock_key] == 1:
                segments[-1].append((time, before))
        return _fill_gaps([segment for segment in segments if segment])

    def _read_values(self, keys: set[str]) -> Iterator[_Cycle]:
        """Yields each timestamp, with the values of `keys` after its changes.

        It splits the text into words, which is many times faster than pyvcd's tokenizer.
        """
        values: dict[str, Sample] = dict.fromkeys(keys)
        time, is_dumping = None, True
        with self._open_stream() as stream:
            words = chain.from_iterable(map(str.split, io.TextIOWrapper(stream, "ascii")))
            for word in words:
                prefix, text = word[0], word[1:]
                if prefix in "bB":
                    if (key := next(words, "")) in keys:
                        values[key], time = _parse_value(text or "0"), time or 0
                elif prefix in _BIT_STATES:
                    if text in keys:
                        values[text], time = _parse_value(prefix), time or 0
                elif prefix == "#":
                    if text and (next_time := _parse_time(text)) != time:
                        if time is not None:
                            yield time, values.copy() if is_dumping else None
                        time = next_time
                elif prefix in "rRsS":
                    if next(words, "") in keys and prefix in "rR":
                        raise InputError(
                            f"{self.path}: a signal to compare is the real number {float(text):g} "
                            f"at time {time or 0}; dump the vector of bits that holds its code"
                        )
                elif word in ("$dumpoff", "$dumpon"):
                    is_dumping = word == "$dumpon"
                elif prefix != "$":
                    raise ValueError(f"{word} at time {time or 0} is not a value change")
                elif word not in ("$dumpvars", "$dumpall", "$end"):
                    while next(words, "$end") != "$end":  # skips a declaration or a comment
                        pass
        if time is not None:
            yield time, values if is_dumping else None

    def _read_tokens(self) -> Iterator[tuple[str, Any]]:
        from vcd.reader import tokenize

        with self._open_stream() as stream:
            yield from ((token.kind.name, token.data) for token in tokenize(stream))

    @contextmanager
    def _open_stream(self) -> Iterator[io.BufferedReader[_AsciiStream]]:
        from vcd.reader import VCDParseError

        try:
            with self.path.open("rb") as file:
                yield io.BufferedReader(_AsciiStream(file))
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None
        except (VCDParseError, ValueError) as error:
            raise InputError(f"{self.path} is not valid VCD: {str(error)[:200]!a}") from None


class _AsciiStream(io.RawIOBase):
    """Percent-encodes the non-ASCII bytes of dates, comments and names, which pyvcd rejects."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            file.seek(0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = quote_from_bytes(self._file.read(len(buffer) // 3), bytes(range(128))).encode()
        buffer[: len(chunk)] = chunk
        return len(chunk)


def _convert_to_seconds(magnitude: int | str, unit: str) -> Fraction:
    return Fraction(magnitude) / Fraction(10) ** _UNIT_EXPONENTS[unit]


def _parse_time(text: str) -> int:
    """Accepts a fraction of zeros, as Migen writes."""
    if not (match := _TIME_PATTERN.fullmatch(text)):
        raise ValueError(f"#{text} is not an integer time")
    return int(match[1])


def _parse_value(text: str) -> Sample:
    if not text.strip("01"):
        return int(text, 2)
    if text.strip(_BIT_STATES):
        raise ValueError(f"b{text} is not a vector of bits")
    bits = text.translate(_WEAK_LEVELS)
    return int(bits, 2) if bits.isdigit() else None


def _join_split_buses(declarations: list[tuple[Wire, Any]]) -> list[Wire]:
    """Returns the declared wires, and a bus for each name that is declared by bits or slices.

    Args:
        declarations: Each wire without its subscript, and that subscript: None, an index or a
            (left, right) range. The lowest index of a bus is its least significant bit.
    """
    wires, parts_by_name = [], dict[str, dict[int, Wire]]()
    for wire, subscript in declarations:
        if subscript is None:
            wires.append(wire)
        elif isinstance(subscript, int):
            wires.append(Wire(f"{wire.name}[{subscript}]", wire.key, wire.width))
            if wire.width == 1:  # a wider one is a word of an array
                parts_by_name.setdefault(wire.name, {})[subscript] = wires[-1]
        else:
            parts_by_name.setdefault(wire.name, {})[min(subscript)] = wire
    declared_names = {wire.name for wire in wires}
    for name, parts_by_index in parts_by_name.items():
        items = sorted(parts_by_index.items())
        parts = [part for _, part in items]
        is_contiguous = all(j - i == part.width for (i, part), (j, _) in pairwise(items))
        if is_contiguous and name not in declared_names and len(parts) > 1:
            wires.append(Wire.join_parts(name, parts))
        else:
            wires += [part for part in parts if part.name == name]
    return wires


def _fill_gaps(segments: list[list[_Cycle]]) -> list[_Cycle]:
    """Inserts the cycles that were not dumped, assuming that the clock keeps its period."""
    intervals = (b[0] - a[0] for segment in segments for a, b in pairwise(segment))
    period, cycles = next(intervals, 0), list[_Cycle]()
    for segment in segments:
        if cycles:
            start = cycles[-1][0]
            cycle_count = round((segment[0][0] - start) / period) - 1 if period else 1
            cycle_count = min(cycle_count, _MAX_GAP_CYCLES // len(segments))
            cycles += [(start + (index + 1) * period, None) for index in range(cycle_count)]
        cycles += segment
    return cycles
