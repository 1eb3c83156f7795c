"""Sampling of the outputs of stochastic neurons, and dropout."""

from ..compiler.lanes import (
    Lanes,
    convert_lanes,
    extract_float,
    get_lane_indices,
    load_lanes,
    make_float64_vector,
    make_uint32_vector,
    make_wide_vector,
    select_lanes,
    store_lanes,
)
from ..compiler.linking import operation
from ..interface import narrow
from ..rng import draw_word
from ..structs import ContextStruct, Signal
from .competition import add_one_hot
from .sums import add_to_sums


class Sampler(ContextStruct):
    """A counter-based stream of uniform random numbers."""

    rng_key: int
    draw_index: int  # distinguishes repeated samples within one step
    categorical: bool  # exactly one neuron fires; otherwise each is an independent Bernoulli trial


def draw_uniform_lanes(sampler: Sampler, row: int, position: int) -> Lanes:
    """Returns float64 values in [0, 1) with `random_bits` bits. Lane k draws at `position` + k."""
    context, word_type = sampler.context, make_uint32_vector(make_wide_vector(sampler))
    stream_key = convert_lanes(sampler.rng_key, word_type)
    step_key = draw_word(stream_key, convert_lanes(context.step_index + row, word_type))
    words = draw_word(step_key, get_lane_indices(word_type) + position)
    top_bits = words & (-1 << (32 - context.random_bits))
    return convert_lanes(top_bits, make_float64_vector(word_type)) * 2.0**-32


@operation
def sample(output: Signal, probability: Signal, sampler: Sampler, on_code: float) -> None:
    """Sets each neuron to `on_code` with its probability, and otherwise to 0.

    Args:
        output: Receives the sample.
        probability: The firing probability of each neuron.
        sampler: The random stream, from `Processor.create_sampler`.
        on_code: The output of a neuron that fires, as a code of `output`.
    """
    vector_type, width = make_wide_vector(output), output.width
    float_type = make_float64_vector(vector_type)
    shift = output.format.sum_fraction_bits - output.format.fraction_bits
    on_term = convert_lanes(on_code, vector_type) << shift
    for row in range(output.context.row_count):
        if sampler.categorical:
            add_one_hot(output, row, _sample_category(probability, sampler, row), on_code)
            continue
        for column in range(0, width, len(vector_type)):
            codes = load_lanes(probability.values, row * probability.stride + column, float_type)
            draws = draw_uniform_lanes(sampler, row, sampler.draw_index * width + column)
            fires = draws < codes * probability.format.step
            add_to_sums(output, row, column, select_lanes(fires, on_term, 0))
    narrow(output)


@operation
def drop_values(signal: Signal, sampler: Sampler, probability: float) -> None:
    """Sets each value to 0 with `probability`. The other values are not rescaled.

    Args:
        signal: The signal to change.
        sampler: The random stream, from `Processor.create_sampler`.
        probability: From 0 to 1.
    """
    vector_type, values = make_wide_vector(signal), signal.values
    for row in range(signal.context.row_count):
        for column in range(0, signal.width, len(vector_type)):
            index = row * signal.stride + column
            is_kept = draw_uniform_lanes(sampler, row, column) >= probability
            kept_values = select_lanes(is_kept, load_lanes(values, index, vector_type), 0)
            store_lanes(values, index, kept_values)


def _sample_category(probability: Signal, sampler: Sampler, row: int) -> int:
    """Returns a neuron index. The draw is scaled, since rounded probabilities need not sum to 1."""
    values, start, width = probability.values, row * probability.stride, probability.width
    total = cumulative = 0.0
    for index in range(start, start + width):
        total += values[index]
    threshold = extract_float(draw_uniform_lanes(sampler, row, sampler.draw_index * width)) * total
    for neuron in range(width - 1):
        cumulative += values[start + neuron]
        if threshold < cumulative:
            return neuron
    return width - 1
