"""Training on sequences through an unrolled network, and simulation of the trained models."""

import numpy as np
import pytest
from scipy import sparse

from neurosim import (
    InputError,
    Simulator,
    inspect,
    load_model,
    predict,
    save_model,
    simulate,
    train,
)
from neurosim.network.builder import NetworkBuilder

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (300, 2))
Y = np.convolve(X[:, 0], [0.5, -0.3, 0.2])[:300] + 0.1 * np.roll(X[:, 1], 4)
BACKENDS = [
    "float",
    "fixed:s12/8,x.input=s6/4,rounding=floor",
    "fixed:s12/8,rounding=stochastic,product=s10/6",
    "fixed:s12/8,accumulator=s7/5",
    "mark1",
]


def train_sequence(network, data=(X, Y), **options):
    defaults = {"rule": "adaline", "rate": 0.03125, "epochs": 2, "batch": 1, "holdout": 0}
    return train(data, network=network, sequence=True, task="regress", **defaults | options)


def delay_rows(rows, delay, initial_value=0):
    return np.vstack([np.broadcast_to(initial_value, (delay, rows.shape[1])), rows])[: len(rows)]


def train_reference_lms(taps, targets, epochs=2, rate=0.03125):
    """Returns the weights of a Widrow-Hoff LMS filter, with the bias last."""
    taps = np.column_stack([taps, np.ones(len(taps))])
    weights = np.zeros(taps.shape[1])
    for _ in range(epochs):
        for x, target in zip(taps, targets, strict=True):
            weights += rate * (target - weights @ x) * x
    return weights


def get_learned_parameters(model):
    network = model.network
    rows = [c.weights[0] for c in network.connections if c.learn]
    return np.concatenate([*rows, network.layers["y"].biases])


def build_reservoir(dense=False, size=12):
    rng = np.random.default_rng(1)
    weights = sparse.random_array((size, size), density=3 / size, format="csr", rng=rng) * 0.5
    delays = weights.copy()
    delays.data = rng.integers(1, 5, weights.nnz)
    net = NetworkBuilder(x=2).layer("pool", size, "tanh", initial=0.3, learn_bias=False)
    net.connect("x", "pool", rng.uniform(-1, 1, (size, 2)), learn=False)
    net.connect("pool", "pool", weights, delay=delays).layer("y", 1, "linear")
    net.connect("pool", "y", delay=[0, 2]).connect("x", "y", delay=0)
    return net.build().to_dense() if dense else net.build()


@pytest.mark.parametrize("delays", [[0, 1, 2, 3, 4], [2, 3], [0, 4, 9], [1, 500], [7]], ids=str)
@pytest.mark.parametrize("holdout", [0, 0.2])
def test_sequence_training_equals_the_reference_lms_filter(delays, holdout):
    net = NetworkBuilder(x=2).layer("y", 1, "linear").connect("x", "y", [[0, 0]], delay=delays)
    result = train_sequence(net, holdout=holdout)
    taps, row_count = (
        np.hstack([delay_rows(X, delay) for delay in delays]),
        round(300 * (1 - holdout)),
    )
    expected = train_reference_lms(taps[:row_count], Y[:row_count])
    assert get_learned_parameters(result.model) == pytest.approx(expected, abs=1e-12)
    if holdout:
        errors = Y[row_count:] - taps[row_count:] @ expected[:-1] - expected[-1]
        assert result.to_json()["test"]["loss"] == pytest.approx(np.mean(errors**2) / 2)


def test_readout_learns_from_a_frozen_reservoir():
    net = build_reservoir(dense=True)
    pool = np.full((304, 12), 0.3)
    for tick in range(300):
        loops = (c for c in net.connections if c.source == c.target)
        sums = sum(c.weights @ pool[4 + tick - c.delay] for c in loops)
        pool[4 + tick] = np.tanh(sums + net.connections[0].weights @ delay_rows(X, 1)[tick])
    expected = train_reference_lms(np.hstack([pool[4:], pool[2:-2], X]), Y)
    for network in (net, build_reservoir()):
        assert get_learned_parameters(train_sequence(network, init="zeros").model) == pytest.approx(
            expected, abs=1e-12
        )


