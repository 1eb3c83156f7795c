"""Lowers exact sums, and the reductions of a vector to one number."""

from typing import NamedTuple

import numpy as np

from neurosim.hardware.ir import expressions as ex
from neurosim.hardware.ir import graph as g
from neurosim.hardware.ir.builder import ProgramBuilder, describe_encoding, describe_operand
from neurosim.hardware.ir.division import divide_for_encoding, divide_toward_zero
from neurosim.hardware.ir.expressions import Expr, RandomDraw, read_buffer
from neurosim.hardware.ir.program import FIRST, INNER, NEURON, InnerLoop, Pass

_SERIES = g.Weighted, g.Distance, g.Total  # the terms that need an inner loop


class _Series(NamedTuple):
    """A term that is itself a sum, of `addend` over `loop`."""

    addend: Expr
    formula: str
    loop: InnerLoop


def lower_sum(builder: ProgramBuilder, value: g.Value, terms: g.Terms) -> None:
    layer_pass = builder.add_value_pass(value)
    total, formula = _add_terms(builder, layer_pass, terms)
    formula = f"Q({formula})" if value.signal.encoding else formula
    builder.assign_value(layer_pass, value, builder.quantize_value(total, value.signal), formula)


def lower_maximum(builder: ProgramBuilder, value: g.Value, operand: g.Value) -> None:
    layer_pass = builder.add_value_pass(value, size=operand.size)
    element = builder.read_operand(operand, NEURON)
    buffer = builder.declare_value(value, (element.low, element.high), element.fraction_bits)
    maximum = layer_pass.initialize_scalar(buffer, element.low)
    comment = f"maximum = max(maximum, {describe_operand(operand)})"
    larger = ex.select_maximum(element, read_buffer(maximum))
    layer_pass.add_assignment("update_maximum", comment, maximum, larger)


def lower_mean(builder: ProgramBuilder, value: g.Value, mean: g.Mean) -> None:
    layer_pass, total = builder.add_value_pass(value), builder.read_operand(mean.total, FIRST)
    quotient = divide_toward_zero(layer_pass, total, mean.count, mean.fraction_bits)
    builder.assign_value(layer_pass, value, quotient, f"rowsum / {mean.count}, toward zero")


def _add_terms(builder: ProgramBuilder, layer_pass: Pass, terms: g.Terms) -> tuple[Expr, str]:
    """Returns the exact sum and its formula. A register wide enough for any subset holds it."""
    initial, formula = _add_elementwise(builder, layer_pass, terms)
    series = [(term, _lower_series(builder, term)) for term in terms if isinstance(term, _SERIES)]
    if not series:
        return initial, formula
    fraction_bits = max(initial.fraction_bits, *(item.addend.fraction_bits for _, item in series))
    initial = ex.align_fraction(initial, fraction_bits)
    bounds = np.zeros((2, layer_pass.size), object)  # Python integers, for each neuron
    for term, item in series:
        term_bounds = (
            _compute_series_bounds(term, item) << fraction_bits - item.addend.fraction_bits
        )
        bounds += term_bounds if term.sign > 0 else -term_bounds[::-1]
    least, greatest = bounds[0].min(), bounds[1].max()
    low, high = min(initial.low, 0) + least, max(initial.high, 0) + greatest
    register = layer_pass.make_register("sum", low, high, fraction_bits)
    comment = f"sum = {formula}; {register.buffer.format} holds any sum exactly"
    total = layer_pass.add_assignment("initialize_sum", comment, register, initial)
    for term, (addend, formula, loop) in series:
        value = ex.override_range(ex.add_signed(total, addend, term.sign), low, high)
        comment = f"sum {'+' if term.sign > 0 else '-'}= {formula}"
        layer_pass.add_assignment("accumulate_sum", comment, register, value, loop)
        layer_pass.assignments[-1].term, layer_pass.assignments[-1].sign = addend, term.sign
    return ex.override_range(total, initial.low + least, initial.high + greatest), "sum"


def _add_elementwise(builder: ProgramBuilder, layer_pass: Pass, terms: g.Terms) -> tuple[Expr, str]:
    """Adds those of `terms` that need no inner loop."""
    total, formula = None, ""
    for term in sorted(terms, key=lambda term: -term.sign):
        if isinstance(term, _SERIES):
            continue
        value, text = _lower_element(builder, layer_pass, term)
        if total and total.shared_product and value.shared_product:
            value = layer_pass.assign_register("product", f"product = {text}", value)
        if total is None:
            total, formula = (
                (value, text) if term.sign > 0 else (ex.negate_exact(value), f"-{text}")
            )
        else:
            total = ex.add_signed(total, value, term.sign)
            formula += f" {'+' if term.sign > 0 else '-'} {text}"
    return total or ex.make_constant(0), formula or "0"


