"""Replaces a netlist's sums by graphs of two-input adders.

On a carry chain, an adder costs a LUT for each bit at which its operands overlap, and a subtractor
costs as much again for inverters. So every operand here is unsigned, and every operation adds:

- A signed code becomes unsigned when its sign bit is inverted, and then needs no sign extension.
- A negative term becomes positive when all its bits are inverted. That is free in the LUTs of an
  adder that has no other reader, and an input's inverters serve all sums.
- The constants that both introduce are added once, with the bias.
"""

from bisect import insort
from dataclasses import dataclass, replace
from itertools import islice

from neurosim.hardware.pipeline.arithmetic import Terms, add_terms, compute_bounds
from neurosim.hardware.pipeline.netlist import (
    Netlist,
    Node,
    count_trailing_zeros,
    make_constant_node,
)
from neurosim.hardware.pipeline.subexpressions import Digits, Subexpression, share_subexpressions

_PARTNER_COUNT = 6  # the operands of next greater magnitude that are tried as an operand's partner


@dataclass(frozen=True, slots=True)
class _Operand:
    """sign * 2**shift * terms, where the unsigned `node` holds terms + offset."""

    node: Node
    terms: Terms
    offset: int
    sign: int = 1
    shift: int = 0
    depth: int = 0  # in adders
    is_shared: bool = True

    @property
    def magnitude(self) -> int:
        return self.node.high << self.shift


def build_adder_graphs(netlist: Netlist) -> None:
    """Rewrites each "sum" node in place."""
    sums = [node for node in netlist.sort_nodes() if node.op == "sum"]
    sums = [node for node in sums if not _convert_to_single_adder(node)]
    sources = list(dict.fromkeys(arg for node in sums for arg in node.args))
    variables = {source: index for index, source in enumerate(sources)}
    digit_sets, definitions = share_subexpressions(
        [
            dict(zip(map(variables.__getitem__, node.args), node.detail[0], strict=True))
            for node in sums
        ],
        [source.high - source.low for source in sources],
    )
    builder = _GraphBuilder(sources, definitions)
    for node, digits in zip(sums, digit_sets, strict=True):
        builder.build_sum(node, digits)


def _convert_to_single_adder(node: Node) -> bool:
    """Two shifted terms, of which one may be the constant, are cheaper without offsets."""
    coefficients, constant = node.detail
    if not constant and min(coefficients) > 0 and not any(arg.signed for arg in node.args):
        return False  # it gets no offset, and other sums may share it
    terms = list(zip(node.args, coefficients, strict=True))
    if constant or len(terms) == 1:
        shift = max(count_trailing_zeros(constant), 0)
        terms.append((make_constant_node(constant >> shift), 1 << shift))
    terms.sort(key=lambda term: term[1] < 0)
    if len(terms) > 2 or terms[0][1] < 0 or any(c.bit_count() != 1 for _, c in terms):
        return False
    node.op, node.args = "add" if terms[1][1] > 0 else "subtract", (terms[0][0], terms[1][0])
    node.detail = tuple(count_trailing_zeros(coefficient) for _, coefficient in terms)
    return True


