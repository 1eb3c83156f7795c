"""Small synthetic data sets for the unsupervised rules and the textbook examples.

They use only neurosim's RNG and correctly rounded arithmetic, so they are bit-identical on every
machine.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from neurosim.backends import rng
from neurosim.data.dataset import Dataset

_LETTER_BITMAPS = """
....##.... #########. ########## ##......## ########## ......####
...####... ########## ########## ###....### ########## ......####
..##..##.. ##......## ....##.... .###..###. ##........ .......##.
..##..##.. ##......## ....##.... ..######.. ##........ .......##.
.##....##. ########## ....##.... ...####... ##........ .......##.
.########. #########. ....##.... ...####... ##........ .......##.
.########. ##........ ....##.... ..######.. ##........ ##.....##.
##......## ##........ ....##.... .###..###. ##........ ##.....##.
##......## ##........ ....##.... ###....### ########## #########.
##......## ##........ ....##.... ##......## ########## .#######..
"""
_CLUSTER_CENTRES = ((-6, -4), (-5, 5), (0, 0), (4, 7), (7, -3))
_MIXING_GAINS = ((1.0, 0.7, -0.6), (0.7, -1.0, 0.8), (0.8, 0.9, 1.2))  # a row per source


def generate_letter_patterns() -> Dataset:
    """Generates A, P, T, X, C and J as binary 10 x 10 images."""
    lines = _LETTER_BITMAPS.strip().split("\n")
    characters = np.array([[list(row) for row in line.split()] for line in lines])
    return Dataset("patterns", (characters == "#").astype(np.uint8).transpose(1, 0, 2))


def generate_bars_and_stripes() -> Dataset:
    """Generates the 30 binary 4 x 4 images in which every row, or every column, is constant."""
    bars = np.array([[row] * 4 for row in product((0, 1), repeat=4)], np.uint8)
    return Dataset("bars", np.unique(np.vstack([bars, bars.transpose(0, 2, 1)]), axis=0))


def generate_clusters() -> Dataset:
    """Generates five isotropic 2-D clusters of 100 points, with a standard deviation of 0.75."""
    labels = np.arange(500) % len(_CLUSTER_CENTRES)
    noise = 0.75 * rng.draw_normal(0, "clusters", 1000).reshape(-1, 2)
    return Dataset("clusters", np.array(_CLUSTER_CENTRES)[labels] + noise, labels, task="classify")


def generate_roads() -> Dataset:
    """Generates 1,000 images of a curved road, each 30 x 32.

    The target is a bell-shaped profile over 30 steering directions, centred on the road ahead.
    """
    image_count, height, width = 1000, 30, 32
    uniform = rng.draw_uniform(0, "roads", 2 * image_count).reshape(2, image_count, 1, 1)
    shift, curvature = 2 * uniform - 1
    distance = np.arange(height - 1, -1, -1)[:, None] / (height - 1)
    x = (np.arange(width) - (width - 1) / 2) / (width / 2)
    centre_line = 0.4 * shift * (1 - distance / 2) + 0.7 * curvature * distance * distance
    road = np.clip((0.55 - 0.45 * distance - np.abs(x - centre_line)) * 8 + 0.5, 0, 1)
    noise = rng.draw_uniform(0, "roads.grain", road.size).reshape(road.shape)
    images = np.rint(40 + 130 * road + 80 * noise).astype(np.uint8)
    steering = 14.5 + 13 * (0.4 * shift + 0.6 * curvature).reshape(image_count, 1)
    proximity = np.maximum(1 - np.square((np.arange(30) - steering) / 6), 0)
    return Dataset("roads", images, proximity * proximity, task="regress")


def generate_mixture() -> Dataset:
    """Generates 2,000 samples of three linear mixtures, with their sources as the targets.

    The sources are a sine wave, a square wave and heavy-tailed noise.
    """
    sample_count = 2000
    # A rotation by a rational point of the unit circle, with a period of about 63 samples.
    rotation_cosine, rotation_sine = 399 / 401, 40 / 401
    sine = [0.0, rotation_sine]
    while len(sine) < sample_count:
        sine.append(2 * rotation_cosine * sine[-1] - sine[-2])
    square = np.where(np.arange(sample_count) % 46 < 23, 0.75, -0.75)
    uniform = 2 * rng.draw_uniform(0, "mixture", 3 * sample_count).reshape(3, -1) - 1
    sources = np.column_stack([sine, square, 4 * uniform[0] * uniform[1] * uniform[2]])
    mixtures = sum(
        np.outer(source, gains) for source, gains in zip(sources.T, _MIXING_GAINS, strict=True)
    )
    columns, target_columns = ("mix1", "mix2", "mix3"), ("sine", "square", "noise")
    return Dataset(
        "mixture", np.asarray(mixtures), sources, columns, target_columns, task="regress"
    )


SYNTHETIC_DATASETS: dict[str, Callable[[], Dataset]] = {
    "patterns": generate_letter_patterns,
    "bars": generate_bars_and_stripes,
    "clusters": generate_clusters,
    "roads": generate_roads,
    "mixture": generate_mixture,
}
