"""Tiles of a matrix product that stay in registers, as one vector in row-major order."""

from typing import Any

from ..compiler.lanes import (
    Lanes,
    accumulate_word_tile,
    get_tile_height,
    make_element_vector,
    prefetch_element,
)
from ..structs import PrefetchQueue
from .prefetching import PrefetchRange, claim_prefetch_range, prefetch_next_entries

_STEPS_PER_PREFETCH = 16


def get_tile_width(tile: Lanes) -> int:
    return int(len(tile) // get_tile_height())


def claim_tile_prefetches(
    queue: PrefetchQueue, sum_count: int, length: int, word_size: int, tile: Lanes
) -> PrefetchRange:
    """Returns the prefetches for `sum_count` sums of `length` words of `word_size` terms."""
    call_count = sum_count // len(tile) * -(-length // _STEPS_PER_PREFETCH)
    return claim_prefetch_range(queue, sum_count * length * word_size, call_count)


def multiply_word_tile(
    tile: Lanes,
    operands: tuple[Any, int, Any],
    length: int,
    queue: PrefetchQueue,
    pending: PrefetchRange,
) -> tuple[Lanes, PrefetchRange]:
    """`accumulate_word_tile` of `operands`, with prefetches. Also returns the rest of `pending`."""
    (a, a_start, a_stride), a_row_stride, (b, b_start, b_stride) = operands
    for k in range(0, length, _STEPS_PER_PREFETCH):
        pending = prefetch_next_entries(queue, pending)
        left, right = (a, a_start + k * a_stride, a_stride), (b, b_start + k * b_stride, b_stride)
        step_count = min(length - k, _STEPS_PER_PREFETCH)
        tile = accumulate_word_tile(tile, left, a_row_stride, right, step_count)
    return tile, pending


def prefetch_tile(matrix: Any, tile: Lanes) -> None:
    """Starts to load the tile at `matrix`, which is (array, start index, row stride)."""
    array, start, stride = matrix
    for row in range(get_tile_height()):
        for column in range(0, get_tile_width(tile), len(make_element_vector(array))):
            prefetch_element(array, start + row * stride + column)
