"""Symbolic integer arithmetic that creates netlist nodes as late as possible.

A value stays a linear combination of nodes, with one pending rounding and saturation, until an
operation needs its bits. So a bias and a rounding offset become one constant, and a potential's
saturation, a ReLU and an activation's saturation become one clamp.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from neurosim.hardware.ir import expressions as ex
from neurosim.hardware.pipeline.netlist import (
    Node,
    Operation,
    count_trailing_zeros,
)

type Terms = Mapping[Node, int]
type Scalar = Linear | Quantized


@dataclass(frozen=True, eq=False, slots=True)
class Linear:
    """`constant` plus each node of `terms` times its coefficient. It lies from `low` to `high`."""

    terms: Terms
    constant: int
    low: int
    high: int
    name: str = ""

    def add_constant(self, code: int) -> Linear:
        return Linear(self.terms, self.constant + code, self.low + code, self.high + code)

    def restrict_range(self, low: int, high: int) -> Linear:
        """Applies bounds that the caller has proved."""
        if low <= self.low and self.high <= high:
            return self
        return replace(self, low=max(low, self.low), high=min(high, self.high))

    def shift_right(self, shift: int) -> Linear:
        """Floors the value. Every coefficient must be a multiple of 2**shift."""
        terms = {node: coefficient >> shift for node, coefficient in self.terms.items()}
        return Linear(terms, self.constant >> shift, self.low >> shift, self.high >> shift)


@dataclass(frozen=True, eq=False, slots=True)
class Quantized:
    """exact / 2**shift, rounded by `mode`, and then saturated to `low` and `high`."""

    exact: Linear
    mode: str
    shift: int
    low: int
    high: int
    name: str = ""


def make_constant(code: int) -> Linear:
    return Linear({}, code, code, code)


def read_node(node: Node) -> Linear:
    if node.low == node.high:
        return make_constant(node.low)
    return Linear({node: 1}, 0, node.low, node.high)


def compute_bounds(terms: Terms, constant: int) -> tuple[int, int]:
    low = high = constant
    for node, coefficient in terms.items():
        low += coefficient * (node.low if coefficient > 0 else node.high)
        high += coefficient * (node.high if coefficient > 0 else node.low)
    return low, high


def add_terms(a: Terms, b: Terms, factor: int = 1) -> Terms:
    """Returns a + factor * b."""
    terms = dict(a)
    for node, coefficient in b.items():
        terms[node] = terms.get(node, 0) + factor * coefficient
        if not terms[node]:
            del terms[node]
    return terms


def saturate_scalar(value: Scalar, low: int, high: int) -> Scalar:
    low, high = (min(max(bound, low), high) for bound in (value.low, value.high))
    if low == high:
        return make_constant(low)
    if (low, high) == (value.low, value.high):
        return value
    if isinstance(value, Linear):
        return Quantized(value, "floor", 0, low, high)
    return replace(value, low=low, high=high)


class NodeFactory:
    """Applies operations to scalars. Equal nodes are created once.

    Attributes:
        name: The name that new nodes get.
    """

    def __init__(self) -> None:
        self.name = ""
        self._nodes: dict[object, Node] = {}
        self._sums: dict[frozenset[tuple[Node, int]], Node] = {}
        self._scalar_nodes: dict[Scalar, Node] = {}

    def make_node(
        self, op: Operation, args: tuple[Node, ...], low: int, high: int, detail: Any = None
    ) -> Node:
        if low == high:
            op, args, detail = "constant", (), None
        node = Node(op, args, low, high, detail, self.name)
        return self._nodes.setdefault((op, args, low, high, detail), node)

    def make_slice(self, node: Node, shift: int, low: int, high: int) -> Node:
        if (shift, low, high) == (0, node.low, node.high):
            return node
        return self.make_node("slice", (node,), low, high, shift)

    def get_node(self, value: Scalar) -> Node:
        """Returns the node that holds `value`."""
        if value not in self._scalar_nodes:
            outer_name, self.name = self.name, value.name or self.name
            if isinstance(value, Linear):
                node = self._build_sum(value)
            else:
                node = self._build_quantizer(value)
            self._scalar_nodes[value], self.name = node, outer_name
        return self._scalar_nodes[value]

    def add_scalars(self, a: Scalar, b: Scalar, sign: int = 1) -> Scalar:
        """Returns a + sign * b."""
        a, b = self._get_linear(a), self._get_linear(b)
        if len(a.terms) > 1 and len(b.terms) > 1:  # merging their terms would repeat both sums
            a, b = read_node(self.get_node(a)), read_node(self.get_node(b))
        low, high = (b.low, b.high) if sign > 0 else (-b.high, -b.low)
        terms, constant = add_terms(a.terms, b.terms, sign), a.constant + sign * b.constant
        return (
            Linear(terms, constant, a.low + low, a.high + high)
            if terms
            else make_constant(constant)
        )

    def scale_scalar(self, value: Scalar, factor: int) -> Scalar:
        if factor in (0, 1):
            return value if factor else make_constant(0)
        value = self._get_linear(value)
        if len(value.terms) > 1 and factor.bit_count() > 1:
            value = read_node(self.get_node(value))
        low, high = sorted((value.low * factor, value.high * factor))
        return Linear(add_terms({}, value.terms, factor), value.constant * factor, low, high)

    def multiply_scalars(self, a: Scalar, b: Scalar) -> Scalar:
        for factor, other in ((a, b), (b, a)):
            if factor.low == factor.high:
                return self.scale_scalar(other, factor.low)
        (x, x_shift), (y, y_shift) = self._split_shift(a), self._split_shift(b)
        corners = [i * j for i in (x.low, x.high) for j in (y.low, y.high)]
        low = max(min(corners), 0) if x is y else min(corners)
        product = self.make_node("multiply", (x, y), low, max(corners))
        return self.scale_scalar(read_node(product), 1 << x_shift + y_shift)

    def round_scalar(self, value: Scalar, mode: str, shift: int) -> Scalar:
        """Returns value / 2**shift, rounded by `mode`."""
        low, high = (_round_code(code, mode, shift) for code in (value.low, value.high))
        if low == high:
            return make_constant(low)
        offset = _get_fixed_offset(mode, shift, value.low, value.high)
        if isinstance(value, Quantized):  # rounding is monotonic, so saturation can follow it
            if not value.shift:
                return Quantized(value.exact, mode, shift, low, high)
            inner_offset = _get_fixed_offset(value.mode, value.shift, value.low, value.high)
            if offset is not None and inner_offset is not None:
                exact = value.exact.add_constant(inner_offset + (offset << value.shift))
                return Quantized(exact, "floor", value.shift + shift, low, high)
        value = self._get_linear(value)
        if not math.gcd(value.constant, *value.terms.values()) % 2**shift:
            return value.shift_right(shift).restrict_range(low, high)
        return Quantized(value, mode, shift, low, high)

    def wrap_scalar(self, value: Scalar, low: int, high: int) -> Scalar:
        """`low` and `high` are the limits of a format."""
        if low <= value.low and value.high <= high:
            return value
        if value.low == value.high:
            return make_constant((value.low - low) % (high - low + 1) + low)
        return read_node(self.make_slice(self.get_node(value), 0, low, high))

    def compare_less(self, value: Scalar, threshold: int) -> Linear:
        """Returns 1 where value < threshold, and otherwise 0."""
        if not value.low < threshold <= value.high:
            return make_constant(int(value.high < threshold))
        if isinstance(value, Quantized):
            return self.compare_less(value.exact, _invert_rounding(value, threshold))
        value = self._reuse_sum(value)
        if len(value.terms) > 1:
            difference = replace(value.add_constant(-threshold), name=value.name)
            return read_node(self._make_comparator(self.get_node(difference), 0))
        ((node, coefficient),) = value.terms.items()
        excess = threshold - value.constant
        if coefficient > 0:
            return read_node(self._make_comparator(node, -(-excess // coefficient)))
        flag = read_node(self._make_comparator(node, excess // coefficient + 1))
        return self._get_linear(self.add_scalars(make_constant(1), flag, -1))

    def select_scalar(self, flag: Linear, if_set: Scalar, if_clear: Scalar) -> Scalar:
        """`flag` is a result of `compare_less`."""
        if not flag.terms:
            return if_set if flag.constant else if_clear
        if if_set.low == if_set.high and if_clear.low == if_clear.high:
            return self.add_scalars(self.scale_scalar(flag, if_set.low - if_clear.low), if_clear)
        ((flag_node, sign),) = flag.terms.items()
        a, b = (self.get_node(branch) for branch in (if_set, if_clear)[::sign])
        low, high = min(a.low, b.low), max(a.high, b.high)
        return read_node(self.make_node("select", (flag_node, a, b), low, high))

    def _make_constant(self, code: int) -> Node:
        return self.make_node("constant", (), code, code)

    def _get_linear(self, value: Scalar) -> Linear:
        return value if isinstance(value, Linear) else read_node(self.get_node(value))

    def _split_shift(self, value: Scalar) -> tuple[Node, int]:
        """Returns a node without constant low zeros, and the left shift that gives `value`."""
        value = self._get_linear(value)
        shift = count_trailing_zeros(math.gcd(value.constant, *value.terms.values()) or 1)
        return self.get_node(value.shift_right(shift) if shift else value), shift

    def _make_comparator(self, node: Node, threshold: int) -> Node:
        if not node.low < threshold <= node.high:
            return self._make_constant(int(node.high < threshold))
        if node.op == "clear_lsb" and threshold % 2 == 0:
            return self._make_comparator(node.args[0], threshold)
        return self.make_node("less", (node,), 0, 1, threshold)

    def _reuse_sum(self, value: Linear) -> Linear:
        """Refers to an existing sum that differs from `value` only in its constant."""
        node = self._sums.get(frozenset(value.terms.items()))
        if node is None:
            return value
        return replace(value, terms={node: 1}, constant=value.constant - node.detail[1])

    def _build_sum(self, value: Linear) -> Node:
        value = self._reuse_sum(value)
        value = value.restrict_range(*compute_bounds(value.terms, value.constant))
        bounds, constant = (value.low, value.high), value.constant
        if len(value.terms) == 1:
            ((node, coefficient),) = value.terms.items()
            if not constant and coefficient > 0 and coefficient.bit_count() == 1:
                return self.make_slice(node, 1 - coefficient.bit_length(), *bounds)
            if (node.low, node.high) == (0, 1):
                return self._select_constant(node, constant + coefficient, constant)
        terms: dict[Node, int] = {}
        for node, coefficient in value.terms.items():
            if (node.low, node.high) == (0, 1) and coefficient.bit_count() > 1:
                odd_factor = abs(coefficient) >> count_trailing_zeros(coefficient)
                node = self._select_constant(node, odd_factor, 0)  # only wires
                coefficient //= odd_factor
            terms[node] = terms.get(node, 0) + coefficient
        total = self.make_node("sum", tuple(terms), *bounds, (tuple(terms.values()), constant))
        if len(terms) > 1 and total.op == "sum":
            self._sums[frozenset(value.terms.items())] = total
        return total

    def _select_constant(self, flag: Node, if_set: int, if_clear: int) -> Node:
        branches = map(self._make_constant, (if_set, if_clear))
        return self.make_node("select", (flag, *branches), *sorted((if_set, if_clear)))

    def _build_quantizer(self, value: Quantized) -> Node:
        rounded, low, high = self._build_rounding(value), value.low, value.high
        low, high = (min(max(bound, low), high) for bound in (rounded.low, rounded.high))
        result = self.make_slice(rounded, 0, low, high)
        if rounded.high > high:
            limit = self._make_constant(high)
            fits = self._make_comparator(rounded, high + 1)
            result = self.make_node("select", (fits, result, limit), low, high)
        if rounded.low < low:
            limit = self._make_constant(low)
            underflows = self._make_comparator(rounded, low)
            result = self.make_node("select", (underflows, limit, result), low, high)
        return result

    def _build_rounding(self, value: Quantized) -> Node:
        """Rounds correctly wherever the result is not saturated."""
        exact, shift = value.exact, value.shift
        offset = _get_fixed_offset(value.mode, shift, value.low, value.high)
        if offset is not None:
            return self._build_floor(exact.add_constant(offset), shift)
        flag, if_set, if_clear = ex.get_rounding_offsets(value.mode, shift)
        if flag == "negative":
            exact = read_node(self.get_node(exact))
            is_negative = self.compare_less(exact, 0)
            offsets = self.select_scalar(
                is_negative, make_constant(if_set), make_constant(if_clear)
            )
            return self._build_floor(
                self.add_scalars(exact, read_node(self.get_node(offsets))), shift
            )
        # Half to even needs no adder of its own: round half up, and clear bit 0 after a tie.
        total = self.get_node(exact.add_constant(if_set))
        half_up = self._build_floor(read_node(total), shift)
        is_tie = self._make_comparator(self.make_slice(total, 0, 0, 2**shift - 1), 1)
        return self.make_node("clear_lsb", (half_up, is_tie), half_up.low & ~1, half_up.high)

    def _build_floor(self, value: Scalar, shift: int) -> Node:
        value = self._get_linear(value)
        common_shift = count_trailing_zeros(math.gcd(2**shift, *value.terms.values()))
        node, shift = self.get_node(value.shift_right(common_shift)), shift - common_shift
        return self.make_slice(node, shift, node.low >> shift, node.high >> shift)


def _round_code(code: int, mode: str, shift: int) -> int:
    return ex.round_to_fraction(ex.make_constant(code, shift), 0, mode).low


def _get_fixed_offset(mode: str, shift: int, low: int, high: int) -> int | None:
    """Returns the offset to add before flooring, if one suits all results from `low` to `high`."""
    if mode == "floor":
        return 0
    flag, if_set, if_clear = ex.get_rounding_offsets(mode, shift)
    if flag is None or (flag == "negative" and low >= 0):
        return if_clear
    return if_set if flag == "negative" and high <= 0 else None


def _invert_rounding(value: Quantized, result: int) -> int:
    """Returns the least exact code that rounds to `result`."""
    offsets = ex.get_rounding_offsets(value.mode, value.shift)[1:] if value.mode != "floor" else ()
    candidates = ((result << value.shift) - offset for offset in (0, *offsets))
    return min(code for code in candidates if _round_code(code, value.mode, value.shift) >= result)
