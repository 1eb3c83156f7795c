"""Orders a program's assignments as the states of a pipelined state machine.

Each cycle, the current state enters stage 0, and it then advances one stage per cycle:

    one lane:       0 address, 1 multiply and execute
    several lanes:  0 address, 1 factors, 2 multiply, 3 execute, 4 accumulate an adder tree's sum

A product's operands are addressed in stage 0, and all others in the stage before execution. Only
stage 0 stalls, so the wait states that resolve hazards are known in advance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from neurosim.hardware.ir.expressions import Buffer, BufferAccess, Expr
from neurosim.hardware.ir.program import INNER, NEURON, Assignment, Program
from neurosim.hardware.schedule.lanes import (
    LaneAllocation,
    Loop,
    find_serial_range,
    is_scalar,
    uses_adder_tree,
)

FACTOR_STAGE = 1
_MAX_STAGE = 4
GROUP_COUNTERS = {NEURON: "neuron_group", INNER: "inner_group"}
LANE_COUNTERS = {NEURON: "neuron_lane", INNER: "inner_lane"}
_VALID_SIGNALS = {"sensor": "in_valid", "target": "target_valid"}  # by port buffer
_STEP = "step"  # the resource for the delay lines' heads and the random streams' step counter

type Resource = Buffer | str


class Repeat(NamedTuple):
    """Counts `counter` up to `last` and jumps to `target`. It then wraps to 0 and falls through."""

    counter: str
    last: int
    target: State
    early_end: tuple[tuple[str, int], ...] = ()  # counter values that end a partial group


@dataclass(eq=False)
class State:
    """One state. It runs `assignment`, or sends `outputs`, or clears or advances delay lines."""

    name: str
    loops: dict[str, Loop]
    assignment: Assignment | None = None
    outputs: dict[str, BufferAccess] = field(default_factory=dict)  # by port
    advances_step: bool = False
    handshake: str = ""  # the state stalls until this signal is high
    reads: set[tuple[Resource, int]] = field(default_factory=set)  # each with its stage
    writes: set[tuple[Resource, int]] = field(default_factory=set)
    addresses: set[tuple[Resource, int]] = field(default_factory=set)  # the memories addressed
    repeats: list[Repeat] = field(default_factory=list)  # innermost first
    lane_loop: Sequence[State] = ()  # the states that repeat together for each neuron of a group

    @property
    def unit_count(self) -> int:
        return max(loop.unit_count for loop in self.loops.values())

    @property
    def cycle_count(self) -> int:
        """The cycles per row."""
        return self.loops[NEURON].cycle_count * self.loops[INNER].cycle_count

    @property
    def uses_adder_tree(self) -> bool:
        return self.assignment is not None and uses_adder_tree(self.assignment, self.loops)

    @property
    def value(self) -> Expr | None:
        """The expression that each unit computes in the execute stage."""
        if self.assignment is None:
            return None
        return self.assignment.term if self.uses_adder_tree else self.assignment.value


class Schedule:
    """The states of `program` on `lane_count` lanes.

    Attributes:
        reset: The states that run once after a reset.
        inference: The states of a row, up to its last output.
        learning: The states that follow those if the row is learned.
    """

    def __init__(self, program: Program, lane_count: int) -> None:
        self.program, self.lanes = program, LaneAllocation(program, lane_count)
        self.execute_stage = 1 if self.lanes.lane_count == 1 else 3
        self.delay_lines = [buffer for buffer in program.buffers if buffer.words_per_tick]
        self.states: list[State] = []
        for buffer in self.delay_lines:
            self._add_clear_state(buffer)
        row_start = len(self.states)
        if self.delay_lines or program.stream_keys:
            state = State("ADVANCE_STEP", self.lanes.make_loops(1), advances_step=True)
            state.writes.add((_STEP, self.execute_stage))
            self._add_pass([state])
        self._add_passes(learning=False)
        for layer in program.design.outputs:
            if program.class_index:
                buffers = {"out_class": program.class_index}
            else:
                roles = {"out_data": "output", "out_potential": "potential"}
                buffers = {port: program.get_signal(layer, role) for port, role in roles.items()}
            self._add_output_states(
                layer.identifier, buffers, 1 if program.class_index else layer.size
            )
        row_end = len(self.states)
        self._add_passes(learning=True)
        self.reset, self.learning = self.states[:row_start], self.states[row_end:]
        self.inference = self.states[row_start:row_end]
        wait_count = max(
            _count_waits(history, self.inference)
            for history in (self.inference, self.inference + self.learning)
        )
        self.inference[:0] = self._make_waits("ROW_WAIT", wait_count, self.lanes.make_loops(1))
        self.states = self.reset + self.inference + self.learning

    @property
    def clocks(self) -> dict[str, int]:
        """The cycles between rows, without stalls."""
        clocks = {"inference": _count_cycles(self.inference)}
        if self.program.design.learns:
            clocks["learning"] = _count_cycles(self.inference + self.learning)
        return clocks

    @property
    def latency(self) -> int:
        """The cycles from a row's first reading to its last output, without stalls."""
        start = [state.handshake for state in self.inference].index("in_valid")
        return _count_cycles(self.inference[start:]) - 1

    def _add_clear_state(self, buffer: Buffer) -> None:
        zero = Expr("constant", (), 0, 0, buffer.format.fraction_bits, "")
        item = Assignment(f"{buffer.name}_clear", "", BufferAccess(buffer, (NEURON,)), zero)
        loops = self.lanes.make_loops(self.lanes.get_banking(buffer).depth)
        self._add_pass([self._make_state(item, loops)])

    def _add_passes(self, *, learning: bool) -> None:
        for layer_pass in self.program.learning if learning else self.program.forward:
            states = [self._make_state(i, self.lanes.get_loops(i)) for i in layer_pass.assignments]
            self._add_pass(states, find_serial_range(layer_pass))

    def _add_output_states(self, owner: str, buffers: dict[str, Buffer], size: int) -> None:
        """The second state holds the first one's addresses, while it sends their read data."""
        outputs = {port: BufferAccess(buffer, (NEURON,)) for port, buffer in buffers.items()}
        name, loops = owner.upper(), self.lanes.make_loops(size)
        states = [State(f"{name}_SEND_OUTPUT", loops, outputs=outputs, handshake="out_ready")]
        if not all(map(self.lanes.is_register, buffers.values())):
            read_loops = loops
            if all(map(self.lanes.is_banked, buffers.values())):
                read_loops = _get_group_loops(loops)
            states.insert(0, State(f"{name}_READ_OUTPUT", read_loops, outputs=outputs))
        for state in states:
            for access in outputs.values():
                self._record_access(state, access, 0)
        self._add_pass(states, slice(0, 2 * (states[0].loops is loops)))

    def _make_state(self, item: Assignment, loops: dict[str, Loop]) -> State:
        state, stage = State(item.name.upper(), loops, item), self.execute_stage
        assert state.value
        product = state.value.shared_product
        for access in _iter_reads(state.value, product):
            self._record_access(state, access, stage)
        for factor in product.args if product else ():
            for access in _iter_reads(factor):
                self._record_access(state, access, FACTOR_STAGE)
        if item.random_draws:
            state.reads.add((_STEP, stage - 1))
        self._record_address(state, item.result, stage - 1)
        state.writes.add((item.result.buffer, stage + state.uses_adder_tree))
        return state

    def _record_access(self, state: State, access: BufferAccess, stage: int) -> None:
        """Records a read whose data is used in `stage`."""
        buffer = access.buffer
        if buffer.kind == "port":
            state.handshake = _VALID_SIGNALS[buffer.name]
        elif self.lanes.is_register(buffer):
            state.reads.add((buffer, stage))
        else:
            state.reads.add((buffer, max(stage - 1, 0)))
            self._record_address(state, access, max(stage - 1, 0))

    def _record_address(self, state: State, access: BufferAccess, stage: int) -> None:
        if not self.lanes.is_register(access.buffer):
            state.addresses.add((access.buffer, stage))
        if access.buffer.words_per_tick:
            state.reads.add((_STEP, stage))
        if access.indirect_index:
            state.reads.add((access.indirect_index.buffer, stage))

    def _add_pass(self, states: list[State], serial_range: slice = slice(0, 0)) -> None:
        """Appends a loop over groups. Within a group, each state finishes before the next starts.

        The states in `serial_range` instead run together, for one neuron after another.
        """
        serial, group_loops = states[serial_range], _get_group_loops(states[0].loops)
        lane_loops = [serial if s in serial else [s] for s in states if s not in serial[1:]]
        for state in states:
            state.repeats = _repeat_lanes(INNER, state) + _repeat_groups(INNER, state)
        # A wait for an earlier pass runs once, before the loop, instead of in every group.
        waiting = states if group_loops[NEURON].group_count > 1 else states[:1]
        self._add_waits(f"{states[0].name}_ENTRY_WAIT", waiting, self.lanes.make_loops(1))
        for members in lane_loops:
            for state in members:
                loops = group_loops if state is members[0] else state.loops
                self._add_waits(f"{state.name}_WAIT", [state], loops)
                self.states.append(state)
            self._close_loop(members[0], _repeat_lanes(NEURON, members[0]), members[0].loops)
            for state in members:
                state.lane_loop = members
        self._close_loop(states[0], _repeat_groups(NEURON, states[0]), group_loops)

    def _add_waits(self, name: str, following: list[State], loops: dict[str, Loop]) -> None:
        self.states += self._make_waits(name, _count_waits(self.states, following), loops)

    def _close_loop(self, first: State, repeats: list[Repeat], loops: dict[str, Loop]) -> None:
        """Adds the jump back to `first`, after any waits that the next iteration needs."""
        if repeats:
            body = self.states[self.states.index(first) :]
            wait_count = _count_waits(body, body, is_next_neuron=True) if len(body) > 1 else 0
            name = f"{first.name}_{repeats[0].counter.upper()}_WAIT"
            self.states += self._make_waits(name, wait_count, loops)
            self.states[-1].repeats += repeats

    @staticmethod
    def _make_waits(name: str, cycle_count: int, loops: dict[str, Loop]) -> list[State]:
        """Returns a state of `cycle_count` cycles in each neuron iteration of `loops`, or none."""
        state = State(name, loops | {INNER: Loop(cycle_count, 1)})
        state.repeats = _repeat_groups(INNER, state)
        return [state] if cycle_count else []


