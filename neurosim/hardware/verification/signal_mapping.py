"""Maps the wires of a trace to the signals of a design, and aligns their samples with steps."""

import re
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from types import EllipsisType

from neurosim.common.errors import InputError, suggest_name
from neurosim.common.text import format_count
from neurosim.hardware.vectors.golden import Probe
from neurosim.hardware.verification.traces import HardwareTrace, Sample, Wire

STIMULUS_ROLES = ("sensor", "input", "target")  # the inputs of a step; other roles are results

type Observation = Sample | EllipsisType  # `...` is a value that a gap in the dump hides


@dataclass(frozen=True)
class SignalMapping:
    """Word `index` of a probe, and the wire that carries it."""

    probe: Probe
    index: int
    wire: Wire
    latency: int | None  # None uses the latency in `TraceTiming`
    is_packed: bool = False  # the wire is a bus with all words of the probe

    def decode_samples(self, samples: Sequence[Sample]) -> list[Sample]:
        """Returns codes. A signed format reads as two's complement, except on a one-bit wire."""
        word_format, wire_width = self.probe.format, self.wire.width
        if self.is_packed:
            samples = [None if bus is None else self._extract_word(bus) for bus in samples]
        elif wire_width:
            is_signed = word_format.signed and wire_width > 1
            word_format = replace(word_format, width=wire_width, signed=is_signed)
        max_code, modulus = word_format.max_code, 2**word_format.width
        return [
            sample - modulus if sample is not None and max_code < sample < modulus else sample
            for sample in samples
        ]

    def _extract_word(self, bus: int) -> int:
        """The last word keeps any bits above the bus width, so that they cause a mismatch."""
        width = self.probe.format.width
        shifted = bus >> self.index * width
        return shifted if self.index == self.probe.size - 1 else shifted & (1 << width) - 1


@dataclass(frozen=True)
class TraceTiming:
    clock: str | None
    valid: Sequence[str]  # all are high in the cycle that accepts a step's inputs
    output_valid: Sequence[str]  # all are high with a step's results; empty for a fixed latency
    latency: int


class SampledTrace:
    """The codes of the mapped wires at each clock cycle, and the cycles of each step."""

    def __init__(
        self, trace: HardwareTrace, mappings: Sequence[SignalMapping], timing: TraceTiming
    ) -> None:
        self.mappings, self.timing = mappings, timing
        valid = [trace.require_wire(name, "--valid") for name in timing.valid]
        output_valid = [trace.require_wire(name, "--output-valid") for name in timing.output_valid]
        wires = {*valid, *output_valid, *(mapping.wire for mapping in mappings)}
        self.samples = trace.sample_wires(wires, timing.clock)
        self._codes: dict[SignalMapping, list[Observation]] = {}
        for mapping in mappings:
            self._codes[mapping] = [*mapping.decode_samples(self.samples.values[mapping.wire])]
            for cycle in self.samples.gap_cycles:
                self._codes[mapping][cycle] = ...
        self.excluded_steps: Collection[int] = ()  # their inputs or prior state are hidden by a gap
        self.unknown_valid_message: str | None = None
        self.input_cycles = self._find_high_cycles(valid)
        self.output_cycles = (
            self._find_high_cycles(output_valid) if output_valid else self.input_cycles
        )

    def get_cycles(self, mapping: SignalMapping, latency: int | None = None) -> list[int]:
        """Returns the cycle of the mapped word in each step, up to the end of the trace.

        `latency` overrides that of `timing`, but not the mapping's own.
        """
        is_stimulus = mapping.probe.role in STIMULUS_ROLES
        default_delay = 0 if is_stimulus else self.timing.latency if latency is None else latency
        delay = default_delay if mapping.latency is None else mapping.latency
        cycles = self.input_cycles if is_stimulus else self.output_cycles
        if cycles and cycles[0] + delay < 0:
            return []
        cycles = cycles[: bisect_left(cycles, self.samples.cycle_count - delay)]
        return [cycle + delay for cycle in cycles] if delay else cycles

    def get_codes(self, mapping: SignalMapping, latency: int | None = None) -> list[Observation]:
        codes = [*map(self._codes[mapping].__getitem__, self.get_cycles(mapping, latency))]
        for step in self.excluded_steps:
            if step < len(codes):
                codes[step] = ...
        return codes

    def follows_gap(self, mapping: SignalMapping, step: int) -> bool:
        gap_start = min(self.samples.gap_cycles, default=self.samples.cycle_count)
        return self.get_cycles(mapping)[step] > gap_start

    def get_location(self, mapping: SignalMapping, step: int) -> str:
        return self.samples.get_location(self.get_cycles(mapping)[step])

    def _find_high_cycles(self, wires: list[Wire]) -> list[int]:
        """Also reports X or Z after the first high cycle. Before it, reset may be pending."""
        cycles: list[int] = []
        for cycle in range(self.samples.cycle_count):
            levels = [self.samples.values[wire][cycle] for wire in wires]
            if all(levels):
                cycles.append(cycle)
            elif cycle in self.samples.gap_cycles:
                continue
            elif cycles and 0 not in levels and not self.unknown_valid_message:
                name, location = wires[levels.index(None)].name, self.samples.get_location(cycle)
                self.unknown_valid_message = f"{name!a} is X or Z at {location}"
        return cycles


