"""The scores and warnings of `predict`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

import neurosim
from neurosim.common.errors import InputError

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"


@pytest.mark.parametrize("backend", ["float", "fixed:s16/9"])
def test_loss_of_logits_is_their_cross_entropy(backend):
    model = neurosim.import_model(FIXTURES / "onnx" / "logits.onnx")
    inputs, classes = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 3
    result = neurosim.predict(model, (inputs, classes), backend=backend)
    expected = metrics.log_loss(classes, softmax(result.outputs, axis=1))
    assert result.score.loss == pytest.approx(expected)


def test_loss_of_a_single_logit_is_its_cross_entropy():
    from onnx.parser import parse_model

    proto = parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[N,2] x) => (float[N,1] y) '
        "{k = Constant <value = float[2,1] {1, -1}> () y = MatMul (x, k)}"
    )
    model = neurosim.import_model(proto, labels=["low", "high"])
    result = neurosim.predict(model, ([[3, 0], [0, 1], [2, 0]], ["high", "low", "low"]))
    assert result.score.loss == pytest.approx(metrics.log_loss([1, 0, 0], expit([3, -1, 2])))


@pytest.mark.parametrize("backend", ["float", "fixed", "mark1"])
@pytest.mark.parametrize("has_summary", [True, False])
def test_inputs_far_outside_the_training_range_are_counted(backend, has_summary, caplog):
    data = FIXTURES / "faults" / "line.csv"
    model = neurosim.train(data, epochs=1, scale="columns").model
    model = model if has_summary else replace(model, trained_rows=None)
    assert neurosim.predict(model, data, backend=backend).out_of_range_count == 0
    result = neurosim.predict(model, [[12], [100], [-50], [5]], backend=backend)
    assert result.out_of_range_count == 2
    assert "far outside the training range in 2 of 4 rows" in caplog.text


def test_class_metrics_match_scikit_learn():
    generator = np.random.default_rng(0)
    labels = generator.choice(["a", "b", "c"], 300, p=[0.6, 0.3, 0.1])
    inputs = generator.normal(size=(300, 3)) + 2 * (labels[:, None] == ["a", "b", "c"])
    result = neurosim.predict(neurosim.train(inputs, labels, epochs=9).model, (inputs, labels))
    expected_matrix = metrics.confusion_matrix(labels, result.predictions)
    assert result.to_json()["confusion_matrix"] == expected_matrix.tolist()
    expected = metrics.balanced_accuracy_score(labels, result.predictions)
    assert result.score.balanced_accuracy == pytest.approx(expected)
    assert "balanced accuracy" in str(result)


def test_network_file_is_run_and_scored(cli):
    path = ROOT / "examples" / "circuits" / "xor.toml"
    Path("rows.csv").write_text("y,x[0],x[1]\n0,0,0\n1,0,1\n1,1,0\n1,1,1\n")
    document = cli("predict", path, "rows.csv", "--json").json
    assert (document["predictions"], document["accuracy"]) == ([0, 1, 1, 0], 0.75)
    with pytest.raises(InputError, match="loops need simulate"):
        neurosim.predict(path.with_name("memory_loop.toml"), path.with_name("memory_loop.csv"))


@pytest.mark.parametrize("row_count", [1, 200])
@pytest.mark.parametrize("raw", [False, True])
def test_unnamed_columns_are_in_training_order_when_inputs_were_matched_by_name(row_count, raw):
    b, a = np.random.default_rng(0).integers(0, 16, (2, 200))
    network = {
        "inputs": {"a": 1, "b": 1},
        "layers": {"y": {"size": 1, "transfer": "linear"}},
        "connections": [
            {"from": name, "to": "y", "delay": 0, "weights": [[weight]]}
            for name, weight in (("a", 1), ("b", -3))
        ],
    }
    options = {"task": "regress", "scale": "none", "epochs": 0}
    backend = "fixed:s16/0,a.input=s16/1"
    table = {"b": b, "a": a, "y": a - 3 * b}
    model = neurosim.train(table, network=network, backend=backend, **options).model
    rows = np.column_stack([b, 2 * a if raw else a])[:row_count]
    assert neurosim.predict(model, rows, raw=raw).predictions.tolist() == [*table["y"][:row_count]]
