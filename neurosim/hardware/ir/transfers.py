"""Lowers transfer functions, their derivatives and vetoes."""

import numpy as np

from neurosim.backends.tables import (
    EXPONENTIAL_FRACTION_BITS,
    LookupTable,
)
from neurosim.hardware.ir import expressions as ex
from neurosim.hardware.ir import graph as g
from neurosim.hardware.ir.builder import (
    ProgramBuilder,
    describe_operand,
    make_access,
    make_constant_array,
    make_memory,
)
from neurosim.hardware.ir.division import divide_for_encoding
from neurosim.hardware.ir.expressions import Buffer, BufferAccess, Expr, read_buffer
from neurosim.hardware.ir.program import INNER, NEURON, InnerLoop, Pass

TABLE_ENTRY_NAME = "entry"  # the `short_name` of every lookup table


def lower_transfer(builder: ProgramBuilder, value: g.Value, node: g.Transfer) -> None:
    function, output = node.function, builder.read_operand(node.potential, NEURON)
    if function.table and function.kind == "softmax":
        _lower_softmax(builder, value, output, function.table)
        return
    layer_pass = builder.add_value_pass(value)
    on, off = _get_level(value, "on", function.on_code), _get_level(value, "off", function.off_code)
    if function.kind == "threshold":
        output = ex.select_if_greater(output, 0 if function.strict else -1, on, off)
    elif function.table:
        output = _lower_lookup(
            builder, layer_pass, function.name, output, function.table, on.fraction_bits
        )
    elif function.capped:
        output = ex.align_fraction(output, max(output.fraction_bits, 0))
        output = ex.saturate_to_range(output, 0, 2**output.fraction_bits)
    elif function.kind == "rectifier":
        output = ex.saturate_to_range(output, 0, max(output.high, 0))
    output = builder.quantize_value(output, value.signal)
    builder.assign_value(
        layer_pass, value, output, f"{function.name}({describe_operand(node.potential)})"
    )


def lower_winner(builder: ProgramBuilder, value: g.Value, node: g.Winner) -> None:
    layer_pass, layer = builder.add_value_pass(value), value.signal.owner
    comment = "whether an earlier neuron has won"
    flag = make_memory(f"{layer.identifier}_has_winner", "has_winner", 1, (0, 1), 0, comment)
    has_winner = layer_pass.initialize_scalar(flag, 0)
    excess = ex.subtract_exact(
        *(builder.read_operand(v, NEURON) for v in (node.sums, node.maximum))
    )
    on, off = _get_level(value, "on", node.on_code), _get_level(value, "off", 0)
    if_largest = ex.select_if_greater(read_buffer(has_winner), 0, off, on)
    output = ex.select_if_greater(excess, -1, if_largest, off)
    builder.assign_value(layer_pass, value, output, "1 for the first of the largest sums")
    updated = ex.select_if_greater(excess, -1, ex.make_constant(1), read_buffer(has_winner))
    comment = "has_winner = 1 if this sum is the maximum"
    layer_pass.add_assignment("record_winner", comment, has_winner, updated)


def lower_derivative(builder: ProgramBuilder, value: g.Value, node: g.Derivative) -> None:
    output, (mantissa, shift) = builder.read_operand(node.output, NEURON), node.function.gain
    gain = ex.make_constant(mantissa, shift, f"{value.signal.identifier}_gain")
    scaled_output = ex.multiply_exact(output, gain, shared=False)
    if node.function.is_unipolar:
        complement = ex.subtract_exact(ex.make_constant(1), output)
        formula, exact = "y * (1 - y)", ex.multiply_exact(scaled_output, complement)
    else:
        square = ex.multiply_exact(scaled_output, output)
        formula, exact = "(1 - y * y)", ex.subtract_exact(gain, square)
    if (mantissa, shift) != (1, 0):
        formula = f"{mantissa * 2.0**-shift:g} * {formula}"
    derivative = builder.quantize_value(exact, value.signal)
    builder.assign_value(builder.add_value_pass(value), value, derivative, f"Q({formula})")


