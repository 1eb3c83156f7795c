"""Formats expressions as Verilog-2005 functions, with an explicit width for every operand."""

from dataclasses import dataclass, field

from neurosim.backends.formats import Format
from neurosim.hardware.codegen.rendering import MAX_LINE_LENGTH, indent_block
from neurosim.hardware.identifiers import make_unique_name
from neurosim.hardware.ir.expressions import BufferAccess, Expr, RandomDraw, get_rounding_offsets

# An `Expr` argument is a product that the shared multiplier computes.
type FunctionArgument = BufferAccess | RandomDraw | Expr


def format_declaration(format: Format) -> str:
    return f"{'signed ' if format.signed else ''}[{format.width - 1}:0]"


def format_literal(code: int, bits: int) -> str:
    """Formats `code` modulo 2**bits as a signed literal."""
    code = Format(True, bits, 0).decode_bits(code % 2**bits)
    return f"{'-' if code < 0 else ''}{bits}'sd{abs(code)}"


def format_resize(name: str, format: Format, bits: int) -> str:
    """Truncates, zero-extends or sign-extends the variable `name` to `bits`."""
    extra_bits = bits - format.width
    if extra_bits <= 0:
        return f"{name}[{bits - 1}:0]" if extra_bits else name
    padding = f"{extra_bits}'d0"
    if format.signed:
        sign_bit = f"{name}[{format.width - 1}]"
        padding = sign_bit if extra_bits == 1 else f"{{{extra_bits}{{{sign_bit}}}}}"
    return f"{{{padding}, {name}}}"


def count_factor_bits(value: Expr) -> int:
    """Returns the signed width of `value`, which for a read is that of its buffer."""
    if value.op == "read":
        format: Format = value.detail.buffer.format
        return format.width + (not format.signed)
    return value.bits


