"""Lowers the nodes at a design's edges: inputs, targets and the class of a classifier."""

import numpy as np

from neurosim.backends.formats import Format
from neurosim.hardware.design import Design
from neurosim.hardware.identifiers import quote_for_comment
from neurosim.hardware.integer_scaling import IntegerScaling, compute_integer_scaling
from neurosim.hardware.ir import expressions as ex
from neurosim.hardware.ir.builder import ProgramBuilder, make_constant_array, make_memory
from neurosim.hardware.ir.expressions import Buffer, BufferAccess, Expr, read_buffer
from neurosim.hardware.ir.graph import Value
from neurosim.hardware.ir.program import FIRST, NEURON
from neurosim.preprocessing.columns import get_consecutive_slices

# A wider input scaling gets its own multiplier, so that it does not widen the shared one.
_MAX_SHARED_FACTOR_BITS = 18


def compute_input_scalings(design: Design, sensor: Format) -> dict[str, IntegerScaling]:
    """Returns the scaling of each input, by name."""
    slices, (offsets, gains) = get_consecutive_slices(design.network.inputs), design.scaling
    return {
        source.name: compute_integer_scaling(
            sensor, source.encoding, offsets[slices[source.name]], gains[slices[source.name]]
        )
        for source in design.inputs
    }


def lower_input(
    builder: ProgramBuilder, value: Value, start: int, sensor: Format, scaling: IntegerScaling
) -> None:
    source = value.signal.owner

    def read_coefficient(short_name: str, codes: list[int]) -> Expr:
        name = f"{source.identifier}_{short_name}"
        if len(set(codes)) == 1:
            return ex.make_constant(codes[0], 0, name)
        comment = f"the {short_name} of each element of {quote_for_comment(source.name)}"
        array = make_constant_array(f"{name}s", short_name, np.array(codes), comment)
        return read_buffer(BufferAccess(array, (NEURON,)))

    code = read_buffer(BufferAccess(builder.program.sensor, (NEURON,), start))
    code = ex.saturate_to_range(ex.reinterpret_fraction(code, 0), sensor.min_code, sensor.max_code)
    centered = ex.subtract_exact(code, read_coefficient("offset", scaling.offsets))
    multiplier = read_coefficient("multiplier", scaling.multipliers)
    shared = max(centered.bits, multiplier.bits) <= _MAX_SHARED_FACTOR_BITS
    product = ex.multiply_exact(centered, multiplier, shared=shared)
    exact = ex.add_exact(product, read_coefficient("trim", scaling.trims))
    encoding, formula = source.encoding, _describe_scaling(scaling)
    exact = ex.reinterpret_fraction(exact, encoding.format.fraction_bits + scaling.shift)
    low, high = encoding.min_code, encoding.max_code
    if limit := builder.design.input_limit:  # rounding is monotonic, so clipping can follow it
        numerator, denominator = limit.as_integer_ratio()
        bounds = (
            ex.make_constant(sign * numerator, denominator.bit_length() - 1) for sign in (-1, 1)
        )
        low, high = (ex.quantize_to_encoding(bound, encoding).low for bound in bounds)
        formula += f", clipped at +-{limit:g}"
    rounded = ex.round_to_fraction(exact, encoding.format.fraction_bits, encoding.rounding)
    quantized = ex.saturate_to_range(rounded, low, high)
    builder.assign_value(builder.add_value_pass(value, "load"), value, quantized, f"Q({formula})")
    builder.get_buffer(value).is_result = True


def _describe_scaling(scaling: IntegerScaling) -> str:
    formula = "(sensor - offset)" if any(scaling.offsets) else "sensor"
    if set(scaling.multipliers) != {1}:
        formula += " * multiplier"
    if any(scaling.trims):
        formula = f"({formula} + trim)"
    return f"{formula} / 2^{scaling.shift}" if scaling.shift else formula


def lower_target(builder: ProgramBuilder, value: Value, start: int) -> None:
    encoding = value.signal.owner.encoding
    code = read_buffer(BufferAccess(builder.program.target, (NEURON,), start))
    code = ex.reinterpret_fraction(code, encoding.format.fraction_bits)
    code = ex.saturate_to_range(code, encoding.min_code, encoding.max_code)
    builder.assign_value(builder.add_value_pass(value, "load"), value, code, "the port's code")
    builder.get_buffer(value).is_result = True


def lower_class(builder: ProgramBuilder) -> Buffer:
    """Returns a memory of one word that holds the class of `Design.decision`."""
    decision = builder.design.decision
    assert decision
    layer, owner = decision.layer, decision.layer.identifier
    score = builder.read_operand(builder.program.graph.get_value(layer, decision.role), NEURON)
    layer_pass = builder.add_pass(owner, "compute", "compute_class", "The class", layer.size)
    zero, one, bounds = ex.make_constant(0), ex.make_constant(1), (0, decision.class_count - 1)
    winner = make_memory(f"{owner}_class", "winner", 1, bounds, 0, "the class")
    winner.format, winner.is_result = ex.get_minimal_format(*bounds, 0), True
    if decision.threshold is not None:
        is_positive = ex.select_if_greater(score, decision.threshold, one, zero)
        comment = f"class = {decision.role} > {decision.threshold}"
        layer_pass.add_assignment(
            "select_class", comment, BufferAccess(winner, (FIRST,)), is_positive
        )
        return winner

    comment = f"the largest {decision.role} so far"
    best_score = make_memory(
        f"{owner}_best", "best", 1, (score.low, score.high), score.fraction_bits, comment
    )
    counter = make_memory(f"{owner}_index", "position", 1, (0, layer.size), 0, "the neuron's index")
    result, index = (
        layer_pass.initialize_scalar(winner, 0),
        layer_pass.initialize_scalar(counter, 0),
    )
    best = layer_pass.initialize_scalar(best_score, score.low)
    excess = ex.subtract_exact(score, read_buffer(best))
    current = ex.override_range(read_buffer(index), *bounds)
    selected = ex.select_if_greater(excess, 0, current, read_buffer(result))
    layer_pass.add_assignment("select_class", "the first of the largest wins", result, selected)
    maximum = ex.select_maximum(score, read_buffer(best))
    layer_pass.add_assignment("update_best", f"best = max(best, {decision.role})", best, maximum)
    layer_pass.add_assignment("advance_index", "index += 1", index, ex.add_exact(current, one))
    return winner
