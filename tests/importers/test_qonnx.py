"""QONNX networks on `fixed`, compared with onnx's reference evaluator and QONNX's definitions."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

import neurosim
from neurosim import InputError

DOMAIN = "qonnx.custom_op.general"
ROUNDING_FUNCTIONS = {
    "ROUND": np.rint,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "DOWN": np.trunc,
    "HALF_UP": lambda x: np.sign(x) * np.floor(np.abs(x) + 0.5),
    "HALF_DOWN": lambda x: np.sign(x) * np.ceil(np.abs(x) - 0.5),
}
ROWS = np.random.default_rng(0).integers(-40, 41, (400, 6)) / 32


class Quant(OpRun):
    op_domain = DOMAIN

    def _run(self, x, scale, zero_point, bit_width, signed, narrow, rounding_mode):
        half_range = 2 ** (bit_width - 1)
        low, high = (
            (narrow - half_range, half_range - 1) if signed else (0, 2 * half_range - 1 - narrow)
        )
        codes = ROUNDING_FUNCTIONS[rounding_mode](np.clip(x / scale + zero_point, low, high))
        return ((codes - zero_point) * scale,)


class BipolarQuant(OpRun):
    op_domain = DOMAIN

    def _run(self, x, scale):
        return (np.where(x >= 0, 1, -1) * scale,)


class GraphBuilder:
    """Appends nodes to a float64 chain with 6 columns throughout."""

    def __init__(self):
        self.nodes, self.constants, self.output = [], [], "x"
        self.rng = np.random.default_rng(1)

    def add_node(self, operator, *operands, **attributes):
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"c{len(self.constants)}")
            if not isinstance(operand, str):
                self.constants.append(
                    onnx.numpy_helper.from_array(np.array(operand, float), names[-1])
                )
        domain = DOMAIN if operator.endswith("Quant") else ""
        output = f"t{len(self.nodes)}"
        self.nodes.append(
            onnx.helper.make_node(operator, names, [output], domain=domain, **attributes)
        )
        return output

    def append_node(self, operator, *operands, **attributes):
        self.output = self.add_node(operator, self.output, *operands, **attributes)
        return self

    def append_quant(self, scale, bit_width, zero_point=0, **attributes):
        attributes = {"signed": 1, "narrow": 0, "rounding_mode": "ROUND"} | attributes
        return self.append_node("Quant", scale, zero_point, bit_width, **attributes)

    def append_dense(self, scale=0.25, zero_point=0, signed=1):
        values, modes = self.rng.normal(0, 0.6, (6, 6)), {"narrow": 1, "rounding_mode": "ROUND"}
        weights = self.add_node("Quant", values, scale, zero_point, 3, signed=signed, **modes)
        return self.append_node("MatMul", weights)

    def append_binary_dense(self):
        weights = self.add_node("BipolarQuant", self.rng.normal(size=(6, 6)), 0.5)
        return self.append_node("MatMul", weights)

    def append_bias(self):
        return self.append_node("Add", self.rng.normal(0, 0.2, 6) * [1, 1, 1, 0, 0, 1e-9])

    def append_batch_norm(self):
        scale, (bias, mean) = [1.3, -0.7, 0.2, -2.1, 0.9, 0], self.rng.normal(0, 0.3, (2, 6))
        return self.append_node("BatchNormalization", scale, bias, mean, self.rng.uniform(1, 3, 6))

    def build_model(self):
        x, y = (
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, ["N", 6])
            for name in ("x", self.output)
        )
        graph = onnx.helper.make_graph(self.nodes, "g", [x], [y], self.constants)
        opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid(DOMAIN, 1)]
        return onnx.helper.make_model(graph, opset_imports=opsets)


def import_and_compare(builder, tolerance=0):
    proto = builder.build_model()
    (expected,) = ReferenceEvaluator(proto, new_ops=[Quant, BipolarQuant]).run(None, {"x": ROWS})
    model = neurosim.import_model(proto, task="regress")
    assert model.backend.name == "fixed" and len(np.unique(expected, axis=0)) > 8
    outputs = neurosim.predict(model, ROWS).predictions
    np.testing.assert_allclose(outputs, expected, rtol=0, atol=tolerance)
    return model


def test_weights_are_the_quantized_ones():
    path = Path(__file__).parents[1] / "fixtures" / "faults" / "onnx" / "qonnx_quant.onnx"
    (connection,) = neurosim.import_model(path).network.connections
    assert connection.weights.tolist() == [[0.25, -0.5, 0.75], [-0.125, 0.625, 0.25]]


@pytest.mark.parametrize("mode", ROUNDING_FUNCTIONS)
def test_quantized_network_with_float_biases_is_exact(mode):
    builder = GraphBuilder().append_quant(1 / 8, 4, narrow=1, rounding_mode=mode)
    builder.append_dense().append_bias().append_node("Relu")
    builder.append_quant(1 / 8, 3, signed=0, rounding_mode=mode)
    builder.append_dense([0.25, 0.5] * 3, zero_point=3, signed=0).append_bias()
    model = import_and_compare(builder.append_quant(1 / 4, 4, narrow=1, rounding_mode=mode))
    assert str(model.backend.encoding("activation", "hidden").format) == "u3/3"


def test_another_backend_keeps_the_quantizers(tmp_path, caplog):
    builder = GraphBuilder().append_quant(1 / 4, 3, rounding_mode="FLOOR").append_dense()
    builder.append_node("Relu").append_quant(1 / 2, 2, signed=0).append_dense()
    path = tmp_path / "model.npz"
    neurosim.save_model(import_and_compare(builder), path)
    expected = neurosim.predict(path, ROWS).outputs
    for backend in ("fixed", "fixed:s20/10,rounding=ceil"):
        assert (neurosim.predict(path, ROWS, backend=backend).outputs == expected).all()
        simulation = neurosim.simulate(path, ROWS, backend=backend)
        assert (simulation.signals["y"] == expected).all()
    codes = np.arange(-3, 3)[None]
    raw_outputs = [
        neurosim.predict(path, codes, raw=True, backend=b).outputs for b in (None, "fixed")
    ]
    assert (raw_outputs[0] == raw_outputs[1]).all()
    for run in (neurosim.predict, neurosim.simulate):
        with pytest.raises(InputError, match='quantizers, such as s3/2 on "x"'):
            run(path, ROWS, backend="float")
    assert "replaces" not in caplog.text
    assert (
        neurosim.predict(path, ROWS, backend="fixed:activation=s16/8").outputs != expected
    ).any()
    assert 'replaces the quantizer that "hidden" was trained with' in caplog.text


def test_leaky_relu_between_quantizers_is_exact():
    builder = GraphBuilder().append_quant(1 / 8, 5).append_dense()
    import_and_compare(builder.append_node("LeakyRelu", alpha=0.125).append_quant(1 / 16, 6))


def test_binary_network_folds_batch_normalization_into_thresholds(tmp_path):
    builder = GraphBuilder().append_node("Sub", 0.25).append_node("BipolarQuant", 2)
    builder.append_binary_dense().append_batch_norm().append_node("BipolarQuant", 1)
    model = import_and_compare(builder.append_binary_dense().append_batch_norm(), tolerance=1e-7)
    hidden_weights = model.network.connections[0].weights
    assert hidden_weights.shape == (6, 6) and set(np.abs(hidden_weights).ravel()) == {0, 0.5}
    neurosim.export(model, to="vectors", out=tmp_path, data=ROWS[:20])
    assert neurosim.check(model, tmp_path / "vectors.csv", data=ROWS[:20])


@pytest.mark.parametrize(
    ("extend_graph", "message"),
    [
        (lambda graph: graph.append_quant(0.3, 4), "Quant .* scale, 0.3, is not a power of two"),
        (lambda graph: graph.append_dense(0.1), "Quant .* scale, 0.1, is not a power of two"),
        (lambda graph: graph.append_quant(1, 4, zero_point=2), "Quant .* zero point"),
        (lambda graph: graph.append_quant([1, 2] * 3, 4), "Quant .* its own scale"),
        (lambda graph: graph.append_quant(1, 4, signed=0, narrow=1), "Quant .* narrow"),
        (lambda graph: graph.append_quant(1, 4, rounding_mode="UP"), "rounding_mode, UP"),
        (lambda graph: graph.append_batch_norm().append_quant(1, 4), '"y" .* batch normalization'),
        (lambda graph: graph.append_node("Tanh").append_quant(1, 4), "approximates .* tanh"),
    ],
)
def test_inexact_network_is_rejected_by_name(extend_graph, message):
    builder = extend_graph(GraphBuilder().append_quant(1 / 8, 4).append_dense())
    with pytest.raises(InputError, match=message):
        neurosim.import_model(builder.build_model())