@dataclass
class VerilogFunction:
    """A function that computes `value`, with an input for everything that `value` reads."""

    name: str
    comment: str
    result_format: Format
    value: Expr
    shared_product: Expr | None = None  # the node that the shared multiplier computes
    inputs: dict[FunctionArgument, str] = field(default_factory=dict)  # the input variables' names
    _variables: dict[str, Format] = field(default_factory=dict)
    _fully_read: set[str] = field(default_factory=set)  # variables with no unused bit
    _body: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._result = _strip_parentheses(
            self._format_operand(self.value, self.result_format.width)
        )

    @property
    def is_trivial(self) -> bool:
        """Whether the value is a constant or a copy, which needs no function."""
        return not self.inputs or (len(self._variables) == 1 and self._result in self._variables)

    def format_call(self, arguments: list[str]) -> str:
        if not self.is_trivial:
            return f"{self.name}({', '.join(arguments)})"
        if arguments:
            return arguments[0]
        return format_literal(self.value.low, self.result_format.width)

    def format_definition(self) -> str:
        input_names = list(self.inputs.values())
        local_names = [name for name in self._variables if name not in input_names]
        declarations = [
            f"{keyword} {format_declaration(self._variables[name])} {name};"
            for keyword, names in (("input", input_names), ("reg", local_names))
            for name in names
        ]
        body = [*self._body, f"{self.name} = {self._result};"]
        if len(body[-1]) > MAX_LINE_LENGTH - 12:
            body[-1:] = [f"{self.name} =", f"    {self._result};"]
        if truncated := [name for name in self._variables if name not in self._fully_read]:
            declarations.append("reg unused;  // tells lint that the truncation is intentional")
            body.append(f"unused = ^{{{', '.join(truncated)}}};")
        body = indent_block("begin", body, "end") if len(body) > 1 else body
        header = f"function {format_declaration(self.result_format)} {self.name};"
        lines = indent_block(header, declarations + body, "endfunction")
        return "\n".join([f"// {self.comment}", *lines])

    def _declare_variable(self, stem: str, format: Format) -> str:
        name = make_unique_name(stem, self._variables)
        self._variables[name] = format
        return name

    def _declare_input(self, argument: FunctionArgument, stem: str, format: Format) -> str:
        if argument not in self.inputs:
            self.inputs[argument] = self._declare_variable(stem, format)
        return self.inputs[argument]

    def _declare_read(self, access: BufferAccess) -> str:
        buffer = access.buffer
        stem = "code" if buffer.kind == "port" else buffer.short_name
        return self._declare_input(access, stem, buffer.format)

    def _assign_variable(self, stem: str, text: str, bits: int, signed: bool = True) -> str:
        name = self._declare_variable(stem, Format(signed, bits, 0))
        self._body.append(f"{name} = {_strip_parentheses(text)};")
        return name

    def _read_variable(self, name: str, bits: int) -> str:
        if bits >= self._variables[name].width:
            self._fully_read.add(name)
        return format_resize(name, self._variables[name], bits)

    def _assign_comparable(self, value: Expr, stem: str) -> tuple[str, int]:
        """Returns the name and width of a signed variable that holds `value` untruncated."""
        if value.op == "read" and value.detail.buffer.format.signed:
            name = self._declare_read(value.detail)
        elif value.op == "round":
            name = self._assign_rounded(value)
        else:
            bits = count_factor_bits(value)
            name = self._assign_variable(stem, self._format_operand(value, bits), bits)
        self._fully_read.add(name)
        return name, self._variables[name].width

    def _format_operand(self, value: Expr, bits: int) -> str:
        """Formats `value` modulo 2**bits, as an operand of exactly that width."""
        args = value.args
        match value.op:
            case "constant":
                return format_literal(value.low, bits)
            case "read":
                return self._read_variable(self._declare_read(value.detail), bits)
            case "add" | "subtract":
                left, right = (self._format_operand(arg, bits) for arg in args)
                operator = "+" if value.op == "add" else "-"
                return f"({left} {operator} {right})".replace(" + -", " - ")
            case "shift_left":
                shift = value.detail
                if shift >= bits:
                    return self._replace_with_constant(args[0], 0, bits)
                high_bits = _strip_parentheses(self._format_operand(args[0], bits - shift))
                return f"{{{high_bits}, {shift}'d0}}"
            case "multiply":
                return self._format_product(value, bits)
            case "round":
                return self._read_variable(self._assign_rounded(value), bits)
            case "noise":
                draw, noise_bits = value.detail
                name = self._declare_input(draw, "noise", Format(False, noise_bits, 0))
                return self._read_variable(name, bits)
            case "saturate":
                return self._format_saturation(value, bits)
            case "wrap":
                format = value.detail
                if bits <= format.width:
                    return self._format_operand(args[0], bits)
                low_bits = self._format_operand(args[0], format.width)
                name = self._assign_variable("wrapped", low_bits, format.width, format.signed)
                return self._read_variable(name, bits)
            case "select":
                name, width = self._assign_comparable(args[0], "operand")
                operator, code = (">=", 0) if value.detail == -1 else (">", value.detail)
                if_true, if_false = (self._format_operand(arg, bits) for arg in args[1:])
                condition = f"{name} {operator} {format_literal(code, width)}"
                return f"({condition} ? {if_true} : {if_false})"

    def _replace_with_constant(self, ignored: Expr, code: int, bits: int) -> str:
        """Returns `code` where the formats leave `ignored` no effect, but declares its inputs."""
        fully_read, body, names = set(self._fully_read), list(self._body), set(self._variables)
        self._format_operand(ignored, ignored.bits)
        names |= set(self.inputs.values())
        self._fully_read, self._body = fully_read, body
        self._variables = {name: fmt for name, fmt in self._variables.items() if name in names}
        return format_literal(code, bits)

    def _format_product(self, value: Expr, bits: int) -> str:
        if value is self.shared_product:
            format = Format(True, sum(map(count_factor_bits, value.args)), 0)
            return self._read_variable(self._declare_input(value, "product", format), bits)
        left, right = (_strip_parentheses(self._format_operand(arg, bits)) for arg in value.args)
        return f"($signed({left}) * $signed({right}))"

    def _assign_rounded(self, value: Expr) -> str:
        mode, shift = value.detail
        bits = max(value.working_bits, shift + 2)
        exact = self._format_operand(value.args[0], bits)
        if exact not in self._variables or not self._variables[exact].signed:
            exact = self._read_variable(self._assign_variable("exact", exact, bits), bits)
        if mode != "floor":
            flag, if_set, if_clear = get_rounding_offsets(mode, shift)
            offset = format_literal(if_clear, bits)
            if flag:
                flag_bit = shift if flag == "odd" else bits - 1
                offset = f"({exact}[{flag_bit}] ? {format_literal(if_set, bits)} : {offset})"
            exact = f"({exact} + {offset})"
        return self._assign_variable("rounded", f"{exact} >>> {shift}", bits)

    def _format_saturation(self, value: Expr, bits: int) -> str:
        (low, high), operand = value.detail, value.args[0]
        if value.low == value.high:
            return self._replace_with_constant(operand, value.low, bits)
        name, width = self._assign_comparable(operand, "unclamped")
        bounds = ("<", low, operand.low < low), (">", high, operand.high > high)
        branches = [
            f"{_format_bound_test(name, width, operator, bound)} ? {format_literal(bound, bits)} : "
            for operator, bound, is_exceeded in bounds
            if is_exceeded
        ]
        if bits < width:
            self._fully_read.discard(name)
        return f"({''.join(branches)}{self._read_variable(name, bits)})"


def _format_bound_test(name: str, width: int, operator: str, bound: int) -> str:
    """Formats `name < bound` or `name > bound`, for a signed variable of `width` bits.

    A format's own limits need only the high bits. Yosys would build a carry chain for them.
    """
    sign, magnitude = f"{name}[{width - 1}]", -bound if operator == "<" else bound + 1
    if operator == "<" and bound == 0:
        return sign
    if magnitude <= 0 or magnitude.bit_count() > 1:
        return f"{name} {operator} {format_literal(bound, width)}"
    high_bits = f"{name}[{width - 2}:{magnitude.bit_length() - 1}]"
    return f"{sign} && ~&{high_bits}" if operator == "<" else f"!{sign} && |{high_bits}"


def _strip_parentheses(text: str) -> str:
    """Removes one pair of parentheses, if it encloses all of `text`."""
    depth = 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text[1:-1] if 0 < index == len(text) - 1 else text
    return text
