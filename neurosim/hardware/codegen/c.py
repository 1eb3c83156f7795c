"""Generates C99 for microcontrollers: no floats, heap, library calls or undefined behaviour."""

import re
from dataclasses import replace

from neurosim.backends.formats import Format
from neurosim.hardware.codegen.c_expressions import (
    WIDE_BITS,
    CExpressionPrinter,
    format_loop,
    get_storage_format,
    get_type_name,
)
from neurosim.hardware.codegen.c_packing import PackedSum, WeightPacker
from neurosim.hardware.codegen.comments import (
    describe_classes,
    describe_encoding,
    describe_learning,
    describe_readings,
    describe_sensor_format,
    describe_targets,
)
from neurosim.hardware.codegen.rendering import MAX_LINE_LENGTH, indent_block, render_template
from neurosim.hardware.design import Design
from neurosim.hardware.ir.expressions import ROUNDING_OFFSETS, Buffer, BufferAccess, read_buffer
from neurosim.hardware.ir.lowering import get_enclosing_format, lower_design
from neurosim.hardware.ir.program import FIRST, INNER, NEURON, Assignment, Pass, Program
from neurosim.hardware.ir.ternary_weights import lower_ternary_weights
from neurosim.hardware.sensor import attach_sensor
from neurosim.hardware.vectors.testbench import BenchVectors


def generate_c_files(
    design: Design, sensor: Format, bench: BenchVectors, prefix: str
) -> dict[str, str]:
    """Returns the header, source, test bench and Makefile, by name."""
    printer = CExpressionPrinter()
    program, packer = _lower_for_c(design, sensor, printer)
    size_macros = {
        (source.identifier, source.size): f"{prefix}_{source.identifier}_size".upper()
        for source in (*design.inputs, *design.layers)
    }
    functions = [
        _format_function(
            printer,
            item,
            prefix,
            size_macros.get((item.owner, item.size), str(item.size)),
            packer.sums,
        )
        for item in program.passes
    ]
    decision = _format_decision(printer, program)
    parameters = program.parameter_buffers
    context = {
        "prefix": prefix,
        "design": design,
        "program": program,
        "bench": bench,
        "functions": [kernel.format_function(name) for kernel, name in packer.kernels.items()]
        + functions,
        "has_kernels": bool(packer.kernels),
        "decision": decision,
        "has_wide": any(re.search("wide|128", name) for name in printer.runtime_functions),
        "runtime_functions": _collect_dependencies(printer.runtime_functions),
        "defines": printer.defines,
        "stream_keys": program.stream_keys,
        "memories": [buffer for buffer in program.buffers if buffer.kind == "memory"],
        "constants": _list_constants(program, packer),
        "rounding_offsets": ROUNDING_OFFSETS,
        "readings": describe_readings(design, sensor),
        "sensor_format": describe_sensor_format(design, sensor),
        "notes": ([] if decision else describe_classes(design)) + describe_targets(design),
        "encoding_notes": describe_encoding(design),
        "learning": describe_learning(design),
        "weight_type": parameters
        and get_type_name(get_enclosing_format(item.format for item in parameters)),
        "find_port": _find_port,
        "get_type_name": get_type_name,
    }
    return {
        f"{prefix}.h": render_template("c/network.h", **context),
        f"{prefix}.c": render_template("c/network.c", **context),
        f"{prefix}_test.c": render_template("c/test.c", **context),
        "Makefile": render_template("c/Makefile", **context),
    }


