"""What the benchmarks share. Import it first: it limits every library to one thread."""

import os
import time
from pathlib import Path

for _name in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ.setdefault(f"{_name}_NUM_THREADS", "1")

FASHION_MNIST = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def time_rounds(jobs, repeats):
    """Returns each job's times and last result. In each round, the jobs take turns.

    An untimed call of each comes first.
    """
    results, times = {name: job() for name, job in jobs.items()}, {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            start_time = time.perf_counter()
            results[name] = job()
            times[name].append(time.perf_counter() - start_time)
    return {name: (times[name], results[name]) for name in jobs}


def time_interleaved(jobs, repeats=3):
    """Returns each job's minimum time and last result."""
    return {
        name: (min(times), result) for name, (times, result) in time_rounds(jobs, repeats).items()
    }


def time_best(work, repeats=3):
    return time_interleaved({"work": work}, repeats)["work"]


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
