"""Unrolls a program into a netlist, by executing every iteration on symbolic scalars."""

from dataclasses import replace
from typing import assert_never

from neurosim.common.errors import InputError
from neurosim.hardware.ir.expressions import Buffer, BufferAccess, Expr, RandomDraw
from neurosim.hardware.ir.program import FIRST, INNER, NEURON, Pass, Program
from neurosim.hardware.pipeline.arithmetic import (
    Linear,
    NodeFactory,
    Scalar,
    make_constant,
    read_node,
    saturate_scalar,
)
from neurosim.hardware.pipeline.netlist import Netlist, Node, Register

MAX_OPERATION_COUNT = 500_000  # about one for each weight, and one for each word of a delay line
_MAX_WORD = 2**32 - 1  # of the random number generator
_PARAMETER_GROUP = "parameters"

type _Word = tuple[Buffer, int]


def unroll_program(program: Program, sensor_port: str) -> Netlist:
    """Returns the netlist of one step, in which sums are not yet adders.

    Its ports are `sensor_port`, "target_data" and "learn".

    Raises:
        InputError: The program is too large, or its updates cannot be delayed.
    """
    operation_count = sum(buffer.size for buffer in program.buffers if buffer.words_per_tick) + sum(
        layer_pass.size * (item.loop.count if item.loop else 1)
        for layer_pass in program.passes
        for item in layer_pass.assignments
    )
    if operation_count > MAX_OPERATION_COUNT:
        alternative = "give --parallelism a number" if program.design.model else "export it to C"
        raise InputError(
            f"a step has {operation_count:,} operations, and the limit in unrolled Verilog is "
            f"{MAX_OPERATION_COUNT:,}: {alternative}"
        )
    if program.design.update_delay:
        _check_delayed_updates(program)
    return _Unroller(program, sensor_port).build_netlist()


def _check_delayed_updates(program: Program) -> None:
    """A pipeline computes an increment before the row that applies it has arrived."""
    for update in program.graph.updates:
        features = {
            "weight decay": update.decay[0],
            "momentum": update.rate.momentum[0],
            "a moving average, which is never delayed": update.rate != program.graph.rate,
            "a rate schedule": len(update.rate.values) > 1,
            "an update that depends on its own weight": any(
                p.relative or update.parameter in (p.pre, p.post) for p in update.products
            ),
        }
        for feature, is_used in features.items():
            if is_used:
                raise _make_delay_error(feature)


def _make_delay_error(feature: str) -> InputError:
    return InputError(f"--parallelism full cannot combine --update-delay with {feature}")


