"""The compiled loop that runs a step kernel on successive batches and accumulates the loss."""

import math
from collections.abc import Callable

from neurosim.backends.compiler.linking import operation
from neurosim.backends.compiler.structs import Float64Array, Struct
from neurosim.backends.kernels.sums import write_output
from neurosim.backends.operations import load_batch
from neurosim.backends.structs import ContextStruct, InputBuffer, OutputBuffer, RowCursor, Signal
from neurosim.neurons import Net

# Rounding statistics cover each of a run's first batches, and then one batch per period. The
# period doubles with the run's length, so that each doubling adds as many samples.
FULLY_SAMPLED_BATCH_COUNT = 1024
_MIN_SAMPLE_PERIOD, _MAX_SAMPLE_PERIOD = 32, 256
_SAMPLES_PER_DOUBLING = 128

SQUARED_ERROR, BINARY_CROSS_ENTROPY, CATEGORICAL_CROSS_ENTROPY = range(3)


class InputBinding(Struct):
    """An input or target signal, which is loaded from `buffer` before each step."""

    signal: Signal
    buffer: InputBuffer


class OutputBinding(Struct):
    """A signal that is written to `buffer` after each step."""

    signal: Signal
    buffer: OutputBuffer


class LossAccumulator(ContextStruct):
    """The loss of one output layer, summed over the current epoch."""

    actual: Signal
    target: Signal
    kind: int  # SQUARED_ERROR, BINARY_CROSS_ENTROPY or CATEGORICAL_CROSS_ENTROPY
    min_probability: float  # a lower bound, since a probability of 0 has infinite cross-entropy
    loss: float


class BatchLoop(ContextStruct):
    """The state of `run_batches`, which persists between calls."""

    net: Net
    step: Callable[[Net, Struct], None]
    rule_state: Struct  # the second argument of `step`
    input_bindings: list[InputBinding]
    loss_accumulators: list[LossAccumulator]
    output_bindings: list[OutputBinding]
    cursor: RowCursor  # over one or more complete epochs
    epoch_row_count: int
    batch_size: int
    batch_count: int  # batches run so far
    fully_sampled_batch_count: int
    losses: Float64Array  # the mean loss per row, for each of the cursor's epochs
    stop_loss: float
    stopped: bool
    has_rate_schedule: bool
    rates: Float64Array  # the learning rate of each of the cursor's epochs, and of one more
    has_row_weights: bool
    row_weights: Float64Array  # indexed by the cursor's row indices


def run_batches(loop: BatchLoop, max_batch_count: int) -> None:
    """Runs up to `max_batch_count` batches.

    It returns early at the end of the cursor, or after an epoch whose loss is not finite or is at
    most `loop.stop_loss`.
    """
    context, cursor = loop.context, loop.cursor
    remaining_row_count = loop.epoch_row_count - cursor.position % loop.epoch_row_count
    for _ in range(max_batch_count):
        if cursor.position == cursor.length or loop.stopped:
            break
        # The test lets a fused kernel prove that `row_count` is constant in online learning.
        context.row_count = 1 if loop.batch_size == 1 else min(loop.batch_size, remaining_row_count)
        context.statistics_weight = _get_statistics_weight(loop)
        for input_binding in loop.input_bindings:
            load_batch(input_binding.signal, input_binding.buffer, cursor)
        if loop.has_row_weights:
            for row in range(context.row_count):
                row_index = cursor.row_indices[cursor.position + row]
                context.row_weights[row] = loop.row_weights[row_index]
        loop.step(loop.net, loop.rule_state)
        for accumulator in loop.loss_accumulators:
            if loop.has_row_weights:
                for row in range(context.row_count):
                    accumulate_loss(accumulator, row, row + 1)
            else:
                accumulate_loss(accumulator, 0, context.row_count)
        for output_binding in loop.output_bindings:
            write_output(output_binding.signal, output_binding.buffer, cursor)
        cursor.position += context.row_count
        context.step_index += context.row_count
        loop.batch_count += 1
        remaining_row_count -= context.row_count
        if remaining_row_count == 0:
            remaining_row_count = loop.epoch_row_count
            _finish_epoch(loop)


def _get_statistics_weight(loop: BatchLoop) -> int:
    """Returns how many batches the next one represents in the rounding statistics, or 0."""
    if loop.batch_count < loop.fully_sampled_batch_count:
        return 1
    hashed = (loop.batch_count * 0x9E3779B9) & 0xFFFFFFFF  # a stride would alias periodic data
    period = _MIN_SAMPLE_PERIOD
    while period < _MAX_SAMPLE_PERIOD and loop.batch_count >= 2 * period * _SAMPLES_PER_DOUBLING:
        period *= 2
    return period if hashed * period < 2**32 else 0


def _finish_epoch(loop: BatchLoop) -> None:
    loss, loop.net.loss = loop.net.loss / loop.epoch_row_count, 0.0
    for accumulator in loop.loss_accumulators:
        loss += accumulator.loss / loop.epoch_row_count
        accumulator.loss = 0.0
    epoch_count = loop.cursor.position // loop.epoch_row_count
    loop.losses[epoch_count - 1] = loss
    if loop.has_rate_schedule:
        loop.net.rate.value = loop.rates[epoch_count]
    loop.stopped = loss <= loop.stop_loss or not math.isfinite(loss)


@operation
def accumulate_loss(accumulator: LossAccumulator, start_row: int, end_row: int) -> None:
    """Adds the weighted loss of a range of batch rows, which have one weight, to `accumulator`."""
    actual, target = accumulator.actual, accumulator.target
    min_probability = accumulator.min_probability
    is_categorical = accumulator.kind == CATEGORICAL_CROSS_ENTROPY
    loss, likelihood = 0.0, 1.0
    for row in range(start_row, end_row):
        for index in range(row * actual.stride, row * actual.stride + actual.width):
            if is_categorical and target.values[index] == 0:
                continue
            y = actual.values[index] * actual.format.step
            t = target.values[index] * target.format.step
            if accumulator.kind == SQUARED_ERROR:
                loss += 0.5 * (t - y) * (t - y)
                continue
            on_probability = min_probability if y < min_probability else y
            if is_categorical:
                off_probability = 1.0
            else:
                off_probability = min_probability if 1 - y < min_probability else 1 - y
            if t * (1 - t) != 0:
                loss -= t * math.log(on_probability) + (1 - t) * math.log(off_probability)
                continue
            # With targets of 0 and 1, one logarithm of a product replaces one per output.
            likelihood *= on_probability if t else off_probability
            if likelihood < 1e-250:  # before it underflows
                loss, likelihood = loss - math.log(likelihood), 1.0
    if likelihood != 1:
        loss -= math.log(likelihood)
    accumulator.loss += loss * accumulator.context.row_weights[start_row]
