"""Packs constant weight matrices at their width, and generates the C that sums their products."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.formats import Format
from neurosim.hardware.codegen.c_expressions import CExpressionPrinter, format_loop, get_type_name
from neurosim.hardware.codegen.rendering import indent_block
from neurosim.hardware.identifiers import make_unique_name
from neurosim.hardware.ir import expressions as ex
from neurosim.hardware.ir.expressions import Buffer, BufferAccess, Expr
from neurosim.hardware.ir.program import FIRST, INNER, NEURON, Assignment, Pass, Program
from neurosim.hardware.ir.ternary_weights import is_binary_matrix, is_ternary_matrix

MIN_WEIGHT_COUNT = 256  # a smaller matrix takes less flash than its unrolled loop
MAX_WEIGHT_BITS = 8

_BLOCK_ROWS = 4  # the sums that fit in a Cortex-M0's low registers
_UNROLLED_COLUMNS = 8  # so that the weights of one iteration fill whole bytes
_WORD_BITS = 32


@dataclass(frozen=True)
class BlockKernel:
    """A C function that computes the dot products of `row_count` neurons with one vector.

    A weight's field holds `offset` minus its code, because a Cortex-M0 loads unsigned bytes in one
    instruction, and GCC compiles a subtraction from a sum without a register move. A binary weight
    has only a bit for -1, and a ternary one also a bit for +1.
    """

    kind: Literal["binary", "ternary", "integer"]
    weight_bits: int
    offset: int
    row_count: int
    tail_column_count: int  # the columns after the last unrolled iteration
    input_type: str
    skips_zeros: bool
    # Whether a field is multiplied together with the next rows' fields above it in its byte, whose
    # sum is then subtracted once.
    omits_masks: bool = False

    def pack_codes(self, codes: NDArray[np.int64]) -> NDArray[np.uint8]:
        """Returns the bytes of each block of rows: by column, then by row, from bit 0."""
        fields = self.offset - codes if self.kind == "integer" else (codes < 0) + 2 * (codes > 0)
        fields = np.pad(fields, ((0, -len(codes) % self.row_count), (0, 0))).astype(np.uint8)
        blocks = fields.reshape(-1, self.row_count, codes.shape[1], 1).swapaxes(1, 2)
        bits = np.unpackbits(blocks, axis=-1, count=self.weight_bits, bitorder="little")
        return np.packbits(bits.reshape(len(blocks), -1), axis=1, bitorder="little")

    def describe_layout(self) -> str:
        field = {
            "binary": "1 bit, which is set for -1 and clear for +1",
            "ternary": "2 bits, of which the first is set for -1 and the second for +1",
            "integer": f"{self.weight_bits} bits, which hold {self.offset} minus its code",
        }[self.kind]
        return (
            f"Each {self.row_count} rows are interleaved, column by column, from bit 0 of a byte.\n"
            f" * A weight has {field}."
        )

    def format_input(self, element: str) -> str:
        """An unsigned load saves an instruction on a Cortex-M0."""
        if self.skips_zeros and self.input_type in ("int8_t", "int16_t"):
            return f"(u{self.input_type}){element}"
        return element if self.input_type != "uint32_t" else f"(int32_t){element}"

    def format_function(self, name: str) -> str:
        rows, step = range(self.row_count), _UNROLLED_COLUMNS
        advance = f"inputs += {step}, weights += {self.row_count * self.weight_bits}"
        body = [
            f"int32_t x, {', '.join(f'sum{row} = initial' for row in rows)};",
            *indent_block(f"for (; inputs != end; {advance}) {{", self._format_columns(step), "}"),
            *self._format_columns(self.tail_column_count),
            *(f"sums[{row}] = {self._format_total(row)};" for row in rows),
        ]
        tail = f", and {self.tail_column_count} more" if self.tail_column_count else ""
        header = [
            f"/* For {self.row_count} neurons, the dot products with the inputs up to end{tail}.",
            " * initial cancels the offset in the stored weights. */",
            f"static NOINLINE void {name}(",
            f"    const ROM uint8_t *weights, const {self.input_type} *inputs, "
            f"const {self.input_type} *end,",
            "    int32_t initial, int32_t *sums)",
        ]
        return "\n".join(header + indent_block("{", body, "}"))

    def _format_total(self, row: int) -> str:
        if self.omits_masks and (row + 1) * self.weight_bits % 8:
            correction = f"(sum{row + 1} - initial) * {2**self.weight_bits}"
            return f"sum{row} - {correction} /* the higher bits are the next row's */"
        return f"sum{row}"

    def _format_columns(self, column_count: int) -> list[str]:
        lines = []
        for column in range(column_count):
            value = self.format_input(f"inputs[{column}]")
            lines.append(f"x = (int32_t){value} * 2;" if self.kind == "binary" else f"x = {value};")
            additions = [
                line
                for row in range(self.row_count)
                for line in self._format_addition(f"sum{row}", column * self.row_count + row)
            ]
            lines += (
                indent_block("if (x != 0) {", additions, "}") if self.skips_zeros else additions
            )
        return lines

    def _format_addition(self, total: str, field_index: int) -> list[str]:
        bits = self.weight_bits
        index, shift = divmod(field_index * bits, 8)
        if self.kind != "integer":
            return [
                f"if (weights[{index}] & 0x{1 << shift + bit:02X}) {total} {operator}= x;"
                for bit, operator in enumerate("-+"[:bits])
            ]
        field = f"weights[{index}]" + (f" >> {shift}" if shift else "")
        if shift + bits < 8 and not self.omits_masks:
            field += f" & {2**bits - 1}"
        elif shift + bits > 8:
            field += f" | (weights[{index + 1}] & {2 ** (shift + bits - 8) - 1}) << {8 - shift}"
        return [f"{total} -= {f'({field})' if ' ' in field else field} * x;"]


@dataclass(frozen=True)
class PackedSum:
    """The replacement of one inner loop.

    Attributes:
        weights: The packed array.
        prologue: The statements before the loop over neurons.
        statements: Those before the assignment, which then adds the neuron's whole dot product.
    """

    weights: Buffer
    prologue: list[str]
    statements: list[str]


class WeightPacker:
    """Rewrites the inner loops of `program` over constant matrices.

    Attributes:
        sums: The code that each rewritten assignment needs.
        kernels: The name of each C function that this code calls.
    """

    def __init__(self, program: Program, printer: CExpressionPrinter) -> None:
        self.sums: dict[Assignment, PackedSum] = {}
        self.kernels: dict[BlockKernel, str] = {}
        self._program, self._printer = program, printer
        read_counts = Counter(a.buffer for item in program.assignments for a in item.iter_reads())
        for layer_pass in program.passes:
            for item in layer_pass.assignments:
                if _is_packable(layer_pass, item, read_counts):
                    self._pack_assignment(item)

    def _pack_assignment(self, item: Assignment) -> None:
        assert item.term
        weight, source = item.term.args
        matrix, levels = weight.detail.buffer, _find_levels(self._program, source)
        if is_binary_matrix(matrix) and levels and levels[0] in (0, -levels[1]):
            self.sums[item], text = self._pack_into_words(matrix, source.detail, levels)
        else:
            self.sums[item], text = self._pack_into_blocks(matrix, source)
        bound = int(abs(matrix.codes).sum(axis=1).max()) * max(-source.low, source.high)
        format = Format(True, 32, item.term.fraction_bits)
        products = ex.read_buffer(
            BufferAccess(Buffer(text, text, "register", format, -bound, bound))
        )
        total = ex.add_signed(item.value.args[0], products, item.sign)
        item.value = ex.override_range(total, item.value.low, item.value.high)
        item.loop = item.term = None

    def _pack_into_blocks(self, matrix: Buffer, source: Expr) -> tuple[PackedSum, str]:
        """Returns the code, and the C expression for a neuron's dot product."""
        assert matrix.codes is not None
        kernel, name = _select_kernel(matrix, source), matrix.name
        if kernel not in self.kernels:
            stem = f"{kernel.weight_bits}bit" if kernel.kind == "integer" else kernel.kind
            self.kernels[kernel] = make_unique_name(f"dot_{stem}", set(self.kernels.values()))
        rows, column_count = kernel.row_count, matrix.shape[1]
        inputs, initial = f"{name}_inputs", f"{name}_correction" if kernel.offset else "0"
        first_input = self._printer.format_access(replace(source.detail, index=(FIRST,)))
        prologue = [
            f"const {kernel.input_type} *const {inputs} = &{first_input};",
            f"int32_t {name}_dots[{rows}];",
        ]
        if kernel.offset:
            prologue += _format_correction(kernel, initial, inputs, column_count)
        call = [
            f"{self.kernels[kernel]}({name}[{NEURON} / {rows}],",
            f"    {inputs}, {inputs} + {column_count - kernel.tail_column_count},",
            f"    {initial}, {name}_dots);",
        ]
        array = _make_array(matrix, kernel.pack_codes(matrix.codes), kernel.describe_layout())
        statements = indent_block(f"if ({NEURON} % {rows} == 0) {{", call, "}")
        return PackedSum(array, prologue, statements), f"{name}_dots[{NEURON} % {rows}]"

    def _pack_into_words(
        self, matrix: Buffer, source: BufferAccess, levels: tuple[int, int]
    ) -> tuple[PackedSum, str]:
        """As `_pack_into_blocks`, for binary weights and inputs that take only the two `levels`."""
        assert matrix.codes is not None
        name, column_count = matrix.name, matrix.shape[1]
        padding = (0, 0), (0, -column_count % _WORD_BITS)  # set bits, which match no input bit
        bits = np.pad(matrix.codes > 0, padding, constant_values=True)
        words = np.packbits(bits, axis=1, bitorder="little").view("<u4")
        word_count, word = words.shape[1], f"{name}_inputs[{INNER} / {_WORD_BITS}]"
        prologue = [
            f"uint32_t {name}_inputs[{word_count}]; /* a set bit for each input that is on */",
            *format_loop(
                INNER,
                column_count,
                [
                    f"const uint32_t is_on = {self._printer.format_access(source)} > 0;",
                    f"const uint32_t bit = {INNER} % {_WORD_BITS};",
                    f"{word} =",
                    f"    bit ? {word} | is_on << bit : is_on;",
                ],
            ),
        ]
        function = "dot_xnor" if levels[0] else "dot_and"
        self._printer.runtime_functions |= {function, "count_set_bits"}
        call = f"{function}({name}[{NEURON}], {name}_inputs, {column_count})"
        scale = f" * {levels[1]}" if levels[1] > 1 else ""
        statements = [f"const int32_t {name}_dot =", f"    {call}{scale};"]
        layout = "A weight has 1 bit, which is set for +1 and clear for -1, from bit 0 of a word."
        return PackedSum(_make_array(matrix, words, layout), prologue, statements), f"{name}_dot"


