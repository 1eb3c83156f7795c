"""A fully unrolled core: a circuit, or a pipeline that takes a row in each clock cycle."""

from typing import Literal, NamedTuple

from neurosim.backends.formats import Format
from neurosim.hardware.codegen.verilog_netlist import NetlistFormatter, PortWidths
from neurosim.hardware.ir.lowering import get_common_format, get_enclosing_format
from neurosim.hardware.ir.program import Program
from neurosim.hardware.pipeline.adder_graphs import build_adder_graphs
from neurosim.hardware.pipeline.scheduling import schedule_netlist
from neurosim.hardware.pipeline.unrolling import unroll_program


class Port(NamedTuple):
    """A port of a core. With several words, word 0 has the lowest bits."""

    name: str
    direction: Literal["input", "output"]
    width: int
    comment: str = ""


class UnrolledCore:
    """What templates/verilog/pipeline.v.j2 and circuit.v.j2 render.

    Attributes:
        latency: The number of stages.
        valid_count: The number of stages that need to know whether they hold a row.
    """

    def __init__(self, program: Program, stage_count: int | None, *, is_circuit: bool) -> None:
        """A circuit has its own ports: `sensor`, and one for each output layer."""
        design, sensor_port = program.design, "sensor" if is_circuit else "in_data"
        self.netlist = unroll_program(program, sensor_port)
        build_adder_graphs(self.netlist)
        schedule = schedule_netlist(self.netlist, stage_count)
        self.latency = schedule.stage_count
        self.valid_count = max([self.latency - 1, *schedule.group_stages.values()]) + 1
        self.ports = (_get_circuit_ports if is_circuit else _get_pipeline_ports)(program)
        self.output_format = _get_output_format(program)
        self.weight_format = _get_weight_format(program) if design.learns else None
        input_widths = {
            sensor_port: program.sensor.size * program.sensor.format.width,
            "target_data": program.target.size * program.target.format.width,
            "learn": int(design.learns),
        }
        output_widths = dict.fromkeys(self.netlist.outputs, self.output_format.width)
        if is_circuit:
            output_widths = {item.identifier: item.encoding.format.width for item in design.outputs}
        weight_width = self.weight_format.width if self.weight_format else 0
        widths = PortWidths(input_widths, output_widths, weight_width)
        self.formatter = NetlistFormatter(self.netlist, schedule, widths)


def _get_output_format(program: Program) -> Format:
    """Returns the integer format of a word of `out_data`."""
    if program.class_index:
        return program.class_index.format
    return get_common_format(program.design, program.design.outputs, "activation")


def _get_pipeline_ports(program: Program) -> list[Port]:
    design, sensor, target = program.design, program.sensor, program.target
    output_count = 1 if program.class_index else sum(layer.size for layer in design.outputs)

    def make_data_port(name: str, word_count: int, format: Format) -> Port:
        direction: Literal["input", "output"] = "output" if name == "out_data" else "input"
        comment = f"{word_count} x {format.width} bits, {'signed' if format.signed else 'unsigned'}"
        return Port(name, direction, word_count * format.width, comment)

    ports = [
        Port("clk", "input", 1),
        Port(
            "rst", "input", 1, "synchronous" + "; it restores the initial weights" * design.learns
        ),
        Port("enable", "input", 1, "while it is low, no row advances and the outputs hold"),
        Port("in_valid", "input", 1),
        make_data_port("in_data", sensor.size, sensor.format),
        Port("learn", "input", int(design.learns), "whether this row updates the weights"),
        make_data_port("target_data", target.size, target.format),
        Port("out_valid", "output", 1),
        make_data_port("out_data", output_count, _get_output_format(program)),
    ]
    if design.learns:
        last_address = sum(buffer.size for buffer in program.parameter_buffers) - 1
        comment = "the addressed code, one clock cycle later"
        ports += [
            Port("weight_address", "input", last_address.bit_length() or 1),
            Port("weight_read_data", "output", _get_weight_format(program).width, comment),
        ]
    return [port for port in ports if port.width]


def _get_circuit_ports(program: Program) -> list[Port]:
    ports = [Port(name, "input", 1) for name in ("clk", "rst", "enable")]
    if sensor_bits := program.sensor.size * program.sensor.format.width:
        ports.append(Port("sensor", "input", sensor_bits))
    return ports + [
        Port(f"{layer.identifier}_out", "output", layer.size * layer.encoding.format.width)
        for layer in program.design.outputs
    ]


def _get_weight_format(program: Program) -> Format:
    return get_enclosing_format(buffer.format for buffer in program.parameter_buffers)
