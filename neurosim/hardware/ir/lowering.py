"""Lowers a design's operation graph to a program, one node at a time."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import assert_never

from neurosim.backends.formats import Format
from neurosim.hardware.design import Design, HardwareLayer
from neurosim.hardware.integer_scaling import IntegerScaling
from neurosim.hardware.ir import graph as g
from neurosim.hardware.ir import ports, sums, transfers
from neurosim.hardware.ir.builder import Bounds, ProgramBuilder, make_access
from neurosim.hardware.ir.expressions import Buffer, get_minimal_format
from neurosim.hardware.ir.optimization import optimize_program
from neurosim.hardware.ir.program import NEURON, Program
from neurosim.hardware.ir.tracing import trace_design
from neurosim.hardware.ir.updates import lower_update


def lower_design(
    design: Design,
    sensor: Format,
    get_port_format: Callable[[Format], Format] = lambda format: format,
    *,
    computes_class: bool = False,
) -> Program:
    """Returns the program for `design`, which takes readings in the format `sensor`.

    `get_port_format` widens a format to the target language's integer type. The program saturates
    any code of that type that lies outside the original format. With `computes_class`, the
    program's result is `class_index`, instead of the signals from which that follows.
    """

    def make_port(name: str, format: Format, size: int) -> Buffer:
        format = get_port_format(format)
        return Buffer(name, name, "port", format, format.min_code, format.max_code, (size,))

    targets = design.target_layers
    target_format = get_common_format(design, targets or design.outputs, "activation")
    make_program = partial(
        Program,
        design,
        trace_design(design),
        make_port("sensor", sensor, design.input_count),
        make_port("target", target_format, sum(layer.size for layer in targets)),
    )
    scalings = ports.compute_input_scalings(design, sensor)
    builder = _lower_graph(make_program(), sensor, scalings, {})
    if builder.proved_bounds:  # feedback and velocities were read before their ranges were known
        builder = _lower_graph(make_program(), sensor, scalings, builder.proved_bounds)
    program = builder.program
    if computes_class:
        builder.passes = program.forward
        program.class_index = ports.lower_class(builder)
    else:
        for layer in design.outputs:
            for role in design.output_roles:
                program.get_signal(layer, role).is_result = True
    optimize_program(program)
    return program


def get_common_format(design: Design, layers: list[HardwareLayer], role: str) -> Format:
    """Returns the narrowest integer format for the codes of `role` in all of `layers`."""
    return get_enclosing_format(design.get_encoding(role, layer).format for layer in layers)


def get_enclosing_format(formats: Iterable[Format]) -> Format:
    """Returns the narrowest integer format for the codes of all `formats`."""
    lows, highs = zip(*((format.min_code, format.max_code) for format in formats), strict=True)
    return get_minimal_format(min(lows), max(highs), 0)


def _lower_graph(
    program: Program,
    sensor: Format,
    scalings: Mapping[str, IntegerScaling],
    assumed_bounds: Mapping[g.Operand, Bounds],
) -> ProgramBuilder:
    builder, graph = ProgramBuilder(program, assumed_bounds), program.graph
    for builder.passes, nodes in (
        (program.forward, graph.forward),
        (program.learning, graph.learning),
    ):
        for node in nodes:
            if isinstance(node, g.Update):
                lower_update(builder, node)
            else:
                _lower_value(builder, node, sensor, scalings)
    for stored, value in graph.carried.items():
        result = make_access(builder.get_buffer(stored), NEURON)
        layer_pass, role = builder.add_value_pass(stored, "save"), value.signal.role
        comment = f"the next step reads this {role}"
        layer_pass.add_assignment(
            f"save_{role}", comment, result, builder.read_operand(value, NEURON)
        )
    return builder


def _lower_value(
    builder: ProgramBuilder, value: g.Value, sensor: Format, scalings: Mapping[str, IntegerScaling]
) -> None:
    match operation := value.operation:
        case g.LoadInput(start):
            ports.lower_input(builder, value, start, sensor, scalings[value.signal.owner.name])
        case g.LoadTarget(start):
            ports.lower_target(builder, value, start)
        case g.Sum(terms):
            sums.lower_sum(builder, value, terms)
        case g.Maximum(operand):
            sums.lower_maximum(builder, value, operand)
        case g.Mean():
            sums.lower_mean(builder, value, operation)
        case g.Transfer():
            transfers.lower_transfer(builder, value, operation)
        case g.Winner():
            transfers.lower_winner(builder, value, operation)
        case g.Derivative():
            transfers.lower_derivative(builder, value, operation)
        case g.Veto():
            transfers.lower_veto(builder, value, operation)
        case g.Stored() | g.Taps():
            pass  # these are only read
        case _:
            assert_never(operation)
