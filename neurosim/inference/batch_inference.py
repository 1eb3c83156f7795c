"""Inference over many rows, multithreaded if the workload is large enough."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Event

from neurosim.backends.threads import get_thread_count
from neurosim.inference.session import DeferredStatistics, InferenceBuffers, InferenceResult
from neurosim.inference.session_pool import SessionPool, get_session_pool
from neurosim.model.model import Model
from neurosim.preprocessing.splitting import RowSelection

_MIN_CHUNK_COST = 10**8  # multiplications; a smaller chunk does not justify a thread
_MAX_CHUNK_COUNT = 16


def run_inference(
    model: Model, selection: RowSelection, *, checks_range: bool = False
) -> InferenceResult:
    """Runs `model` on the rows of `selection`, without learning.

    With `checks_range`, it counts the rows that have an input far outside its training range.
    """
    pool, data, row_count = get_session_pool(model), selection.data, len(selection.rows)
    chunk_count = row_count * pool.row_cost // _MIN_CHUNK_COST
    is_one_batch = chunk_count <= 1 and row_count <= model.rule.inference_batch_size
    if is_one_batch and data.targets is None and pool.binding.has_input_views(data):
        session = pool.acquire_session(row_count)
        result = session.run_staged_batch(selection, checks_range)
        pool.release_session(session)
        return result
    chunk_count = min(chunk_count, row_count, _MAX_CHUNK_COUNT) or 1
    return _run_chunks(pool, selection, chunk_count, checks_range)


def _run_chunks(
    pool: SessionPool, selection: RowSelection, chunk_count: int, checks_range: bool
) -> InferenceResult:
    """The chunk boundaries depend only on the workload, so the thread count changes no bit."""
    row_count = len(selection)
    buffers = InferenceBuffers(pool.binding, selection.data, row_count, checks_range)
    chunks = [*pairwise(row_count * index // chunk_count for index in range(chunk_count + 1))]
    batch_size = min(pool.binding.model.rule.inference_batch_size, -(-row_count // chunk_count))
    thread_count = min(chunk_count, get_thread_count())
    sessions = [pool.acquire_session(batch_size) for _ in range(thread_count)]
    chunk_losses: list[float] = []
    cancel_event = Event()

    def process_chunks(thread_index: int) -> None:
        session, runner = sessions[thread_index], sessions[thread_index].runner
        session.bind_buffers(buffers, batch_size)
        for start, stop in chunks[thread_index::thread_count]:
            session.queue_chunk(selection.rows[start:stop], start)
            while runner.has_pending_rows and not cancel_event.is_set():
                runner.run_batches()
            chunk_losses.append(float(runner.loop.losses[0]) * (stop - start))
        session.unbind_buffers()

    with ThreadPoolExecutor(thread_count) as executor:
        futures = [executor.submit(process_chunks, index) for index in range(1, thread_count)]
        try:
            process_chunks(0)
            for future in futures:
                future.result()
        finally:
            cancel_event.set()
    if buffers.has_non_finite:
        selection.data.check_finite_inputs()
    statistics = DeferredStatistics.from_sessions(sessions)
    result = InferenceResult(
        buffers.outputs,
        buffers.potentials,
        sum(sorted(chunk_losses)) / row_count,  # sorted, since threads finish in any order
        statistics if thread_count == 1 else list(statistics),  # which frees the other sessions
        sum(session.count_clipped_inputs() for session in sessions),
        sum(session.range_check.far_row_count for session in sessions),
    )
    pool.release_session(sessions[0])  # each holds a copy of the weights, so one is kept
    return result
