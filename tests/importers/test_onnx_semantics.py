"""Graphs that depend on ties, integer types or axes match onnxruntime, or are rejected."""

import itertools
from pathlib import Path

import numpy as np
import onnx
import pytest

import neurosim
from neurosim import InputError
from tests.importers.test_onnx_file import assert_close, run_onnxruntime

FAULTS = Path(__file__).parents[1] / "fixtures" / "faults" / "onnx"
GRID = np.array([*itertools.product(range(-4, 5), repeat=2)], np.float32) / 2  # has many ties
LABEL = "(float[N,2] x) => (int64[N] y)"
ARG_MAX = "y = ArgMax <axis = 1, keepdims = 0> (u)"
SCORE_PAIR = "t = MatMul (x, k) p = Sigmoid (t) q = Sub (high, p) u = Concat <axis = 1> (q, p)"
CLASSIFIER = (
    "y, s = ai.onnx.ml.LinearClassifier <classlabels_ints = [5, 7], intercepts = [0.5], "
    "coefficients = [1.0, -1.0], post_transform = "
)


def parse_graph(body, signature="(float[N,2] x) => (float[N,K] y)", opset=17):
    constants = (
        "<float[2,3] w = {1, -2, 0.5, 3, -1, 0.5}, float[2,1] k = {1, -1}, float[2] v = {1, 2}, "
        "float[3] slopes = {0.5, -1, 0}, float low = {0}, float high = {1}, int64[1] flat = {-1}, "
        "int64[2] one_row = {1, -1}, int64[3] column = {-1, 3, 1}, int64[2] n = {2, 3}, "
        "uint8[2] b = {2, 3}>"
    )
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "ai.onnx.ml" : 1]>'
    return onnx.parser.parse_model(f"{header} g {signature} {constants} {{ {body} }}")


@pytest.mark.parametrize(
    "body",
    [
        f"t = MatMul (x, w) u = Relu (t) {ARG_MAX}",
        f"t = MatMul (x, w) u = Clip (t, low, high) {ARG_MAX}",
        f"t = MatMul (x, w) u = HardSigmoid <alpha = 0.5> (t) {ARG_MAX}",
        f"t = MatMul (x, w) u = Sign (t) {ARG_MAX}",
        f"t = MatMul (x, w) r = Relu (t) u = Neg (r) {ARG_MAX}",
        f"{SCORE_PAIR} {ARG_MAX}",
        CLASSIFIER + '"NONE"> (x)',
        CLASSIFIER + '"LOGISTIC"> (x)',
    ],
)
def test_tied_scores_give_the_labels_of_onnxruntime(body):
    proto = parse_graph(body, LABEL)
    predictions = neurosim.predict(neurosim.import_model(proto), GRID).predictions
    assert predictions.tolist() == run_onnxruntime(proto, GRID)[0].tolist()


@pytest.mark.parametrize(
    "body",
    [
        f"u = MatMul (x, w) s = Softmax (u) {ARG_MAX}",
        f"t = MatMul (x, w) u = Relu (t) s = Softmax (u) {ARG_MAX}",
    ],
)
def test_labels_may_be_taken_before_the_softmax(body):
    proto = parse_graph(body, "(float[N,2] x) => (int64[N] y, float[N,3] s)")
    labels, scores = run_onnxruntime(proto, GRID)
    result = neurosim.predict(neurosim.import_model(proto), GRID)
    assert result.predictions.tolist() == labels.tolist()
    assert_close(result.outputs, scores)


@pytest.mark.parametrize(
    ("body", "opset"),
    [
        ("t = MatMul (x, w) y = Sign (t)", 17),
        ("t = Sign (x) u = LeakyRelu (t) y = MatMul (u, w)", 17),
        ("t = MatMul (x, w) u = PRelu (t, slopes) r = Mul (u, slopes) y = Tanh (r)", 17),
        ("t = MatMul (x, w) u = Reshape (t, column) r = Softmax (u) y = Flatten (r)", 11),
    ],
)
def test_outputs_match_onnxruntime(body, opset):
    proto = parse_graph(body, opset=opset)
    model = neurosim.import_model(proto, task="regress")
    assert_close(neurosim.predict(model, GRID).predictions, run_onnxruntime(proto, GRID)[0])


