"""Replaces products with constant binary and ternary weights by selections of x, 0 or -x."""

from dataclasses import replace
from functools import cache

from neurosim.backends.formats import Format
from neurosim.hardware.ir import expressions as ex
from neurosim.hardware.ir.expressions import Buffer, Expr
from neurosim.hardware.ir.program import Program


def is_ternary_matrix(buffer: Buffer) -> bool:
    """Whether `buffer` is a constant matrix of -1, 0 and 1, with at least two of those codes."""
    is_matrix = buffer.kind == "constant" and len(buffer.shape) == 2
    return is_matrix and -1 <= buffer.low < buffer.high <= 1


def is_binary_matrix(buffer: Buffer) -> bool:
    """Whether `buffer` is a constant matrix of -1 and 1."""
    return is_ternary_matrix(buffer) and buffer.codes is not None and bool(buffer.codes.all())


def lower_ternary_weights(program: Program) -> None:
    """Stores binary weights in 1 bit and ternary weights in 2, and multiplies by neither."""
    matrices = set(filter(is_ternary_matrix, program.buffers))
    binary_matrices = set(filter(is_binary_matrix, matrices))
    for buffer in matrices:
        assert buffer.codes is not None
        if buffer in binary_matrices:
            buffer.codes, buffer.low = (buffer.codes + 1) // 2, 0
            buffer.comment += "; 0 stands for -1"
        is_signed = buffer.low < 0
        buffer.format = Format(is_signed, 1 + is_signed, buffer.format.fraction_bits)

    def select_product(weight: Expr, factor: Expr) -> Expr:
        code, negated = ex.read_buffer(weight.detail), ex.negate_exact(factor)
        if weight.detail.buffer in binary_matrices:
            return ex.select_if_greater(code, 0, factor, negated)
        zero = ex.make_constant(0, factor.fraction_bits)
        return ex.select_if_greater(code, 0, factor, ex.select_if_greater(code, -1, zero, negated))

    def is_weight(value: Expr) -> bool:
        return value.op == "read" and value.detail.buffer in matrices

    @cache  # so that a node with two uses stays one node
    def replace_products(value: Expr) -> Expr:
        if value.op == "multiply" and is_weight(value.args[0]):
            product = select_product(value.args[0], replace_products(value.args[1]))
        elif is_weight(value) and value.detail.buffer in binary_matrices:
            product = select_product(value, ex.make_constant(1))
        else:
            return replace(value, args=tuple(map(replace_products, value.args)))
        return ex.reinterpret_fraction(product, value.fraction_bits)

    for item in program.assignments:
        item.value = replace_products(item.value)
        item.term = item.term and replace_products(item.term)
