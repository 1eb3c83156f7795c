"""Reads an ONNX model by executing its graph symbolically."""

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np

from neurosim.common import limits
from neurosim.common.errors import InputError
from neurosim.common.text import escape_unprintable
from neurosim.importers.chain import ImportedNetwork, LayerChain
from neurosim.importers.onnx_operators import OPERATORS, TRAINING_MODE_MESSAGE
from neurosim.importers.onnx_outputs import select_output
from neurosim.importers.onnx_quantizers import QONNX_DOMAINS, QONNX_OPERATORS
from neurosim.importers.onnx_values import ShapeMismatchError, SymbolicPrediction, SymbolicTensor

try:
    import onnx
except ImportError:
    raise InputError("reading ONNX needs the onnx package: pip install onnx") from None

logger = logging.getLogger("neurosim")

_MAX_FILE_BYTES = 2**31  # protobuf's own limit
_MAX_CONSTANT_VALUES = limits.MAX_DENSE_SYNAPSES
_PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle", ".joblib")
_SUPPORTED_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_LINEAR_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")
# Supported only on constants, such as the shape computation in x.view(x.size(0), -1).
_CONSTANT_OPERATORS = (
    "Constant",
    "Transpose",
    "Gather",
    "Slice",
    "Pow",
    "Sqrt",
    *_LINEAR_QUANTIZERS,
)
_ARITHMETIC_OPERATORS = ("Add", "Sub", "Mul", "Div", "Neg", "MatMul", "Gemm", "PRelu")
_MIN_QUANTIZER_OPSET = 19  # the first for which onnx implements DequantizeLinear


def read_onnx(source: Any) -> ImportedNetwork:
    """Reads a chain of dense layers from `source`, a path or an `onnx.ModelProto`."""
    is_in_memory = isinstance(source, onnx.ModelProto)
    name = "the ONNX model" if is_in_memory else str(source)
    proto = source if is_in_memory else _load_proto(Path(source))
    try:
        with np.errstate(all="ignore"):  # non-finite values get an explicit error
            try:  # two rows reveal any operator that mixes rows
                return _trace_graph(name, proto, batch_size=2)
            except ShapeMismatchError:  # as after x.view(1, -1)
                return _trace_graph(name, proto, batch_size=1)
    except ValueError as error:
        raise InputError(escape_unprintable(f"{name}: {error}")) from None
    except (TypeError, LookupError) as error:
        raise InputError(f"{name} is damaged: {error!r}") from None


def _load_proto(path: Path) -> Any:
    if path.suffix.lower() in _PICKLE_SUFFIXES:
        raise InputError(
            f"{path} is a pickle, which can execute code when loaded; export it with "
            "torch.onnx.export or skl2onnx, or pass the estimator to neurosim.import_model"
        )
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError(f"it exceeds the limit of {_MAX_FILE_BYTES:,} bytes")
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # protobuf raises its own exception types
        raise InputError(f"{path} is damaged, or is not an ONNX file: {error}") from None
    try:
        onnx.load_external_data_for_model(proto, str(path.parent))
    except Exception as error:
        raise InputError(
            f"{path} has an external weights file, which must be in the same directory: "
            f"{escape_unprintable(str(error))}"
        ) from None
    return proto


def _trace_graph(name: str, proto: Any, batch_size: int) -> ImportedNetwork:
    """Executes the graph. `batch_size` is the size of a dynamic batch dimension."""
    graph = proto.graph
    values: dict[str, Any] = {
        tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer
    }
    inputs = [tensor for tensor in graph.input if tensor.name not in values]
    input_shapes = {tensor.name: _get_input_shape(tensor, batch_size) for tensor in inputs}
    if not input_shapes or not graph.output:
        raise ValueError("it contains no graph with an input and an output")
    nodes, columns = list(graph.node), None
    if nodes and _is_column_concatenation(nodes[0], input_shapes):
        columns = tuple(nodes[0].input)
        row_count = input_shapes[columns[0]][0]
        input_shapes = {nodes.pop(0).output[0]: (row_count, len(columns))}
    _check_operators(nodes, {tensor.name for tensor in graph.output})
    if len(input_shapes) > 1:
        raise ValueError(f"it has several inputs ({', '.join(input_shapes)}); export it with one")
    ((input_name, shape),) = input_shapes.items()
    input_count = math.prod(shape[1:] or shape)
    element_type = onnx.TensorProto.DataType.Name(inputs[0].type.tensor_type.elem_type).lower()
    integer_type = element_type if "int" in element_type else None
    values[input_name] = SymbolicTensor(LayerChain.create_empty(input_count), shape, integer_type)
    opsets = {entry.domain: entry.version for entry in proto.opset_import}
    for node in nodes:
        values |= _execute_node(node, values, opsets)
    is_quantized = any(node.domain in QONNX_DOMAINS for node in nodes)
    outputs = [values.get(tensor.name) for tensor in graph.output]
    chain, prediction = select_output(outputs, is_quantized)
    if any(node.op_type == "LogSoftmax" for node in nodes):
        logger.warning("LogSoftmax becomes softmax: the outputs are exp() of the file's")
    # A classifier from skl2onnx always outputs a class, so any other graph from it is a regressor.
    is_from_skl2onnx = proto.producer_name == "skl2onnx"
    return ImportedNetwork(
        name,
        chain,
        task_kind="classify" if prediction else "regress" if is_from_skl2onnx else None,
        labels=prediction.labels if prediction else None,
        is_multilabel=bool(prediction and prediction.is_multilabel),
        columns=columns,
        image_shape=_get_image_shape(shape),
        is_quantized=is_quantized,
    )


