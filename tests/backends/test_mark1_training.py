"""Trains networks on the mark1 backend."""

import numpy as np
import pytest

import neurosim
from neurosim.rules import RULES

ALL_EFFECTS_BACKEND = "mark1:preset=worn,taper=0.5,decay=0.0005,decay_every=7,positions=100"
VARIANTS = [{"rule": rule} for rule in RULES] + [
    {"rule": "backprop", "momentum": 0.9, "batch": 1},
    {"rule": "adaline", "normalised": True},
    {"association": 40, "reinforcement": "gamma", "training": "forced"},
]


def get_parameters(model):
    network = model.network
    weights = [connection.weights for connection in network.connections]
    return np.concatenate(
        [array.ravel() for array in weights + [layer.biases for layer in network.layers.values()]]
    )


def train_briefly(options, backend, **overrides):
    rule = options.get("rule", "perceptron")
    data = "iris" if RULES[rule].supervised else "mixture" if rule == "ica" else "bars"
    return neurosim.train(data, backend=backend, **options | {"epochs": 3} | overrides)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("modes", ["s16/12", "s12/8,rounding=stochastic"])
def test_ideal_device_equals_fixed_bit_for_bit(options, modes):
    fixed = train_briefly(options, f"fixed:{modes}")
    assert (get_parameters(fixed.model) != get_parameters(fixed.setup.initial_model)).any()
    for device in ("preset=ideal", "positions=65536,travel=none"):
        ideal = train_briefly(options, f"mark1:{modes},{device}")
        assert (get_parameters(ideal.model) == get_parameters(fixed.model)).all()
        assert (ideal.on_train.outputs == fixed.on_train.outputs).all()


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_resumed_run_on_nonideal_devices_is_bit_exact(options, tmp_path):
    partial = train_briefly(options, ALL_EFFECTS_BACKEND, out=tmp_path / "m.npz")
    uninterrupted = train_briefly(
        options, ALL_EFFECTS_BACKEND, epochs=7, rate=partial.model.options.rate
    )
    resumed = neurosim.train(partial.setup.train.data, resume=tmp_path / "m.npz", epochs=4)
    assert {key.rpartition("/")[2] for key in resumed.model.state} >= {"weights", "carry", "slack"}
    for key, array in uninterrupted.model.state.items():
        assert (resumed.model.state[key] == array).all(), key


@pytest.mark.parametrize("backend", ["mark1", "mark1:preset=memistor", ALL_EFFECTS_BACKEND])
def test_predict_matches_training_forward_pass(backend):
    options = {"holdout": 0, "shuffle": False, "batch": 0, "backend": backend}
    model = neurosim.train("iris", epochs=30, **options).model
    next_step = neurosim.train("iris", resume=model, epochs=1, trace=1).trace[0]
    assert neurosim.predict(model, "iris").outputs.tolist() == next_step["layers"]["y"]["output"]


def test_decay_is_independent_of_batch_size():
    network = {
        "inputs": {"x": 1},
        "layers": {"y": {"size": 1, "transfer": "linear", "learn_bias": False}},
        "connections": [{"from": "x", "to": "y", "weights": [[4]]}],
    }
    for batch in (1, 7, 100):
        result = neurosim.train(
            np.zeros((100, 1)),
            np.zeros(100),
            network=network,
            backend="mark1:preset=ideal,decay=0.01,decay_every=10",
            rule="delta",
            task="regress",
            holdout=0,
            epochs=1,
            batch=batch,
        )
        assert get_parameters(result.model)[0] == pytest.approx(4 * 0.99**100, abs=2**-12)


def test_loss_increases_as_wiper_positions_decrease():
    def get_test_loss(backend):
        return neurosim.train("digits", backend=backend, epochs=5).test.loss

    losses = [get_test_loss(f"mark1:positions={positions}") for positions in (256, 32, 16, 4)]
    assert losses == sorted(set(losses))
    assert get_test_loss("fixed") != losses[0]


def test_train_reports_travel_and_stops(cli):
    # Without stops, the weights for AND would exceed 0.5. Each pulse is limited to 1/8.
    arguments = ["train", "and", "--rule", "backprop", "--hidden", 0, "--init", "zeros"]
    arguments += ["--rate", 8, "--epochs", 50, "--backend", "mark1:stop=0.5,travel=0.125"]
    devices = cli(*arguments, "--json").json["devices"]
    assert (devices["count"], devices["stuck"]) == (3, 0)
    assert devices["at_stops"] >= 1 and 0.5 <= devices["travel"] <= 3 * 50 / 8
    assert f"3 potentiometers; motor travel {devices['travel']:.1f}" in cli(*arguments).out
    assert f"{devices['at_stops']} at their stops" in cli(*arguments).out
    fixed_report = cli("train", "and", "--backend", "fixed", "--epochs", 1, "--json").json
    assert fixed_report["devices"] is None


def test_reported_travel_equals_total_weight_change():
    result = neurosim.train(
        "xor",
        backend="mark1:preset=ideal",
        rule="perceptron",
        init="zeros",
        rate=0.25,
        epochs=5,
        trace=20,
    )
    steps = [step["layers"]["y"] for step in result.trace]
    trajectory = [[0, 0, 0]] + [[*step["weights"]["x"][0], *step["bias"]] for step in steps]
    assert result.to_json()["devices"]["travel"] == np.abs(np.diff(trajectory, axis=0)).sum() > 0