def build_mixed_taps():
    """Alternating frozen and trainable taps, sparse taps, and a trainable hidden layer."""
    net = NetworkBuilder(x=2).layer("h", 3, "logistic").layer("y", 1, "linear")
    for delay in range(13):
        net.connect("x", "y", [[0.9, -0.8]], delay=delay, learn=delay % 2 == 0)
    net.connect("x", "h", delay=[0, 1]).connect("h", "y", delay=0)
    return net.connect("x", "h", synapses=[[0, 1, 0.5, 3], [1, 2, -1, 20]])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("network", [build_reservoir, build_mixed_taps])
def test_simulated_model_matches_predict(network, backend, tmp_path):
    inputs = X * 37
    result = train_sequence(network(), (inputs, Y), rule="backprop", backend=backend, scale="gain")
    save_model(result.model, tmp_path / "model.npz")
    model = load_model(tmp_path / "model.npz")
    assert model.network == result.model.network
    assert sum(c.synapses is not None for c in model.network.connections) == 1
    outputs = simulate(tmp_path / "model.npz", inputs).signals["y"]
    expected = predict(model, inputs).predictions.reshape(-1, 1)
    assert model.encoder.targets.inverse_transform(outputs) == pytest.approx(expected, abs=1e-12)
    assert np.ptp(outputs) > 0.1


def test_large_frozen_reservoir_stays_sparse():
    result = train_sequence(build_reservoir(size=20_000), (X[:40], Y[:40]), rate=1e-5, epochs=1)
    assert len(result.model.network.connections[1].synapses) == 60_000


def test_resumed_sequence_training_is_bit_exact():
    options = {"backend": "fixed:s12/8,rounding=stochastic"}
    uninterrupted, partial = (
        train_sequence(build_reservoir(), epochs=n, **options).model for n in (3, 1)
    )
    assert train((X, Y), resume=partial, epochs=2).model.network == uninterrupted.network


@pytest.mark.parametrize("source", ["y", "h"])
def test_learning_through_a_loop_or_a_delay_is_rejected(source):
    net = NetworkBuilder(x=2).layer("h", 2, "tanh").layer("y", 1, "linear").outputs("y")
    net.connect("x", "h").connect(source, "y", delay=1)
    with pytest.raises(InputError, match=rf'connections\[1\] has a delay after "{source}"'):
        train_sequence(net, rule="backprop")


def test_sparse_connection_is_frozen_in_pattern_training():
    input_weights = sparse.csr_array([[1, 0], [0, -0.5], [0.25, 2]])
    models = []
    for weights in (input_weights, input_weights.toarray()):
        net = NetworkBuilder(x=2).layer("h", 3, "tanh").layer("y", 1, "linear")
        net.connect("x", "h", weights, learn=False).connect("h", "y")
        models.append(train((X * 9 + 4, Y), network=net, epochs=2, scale="columns").model)
    assert models[0].network.connections[0].synapses.weights.tolist() == [1, 0.25, -0.5, 2]
    assert models[0].network.to_dense().connections == models[1].network.connections
    from_sparse, dense = (inspect(model).in_data_units.to_dense() for model in models)
    assert from_sparse.connections == dense.connections
    assert from_sparse.layers["h"].biases == pytest.approx(dense.layers["h"].biases)


def test_simulated_model_uses_its_scaling_backend_and_columns(cli, tmp_path):
    rows = [f"{a:.3f},{b:.3f},{'up' if a > b * 10 else 'down'}" for a, b in X * [900, 90] + 50]
    (tmp_path / "train.csv").write_text("\n".join(["größe,b,label", *rows]), encoding="utf-8")
    (tmp_path / "new.csv").write_text("b,note,größe\n60,p,-400\n-20,q,700\n", encoding="utf-8")
    options = "--backend", "fixed:s12/7", "--hidden", 3, "--epochs", 3, "--out", "m.npz"
    assert cli("train", "train.csv", *options).code == 0
    expected = cli("predict", "m.npz", "new.csv", "--json").json["outputs"]
    result = cli("simulate", "m.npz", "--input", "new.csv", "--json").json
    assert (result["backend"], result["signals"]["y"]) == ("fixed:s12/7", expected)
    simulator = Simulator("m.npz")
    assert simulator.step([-400, 60])["y"].tolist() == expected[0]
    assert simulator.step({"b": -20, "größe": 700})["y"].tolist() == expected[1]
