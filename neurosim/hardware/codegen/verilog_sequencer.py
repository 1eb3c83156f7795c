"""Formats a schedule's datapath: what each state reads, computes and writes, in each stage."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from neurosim.backends.formats import Format
from neurosim.hardware.codegen.c_expressions import format_draw_position
from neurosim.hardware.codegen.verilog_counters import (
    Counters,
    format_multiple,
    format_staged_name,
    format_sum,
    format_unsigned,
)
from neurosim.hardware.codegen.verilog_expressions import (
    FunctionArgument,
    VerilogFunction,
    count_factor_bits,
    format_literal,
    format_resize,
)
from neurosim.hardware.codegen.verilog_memories import (
    ReadPort,
    VerilogMemory,
    WeightPort,
    count_address_bits,
)
from neurosim.hardware.ir import expressions as ex
from neurosim.hardware.ir.expressions import Buffer, BufferAccess, Expr, RandomDraw
from neurosim.hardware.ir.lowering import get_common_format
from neurosim.hardware.ir.program import FIRST, INNER, NEURON, Assignment, Program
from neurosim.hardware.schedule.lanes import get_index
from neurosim.hardware.schedule.states import (
    FACTOR_STAGE,
    GROUP_COUNTERS,
    LANE_COUNTERS,
    Schedule,
    State,
)

_DATA_SIGNALS = {"sensor": "in_data", "target": "target_data"}  # by port buffer


@dataclass
class Multiplier:
    """One lane's multiplier, which is as wide as the products of the states that use the lane."""

    factor_bits: list[int]
    product_bits: int
    factors: dict[str, list[str]] = field(default_factory=dict)  # by state


