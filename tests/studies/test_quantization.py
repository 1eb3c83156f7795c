"""`quantize`: its formats, its saved model and its report."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

import neurosim
from neurosim import InputError
from neurosim.backends.formats import Encoding, Format
from neurosim.studies.quantization import run
from neurosim.studies.quantization.calibration import select_binary_point
from neurosim.studies.quantization.transforms import prune_network
from tests.hardware.toolchain import assert_bench_passes, require_tools
from tests.networks import list_weight_arrays

PIXELS, LABELS = load_digits(return_X_y=True)
PROCESS = Path(__file__).parents[2] / "examples/textbook/process.csv"


@pytest.fixture(scope="module")
def model():
    return neurosim.train(PIXELS, LABELS, hidden=48, transfer="relu", epochs=30).model


@pytest.fixture(scope="module")
def binary_result(model):
    return neurosim.quantize(model, PIXELS, LABELS, weight_bits=1, activation_bits=1, epochs=30)


def list_weight_codes(model):
    return [
        item.weights / model.backend.encoding("weight", item.target).format.step
        for item in model.network.connections
    ]


@pytest.mark.parametrize(
    ("weight_bits", "expected_codes", "width"),
    [(1, {-1, 1}, 1), ("ternary", {-1, 0, 1}, 2), (2, {-2, -1, 0, 1}, 2)],
)
def test_saved_model_has_only_narrow_weights(model, weight_bits, expected_codes, width, tmp_path):
    path, options = tmp_path / "small.npz", {"weight_bits": weight_bits, "activation_bits": 4}
    result = neurosim.quantize(model, PIXELS, LABELS, epochs=20, out=path, **options)
    saved = neurosim.load_model(path)
    assert set(np.concatenate(list_weight_codes(saved), None)) == expected_codes
    assert not saved.state and "weight_read" not in str(saved.backend)
    assert saved.backend.encoding("activation", "hidden").format.width == 4
    bias_bits = sum(
        layer.size * saved.backend.encoding("bias", name).format.width
        for name, layer in saved.network.layers.items()
    )
    assert result.size_bits == (64 * 48 + 48 * 10) * width + bias_bits
    rows = result.setup.test.rows
    assert neurosim.predict(path, (PIXELS[rows], LABELS[rows])).score == result.test
    calibrated = neurosim.quantize(model, PIXELS, LABELS, epochs=0, **options)
    assert result.test.accuracy >= max(result.original_test.accuracy - 0.03, 0.94)
    assert result.train.loss < calibrated.train.loss and calibrated.epochs == 0


@pytest.mark.parametrize("activation_bits", [1, 8])
def test_stripping_changes_no_output(model, activation_bits, monkeypatch):
    options = {"weight_bits": 2, "activation_bits": activation_bits, "epochs": 3, "rate": 0.1}
    stripped = neurosim.quantize(model, PIXELS, LABELS, **options).model
    monkeypatch.setattr(run, "_strip_model", lambda tuned: tuned)
    tuned = neurosim.quantize(model, PIXELS, LABELS, **options).model
    assert tuned.state and tuned.backend != stripped.backend
    assert (
        neurosim.predict(tuned, PIXELS).outputs == neurosim.predict(stripped, PIXELS).outputs
    ).all()


def test_binary_network_is_threshold_logic_that_simulates(binary_result):
    model = binary_result.model
    assert binary_result.test.accuracy > 0.9
    simulation = neurosim.simulate(model, PIXELS[:50])
    sums = model.encoder.inputs.transform(PIXELS[:50]) @ list_weight_arrays(model)[0].T
    fires = sums + model.network.layers["hidden"].biases >= 0
    assert (simulation.signals["hidden"] == fires).all() and 0.1 < fires.mean() < 0.9
    assert (simulation.signals["y"] == neurosim.predict(model, PIXELS[:50]).outputs).all()


@require_tools("cc")
def test_exported_c_matches_the_simulator(binary_result, tmp_path):
    neurosim.export(binary_result.model, to="c", out=tmp_path, data=PIXELS[:200])
    assert_bench_passes(tmp_path)


def test_pruned_weights_stay_zero_when_resumed(model, tmp_path):
    options = {"weight_bits": 8, "sparsity": 0.75, "epochs": 20, "out": tmp_path / "pruned.npz"}
    result = neurosim.quantize(model, PIXELS, LABELS, **options)
    assert result.test.accuracy > 0.94
    backend = "fixed:s16/10"
    resumed = neurosim.train(
        PIXELS, LABELS, resume=options["out"], backend=backend, epochs=3, rate=0.1
    ).model
    is_pruned = np.concatenate([item.mask == 0 for item in resumed.network.connections], None)
    before, after = (
        np.concatenate(list_weight_arrays(each), None) for each in (result.model, resumed)
    )
    assert is_pruned.mean() == 0.75 and not after[is_pruned].any() and (after != before).any()
    with pytest.raises(InputError, match="mask of pruned weights"):
        neurosim.export(resumed, to="c", out=tmp_path / "c", learn=True)


def test_pruning_does_not_depend_on_the_scale_of_a_layer():
    layers = {"h": {"size": 1}, "y": {"size": 4}}
    connections = [
        {"from": "x", "to": "h", "weights": [[400, -300, 100, 20]]},
        {"from": "h", "to": "y", "weights": [[0.02], [0.1], [-0.3], [0.4]]},
    ]
    network = neurosim.load_network(
        {"inputs": {"x": 4}, "layers": layers, "connections": connections}
    )
    pruned = prune_network(prune_network(network, 0.5), 0.25)
    assert [item.mask.ravel().tolist() for item in pruned.connections] == [
        [1, 1, 0, 0],
        [0, 0, 1, 1],
    ]


def test_filter_loses_its_unused_tap():
    signal = np.random.default_rng(0).normal(size=(300, 1))
    data = signal, np.convolve(signal[:, 0], [0.5, 0, -0.25])[:300]
    layers = {"y": {"size": 1, "transfer": "linear"}}
    connections = [{"from": "x", "to": "y", "delay": [0, 1, 2]}]
    network = {"inputs": {"x": 1}, "layers": layers, "connections": connections}
    model = neurosim.train(data, network=network, sequence=True, rule="adaline", epochs=5).model
    result = neurosim.quantize(model, data, weight_bits=4, sparsity=0.3, epochs=2)
    assert [item.mask.item() for item in result.model.network.connections] == [1, 0, 1]
    assert result.test.r2 > 0.99


def test_binary_point_clips_a_rare_value():
    values = np.array([0.25, -0.5, 0.75] * 100 + [3.0])
    assert select_binary_point(values, Encoding(Format(True, 3, 0))) == Format(True, 3, 2)
    binary = Encoding(Format(True, 2, 0), is_binary=True)
    assert select_binary_point(values, binary).step == 0.5  # the mean magnitude


def test_regression_keeps_its_fit():
    trained = neurosim.train(PROCESS, task="regress", epochs=40)
    result = neurosim.quantize(trained.model, PROCESS, weight_bits=4, epochs=20)
    assert result.original_test == trained.test and result.test.r2 > trained.test.r2 - 0.03


def test_harmful_fine_tuning_is_discarded(model):
    result = neurosim.quantize(model, PIXELS, LABELS, weight_bits=8, rate=64, epochs=1)
    assert result.epochs == 0 and result.train.accuracy > result.original_train.accuracy - 0.005
    assert "fine-tuning did not lower the loss" in str(result)


def test_test_rows_do_not_affect_the_model(model):
    options = {"weight_bits": 2, "epochs": 2}
    model = replace(model, options=model.options.model_copy(update={"holdout": 0.0}))
    first, second = (
        neurosim.quantize(model, PIXELS, LABELS, test=(PIXELS * gain, LABELS), **options).model
        for gain in (0.3, 9)
    )
    assert first.network == second.network and first.backend == second.backend


def test_command_prints_json_and_keeps_its_input(cli):
    trained = cli("train", "iris", "--epochs", 20, "--out", "m.npz", "--json").json
    command = ["quantize", "m.npz", "iris", "--epochs", 5, "--weight-bits"]
    report = cli(*command, "ternary", "--out", "q.npz", "--json").json
    assert report["original"]["test"] == trained["test"]
    assert report["train"].keys() == trained["train"].keys() and report["size_bits"] > 0
    for arguments, message in [
        ((4, "--out", "m.npz"), "m.npz"),
        ((0,), "from 1 to 16, or ternary"),
        ((4, "--activation-bits", 0), "activation_bits"),
        ((1, "--sparsity", 0.5), "no weight can be pruned"),
    ]:
        result = cli(*command, *arguments)
        assert result.code == 2 and message in result.err
    cli("train", "iris", "--rule", "hebb", "--epochs", 1, "--out", "m.npz")
    assert "--rule hebb uses none" in cli(*command, 4).err
