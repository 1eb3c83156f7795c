"""The queues of pending updates that `Optimizer.update_delay` needs, and their saved state."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiler.structs import allocate_aligned
from .errors import InputError
from .structs import PADDING, DelayedFactor, UpdateQueue, Weights

MAX_UPDATE_DELAY = 4096
_MAX_QUEUED_VALUES = 50_000_000  # for one matrix
_STATE_PREFIX = "pending_"
_FACTOR_NAMES = ("post", "pre", "negative_post", "negative_pre")


def allocate_update_queue(weights: Weights, depth: int) -> dict[str, NDArray[Any]]:
    """Gives `weights` a queue of `depth` batches of zeros, and returns the arrays to save.

    Their keys include the depth and the batch size, so a run that changes either starts empty.
    """
    batch_size = len(weights.context.row_weights)
    widths = (weights.height, weights.width) * 2
    if (value_count := depth * batch_size * sum(widths)) > _MAX_QUEUED_VALUES:
        raise InputError(
            f"--update-delay {depth} with batches of {batch_size:,} rows would queue "
            f"{value_count:,} values for one matrix, and the limit is {_MAX_QUEUED_VALUES:,}: "
            "use a smaller --update-delay or --batch"
        )
    factors = {
        name: _allocate_factor(weights, depth, batch_size, width)
        for name, width in zip(_FACTOR_NAMES, widths, strict=True)
    }
    arrays = {
        "update_count": np.zeros(1, np.int64),
        "row_counts": np.full(depth, batch_size, np.int64),
        "row_weights": np.ones((depth, batch_size)),
    }
    weights.update_queue = UpdateQueue(context=weights.context, depth=depth, **factors, **arrays)
    arrays |= {name: factor.ring for name, factor in factors.items()}
    return {f"{_STATE_PREFIX}{depth}x{batch_size}_{name}": array for name, array in arrays.items()}


def _allocate_factor(weights: Weights, depth: int, height: int, width: int) -> DelayedFactor:
    stride, dtype_name = -(-width // PADDING) * PADDING, weights.values.dtype.name
    return DelayedFactor(
        context=weights.context,
        values=allocate_aligned((height + 1, stride), dtype_name),  # products read rows in pairs
        ring=allocate_aligned((depth, height, width), dtype_name),
        height=height,
        width=width,
        padded_width=stride,
        stride=stride,
    )


def refresh_queue_bounds(queue: UpdateQueue) -> None:
    """Recomputes the bounds on an integer queue's codes, after its state is restored."""
    for name in _FACTOR_NAMES:
        factor = getattr(queue, name)
        factor.least, factor.most = factor.ring.min(initial=0), factor.ring.max(initial=0)


def validate_update_queues(matrices: Iterable[Weights]) -> None:
    """Raises `InputError` if two updates of one batch went into the queue of one of `matrices`."""
    if any(item.update_queue and item.update_queue.has_repeated_update for item in matrices):
        raise InputError(
            "--update-delay needs a rule that adjusts each matrix once per batch, but this rule "
            "adjusts one several times"
        )


def remove_pending_updates(state: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Returns a result of `Processor.get_state` without its queues, which then start empty."""
    return {
        key: array
        for key, array in state.items()
        if not key.rpartition("/")[2].startswith(_STATE_PREFIX)
    }
