"""Splits memories into banks, and chooses the loop that each assignment spreads over the lanes.

With N lanes, index i of a loop is in group i // N and lane i % N. A memory has a bank per lane
along one dimension, so one address selects a whole group. Lanes over a pass's neurons each keep a
sum of their own. Lanes over an inner loop feed an adder tree, or update a group of one row.
"""

from dataclasses import dataclass
from math import prod

from neurosim.hardware.ir.expressions import Buffer, BufferAccess
from neurosim.hardware.ir.program import INNER, NEURON, Assignment, Pass, Program

_MAX_LOOKUP_CYCLES = 8  # per group. Each lookup in the same cycle needs its own copy of the table
_ADDER_TREE_CYCLES = 2  # a tree must save more than this, to pay for its logic and its register


@dataclass(frozen=True)
class Loop:
    """`size` iterations in groups of `lane_count`, of which each cycle runs `unit_count`."""

    size: int
    lane_count: int
    unit_count: int = 1

    @property
    def group_count(self) -> int:
        return count_groups(self.size, self.lane_count)

    @property
    def last_group_size(self) -> int:
        return (self.size - 1) % self.lane_count + 1

    @property
    def group_cycles(self) -> int:
        """The cycles of the first group. If it is 1, each unit always serves the same lane."""
        return count_groups(min(self.size, self.lane_count), self.unit_count)

    @property
    def last_group_cycles(self) -> int:
        return count_groups(self.last_group_size, self.unit_count)

    @property
    def cycle_count(self) -> int:
        return (self.group_count - 1) * self.group_cycles + self.last_group_cycles


@dataclass(frozen=True)
class Banking:
    """The layout of a buffer: each word holds `bank_count` neighbours along `dimension`."""

    shape: tuple[int, ...]
    dimension: int = 0
    bank_count: int = 1

    @property
    def word_shape(self) -> tuple[int, ...]:
        return tuple(
            count_groups(size, self.bank_count) if dimension == self.dimension else size
            for dimension, size in enumerate(self.shape)
        )

    @property
    def depth(self) -> int:
        return prod(self.word_shape)


class LaneAllocation:
    """The banking of each buffer and the loops of each assignment.

    Attributes:
        lane_count: The requested number of lanes, or the size of the longest loop if that is less.
        tap_tables: The constant arrays whose codes index a delay line.
    """

    def __init__(self, program: Program, lane_count: int) -> None:
        self._passes = {item: owner for owner in program.passes for item in owner.assignments}
        sizes = [
            max(owner.size, item.loop.count if item.loop else 1)
            for item, owner in self._passes.items()
        ]
        self.lane_count = min(lane_count, max(sizes))
        self._register_sizes = {item.result.buffer: p.size for item, p in self._passes.items()}
        indexed = [
            (access.buffer, access.indirect_index.buffer)
            for item in self._passes
            for access in item.iter_reads()
            if access.indirect_index
        ]
        self.tap_tables = [*dict.fromkeys(i for _, i in indexed if i.kind == "constant")]
        self._indexed_buffers = {array for array, _ in indexed} | set(self.tap_tables)
        self._serial = {
            item for owner in program.passes for item in owner.assignments[find_serial_range(owner)]
        }
        # Matrices of one shape share a dimension, since an update reads several of them together.
        self._banked_dimensions: dict[tuple[int, ...], int] = {}
        for shape in dict.fromkeys(b.shape for b in program.buffers if len(b.shape) == 2):
            cycle_counts = []
            for self._banked_dimensions[shape] in (0, 1):
                cycle_counts.append(sum(_estimate_cost(i, self.get_loops(i)) for i in self._passes))
            self._banked_dimensions[shape] = cycle_counts.index(min(cycle_counts))

    def is_banked(self, buffer: Buffer) -> bool:
        """A table or a delay line has addresses that depend on data, so a read port per unit."""
        return not (
            buffer.kind == "port" or buffer.words_per_tick or buffer in self._indexed_buffers
        )

    def is_register(self, buffer: Buffer) -> bool:
        """Whether `buffer` is a single word, which needs no address."""
        return self.is_banked(buffer) and self.get_banking(buffer).depth == 1

    def get_banking(self, buffer: Buffer) -> Banking:
        if buffer.words_per_tick:  # a ring buffer, whose addresses wrap at a power of two
            return Banking((1 << (buffer.size - 1).bit_length(),))
        if not self.is_banked(buffer):
            return Banking(buffer.shape)
        shape = buffer.shape or (min(self._register_sizes[buffer], self.lane_count),)
        dimension = self._banked_dimensions.get(shape, 0)
        return Banking(shape, dimension, min(shape[dimension], self.lane_count))

    def make_loops(self, neuron_count: int, inner_count: int = 1) -> dict[str, Loop]:
        """Returns loops of one iteration per cycle, by counter."""
        sizes = {NEURON: neuron_count, INNER: inner_count}
        return {counter: Loop(size, self.lane_count) for counter, size in sizes.items()}

    def get_loops(self, item: Assignment) -> dict[str, Loop]:
        """Returns the fastest loops that the banking allows. Only one has several units."""
        serial = self.make_loops(self._passes[item].size, item.loop.count if item.loop else 1)
        candidates = [serial]
        for counter, loop in serial.items():
            if self._can_use_lanes(item, counter):
                unit_count = min(loop.size, self.lane_count)
                if any(a.indirect_index and not a.buffer.words_per_tick for a in item.iter_reads()):
                    copy_count = count_groups(unit_count, _MAX_LOOKUP_CYCLES)
                    unit_count = 1 << (copy_count - 1).bit_length()
                candidates.append(serial | {counter: Loop(loop.size, self.lane_count, unit_count)})
        return min(candidates, key=lambda loops: _estimate_cost(item, loops))

    def _can_use_lanes(self, item: Assignment, counter: str) -> bool:
        if not self.is_banked(item.result.buffer) or (counter == NEURON and item in self._serial):
            return False
        if counter not in get_index(item.result) and not item.term:
            return False
        return all(
            access.buffer.kind != "port"
            and (
                counter not in access.index
                or access.index.index(counter) == self.get_banking(access.buffer).dimension
            )
            for access in item.iter_accesses()
        )


def count_groups(size: int, group_size: int) -> int:
    return -(-size // group_size)


def get_index(access: BufferAccess) -> tuple[str, ...]:
    """A register has a copy for each neuron of the current group."""
    return access.index if access.buffer.shape else (NEURON,)


def is_scalar(buffer: Buffer) -> bool:
    """Whether all neurons of a pass share the one code of `buffer`."""
    return bool(buffer.shape) and buffer.size == 1


def uses_adder_tree(item: Assignment, loops: dict[str, Loop]) -> bool:
    return item.term is not None and loops[INNER].unit_count > 1


def find_serial_range(layer_pass: Pass) -> slice:
    """Returns the assignments through which a neuron depends on the one before it."""
    scalars = {i.result.buffer for i in layer_pass.assignments if is_scalar(i.result.buffer)}
    indices = [
        index
        for index, item in enumerate(layer_pass.assignments)
        if any(access.buffer in scalars for access in item.iter_accesses())
    ]
    return slice(indices[0], indices[-1] + 1) if indices else slice(0, 0)


def _estimate_cost(item: Assignment, loops: dict[str, Loop]) -> int:
    tree_cost = uses_adder_tree(item, loops) * _ADDER_TREE_CYCLES * loops[NEURON].group_count
    return loops[NEURON].cycle_count * loops[INNER].cycle_count + tree_cost