def parse_signal_map(signal_map: Mapping[str, str] | Sequence[str] | str) -> list[tuple[str, str]]:
    """Returns (signal name, wire name) pairs from a mapping, or from `OURS=YOURS` strings."""
    if isinstance(signal_map, Mapping):
        return list(signal_map.items())
    pairs = []
    for item in [signal_map] if isinstance(signal_map, str) else signal_map:
        signal_name, _, wire_name = map(str.strip, item.rpartition("="))
        if not signal_name or not wire_name:
            raise InputError(f"--map {item!a} should be OURS=YOURS, as in y.output=dout")
        pairs.append((signal_name, wire_name))
    return pairs


def map_signals(
    trace: HardwareTrace, probes: Sequence[Probe], pairs: list[tuple[str, str]]
) -> list[SignalMapping]:
    """Applies `pairs`, then maps each remaining probe to unused wires that have its name."""
    mappings: dict[tuple[Probe, int], SignalMapping] = {}
    for signal_name, wire_spec in pairs:
        for mapping in _resolve_pair(trace, probes, signal_name, wire_spec):
            if mappings.setdefault((mapping.probe, mapping.index), mapping) != mapping:
                element_name = mapping.probe.get_element_name(mapping.index)
                raise InputError(f"--map gives {element_name} two signals; check one at a time")
    mapped_probes = {probe for probe, _ in mappings}
    used_keys = {mapping.wire.key for mapping in mappings.values()}
    for probe in probes:
        if probe not in mapped_probes:
            for mapping in _find_words(trace, probe, probe.name, None):
                if mapping.wire.key not in used_keys:
                    mappings[probe, mapping.index] = mapping
    for mapping in mappings.values():
        _reject_single_bit(trace, mapping)
    return sorted(
        mappings.values(), key=lambda mapping: (probes.index(mapping.probe), mapping.index)
    )


def _reject_single_bit(trace: HardwareTrace, mapping: SignalMapping) -> None:
    """One bit can hold a logic level. As the LSB of a number, it could pass for a wrong design."""
    probe, wire = mapping.probe, mapping.wire
    bus_name = re.sub(r"\[-?[0-9]+\]$", "", wire.name)
    bus = _find_bus(trace, probe, bus_name) if bus_name != wire.name else None
    is_bit_of_word = bus and bus.parts and bus.width == probe.size * probe.format.width
    if is_bit_of_word or (wire.width == 1 and probe.format.fraction_bits > 0):
        raise InputError(
            f"{wire.name!a} is one bit, but {probe.get_element_name(mapping.index)} is a word of "
            f"{probe.format}; map a whole bus, or use a format without fraction bits for a logic "
            "level"
        )


def _index_probes(probes: Sequence[Probe]) -> dict[str, Probe]:
    """Accepts the names in golden vectors, and those of `simulate`: x, y, y.potential."""
    names = {p.owner: p for p in probes if p.role in ("input", "output")}
    names |= {f"{p.owner}.{p.role}": p for p in probes if p.role not in ("sensor", "weights")}
    names |= {p.name.replace("_weights", ".weights"): p for p in probes if p.role == "weights"}
    return names | {probe.name: probe for probe in probes}