def _is_packable(layer_pass: Pass, item: Assignment, read_counts: Counter[Buffer]) -> bool:
    """Whether `item` adds exact products of a narrow constant matrix and a contiguous vector."""
    term = item.term
    if not term or term.op != "multiply" or any(factor.op != "read" for factor in term.args):
        return False
    weights, source = (factor.detail for factor in term.args)
    matrix = weights.buffer
    is_written = any(other.result.buffer is source.buffer for other in layer_pass.assignments)
    return (
        matrix.kind == "constant"
        and matrix.size >= MIN_WEIGHT_COUNT
        and (matrix.format.width <= MAX_WEIGHT_BITS or is_ternary_matrix(matrix))
        and (weights.index, source.index, read_counts[matrix]) == ((NEURON, INNER), (INNER,), 1)
        and source.buffer.kind == "memory"
        and (source.is_delayed or not is_written)
        and not _may_overflow(_select_kernel(matrix, term.args[1]), matrix, term.args[1])
    )


def _may_overflow(kernel: BlockKernel, matrix: Buffer, source: Expr) -> bool:
    """Whether a partial sum of `kernel` could exceed `int32_t`."""
    max_factor = kernel.offset + (1 << (8 if kernel.omits_masks else kernel.weight_bits))
    return matrix.shape[1] * max(-source.low, source.high) * max_factor >= 2**31


