"""Shared setup of the Mark I experiments. The published reports omit it, so it is assumed."""

import sys

import numpy as np

import neurosim
from neurosim.data.stimuli import stimuli

BACKENDS = ("float", "mark1", "mark1:preset=worn")
ASSUMPTIONS = (
    "Assumed: figures 12 photocells high, shifted by up to 2 along each axis; 10 excitatory\n"
    "and 10 inhibitory wires per unit, which fires at 2 or more; zero initial weights; corrective\n"
    "alpha reinforcement at a learning rate of 0.1 for up to 20 epochs; 1,000 new test images."
)


def get_trial_count(default):
    """Returns the first command-line argument, or `default`."""
    return int(sys.argv[1]) if len(sys.argv) > 1 else default


def generate_datasets(figures, image_count, rotation, trial):
    """Returns a training set of `image_count` images and a test set of 1,000."""
    return (
        stimuli(figures, count=image_count, rotation=rotation, seed=2 * trial),
        stimuli(figures, count=1000, rotation=rotation, seed=2 * trial + 1),
    )


def train_mark1(train_set, test_set, backend, trial, unit_count=512, **overrides):
    """Trains a Mark I. Above its 512 units, the network has the same wiring, plus a bias."""
    plugboard = {"wires": 20, "inhibitory": 10, "association_threshold": 1.5}
    machine = "mark1" if unit_count <= 512 else None
    options = {"machine": machine, "epochs": 20} | plugboard | overrides
    return neurosim.train(
        train_set, test=test_set, backend=backend, seed=trial, association=unit_count, **options
    )


def format_accuracies(accuracies):
    """Formats the mean and the range."""
    return f"{np.mean(accuracies):.1%} ({min(accuracies):.0%} to {max(accuracies):.0%})"
