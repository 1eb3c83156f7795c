"""The `adjust` operations under an update delay, on every backend.

Each exchanges its factors for those of an earlier batch, and then calls the undelayed operation.
An update at a rule's secondary rate, such as that of a moving average, is not delayed.
"""

from ..compiler.linking import Kernel, operation
from ..structs import DelayedFactor, LearningRate, Signal, UpdateQueue, Weights
from .products import adjust
from .updates import adjust_by_contrast, adjust_mutually, adjust_towards

# These have the undelayed implementations, while the kernels below have their operations' slots.


@operation
def _adjust_now(weights: Weights, post: Signal, pre: Signal, rate: LearningRate) -> None: ...


@operation
def _adjust_towards_now(
    weights: Weights, post: Signal, pre: Signal, rate: LearningRate
) -> None: ...


@operation
def _adjust_by_contrast_now(
    weights: Weights,
    post: Signal,
    pre: Signal,
    negative_post: Signal,
    negative_pre: Signal,
    rate: LearningRate,
) -> None: ...


@operation
def _adjust_mutually_now(weights: Weights, state: Signal, rate: LearningRate) -> None: ...


def _adjust_delayed(weights: Weights, post: Signal, pre: Signal, rate: LearningRate) -> None:
    if not rate.is_delayed:
        _adjust_now(weights, post, pre, rate)
        return
    queue = weights.update_queue
    _begin_update(queue, post, pre)
    _adjust_now(weights, queue.post, queue.pre, rate)
    _end_update(queue)


def _adjust_towards_delayed(
    weights: Weights, post: Signal, pre: Signal, rate: LearningRate
) -> None:
    if not rate.is_delayed:
        _adjust_towards_now(weights, post, pre, rate)
        return
    queue = weights.update_queue
    _begin_update(queue, post, pre)
    _adjust_towards_now(weights, queue.post, queue.pre, rate)
    _end_update(queue)


def _adjust_by_contrast_delayed(
    weights: Weights,
    post: Signal,
    pre: Signal,
    negative_post: Signal,
    negative_pre: Signal,
    rate: LearningRate,
) -> None:
    if not rate.is_delayed:
        _adjust_by_contrast_now(weights, post, pre, negative_post, negative_pre, rate)
        return
    queue = weights.update_queue
    _exchange_factor(queue, queue.negative_post, negative_post)
    _exchange_factor(queue, queue.negative_pre, negative_pre)
    _begin_update(queue, post, pre)
    _adjust_by_contrast_now(
        weights, queue.post, queue.pre, queue.negative_post, queue.negative_pre, rate
    )
    _end_update(queue)


def _adjust_mutually_delayed(weights: Weights, state: Signal, rate: LearningRate) -> None:
    if not rate.is_delayed:
        _adjust_mutually_now(weights, state, rate)
        return
    queue = weights.update_queue
    _begin_update(queue, state, state)
    _adjust_mutually_now(weights, queue.pre, rate)
    _end_update(queue)


# For each operation: its delayed implementation, and the operation that this one calls.
DELAYED_OPERATIONS: dict[Kernel, tuple[Kernel, Kernel]] = {
    adjust: (_adjust_delayed, _adjust_now),
    adjust_towards: (_adjust_towards_delayed, _adjust_towards_now),
    adjust_by_contrast: (_adjust_by_contrast_delayed, _adjust_by_contrast_now),
    adjust_mutually: (_adjust_mutually_delayed, _adjust_mutually_now),
}


def _get_slot(queue: UpdateQueue) -> int:
    """Returns the index of the oldest batch, which the current batch replaces."""
    return int(queue.update_count[0] % queue.depth)


@operation
def _exchange_factor(queue: UpdateQueue, factor: DelayedFactor, source: Signal) -> None:
    """Moves the oldest batch from the ring buffer to `factor.values`, and `source` to its slot."""
    ring, values, source_values, width = factor.ring, factor.values, source.values, factor.width
    source_stride = source.stride if source.height > 1 else 0
    for row in range(factor.height):
        ring_start = (_get_slot(queue) * factor.height + row) * width
        is_in_batch = row < queue.context.row_count
        for column in range(width):
            values[row * factor.stride + column] = ring[ring_start + column]
            ring[ring_start + column] = (
                source_values[row * source_stride + column] if is_in_batch else 0
            )
    factor.format.step, factor.format.fraction_bits = (
        source.format.step,
        source.format.fraction_bits,
    )
    factor.least, factor.most = min(factor.least, source.least), max(factor.most, source.most)


def _begin_update(queue: UpdateQueue, post: Signal, pre: Signal) -> None:
    """Exchanges the factors, and the context's row count and row weights, for the oldest."""
    context, slot, height = queue.context, _get_slot(queue), queue.pre.height
    queue.has_repeated_update |= context.step_index < queue.next_step_index
    queue.next_step_index = context.step_index + 1
    _exchange_factor(queue, queue.post, post)
    _exchange_factor(queue, queue.pre, pre)
    row_count = min(max(queue.row_counts[slot], 1), height)  # a model file may be damaged
    context.row_count_offset = context.row_count - row_count
    queue.row_counts[slot], context.row_count = context.row_count, row_count
    for row in range(height):
        row_weight = queue.row_weights[slot * height + row]
        queue.row_weights[slot * height + row] = context.row_weights[row]
        context.row_weights[row] = row_weight


def _end_update(queue: UpdateQueue) -> None:
    """Restores the context of the current batch, and advances the queue."""
    context, slot, height = queue.context, _get_slot(queue), queue.pre.height
    context.row_count, context.row_count_offset = queue.row_counts[slot], 0
    for row in range(height):
        context.row_weights[row] = queue.row_weights[slot * height + row]
    queue.update_count[0] += 1
