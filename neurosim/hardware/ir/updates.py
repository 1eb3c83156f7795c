"""Lowers weight updates, with their learning rates, momentum and weight decay."""

import numpy as np

from neurosim.backends.formats import Encoding
from neurosim.backends.kernels.momentum import VELOCITY_BITS
from neurosim.hardware.identifiers import quote_for_comment
from neurosim.hardware.ir import expressions as ex
from neurosim.hardware.ir import graph as g
from neurosim.hardware.ir.builder import (
    ProgramBuilder,
    describe_encoding,
    describe_operand,
    make_access,
    make_constant_array,
    make_memory,
)
from neurosim.hardware.ir.expressions import Buffer, BufferAccess, Expr, RandomDraw, read_buffer
from neurosim.hardware.ir.program import FIRST, INNER, NEURON, InnerLoop, Pass

_VELOCITY_LIMIT = 2**62  # a velocity saturates here


def lower_update(builder: ProgramBuilder, update: g.Update) -> None:
    """A matrix takes an inner loop for each row. A bias takes one iteration of the pass each."""
    parameter, rate = update.parameter, _read_rate(builder, update.rate)
    is_matrix = parameter.codes.ndim == 2
    row, column = (NEURON, INNER) if is_matrix else (FIRST, NEURON)
    exact, formula = ex.make_constant(0), ""
    for product in update.products:
        # The factor that the inner loop does not index is multiplied by the rate beforehand.
        swaps = not is_matrix and not product.relative
        outer, inner = (product.pre, product.post) if swaps else (product.post, product.pre)
        factor, name = builder.read_operand(inner, column), describe_operand(inner)
        if product.relative:
            factor = ex.subtract_exact(factor, builder.read_weight(parameter, row, column))
            name = f"({name} - w)"
        term = ex.multiply_exact(_multiply_by_rate(builder, update, rate, outer), factor)
        exact = ex.add_signed(exact, term, product.sign)
        formula += f" {'+' if product.sign > 0 else '-'} update" + f" * {name}" * (name != "1")
    if update.skips_diagonal and is_matrix:
        name, mask = f"{parameter.identifier}_mask", 1 - np.eye(parameter.size, dtype=np.int64)
        array = make_constant_array(name, "mask", mask, "0 on the diagonal")
        is_updated, zero = read_buffer(BufferAccess(array, (row, column))), ex.make_constant(0)
        exact = ex.select_if_greater(
            is_updated, 0, exact, ex.align_fraction(zero, exact.fraction_bits)
        )
    elif update.skips_diagonal:
        exact = ex.make_constant(0)
    weight = builder.access_parameter(parameter, row, column)
    if update.decay[0]:
        decay = ex.make_constant(*update.decay, "weight_decay")
        coefficient = ex.multiply_exact(rate, decay, shared=False)
        exact = ex.subtract_exact(
            exact, ex.multiply_exact(read_buffer(weight), coefficient, shared=False)
        )
        formula += " - rate * decay * w"

    layer_pass, encoding = (
        _add_update_pass(builder, parameter, len(parameter.codes)),
        parameter.encoding,
    )
    loop = InnerLoop(parameter.size, f"{parameter.identifier}_columns") if is_matrix else None
    formula = formula.removeprefix(" + ")
    if update.rate.momentum[0]:
        exact = _update_velocity(builder, layer_pass, update, exact, formula, loop)
        formula = "velocity"
    random_bits = builder.design.backend.random_bits
    rounded = ex.round_to_encoding(exact, encoding, _make_draw(parameter), random_bits)
    value = ex.apply_overflow(ex.add_exact(read_buffer(weight), rounded), encoding)
    name = "w" if is_matrix else describe_operand(parameter)
    comment = f"{name} += round({formula}): {describe_encoding(encoding)}"
    layer_pass.add_assignment(f"update_{parameter.role}", comment, weight, value, loop)
    weight.buffer.is_result = True


def _add_update_pass(builder: ProgramBuilder, parameter: g.Parameter, size: int) -> Pass:
    comment = f"The parameter updates of {quote_for_comment(parameter.owner.name)}"
    return builder.add_pass(
        parameter.owner.identifier, "update", "update_parameters", comment, size
    )


def _make_draw(parameter: g.Parameter, start: int = 0) -> RandomDraw:
    strides = (parameter.size, 1) if parameter.codes.ndim == 2 else (1, 0)
    return RandomDraw(parameter.name, parameter.identifier, *strides, start)


def _multiply_by_rate(
    builder: ProgramBuilder, update: g.Update, rate: Expr, operand: g.Operand
) -> Expr:
    """Returns rate * operand for the current neuron. Updates with the same factors share it."""
    key = update.rate, operand if isinstance(operand, g.Value) else update  # a parameter can change
    if key not in builder.shared_buffers or not isinstance(operand, g.Value):
        layer_pass = _add_update_pass(builder, update.parameter, operand.size)
        value = ex.multiply_exact(builder.read_operand(operand, NEURON), rate)
        comment = f"update = rate * {describe_operand(operand)}, exactly"
        name, bounds = f"{layer_pass.owner}_update", (value.low, value.high)
        buffer = make_memory(name, "update", operand.size, bounds, value.fraction_bits, comment)
        if rate.op == "constant":
            comment += f"; the rate is {rate.low} / 2^{rate.fraction_bits}"
        layer_pass.add_assignment("compute_update", comment, make_access(buffer, NEURON), value)
        builder.shared_buffers[key] = buffer
    return read_buffer(make_access(builder.shared_buffers[key], NEURON))