def count_c_bytes(design: Design) -> int:
    """Returns the bytes of the C's constants and learned parameters, with the default sensor."""
    design, sensor = attach_sensor(design, None)
    program, packer = _lower_for_c(design, sensor.format, CExpressionPrinter())
    arrays = _list_constants(program, packer) + program.parameter_buffers
    return sum(array.size * get_storage_format(array.format).width // 8 for array in arrays)


def _lower_for_c(
    design: Design, sensor: Format, printer: CExpressionPrinter
) -> tuple[Program, WeightPacker]:
    program = lower_design(design, sensor, get_storage_format)
    packer = WeightPacker(program, printer)
    lower_ternary_weights(program)
    return program, packer


def _list_constants(program: Program, packer: WeightPacker) -> list[Buffer]:
    unpacked = [buffer for buffer in program.buffers if buffer.kind == "constant"]
    return [item.weights for item in packer.sums.values()] + unpacked


def _format_function(
    printer: CExpressionPrinter,
    layer_pass: Pass,
    prefix: str,
    size_text: str,
    packed_sums: dict[Assignment, PackedSum],
) -> str:
    printer.locals = set()
    assignments = layer_pass.assignments
    body, prologue = [], []
    for assignment in assignments:
        body.append(f"/* {assignment.comment} */")
        if packed := packed_sums.get(assignment):
            prologue += packed.prologue
            body += packed.statements
        body += _format_assignment(printer, assignment)
    if layer_pass.size > 1 or any(
        re.search(rf"\b{NEURON}\b", line) for line in body if "/*" not in line
    ):
        body = format_loop(NEURON, size_text, body)
    draws = (draw for assignment in assignments for draw in assignment.random_draws)
    declarations = [
        f"const uint32_t {stream}_stream = draw_random_bits({stream.upper()}_KEY, state->step);"
        for stream in dict.fromkeys(draw.identifier for draw in draws)
    ]
    parameters = f"{prefix}_state *state"
    if port := _find_port(layer_pass):
        parameters += f", const {prefix}_{port.name} *{port.name}"
    header = [f"/* {layer_pass.comment} */", f"static void {layer_pass.name}({parameters})"]
    return "\n".join(header + indent_block("{", declarations + prologue + body, "}"))


def _format_assignment(printer: CExpressionPrinter, assignment: Assignment) -> list[str]:
    buffer, value = assignment.result.buffer, assignment.value
    target = printer.format_access(assignment.result)
    if buffer.kind == "register":
        buffer.format = replace(buffer.format, width=max(buffer.format.width, 32))
        if target not in printer.locals:
            printer.locals.add(target)
            target = f"{get_type_name(buffer.format)} {target}"
    printer.hoisted = None
    statements = [f"{target} = {printer.format_for_storage(value, buffer.format)};"]
    if len(statements[0]) > MAX_LINE_LENGTH - 12:  # format it again, with temporaries
        statements = printer.hoisted = []
        text = printer.format_for_storage(value, buffer.format)
        fits = len(target) + len(text) < MAX_LINE_LENGTH - 16
        statements += [f"{target} = {text};"] if fits else [f"{target} =", f"    {text};"]
    operator = {"add": "+", "subtract": "-"}.get(value.op)
    if operator and value.args[0].detail == assignment.result:
        if statements[-1].startswith(f"{target} = {target} {operator} "):
            statements[-1] = statements[-1].replace(f"= {target} {operator}", f"{operator}=", 1)
        elif statements[-1].startswith(f"    {target} {operator} "):  # on two lines
            operand = statements[-1].replace(f"{target} {operator} ", "", 1)
            statements[-2:] = [f"{target} {operator}=", operand]
    if loop := assignment.loop:
        count = printer.define_macro(loop.count_name, loop.count)
        statements = format_loop(INNER, count, statements)
    return statements


def _find_port(layer_pass: Pass) -> Buffer | None:
    accesses = (access for item in layer_pass.assignments for access in item.iter_reads())
    return next((access.buffer for access in accesses if access.buffer.kind == "port"), None)


def _format_decision(printer: CExpressionPrinter, program: Program) -> str | None:
    """Returns "argmax", a C condition for a binary classifier, or None if there is no one class."""
    decision = program.design.decision
    if decision is None or decision.threshold is None:
        return "argmax" if decision else None
    buffer, threshold = program.get_signal(decision.layer, decision.role), decision.threshold
    value = read_buffer(BufferAccess(buffer, (FIRST,)))
    if value.low > threshold or value.high <= threshold:  # the class is a constant
        return f"(void)state, {int(value.low > threshold)}"
    return printer.format_comparison(value, threshold)


def _collect_dependencies(function_names: set[str]) -> set[str]:
    """Adds the functions of templates/c/arithmetic.c.j2 that `function_names` call."""
    required = set(function_names)
    for width in (32, 64, WIDE_BITS):
        if any(name.startswith("round_") and name.endswith(str(width)) for name in function_names):
            required.add(f"shift_right{width}")
            if width == WIDE_BITS:
                required |= {"wide_extend", "wide_add", "wide_shift_left"}
    if "saturate128" in required:
        required.add("wide_truncate")
    return required
