"""Starts and stops the worker threads of a processor's thread pool."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiler.structs import allocate_aligned
from .kernels.outer_products import adjust_rows
from .kernels.registers import Registers
from .kernels.thread_pool import SHUTDOWN_INDEX, run_worker
from .processor import Processor
from .structs import LearningRate, Signal, Weights
from .thread_limit import THREAD_LIMIT


def get_thread_count() -> int:
    """Returns `THREAD_LIMIT`, or NUMBA_NUM_THREADS, which joblib sets, or the number of cores."""
    configured_count = int(os.environ.get("NUMBA_NUM_THREADS") or 0)
    return THREAD_LIMIT.get() or configured_count or os.process_cpu_count() or 1


@contextmanager
def run_worker_threads(processor: Processor, worker_count: int) -> Iterator[None]:
    """Inside the block, `worker_count` additional threads share the work on large matrices."""
    if worker_count < 1:
        yield
        return
    pool, worker_kernel = processor.context.thread_pool, processor.compile_kernel(run_worker)
    pool.atomics, pool.worker_count = np.zeros(SHUTDOWN_INDEX + 1, np.int64), worker_count
    pool.adjust_rows = processor.compile_kernel(_call_adjust_rows)
    for weights in processor.trainable_weights:
        # Buffered weights (a device, or `weight_read`) have scratch buffers and counters that
        # their views would share, so one thread updates them.
        if len(weights.worker_views) < worker_count and not getattr(weights, "buffered", False):
            weights.worker_views = [_create_worker_view(weights) for _ in range(worker_count)]
    threads = [
        Thread(target=worker_kernel, args=[processor.unit_signal, thread_index], daemon=True)
        for thread_index in range(1, worker_count + 1)
    ]
    try:
        for thread in threads:
            thread.start()
        yield
    finally:
        pool.atomics[SHUTDOWN_INDEX], pool.worker_count = 1, 0
        for thread in filter(Thread.is_alive, threads):
            thread.join()


def _call_adjust_rows(
    weights: Weights, post: Signal, pre: Signal, rate: LearningRate, start: int, end: int
) -> None:
    """Compiling `adjust_rows` itself would give its default, not the backend's implementation."""
    adjust_rows(weights, post, pre, rate, start, end)


def _create_worker_view(weights: Weights) -> Weights:
    """Returns a struct that shares the weight values, with private scratch buffers and counters."""
    view = weights.copy()
    view.sums, view.row_bounds = _allocate_zeros(weights.sums), _allocate_zeros(weights.row_bounds)
    view.factors, view.held = weights.factors.copy(), weights.held.copy()
    view.factors.values = _allocate_zeros(weights.factors.values)
    view.held.counters.overflow_count = 0
    if isinstance(view, Registers):
        view.panel, view.previous_row = map(_allocate_zeros, (view.panel, view.previous_row))
    return view


def _allocate_zeros(template: NDArray[Any]) -> NDArray[Any]:
    return allocate_aligned(template.shape, template.dtype.str)