class _GraphBuilder:
    def __init__(self, sources: list[Node], definitions: list[Subexpression]) -> None:
        self.name = "shared"
        self.inverted_nodes: dict[Node, Node] = {}
        self.variables = [_make_unsigned(source) for source in sources]
        for first, second, shift, sign in definitions:
            a, b = (
                self._get_digit(first, max(-shift, 0), 1),
                self._get_digit(second, max(shift, 0), sign),
            )
            self.variables.append(replace(self._add_operands(a, b), is_shared=True))

    def build_sum(self, total: Node, digits: Digits) -> None:
        self.name = total.name
        operands = self._reduce_operands(
            [self._get_digit(*digit, sign) for digit, sign in digits.items()]
        )
        operands = [item if item.sign > 0 else self._invert_operand(item) for item in operands]
        constant = total.detail[1] - sum(item.offset << item.shift for item in operands)
        addends = [(item.node, item.shift) for item in sorted(operands, key=lambda o: o.depth)]
        modulus = 2**total.width
        if constant := constant % modulus:
            shift = count_trailing_zeros(constant)
            addends.insert(0, (make_constant_node(constant >> shift), shift))
        if len(addends) == 3:
            (a, a_shift), (b, b_shift) = addends[:2]
            shift = min(a_shift, b_shift)
            shifts = a_shift - shift, b_shift - shift
            high = min((a.high << a_shift) + (b.high << b_shift), modulus - 1) >> shift
            addends[:2] = [(Node("add", (a, b), 0, max(high, 1), shifts, self.name), shift)]
        total.args, shifts = zip(*addends, strict=True)
        total.op, total.detail = ("add", shifts) if len(addends) == 2 else ("slice", -shifts[0])

    def _get_digit(self, variable: int, shift: int, sign: int) -> _Operand:
        operand = self.variables[variable]
        return replace(operand, shift=shift, sign=operand.sign * sign)

    def _reduce_operands(self, operands: list[_Operand]) -> list[_Operand]:
        """Adds pairs until two operands are left, in a tree of minimal depth.

        By Kraft's inequality, a tree of depth d exists while the sum of 2**depth is at most 2**d.
        A quarter of that is kept for the constant.
        """
        load, budget = sum(1 << item.depth for item in operands), 3
        while budget < load:
            budget *= 2
        operands.sort(key=lambda item: item.magnitude)
        while len(operands) > 2:
            first, second = self._select_pair(operands, budget - load)
            b, a = operands.pop(second), operands.pop(first)
            load += _compute_load_increase(a, b)
            insort(operands, self._add_operands(a, b), key=lambda item: item.magnitude)
        return operands

    def _select_pair(self, operands: list[_Operand], slack: int) -> tuple[int, int]:
        """Returns the smallest operand that has a partner within `slack`, and its best partner."""
        for first, a in enumerate(operands):
            partners = (
                (self._estimate_overhead(a, operands[second]), second)
                for second in range(first + 1, len(operands))
                if _compute_load_increase(a, operands[second]) <= slack
            )
            if best := min(islice(partners, _PARTNER_COUNT), default=None):
                return first, best[1]
        raise AssertionError("the two shallowest operands always fit")

    def _estimate_overhead(self, a: _Operand, b: _Operand) -> float:
        """Returns the LUTs of a + b that do not reduce the number of bits left to add."""
        top = (a.magnitude + b.magnitude).bit_length()
        removed_bits = a.node.width + b.node.width - (top - min(a.shift, b.shift))
        are_disjoint = a.magnitude >> b.shift == 0 or b.magnitude >> a.shift == 0
        overhead: float = (0 if are_disjoint else top - max(a.shift, b.shift)) - removed_bits
        if a.sign != b.sign:
            overhead += min(map(self._estimate_inversion_cost, (a, b)))
        return overhead

    def _estimate_inversion_cost(self, operand: _Operand) -> float:
        node = operand.node
        if node in self.inverted_nodes:
            return 0.25
        if not operand.is_shared:  # the bits below the adder pass through no LUT
            return float(max(node.detail)) + 0.5
        return node.width / (1 if operand.depth else 4)

    def _add_operands(self, a: _Operand, b: _Operand) -> _Operand:
        if a.sign != b.sign:
            a, b = sorted((a, b), key=self._estimate_inversion_cost)
            a = self._invert_operand(a)
        shift = min(a.shift, b.shift)
        a_shift, b_shift = a.shift - shift, b.shift - shift
        terms = add_terms(add_terms({}, a.terms, 1 << a_shift), b.terms, 1 << b_shift)
        offset = (a.offset << a_shift) + (b.offset << b_shift)
        bounds = compute_bounds(terms, offset)
        node = Node("add", (a.node, b.node), *bounds, (a_shift, b_shift), self.name)
        return _Operand(node, terms, offset, a.sign, shift, max(a.depth, b.depth) + 1, False)

    def _invert_operand(self, operand: _Operand) -> _Operand:
        """Returns the same value with the opposite `sign`."""
        node, mask = operand.node, 2**operand.node.width - 1
        if node not in self.inverted_nodes:
            args = node, make_constant_node(mask)
            self.inverted_nodes[node] = Node(
                "xor", args, mask - node.high, mask - node.low, name=node.name
            )
        terms, offset = add_terms({}, operand.terms, -1), mask - operand.offset
        return replace(
            operand, node=self.inverted_nodes[node], terms=terms, offset=offset, sign=-operand.sign
        )


def _make_unsigned(source: Node) -> _Operand:
    if not source.signed:
        return _Operand(source, {source: 1}, 0)
    offset = 2 ** (source.width - 1)
    args = source, make_constant_node(offset)
    node = Node("xor", args, source.low + offset, source.high + offset, name=source.name)
    return _Operand(node, {source: 1}, offset)


def _compute_load_increase(a: _Operand, b: _Operand) -> int:
    return abs((1 << a.depth) - (1 << b.depth))
