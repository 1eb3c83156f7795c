"""Formats expressions as C99, computing each node in the narrowest type that its range allows."""

import re
from typing import NamedTuple

from neurosim.backends.formats import Format
from neurosim.common.errors import InputError
from neurosim.hardware.codegen.rendering import MAX_LINE_LENGTH, indent_block
from neurosim.hardware.identifiers import make_unique_name
from neurosim.hardware.ir.expressions import BufferAccess, Expr, RandomDraw, get_minimal_format
from neurosim.hardware.ir.program import FIRST, INNER, NEURON

WIDE_BITS = 128  # C99 has no such integer type, so generated code uses a struct and functions

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*"}
_CONDITIONAL, _ADDITIVE, _MULTIPLICATIVE, _PRIMARY = range(4)  # operator precedences
_MIN_HOISTED_LENGTH = 28  # in characters


class _CExpression(NamedTuple):
    text: str
    precedence: int
    width: int  # of its type, counted as signed


def get_storage_format(format: Format) -> Format:
    """Widens `format` to the smallest C integer type that holds it."""
    width = next((bits for bits in (8, 16, 32, 64) if bits >= format.width), WIDE_BITS)
    return Format(format.signed, width, format.fraction_bits)


def get_type_name(format: Format) -> str:
    width = get_storage_format(format).width
    return "wide" if width == WIDE_BITS else f"{'' if format.signed else 'u'}int{width}_t"


def format_loop(counter: str, count: int | str, body: list[str]) -> list[str]:
    header = f"for (uint32_t {counter} = 0; {counter} < {count}; {counter}++) {{"
    return indent_block(header, body, "}")


def format_draw_position(
    draw: RandomDraw, literal_template: str = "{}", counters: tuple[str, str] = (NEURON, INNER)
) -> str:
    """Returns the position of `draw` in its stream. The syntax is also valid Verilog."""
    strides = zip(counters, (draw.neuron_stride, draw.inner_stride), strict=True)
    terms = [
        counter if stride == 1 else f"{counter} * {literal_template.format(stride)}"
        for counter, stride in strides
        if stride
    ]
    if draw.start:
        terms.append(literal_template.format(draw.start))
    return " + ".join(terms)


