"""Prefetching of the next batch's data rows, spread over the matrix products of the current batch.

Shuffled rows come from main memory. Requesting them all at once would stall until they arrived.
"""

from ..compiler.lanes import prefetch_address
from ..compiler.structs import CACHE_LINE_BYTES
from ..structs import InputBuffer, PrefetchQueue, RowCursor, Signal

CHUNK_BYTES = 256  # of one queue entry
_MIN_DISTANCE = 3  # in rows

# A part of a queue: its next index, its end, and the number of entries to prefetch per tile.
type PrefetchRange = tuple[int, int, int]


def fill_prefetch_queue(signal: Signal, buffer: InputBuffer, cursor: RowCursor) -> None:
    """Lists the addresses of the next batch."""
    queue, row_count = signal.prefetch, signal.context.row_count
    if queue.capacity == 0:
        return
    addresses, capacity, count = queue.addresses, queue.capacity, 0
    start = cursor.position + max(row_count, _MIN_DISTANCE)
    row_bytes = signal.width * buffer.element_size
    for position in range(start, min(start + row_count, cursor.length)):
        row_offset = cursor.row_indices[position] * buffer.stride * buffer.element_size
        row_address = buffer.values_address + row_offset
        chunk_count = min(row_bytes // CHUNK_BYTES + 1, capacity - count)
        for chunk in range(chunk_count):
            addresses[count + chunk] = row_address + chunk * CHUNK_BYTES
        count += chunk_count
        # Address translations overlap when they are requested together.
        prefetch_address(row_address)
        prefetch_address(row_address + row_bytes - 1)
    queue.entries_per_product = count / max(queue.product_count, 1)
    queue.count, queue.position, queue.product_count = count, 0, 0


def claim_prefetch_range(
    queue: PrefetchQueue, product_count: int, tile_count: int
) -> PrefetchRange:
    """Returns the share of `queue` for an operation with so many multiplications and tiles."""
    if queue.capacity == 0:
        return 0, 0, 0
    start, share = queue.position, int(product_count * queue.entries_per_product) + 1
    end = queue.position = min(start + share, queue.count)
    queue.product_count += product_count
    return start, end, (end - start) // max(tile_count, 1) + 1


def prefetch_next_entries(queue: PrefetchQueue, remaining: PrefetchRange) -> PrefetchRange:
    """Prefetches one tile's entries, and returns the rest of `remaining`."""
    start, end, count = remaining
    for index in range(start, min(start + count, end)):
        for offset in range(0, CHUNK_BYTES, CACHE_LINE_BYTES):
            prefetch_address(queue.addresses[index] + offset)
    return start + count, end, count
