"""`ProgramBuilder`: the buffers and passes that the lowerings of a graph's nodes share."""

from collections.abc import Mapping

import numpy as np

from neurosim.backends.formats import Encoding, Format
from neurosim.common.text import format_count
from neurosim.hardware.design import CodeArray, HardwareLayer
from neurosim.hardware.identifiers import quote_for_comment
from neurosim.hardware.ir import expressions as ex
from neurosim.hardware.ir.expressions import Buffer, BufferAccess, Expr, RandomDraw, read_buffer
from neurosim.hardware.ir.graph import Operand, Parameter, Signal, Stored, Taps, Value
from neurosim.hardware.ir.program import FIRST, NEURON, Pass, Program

type Bounds = tuple[int, int]

# Names for local variables. A rule's own signals get a suffix, so that none is a keyword.
_SHORT_NAMES = {"input": "x", "output": "y", "weights": "w", "vetoes": "veto"} | {
    role: role
    for role in ("potential", "target", "error", "derivative", "delta", "bias", "sums", "maximum")
}


class ProgramBuilder:
    """Appends passes to `program`.

    A step reads some memories before it writes them, when their range is not known yet. It then
    assumes `assumed_bounds`, which are the `proved_bounds` of an earlier lowering, or the widest.

    Attributes:
        passes: The list that receives new passes: `program.forward` or `program.learning`.
        shared_buffers: Tables and intermediate results, by a key that identifies their contents.
    """

    def __init__(self, program: Program, assumed_bounds: Mapping[Operand, Bounds]) -> None:
        self.program, self.design, self.passes = program, program.design, program.forward
        self.assumed_bounds = assumed_bounds
        self.proved_bounds: dict[Operand, Bounds] = {}
        self.shared_buffers: dict[object, Buffer] = {}
        self._buffers = program.operand_buffers
        self._declare_delay_lines()

    def add_pass(self, owner: str, stage: str, action: str, comment: str, size: int) -> Pass:
        self.passes.append(Pass(owner, stage, f"{owner}_{action}", comment, size))
        return self.passes[-1]

    def add_value_pass(self, value: Value, stage: str = "compute", size: int | None = None) -> Pass:
        """Appends a pass that computes `value`, by default with one iteration per element."""
        owner, role = value.signal.owner, value.signal.role
        comment = f"The {role} of {quote_for_comment(owner.name)}"
        if isinstance(owner, HardwareLayer) and role == "output":
            comment += f": {format_count(owner.size, f'{owner.spec.transfer} neuron')}"
        return self.add_pass(
            owner.identifier, stage, f"{stage}_{role}", comment, size or value.size
        )

    def assign_value(self, layer_pass: Pass, value: Value, expression: Expr, formula: str) -> None:
        """Stores `expression` as the current neuron's element of `value`."""
        signal, bounds = value.signal, (expression.low, expression.high)
        if buffer := self._buffers.get(value):  # a delay line
            assert buffer.codes is not None
            buffer.low, buffer.high = _include_codes(bounds, buffer.codes)
            if signal.role == "output":
                self.proved_bounds[value] = bounds
        else:
            buffer = self.declare_value(value, bounds, expression.fraction_bits)
        comment = f"{signal.role} = {formula}"
        comment += f": {describe_encoding(signal.encoding)}" if signal.encoding else ", exactly"
        result = make_access(buffer, NEURON)
        layer_pass.add_assignment(f"compute_{signal.role}", comment, result, expression)

    def declare_value(self, value: Value, bounds: Bounds, fraction_bits: int) -> Buffer:
        signal = value.signal
        comment = f"{signal.role} of {quote_for_comment(signal.owner.name)}"
        buffer = self._buffers[value] = make_memory(
            value.identifier,
            get_short_name(signal.role),
            value.size,
            bounds,
            fraction_bits,
            comment,
        )
        if signal.encoding:
            buffer.format = signal.encoding.format
        return buffer

    def get_buffer(self, operand: Operand) -> Buffer:
        """Returns the storage of `operand`, and declares it if no pass assigns it first."""
        if operand in self._buffers:
            return self._buffers[operand]
        if isinstance(operand, Parameter):
            codes, is_variable = operand.codes, operand.learns
            role, encoding, comment = operand.role, operand.encoding, operand.comment
        else:
            assert isinstance(operand.operation, Stored)
            codes, signal = np.array(operand.operation.codes), operand.signal
            is_variable, role = operand in self.program.graph.carried, signal.role
            encoding = signal.encoding or Encoding(ex.get_minimal_format(0, int(codes.max()), 0))
            comment = f"{'previous ' * is_variable}{role} of {quote_for_comment(signal.owner.name)}"
        buffer = self._buffers[operand] = make_constant_array(
            operand.identifier, get_short_name(role), codes, comment, encoding.format
        )
        if is_variable:
            buffer.kind, buffer.low, buffer.high = "memory", encoding.min_code, encoding.max_code
        return buffer

    def read_operand(self, operand: Operand, counter: str) -> Expr:
        """Returns the element that `counter` selects, or the only one."""
        if isinstance(operand, Parameter) and operand.codes.ndim == 2:
            return self.read_weight(operand, FIRST, counter if operand.size > 1 else FIRST)
        if isinstance(operand, Value) and isinstance(operand.operation, Taps):
            return self._read_taps(operand, operand.operation.delays, counter)
        buffer = self.get_buffer(operand)
        if buffer.kind == "constant" and buffer.low == buffer.high:
            return ex.make_constant(buffer.low, buffer.format.fraction_bits)
        return read_buffer(BufferAccess(buffer, (counter if operand.size > 1 else FIRST,)))

    def read_weight(self, weights: Parameter, row: str, column: str) -> Expr:
        """Returns a weight as products read it, which is after any `weight_read` format."""
        weight = read_buffer(self.access_parameter(weights, row, column))
        encoding = weights.read_encoding
        if encoding and encoding.is_binary:
            on, off = (ex.make_constant(code, encoding.format.fraction_bits) for code in (1, -1))
            return ex.select_if_greater(weight, -1, on, off)
        return ex.quantize_to_encoding(weight, encoding) if encoding else weight

    def access_parameter(self, parameter: Parameter, row: str, column: str) -> BufferAccess:
        return BufferAccess(self.get_buffer(parameter), (row, column)[-parameter.codes.ndim :])

    def quantize_value(self, value: Expr, signal: Signal, draw: RandomDraw | None = None) -> Expr:
        """Returns Q_signal(value). By default, each neuron makes one draw from its stream."""
        if signal.encoding is None:
            return value
        draw = draw or RandomDraw(signal.name, signal.identifier)
        return ex.quantize_to_encoding(
            value, signal.encoding, draw, self.design.backend.random_bits
        )

    def _declare_delay_lines(self) -> None:
        """A delay line holds a source's current codes, then as many ticks as any synapse reads."""
        for source in (*self.design.inputs, *self.design.layers):
            readers = (c for c in self.design.connections if c.source.name == source.name)
            max_delay = max((connection.delays[-1] for connection in readers), default=0)
            if not max_delay:
                continue
            encoding, role, codes = source.encoding, "input", np.zeros(source.size, np.int64)
            if isinstance(source, HardwareLayer):
                role, codes = "output", encoding.quantize_constants(source.spec.initial_outputs)
            value = self.program.graph.get_value(source, role)
            bounds = self.assumed_bounds.get(value, (encoding.min_code, encoding.max_code))
            buffer = self.declare_value(value, _include_codes(bounds, codes), 0)
            buffer.comment += f", then its last {format_count(max_delay, 'tick')}"
            buffer.shape = (source.size * (max_delay + 1),)
            buffer.words_per_tick, buffer.codes = source.size, codes

    def _read_taps(self, taps: Value, delays: tuple[int, ...], counter: str) -> Expr:
        source, counter = taps.signal.owner, counter if taps.size > 1 else FIRST
        buffer = self.program.get_signal(source, taps.signal.role)
        if delays == tuple(range(delays[0], delays[0] + len(delays))):
            return read_buffer(BufferAccess(buffer, (counter,), delays[0] * source.size))
        if taps not in self.shared_buffers:
            indices = np.add.outer(np.array(delays) * source.size, np.arange(source.size)).ravel()
            comment = f"each synapse's index into {buffer.name}"
            self.shared_buffers[taps] = make_constant_array(
                taps.identifier, "tap", indices, comment
            )
        tap = BufferAccess(self.shared_buffers[taps], (counter,))
        return read_buffer(BufferAccess(buffer, indirect_index=tap))


