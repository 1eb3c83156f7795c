"""No command overwrites its input files, or reports a meaningless result."""

import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.linear_model import LinearRegression

import neurosim
from neurosim.api.estimators import NeurosimClassifier
from neurosim.common.errors import InputError
from neurosim.data import load, write_csv

ONNX = Path(__file__).parents[1] / "fixtures" / "onnx"
TABLE = "a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,1\n"
NETWORK = """
inputs = {x = 2}
layers.y = {size = 1, transfer = "logistic"}
connections = [{from = "x", to = "y", weights = [[1, 1]]}]
"""
SPARSE = """
inputs = {x = 2}
layers.h = {size = 1, transfer = "linear", learn_bias = false}
layers.y = {size = 1, transfer = "logistic"}
connections = [{from = "x", to = "h", synapses = "edges.csv"}, {from = "h", to = "y"}]
"""


@pytest.fixture
def read_files(cli):
    for name in ("data.csv", "test.csv", "table.toml"):
        Path(name).write_text(TABLE)
    Path("net.toml").write_text(NETWORK)
    Path("sparse.toml").write_text(SPARSE)
    Path("edges.csv").write_text("from,to,weight\n0,0,1\n")
    Path("chip.toml").write_text('name = "fixed"\n')
    Path("scaler.json").write_text("{}")
    for name in ("logits.onnx", "logits.onnx.data"):
        Path(name).write_bytes((ONNX / name).read_bytes())
    for name in ("data.npz", "m.checkpoint.npz"):
        np.savez(name, x=np.eye(2), y=[0, 1])
    os.symlink("data.npz", "link.npz")
    for level, label in enumerate("ab"):
        Path("images", label).mkdir(parents=True)
        Image.new("L", (2, 2), 200 * level).save(f"images/{label}/1.png")
    return lambda: {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "train data.npz --out data.npz",
        "train data.npz --out link.npz",
        "train data.csv --out images/../data.csv",
        "train data.csv --test test.csv --out test.csv",
        "train data.csv --network net.toml --out net.toml",
        "train data.csv --network sparse.toml --out edges.csv",
        "train data.csv --backend chip.toml --out chip.toml",
        "train m.checkpoint.npz --out m.npz",
        "train images --out images/a/1.png",
        "import logits.onnx --out logits.onnx",
        "import logits.onnx --out logits.onnx.data",
        "import logits.onnx --scaler scaler.json --out scaler.json",
        "truth-table net.toml --out net.toml",
        "synthesize table.toml --out table.toml",
    ],
)
def test_out_never_overwrites_an_input(cli, read_files, command):
    before = read_files()
    outcome = cli(*command.split())
    assert outcome.code == 2
    assert "this command reads it" in outcome.err or "exists and is not a model" in outcome.err
    assert read_files() == before


def test_plot_never_overwrites_the_model(cli):
    assert "both name" in cli("train", "xor", "--out", "m.png", "--plot", "m.png").err


def test_out_may_overwrite_the_resumed_model_in_an_image_directory(cli, read_files):
    for extra_arguments in ([], ["--resume", "images/m.npz"]):
        assert (
            cli("train", "images", "--epochs", 1, "--out", "images/m.npz", *extra_arguments).code
            == 0
        )


def test_resume_accepts_explicit_options_only_if_unchanged(cli):
    Path("data.csv").write_text(TABLE)
    cli("train", "data.csv", "--epochs", 1, "--out", "m.npz")
    resume = ["train", "data.csv", "--resume", "m.npz", "--epochs", 1]
    assert cli(*resume, "--target", "y", "--hidden", 32, "--transfer", "logistic").code == 0
    assert "the model has 32, and you gave 8,4" in cli(*resume, "--hidden", "8,4").err
    assert "the model has y, and you gave a" in cli(*resume, "--target", "a").err


def test_perceptron_rejects_regression_targets(cli):
    outcome = cli("train", "diabetes", "--rule", "perceptron")
    assert outcome.code == 2 and "only on or off: add --rule adaline" in outcome.err


def test_summary_names_the_target_column(cli, read_files):
    assert 'classify, 2 classes, in column "y"' in cli("train", "data.csv", "--epochs", 1).out
    Path("bare.csv").write_text("1,2,0,\n2,3,1,\n")
    assert "in column 3;" in cli("train", "bare.csv", "--epochs", 1).out


def test_zero_rate_is_rejected(cli):
    assert "rate should be above 0" in cli("train", "xor", "--rate", 0).err


