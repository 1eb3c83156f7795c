"""Checks `--rule ica` against the true sources of generated mixtures."""

from itertools import permutations

import numpy as np
import pytest

from neurosim import predict, train
from neurosim.data import load

on_float_and_fixed = pytest.mark.parametrize("backend", ["float", "fixed:s16/12"])


def generate_mixture(source_kinds, seed, channel_count=None):
    """Returns mixtures by a random matrix with a condition number of at most 8, and the sources."""
    generator, ticks = np.random.default_rng(seed), np.arange(2000)
    generators = {
        "sine": lambda: np.sin(ticks * generator.uniform(0.05, 0.1)),
        "square": lambda: np.sign(np.sin(ticks * generator.uniform(0.15, 0.25) + 0.1)),
        "laplace": lambda: generator.laplace(size=len(ticks)),
        "student": lambda: generator.standard_t(4, len(ticks)),
        "uniform": lambda: generator.uniform(-1, 1, len(ticks)),
    }
    sources = np.column_stack([generators[kind]() for kind in source_kinds.split()])
    shape = sources.shape[1], channel_count or sources.shape[1]
    while np.linalg.cond(mixing := generator.uniform(-1, 1, shape)) > 8:
        pass
    return 100 + 30 * (sources / sources.std(axis=0)) @ mixing, sources


def compute_worst_correlation(outputs, sources):
    count = sources.shape[1]
    matrix = np.abs(np.corrcoef(outputs.T, sources.T)[:count, count:])
    return max(matrix[range(count), order].min() for order in permutations(range(count)))


@on_float_and_fixed
@pytest.mark.parametrize(
    "source_kinds",
    [
        "laplace laplace",
        "laplace laplace laplace",
        "student student student",
        "sine square",
        "sine square laplace",
        "uniform uniform uniform",
    ],
)
def test_default_options_recover_the_sources(source_kinds, backend):
    for seed in range(100, 103):
        mixtures, sources = generate_mixture(source_kinds, seed)
        outputs = train(mixtures, rule="ica", backend=backend, seed=seed).on_train.predictions
        assert compute_worst_correlation(outputs, sources) > 0.98


@on_float_and_fixed
@pytest.mark.parametrize("options", [{"units": 2}, {"units": 2, "batch": 1}])
def test_two_sources_are_recovered_from_four_channels(options, backend):
    mixtures, sources = generate_mixture("sine square", 7, channel_count=4)
    outputs = train(mixtures, rule="ica", backend=backend, **options).on_train.predictions
    assert compute_worst_correlation(outputs, sources) > 0.98


@pytest.mark.parametrize("backend", ["float", "fixed:s16/12", "mark1"])
def test_builtin_mixture_is_separated_and_the_metric_agrees(backend):
    data = load("mixture")
    result = train("mixture", rule="ica", backend=backend)
    actual = compute_worst_correlation(predict(result.model, "mixture").predictions, data.targets)
    assert compute_worst_correlation(data.inputs, data.targets) < 0.7 < 0.98 < actual
    assert result.train.headline == ("correlation", pytest.approx(actual, abs=0.01))
    assert result.losses[-1] < result.losses[0]
    assert train("mixture", rule="ica", backend=backend, epochs=0).train.headline[1] < 0.9
