"""Compares backprop's defaults with scikit-learn's MLP of 32 units, on ordinary problems.

    python benchmarks/defaults.py TABLES_DIRECTORY [--tuning]

TABLES_DIRECTORY holds the public files that `default_problems.py` names.
"""

import argparse
import logging
import time
import warnings

from timing import print_row  # isort: skip

import numpy as np
from default_problems import HELD_OUT_PROBLEMS, TUNING_PROBLEMS
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import neurosim

BACKENDS = ("float", "fixed:s16/12", "mark1")
SEEDS = range(5)


def fit_scikit_learn(problem, inputs, targets, seed):
    """Returns a prediction function. With the default of 200 iterations, few fits converge."""
    mlp_class = MLPRegressor if problem.task == "regress" else MLPClassifier
    model = make_pipeline(
        StandardScaler(), mlp_class(hidden_layer_sizes=(32,), max_iter=1000, random_state=seed)
    )
    if problem.task == "regress":
        model = TransformedTargetRegressor(model, transformer=StandardScaler())
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(inputs, targets).predict


def fit_neurosim(problem, inputs, targets, seed, backend):
    """Returns a prediction function."""
    options = {"task": problem.task, "holdout": 0, "seed": seed, "backend": backend}
    model = neurosim.train(inputs, targets, **options).model
    return lambda test_inputs: neurosim.predict(model, test_inputs).predictions


def measure_fit(fit, problem, split, seed, *arguments):
    """Returns the test score, and the seconds that `fit` took."""
    train_inputs, test_inputs, train_targets, test_targets = split
    start_time = time.perf_counter()
    predict = fit(problem, train_inputs, train_targets, seed, *arguments)
    seconds = time.perf_counter() - start_time
    return getattr(metrics, f"{problem.metric}_score")(test_targets, predict(test_inputs)), seconds


def measure_problem(problem, tables_directory):
    """Returns the mean scores and the mean seconds: scikit-learn's, then each backend's."""
    measurements = []
    for seed in (SEEDS[0], *SEEDS):  # the first pass compiles, and is discarded
        split = problem.split_rows(seed, tables_directory)
        measurements.append(
            [measure_fit(fit_scikit_learn, problem, split, seed)]
            + [measure_fit(fit_neurosim, problem, split, seed, backend) for backend in BACKENDS]
        )
    return np.mean(measurements[1:], axis=0).T


def print_measurement(name, scores, seconds):
    time_ratios = [f"{ratio:.2f}" for ratio in seconds[1:3] / seconds[0]]
    print_row(name, *(f"{score:.3f}" for score in scores), f"{seconds[0]:.2f}", *time_ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables_directory")
    parser.add_argument("--tuning", action="store_true", help="run the tuning problems")
    arguments = parser.parse_args()
    logging.getLogger("neurosim").setLevel(logging.ERROR)  # outliers are deliberate here
    problems = TUNING_PROBLEMS if arguments.tuning else HELD_OUT_PROBLEMS
    time_headings = [f"{backend}: time ratio" for backend in BACKENDS[:2]]
    print_row("problem", "scikit-learn", *BACKENDS, "scikit-learn: seconds", *time_headings)
    results = {}
    for name, problem in problems.items():
        results[name] = measure_problem(problem, arguments.tables_directory)
        print_measurement(name, *results[name])
    print_measurement("mean", *np.mean(list(results.values()), axis=0))
    classifications = [results[name] for name in problems if problems[name].task == "classify"]
    print_measurement("mean of classifications", *np.mean(classifications, axis=0))


if __name__ == "__main__":
    main()
