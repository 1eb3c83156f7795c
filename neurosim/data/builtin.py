"""The registry of built-in data sets. To add one, add a loader to `BUILTIN_DATASETS`."""

import random
from collections.abc import Callable
from functools import partial

import numpy as np

from neurosim.data.dataset import Dataset
from neurosim.data.sklearn_datasets import SKLEARN_DATASETS
from neurosim.data.synthetic import SYNTHETIC_DATASETS

type GateLevels = tuple[int, int]  # the values of false and true
type DatasetLoader = Callable[[GateLevels], Dataset]

_DEFAULT_FIGURES = {"shapes": ("square", "circle"), "letters": ("X", "E")}


def _create_gate(name: str, truth_table: tuple[int, int, int, int], levels: GateLevels) -> Dataset:
    values = np.array(levels)
    inputs = values[np.array([[0, 0], [0, 1], [1, 0], [1, 1]])]
    return Dataset(name, inputs, values[list(truth_table)], task="classify", is_logic_gate=True)


def _generate_moons(levels: GateLevels) -> Dataset:
    """Generates two noisy, interleaved half circles of 200 points each.

    It uses only `random()`, whose stream is stable across Python versions, and correctly rounded
    arithmetic, so the result is bit-identical on every machine.
    """
    draw_uniform = random.Random(0).random

    def draw_noise() -> float:
        """Approximates a normal distribution with a standard deviation of 0.1."""
        return 0.2 * (draw_uniform() + draw_uniform() + draw_uniform() - 1.5)

    points = []
    for row_index in range(400):
        t = 2 * draw_uniform() - 1  # the tangent of half the angle from the top of the circle
        x, y = 2 * t / (1 + t * t), (1 - t * t) / (1 + t * t)
        if row_index % 2:
            x, y = 1 - x, 0.5 - y
        points.append((x + draw_noise(), y + draw_noise()))
    return Dataset("moons", np.array(points), np.arange(400) % 2, task="classify")


def _ignore_levels(load: Callable[[], Dataset], levels: GateLevels) -> Dataset:
    return load()


def _generate_stimuli(spec: str, levels: GateLevels) -> Dataset:
    from neurosim.data.stimuli import load_stimuli_from_spec

    return load_stimuli_from_spec(spec, _DEFAULT_FIGURES[spec.partition(":")[0]])


class _DatasetRegistry(dict[str, DatasetLoader]):
    """Maps names to loaders. Also accepts stimulus specs, such as `letters:E,F,rotation=30`."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or str(name).partition(":")[0] in _DEFAULT_FIGURES

    def __missing__(self, name: str) -> DatasetLoader:
        if name not in self:
            raise KeyError(name)
        return partial(_generate_stimuli, name)


BUILTIN_DATASETS = _DatasetRegistry(
    {
        "and": partial(_create_gate, "and", (0, 0, 0, 1)),
        "or": partial(_create_gate, "or", (0, 1, 1, 1)),
        "nand": partial(_create_gate, "nand", (1, 1, 1, 0)),
        "nor": partial(_create_gate, "nor", (1, 0, 0, 0)),
        "xor": partial(_create_gate, "xor", (0, 1, 1, 0)),
        "xnor": partial(_create_gate, "xnor", (1, 0, 0, 1)),
        **{name: partial(_ignore_levels, load) for name, load in SKLEARN_DATASETS.items()},
        "moons": _generate_moons,
        **{name: partial(_ignore_levels, load) for name, load in SYNTHETIC_DATASETS.items()},
        **{name: partial(_generate_stimuli, name) for name in _DEFAULT_FIGURES},
    }
)
