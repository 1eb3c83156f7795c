"""How often the inference formats that `bits` finds hold on rows that it never saw.

    python benchmarks/bits_on_fresh_rows.py [--seeds 20 21 22 23]

Each seed splits each problem: `train` and `bits` get one part, and the rest is fresh. A result
holds if `bits` approves it, and its shortfall on the fresh rows is within the default tolerance.
"""

from timing import print_row  # isort: skip

import argparse
import logging

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split

import neurosim

TOLERANCE = 0.01
GENERATED_ROW_COUNT = 3000


def split_bundled(load_dataset):
    return lambda seed: train_test_split(
        *load_dataset(return_X_y=True), test_size=1 / 3, random_state=seed
    )


def split_generated(make_dataset, train_size, **options):
    return lambda seed: train_test_split(
        *make_dataset(GENERATED_ROW_COUNT, random_state=seed, **options),
        train_size=train_size,
        random_state=seed,
    )


PROBLEMS = {
    "iris": (split_bundled(datasets.load_iris), {}),
    "wine": (split_bundled(datasets.load_wine), {}),
    "cancer": (split_bundled(datasets.load_breast_cancer), {}),
    "cancer, delta rule": (split_bundled(datasets.load_breast_cancer), {"rule": "delta"}),
    "digits": (split_bundled(datasets.load_digits), {}),
    "digits, logistic": (split_bundled(datasets.load_digits), {"transfer": "logistic"}),
    "diabetes": (split_bundled(datasets.load_diabetes), {"task": "regress"}),
    "noisy moons": (split_generated(datasets.make_moons, 300, noise=0.25), {}),
    "4 clusters": (
        split_generated(datasets.make_classification, 1000, n_classes=4, n_informative=8),
        {"hidden": [32, 16]},
    ),
    "Friedman 1": (split_generated(datasets.make_friedman1, 1000, noise=1), {}),
}


def measure_unseen_shortfall(split_rows, options, seed):
    """Returns the `run` result, and its shortfall on the fresh rows."""
    inputs, unseen_inputs, targets, unseen_targets = split_rows(seed)
    model = neurosim.train(inputs, targets, seed=seed, **options).model
    search = neurosim.bits(model, (inputs, targets), tolerance=TOLERANCE).run
    reference, score = (
        neurosim.predict(model, (unseen_inputs, unseen_targets), backend=backend).score
        for backend in ("float", search.backend)
    )
    if score.accuracy is None:
        return search, score.mse / reference.mse - 1
    return search, reference.accuracy - score.accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, nargs="+", default=[20, 21, 22, 23])  # tuned on others
    seeds = parser.parse_args().seeds
    logging.disable(logging.WARNING)
    print_row("problem", "weight bits", "approved", "fresh shortfall, %")
    print_row(*["---"] * 4)
    outcomes = []
    for name, problem in PROBLEMS.items():
        results = [measure_unseen_shortfall(*problem, seed) for seed in seeds]
        searches, shortfalls = zip(*results, strict=True)
        widths = [search.chosen.cost.widths["weight"] for search in searches]
        approved_count = sum(search.met for search in searches)
        print_row(name, widths, approved_count, np.round(100 * np.array(shortfalls), 2))
        outcomes += [search.met and shortfall <= TOLERANCE for search, shortfall in results]
    print(f"\n{sum(outcomes)} of {len(outcomes)} results are approved and hold on fresh rows.")
