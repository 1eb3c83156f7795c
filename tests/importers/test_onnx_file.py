"""Imported ONNX models, compared with onnxruntime.

The scripts in tests/fixtures/onnx generate the PyTorch and skl2onnx fixtures.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import neurosim
from neurosim import InputError

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "onnx"
SKL2ONNX_DIRECTORY = FIXTURE_DIRECTORY / "skl2onnx"
LOGITS = FIXTURE_DIRECTORY / "logits.onnx"
X = load_iris().data.astype(np.float32)


def run_onnxruntime(source, rows):
    source = str(source) if isinstance(source, Path) else source.SerializeToString()
    session = onnxruntime.InferenceSession(source)
    return session.run(None, {session.get_inputs()[0].name: rows.astype(np.float32)})


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, np.reshape(expected, np.shape(actual)), rtol=0, atol=1e-5)


def generate_blobs(row_count=300):
    """Samples the distribution that generate_with_pytorch.py trains logits.onnx on."""
    classes = np.arange(row_count) % 3
    return 2 * np.eye(4)[classes] + np.random.default_rng(1).normal(0, 0.6, (row_count, 4)), classes


def parse_graph(body, signature="(float[N,2] x) => (float[N,2] y)"):
    constants = "<float[2,2] w = {1, -2, 0.5, 3}, float[2] c = {0.25, -2}, float[2] z = {0, 2}>"
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    return onnx.parser.parse_model(f"{header} g {signature} {constants} {{ {body} }}")


@pytest.mark.parametrize(
    ("name", "shape"),
    [("logits", (4,)), ("pictures", (1, 3, 4)), ("pictures_torchscript", (1, 3, 4))],
)
def test_pytorch_exports_match_onnxruntime(name, shape):
    rows = np.random.default_rng(0).uniform(-1, 2, (200, *shape)).astype(np.float32)
    model = neurosim.import_model(FIXTURE_DIRECTORY / f"{name}.onnx")
    (expected,) = run_onnxruntime(FIXTURE_DIRECTORY / f"{name}.onnx", rows)
    result = neurosim.predict(model, rows.reshape(200, -1))
    assert_close(result.outputs, expected)
    assert result.predictions.tolist() == expected.argmax(axis=1).tolist()
    assert model.encoder.image_shape == (shape[1:] or None)


@pytest.mark.parametrize(
    "name",
    [
        "mlp_multiclass",
        "mlp_binary",
        "mlp_multilabel",
        "perceptron_multiclass",
        "perceptron_binary",
        "logistic_multiclass",
        "logistic_binary",
    ],
)
def test_skl2onnx_classifiers_match_onnxruntime(name):
    path = SKL2ONNX_DIRECTORY / f"{name}.onnx"
    expected_labels, scores = run_onnxruntime(path, X)
    for source in (path, SKL2ONNX_DIRECTORY / f"{name}_zipmap.onnx"):
        result = neurosim.predict(neurosim.import_model(source), X)
        assert result.predictions.tolist() == expected_labels.tolist()
        assert_close(result.outputs, scores[:, -result.outputs.shape[1] :])


@pytest.mark.parametrize(("suffix", "shape"), [("one_target", (150,)), ("two_targets", (150, 2))])
@pytest.mark.parametrize("regressor", ["mlp", "linear"])
def test_skl2onnx_regressors_match_onnxruntime(regressor, suffix, shape):
    path, rows = SKL2ONNX_DIRECTORY / f"{regressor}_regressor_{suffix}.onnx", X[:, :2]
    predictions = neurosim.predict(neurosim.import_model(path), rows).predictions
    assert predictions.shape == shape
    assert_close(predictions, run_onnxruntime(path, rows)[0])


def test_float64_model_with_large_weights_matches_onnxruntime():
    path, rows = SKL2ONNX_DIRECTORY / "mlp_float64.onnx", X.astype(float)
    _, expected = onnxruntime.InferenceSession(str(path)).run(None, {"X": rows})
    outputs = neurosim.predict(neurosim.import_model(path), rows).outputs
    np.testing.assert_allclose(outputs, expected, rtol=0, atol=1e-10)


def test_dataframe_column_names_are_imported():
    frame = pd.DataFrame(X, columns=list("dcba"))
    model = neurosim.import_model(SKL2ONNX_DIRECTORY / "mlp_dataframe.onnx")
    expected = json.loads((SKL2ONNX_DIRECTORY / "mlp_dataframe_predictions.json").read_text())
    assert neurosim.predict(model, frame[list("abcd")]).predictions.tolist() == expected


@pytest.mark.parametrize(
    "body",
    [
        "y = Gemm <alpha = 0.5, beta = 2.0> (x, w, c)",
        "t = Transpose (w) y = MatMul (x, t)",
        "s = Mul (x, z) t = Sub (c, s) y = MatMul (t, w)",
        "s = Div (x, c) t = MatMul (s, w) u = Neg (t) y = HardSigmoid (u)",
        "s = Tanh (x) t = MatMul (s, w) u = Relu (t) v = Mul (u, c) y = Add (c, v)",
        "a = Constant <value_float = -1.0> () b = Constant <value_float = 6.0> () "
        "t = MatMul (x, w) y = Clip (t, a, b)",
        "a = Constant <value_float = 0.0> () t = MatMul (x, w) y = Clip (t, a)",
        "t = MatMul (x, w) u = Flatten (t) v = Dropout (u) y = Softmax (v)",
    ],
)
def test_operators_match_onnxruntime(body):
    rows = np.random.default_rng(0).normal(0, 2, (100, 2)).astype(np.float32)
    model = neurosim.import_model(parse_graph(body), task="regress")
    assert_close(
        neurosim.predict(model, rows).predictions, run_onnxruntime(parse_graph(body), rows)[0]
    )


def test_log_softmax_becomes_softmax_with_a_warning(caplog):
    proto, rows = parse_graph("t = MatMul (x, w) y = LogSoftmax (t)"), X[:, :2]
    result = neurosim.predict(neurosim.import_model(proto), rows)
    assert_close(result.outputs, np.exp(run_onnxruntime(proto, rows)[0]))
    assert "LogSoftmax becomes softmax" in caplog.text


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("t = Conv (x, w) y = Elu (t)", "unsupported operator Conv, Elu"),
        ("y = com.example.Relu (x)", "unsupported operator com.example.Relu"),
        ("t = LogSoftmax (x) y = MatMul (t, w)", "LogSoftmax, except as the last node"),
        ("t = MatMul (x, w) y = Add (t, x)", "Add cannot be imported: it joins two branches"),
        ("t = MatMul (x, w) y = Softmax <axis = 0> (t)", "Softmax .* along axis 0"),
        ("t = Transpose (x) y = MatMul (w, t)", "Transpose .* supported only on constants"),
        ("t = Cast <to = 6> (x) y = MatMul (t, w)", "Cast .* narrows an activation"),
        ("t = Div (x, z) y = MatMul (t, w)", "Div .* not finite"),
        ("y = MatMul (x, missing)", 'reads "missing"'),
        ("y = Identity (x)", "has no dense layer"),
    ],
)
def test_unsupported_graph_is_rejected_by_operator_name(body, message):
    with pytest.raises(InputError, match=message):
        neurosim.import_model(parse_graph(body))


def test_columns_labels_and_scaler_apply_to_a_csv_file(cli):
    points, classes = generate_blobs()
    mean, std = np.array([1e3 / 3, -0.017, 5, 0]), np.array([70.1, 0.0031, 1, 3])
    Path("scaler.json").write_text(json.dumps({"mean": list(mean), "std": list(std)}))
    table = pd.DataFrame(points * std + mean, columns=["p, kPa", "b", "c", "d"])
    table["kind"] = np.array(["zèbre", "ant", "moth"])[classes]
    table.iloc[:, ::-1].to_csv("rows.csv", index=False)
    name_options = [
        "--columns",
        '"p, kPa", b, c, d',
        "--labels",
        "zèbre,ant,moth",
        "--target",
        "kind",
    ]
    outcome = cli("import", LOGITS, *name_options, "--scaler", "scaler.json")
    assert (outcome.code, outcome.err) == (
        0,
        "",
    ) and "4 inputs -> 8 relu -> 3 linear" in outcome.out

    backends = ["--backend", "float", "--backend", "fixed:s16/10", "--backend", "fixed:s4/3"]
    exact, wide, narrow = cli("predict", "logits.npz", "rows.csv", *backends, "--json").json["runs"]
    (expected,) = run_onnxruntime(LOGITS, points)
    assert_close(exact["outputs"], expected)
    assert exact["accuracy"] == np.mean(expected.argmax(axis=1) == classes) > 0.9
    assert wide["agreement"] > 0.99 and wide["overflows"] == 0
    assert narrow["saturated"] > 0 and narrow["overflows"] > 0

    scaling = neurosim.load_model("logits.npz").encoder.inputs
    assert (np.frexp(scaling.gain)[0] * 2**8 % 1 == 0).all()
    assert (scaling.offset * 2.0 ** (np.frexp(scaling.gain)[1] + 8) % 1 == 0).all()


def test_import_reports_its_assumptions(cli):
    err = cli("import", LOGITS, "--out", "m.npz").err
    assert "has no scaler" in err and "assumed to be classify" in err
    assert cli("import", FIXTURE_DIRECTORY / "pictures.onnx", "--out", "m.npz").err == ""


@pytest.mark.parametrize("backend", ["float", "fixed:s16/10"])
def test_logits_resume_training_through_softmax(backend, tmp_path):
    points, classes = generate_blobs()
    model, shifted = neurosim.import_model(LOGITS), points + np.array([1.5, 0, -1, 0])
    initial_accuracy = neurosim.predict(model, (shifted, classes)).score.accuracy
    out = tmp_path / "tuned.npz"
    neurosim.train(shifted, classes, resume=model, epochs=10, backend=backend, out=out)
    assert neurosim.load_model(out).network.layers["y"].transfer == "softmax"
    assert neurosim.predict(out, (shifted, classes)).score.accuracy > 0.95 > initial_accuracy + 0.1


def test_single_logit_is_thresholded_at_zero():
    proto = parse_graph(
        "k = Constant <value = float[2,1] {1, -1}> () y = MatMul (x, k)",
        "(float[N,2] x) => (float[N,1] y)",
    )
    model = neurosim.import_model(proto, labels=["low", "high"])
    result = neurosim.predict(model, [[0.1, 0], [0, 0.1]])
    assert result.predictions.tolist() == ["high", "low"]
    assert_close(result.outputs, [0.1, -0.1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "a,b"}, "--labels has 2, but .* has 3 classes"),
        ({"labels": "a,b,a"}, "--labels has 'a' twice"),
        ({"columns": "a,b"}, "--columns has 2 names, but .* has 4 inputs"),
        ({"target": "a,b"}, "--target has 2 names"),
        ({"task": "regress", "labels": "a,b,c"}, "cannot be combined with --task regress"),
        ({"task": "guess"}, "classify or regress"),
        ({"scaler": {"mean": [1, 2], "std": 1}}, "mean has 2 numbers, but the network has 4"),
        ({"scaler": {"mean": 1, "std": [1, 0, 1, 1]}}, "column 2 has a std, range or gain of 0"),
        ({"scaler": {"mean": 1}}, "expected mean and std"),
        ({"scaler": {"mean": 1, "stdev": 2}}, 'did you mean "std"'),
        ({"scaler": LOGITS}, "is not JSON"),
        ({"labels": "a,b,c", "target_scaler": {"min": 0, "max": 2}}, "omit --target-scaler"),
    ],
)
def test_invalid_option_error_names_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        neurosim.import_model(LOGITS, **options)


def test_invalid_file_error_names_the_cause(cli):
    Path("cut.onnx").write_bytes(LOGITS.read_bytes()[:300])
    Path("empty.onnx").touch()
    shutil.copy(FIXTURE_DIRECTORY / "pictures.onnx", ".")
    for name, message in {
        "cut.onnx": "is damaged",
        "empty.onnx": "contains no graph",
        "absent.onnx": "cannot read",
        "net.pt": "torch.onnx.export",
        "pictures.onnx": "must be in the same directory",
    }.items():
        outcome = cli("import", name)
        assert outcome.code == 2 and message in outcome.err


def test_default_output_path_is_not_overwritten(cli):
    Path("logits.npz").write_text("my data")
    assert "logits.npz exists" in cli("import", LOGITS).err
    assert Path("logits.npz").read_text() == "my data"


@pytest.mark.filterwarnings("ignore")
def test_corrupt_byte_imports_or_raises_input_error(tmp_path):
    original = (FIXTURE_DIRECTORY / "pictures_torchscript.onnx").read_bytes()
    rng, rejection_count = np.random.default_rng(0), 0
    for _ in range(300):
        corrupted = bytearray(original)
        corrupted[rng.integers(len(original))] = rng.integers(256)
        (tmp_path / "d.onnx").write_bytes(corrupted)
        try:
            neurosim.import_model(tmp_path / "d.onnx")
        except InputError:
            rejection_count += 1
    assert 0 < rejection_count < 300
