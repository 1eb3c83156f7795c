"""Tests Rosenblatt's claims of robustness to removed association units and to label noise.

python damage.py [TRIAL_COUNT]
"""

from dataclasses import replace

import numpy as np
from conditions import (
    ASSUMPTIONS,
    BACKENDS,
    format_accuracies,
    generate_datasets,
    get_trial_count,
    train_mark1,
)

import neurosim
from neurosim.backends import rng
from neurosim.common.text import format_count
from neurosim.common.text_table import TextTable

FIGURES, IMAGE_COUNT, ROTATION = ("X", "E"), 400, 30
PROCEDURES = {
    "corrective": {},
    "forced": {"training": "forced", "epochs": 1},
    "forced, gamma": {"training": "forced", "reinforcement": "gamma", "epochs": 1},
}


def remove_units(model, fraction, trial):
    """Zeroes the output weights of `fraction` of the association units, without retraining."""
    plugboard, trained = model.network.connections
    is_kept = rng.draw_permutations(trial, "lost", range(1), 512)[0] >= fraction * 512
    pruned = trained.model_copy(update={"weights": trained.weights * is_kept})
    network = model.network.model_copy(update={"connections": (plugboard, pruned)})
    return replace(model, network=network, state={})


def flip_labels(dataset, probability, trial):
    is_flipped = rng.draw_uniform(trial, "mistakes", len(dataset))[:, None] < probability
    opposite = np.where(dataset.targets == FIGURES[0], FIGURES[1], FIGURES[0])
    return replace(dataset, targets=np.where(is_flipped, opposite, dataset.targets))


def measure_unit_removal(splits):
    models = {
        backend: [train_mark1(*split, backend, trial).model for trial, split in enumerate(splits)]
        for backend in BACKENDS
    }

    def measure_accuracies(backend, fraction):
        for trial, (_, test_set) in enumerate(splits):
            model = remove_units(models[backend][trial], fraction, trial)
            yield neurosim.predict(model, test_set).score.accuracy

    rows = [
        [f"{fraction:.0%}"]
        + [format_accuracies([*measure_accuracies(backend, fraction)]) for backend in BACKENDS]
        for fraction in (0, 0.25, 0.5, 0.75, 0.9, 0.97)
    ]
    return TextTable(["units removed", *BACKENDS], rows)


def measure_label_noise(splits):
    def measure_accuracies(name, probability):
        for trial, (train_set, test_set) in enumerate(splits):
            noisy_set = flip_labels(train_set, probability, trial)
            yield train_mark1(noisy_set, test_set, "mark1", trial, **PROCEDURES[name]).test.accuracy

    rows = [
        [f"{probability:.0%}"]
        + [format_accuracies([*measure_accuracies(name, probability)]) for name in PROCEDURES]
        for probability in (0, 0.1, 0.2, 0.3, 0.4)
    ]
    return TextTable(["wrong labels", *(f"mark1\n{name}" for name in PROCEDURES)], rows)


def main(trial_count):
    splits = [
        generate_datasets(FIGURES, IMAGE_COUNT, ROTATION, trial) for trial in range(trial_count)
    ]
    print(f"X or E, {IMAGE_COUNT} images rotated by up to {ROTATION} degrees", end=", ")
    print(f"{format_count(trial_count, 'plugboard')}.\n")
    print(measure_unit_removal(splits))
    print("Published: a general, gradual loss of accuracy, with no figures.\n")
    print(measure_label_noise(splits))
    print("Published: we have no figures. Forced training runs one epoch at its default rate.\n")
    print(ASSUMPTIONS)


if __name__ == "__main__":
    main(get_trial_count(10))
