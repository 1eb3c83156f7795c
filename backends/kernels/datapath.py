"""A multiply-accumulate unit with separate formats for its products and its accumulator.

Each lane is one neuron, and processes its inputs in order. Products and accumulators are never
stored as signal values, so their formats may be wider than the run's storage type.
"""

from ..compiler.lanes import (
    Lanes,
    convert_lanes,
    load_lanes,
    make_wide_vector,
    store_lanes,
    transpose_tile,
)
from ..compiler.linking import operation
from ..compiler.structs import StorageArray
from ..structs import ContextStruct, Signal, Weights
from .quantization import Quantizer, create_quantizer, round_sums
from .rounding import CodeRange, get_observed_range, limit_with_cached_range
from .rounding_statistics import (
    RoundingStatistics,
    create_rounding_statistics,
    record_rounding_statistics,
)
from .sums import add_to_sums, align_sums, pop_sums

# The state that quantization carries from one vector to the next.
type _Stage = tuple[Quantizer, CodeRange, RoundingStatistics]


class Datapath(ContextStruct):
    """The multiply-accumulate unit of one layer."""

    quantizes_products: bool
    has_accumulator: bool
    product: Signal
    accumulator: Signal  # the layer's potential, unless `has_accumulator`
    tile: StorageArray  # scratch: transposed weights, with a row per input


@operation
def multiply_and_accumulate(
    datapath: Datapath, weights: Weights, source: Signal, term_index: int
) -> None:
    """For each input in order: sums = Q_accumulator(sums) + Q_product(weight * source)

    `term_index` is the number of products added since the bias. It determines the RNG positions.
    """
    product, accumulator = datapath.product, datapath.accumulator
    vector_type, row_count = make_wide_vector(datapath), datapath.context.row_count
    quantizes_products, has_accumulator = datapath.quantizes_products, datapath.has_accumulator
    width = accumulator.width
    fraction_bits, product_shift = weights.format.fraction_bits + source.format.fraction_bits, 0
    if quantizes_products:
        product_shift = align_sums(product, fraction_bits, 0)
        fraction_bits = product.format.fraction_bits
    term_shift = convert_lanes(align_sums(accumulator, fraction_bits, row_count), vector_type)
    extra_bits = accumulator.format.sum_fraction_bits - accumulator.format.fraction_bits
    code_shift = convert_lanes(extra_bits, vector_type)
    product_stage = _create_stage(product, vector_type)
    sum_stage = _create_stage(accumulator, vector_type)
    tile, values, lane_count = datapath.tile, source.values, len(vector_type)
    for first_input in range(0, source.width, lane_count):
        for column in range(0, width, lane_count):
            matrix = weights.values, column * weights.stride + first_input, weights.stride
            transpose_tile(tile, matrix, vector_type)
            for row in range(row_count):
                total = pop_sums(accumulator, row, column, vector_type)
                start = row * source.stride + first_input
                for offset in range(min(lane_count, source.width - first_input)):
                    position = (term_index + first_input + offset) * width + column
                    w = load_lanes(tile, offset * lane_count, vector_type)
                    term = w * convert_lanes(values[start + offset], vector_type)
                    if quantizes_products:
                        term, product_stage = _quantize_lanes(
                            product, term << product_shift, row, position, product_stage
                        )
                    if has_accumulator:
                        total, sum_stage = _quantize_lanes(
                            accumulator, total, row, position, sum_stage
                        )
                        total <<= code_shift
                    total += term << term_shift
                store_lanes(accumulator.sums, row * accumulator.stride + column, total)
    if datapath.context.statistics_weight:
        record_rounding_statistics(product, product_stage[2])
        record_rounding_statistics(accumulator, sum_stage[2])


@operation
def read_accumulator(result: Signal, datapath: Datapath, term_index: int) -> None:
    """result.sums += Q_accumulator(accumulator.sums), and clears the latter."""
    accumulator, vector_type = datapath.accumulator, make_wide_vector(datapath)
    row_count = datapath.context.row_count
    shift = align_sums(result, accumulator.format.fraction_bits, row_count)
    stage = _create_stage(accumulator, vector_type)
    for row in range(row_count):
        for column in range(0, accumulator.width, len(vector_type)):
            total = pop_sums(accumulator, row, column, vector_type)
            position = term_index * accumulator.width + column
            codes, stage = _quantize_lanes(accumulator, total, row, position, stage)
            add_to_sums(result, row, column, codes << shift)
    if datapath.context.statistics_weight:
        record_rounding_statistics(accumulator, stage[2])


def _create_stage(signal: Signal, vector_type: Lanes) -> _Stage:
    return (
        create_quantizer(signal, vector_type),
        get_observed_range(signal, vector_type),
        create_rounding_statistics(vector_type),
    )


def _quantize_lanes(
    signal: Signal, value: Lanes, row: int, position: int, stage: _Stage
) -> tuple[Lanes, _Stage]:
    """Returns Q(value) and the updated stage."""
    quantizer, observed_range, statistics = stage
    codes, statistics = round_sums(signal, value, quantizer, row, position, statistics)
    codes, observed_range = limit_with_cached_range(signal, codes, observed_range)
    return codes, (quantizer, observed_range, statistics)
