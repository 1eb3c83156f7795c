"""neurosim against itself: modes, widths, sizes, rows and cores.

python benchmarks/across_settings.py [modes sizes rows cores]
"""

from timing import FASHION_MNIST, time_best, print_row  # isort: skip

import os
import subprocess
import sys

import numpy as np

import neurosim
from neurosim.backends.formats import OVERFLOW_MODES, ROUNDING_MODES
from neurosim.data import load

FIXED = "fixed:s16/12"
ONLINE = {"hidden": 64, "batch": 1, "rate": 0.1, "loss": "squared"}
BATCHES = {"hidden": 64, "batch": 100, "rate": 0.5}
LARGE = {"hidden": (1000, 1000), "batch": 100, "rate": 0.1, "transfer": "relu"}


def time_training(data, rows, repeats=5, **options):
    """Microseconds of learning per row, and the accuracy that it reached."""
    subset = data.select_rows(slice(rows))
    runs = [neurosim.train(subset, epochs=1, holdout=0, **options) for _ in range(repeats)]
    return min(run.seconds for run in runs) / rows * 1e6, runs[0].train.accuracy


def print_heading(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def compare_modes(data):
    print_heading(
        "784-64-10, time against `s16/12`", "online", "learned", "batches of 100", "learned"
    )
    others = [f"fixed:rounding={mode}" for mode in ROUNDING_MODES if mode != "half_even"]
    others += [f"fixed:overflow={mode}" for mode in OVERFLOW_MODES[1:]]
    others += ["fixed:s8/4,update_rounding=stochastic", "fixed:s24/16", "fixed:s32/16", "mark1"]
    others += ["fixed:weight_read=s8/5", "fixed:accumulator=s32/24"]
    others += ["fixed:product=s16/12,accumulator=s20/12", "float32", "float"]
    settings = {f"`{backend}`": {"backend": backend} for backend in (FIXED, *others)}
    settings["momentum 0.5"] = {"backend": FIXED, "momentum": 0.5}
    settings["weight decay 0.001"] = {"backend": FIXED, "weight_decay": 0.001}
    settings["balanced class weights"] = {"backend": FIXED, "class_weight": "balanced"}
    cells = {name: [] for name in settings}
    for training_options in (ONLINE, BATCHES):
        # The settings are interleaved, so that machine load affects them equally.
        rounds = [
            [
                time_training(data, 20_000, 1, **setting, **training_options)
                for setting in settings.values()
            ]
            for _ in range(5)
        ]
        best = np.min(rounds, axis=0)
        for name, (elapsed, accuracy) in zip(settings, best, strict=True):
            cells[name] += [f"{elapsed / best[0, 0]:.2f}x", f"{accuracy:.0%}"]
    for name, row in cells.items():
        print_row(name, *row)


def compare_sizes(data):
    print_heading("µs of learning per row", "float", "float32", "`s16/12`", "its products per ns")
    for name, inputs, rows, options in (
        ("2-2-10, online", 2, 60_000, ONLINE | {"hidden": 2}),
        ("37-19-10, batches of 7", 37, 60_000, {"hidden": 19, "batch": 7}),
        ("784-64-10, online", 784, 20_000, ONLINE),
        ("784-64-10, batches of 100", 784, 60_000, BATCHES),
        ("784-1000-1000-10, batches of 100", 784, 5000, LARGE),
    ):
        first = (784 - inputs) // 2
        subset = load((data.inputs[:, first : first + inputs], data.targets))
        times = [
            time_training(subset, rows, backend=b, **options)[0]
            for b in ("float", "float32", FIXED)
        ]
        hidden = options["hidden"]
        widths = [inputs, *([hidden] if isinstance(hidden, int) else hidden), 10]
        weights = [a * b for a, b in zip(widths, widths[1:], strict=False)]  # noqa: RUF007
        products = 3 * sum(weights) - weights[0]  # forward, update, and back but for the first
        print_row(
            name, *(f"{elapsed:.3g}" for elapsed in times), f"{products / times[2] / 1000:.3g}"
        )
    square = np.ones((2000, 2000), np.float32)
    seconds = time_best(lambda: square @ square)[0]
    print(f"\nA large float32 matrix product in NumPy does {2000**3 / seconds / 1e9:.3g} per ns.")


def compare_row_counts(data):
    def time_whole_call(count):
        subset = data.select_rows(slice(count))
        return time_best(lambda: neurosim.train(subset, epochs=2, backend=FIXED, **ONLINE))[0]

    ratio = time_whole_call(60_000) / time_whole_call(6000)
    print(f"\nTen times the rows takes {ratio:.1f} times as long.")


def run_in_subprocess(job, threads):
    environment = os.environ | {"NUMBA_NUM_THREADS": str(threads)}
    process = subprocess.run([sys.executable, __file__, job], env=environment, capture_output=True)
    return [float(word) for word in process.stdout.split()]


def compare_core_counts(_):
    print_heading(f"{os.cpu_count()} cores against one", "speed")
    one_core, all_cores = (
        run_in_subprocess("time-cores", 1),
        run_in_subprocess("time-cores", os.cpu_count()),
    )
    names = ["784-64-10, batches of 1,000", "784-1000-1000-10, batches of 100", "its inference"]
    for name, serial, parallel in zip(names, one_core, all_cores, strict=True):
        print_row(name, f"{serial / parallel:.2f}x")


def time_cores(data):
    model = neurosim.train(data.select_rows(slice(100)), epochs=1, backend=FIXED, **LARGE).model
    print(time_training(data, 60_000, backend=FIXED, **BATCHES | {"batch": 1000})[0])
    print(time_training(data, 30_000, backend=FIXED, **LARGE)[0])
    print(time_best(lambda: neurosim.predict(model, data.inputs[:20_000]))[0])


if __name__ == "__main__":
    fashion = load(FASHION_MNIST)
    sections = {
        "modes": compare_modes,
        "sizes": compare_sizes,
        "rows": compare_row_counts,
        "cores": compare_core_counts,
    }
    for name in sys.argv[1:] or sections:
        (sections | {"time-cores": time_cores})[name](fashion)
