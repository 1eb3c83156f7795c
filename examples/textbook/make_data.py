"""Writes the synthetic CSV files in this directory, from the formulas below.

python make_data.py [OUTPUT_DIRECTORY]
"""

import sys
from pathlib import Path

import numpy as np

from neurosim.backends import rng
from neurosim.data import write_csv


def generate_encoder():
    """Eight one-hot rows, each its own class."""
    one_hot_rows = np.eye(8, dtype=int).tolist()
    rows = [[*row, f"line {index + 1}"] for index, row in enumerate(one_hot_rows)]
    return [*(f"x{index + 1}" for index in range(8)), "active"], rows


def generate_curve():
    """Uniform points, labelled by their side of a parabola."""
    x, y = (2 * rng.draw_uniform(0, "curve", 600).reshape(2, -1) - 1).round(3)
    sides = np.where(y > 3 * x * x - 0.8, "above", "below")
    return ["x", "y", "side"], zip(x, y, sides, strict=True)


def generate_people():
    """Adults and children aged 3 to 14. Weight follows from height and body mass index (BMI)."""
    is_adult = np.arange(200) % 2 == 0
    height_noise, bmi_noise = rng.draw_normal(0, "people", 400).reshape(2, -1)
    age = 3 + 11 * rng.draw_uniform(0, "ages", 200)
    height = np.where(is_adult, 171 + 9 * height_noise, 79 + 6 * age + 5 * height_noise)
    bmi = np.where(is_adult, 24.5 + 3 * bmi_noise, 14 + 0.35 * age + 1.5 * bmi_noise)
    weight = bmi * (height / 100) ** 2
    rows = zip(height.round(), weight.round(1), np.where(is_adult, "adult", "child"), strict=True)
    return ["height_cm", "weight_kg", "group"], rows


def generate_process():
    """next = y * previous * (y + 2.5) / (1 + y^2 + previous^2) + u, with a uniform random u."""
    previous, y, rows = 0.0, 0.0, []
    for u in (4 * rng.draw_uniform(0, "process", 1000) - 2).round(3).tolist():
        next_y = round(y * previous * (y + 2.5) / (1 + y * y + previous * previous) + u, 3)
        rows.append([u, y, next_y])
        previous, y = y, next_y
    return ["u", "y", "next"], rows


def generate_four_classes():
    """Four clusters of six points. The targets are the two bits of the cluster's index."""
    centers = np.array([[1.0, 2.0], [2.0, -1.0], [-2.0, 1.5], [-1.0, -2.0]])
    indices = np.arange(24) % 4
    points = centers[indices] + 0.4 * rng.draw_normal(0, "four_classes", 48).reshape(-1, 2)
    return ["x", "y", "high", "low"], zip(*points.round(2).T, *divmod(indices, 2), strict=True)


GENERATORS = {
    "encoder.csv": generate_encoder,
    "curve.csv": generate_curve,
    "four_classes.csv": generate_four_classes,
    "people.csv": generate_people,
    "process.csv": generate_process,
}

if __name__ == "__main__":
    output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent)
    for file_name, generate_table in GENERATORS.items():
        with (output_directory / file_name).open("w", newline="") as file:
            write_csv(file, *generate_table())
