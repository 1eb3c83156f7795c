"""Parallel execution of one large matrix operation, in chunks with disjoint outputs.

A chunk takes microseconds, so workers busy-wait instead of sleeping. Chunks are claimed one at a
time, so a descheduled worker does not block the unclaimed ones. The main thread claims from the
front and workers from the back, so most weights stay in the same core's cache between steps.
"""

from ..compiler.lanes import atomic_add, atomic_load, compare_and_swap
from ..compiler.linking import operation
from ..structs import (
    BLOCK_HEIGHT,
    PADDING,
    ContextStruct,
    LearningRate,
    Signal,
    ThreadPool,
    Weights,
)
from .tiles import multiply_matrices, multiply_transposed

TRANSPOSED_PRODUCT_JOB, MATRIX_PRODUCT_JOB, ADJUST_JOB = range(3)
# Indices into `ThreadPool.atomics`, on separate cache lines.
UNCLAIMED_INDEX, UNFINISHED_INDEX, SHUTDOWN_INDEX = 0, 16, 32
# The unclaimed chunks are range(front, back), packed as front * _FRONT_UNIT + back.
_FRONT_UNIT = 2**32
_MIN_PARALLEL_PRODUCTS = 2**22
_CHUNKS_PER_THREAD = 8


def should_parallelize(weights: Weights) -> bool:
    """Whether workers are running, and the batch has enough multiplications to use them."""
    context = weights.context
    return (
        context.thread_pool.worker_count > 0
        and context.row_count * weights.height * weights.width >= _MIN_PARALLEL_PRODUCTS
    )


@operation
def run_parallel_product(
    result: Signal, a: Signal, b: Signal, job_kind: int, depth: int, shift: int
) -> None:
    """Runs a product from `tiles.py`, split by the columns of `result`."""
    pool = result.context.thread_pool
    pool.result, pool.a, pool.b, pool.depth, pool.shift = result, a, b, depth, shift
    _run_job(pool, job_kind, 0, result.width, PADDING)


@operation
def run_parallel_adjust(weights: Weights, post: Signal, pre: Signal, rate: LearningRate) -> None:
    """Adjusts every weight block except the first, and merges the workers' counters."""
    pool, held = weights.context.thread_pool, weights.held
    pool.weights, pool.a, pool.b, pool.rate = weights, post, pre, rate
    for view in weights.worker_views:
        view.held.least, view.held.most = held.least, held.most
    _run_job(pool, ADJUST_JOB, BLOCK_HEIGHT, weights.height, BLOCK_HEIGHT)
    for view in weights.worker_views:
        held.least, held.most = min(held.least, view.held.least), max(held.most, view.held.most)
        counters, worker_counters = held.counters, view.held.counters
        counters.unclamped_min = min(counters.unclamped_min, worker_counters.unclamped_min)
        counters.unclamped_max = max(counters.unclamped_max, worker_counters.unclamped_max)
        counters.overflow_count += worker_counters.overflow_count
        worker_counters.overflow_count = 0
    weights.least, weights.most = held.least, held.most


def _run_job(pool: ThreadPool, job_kind: int, start: int, end: int, alignment: int) -> None:
    """Splits range(start, end) into chunks, and runs them until all have finished."""
    pool.job_kind, pool.start, pool.end = job_kind, start, end
    max_chunk_count = _CHUNKS_PER_THREAD * (pool.worker_count + 1)
    pool.chunk_size = (1 + end // (alignment * max_chunk_count)) * alignment
    chunk_count = max(-((start - end) // pool.chunk_size), 0)
    atomics = pool.atomics
    atomic_add(atomics, UNFINISHED_INDEX, chunk_count)
    atomic_add(atomics, UNCLAIMED_INDEX, chunk_count - atomic_load(atomics, UNCLAIMED_INDEX))
    while atomic_load(atomics, UNFINISHED_INDEX) > 0:
        _try_run_chunk(pool, 0)


def run_worker(owner: ContextStruct, thread_index: int) -> None:
    """Runs chunks until shutdown. `thread_index` starts at 1, since 0 is the main thread."""
    pool = owner.context.thread_pool
    while atomic_load(pool.atomics, SHUTDOWN_INDEX) == 0:
        _try_run_chunk(pool, thread_index)


def _try_run_chunk(pool: ThreadPool, thread_index: int) -> None:
    unclaimed = atomic_load(pool.atomics, UNCLAIMED_INDEX)
    front, back = unclaimed // _FRONT_UNIT, unclaimed % _FRONT_UNIT
    remaining = unclaimed - 1 if thread_index else unclaimed + _FRONT_UNIT
    if front == back or not compare_and_swap(pool.atomics, UNCLAIMED_INDEX, unclaimed, remaining):
        return
    start = pool.start + (back - 1 if thread_index else front) * pool.chunk_size
    end, a, b = min(start + pool.chunk_size, pool.end), pool.a, pool.b
    row_count = a.context.row_count
    if pool.job_kind == TRANSPOSED_PRODUCT_JOB:
        multiply_transposed(pool.result, a, b, row_count, pool.depth, pool.shift, start, end)
    elif pool.job_kind == MATRIX_PRODUCT_JOB:
        multiply_matrices(pool.result, a, b, row_count, pool.depth, pool.shift, start, end)
    else:
        weights = pool.weights.worker_views[thread_index - 1] if thread_index else pool.weights
        pool.adjust_rows(weights, a, b, pool.rate, start, end)
    atomic_add(pool.atomics, UNFINISHED_INDEX, -1)
