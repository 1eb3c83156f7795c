"""Weights in the data's units equal the coefficients that generated the data."""

import numpy as np
import pytest

import neurosim
from neurosim.model.target_units import fold_target_scaling


def test_target_scaling_folds_into_linear_output():
    x = np.vstack([np.eye(2), np.zeros(2), np.random.default_rng(0).random((40, 2))])
    y = x @ [[80, 3], [-5, 0]] + [500, -2]
    model = neurosim.train(x, y, rule="adaline", holdout=0).model
    network = fold_target_scaling(model.network, model.encoder.targets)
    assert network.connections[0].weights == pytest.approx(np.array([[80, -5], [3, 0]]), abs=1e-6)
    assert network.layers["y"].biases == pytest.approx([500, -2])


def test_inspect_recovers_slope_and_intercept():
    x = np.linspace(100, 300, 30)
    model = neurosim.train(x, 0.5 * x + 7.25, rule="adaline").model
    network = neurosim.inspect(model).in_data_units
    assert network.connections[0].weights.item() == pytest.approx(0.5)
    assert network.layers["y"].biases.item() == pytest.approx(7.25)
