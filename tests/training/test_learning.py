"""With default settings, each supervised rule learns standard data sets on each backend."""

from functools import cache

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, Perceptron, RidgeClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import neurosim
from neurosim.training.run import create_setup

BACKENDS = ["float", "fixed", "mark1"]
SEEDS = range(5)
BASELINES = {
    "perceptron": lambda seed: Perceptron(random_state=seed),
    "delta": lambda seed: LogisticRegression(),
    "adaline": lambda seed: RidgeClassifier(alpha=1e-6),
    "backprop": lambda seed: MLPClassifier(32, max_iter=400, random_state=seed),
}


def test_digits_accuracy_is_similar_on_all_backends():
    runs = neurosim.compare("digits", backend=BACKENDS).results
    accuracies = [run.test.accuracy for run in runs]
    assert min(accuracies) >= 0.95
    assert np.ptp(accuracies) <= 0.02


@cache
def get_baseline_accuracy(data, rule):
    scores = []
    for seed in SEEDS:
        setup = create_setup(data, seed=seed)
        x, y = setup.train.data.inputs, setup.train.data.targets[:, 0]
        baseline = make_pipeline(MinMaxScaler(), BASELINES[rule](seed))
        baseline.fit(x[setup.train.rows], y[setup.train.rows])
        scores.append(baseline.score(x[setup.test.rows], y[setup.test.rows]))
    return np.mean(scores)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("rule", BASELINES)
@pytest.mark.parametrize("data", ["iris", "cancer"])
def test_accuracy_is_within_three_points_of_scikit_learn(data, rule, backend):
    accuracies = [
        neurosim.train(data, rule=rule, backend=backend, seed=seed).test.accuracy for seed in SEEDS
    ]
    assert np.mean(accuracies) >= get_baseline_accuracy(data, rule) - 0.03


def test_relu_softmax_accuracy_on_fixed_matches_float():
    runs = neurosim.compare("digits", backend=["float", "fixed"], transfer="relu").results
    assert runs[0].model.network.layers["y"].transfer == "softmax"
    assert runs[1].test.accuracy >= max(runs[0].test.accuracy - 0.01, 0.95)


@pytest.mark.parametrize("backend", BACKENDS)
def test_backprop_learns_xor_with_four_hidden_units(backend):
    runs = [neurosim.train("xor", hidden=4, backend=backend, seed=seed) for seed in range(20)]
    assert sum(run.train.accuracy == 1 for run in runs) >= 19


def test_backprop_learns_nonlinear_boundary():
    assert neurosim.train("moons").test.accuracy >= 0.95


@pytest.mark.parametrize("rule", ["adaline", "delta", "backprop"])
@pytest.mark.parametrize("backend", ["float", "float32", "fixed"])
def test_regression_predicts_in_data_units(rule, backend):
    x = np.random.default_rng(0).uniform([0, 1000], [1, 3000], (300, 2))
    y = 500 + 80 * x[:, 0] - 0.05 * x[:, 1]
    model = neurosim.train(x, y, rule=rule, backend=backend).model
    assert neurosim.predict(model, [[0.5, 2000]]).predictions == pytest.approx([440], abs=3)


def test_perceptron_reports_xor_as_not_separable(cli):
    assert "not linearly separable" in cli("train", "xor", "--rule", "perceptron").out


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("gate", ["and", "or", "nand", "nor"])
def test_perceptron_stops_at_zero_errors(gate, backend):
    result = neurosim.train(gate, rule="perceptron", backend=backend)
    assert (result.train.accuracy, result.findings) == (1, ())
    assert result.losses[-1] == 0 and result.losses[:-1].all()


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [-1, -1, 1, 1], ["a", "a", "b", "b"]])
def test_adaline_boundary_is_midway_for_any_labels(labels):
    model = neurosim.train([1, 2, 4, 5], labels, rule="adaline").model
    network = neurosim.inspect(model).in_data_units
    boundary = -network.layers["y"].bias.item() / network.connections[0].weights.item()
    assert boundary == pytest.approx(3, abs=0.1)
    assert neurosim.predict(model, [[2.8], [3.2]]).predictions.tolist() == labels[1:3]


def test_float_divergence_is_error_suggesting_lower_rate(cli):
    outcome = cli("train", "iris", "--rule", "adaline", "--rate", 10, "--out", "m.npz")
    assert outcome.code == 2
    assert "diverged" in outcome.err and "lower rate" in outcome.err


@pytest.mark.parametrize("backend", ["fixed", "mark1", "fixed:s8/4"])
@pytest.mark.parametrize("arguments", ["iris --rule adaline", "diabetes --rule backprop"])
def test_integer_divergence_is_reported(cli, backend, arguments):
    output = cli("train", *arguments.split(), "--rate", 10, "--backend", backend).out
    assert "diverged" in output and "lower rate" in output


@pytest.mark.parametrize("backend", BACKENDS)
def test_diabetes_regression_approximates_least_squares(backend):
    r2_differences = []
    for seed in SEEDS:
        result = neurosim.train("diabetes", backend=backend, seed=seed)
        data, train, test = result.setup.train.data, result.setup.train.rows, result.setup.test.rows
        regression = LinearRegression().fit(data.inputs[train], data.targets[train])
        r2_differences.append(
            regression.score(data.inputs[test], data.targets[test]) - result.test.r2
        )
    assert np.mean(r2_differences) < 0.08


@pytest.mark.parametrize("backend", BACKENDS)
def test_backprop_fits_two_sine_periods(backend):
    x = np.linspace(0, 4 * np.pi, 300)
    assert neurosim.train(x, np.sin(x), backend=backend).test.r2 > 0.85
