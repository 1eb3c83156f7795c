"""A netlist: scalar integer operations with exact ranges, and the registers that hold state."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from neurosim.hardware.ir.expressions import count_signed_bits

type Operation = Literal[
    "constant",
    "port",  # all words of the input port that has the node's name
    "state",  # detail: the Register
    "stale_state",  # detail: the Register, read `Netlist.update_delay` rows before it is written
    "sum",  # detail: (the coefficient of each argument, a constant); replaced by adders later
    "add",  # detail: the left shift of each argument
    "subtract",  # detail: as for "add"
    "multiply",
    "slice",  # detail: the right shift, which is negative for a left shift
    "xor",
    "clear_lsb",  # arguments: a code, and the flag that clears its bit 0
    "less",  # detail: the threshold code
    "select",  # arguments: a flag, the code if it is 1, the code if it is 0
    "lookup",  # detail: the table's Buffer
]


@dataclass(eq=False, slots=True)
class Node:
    """The result of `op` modulo 2**width, which is signed only if `low` is negative."""

    op: Operation
    args: tuple[Node, ...]
    low: int
    high: int
    detail: Any = None
    name: str = ""  # the signal that it helps to compute

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def width(self) -> int:
        if self.low < 0:
            return count_signed_bits(self.low, self.high)
        return self.high.bit_length() or 1


@dataclass(eq=False)
class Register:
    """A word of state. Each row replaces it by `next_value`, if `condition` is absent or 1."""

    name: str
    group: str  # the registers of one group are in the same pipeline stage
    initial_code: int
    value: Node = field(init=False)
    next_value: Node = field(init=False)
    condition: Node | None = None

    @property
    def inputs(self) -> list[Node]:
        return [self.next_value, *filter(None, [self.condition])]


@dataclass(eq=False)
class Netlist:
    """The logic of one step.

    Attributes:
        outputs: The words of each result, by the identifier of its layer.
        registers: The state.
        parameters: The weights and biases that learn, in the order of a weight dump.
        update_delay: The number of rows by which "stale_state" lags "state".
    """

    outputs: dict[str, list[Node]]
    registers: list[Register]
    parameters: list[Register]
    update_delay: int

    @property
    def output_nodes(self) -> list[Node]:
        return [node for words in self.outputs.values() for node in words]

    def sort_nodes(self) -> list[Node]:
        """Returns the nodes that an output or a register needs, each after its arguments."""
        inputs = [node for register in self.registers for node in register.inputs]
        return sort_topologically(self.output_nodes + inputs)


def make_constant_node(code: int) -> Node:
    return Node("constant", (), code, code)


def count_trailing_zeros(code: int) -> int:
    return (code & -code).bit_length() - 1


def sort_topologically(roots: Iterable[Node]) -> list[Node]:
    """Searches depth first, without recursion: a serial sum is as deep as it has terms."""
    ordered: dict[Node, None] = {}
    stack = list(roots)[::-1]
    while stack:
        if pending := [arg for arg in stack[-1].args if arg not in ordered]:
            stack += pending[::-1]
        else:
            ordered[stack.pop()] = None
    return list(ordered)