def lower_veto(builder: ProgramBuilder, value: g.Value, node: g.Veto) -> None:
    layer_pass, output = builder.add_value_pass(value), builder.read_operand(node.output, NEURON)
    flag = layer_pass.make_register("vetoed", 0, 1, 0)
    vetoed = layer_pass.add_assignment("clear_veto", "vetoed = 0", flag, ex.make_constant(0))
    source = builder.read_operand(node.source, INNER)
    if_connected = ex.select_if_greater(source, 0, ex.make_constant(1), vetoed)
    mask = builder.read_weight(node.mask, NEURON, INNER)
    updated = ex.select_if_greater(mask, 0, if_connected, vetoed)
    loop = InnerLoop(node.mask.size, f"{node.mask.identifier}_columns")
    comment = "vetoed = 1 if the source of a veto is above 0"
    layer_pass.add_assignment("apply_veto", comment, flag, updated, loop)
    output = ex.select_if_greater(vetoed, 0, _get_level(value, "off", node.off_code), output)
    builder.assign_value(layer_pass, value, output, "off if vetoed")


def _get_level(value: g.Value, level: str, code: int) -> Expr:
    """Returns the code of `value` for a neuron that is "on" or "off"."""
    assert value.signal.encoding
    name = f"{value.signal.owner.identifier}_{level}_code"
    return ex.make_constant(code, value.signal.encoding.format.fraction_bits, name)


def _lower_lookup(
    builder: ProgramBuilder,
    layer_pass: Pass,
    function_name: str,
    potential: Expr,
    table: LookupTable,
    entry_fraction_bits: int,
) -> Expr:
    """Keeps only the entries that `potential` can select, and one entry of each constant tail."""
    fraction_bits = min(potential.fraction_bits, table.cell_fraction_bits)
    cell = ex.round_to_fraction(potential, fraction_bits, "half_up")
    stride = 2 ** (table.cell_fraction_bits - fraction_bits)
    first, last = table.first_index, table.first_index + len(table.entries) - 1
    start, end = (min(max(i, first // stride), -(-last // stride)) for i in (cell.low, cell.high))
    cells = range(start, end + 1)
    entries = table.entries[[min(max(index * stride, first), last) - first for index in cells]]
    changes = np.flatnonzero(np.diff(entries))
    if not len(changes):
        return ex.make_constant(int(entries[0]), entry_fraction_bits)
    entries, first_cell = entries[changes[0] : changes[-1] + 2], cells[changes[0]]
    cell = ex.saturate_to_range(cell, first_cell, first_cell + len(entries) - 1)
    offset = ex.subtract_exact(cell, ex.make_constant(first_cell, fraction_bits))
    comment = f"the index of the nearest table entry; entries are 2^{-fraction_bits} apart"
    table_index = layer_pass.assign_register("table_index", comment, offset)

    first_value = first_cell * 2.0**-fraction_bits
    comment = f"{function_name}, from {first_value:g} in steps of 2^{-fraction_bits}"
    format = ex.get_minimal_format(int(entries.min()), int(entries.max()), entry_fraction_bits)
    buffer = builder.shared_buffers.setdefault(  # layers share identical tables
        (comment, format, entries.tobytes()),
        make_constant_array(
            f"{layer_pass.owner}_table", TABLE_ENTRY_NAME, entries, comment, format
        ),
    )
    return read_buffer(BufferAccess(buffer, indirect_index=table_index.detail))


def _lower_softmax(
    builder: ProgramBuilder, value: g.Value, potential: Expr, table: LookupTable
) -> None:
    encoding, fraction_bits = value.signal.encoding, EXPONENTIAL_FRACTION_BITS
    assert encoding
    owner, one_code = value.signal.owner.identifier, 2**fraction_bits
    comment = "Softmax: exponentiation"
    exp_pass = builder.add_pass(owner, "compute", "compute_exponentials", comment, value.size)

    def make_scratch(name: str, size: int, high: int) -> Buffer:
        return make_memory(
            f"{owner}_{name}", name, size, (0, high), fraction_bits, f"softmax's {name}"
        )

    exponentials = make_access(make_scratch("exponentials", value.size, one_code), NEURON)
    divisor = exp_pass.initialize_scalar(make_scratch("divisor", 1, one_code * value.size), 0)
    entry = _lower_lookup(builder, exp_pass, "exp", potential, table, fraction_bits)
    comment = "exponential = exp(potential)"
    exponential = exp_pass.add_assignment("compute_exponential", comment, exponentials, entry)
    running_sum = ex.add_exact(read_buffer(divisor), exponential)
    running_sum = ex.override_range(running_sum, 0, divisor.buffer.high)
    exp_pass.add_assignment("accumulate_divisor", "divisor += exponential", divisor, running_sum)

    output_pass = builder.add_value_pass(value)
    quotient = divide_for_encoding(
        output_pass, exponential, read_buffer(divisor), encoding, is_ratio=True
    )
    output = builder.quantize_value(quotient, value.signal)
    builder.assign_value(output_pass, value, output, "Q(exponential / divisor)")