class _Unroller:
    def __init__(self, program: Program, sensor_port: str) -> None:
        self.program, self.factory = program, NodeFactory()
        self.update_delay = program.design.update_delay
        self.stream_keys, self.parameter_buffers = program.stream_keys, program.parameter_buffers
        self.counters = {FIRST: 0, NEURON: 0, INNER: 0}
        self.values: dict[_Word, Scalar] = {}  # the words that the step has assigned so far
        self.registers: dict[_Word, Register] = {}
        self.ports = {
            buffer: Node("port", (), 0, 2 ** (buffer.size * buffer.format.width) - 1, name=name)
            for buffer, name in ((program.sensor, sensor_port), (program.target, "target_data"))
        }
        self.stale_nodes: dict[Register, Node] = {}
        self.result_buffer: Buffer | None = None  # of the current assignment
        self.step_counter = _make_register("step", "step", program.design.first_step, 0, _MAX_WORD)

    def build_netlist(self) -> Netlist:
        program, factory = self.program, self.factory
        for layer_pass in program.passes:
            self._execute_pass(layer_pass)
        results = (
            {"class": program.class_index}
            if program.class_index
            else {
                item.identifier: program.get_signal(item, "output")
                for item in program.design.outputs
            }
        )
        outputs = {
            name: [
                factory.get_node(self.values[buffer, index])
                for index in range(buffer.words_per_tick or buffer.size)
            ]
            for name, buffer in results.items()
        }
        learn = Node("port", (), 0, 1, name="learn")
        for (buffer, index), register in list(self.registers.items()):
            if buffer.words_per_tick:
                self._connect_delay_line(buffer, index)
            else:
                register.next_value = factory.get_node(self.values[buffer, index])
                register.condition = learn
        registers = list(self.registers.values())
        if self.stream_keys:
            counter, factory.name = self.step_counter, "step"
            counter.next_value = factory.get_node(read_node(counter.value).add_constant(1))
            registers.append(counter)
        parameters = [
            self.registers[buffer, index]
            for buffer in self.parameter_buffers
            for index in range(buffer.size)
        ]
        return Netlist(outputs, registers, parameters, self.update_delay)

    def _connect_delay_line(self, buffer: Buffer, index: int) -> None:
        """Connects each word from `index` back to the current tick, or to a connected word."""
        while index >= buffer.words_per_tick:
            register, index = self._get_register(buffer, index), index - buffer.words_per_tick
            if hasattr(register, "next_value"):
                return
            register.next_value = self.factory.get_node(self._read_word(buffer, index))

    def _execute_pass(self, layer_pass: Pass) -> None:
        for self.counters[NEURON] in range(layer_pass.size):
            for item in layer_pass.assignments:
                self.result_buffer = buffer = item.result.buffer
                for self.counters[INNER] in range(item.loop.count if item.loop else 1):
                    index = self._compute_index(item.result)
                    name = f"{buffer.name}_{index if buffer.shape else self.counters[NEURON]}"
                    self.factory.name = name
                    self.values[buffer, index] = replace(
                        self._evaluate_expression(item.value), name=name
                    )

    def _evaluate_expression(self, expression: Expr) -> Scalar:
        value = self._apply_operation(expression, *map(self._evaluate_expression, expression.args))
        if isinstance(value, Linear):
            value = value.restrict_range(expression.low, expression.high)
        return make_constant(value.low) if value.low == value.high else value

    def _apply_operation(self, expression: Expr, *args: Scalar) -> Scalar:
        factory, detail = self.factory, expression.detail
        match expression.op:
            case "constant":
                return make_constant(expression.low)
            case "read":
                return self._read_access(detail)
            case "noise":
                return self._draw_noise(*detail)
            case "shift_left":
                return factory.scale_scalar(args[0], 1 << detail)
            case "add" | "subtract":
                return factory.add_scalars(args[0], args[1], 1 if expression.op == "add" else -1)
            case "multiply":
                return factory.multiply_scalars(args[0], args[1])
            case "select":
                return factory.select_scalar(
                    factory.compare_less(args[0], detail + 1), args[2], args[1]
                )
            case "round":
                return factory.round_scalar(args[0], *detail)
            case "saturate":
                return saturate_scalar(args[0], *detail)
            case "wrap":
                return factory.wrap_scalar(args[0], detail.min_code, detail.max_code)
            case _:
                assert_never(expression.op)

    def _compute_index(self, access: BufferAccess) -> int:
        if not access.buffer.shape:
            return 0
        *row, column = (self.counters[counter] for counter in access.index)
        return access.base + sum(row) * access.buffer.shape[-1] + column

    def _read_access(self, access: BufferAccess) -> Scalar:
        buffer, factory = access.buffer, self.factory
        if not access.indirect_index:
            return self._read_word(buffer, self._compute_index(access))
        index = self._read_access(access.indirect_index)
        if index.low == index.high:
            return self._read_word(buffer, index.low)
        assert buffer.codes is not None
        entries = buffer.codes[max(index.low, 0) : index.high + 1]
        bounds = int(entries.min()), int(entries.max())
        return read_node(factory.make_node("lookup", (factory.get_node(index),), *bounds, buffer))

    def _read_word(self, buffer: Buffer, index: int) -> Scalar:
        if buffer.kind == "constant":
            assert buffer.codes is not None
            return make_constant(int(buffer.codes.flat[index]))
        if buffer.kind == "port":
            port, start = self.ports[buffer], index * buffer.format.width
            return read_node(self.factory.make_slice(port, start, buffer.low, buffer.high))
        value = self.values.get((buffer, index))
        if (
            self.update_delay
            and buffer in self.parameter_buffers
            and buffer is not self.result_buffer
        ):
            if value:
                raise _make_delay_error("a step that reads a weight after it has updated it")
            register = self._get_register(buffer, index)
            stale = replace(register.value, op="stale_state")
            return read_node(self.stale_nodes.setdefault(register, stale))
        return value or read_node(self._get_register(buffer, index).value)

    def _get_register(self, buffer: Buffer, index: int) -> Register:
        if (buffer, index) not in self.registers:
            assert buffer.codes is not None
            group = _PARAMETER_GROUP if buffer in self.parameter_buffers else buffer.name
            code = int(buffer.codes.flat[index % buffer.codes.size])
            name = f"{buffer.name}_{index}_state"
            self.registers[buffer, index] = _make_register(
                name, group, code, buffer.low, buffer.high
            )
        return self.registers[buffer, index]

    def _draw_noise(self, draw: RandomDraw, bit_count: int) -> Scalar:
        """An update draws at the step that applies it."""
        step = read_node(self.step_counter.value)
        if self.result_buffer in self.parameter_buffers:
            step = step.add_constant(self.update_delay)
        position = draw.start + self.counters[NEURON] * draw.neuron_stride
        position += self.counters[INNER] * draw.inner_stride
        step_key = self._hash_position(make_constant(self.stream_keys[draw.identifier]), step)
        word = self._hash_position(step_key, make_constant(position))
        return self.factory.round_scalar(word, "floor", 32 - bit_count) if bit_count < 32 else word

    def _hash_position(self, key: Scalar, position: Scalar) -> Scalar:
        """The generator of backends/rng.py: MurmurHash3's finalizer on a Weyl sequence."""
        factory = self.factory
        word = factory.add_scalars(
            key, factory.wrap_scalar(factory.scale_scalar(position, 0x9E3779B9), 0, _MAX_WORD)
        )
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
            node = factory.get_node(factory.wrap_scalar(word, 0, _MAX_WORD))
            high_bits = factory.make_slice(node, shift, 0, _MAX_WORD >> shift)
            mixed = factory.make_node("xor", (node, high_bits), 0, _MAX_WORD)
            word = factory.scale_scalar(read_node(mixed), factor)
        return word


def _make_register(name: str, group: str, initial_code: int, low: int, high: int) -> Register:
    register = Register(name, group, initial_code)
    register.value = Node("state", (), low, high, register, name)
    return register
