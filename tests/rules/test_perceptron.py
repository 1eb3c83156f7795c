"""Checks the perceptron rule's forced training and gamma reinforcement."""

from fractions import Fraction

import numpy as np
import pytest

import neurosim

SMALL_DATASET = "letters:count=40"


def compute_reference_weights(rows, labels, class_count, batch_size, gamma, forced, quantize):
    """Implements docs/mark1.md in exact fractions, at a learning rate of 1/8 per row.

    `quantize` rounds to s16/12, or is `Fraction` for no rounding.
    """
    neuron_count = class_count if class_count > 2 else 1
    weights = np.full((neuron_count, rows.shape[1] + 1), Fraction(0))
    for start in range(0, len(rows), batch_size):
        update = 0
        for x, label in zip(rows[start:][:batch_size], labels[start:][:batch_size], strict=True):
            target = np.arange(neuron_count) == label if class_count > 2 else np.array([label])
            fired = [int(quantize(v) >= 0) for v in weights @ [*x, 1]]
            delta = target.astype(int) - np.array(
                [quantize(Fraction(1, class_count))] * neuron_count if forced else fired
            )
            mean = sum(x) / len(x)
            mean = mean if quantize is Fraction else Fraction(int(mean * 2**20), 2**20)
            inputs = [quantize(value - mean) for value in x] if gamma else x
            update = update + np.outer(delta, [*inputs, Fraction(1)])
        weights = weights + np.vectorize(quantize)(update / 8)
    return weights.astype(float)


@pytest.mark.parametrize("backend", ["float", "fixed", "fixed:s32/12"])
@pytest.mark.parametrize(("class_count", "batch_size"), [(2, 1), (3, 1), (3, 4)])
@pytest.mark.parametrize(("gamma", "forced"), [(True, False), (False, True), (True, True)])
def test_reinforcement_matches_exact_fractions(backend, class_count, batch_size, gamma, forced):
    codes = np.random.default_rng(1).integers(-1500, 2000, (24, 19))
    labels = np.arange(24) % class_count
    result = neurosim.train(
        codes / 4096,
        labels,
        backend=backend,
        rule="perceptron",
        reinforcement="gamma" if gamma else "alpha",
        training="forced" if forced else "corrective",
        rate=batch_size / 8,
        batch=batch_size,
        epochs=1,
        init="zeros",
        scale="none",
        holdout=0,
        shuffle=False,
    )
    network = result.model.network
    actual = np.column_stack([network.connections[0].weights, network.layers["y"].biases])
    quantize = Fraction if backend == "float" else lambda v: Fraction(round(v * 4096), 4096)
    rows = codes.astype(object) * Fraction(1, 4096)
    expected = compute_reference_weights(
        rows, labels, class_count, batch_size, gamma, forced, quantize
    )
    assert actual == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("backend", ["float", "fixed", "mark1:positions=none"])
def test_gamma_conserves_weight_sum_within_rounding(backend):
    def get_weight_sums(reinforcement):
        options = {"training": "forced", "reinforcement": reinforcement, "rate": 0.1}
        trace = neurosim.train(
            SMALL_DATASET, machine="mark1", backend=backend, trace=32, **options
        ).trace
        return [0] + [np.sum(step["layers"]["y"]["weights"]["association"]) for step in trace]

    # Per weight: half an LSB for the update, plus 0.05 times half an LSB for the centered input.
    tolerance = 1e-9 if backend == "float" else 512 * 1.05 * 2**-13
    assert np.abs(np.diff(get_weight_sums("gamma"))).max() <= tolerance
    assert np.abs(np.diff(get_weight_sums("alpha"))).min() > 1


def test_gamma_mean_covers_all_trainable_connections():
    network = {
        "inputs": {"a": 1, "b": 3},
        "layers": {"y": {"size": 1, "threshold": 1, "learn_bias": False}},
        "connections": [{"from": "a", "to": "y"}, {"from": "b", "to": "y"}],
    }
    options = {"rule": "perceptron", "reinforcement": "gamma", "init": "zeros", "rate": 1}
    rows = [[1, 0, 0, 0], [0, 0, 0, 0]]
    result = neurosim.train(rows, [1, 0], network=network, backend="fixed", epochs=1, **options)
    weights = [connection.weights.tolist() for connection in result.model.network.connections]
    assert weights == [[[0.75]], [[-0.25] * 3]]
