"""The onnx package's own node cases: each imports with the expected outputs, or is rejected."""

import warnings
from contextlib import suppress
from importlib import import_module

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as node_cases

import neurosim
from neurosim import InputError
from neurosim.importers.onnx_operators import OPERATORS

# These have no case that a network of dense layers can express, or no case at all.
ALWAYS_REJECTED = {"Concat", "Shape", "Binarizer", "ArrayFeatureExtractor"}
WITHOUT_CASES = {"Scaler", "LinearRegressor", "LinearClassifier", "Normalizer", "ZipMap"}
MODULE_NAMES = {
    "BatchNormalization": "batch_normalization",
    "Binarizer": "ai_onnx_ml.binarizer",
    "ArrayFeatureExtractor": "ai_onnx_ml.array_feature_extractor",
}


def load_cases(operator):
    """Importing a module registers its cases. `collect_testcases` would generate all of them."""
    with warnings.catch_warnings(action="ignore"):
        import_module(f"{node_cases.__name__}.{MODULE_NAMES.get(operator, operator.lower())}")
    return [
        case
        for case in node_cases._NodeTestCases
        if [node.op_type for node in case.model.graph.node] == [operator]
        and all(value.type.HasField("tensor_type") for value in case.model.graph.input)
    ]


def convert_to_array(value):
    return numpy_helper.to_array(value) if hasattr(value, "data_type") else np.asarray(value)


def embed_case(case, operand_index, row_count):
    """Feeds one operand from an identity layer, and makes the others constants."""
    graph, operands = case.model.graph, [*map(convert_to_array, case.data_sets[0][0])]
    rows, name = operands[operand_index].reshape(row_count, -1), graph.input[operand_index].name
    constants = {value.name: operand for value, operand in zip(graph.input, operands, strict=True)}
    constants |= {
        "eye": np.eye(rows.shape[1], dtype=rows.dtype),
        "dims": np.int64(constants.pop(name).shape),
    }
    nodes = [
        helper.make_node("MatMul", ["rows", "eye"], ["product"]),
        helper.make_node("Reshape", ["product", "dims"], [name]),
        *graph.node,
    ]
    element_type = helper.np_dtype_to_tensor_dtype(rows.dtype)
    inputs = [helper.make_tensor_value_info("rows", element_type, rows.shape)]
    initializers = [numpy_helper.from_array(value, key) for key, value in constants.items()]
    graph = helper.make_graph(nodes, case.name, inputs, graph.output, initializers)
    return helper.make_model(graph, opset_imports=case.model.opset_import), rows


def assert_outputs_match(model, rows, expected, case_name):
    """`predict` rejects NaN and infinities, so they are replaced, and their outputs ignored."""
    rows, expected = rows.astype(float), expected.ravel()
    actual = neurosim.predict(
        model, np.nan_to_num(rows, posinf=1e30, neginf=-1e30)
    ).predictions.ravel()
    if not (is_finite := np.isfinite(rows).ravel()).all():
        actual, expected = actual[is_finite], expected[is_finite]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, err_msg=case_name)


@pytest.mark.parametrize("operator", sorted(OPERATORS.keys() - WITHOUT_CASES))
def test_node_case_matches_or_is_rejected(operator):
    cases, match_count = load_cases(operator), 0
    for case in cases:
        expected = convert_to_array(case.data_sets[0][1][0])
        expected = np.exp(expected) if operator == "LogSoftmax" else expected
        for index, operand in enumerate(map(convert_to_array, case.data_sets[0][0][:2])):
            if operand.dtype.kind not in "fiu" or not operand.size:
                continue
            for row_count in {1, *operand.shape[:1]}:
                proto, rows = embed_case(case, index, row_count)
                model = None
                with suppress(InputError):
                    task = None if operator == "ArgMax" else "regress"
                    model = neurosim.import_model(proto, task=task)
                if model:
                    assert_outputs_match(model, rows, expected, case.name)
                    match_count += 1
    assert cases and (match_count > 0) == (operator not in ALWAYS_REJECTED)