class Sequencer:
    """The parts of the core that templates/verilog/layered.v.j2 renders.

    Attributes:
        actions: For each stage that writes, the statements of each state.
        generators: For each random number generator, its stream and position in each state.
        outputs: For each output port, its value in each state that sends.
        tree_sums: The registers after the adder trees.
        wires: The format and value of each result that goes to a bank chosen at run time.
    """

    def __init__(self, program: Program, lane_count: int) -> None:
        self.schedule = schedule = Schedule(program, lane_count)
        design, lanes = program.design, schedule.lanes
        self.counters, self.delay_lines = Counters(schedule.states), schedule.delay_lines
        self.memories = {
            buffer: VerilogMemory(buffer, lanes.get_banking(buffer), lanes.is_register(buffer))
            for buffer in program.buffers
            if buffer.kind != "port" and buffer not in lanes.tap_tables
        }
        learned = [self.memories[buffer] for buffer in program.parameter_buffers]
        self.weight_port = WeightPort(learned) if design.learns else None
        for memory in learned:
            memory.ports[0].is_used = True
        self.output_formats = {
            "out_data": get_common_format(design, design.outputs, "activation"),
            "out_potential": get_common_format(design, design.outputs, "potential"),
        }
        if program.class_index:
            self.output_formats = {"out_class": program.class_index.format}
        self.multipliers = _size_multipliers(schedule.states)
        self.functions: dict[str, VerilogFunction] = {}
        self.actions: dict[int, dict[str, list[str]]] = defaultdict(dict)
        self.generators: dict[int, dict[str, tuple[str, str]]] = defaultdict(dict)
        self.outputs: dict[str, dict[str, str]] = defaultdict(dict)
        self.tree_sums: list[Buffer] = []
        self.wires: dict[str, tuple[Format, str]] = {}
        self._ports: dict[tuple[State, Buffer], dict[tuple[int, str], ReadPort]] = defaultdict(dict)
        for state in schedule.states:
            if state.assignment:
                self._add_assignment(state, state.assignment)
            elif state.advances_step:
                self._add_advance(state)
            else:
                self._add_outputs(state)

    @property
    def transitions(self) -> dict[str, list[str]]:
        """The statements that select the next state and count the loops, by state."""
        schedule, first = self.schedule, self.schedule.inference[0]
        successors = {a: b.name for a, b in pairwise([*schedule.states, first])}
        if schedule.program.design.learns:
            last = schedule.inference[-1]
            successors[last] = f"learning ? {successors[last]} : {first.name}"
        return {s.name: self.counters.format_transition(s, name) for s, name in successors.items()}

    @property
    def last_output_condition(self) -> str:
        state = self.schedule.inference[-1]
        return " && ".join(
            [f"state == {state.name}", *map(self.counters.format_end, state.repeats)]
        )

    def _add_advance(self, state: State) -> None:
        """Advances the delay lines and the random streams' step counter."""
        statements = [
            f"{buffer.name}_head <= {buffer.name}_head - "
            f"{self.memories[buffer].address_bits}'d{buffer.words_per_tick};"
            for buffer in self.delay_lines
        ]
        if self.schedule.program.stream_keys:
            statements.append("step <= step + 32'd1;")
        self.actions[self.schedule.execute_stage][state.name] = statements

    def _add_outputs(self, state: State) -> None:
        for port, access in state.outputs.items():
            if state.handshake:
                code, bits = self._format_read(state, access, 0, 0), self.output_formats[port].width
                self.outputs[port][state.name] = format_resize(code, access.buffer.format, bits)
            else:
                self._assign_port(state, access, 0, 0)

    def _add_assignment(self, state: State, item: Assignment) -> None:
        stage, value, buffer = self.schedule.execute_stage, state.value, item.result.buffer
        assert value
        self._assign_port(state, item.result, stage - 1, 0)  # first, to get the port that writes
        if product := value.shared_product:
            for unit, multiplier in enumerate(self.multipliers[: state.unit_count]):
                multiplier.factors[state.name] = [
                    self._format_factor(state, f"{item.name}_factor{index}", factor, bits, unit)
                    for index, (factor, bits) in enumerate(
                        zip(product.args, multiplier.factor_bits, strict=True)
                    )
                ]
        if state.uses_adder_tree:
            total = ex.add_signed(
                ex.read_buffer(item.result), self._add_tree(state, item), item.sign
            )
            function = VerilogFunction(item.name, item.comment, buffer.format, total)
            stage, unit_count = stage + 1, 1
        else:
            function = VerilogFunction(item.name, item.comment, buffer.format, value, product)
            unit_count = state.unit_count
        values = [self._format_call(state, function, stage, unit) for unit in range(unit_count)]
        self.actions[stage][state.name] = self._format_writes(state, item, values, stage)

    def _add_tree(self, state: State, item: Assignment) -> Expr:
        """Adds the terms of all lanes into a register, and returns a read of it."""
        term, loop, stage = item.term, state.loops[INNER], self.schedule.execute_stage
        assert term
        low, high = min(term.low, 0) * loop.unit_count, max(term.high, 0) * loop.unit_count
        bits = min(ex.count_signed_bits(low, high), item.result.buffer.format.width)
        format = Format(True, bits, term.fraction_bits)
        register = Buffer(f"{item.name}_tree", "tree", "register", format, low, high)
        self.tree_sums.append(register)
        comment = "one lane's input to the adder tree"
        function = VerilogFunction(f"{item.name}_term", comment, format, term, term.shared_product)
        terms = [self._format_call(state, function, stage, u) for u in range(loop.unit_count)]
        for unit in range(loop.last_group_size, loop.unit_count):
            is_last = self.counters.format_equality(
                GROUP_COUNTERS[INNER], loop.group_count - 1, stage
            )
            terms[unit] = f"({is_last} ? {format_literal(0, bits)} : {terms[unit]})"
        self.actions[stage][state.name] = [
            f"{register.name} <=\n    " + " +\n    ".join(terms) + ";"
        ]
        return ex.read_buffer(BufferAccess(register))

    def _format_writes(
        self, state: State, item: Assignment, values: list[str], stage: int
    ) -> list[str]:
        """Formats the statements that write each unit's value to the bank that it serves."""
        memory = self.memories[item.result.buffer]
        counter = get_index(item.result)[memory.banking.dimension]
        if not memory.bank_bits or state.loops[counter].group_cycles == 1:
            return [memory.format_write(0, values)]
        loop_reads = {resource for member in state.lane_loop for resource, _ in member.reads}
        memory.reads_during_writes |= memory.buffer in loop_reads
        names = [f"{item.name}_value{unit}" for unit in range(len(values))]
        self.wires |= {n: (memory.buffer.format, v) for n, v in zip(names, values, strict=True)}
        return [
            f"if ({self.counters.format_equality(LANE_COUNTERS[counter], cycle, stage)}) "
            + memory.format_write(cycle * len(names), names)
            for cycle in range(state.loops[counter].group_cycles)
        ]

    def _format_factor(self, state: State, name: str, value: Expr, bits: int, unit: int) -> str:
        if value.op == "read":
            code = self._format_read(state, value.detail, FACTOR_STAGE, unit)
            return format_resize(code, value.detail.buffer.format, bits)
        name, format = f"{name}_s{bits}", Format(True, bits, 0)
        function = VerilogFunction(name, "an operand of a lane's multiplier", format, value)
        return self._format_call(state, function, FACTOR_STAGE, unit)

    def _format_call(self, state: State, function: VerilogFunction, stage: int, unit: int) -> str:
        """Defines `function`, and returns a call to it."""
        if not function.is_trivial:
            self.functions[function.name] = function
        arguments = [self._format_argument(state, a, stage, unit) for a in function.inputs]
        return function.format_call(arguments)

    def _format_argument(
        self, state: State, argument: FunctionArgument, stage: int, unit: int
    ) -> str:
        match argument:
            case RandomDraw():
                return self._format_noise(state, argument, unit)
            case Expr():
                format = Format(True, self.multipliers[unit].product_bits, 0)
                bits = sum(map(count_factor_bits, argument.args))
                return format_resize(f"product{unit}", format, bits)
            case BufferAccess():
                return self._format_read(state, argument, stage, unit)

    def _format_noise(self, state: State, draw: RandomDraw, unit: int) -> str:
        assert state.assignment
        draws, stage = state.assignment.random_draws, self.schedule.execute_stage - 1
        neuron, inner = (
            f"({self.counters.format_index(state, counter, stage, unit, 32) or "32'd0"})"
            for counter in (NEURON, INNER)
        )
        generator = list(draws).index(draw) * state.unit_count + unit
        position = format_draw_position(draw, "32'd{}", (neuron, inner))
        self.generators[generator][state.name] = draw.identifier, position
        return f"random{generator}[31:{32 - draws[draw]}]"

    def _format_read(self, state: State, access: BufferAccess, stage: int, unit: int) -> str:
        """Formats the code that `unit` reads, for use in `stage`."""
        buffer = access.buffer
        if buffer.kind == "port":
            return self.counters.get_staged_name(_DATA_SIGNALS[buffer.name], stage, buffer.format)
        if buffer in self.tree_sums:
            return buffer.name
        memory, port = self.memories[buffer], self._assign_port(state, access, stage - 1, unit)
        counter = get_index(access)[memory.banking.dimension] if memory.bank_bits else FIRST
        bank = self.counters.format_lane(state, counter, stage, unit, memory.bank_bits)
        return memory.format_read(port, bank)

    def _assign_port(self, state: State, access: BufferAccess, stage: int, unit: int) -> ReadPort:
        """Returns the port that addresses `access` in `stage`. Equal addresses share one."""
        memory, stage = self.memories[access.buffer], max(stage, 0)
        if memory.is_register:
            return memory.ports[0]
        address = self._format_address(state, access, stage, unit) or f"{memory.address_bits}'d0"
        ports = self._ports[state, access.buffer]
        if (stage, address) not in ports:
            port = ports[stage, address] = memory.get_port(len(ports))
            port.addresses[address].append(f"{format_staged_name('state', stage)} == {state.name}")
        return ports[stage, address]

    def _format_address(self, state: State, access: BufferAccess, stage: int, unit: int) -> str:
        buffer, index, counters = access.buffer, access.indirect_index, self.counters
        memory = self.memories[buffer]
        banking, bits, address = memory.banking, memory.address_bits, ""
        if index and index.buffer in self.memories:
            code = self._format_read(state, index, stage, unit)
            address = format_resize(code, index.buffer.format, bits)
        elif index:
            tap_bits = count_address_bits(index.buffer.size)
            tap = counters.format_index(state, index.index[0], stage, unit, tap_bits)
            address = f"{index.buffer.name}[{tap or 0}]"
        for dimension, counter in enumerate(access.index):
            if memory.bank_bits and dimension == banking.dimension:
                term = counters.format_group(state, counter, stage, bits)
            else:
                term = counters.format_index(state, counter, stage, unit, bits)
            address = format_sum(
                format_multiple(address, banking.word_shape[dimension], bits), term
            )
        head = f"{buffer.name}_head" if buffer.words_per_tick else ""
        return format_sum(head, address, format_unsigned(access.base, bits))


def _size_multipliers(states: list[State]) -> list[Multiplier]:
    widths: dict[int, list[list[int]]] = defaultdict(list)  # of each lane's pairs of factors
    for state in states:
        if product := state.value and state.value.shared_product:
            for unit in range(state.unit_count):
                widths[unit].append([count_factor_bits(factor) for factor in product.args])
    return [
        Multiplier([max(bits) for bits in zip(*pairs, strict=True)], max(map(sum, pairs)))
        for pairs in widths.values()
    ]
