"""Reruns the Mark I's discrimination experiments, and compares with the published accuracies.

python discriminations.py [TRIAL_COUNT]
"""

from conditions import (
    ASSUMPTIONS,
    BACKENDS,
    format_accuracies,
    generate_datasets,
    get_trial_count,
    train_mark1,
)

from neurosim.common.text import format_count
from neurosim.common.text_table import TextTable

# figures, maximum rotation, association units, training images, published accuracy
EXPERIMENTS = [
    (("square", "circle"), 180, 500, 10_000, "99.8%"),
    (("square", "diamond"), 0, 1000, 60, "100%"),
    (("X", "E"), 30, 512, 20, "100%"),
    (("X", "E"), 180, 512, 60, "90%"),
    (("E", "F"), 0, 1000, 60, "over 80%"),
]


def main(trial_count):
    rows = []
    for figures, rotation, unit_count, image_count, published in EXPERIMENTS:
        splits = [
            generate_datasets(figures, image_count, rotation, trial) for trial in range(trial_count)
        ]
        row = [" or ".join(figures), f"{rotation}", f"{unit_count}", f"{image_count:,}", published]
        for backend in BACKENDS:
            accuracies = [
                train_mark1(*split, backend, trial, unit_count).test.accuracy
                for trial, split in enumerate(splits)
            ]
            row.append(format_accuracies(accuracies))
        rows.append(row)
    print(TextTable(["task", "degrees", "units", "images", "published", *BACKENDS], rows))
    print(f"\nMean and range over {format_count(trial_count, 'plugboard')}.\n{ASSUMPTIONS}")
    print("Also assumed: 512 units for X or E, and upright figures where the rotation is 0.")


if __name__ == "__main__":
    main(get_trial_count(10))