def _get_group_loops(loops: dict[str, Loop]) -> dict[str, Loop]:
    """Returns loops that take one cycle for each group of neurons."""
    size, lane_count = loops[NEURON].size, loops[NEURON].lane_count
    return {NEURON: Loop(size, lane_count, lane_count), INNER: Loop(1, 1)}


def _repeat_groups(counter: str, target: State) -> list[Repeat]:
    last = target.loops[counter].group_count - 1
    return [Repeat(GROUP_COUNTERS[counter], last, target)] if last > 0 else []


def _repeat_lanes(counter: str, target: State) -> list[Repeat]:
    loop, name = target.loops[counter], LANE_COUNTERS[counter]
    if loop.group_cycles == 1:
        return []
    end = (GROUP_COUNTERS[counter], loop.group_count - 1), (name, loop.last_group_cycles - 1)
    is_partial = loop.last_group_cycles < loop.group_cycles
    return [Repeat(name, loop.group_cycles - 1, target, end if is_partial else ())]


def _count_cycles(states: list[State]) -> int:
    return sum(state.cycle_count for state in states)


def _count_waits(history: list[State], states: list[State], *, is_next_neuron: bool = False) -> int:
    """Returns the idle cycles needed between the last of `history` and the first of `states`.

    With `is_next_neuron`, the two sides share no data but scalars.
    """
    wait_count = 0
    for earlier, cycles_after in _iter_nearby_states(history[::-1]):
        writes = [
            (resource, stage)
            for resource, stage in earlier.writes
            if not is_next_neuron or (isinstance(resource, Buffer) and is_scalar(resource))
        ]
        for later, cycles_before in _iter_nearby_states(states):
            for first, second in (
                (writes, later.reads | later.writes),
                (earlier.addresses, later.addresses),  # two stages cannot share a memory port
            ):
                for resource, stage in first:
                    for lead in (stage - s for other, s in second if other is resource):
                        wait_count = max(wait_count, lead - cycles_after - cycles_before)
    return wait_count


def _iter_nearby_states(states: list[State]) -> Iterator[tuple[State, int]]:
    """Yields each state within a pipeline's length, with the fewest cycles of those before it."""
    cycle_count = 0
    for state in states:
        if cycle_count > _MAX_STAGE:
            return
        yield state, cycle_count
        # A loop over several states can be entered or left after one neuron of each.
        neuron_cycles = state.loops[NEURON].last_group_cycles if len(state.lane_loop) == 1 else 1
        cycle_count += neuron_cycles * state.loops[INNER].cycle_count


def _iter_reads(value: Expr, excluded: Expr | None = None) -> Iterator[BufferAccess]:
    if value.op == "read":
        yield value.detail
    elif value is not excluded:
        for arg in value.args:
            yield from _iter_reads(arg, excluded)
