"""Runs the examples of docs/textbook.md."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from neurosim import train

ROOT = Path(__file__).parents[2]
TEXTBOOK = ROOT / "examples/textbook"
on_float_and_fixed = pytest.mark.parametrize("backend", ["float", "fixed:s16/12"])


def test_csv_files_match_generator_output(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["make_data.py", str(tmp_path)])
    runpy.run_path(TEXTBOOK / "make_data.py", run_name="__main__")
    committed = {path.name: path.read_text() for path in TEXTBOOK.glob("*.csv")}
    assert len(committed) == 5
    assert committed == {path.name: path.read_text() for path in tmp_path.iterdir()}


@on_float_and_fixed
def test_encoder_learns_eight_distinct_codes(backend):
    result, codes = runpy.run_path(TEXTBOOK / "encoder.py")["train_encoder"](backend)
    assert result.train.accuracy == 1
    assert codes.shape == (8, 3)
    assert pdist(codes).min() > 0.4


@on_float_and_fixed
def test_alvinn_steering_error_is_small(backend):
    errors = runpy.run_path(TEXTBOOK / "alvinn.py")["compute_steering_errors"](backend, epochs=20)
    assert len(errors) == 200
    assert errors.mean() < 1.5  # a constant straight-ahead output has a mean error of about 4.6


@on_float_and_fixed
def test_curved_boundary_needs_hidden_units(backend):
    options = {"scale": "none", "epochs": 1000, "backend": backend}
    one_unit, three_units = (
        train(TEXTBOOK / "curve.csv", hidden=hidden_size, **options).test.accuracy
        for hidden_size in (0, 2)
    )
    assert one_unit < 0.75 and three_units > 0.9


@on_float_and_fixed
def test_perceptron_classifies_held_out_people(backend):
    score = train(TEXTBOOK / "people.csv", rule="perceptron", backend=backend).test
    assert score.rows == pytest.approx(40, abs=1) and score.accuracy >= 0.95


@on_float_and_fixed
def test_nonlinear_process_needs_hidden_layer(backend):
    common = {"data": TEXTBOOK / "process.csv", "sequence": True, "backend": backend}
    linear = train(network=TEXTBOOK / "process_linear.toml", rule="adaline", **common)
    nonlinear = train(network=TEXTBOOK / "process.toml", batch=1, rate=0.1, epochs=200, **common)
    assert linear.test.r2 < 0.75 and nonlinear.test.r2 > 0.98


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("test_problem", [[2, 1.2, 0], [3, -0.8, 0], [3, 0.2, 0]]),
        ("apple_banana", [[-0.5, 0, -1.5, 1.5], [-1.5, -1, -0.5, 0.5]]),
    ],
)
def test_hagan_examples_follow_the_worked_steps(name, expected):
    path, options = TEXTBOOK / "hagan" / name, {"rule": "perceptron", "rate": 1, "shuffle": False}
    result = train(f"{path}.csv", network=f"{path}.toml", trace=len(expected), **options)
    layers = [step["layers"]["a"] for step in result.trace]
    np.testing.assert_allclose(
        [layer["weights"]["p"][0] + layer["bias"] for layer in layers], expected
    )
    assert result.train.accuracy == 1


@on_float_and_fixed
def test_two_neurons_code_four_classes(backend):
    options = {"target": ["high", "low"], "rule": "perceptron", "holdout": 0, "backend": backend}
    result = train(TEXTBOOK / "four_classes.csv", **options)
    assert result.on_train.outputs.shape == (24, 2) and result.train.accuracy == 1
    assert len(np.unique(result.on_train.outputs, axis=0)) == 4
