"""Runs independent jobs in local processes or on a Dask cluster, in order of completion."""

import logging
import os
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any

from neurosim.backends.thread_limit import THREAD_LIMIT
from neurosim.common.errors import InputError

log = logging.getLogger("neurosim")

type RunRecord = dict[str, Any]  # a failed run is {"error": message}
type JobFunction = Callable[[Any, Any], RunRecord]  # takes (shared data, job parameters)
type JobsByKey = Mapping[str, tuple[Any, Any]]  # each value is (shared data, job parameters)
type KeyedRecord = tuple[str, RunRecord]

_CONNECT_TIMEOUT_SECONDS = 10
_NO_WORKER_TIMEOUT_SECONDS = 60
_CLUSTER_POLL_SECONDS = 0.1
_PARENT_POLL_SECONDS = 0.5
_WORKER_DIED_MESSAGE = "its worker process died, possibly because it ran out of memory"


def run_jobs_locally(
    function: JobFunction, jobs: JobsByKey, worker_count: int | None
) -> Iterator[KeyedRecord]:
    """Yields each job's key and record. By default there is one worker process per core."""
    from joblib import cpu_count
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    worker_count = min(worker_count or cpu_count(), len(jobs))
    if worker_count == 1:
        yield from (_run_job(function, key, *job) for key, job in jobs.items())
        return
    pending = dict(jobs)
    while pending:
        try:
            for key, record in _run_in_processes(function, dict(pending), worker_count):
                del pending[key]
                yield key, record
        except TerminatedWorkerError:
            # Any running job may have killed the worker, so retry each of them in isolation.
            for key in list(islice(pending, worker_count)):
                try:
                    yield from _run_in_processes(function, {key: pending.pop(key)}, worker_count)
                except TerminatedWorkerError:
                    yield key, {"error": _WORKER_DIED_MESSAGE}


def run_jobs_on_cluster(
    function: JobFunction, jobs: JobsByKey, scheduler: str
) -> Iterator[KeyedRecord]:
    """Yields each job's key and record. `scheduler` is the address of a Dask scheduler."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "dask[distributed]"') from None
    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {scheduler}: cannot connect to a Dask scheduler ({error})"
        ) from None
    with client, warnings.catch_warnings():
        # Shared data is submitted as a task, which survives the loss of a worker. Scattered data
        # would not.
        warnings.filterwarnings("ignore", "Sending large graph")
        shared_by_id = {id(shared): shared for shared, _ in jobs.values()}
        shared_futures = {
            object_id: client.submit(pickle.loads, pickle.dumps(shared))
            for object_id, shared in shared_by_id.items()
        }
        keys_by_future = {}
        for key, (shared, parameters) in jobs.items():
            arguments = function, key, shared_futures[id(shared)], parameters
            keys_by_future[client.submit(_run_job_on_one_thread, *arguments, pure=False)] = key
        completed = as_completed(keys_by_future, loop=client.loop)
        while not completed.is_empty():
            _wait_for_result(client, completed, scheduler)
            future = next(completed)
            try:
                yield future.result()
            except KilledWorker:
                yield keys_by_future[future], {"error": _WORKER_DIED_MESSAGE}
            except Exception as error:
                raise InputError(
                    f"--scheduler {scheduler}: the cluster failed ({error!r}). Its workers need "
                    "this version of neurosim. Finished runs remain in the cache"
                ) from None


def _wait_for_result(client: Any, completed: Any, scheduler: str) -> None:
    """Blocks until `completed` has a future, or raises if the cluster stays without workers."""
    deadline = None
    while not completed.has_ready():
        time.sleep(_CLUSTER_POLL_SECONDS)
        try:
            has_workers = bool(client.nthreads())
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"--scheduler {scheduler}: lost the connection ({error}). "
                "Finished runs remain in the cache"
            ) from None
        if has_workers:
            deadline = None
        elif deadline is None:
            deadline = time.monotonic() + _NO_WORKER_TIMEOUT_SECONDS
            log.warning(
                f"--scheduler {scheduler} has no workers; "
                f"waiting up to {_NO_WORKER_TIMEOUT_SECONDS} s for one"
            )
        elif time.monotonic() > deadline:
            raise InputError(
                f"--scheduler {scheduler} has had no workers for {_NO_WORKER_TIMEOUT_SECONDS} s: "
                f"start one with: dask worker {scheduler}. Finished runs remain in the cache"
            )


def _run_job_on_one_thread(*arguments: Any) -> KeyedRecord:
    """Dask already runs one job per worker thread, so more threads would oversubscribe the CPU."""
    with THREAD_LIMIT.set(1):
        return _run_job(*arguments)


def _run_in_processes(
    function: JobFunction, jobs: JobsByKey, worker_count: int
) -> Iterator[KeyedRecord]:
    from joblib import Parallel, delayed

    # A larger batch_size would delay the caching of finished runs.
    parallel = Parallel(worker_count, return_as="generator_unordered", batch_size=1)
    yield from parallel(
        delayed(_run_job_in_worker)(os.getpid(), function, key, *job) for key, job in jobs.items()
    )


def _run_job(function: JobFunction, key: str, shared: Any, parameters: Any) -> KeyedRecord:
    try:
        return key, function(shared, parameters)
    except InputError as error:
        return key, {"error": str(error)}
    except Exception as error:  # one failure must not abort the other jobs
        return key, {"error": f"{type(error).__name__}: {error}"}


def _run_job_in_worker(
    parent_pid: int, function: JobFunction, key: str, shared: Any, parameters: Any
) -> KeyedRecord:
    _start_parent_watchdog(parent_pid)
    return _run_job(function, key, shared, parameters)


@cache
def _start_parent_watchdog(parent_pid: int) -> None:
    """Terminates this worker when its parent exits, so that a killed sweep leaves no orphans."""

    def exit_when_orphaned() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_SECONDS)
        os._exit(1)

    if os.getppid() == parent_pid:
        threading.Thread(target=exit_when_orphaned, daemon=True).start()
