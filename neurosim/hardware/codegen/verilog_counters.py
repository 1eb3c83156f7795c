"""Formats a schedule's loop counters: their transitions, and their copies in later stages."""

from neurosim.backends.formats import Format
from neurosim.hardware.codegen.rendering import indent_block
from neurosim.hardware.codegen.verilog_expressions import format_resize
from neurosim.hardware.ir.program import FIRST
from neurosim.hardware.schedule.states import GROUP_COUNTERS, LANE_COUNTERS, Repeat, State


class Counters:
    """The counters that `states` use.

    Attributes:
        formats: The format of each counter.
        staged: For each signal that a later stage uses, its format and the last such stage.
    """

    def __init__(self, states: list[State]) -> None:
        repeats = sorted((r for state in states for r in state.repeats), key=lambda r: r.last)
        self.formats = {r.counter: Format(False, r.last.bit_length(), 0) for r in repeats}
        self.staged: dict[str, tuple[Format, int]] = {}

    def get_staged_name(self, name: str, stage: int, format: Format | None = None) -> str:
        """Returns the register that holds the signal `name` of the state that is in `stage`."""
        if stage > self.staged.get(name, (None, 0))[1]:
            self.staged[name] = format or self.formats[name], stage
        return format_staged_name(name, stage)

    def format_value(self, name: str, stage: int, bits: int) -> str:
        return format_resize(self.get_staged_name(name, stage), self.formats[name], bits)

    def format_literal(self, name: str, value: int) -> str:
        return f"{self.formats[name].width}'d{value}"

    def format_equality(self, name: str, value: int, stage: int = 0) -> str:
        return f"{self.get_staged_name(name, stage)} == {self.format_literal(name, value)}"

    def format_group(self, state: State, counter: str, stage: int, bits: int) -> str:
        """Formats the group of the loop `counter`, or "" if it is always 0."""
        if counter == FIRST or state.loops[counter].group_count == 1:
            return ""
        return self.format_value(GROUP_COUNTERS[counter], stage, bits)

    def format_lane(self, state: State, counter: str, stage: int, unit: int, bits: int) -> str:
        """Formats the lane that `unit` serves in the loop `counter`, or "" if it is always 0."""
        if counter == FIRST:
            return ""
        loop = state.loops[counter]
        offset = format_unsigned(unit % loop.unit_count, bits)
        if loop.group_cycles == 1:
            return offset
        cycle = self.format_value(LANE_COUNTERS[counter], stage, bits)
        return format_sum(format_multiple(cycle, loop.unit_count, bits), offset)

    def format_index(self, state: State, counter: str, stage: int, unit: int, bits: int) -> str:
        """Formats the iteration that `unit` runs of the loop `counter`, or "" if it is always 0."""
        group = self.format_group(state, counter, stage, bits)
        start = group and format_multiple(group, state.loops[counter].lane_count, bits)
        return format_sum(start, self.format_lane(state, counter, stage, unit, bits))

    def format_end(self, repeat: Repeat) -> str:
        """Formats the condition that `repeat` is in its last iteration."""
        early_end = " && ".join(self.format_equality(*pair) for pair in repeat.early_end)
        condition = self.format_equality(repeat.counter, repeat.last)
        return f"({condition} || {early_end})" if early_end else condition

    def format_transition(self, state: State, successor: str) -> list[str]:
        lines = [f"state <= {successor};"]
        for repeat in reversed(state.repeats):
            name = repeat.counter
            wrap = [f"{name} <= {self.format_literal(name, 0)};", *lines]
            lines = indent_block(f"if ({self.format_end(repeat)}) begin", wrap, "end else begin")
            lines.append(f"    {name} <= {name} + {self.format_literal(name, 1)};")
            lines += [f"    state <= {repeat.target.name};"] * (repeat.target is not state)
            lines.append("end")
        return lines


def format_staged_name(name: str, stage: int) -> str:
    return f"{name}_{stage}" if stage else name


# In these unsigned expressions of `bits` bits, "" represents 0.


def format_unsigned(value: int, bits: int) -> str:
    return f"{bits}'d{value % 2**bits}" if value else ""


def format_sum(*terms: str) -> str:
    return " + ".join(filter(None, terms))


def format_multiple(term: str, factor: int, bits: int) -> str:
    if not term or factor == 1:
        return term
    return f"{f'({term})' if '+' in term else term} * {format_unsigned(factor, bits)}"
