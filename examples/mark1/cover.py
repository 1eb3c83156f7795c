"""Cover's capacity curve: the probability that a neuron with 17 weights separates P random points.

python cover.py [TRIAL_COUNT]     also writes cover.png
"""

import math
from functools import partial

import numpy as np
from conditions import get_trial_count

import neurosim
from neurosim.backends import rng
from neurosim.common.text_table import TextTable
from neurosim.reports.plots.figures import open_figure
from neurosim.training.diagnostics.separability import find_separating_weights

WEIGHT_COUNT = 17  # 16 inputs and a bias
PATTERN_COUNTS = (17, 21, 25, 29, 34, 39, 43, 51)
EPOCH_COUNTS = (10, 100, 1000, 10_000)
RULES = ("perceptron", "delta", "adaline", "backprop")
BACKENDS = ("float", "fixed", "mark1", "mark1:preset=worn")


def compute_cover_probability(pattern_count):
    dichotomy_count = sum(math.comb(pattern_count - 1, k) for k in range(WEIGHT_COUNT))
    return dichotomy_count / 2 ** (pattern_count - 1)


def generate_problem(pattern_count, trial):
    """Returns uniform random points and random binary labels."""
    value_count = pattern_count * (WEIGHT_COUNT - 1)
    points = rng.draw_uniform(trial, f"points/{pattern_count}", value_count) * 2 - 1
    labels = rng.draw_uniform(trial, f"labels/{pattern_count}", pattern_count) < 0.5
    return points.reshape(pattern_count, -1), labels


def is_separable(points, labels):
    return find_separating_weights(points, labels) is not None


def is_learned(points, labels, rule, backend, epochs):
    options = {"rule": rule, "backend": backend, "epochs": epochs, "hidden": 0}
    return neurosim.train(points, labels, holdout=0, scale="none", **options).train.accuracy == 1


def measure_curve(is_solved, trial_count):
    """Returns the fraction of problems that satisfy `is_solved`, for each of PATTERN_COUNTS."""
    return [
        np.mean([is_solved(*generate_problem(count, trial)) for trial in range(trial_count)])
        for count in PATTERN_COUNTS
    ]


def plot_panels(panels):
    counts = range(PATTERN_COUNTS[0], PATTERN_COUNTS[-1] + 1)
    with open_figure("cover.png", 10, 5.5) as figure:
        grid = figure.subplots(2, 3, sharex=True, sharey=True)
        for axes, (title, curves) in zip(grid.flat, panels.items(), strict=True):
            axes.plot(counts, list(map(compute_cover_probability, counts)), "k", label="Cover")
            for label, fractions in curves.items():
                axes.plot(PATTERN_COUNTS, fractions, ".--", linewidth=0.9, label=label)
            axes.set_title(title)
            axes.legend(fontsize=7)
        figure.supxlabel("random patterns")
        figure.supylabel("fraction of sets stored without error")


def main(trial_count):
    def measure_rule(rule, backend, epochs):
        is_solved = partial(is_learned, rule=rule, backend=backend, epochs=epochs)
        return measure_curve(is_solved, trial_count)

    panels = {
        "separable": {"linear program": measure_curve(is_separable, trial_count)},
        "float perceptron": {
            f"{epochs:,} epochs": measure_rule("perceptron", "float", epochs)
            for epochs in EPOCH_COUNTS
        },
    }
    for rule in RULES:
        curves = {backend: measure_rule(rule, backend, 1000) for backend in BACKENDS}
        panels[f"{rule}, 1,000 epochs"] = curves
    theory = [f"{compute_cover_probability(count):.2f}" for count in PATTERN_COUNTS]
    rows = [["Cover's formula", "", *theory]] + [
        [title, label, *(f"{fraction:.2f}" for fraction in fractions)]
        for title, curves in panels.items()
        for label, fractions in curves.items()
    ]
    print(TextTable(["patterns", "", *map(str, PATTERN_COUNTS)], rows, label_column_count=2))
    print(
        f"\nEach row uses the same {trial_count} sets, so its standard error is at most "
        f"{0.5 / trial_count**0.5:.2f}.\nAssumed: points uniform in -1..1; default learning rates."
    )
    plot_panels(panels)


if __name__ == "__main__":
    main(get_trial_count(100))