def test_one_row_is_matched_by_name_in_any_form():
    frame = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": ["no", "no", "yes", "no"]})
    model, reordered = neurosim.train(frame).model, frame[["y", "b", "a"]]
    for row in (reordered.iloc[2], reordered[["b", "a"]].iloc[2], {"b": 0, "a": 1}):
        assert neurosim.predict(model, row).predictions.tolist() == ["yes"]
    records = reordered.to_dict("records")
    assert neurosim.predict(model, records).predictions.tolist() == frame.y.tolist()
    strict_model = neurosim.train(frame, missing="error", epochs=1).model
    with pytest.raises(InputError, match='row 2, column "b" is empty'):
        neurosim.predict(strict_model, [{"a": 1, "b": 0}, {"a": 1}])


def test_a_frames_numbered_column_is_chosen_by_its_label():
    frame = pd.DataFrame([[10, 20, 30], [11, 21, 31]])
    for label, first in [(0, 10), (1, 20), (-1, 30)]:
        assert load(frame, target=[label]).targets[0, 0] == first
    with pytest.raises(InputError, match='has no column "3"'):
        load(frame, target=[3])


@pytest.mark.parametrize("backend", ["float", "fixed"])
def test_softmax_learns_one_hot_targets(backend):
    one_hot = np.eye(3, dtype=int)
    model = neurosim.train(one_hot, one_hot[::-1], output_transfer="softmax", backend=backend).model
    assert neurosim.predict(model, one_hot).predictions.tolist() == one_hot[::-1].tolist()


def test_predict_reports_out_of_range_inputs(cli):
    Path("data.csv").write_text(TABLE)
    cli("train", "data.csv", "--backend", "fixed", "--epochs", 1, "--out", "m.npz")
    Path("far.csv").write_text("a,b\n1,1\n1e300,-1e300\n")
    assert "clipped" not in cli("predict", "m.npz", "data.csv").err
    assert "clipped 2 input values outside" in cli("predict", "m.npz", "far.csv").err
    outcome = cli("predict", "m.npz", "far.csv", "--backend", "float32")
    assert outcome.code == 2 and "row 2 has inputs too large for float32" in outcome.err


def test_predict_proba_availability_is_unchanged_by_fit():
    for options in ({"hidden": 0}, {"hidden": 2}, {"rule": "delta"}):
        classifier = NeurosimClassifier(transfer="tanh", epochs=1, **options)
        before = hasattr(classifier, "predict_proba")
        assert hasattr(classifier.fit([[0], [1]], [0, 1]), "predict_proba") == before


def test_targets_are_matched_to_outputs_by_name():
    network = {
        "inputs": {"p": 1, "q": 1},
        "layers": {name: {"size": 1, "transfer": "linear"} for name in "za"},
        "connections": [{"from": "p", "to": "z"}, {"from": "q", "to": "a"}],
    }
    p, q = np.random.default_rng(0).random((2, 50))
    table = {"p": p, "q": q, "z": 2 * p, "a": 1 - q}
    model = neurosim.train(table, network=network, rule="adaline", target=["z", "a"]).model
    assert model.encoder.target_columns == ("a", "z")
    prediction = neurosim.predict(model, table)
    assert prediction.predictions == pytest.approx(np.c_[1 - q, 2 * p])
    assert prediction.score.r2 == pytest.approx(1)


def test_numeric_looking_label_matches_in_a_file_without_text_labels(cli):
    Path("all.csv").write_text("a,y\n1,1.50\n2,none\n3,none\n0,1.50\n")
    Path("some.csv").write_text("a,y\n1,1.50\n0,1.50\n")
    cli("train", "all.csv", "--out", "m.npz")
    assert cli("predict", "m.npz", "some.csv", "--json").json["accuracy"] == 1


@pytest.mark.parametrize(("terminal", "expected"), [(True, "\\x1b[31mred"), (False, "\x1b[31mred")])
def test_control_characters_are_escaped_on_a_terminal(terminal, expected):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    write_csv(stream, None, [["\x1b[31mred", -1.5]])
    assert stream.getvalue() == f"{expected},-1.5\n"


def test_imported_model_with_large_inputs_resumes_without_divergence():
    x = np.random.default_rng(0).uniform(0, 1000, (100, 3))
    y = x @ [1, -2, 0.5] + np.sin(np.arange(100))
    model = neurosim.import_model(LinearRegression().fit(x, y))
    assert neurosim.train(x, y, resume=model, epochs=5).train.r2 > 0.999


def test_retina_without_image_files_is_rejected(cli, read_files):
    assert "--retina resizes image files" in cli("train", "shapes", "--retina", "10x10").err
    assert "9 inputs" in cli("train", "images", "--retina", "3x3", "--epochs", 1).out
