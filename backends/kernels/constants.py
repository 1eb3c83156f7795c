"""Signals whose values a rule supplies as real numbers, instead of as sums."""

from ..compiler.structs import Float64Array
from ..interface import load_batch
from ..structs import InputBuffer, RowCursor, Signal


class ConstantSignal(Signal):
    """A signal that a rule computes in float64, such as a neighbourhood function or a reward."""

    real_values: Float64Array  # `width` values for each row of the batch
    input_buffer: InputBuffer  # a view of `real_values`
    cursor: RowCursor


def publish(constants: ConstantSignal) -> None:
    """values = real_values, quantized as constants are: by `constant_rounding`, and saturated.

    Args:
        constants: A signal from `Processor.create_constant_signal`.
    """
    load_batch(constants, constants.input_buffer, constants.cursor)