def _update_velocity(
    builder: ProgramBuilder,
    layer_pass: Pass,
    update: g.Update,
    exact: Expr,
    formula: str,
    loop: InnerLoop | None,
) -> Expr:
    """Returns the new velocity. Its range is the fixed point of momentum * v + increment."""
    parameter, (mantissa, shift) = update.parameter, update.rate.momentum
    assert parameter.velocity is not None
    fraction_bits = parameter.encoding.format.fraction_bits + VELOCITY_BITS
    encoding = Encoding(ex.get_minimal_format(-1, 0, fraction_bits), parameter.encoding.rounding)
    draw = _make_draw(parameter, start=parameter.codes.size)  # after the draws of the weights
    increment = ex.round_to_encoding(exact, encoding, draw, builder.design.backend.random_bits)
    bound = -(-max(increment.high, -increment.low) * 2**shift // (2**shift - mantissa))
    bound = max(
        bound,
        int(np.abs(parameter.velocity).max()),
        builder.proved_bounds.get(parameter, (0, 1))[1],
    )
    builder.proved_bounds[parameter] = -bound, bound
    can_saturate = builder.assumed_bounds.get(parameter, (0, _VELOCITY_LIMIT))[1] >= _VELOCITY_LIMIT
    low, high = (
        (-_VELOCITY_LIMIT, _VELOCITY_LIMIT) if can_saturate else builder.assumed_bounds[parameter]
    )
    if parameter not in builder.shared_buffers:
        name, comment = f"{parameter.identifier}_velocity", f"velocity of {parameter.identifier}"
        buffer = make_memory(name, "velocity", 0, (low, high), fraction_bits, comment)
        buffer.shape, buffer.codes = parameter.codes.shape, parameter.velocity
        builder.shared_buffers[parameter] = buffer
    velocity = BufferAccess(
        builder.shared_buffers[parameter], (NEURON, INNER) if loop else (NEURON,)
    )
    momentum = ex.make_constant(mantissa, shift, "momentum_mantissa")
    decayed = ex.multiply_exact(read_buffer(velocity), momentum, shared=False)
    value = ex.add_exact(ex.round_to_fraction(decayed, fraction_bits, "toward_zero"), increment)
    value = (ex.saturate_to_range if can_saturate else ex.override_range)(value, low, high)
    comment = f"velocity = toward_zero({mantissa} / 2^{shift} * velocity) + round({formula})"
    return layer_pass.add_assignment(
        f"update_{parameter.role}_velocity", comment, velocity, value, loop
    )


def _read_rate(builder: ProgramBuilder, rate: g.Rate) -> Expr:
    if len(rate.values) == 1:
        return ex.make_constant(*rate.values[0], f"{rate.identifier}_mantissa")
    if rate not in builder.shared_buffers:
        builder.shared_buffers[rate] = _advance_schedule(builder, rate)
    return read_buffer(BufferAccess(builder.shared_buffers[rate], (FIRST,)))


def _advance_schedule(builder: ProgramBuilder, rate: g.Rate) -> Buffer:
    """Returns the current row's rate, from tables of the rates and of their durations."""
    owner, last_index = rate.identifier, len(rate.values) - 1
    layer_pass = builder.add_pass(owner, "update", "advance_schedule", "The rate schedule", 1)

    def make_counter(name: str, high: int, comment: str) -> BufferAccess:
        buffer = make_memory(f"{owner}_{name}", name, 1, (0, high), 0, comment)
        buffer.codes = np.zeros(1, np.int64)
        return BufferAccess(buffer, (FIRST,))

    def read_table(name: str, codes: list[int], fraction_bits: int, comment: str) -> Expr:
        format = ex.get_minimal_format(0, max(codes), fraction_bits)
        table = make_constant_array(f"{owner}_{name}s", name, np.array(codes), comment, format)
        return read_buffer(BufferAccess(table, indirect_index=segment))

    segment = make_counter("segment", last_index, "the position in the rate schedule")
    elapsed = make_counter("elapsed", max(rate.durations), "the rows learned at the current rate")
    fraction_bits = max(shift for _, shift in rate.values)
    codes = [mantissa << fraction_bits - shift for mantissa, shift in rate.values]
    value = read_table("value", codes, fraction_bits, "the schedule's learning rates")
    bounds = value.low, value.high
    current = make_memory(f"{owner}_current", "rate", 1, bounds, fraction_bits, "the learning rate")
    layer_pass.add_assignment("load", "this row's rate", BufferAccess(current, (FIRST,)), value)

    zero, one = ex.make_constant(0), ex.make_constant(1)
    duration = read_table("duration", list(rate.durations), 0, "the number of rows at each rate")
    count = ex.add_exact(read_buffer(elapsed), one)
    count = ex.select_if_greater(ex.subtract_exact(duration, count), 0, count, zero)
    count = ex.override_range(count, 0, elapsed.buffer.high)
    count = layer_pass.add_assignment("count_row", "0 after this rate's last row", elapsed, count)
    following = ex.saturate_to_range(ex.add_exact(read_buffer(segment), one), 0, last_index)
    following = ex.select_if_greater(count, 0, read_buffer(segment), following)
    layer_pass.add_assignment("select_segment", "the next row's position", segment, following)
    return current