class CExpressionPrinter:
    """Formats expressions, and records the runtime functions and macros that they use."""

    def __init__(self) -> None:
        self.runtime_functions: set[str] = set()
        self.defines: dict[str, str] = {}
        self.hoisted: list[str] | None = None  # if a list, it receives temporaries' declarations
        self.locals: set[str] = set()

    def format_access(self, access: BufferAccess) -> str:
        buffer, indices = access.buffer, list(access.index)
        if buffer.kind == "register":
            return buffer.short_name
        if access.indirect_index:
            indices = [self.format_access(access.indirect_index)]
        if access.base:
            indices[0] = f"{access.base} + {indices[0]}".removesuffix(f" + {FIRST}")
        name = f"state->{buffer.name}" if buffer.kind == "memory" else buffer.name
        return name + "".join(f"[{index}]" for index in indices)

    def format_for_storage(self, value: Expr, format: Format) -> str:
        """Formats `value` for assignment to the C type that holds `format`."""
        type_name, width = get_type_name(format), get_storage_format(format).width
        if value.op == "read" and get_type_name(value.detail.buffer.format) == type_name:
            return self.format_access(value.detail)
        if format.signed and width >= 32:
            return self._format_expression(value, width)
        text = self._format_expression(value, min(_select_width(value.working_bits), 64), _PRIMARY)
        return text if value.op == "constant" else f"({type_name}){text}"

    def format_comparison(self, value: Expr, threshold: int) -> str:
        """Formats the condition that the code of `value` is greater than `threshold`."""
        width = _select_width(value.bits)
        text = self._format_expression(value, width, _ADDITIVE)
        if width == WIDE_BITS:
            text = self._format_call("saturate128", text, threshold, threshold + 1)
        return f"{text} >= 0" if threshold == -1 else f"{text} > {threshold}"

    def _format_expression(
        self, value: Expr, width: int, min_precedence: int = _CONDITIONAL, *, cast: bool = False
    ) -> str:
        """The result's type converts implicitly to `width` bits, or with `cast` has that width."""
        if value.op == "constant":
            return self._format_constant(value, width, cast)
        text, precedence, type_width = self._format_operation(value)
        if type_width != width and width == WIDE_BITS:
            text, precedence, type_width = self._format_call("wide_extend", text), _PRIMARY, width
        elif type_width != width and type_width == WIDE_BITS:
            text, precedence, type_width = self._format_call("wide_truncate", text), _PRIMARY, 64
        if type_width > width or (cast and type_width != width):
            return f"(int{width}_t)" + (text if precedence == _PRIMARY else f"({text})")
        return text if precedence >= min_precedence else f"({text})"

    def _format_constant(self, value: Expr, width: int, cast: bool) -> str:
        code, name = value.low, value.detail
        if width == WIDE_BITS:
            return f"(wide){{{code % 2**64:#x}u, {(code >> 64) % 2**64:#x}u}}"
        text = self.define_macro(name, code) if name else _format_literal(code)
        return f"(int{width}_t){text}" if cast else text

    def define_macro(self, name: str, code: int) -> str:
        """Returns `name` in upper case, with a number appended if it has another value."""
        literal = _format_literal(code)
        text = f"({literal})" if literal.startswith("-") else literal
        taken = {other for other, other_text in self.defines.items() if other_text != text}
        name = make_unique_name(name.upper(), taken)
        self.defines[name] = text
        return name

    def _format_bound(self, code: int, width: int, signed: bool) -> str:
        """Formats a saturation bound, as a macro such as S16_MAX if it is a format's limit."""
        code = min(max(code, -(2 ** (width - 1))), 2 ** (width - 1) - 1)
        bits = get_minimal_format(min(code, -1), code, 0).width
        if bits > 4 and code in (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1):
            format_name = f"S{bits}" if signed else f"U{bits - 1}"
            return self.define_macro(f"{format_name}_{'MIN' if code < 0 else 'MAX'}", code)
        return _format_literal(code)

    def _format_call(self, function_name: str, *arguments: object) -> str:
        self.runtime_functions.add(function_name)
        return f"{function_name}({', '.join(map(str, arguments))})"

    def _format_argument(self, value: Expr, width: int, temporary_name: str) -> str:
        """Formats `value`. If hoisting is on and the text is long, declares a temporary for it."""
        text = self._format_expression(value, width)
        if self.hoisted is None or len(text) < _MIN_HOISTED_LENGTH:
            return text
        return self._declare_temporary(text, width, temporary_name)

    def _declare_temporary(self, text: str, width: int, stem: str) -> str:
        assert self.hoisted is not None
        name = make_unique_name(stem, self.locals)
        self.locals.add(name)
        declaration = f"const {get_type_name(Format(True, width, 0))} {name} ="
        fits = len(declaration) + len(text) < MAX_LINE_LENGTH - 14
        self.hoisted += [f"{declaration} {text};"] if fits else [declaration, f"    {text};"]
        return name

    def _format_operation(self, value: Expr) -> _CExpression:
        if value.op == "read":
            format = get_storage_format(value.detail.buffer.format)
            signed_width = format.width + (not format.signed)
            return _CExpression(self.format_access(value.detail), _PRIMARY, signed_width)
        width, args = _select_width(value.working_bits), value.args
        native_width = min(width, 64)
        match value.op:
            case "round":
                mode, shift = value.detail
                name = "shift_right" if mode == "floor" else f"round_{mode}"
                operand = self._format_argument(args[0], width, "exact")
                text = self._format_call(f"{name}{width}", operand, shift)
                return _CExpression(text, _PRIMARY, width)
            case "saturate":
                _check_width(value.bits, 64, "a saturated value")
                operand = self._format_argument(args[0], width, "unclamped")
                signed = value.detail[0] < 0
                bounds = (self._format_bound(code, native_width, signed) for code in value.detail)
                text = self._format_call(f"saturate{width}", operand, *bounds)
                return _CExpression(text, _PRIMARY, native_width)
            case "wrap":
                _check_width(value.bits, 64, "a quotient")
                name = "wrap" if value.detail.signed else "wrap_unsigned"
                operand = self._format_argument(args[0], native_width, "unwrapped")
                text = self._format_call(f"{name}{native_width}", operand, value.detail.width)
                return _CExpression(text, _PRIMARY, native_width)
            case "noise":
                draw, noise_bits = value.detail
                position = format_draw_position(draw, "{}u")
                text = self._format_call("draw_random_bits", f"{draw.identifier}_stream", position)
                text = f"({text} >> {32 - noise_bits})" if noise_bits < 32 else text
                return _CExpression(f"(int{width}_t){text}", _PRIMARY, width)
            case "select":
                width = _select_width(max(value.bits, args[1].bits, args[2].bits))
                condition = self.format_comparison(args[0], value.detail)
                (
                    if_true,
                    if_false,
                ) = (  # where `int` has 16 bits, a uint16_t would make both unsigned
                    self._format_expression(arg, width, _ADDITIVE, cast=_is_unsigned_read(arg))
                    for arg in args[1:]
                )
                return _CExpression(f"{condition} ? {if_true} : {if_false}", _CONDITIONAL, width)
            case _ if width == WIDE_BITS:
                return _CExpression(self._format_wide_arithmetic(value), _PRIMARY, width)
            case _:
                return self._format_arithmetic(value, width)

    def _format_arithmetic(self, value: Expr, width: int) -> _CExpression:
        precedence = _ADDITIVE if value.op in ("add", "subtract") else _MULTIPLICATIVE
        if value.op == "multiply" and self.hoisted is not None and value.args[1].args:
            return _CExpression(self._format_hoisted_product(value, width), precedence, width)
        left = self._format_expression(value.args[0], width, precedence, cast=True)
        if value.op == "shift_left":  # `<<` is undefined for negative operands
            return _CExpression(f"{left} * {2**value.detail}", precedence, width)
        right = self._format_expression(value.args[1], width, precedence + 1)
        text = re.sub(r" \+ -(?=\d+$)", " - ", f"{left} {_OPERATORS[value.op]} {right}")
        return _CExpression(text, precedence, width)

    def _format_hoisted_product(self, value: Expr, width: int) -> str:
        """Declares a temporary for a computed factor, which a square uses twice."""
        a, b = value.args
        right = self._declare_temporary(self._format_expression(b, width), width, "factor")
        left = right if a is b else self._format_expression(a, width, _MULTIPLICATIVE)
        return f"{left} * {right}"

    def _format_wide_arithmetic(self, value: Expr) -> str:
        if value.op == "shift_left":
            operand = self._format_expression(value.args[0], WIDE_BITS)
            return self._format_call("wide_shift_left", operand, value.detail)
        operand_width = 64 if value.op == "multiply" else WIDE_BITS
        _check_width(max(arg.bits for arg in value.args), operand_width, "a factor")
        operands = (self._format_expression(arg, operand_width) for arg in value.args)
        return self._format_call(f"wide_{value.op}", *operands)


def _is_unsigned_read(value: Expr) -> bool:
    return value.op == "read" and not value.detail.buffer.format.signed


def _format_literal(code: int) -> str:
    return f"INT{code.bit_length()}_MIN" if code in (-(2**31), -(2**63)) else str(code)


def _select_width(bits: int) -> int:
    _check_width(bits, WIDE_BITS, "an exact sum")
    return 32 if bits <= 32 else 64 if bits <= 64 else WIDE_BITS


def _check_width(bits: int, max_bits: int, description: str) -> None:
    if bits > max_bits:
        raise InputError(
            f"{description} needs {bits} bits with these formats, and the limit in exported C is "
            f"{max_bits}: use narrower formats, or formats whose fraction bits differ less"
        )
