"""Widrow and Hoff's ADALINE: from 4 x 4 switches, output +60 for T, 0 for G and -60 for F.

python widrow_hoff.py [TRIAL_COUNT]
"""

import numpy as np
from conditions import get_trial_count

import neurosim
from neurosim.backends import rng
from neurosim.common.text import format_count
from neurosim.common.text_table import TextTable

LETTERS = {"###. .#.. .#.. .#..": 60, "###. #... ###. ###.": 0, "###. ##.. #... #...": -60}
METER_SCALE = 16  # meter divisions per unit of potential, so that 60 fits the formats
STEP_COUNTS = (12, 30, 60, 100, 200)
BACKENDS = ("float", "fixed", "mark1", "mark1:preset=memistor")

IMAGES = [[[1 if cell == "#" else -1 for cell in row] for row in rows.split()] for rows in LETTERS]
INPUTS = np.concatenate([IMAGES, np.roll(IMAGES, 1, axis=2)]).reshape(6, 16)
TARGETS = np.tile(list(LETTERS.values()), 2)


def compute_reference_error(row_indices):
    """Returns the summed squared error after w += error * x / 17, computed without neurosim."""
    inputs, weights = np.column_stack([INPUTS, np.ones(6)]), np.zeros(17)
    for index in row_indices:
        weights += (TARGETS[index] - inputs[index] @ weights) * inputs[index] / 17
    return np.sum((TARGETS - inputs @ weights) ** 2)


def compute_backend_error(row_indices, backend, trial):
    """Returns the same error after training on `backend`."""
    result = neurosim.train(
        (INPUTS[row_indices], TARGETS[row_indices] / METER_SCALE),
        test=(INPUTS, TARGETS / METER_SCALE),
        backend=backend,
        rule="adaline",
        task="regress",
        scale="none",
        init="zeros",
        rate=1 / 17,
        epochs=1,
        shuffle=False,
        seed=trial,
    )
    return result.test.mse * 6 * METER_SCALE**2


def main(trial_count):
    rows = []
    for step_count in STEP_COUNTS:
        orders = [rng.draw_words(trial, "patterns", step_count) % 6 for trial in range(trial_count)]
        columns = [[compute_reference_error(order) for order in orders]] + [
            [compute_backend_error(order, backend, trial) for trial, order in enumerate(orders)]
            for backend in BACKENDS
        ]
        rows.append([str(step_count), *(f"{np.median(errors):,.2f}" for errors in columns)])
    print(TextTable(["steps", "the equation", *BACKENDS], rows))
    print(
        "\nSquared error summed over the six patterns; "
        f"median of {format_count(trial_count, 'trial')}.\n"
        "Published: we have no figures, so the first column evaluates the published equation.\n"
        "Assumed: the letters' shapes, each also shifted right by one column; patterns drawn with\n"
        f"replacement; zero initial weights; {METER_SCALE} meter divisions per unit of weight."
    )


if __name__ == "__main__":
    main(get_trial_count(51))
