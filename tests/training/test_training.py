"""Behaviour of `train`, `predict` and `compare` other than their arithmetic."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim.training.run import create_setup
from tests.networks import build_chain, get_weights, train_network

ROOT = Path(__file__).parents[2]


def run_python(code, **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    process = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_compare_runs_five_backends_from_same_initial_model(cli):
    runs = cli("compare", "iris", "--json").json["runs"]
    assert [run["backend"] for run in runs] == [
        "float",
        "fixed:s16/12",
        "fixed:s8/4",
        "fixed:s8/4,update_rounding=stochastic",
        "mark1",
    ]
    assert (runs[0]["distance"], runs[0]["agreement"]) == (0, 1)
    assert runs[1]["distance"] < runs[2]["distance"]
    assert runs[1]["lost_update_share"] < 0.1 < runs[2]["lost_update_share"]
    standalone = cli("train", "iris", "--backend", "mark1", "--json").json
    assert (standalone["train"], standalone["test"]) == (runs[4]["train"], runs[4]["test"])


def test_wide_format_approximates_float():
    """This also shows that both backends get the same initial weights and row order."""
    run = neurosim.compare(
        "iris", backend="fixed:s32/24,table_bits=16", epochs=3, batch=1, rate=0.125
    ).runs[0]
    assert 0 < run.distance < 1e-4


def test_compare_continues_after_diverged_run(cli):
    runs = cli("compare", "iris", "--rule", "adaline", "--rate", 10, "--json").json["runs"]
    assert "diverged" in runs[0]["error"] and runs[1]["overflows"] > 0


def test_holdout_is_stratified_and_excluded_from_scaling():
    x, y = np.arange(100.0), np.arange(100) // 10 < 3
    setup = create_setup(x, y)
    assert (len(setup.test), y[setup.test.rows].sum()) == (20, 6)
    assert sorted([*setup.train.rows, *setup.test.rows]) == list(range(100))
    x[setup.test.rows] = 1e6
    for scale, expected_range in (("columns", [0, 1]), ("robust", [-5 / 3, 5 / 3])):
        scaling = create_setup(x, y, scale=scale).initial_model.encoder.inputs
        scaled = scaling.transform(x[setup.train.rows, None])
        tolerance = 0.01 if scale == "columns" else 0.2
        assert [scaled.min(), scaled.max()] == pytest.approx(expected_range, abs=tolerance)


@pytest.mark.parametrize("labels", [["007", "7", "é"], [-5, 10, 200], [True, False, True]])
def test_predictions_preserve_label_types(tmp_path, labels):
    neurosim.train(np.eye(3), labels, task="classify", out=tmp_path / "m.npz")
    predictions = neurosim.predict(tmp_path / "m.npz", np.eye(3)).predictions.tolist()
    assert [(type(label), label) for label in predictions] == [
        (type(label), label) for label in labels
    ]


def test_multiple_targets_get_one_neuron_each_and_columns_match_by_name(cli):
    Path("adder.csv").write_text("a,b,sum,carry\n0,0,0,0\n0,1,1,0\n1,0,1,0\n1,1,0,1\n")
    Path("new.csv").write_text("b,a\n1,1\n0,1\n")
    cli("train", "adder.csv", "--target", "sum", "--target", "carry", "--out", "m.npz")
    assert cli("predict", "m.npz", "new.csv").out.split() == ["sum,carry", "0,1", "1,0"]


def test_training_is_independent_of_declaration_order():
    layers = {name: {"size": 3, "transfer": "logistic"} for name in ("a", "b", "y")}
    pairs = [("x", "a"), ("x", "b"), ("a", "y"), ("b", "y"), ("x", "y")]
    connections = [{"from": source, "to": target} for source, target in pairs]
    results = [
        neurosim.train(
            "iris",
            network={
                "inputs": {"x": 4},
                "layers": dict([*layers.items()][::direction]),
                "connections": connections[::direction],
            },
            backend="fixed:s10/6,rounding=stochastic",
            epochs=5,
        )
        for direction in (1, -1)
    ]
    assert get_weights(results[0]) == get_weights(results[1])[::-1]


@pytest.mark.parametrize("backend", ["float", "float32", "fixed"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_predict_locates_non_finite_input(backend, dtype, value):
    model, rows = neurosim.train("iris", backend=backend, epochs=1).model, np.ones((5000, 4), dtype)
    rows[4321, 2] = value
    with pytest.raises(neurosim.InputError, match="row 4322, column 3"):
        neurosim.predict(model, rows)


def test_stop_at_ends_training_early():
    losses = neurosim.train("xor", stop_at=0.1).losses
    assert losses[-1] <= 0.1 < losses[:-1].min()


def test_full_batch_equals_batch_of_all_rows():
    by_count, by_name = (neurosim.train("iris", batch=batch, epochs=3) for batch in (120, "full"))
    assert get_weights(by_count) == get_weights(by_name)


def test_trace_prints_signals_and_weights_per_step(cli):
    lines = cli(
        "train", "and", "--rule=perceptron", "--init=zeros", "--rate=1", "--no-shuffle", "--trace"
    ).out.splitlines()
    assert lines[0].split()[2:8] == ["input", "layer", "potential", "output", "target", "error"]
    assert " ".join(lines[2].split()) == "1 1 (0, 0) y 0 1 0 -1 (0, 0) -1"


def test_plot_adds_decision_boundaries_for_two_inputs(cli):
    for data in ("moons", "iris"):
        assert cli("compare", data, "--epochs", 2, "--plot", f"{data}.svg").code == 0
    assert "predicted" in Path("iris.svg").read_text()  # a confusion matrix
    assert "predicted" not in Path("moons.svg").read_text()


def test_inadequate_formats_produce_warnings():
    network = build_chain(([[0.001]], {"transfer": "logistic"}), ([[0.5]], {}))
    network["connections"][0]["learn"] = network["layers"]["h0"]["learn_bias"] = False
    result = train_network(
        network, [[0], [1]], [0, 1], rule="perceptron", backend="fixed:s8/7,error=s8/9"
    )
    for fragment in (
        "round to 0",
        "instead of 1",
        "does not span -4..4",
        "cannot hold target - output",
    ):
        assert any(fragment in warning for warning in result.warnings)


def test_out_of_range_weight_raises_in_train_and_saturates_in_compare():
    options = {"network": build_chain(([[9, 1]], {})), "rule": "perceptron", "backend": "fixed"}
    with pytest.raises(neurosim.InputError, match=r"weights\[0\]\[0\] is 9.*weight=s16/11"):
        neurosim.train("and", **options)
    assert neurosim.compare("and", **options).results[0].saturated_count == 1


def test_help_and_input_errors_skip_slow_imports():
    code = """
import sys
from neurosim.cli import main
for arguments in (["--help"], ["train", "xor", "--transfer", "step"]):
    try:
        main(arguments)
    except SystemExit:
        pass
print(sorted({"numba", "pandas", "scipy", "sklearn", "matplotlib"} & set(sys.modules)))
"""
    assert run_python(code).splitlines()[-1] == "[]"


def test_results_are_independent_of_thread_count():
    code = """
import hashlib, neurosim
for backend in ("fixed:rounding=stochastic,weight=s12/14", "mark1", "float"):
    result = neurosim.train("digits", hidden=(500, 301), batch=203, epochs=6, backend=backend)
    print(result.statistics)
    arrays = [c.weights for c in result.model.network.connections] + [result.on_train.outputs]
    print(hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest())
"""
    assert run_python(code, NUMBA_NUM_THREADS="1") == run_python(code, NUMBA_NUM_THREADS="3")