def _select_kernel(matrix: Buffer, source: Expr) -> BlockKernel:
    """An input that is never negative, such as a pixel or a ReLU's output, is often 0."""
    kernel = BlockKernel(
        "integer",
        matrix.format.width,
        matrix.format.max_code,
        row_count=min(matrix.shape[0], _BLOCK_ROWS),
        tail_column_count=matrix.shape[1] % _UNROLLED_COLUMNS,
        input_type=get_type_name(source.detail.buffer.format),
        skips_zeros=source.low == 0,
    )
    if is_binary_matrix(matrix):
        return replace(kernel, kind="binary", weight_bits=1, offset=1)
    if is_ternary_matrix(matrix):
        return replace(kernel, kind="ternary", weight_bits=2, offset=0)
    is_aligned = 8 % kernel.weight_bits == 0 and kernel.row_count * kernel.weight_bits % 8 == 0
    unmasked = replace(kernel, omits_masks=is_aligned)
    return kernel if _may_overflow(unmasked, matrix, source) else unmasked


def _find_levels(program: Program, source: Expr) -> tuple[int, int] | None:
    """Returns the least and the greatest code of `source`, if it provably takes no other."""
    buffer, levels = source.detail.buffer, (source.low, source.high)

    def is_level(value: Expr) -> bool:
        if value.op == "select":
            return all(map(is_level, value.args[1:]))
        return value.low == value.high and value.low in levels

    values = [item.value for item in program.assignments if item.result.buffer is buffer]
    has_valid_initial_codes = buffer.codes is None or np.isin(buffer.codes, levels).all()
    has_two_levels = source.high - source.low == 1 or (
        has_valid_initial_codes and all(map(is_level, values))
    )
    return levels if has_two_levels and source.high > 0 else None


def _make_array(matrix: Buffer, words: np.ndarray, layout: str) -> Buffer:
    format = Format(False, 8 * words.itemsize, 0)
    comment = f"{matrix.comment}, in {matrix.format}.\n * {layout}"
    return replace(matrix, format=format, shape=words.shape, comment=comment, codes=words)


def _format_correction(kernel: BlockKernel, name: str, inputs: str, count: int) -> list[str]:
    """Declares `name` as the kernel's offset times the sum of `count` inputs."""
    step = math.gcd(count, _UNROLLED_COLUMNS)
    start = f"const {kernel.input_type} *p = {inputs}"
    header = f"for ({start}; p != {inputs} + {count}; p += {step}) {{"
    additions = [f"{name} += {kernel.format_input(f'p[{index}]')};" for index in range(step)]
    return [
        f"int32_t {name} = 0; /* the offset times the sum of the inputs */",
        *indent_block(header, additions, "}"),
        *([f"{name} *= {kernel.offset};"] if kernel.offset > 1 else []),
    ]
