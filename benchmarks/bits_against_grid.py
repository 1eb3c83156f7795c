"""How close the weight widths that `bits` finds come to those of an exhaustive grid.

    python benchmarks/bits_against_grid.py [--cache DIRECTORY] [--seeds 4 5 6]

The grid tries every weight format with the other signals at 16 bits, and takes the narrowest whose
mean test accuracy over 40 seeds is within a point of float's. It abandons a format that is more
than three standard errors from that goal.

Each result of `bits` is also checked twice: on its own test rows, and over the grid's 40 splits.
"""

from timing import print_row  # isort: skip

import argparse
import logging

import numpy as np
from joblib import Memory

import neurosim
from neurosim.inference.evaluation import compute_score
from neurosim.training.epoch_driver import train_unchecked
from neurosim.training.run import create_setup

CASES = [
    *(("cancer", {"rule": rule, "epochs": 10}) for rule in ("delta", "adaline", "perceptron")),
    ("iris", {"hidden": 4, "epochs": 100}),
    ("cancer", {"hidden": 4, "epochs": 20}),
    ("iris", {}),
    ("wine", {}),
    ("moons", {}),
]
TOLERANCE = 0.01
MIN_DEVIATION = 0.03  # of one seed's shortfall, since a few seeds can agree by chance


def find_grid_widths(data, options):
    """Returns the narrowest weight width for nearest rounding, and for stochastic rounding."""
    setups = [create_setup(data, seed=seed, **options) for seed in range(100, 140)]

    def measure_accuracy(setup, backend):
        model = train_unchecked(setup, neurosim.parse_backend(backend))[0]
        return compute_score(model, setup.test).accuracy

    references = [measure_accuracy(setup, "float") for setup in setups]

    def is_sufficient(backend):
        shortfalls = []
        for setup, reference in zip(setups, references, strict=True):
            shortfalls.append(reference - measure_accuracy(setup, backend))
            standard_error = max(np.std(shortfalls), MIN_DEVIATION) / len(shortfalls) ** 0.5
            if np.mean(shortfalls) > TOLERANCE + 3 * standard_error:
                return False
        return np.mean(shortfalls) <= TOLERANCE

    def find_width(rounding):
        base = f"fixed:s16/10,bias=s16/12,update_rounding={rounding}"
        for width in range(2, 16):
            formats = (f"s{width}/{width - 1 - integer_bits}" for integer_bits in range(-1, 5))
            if any(is_sufficient(f"{base},weight={weight}") for weight in formats):
                return width
        raise ValueError("no format of the grid comes within a point")

    return [find_width(rounding) for rounding in ("half_even", "stochastic")]


def measure_shortfalls(data, options, backends):
    """Returns each backend's mean drop in test accuracy from float, over the grid's splits."""
    setups = [create_setup(data, seed=seed, **options) for seed in range(100, 140)]
    reference, *accuracies = (
        np.mean([compute_score(train_unchecked(s, backend)[0], s.test).accuracy for s in setups])
        for backend in (neurosim.parse_backend("float"), *backends)
    )
    return reference - np.array(accuracies)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--cache", help="a directory that keeps the grid's results")
    parser.add_argument("--seeds", type=int, nargs="*", default=[4, 5, 6])  # tuned on 0 to 2
    parser.add_argument("--cases", type=int, default=len(CASES), help="run only the first N")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    find_cached_widths = Memory(arguments.cache, verbose=0).cache(find_grid_widths)
    columns = ("grid: nearest, stochastic", "bits over the grid", "widest signal", "test misses")
    print_row("case", *columns, "shortfall over 40 splits, in points", "runs")
    print_row(*["---"] * 7)
    all_excesses, all_shortfalls, total_miss_count = [], [], 0
    for data, options in CASES[: arguments.cases]:
        widths = find_cached_widths(data, options)
        results = [neurosim.bits(data, seed=seed, **options) for seed in arguments.seeds]
        searches = [each for result in results for each in (result.learn, result.learn_stochastic)]
        excesses = [
            search.chosen.cost.widths["weight"] - width if search.chosen else np.inf
            for search, width in zip(searches, widths * len(results), strict=True)
        ]
        max_width = max(
            max(x.chosen.cost.widths.values()) if x.chosen else np.inf for x in searches
        )
        miss_count = sum(not search.met for search in searches)
        shortfalls = measure_shortfalls(data, options, [x.backend for x in searches if x.backend])
        run_counts = [result.training_count for result in results]
        points = np.round(100 * shortfalls, 1).tolist()
        print_row(f"{data} {options}", widths, excesses, max_width, miss_count, points, run_counts)
        all_excesses += excesses
        all_shortfalls += shortfalls.tolist()
        total_miss_count += miss_count
    print(
        f"\n{sum(abs(x) <= 1 for x in all_excesses)} of {len(all_excesses)} are within one bit. "
        f"{total_miss_count} miss the tolerance on their test rows, and "
        f"{sum(x > TOLERANCE for x in all_shortfalls)} over 40 splits."
    )