@pytest.mark.parametrize("name", ["leaky", "sign", "qdq_weights"])
def test_two_sided_functions_and_dequantized_weights_add_no_layer(name):
    path, rows = FAULTS / f"{name}.onnx", np.random.default_rng(0).normal(size=(50, 3))
    model = neurosim.import_model(path)
    assert_close(neurosim.predict(model, rows).outputs, run_onnxruntime(path, rows)[0])
    assert len(model.network.layers) == (1 if name == "qdq_weights" else 2)


def test_graph_that_runs_one_row_at_a_time_is_imported():
    proto = parse_graph("t = Reshape (x, one_row) y = MatMul (t, w)")
    outputs = neurosim.predict(neurosim.import_model(proto), GRID[:1]).outputs
    assert_close(outputs, run_onnxruntime(proto, GRID[:1])[0])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("u = MatMul (x, w) y = ArgMax <axis = 1, select_last_index = 1> (u)", "select_last_index"),
        (f"u = MatMul (x, k) {ARG_MAX}", "ArgMax .* only one score"),
        ("u = MatMul (x, k) y = ArgMax (u)", "ArgMax .* along axis 0"),
        ("t = MatMul (x, k) y = Softmax <axis = 0> (t)", "Softmax .* along axis 0"),
        ("t = MatMul (x, v) y = Softmax (t)", "Softmax .* not on entire rows"),
        (
            "t = MatMul (x, w) u = Reshape (t, flat) y = Softmax (u)",
            "Softmax .* not on entire rows",
        ),
        (CLASSIFIER + '"SOFTMAX"> (x)', "LinearClassifier .* SOFTMAX, is ambiguous"),
        (
            "y = ai.onnx.ml.LinearRegressor <coefficients = [1.0, 2.0], "
            'post_transform = "LOGISTIC"> (x)',
            "LinearRegressor .* LOGISTIC, is ambiguous",
        ),
        (
            f"{SCORE_PAIR} y = Softmax (u)",
            "Softmax .* two scores",
        ),
        ("t = MatMul (x, k) u = Neg (t) y = Concat <axis = 0> (t, u)", "Concat .* along axis 0"),
    ],
)
def test_inexact_graph_is_rejected_by_name(body, message):
    with pytest.raises(InputError, match=message):
        neurosim.import_model(parse_graph(body))


@pytest.mark.parametrize("operator", ["Neg", "Relu"])
def test_labels_of_other_scores_are_rejected(operator):
    body = f"s = MatMul (x, w) u = {operator} (s) {ARG_MAX}"
    with pytest.raises(InputError, match="ArgMax does not read the scores"):
        neurosim.import_model(parse_graph(body, "(float[N,2] x) => (int64[N] y, float[N,3] s)"))


@pytest.mark.parametrize(
    ("input_type", "node", "message"),
    [
        ("int64", "Div (x, n)", "Div .* integer division"),
        ("uint8", "Sub (x, b)", "Sub .* can wrap"),
    ],
)
def test_integer_arithmetic_is_rejected(input_type, node, message):
    body = f"t = {node} u = Cast <to = 1> (t) y = MatMul (u, w)"
    with pytest.raises(InputError, match=message):
        neurosim.import_model(parse_graph(body, f"({input_type}[N,2] x) => (float[N,3] y)"))


def test_integer_input_may_be_divided_after_a_cast():
    body = "t = Cast <to = 1> (x) u = Div (t, v) y = MatMul (u, k)"
    model = neurosim.import_model(parse_graph(body, "(uint8[N,2] x) => (float[N,1] y)"))
    assert_close(neurosim.predict(model, [[1, 1]]).predictions, [0.5])


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((3, 4, 1), (3, 4)), ((1, 3, 4), (3, 4)), ((3, 4), (3, 4)), ((2, 2, 3), None)],
)
def test_grayscale_image_keeps_its_size(shape, expected):
    weights = ", ".join(["1"] * 12)
    body = f"m = Constant <value = float[12,1] {{{weights}}}> () t = Flatten (x) y = MatMul (t, m)"
    signature = f"(float[N,{','.join(map(str, shape))}] x) => (float[N,1] y)"
    assert neurosim.import_model(parse_graph(body, signature)).encoder.image_shape == expected