def _lower_element(builder: ProgramBuilder, layer_pass: Pass, term: g.Term) -> tuple[Expr, str]:
    if isinstance(term, g.SerialSum):
        return _accumulate_serially(builder, layer_pass, term), "sum"
    assert isinstance(term, g.Element | g.Product | g.Signum | g.Gated | g.Quotient)
    a, name = builder.read_operand(term.a, NEURON), describe_operand(term.a)
    match term:
        case g.Element():
            return a, name
        case g.Product():
            b = a if term.b is term.a else builder.read_operand(term.b, NEURON)
            return ex.multiply_exact(a, b), f"{name} * {describe_operand(term.b)}"
        case g.Signum():
            sign = ex.saturate_to_range(a, -1, 1)
            return ex.reinterpret_fraction(sign, 0), f"sign({name})"
        case g.Gated():
            gate, zero = (
                builder.read_operand(term.gate, NEURON),
                ex.make_constant(0, a.fraction_bits),
            )
            formula = f"{name} where {describe_operand(term.gate)} > 0"
            if term.limit is not None:
                a = ex.select_if_greater(gate, term.limit - 1, zero, a)
                formula = (
                    f"{name} where |{describe_operand(term.gate)}| <= 1"
                    if term.floor
                    else f"{formula} and < 1"
                )
            return ex.select_if_greater(gate, term.floor, a, zero), formula
        case g.Quotient():
            divisor = builder.read_operand(term.divisor, FIRST)
            return divide_for_encoding(layer_pass, a, divisor, term.encoding), f"{name} / divisor"


def _lower_series(builder: ProgramBuilder, term: g.Weighted | g.Distance | g.Total) -> _Series:
    operand = term.a if isinstance(term, g.Total) else term.source
    x, name = builder.read_operand(operand, INNER), describe_operand(operand)
    if isinstance(term, g.Total):
        loop = InnerLoop(operand.size, f"{operand.identifier}_size")
        if term.squared:
            return _Series(ex.multiply_exact(x, x), f"{name}^2", loop)
        return _Series(x, name, loop)
    is_transposed = isinstance(term, g.Weighted) and term.transposed
    weight = builder.read_weight(
        term.weights, *((INNER, NEURON) if is_transposed else (NEURON, INNER))
    )
    loop = InnerLoop(
        operand.size, f"{term.weights.identifier}_{'rows' if is_transposed else 'columns'}"
    )
    if isinstance(term, g.Distance):
        difference = ex.subtract_exact(x, weight)
        return _Series(ex.multiply_exact(difference, difference), f"({name} - w)^2", loop)
    product, formula = ex.multiply_exact(weight, x), f"w * {name}"
    if (signal := term.product) and signal.encoding:
        product = builder.quantize_value(product, signal, _make_draw(signal, term.first_index))
        formula = f"Q({formula}: {describe_encoding(signal.encoding)})"
    return _Series(product, formula, loop)


def _compute_series_bounds(term: g.Term, series: _Series) -> np.ndarray:
    """Returns the least and the greatest sum of any subset of addends, per neuron or for all."""
    addend, count = series.addend, series.loop.count
    has_constant_factors = (
        isinstance(term, g.Weighted)
        and not (term.weights.learns or term.weights.read_encoding or term.product)
        and addend.op == "multiply"
    )
    if not has_constant_factors:
        return np.array([[min(addend.low, 0) * count], [max(addend.high, 0) * count]], object)
    assert isinstance(term, g.Weighted)
    codes, axis = np.atleast_2d(term.weights.codes), 0 if term.transposed else 1
    min_input, max_input = min(addend.args[1].low, 0), max(addend.args[1].high, 0)
    positive = np.maximum(codes, 0).sum(axis=axis).astype(object)
    negative = np.minimum(codes, 0).sum(axis=axis).astype(object)
    return np.array(
        [positive * min_input + negative * max_input, positive * max_input + negative * min_input]
    )


def _accumulate_serially(builder: ProgramBuilder, layer_pass: Pass, term: g.SerialSum) -> Expr:
    signal = term.accumulator
    assert signal.encoding
    encoding = signal.encoding
    register = layer_pass.make_register(
        "sum", encoding.min_code, encoding.max_code, encoding.format.fraction_bits
    )
    initial, formula = _add_elementwise(builder, layer_pass, term.initial)
    comment = f"sum = Q({formula}): {describe_encoding(encoding)}"
    initial = builder.quantize_value(initial, signal)
    total = layer_pass.add_assignment("initialize_sum", comment, register, initial)
    for product in term.products:
        addend, formula, loop = _lower_series(builder, product)
        draw = _make_draw(signal, product.first_index + 1)  # the initial value has index 0
        value = builder.quantize_value(ex.add_exact(total, addend), signal, draw)
        layer_pass.add_assignment(
            "accumulate_sum", f"sum = Q(sum + {formula})", register, value, loop
        )
    return total


def _make_draw(signal: g.Signal, first_index: int) -> RandomDraw:
    """Returns a draw for each neuron and each product from `first_index`."""
    return RandomDraw(signal.name, signal.identifier, 1, signal.size, first_index * signal.size)
