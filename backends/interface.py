"""The operations that each backend implements in its `own_operations`. All others use these."""

from .compiler.linking import operation
from .structs import InputBuffer, LearningRate, RowCursor, Signal, Weights


@operation
def narrow(signal: Signal) -> None:
    """Quantizes the exact sums, values = Q(sums), and clears the sums.

    Args:
        signal: The signal to quantize, by its own format, rounding mode and overflow mode.
    """


@operation
def load_batch(signal: Signal, buffer: InputBuffer, cursor: RowCursor) -> None:
    """signal.values = Q((rows - offsets) * gains), for the batch of rows at the cursor.

    If the buffer has a `limit`, the scaled values are clipped to it before quantization.

    Args:
        signal: Receives the batch.
        buffer: The data rows and their scaling.
        cursor: Selects the rows. It is not advanced.
    """


@operation
def divide(result: Signal, numerator: Signal, divisor: Signal) -> None:
    """result = Q(numerator / divisor.sums), or 0 where the divisor is 0.

    Args:
        result: Receives the quotient.
        numerator: Has the shape of `result`.
        divisor: One column of non-negative sums, which are used unrounded and then cleared.
    """


@operation
def apply_block_update(weights: Weights, first_row: int, rate: LearningRate) -> None:
    """Adds rate / row_count * weights.sums to one weight block, and clears the sums.

    Args:
        weights: Trainable weights, whose sums hold the block's exact update.
        first_row: The block's first row. It has up to `BLOCK_HEIGHT` rows.
        rate: The learning rate, with its optimizer.
    """
