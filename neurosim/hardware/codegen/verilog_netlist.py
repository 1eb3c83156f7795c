"""Formats a scheduled netlist as Verilog-2005: a wire per node, and registers between stages."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from neurosim.hardware.ir.expressions import Buffer
from neurosim.hardware.pipeline.netlist import Netlist, Node, Register, count_trailing_zeros
from neurosim.hardware.pipeline.scheduling import Schedule


class PortWidths(NamedTuple):
    inputs: dict[str, int]  # of each port that the netlist may read
    outputs: dict[str, int]  # of one word of each result
    parameter: int


class NetlistFormatter:
    """The declarations and statements that templates/verilog/netlist.v.j2 renders.

    Attributes:
        declarations: The lines that declare each stage's pipeline registers and wires.
        transfers: The statements that load the pipeline registers.
        updates: The statements that reset and update each register, by the update's condition.
        outputs: The words of each result in the last stage.
        parameter_words: The weights and biases that learn.
        tables: The lookup tables.
        unread_bits: The bits that nothing reads, such as those that rounding discards.
    """

    def __init__(self, netlist: Netlist, schedule: Schedule, widths: PortWidths) -> None:
        self.schedule = schedule
        self.declarations: dict[int, deque[str]] = defaultdict(deque)
        self.transfers: list[str] = []
        self.updates: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self.tables: dict[Buffer, None] = {}
        self._names: dict[tuple[Node, int], str] = {}  # of a node's copy in a stage
        self._unread_masks = {name: 2**width - 1 for name, width in widths.inputs.items()}
        for register in netlist.registers:
            self._unread_masks[register.name] = 2**register.value.width - 1
        for index, (node, stage) in enumerate(
            sorted(schedule.node_stages.items(), key=itemgetter(1))
        ):
            if node.args:
                value = self._format_operation(node, stage)
                name = self._add_signal(node, stage, f"{node.name}_{node.op}{index}")
                self.declarations[stage].append(f"wire [{node.width - 1}:0] {name} = {value};")
            else:
                self._names[node, stage] = node.name
        for register in netlist.registers:
            self._add_update(register)
        self.outputs = {
            name: [
                self._format_bits(node, schedule.stage_count - 1, widths.outputs[name])
                for node in nodes
            ]
            for name, nodes in netlist.outputs.items()
        }
        self.parameter_words = [
            self._select_bits(register.name, register.value, widths.parameter, 0)
            for register in netlist.parameters
        ]
        self.unread_bits = [
            text for name, mask in self._unread_masks.items() for text in _iter_ranges(name, mask)
        ]

    def _add_update(self, register: Register) -> None:
        stage, width = self.schedule.group_stages[register.group], register.value.width
        conditions = ["advance", f"valid[{stage}]"]
        if register.condition:
            conditions.append(self._format_bits(register.condition, stage, 1))
        reset = f"{register.name} <= {_format_literal(register.initial_code, width)};"
        update = f"{register.name} <= {self._format_bits(register.next_value, stage, width)};"
        self.updates[" && ".join(conditions)].append((reset, update))

    def _add_signal(self, node: Node, stage: int, name: str) -> str:
        self._names[node, stage], self._unread_masks[name] = name, 2**node.width - 1
        return name

    def _get_name(self, node: Node, stage: int) -> str:
        """Returns the signal that holds `node` in `stage`, and adds the registers up to there."""
        first_stage = self.schedule.node_stages[node]
        if (node, stage) not in self._names:
            for later in range(first_stage + 1, stage + 1):
                if (node, later) not in self._names:
                    source = self._select_bits(self._names[node, later - 1], node, node.width, 0)
                    name = self._add_signal(
                        node, later, f"{self._names[node, first_stage]}_s{later}"
                    )
                    self.declarations[later].appendleft(f"reg  [{node.width - 1}:0] {name};")
                    self.transfers.append(f"{name} <= {source};")
        return self._names[node, stage]

    def _format_bits(self, node: Node, stage: int, width: int, start: int = 0) -> str:
        """Formats floor(node / 2**start) modulo 2**width. `start` can be negative."""
        if node.op == "constant" or start <= -width:
            return _format_literal((node.low << max(-start, 0)) >> max(start, 0), width)
        if start < 0:
            return _format_concatenation(
                self._format_bits(node, stage, width + start), f"{-start}'d0"
            )
        return self._select_bits(self._get_name(node, stage), node, width, start)

    def _select_bits(self, name: str, node: Node, width: int, start: int) -> str:
        count, parts = min(max(node.width - start, 0), width), []
        if padding := width - count:
            sign = self._select_bits(name, node, 1, node.width - 1) if node.signed else ""
            parts.append(f"{{{padding}{{{sign}}}}}" if sign else f"{padding}'d0")
        if count:
            self._unread_masks[name] &= ~((2**count - 1) << start)
            is_whole = count == node.width
            parts.append(name if is_whole else _format_range(name, start + count - 1, start))
        return _format_concatenation(*parts)

    def _format_operation(self, node: Node, stage: int) -> str:
        args, width = node.args, node.width

        def format_argument(index: int, bit_count: int = width, start: int = 0) -> str:
            return self._format_bits(args[index], stage, bit_count, start)

        match node.op:
            case "slice":
                return format_argument(0, width, node.detail)
            case "add" | "subtract":
                return self._format_adder(node, stage)
            case "multiply":
                return f"$signed({format_argument(0)}) * $signed({format_argument(1)})"
            case "xor" if args[1].low == args[1].high == 2**width - 1:
                return f"~{format_argument(0)}"
            case "xor":
                return f"{format_argument(0)} ^ {format_argument(1)}"
            case "clear_lsb":
                high_bits = [format_argument(0, width - 1, 1)] if width > 1 else []
                return _format_concatenation(
                    *high_bits, f"{format_argument(0, 1)} & ~{format_argument(1, 1)}"
                )
            case "select":
                return f"{format_argument(0, 1)} ? {format_argument(1)} : {format_argument(2)}"
            case "less":
                return self._format_comparison(args[0], stage, node.detail)
        assert node.op == "lookup"
        table: Buffer = node.detail
        self.tables[table] = None
        address = format_argument(0, (table.size - 1).bit_length())
        return f"{table.name}[{address}][{width - 1}:0]"

    def _format_adder(self, node: Node, stage: int) -> str:
        """The bits below the later operand's shift are only wires."""
        terms, wired_count = list(zip(node.args, node.detail, strict=True)), _count_wired_bits(node)
        parts, operator = [], " + " if node.op == "add" else " - "
        if width := node.width - wired_count:
            operands = [self._format_bits(arg, stage, width, wired_count - s) for arg, s in terms]
            # Yosys merges a chain of adders into full adders at two LUTs a bit. An extra bit
            # prevents that, and is optimized away afterwards.
            if any(
                arg.op == "add"
                and self.schedule.node_stages[arg] == stage
                and _count_wired_bits(arg) == wired_count - shift
                for arg, shift in terms
            ):
                name = f"{node.name}_padded{len(self._unread_masks)}"
                value = operator.join(
                    _format_concatenation(operand, "1'd0") for operand in operands
                )
                self.declarations[stage].append(f"wire [{width}:0] {name} = {value};")
                self._unread_masks[name] = 1
                parts.append(_format_range(name, width, 1))
            else:
                parts.append(operator.join(operands))
        if wired_count:
            arg, shift = terms[0] if node.op == "subtract" else min(terms, key=itemgetter(1))
            parts.append(self._format_bits(arg, stage, wired_count, -shift))
        return _format_concatenation(*parts)

    def _format_comparison(self, node: Node, stage: int, threshold: int) -> str:
        """A power of two needs only the high bits. Yosys would build a carry chain for it."""
        width, sign = node.width, ""
        if threshold.bit_count() > 1:
            operands = self._format_bits(node, stage, width), _format_literal(threshold, width)
            return " < ".join(f"$signed({text})" if node.signed else text for text in operands)
        if node.signed:
            sign = self._format_bits(node, stage, 1, width - 1)
        if threshold == 0:
            return sign
        start = count_trailing_zeros(threshold)
        high_bits = self._format_bits(node, stage, width - node.signed - start, start)
        if threshold < 0:
            return f"{sign} && ~&{high_bits}"
        return f"{sign} || ~|{high_bits}" if sign else f"~|{high_bits}"


def _count_wired_bits(adder: Node) -> int:
    shift: int = max(adder.detail) if adder.op == "add" else adder.detail[1]
    return min(shift, adder.width)


def _format_literal(code: int, width: int) -> str:
    return f"{width}'d{code % 2**width}"


def _format_range(name: str, high: int, low: int) -> str:
    return f"{name}[{high}:{low}]" if high > low else f"{name}[{low}]"


def _iter_ranges(name: str, mask: int) -> Iterator[str]:
    """Yields each run of the bits of `name` that are set in `mask`."""
    for run in re.finditer("1+", f"{mask:b}"[::-1]):
        yield _format_range(name, run.end() - 1, run.start())


def _format_concatenation(*parts: str) -> str:
    return parts[0] if len(parts) == 1 else f"{{{', '.join(parts)}}}"