def _get_image_shape(shape: tuple[int, ...]) -> tuple[int, int] | None:
    """Returns (height, width) if each row has one channel, which may be the first or last axis."""
    if len(shape) > 2 and math.prod(shape[1:-2]) == 1:
        return shape[-2], shape[-1]
    return (shape[1], shape[2]) if len(shape) == 4 and shape[3] == 1 else None


def _get_input_shape(tensor: Any, batch_size: int) -> tuple[int, ...]:
    sizes = [dimension.dim_value for dimension in tensor.type.tensor_type.shape.dim]
    if not sizes or min(sizes[1:] or sizes) < 1:
        raise ValueError(f'input "{tensor.name}" has no static column count')
    if math.prod(sizes[1:]) * max(sizes[0], 1) > limits.MAX_NEURONS:
        raise ValueError(f'input "{tensor.name}" has more than {limits.MAX_NEURONS:,} values')
    return (sizes[0] if sizes[0] > 0 else batch_size, *sizes[1:])


def _is_column_concatenation(node: Any, input_shapes: dict[str, tuple[int, ...]]) -> bool:
    """Detects skl2onnx's encoding of a DataFrame: one graph input per column, concatenated."""
    return (
        node.op_type in ("FeatureVectorizer", "Concat")
        and len(node.output) == 1
        and sorted(node.input) == sorted(input_shapes)
        and {shape[1:] for shape in input_shapes.values()} == {(1,)}
        and all(attribute.i in (1, -1) for attribute in node.attribute if attribute.name == "axis")
    )


def _list_operators(domain: str) -> tuple[str, ...]:
    if domain in QONNX_DOMAINS:
        return tuple(QONNX_OPERATORS)
    return (*OPERATORS, *_CONSTANT_OPERATORS) if domain in _SUPPORTED_DOMAINS else ()


def _check_operators(nodes: list[Any], output_names: set[str]) -> None:
    unsupported = {
        node.op_type if node.domain in _SUPPORTED_DOMAINS else f"{node.domain}.{node.op_type}"
        for node in nodes
        if node.op_type not in _list_operators(node.domain)
    }
    if unsupported:
        raise ValueError(
            f"unsupported operator {', '.join(sorted(unsupported))}; only dense layers can be "
            "imported, with Relu, LeakyRelu, Sigmoid, Tanh, Softmax, Clip, HardSigmoid or Sign"
        )
    consumed_names = {name for node in nodes for name in node.input}
    for node in nodes:
        if node.op_type == "LogSoftmax" and not set(node.output) <= output_names - consumed_names:
            raise ValueError("unsupported operator LogSoftmax, except as the last node")


def _execute_node(node: Any, values: dict[str, Any], opsets: dict[str, int]) -> dict[str, Any]:
    """Returns the node's outputs by name. A node with only constant operands is folded."""
    node_label = f'{node.op_type} "{node.name}"' if node.name else node.op_type
    if undefined := [name for name in node.input if name and name not in values]:
        raise ValueError(f'{node_label} reads "{undefined[0]}", which no earlier node defines')
    operands = [values[name] if name else None for name in node.input]
    try:
        attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        attributes["opset"] = opsets.get("", opsets.get("ai.onnx", 0))
        if node.domain in QONNX_DOMAINS:
            results = QONNX_OPERATORS[node.op_type](attributes, *operands)
        elif not any(isinstance(value, SymbolicTensor | SymbolicPrediction) for value in operands):
            results = _fold_constants(node, operands, opsets)
        elif node.op_type in OPERATORS:
            _check_semantics(node, attributes, operands)
            results = OPERATORS[node.op_type](attributes, *operands)
        else:
            raise ValueError("it is supported only on constants")
    except Exception as error:  # a malformed node can raise any exception type in NumPy or onnx
        error_type = ShapeMismatchError if isinstance(error, ShapeMismatchError) else ValueError
        raise error_type(f"{node_label} cannot be imported: {error}") from None
    return dict(zip(node.output, results if type(results) is tuple else [results], strict=False))


def _check_semantics(node: Any, attributes: dict[str, Any], operands: list[Any]) -> None:
    """Rejects the forms of an operator that real arithmetic on each row does not reproduce."""
    if node.op_type == "BatchNormalization" and any(node.output[1:]):
        raise ValueError(TRAINING_MODE_MESSAGE)
    if node.op_type not in _ARITHMETIC_OPERATORS:
        return
    if "axis" in attributes:
        raise ValueError("it has the broadcasting of opset 6; export it with a later opset")
    for operand in operands:
        if integer_type := getattr(operand, "integer_type", None):
            if node.op_type == "Div":
                raise ValueError(
                    f"it is an integer division, of {integer_type}; cast to float first"
                )
            if integer_type not in ("int32", "int64"):
                raise ValueError(f"its {integer_type} arithmetic can wrap; cast to float first")


def _fold_constants(node: Any, operands: list[Any], opsets: dict[str, int]) -> tuple[Any, ...]:
    from onnx.reference import ReferenceEvaluator

    if node.op_type in _LINEAR_QUANTIZERS:
        opsets, sized_operands = {"": max(opsets[""], _MIN_QUANTIZER_OPSET)}, operands[:1]
    else:
        sized_operands = operands
    # The product of the operand sizes bounds the size of a broadcast result.
    if math.prod(np.size(operand) for operand in sized_operands) > _MAX_CONSTANT_VALUES:
        raise ValueError("its constant operands are too large")
    feeds = dict(zip(node.input, operands, strict=True))
    # Given a bare node, the evaluator ignores `opsets`.
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output]
    evaluator = ReferenceEvaluator(onnx.helper.make_graph([node], "node", [], outputs), opsets)
    return tuple(map(np.asarray, evaluator.run(None, feeds)))