def make_access(buffer: Buffer, counter: str) -> BufferAccess:
    return BufferAccess(buffer, (counter if buffer.size > 1 else FIRST,))


def make_memory(
    name: str, short_name: str, size: int, bounds: Bounds, fraction_bits: int, comment: str
) -> Buffer:
    """Returns a memory in the narrowest signed format for `bounds`."""
    format = ex.get_minimal_format(min(bounds[0], -1), bounds[1], fraction_bits)
    return Buffer(name, short_name, "memory", format, *bounds, (size,), comment)


def make_constant_array(
    name: str, short_name: str, codes: CodeArray, comment: str, format: Format | None = None
) -> Buffer:
    low, high = int(codes.min()), int(codes.max())
    format = format or ex.get_minimal_format(low, high, 0)
    return Buffer(name, short_name, "constant", format, low, high, codes.shape, comment, codes)


def get_short_name(role: str) -> str:
    return _SHORT_NAMES.get(role, f"{role}_code")


def describe_operand(operand: Operand) -> str:
    """Returns the name of `operand` in a comment's formula."""
    if isinstance(operand, Parameter):
        return operand.identifier.removeprefix(f"{operand.owner.identifier}_")
    if isinstance(operand.operation, Stored) and operand.signal.encoding is None:
        return str(operand.operation.codes[0])
    return operand.signal.role


def describe_encoding(encoding: Encoding) -> str:
    return f"{encoding.format}, {encoding.rounding}, {encoding.overflow}"


def _include_codes(bounds: Bounds, codes: CodeArray) -> Bounds:
    return min(bounds[0], int(codes.min())), max(bounds[1], int(codes.max()))
