"""Checks association units, their plugboard, and the Mark I's network layout."""

import numpy as np
import pytest
from PIL import Image

import neurosim
from neurosim.data import load

BACKENDS = ["float", "fixed", "mark1"]
SMALL_DATASET = "letters:count=40"


def get_plugboard_weights(model):
    frozen = [connection for connection in model.network.connections if connection.source == "x"]
    assert not any(connection.learn for connection in frozen)
    return np.vstack([connection.weights for connection in frozen])


@pytest.mark.parametrize("figures", ["X,E", "A,B,C", "A,B,C,D,E,F,G,H"])
def test_mark1_has_512_potentiometers(figures):
    result = neurosim.train(
        f"letters:{figures},count=80", machine="mark1", backend="mark1", epochs=1
    )
    weights = get_plugboard_weights(result.model)
    assert weights.shape == (512, 400)
    assert ((weights == 1).sum(axis=1) == 10).all() and ((weights == -1).sum(axis=1) == 10).all()
    assert result.to_json()["devices"]["count"] == 512
    assert result.model.options.rule == "perceptron"


def test_photocell_fan_out_is_at_most_40():
    weights = get_plugboard_weights(
        neurosim.train(SMALL_DATASET, machine="mark1", wires=30, epochs=0).model
    )
    assert np.count_nonzero(weights, axis=0).max() <= 40


def test_plugboard_depends_on_seed_but_not_on_backend():
    def train_plugboard(backend, seed):
        return get_plugboard_weights(
            neurosim.train(SMALL_DATASET, machine="mark1", backend=backend, seed=seed).model
        )

    assert (
        train_plugboard("float", 1) == train_plugboard("mark1:preset=worn,stop=0.5,positions=6", 1)
    ).all()
    assert (train_plugboard("float", 1) != train_plugboard("float", 2)).any()


@pytest.mark.parametrize("backend", BACKENDS)
def test_association_unit_fires_at_threshold(backend):
    options = {"wires": 7, "inhibitory": 2, "association_threshold": 2}
    result = neurosim.train(
        SMALL_DATASET, association=99, backend=backend, epochs=1, trace=5, **options
    )
    for step in result.trace:
        fires = get_plugboard_weights(result.model) @ step["inputs"]["x"][0] >= 2
        assert 0 < fires.sum() < 99
        assert (fires == step["layers"]["association"]["output"][0]).all()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("data", "min_accuracy"), [("xor", 1), ("iris", 0.9), ("digits", 0.9)])
def test_association_units_work_with_any_data(backend, data, min_accuracy):
    result = neurosim.train(data, association=256, backend=backend, epochs=20)
    assert (result.test or result.train).accuracy >= min_accuracy


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("reinforcement", ["alpha", "gamma"])
@pytest.mark.parametrize("training", ["corrective", "forced"])
def test_mark1_learns_letters_with_each_procedure(backend, reinforcement, training):
    options = {"reinforcement": reinforcement, "training": training}
    assert (
        neurosim.train("letters", machine="mark1", backend=backend, **options).test.accuracy > 0.85
    )


def test_hidden_layers_can_follow_plugboard():
    result = neurosim.train("iris", association=64, hidden=8, epochs=30)
    assert list(result.model.network.layers) == ["association", "hidden", "y"]
    assert result.test.accuracy > 0.85


def test_image_files_are_resized_to_retina(cli, tmp_path):
    data = load("shapes:count=30")
    for index, (image, label) in enumerate(zip(data.inputs, data.targets[:, 0], strict=True)):
        (tmp_path / "images" / label).mkdir(parents=True, exist_ok=True)
        resized = Image.fromarray(image.reshape(20, 20) * 255).resize((60 + index, 80))
        resized.save(tmp_path / "images" / label / f"{index}.png")
    run = cli("train", "images", "--machine", "mark1", "--holdout", 0, "--out", "m.npz", "--json")
    assert run.json["train"]["accuracy"] == 1
    assert cli("predict", "m.npz", "images", "--json").json["accuracy"] == 1
    assert "96 inputs" in cli("train", "images", "--association", 9, "--retina", "8x12").out


def test_compare_accepts_association_options(cli):
    backends = ("--backend", "float", "--backend", "mark1")
    runs = cli("compare", "xor", "--association", 32, *backends, "--json").json["runs"]
    assert [(run["rule"], run["train"]["accuracy"]) for run in runs] == [("perceptron", 1)] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("iris --association 9 --wires 5", "--wires 5 is more than the 4 photocells"),
        ("iris --association 9 --inhibitory 5", "--inhibitory 5 is more than a unit's 4 wires"),
        ("iris --association 0", "association should be greater than or equal to 1"),
        ("diabetes --association 9", "only on or off: add --rule adaline"),
        ("iris --wires 2", "--wires describes association units: add --association N"),
        ("letters --association 9000000", "needs 3,600,000,000 synapses; the limit is"),
        ("iris --machine mark1", "has 400 photocells, but iris has 4 input columns"),
        ("letters:A,B,C,D,E,F,G,H,I --machine mark1", "has 8 response units, but letters:"),
        ("letters --machine mark1 --association 513", "has 512 association units, not"),
        ("letters --machine mark1 --wires 401", "30 wires a unit, not --wires 401"),
        ("letters --retina 1x2x3", "retina should be a height and a width"),
        ("iris --reinforcement gamma", "--reinforcement applies to perceptron"),
    ],
)
def test_invalid_machine_options_are_rejected(cli, arguments, message):
    outcome = cli("train", *arguments.split())
    assert outcome.code == 2
    assert message in " ".join(outcome.err.split())
