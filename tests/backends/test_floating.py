"""The float backends match textbook examples, finite differences, SciPy and scikit-learn."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.datasets import load_digits
from sklearn.linear_model import Perceptron

import neurosim
from tests.networks import build_chain, get_biases, get_weights, train_network

NO_BIAS = {"learn_bias": False}


def get_traced_steps(result):
    return [step["layers"]["y"] for step in result.trace]


def test_perceptron_matches_hagan_test_problem():
    network = build_chain(([[1, -0.8]], NO_BIAS))
    rows, targets = [[1, 2], [-1, 2], [0, -1]], [1, 0, 0]
    result = train_network(network, rows, targets, rule="perceptron", rate=1, trace=True)
    assert_allclose(
        [s["weights"]["x"][0] for s in get_traced_steps(result)], [[2, 1.2], [3, -0.8], [3, 0.2]]
    )


def test_perceptron_matches_hagan_banana_and_apple_example():
    network = build_chain(([[0.5, -1, -0.5]], {"bias": 0.5}))
    rows = [[-1, 1, -1], [1, 1, -1]]
    result = train_network(network, rows, [1, 0], rule="perceptron", rate=1, trace=True)
    actual = [s["weights"]["x"][0] + s["bias"] for s in get_traced_steps(result)]
    assert actual == [[-0.5, 0, -1.5, 1.5], [-1.5, -1, -0.5, 0.5]]


def test_adaline_matches_hagan_lms_example():
    network = build_chain(([[0, 0, 0]], {"transfer": "linear", **NO_BIAS}))
    rows = [[1, -1, -1], [1, 1, -1]]
    result = train_network(network, rows, [-1, 1], rule="adaline", rate=0.4, epochs=50, trace=3)
    expected = [[-0.4, 0.4, 0.4], [0.16, 0.96, -0.16], [0.016, 1.104, -0.016]]
    assert_allclose([s["weights"]["x"][0] for s in get_traced_steps(result)], expected)
    assert_allclose(get_weights(result), [[[0, 1, 0]]], atol=1e-9)


def test_backprop_matches_hagan_function_approximation_example():
    network = build_chain(
        ([[-0.27], [-0.41]], {"transfer": "logistic", "bias": [-0.48, -0.13]}),
        ([[0.09, -0.17]], {"transfer": "linear", "bias": 0.48}),
    )
    result = train_network(network, [[1]], [1 + math.sin(math.pi / 4)], rate=0.2, trace=True)
    actual = [*np.concatenate(get_weights(result), axis=None), *np.concatenate(get_biases(result))]
    expected = [-0.265055, -0.419972, 0.1709, -0.077156, -0.475055, -0.139972, 0.732165]
    assert_allclose(actual, expected, atol=1e-6)
    assert_allclose(get_traced_steps(result)[0]["output"], [[0.446282]], atol=1e-6)


def test_backprop_matches_mazur_example():
    network = build_chain(
        ([[0.15, 0.2], [0.25, 0.3]], {"transfer": "logistic", "bias": 0.35, **NO_BIAS}),
        ([[0.4, 0.45], [0.5, 0.55]], {"transfer": "logistic", "bias": 0.6, **NO_BIAS}),
    )
    result = train_network(network, [[0.05, 0.1]], [[0.01, 0.99]], rate=0.5)
    hidden = [[0.149780716, 0.199561432], [0.249751144, 0.299502287]]
    output = [[0.358916480, 0.408666186], [0.511301270, 0.561370121]]
    assert_allclose(get_weights(result), [hidden, output], atol=1e-9)
    assert_allclose(result.losses, [0.298371109], atol=1e-9)


@pytest.mark.parametrize(
    ("weights", "layer", "false_value"),
    [([[1, 1]], {"threshold": 1.5}, 0), ([[0.5, 0.5]], {"bias": -0.3, "transfer": "sign"}, -1)],
)
def test_threshold_neuron_computes_and(weights, layer, false_value):
    rows, truth_table = (
        [[false_value, false_value], [false_value, 1], [1, false_value], [1, 1]],
        [false_value, false_value, false_value, 1],
    )
    result = train_network(
        build_chain((weights, layer)), rows, truth_table, rule="perceptron", epochs=0
    )
    assert result.on_train.outputs.ravel().tolist() == truth_table


TRANSFER_FUNCTIONS = {
    "linear": lambda v: v,
    "relu": lambda v: np.maximum(v, 0),
    "ramp": lambda v: np.clip(v, 0, 1),
    "logistic": lambda v: expit(1.5 * v),
    "bipolar": lambda v: np.expm1(1.5 * v) / (np.exp(1.5 * v) + 1),
    "tanh": np.tanh,
    "softmax": lambda v: softmax(v, axis=1),
}


def describe_layer(transfer, **fields):
    return {"transfer": transfer, **fields} | (
        {"beta": 1.5} if transfer in ("logistic", "bipolar") else {}
    )


@pytest.mark.parametrize(("backend", "tolerance"), [("float", 1e-14), ("float32", 1e-6)])
@pytest.mark.parametrize("transfer", TRANSFER_FUNCTIONS)
def test_transfer_functions_match_scipy(backend, tolerance, transfer):
    rows = np.arange(-1280, 1280).reshape(-1, 20) / 32
    network = build_chain((np.eye(20).tolist(), describe_layer(transfer)))
    result = train_network(network, rows, rows * 0, rule="delta", epochs=0, backend=backend)
    assert_allclose(result.on_train.outputs, TRANSFER_FUNCTIONS[transfer](rows), rtol=tolerance)


@pytest.mark.parametrize(("backend", "tolerance"), [("float", 1e-11), ("float32", 1e-3)])
@pytest.mark.parametrize("input_count", [513, 784, 2081])
def test_long_sums_match_numpy_and_are_independent_of_batch_size(backend, tolerance, input_count):
    rng = np.random.default_rng(input_count)
    weights, rows = rng.normal(size=(19, input_count)), rng.normal(size=(9, input_count))
    network = build_chain((weights, {"transfer": "linear"}))
    result = train_network(
        network, rows, np.zeros((9, 19)), rule="delta", epochs=0, backend=backend
    )
    assert_allclose(result.on_train.outputs, rows @ weights.T, rtol=0, atol=tolerance)
    single_row_outputs = neurosim.predict(result.model, rows[:1]).outputs
    assert single_row_outputs.tolist() == result.on_train.outputs[:1].tolist()


@pytest.mark.parametrize("batch", [1, 11])
@pytest.mark.parametrize(
    ("hidden_transfer", "output_transfer", "loss"),
    [(name, name, "squared") for name in TRANSFER_FUNCTIONS if name != "softmax"]
    + [("relu", "softmax", "cross-entropy"), ("tanh", "logistic", "cross-entropy")],
)
def test_gradients_match_finite_differences(hidden_transfer, output_transfer, loss, batch):
    rng = np.random.default_rng(batch)
    transfers = [hidden_transfer, hidden_transfer, output_transfer]
    shapes = [(9, 4), (5, 10), (3, 6)]  # the rightmost column is the bias
    initial = [rng.uniform(-0.4, 0.6, shape) for shape in shapes]
    rows, targets = rng.uniform(0, 1, (batch, 3)), np.eye(3)[rng.integers(3, size=batch)]

    def compute_loss(parameters):
        y = rows
        for transfer, p in zip(transfers, parameters, strict=True):
            y = TRANSFER_FUNCTIONS[transfer](y @ p[:, :-1].T + p[:, -1])
        if loss == "squared":
            return np.sum((targets - y) ** 2) / 2 / batch
        negative_terms = 0 if output_transfer == "softmax" else (1 - targets) * np.log(1 - y)
        return -np.sum(targets * np.log(y) + negative_terms) / batch

    layers = [
        (p[:, :-1], describe_layer(t, bias=p[:, -1]))
        for p, t in zip(initial, transfers, strict=True)
    ]
    result = train_network(build_chain(*layers), rows, targets, loss=loss, rate=1, batch=batch)
    assert result.losses[0] == pytest.approx(compute_loss(initial))
    # The cross-entropy delta is target - output, which omits the factor beta.
    beta = 1.5 if (output_transfer, loss) == ("logistic", "cross-entropy") else 1
    for layer_index, updated in enumerate(
        map(np.column_stack, zip(get_weights(result), get_biases(result), strict=True))
    ):
        for index in np.ndindex(updated.shape):
            increased, decreased = [p.copy() for p in initial], [p.copy() for p in initial]
            increased[layer_index][index] += 1e-6
            decreased[layer_index][index] -= 1e-6
            gradient = (compute_loss(increased) - compute_loss(decreased)) / 2e-6 / beta
            assert initial[layer_index][index] - updated[index] == pytest.approx(gradient, abs=1e-7)


def test_normalised_lms_with_momentum_matches_its_equations():
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(30, 3)), rng.normal(size=30)
    weights, velocity = np.zeros(4), np.zeros(4)
    for x, target in zip(np.column_stack([rows, np.ones(30)]), targets, strict=True):
        velocity = 0.6 * velocity + 0.5 * (target - weights @ x) * x / (x @ x)
        weights += velocity
    network = build_chain(([[0, 0, 0]], {"transfer": "linear"}))
    result = train_network(
        network, rows, targets, rule="adaline", normalised=True, rate=0.5, momentum=0.6
    )
    assert_allclose(get_weights(result)[0][0] + get_biases(result)[0], weights)


def test_perceptron_matches_scikit_learn():
    rows, digits = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    weights, biases = rng.normal(size=(10, 64)), rng.normal(size=10)
    estimator = Perceptron(eta0=0.1, max_iter=3, tol=None, shuffle=False)
    estimator.fit(rows, digits, coef_init=weights.copy(), intercept_init=biases.copy())
    network = build_chain((weights, {"bias": biases}))
    result = train_network(
        network, rows, digits, rule="perceptron", rate=0.1, epochs=3, task="classify"
    )
    assert_allclose(get_weights(result)[0], estimator.coef_, atol=1e-9)
    assert_allclose(get_biases(result)[0], estimator.intercept_, atol=1e-9)
    assert (result.on_train.predictions == estimator.predict(rows)).all()
