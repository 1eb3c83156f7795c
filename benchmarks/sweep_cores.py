"""How much a second core speeds up a sweep, starting its workers included.

python benchmarks/sweep_cores.py [SEEDS]
"""

import sys
import time

import timing

# isort: split
from joblib.externals.loky import get_reusable_executor

import neurosim

VARY = {"bits": "6..15", "update_rounding": ["half_even", "stochastic"]}


def time_sweep(workers, seeds):
    start_time = time.perf_counter()
    result = neurosim.sweep(
        "digits", epochs=56, vary=VARY, seeds=seeds, workers=workers, cache=None
    )
    elapsed = time.perf_counter() - start_time
    get_reusable_executor().shutdown()  # so that the next timing starts workers of its own
    return elapsed, result.to_json()["runs"]


def main(seeds=50):
    time_sweep(1, 1)  # compiles, if need be
    (serial, expected), (parallel, runs) = time_sweep(1, seeds), time_sweep(2, seeds)
    timing.print_row("runs", "1 worker", "2 workers", "speed-up", "same results")
    timing.print_row(*["---"] * 5)
    cells = f"{serial:.1f} s", f"{parallel:.1f} s", f"{serial / parallel:.2f}x"
    timing.print_row(len(runs), *cells, "yes" if runs == expected else "NO")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