def _resolve_pair(
    trace: HardwareTrace, probes: Sequence[Probe], signal_name: str, wire_spec: str
) -> list[SignalMapping]:
    """`signal_name` is NAME or NAME[INDEX]. `wire_spec` is NAME or NAME@LATENCY."""
    match = re.fullmatch(r"(.+)@(-?[0-9]{1,9})", wire_spec)
    wire_name, latency = (match[1], int(match[2])) if match else (wire_spec, None)
    probes_by_name = _index_probes(probes)
    if signal_name in probes_by_name:
        return _require_all_words(trace, probes_by_name[signal_name], wire_name, latency)
    match = re.fullmatch(r"(.+)\[([0-9]{1,9})\]", signal_name)
    if not match or match[1] not in probes_by_name:
        hint = suggest_name(signal_name, (probe.name for probe in probes))
        raise InputError(f"--map names no signal {signal_name!a} of this run; {hint}")
    probe, index = probes_by_name[match[1]], int(match[2])
    if index >= probe.size:
        size = format_count(probe.size, "word")
        raise InputError(f"--map names {signal_name!a}, but {probe.name} has {size}")
    return [SignalMapping(probe, index, trace.require_wire(wire_name, "--map"), latency)]


def _require_all_words(
    trace: HardwareTrace, probe: Probe, name: str, latency: int | None
) -> list[SignalMapping]:
    """Rejects missing or extra words, so that a whole signal cannot pass on a part of it."""
    mappings = _find_words(trace, probe, name, latency)
    size, hint = format_count(probe.size, "word"), f"map one word, as in {probe.name}[0]="
    if not mappings:
        wire = trace.require_wire(name, "--map")
        raise InputError(
            f"{wire.name!a} is not the {size} of {probe.format.width} bits "
            f"that {probe.name} has; {hint}{name}"
        )
    hint += ascii(mappings[0].wire.name)
    if missing := set(range(probe.size)) - {mapping.index for mapping in mappings}:
        raise InputError(
            f"{trace.path} has no {_format_word_name(name, min(missing))!a} for "
            f"{probe.get_element_name(min(missing))}. Words count from 0; to compare only some, "
            f"or words that count from 1, {hint}"
        )
    extra_wire = trace.find_wire(_format_word_name(name, probe.size))
    if extra_wire and not mappings[0].wire.parts:
        raise InputError(
            f"{trace.path} has {extra_wire.name!a}, but {probe.name} has only {size}; "
            f"to ignore the others, {hint}"
        )
    return mappings


def _format_word_name(name: str, index: int) -> str:
    return name.replace("*", str(index)) if "*" in name else f"{name}[{index}]"


def _find_words(
    trace: HardwareTrace, probe: Probe, name: str, latency: int | None
) -> list[SignalMapping]:
    """Finds NAME[0], NAME[1], ..., or NAME with * as the index, or one bus with word 0 lowest."""
    indices, bus = range(probe.size), _find_bus(trace, probe, name)
    if bus and (bus.parts or not trace.find_wire(_format_word_name(name, 0))):
        if probe.size == 1:
            return [SignalMapping(probe, 0, bus, latency)]
        if bus.width in (None, probe.size * probe.format.width):
            return [SignalMapping(probe, index, bus, latency, is_packed=True) for index in indices]
    return [
        SignalMapping(probe, index, wire, latency)
        for index in indices
        if (wire := trace.find_wire(_format_word_name(name, index)))
    ]


def _find_bus(trace: HardwareTrace, probe: Probe, name: str) -> Wire | None:
    """Finds NAME, or joins numbered wires, such as D0, D1, ..., that are all bits of `probe`."""
    if bus := trace.find_wire(name):
        return bus
    bit_count = probe.size * probe.format.width
    if trace.find_wire(_format_word_name(name, bit_count)):
        return None
    bits: list[Wire] = []
    for index in reversed(range(bit_count)):
        bit = trace.find_wire(_format_word_name(name, index))
        if not bit or bit.width not in (1, None):
            return None
        bits.append(bit)
    return Wire.join_parts(name, bits[::-1])
