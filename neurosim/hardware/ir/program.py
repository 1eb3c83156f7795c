"""The program that exported code runs: passes over neurons, each a list of assignments."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from neurosim.backends.rng import get_stream_key
from neurosim.hardware.design import Design, HardwareSource
from neurosim.hardware.ir.expressions import (
    Buffer,
    BufferAccess,
    Expr,
    RandomDraw,
    get_minimal_format,
    read_buffer,
)
from neurosim.hardware.ir.graph import Graph, Operand

# The indices of an access, as generated code names them: the loop counter of a pass, that of an
# assignment's inner loop, and a constant.
NEURON, INNER, FIRST = "neuron", "inner_index", "0"


@dataclass(frozen=True)
class InnerLoop:
    """Repeats an assignment for each synapse, or for each bit of a quotient."""

    count: int
    count_name: str  # of the C macro


@dataclass(eq=False)
class Assignment:
    """`result = value`, executed for each neuron of its pass and each iteration of its `loop`.

    If `term` is set, `value` is `result + sign * term` and exact, so the iterations can be added in
    any order. Otherwise they must run in order if `result` is a register, and are independent if it
    is a memory.
    """

    name: str
    comment: str
    result: BufferAccess
    value: Expr
    loop: InnerLoop | None = None
    term: Expr | None = None
    sign: int = 1

    @property
    def random_draws(self) -> dict[RandomDraw, int]:
        """The number of bits used of each draw."""
        return dict(node.detail for node in self.value.iter_nodes() if node.op == "noise")

    def iter_reads(self) -> Iterator[BufferAccess]:
        for node in self.value.iter_nodes():
            if node.op == "read":
                yield node.detail
                if node.detail.indirect_index:
                    yield node.detail.indirect_index

    def iter_accesses(self) -> Iterator[BufferAccess]:
        yield from self.iter_reads()
        yield self.result


@dataclass(eq=False)
class Pass:
    """A loop over `size` neurons. Each neuron runs all assignments before the next one starts.

    Neurons are independent, except through a memory of one word that the pass writes, such as a
    running maximum.
    """

    owner: str  # the identifier of the input or layer
    stage: str  # only passes of one owner and stage are fused
    name: str
    comment: str
    size: int
    assignments: list[Assignment] = field(default_factory=list)
    prologue: list[Assignment] = field(default_factory=list)  # moved to a pass of its own later

    def add_assignment(
        self,
        action: str,
        comment: str,
        result: BufferAccess,
        value: Expr,
        loop: InnerLoop | None = None,
    ) -> Expr:
        """Appends an assignment named `{owner}_{action}`, and returns a read of its `result`."""
        assert value.fraction_bits == result.buffer.format.fraction_bits
        self.assignments.append(Assignment(f"{self.owner}_{action}", comment, result, value, loop))
        return read_buffer(result)

    def make_register(
        self, short_name: str, low: int, high: int, fraction_bits: int
    ) -> BufferAccess:
        format = get_minimal_format(min(low, -1), high, fraction_bits)  # always signed
        name = f"{self.owner}_{short_name}"
        return BufferAccess(Buffer(name, short_name, "register", format, low, high))

    def assign_register(self, short_name: str, comment: str, value: Expr) -> Expr:
        """Assigns `value` to a new register, and returns a read of it."""
        register = self.make_register(short_name, value.low, value.high, value.fraction_bits)
        return self.add_assignment(f"compute_{short_name}", comment, register, value)

    def initialize_scalar(self, scalar: Buffer, code: int) -> BufferAccess:
        """Sets a memory of one word to `code` before the first neuron."""
        access, name = BufferAccess(scalar, (FIRST,)), scalar.short_name
        value = Expr("constant", (), code, code, scalar.format.fraction_bits, "")
        self.prologue.append(
            Assignment(f"{self.owner}_reset_{name}", f"{name} = {code}", access, value)
        )
        return access


@dataclass(eq=False)
class Program:
    """The forward and learning passes of a graph, and the buffers that they share."""

    design: Design
    graph: Graph
    sensor: Buffer
    target: Buffer
    forward: list[Pass] = field(default_factory=list)
    learning: list[Pass] = field(default_factory=list)
    operand_buffers: dict[Operand, Buffer] = field(default_factory=dict)
    class_index: Buffer | None = None  # if the program computes the class

    @property
    def passes(self) -> list[Pass]:
        return [*self.forward, *self.learning]

    @property
    def assignments(self) -> list[Assignment]:
        return [assignment for layer_pass in self.passes for assignment in layer_pass.assignments]

    @property
    def buffers(self) -> list[Buffer]:
        """The buffers that are accessed, in order of first use."""
        accesses = (access for item in self.assignments for access in item.iter_accesses())
        return list(dict.fromkeys(access.buffer for access in accesses))

    @property
    def parameter_buffers(self) -> list[Buffer]:
        """The weights and biases that learn, in the order of a weight dump."""
        return [self.operand_buffers[parameter] for parameter in self.graph.parameters]

    @property
    def stream_keys(self) -> dict[str, int]:
        """The key of each random stream, by identifier."""
        return {
            draw.identifier: get_stream_key(self.design.seed, draw.stream)
            for assignment in self.assignments
            for draw in assignment.random_draws
        }

    def get_signal(self, owner: HardwareSource, role: str) -> Buffer:
        return self.operand_buffers[self.graph.get_value(owner, role)]
