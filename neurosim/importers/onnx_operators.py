"""Symbolic implementations of the supported ONNX operators.

Each takes the node's attributes, with the key `opset` added, and then its operands:
`SymbolicTensor`s, `SymbolicPrediction`s or constant arrays. It raises `ValueError` for a use that
a chain of dense layers cannot express.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from neurosim.common.text import format_count
from neurosim.importers.chain import DenseLayer
from neurosim.importers.onnx_values import (
    BRANCH_MESSAGE,
    NodeAttributes,
    ShapeMismatchError,
    SymbolicPrediction,
    SymbolicTensor,
    require_constant,
    require_tensor,
)
from neurosim.network.layer import Transfer

_FLOAT_TYPE_CODES = (1, 11)  # TensorProto.FLOAT and TensorProto.DOUBLE
_BOOL_TYPE_CODE = 9
_POST_TRANSFORMS: dict[bytes, Transfer] = {
    b"NONE": "linear",
    b"LOGISTIC": "logistic",
    b"SOFTMAX": "softmax",
}
TRAINING_MODE_MESSAGE = "it is in training mode; call model.eval() before exporting"


def _append_dense(x: Any, weights: Any, bias: Any = 0.0) -> SymbolicTensor:
    weights, tensor = np.atleast_2d(weights), require_tensor(x)
    if weights.shape[1:] != tensor.shape[-1:]:
        raise ShapeMismatchError(
            f"its weights of shape {weights.shape} do not match "
            f"{format_count(tensor.shape[-1], 'input')}"
        )
    chain = tensor.get_chain_for_axis(-1)
    return tensor.replace_chain(chain.append_dense(weights)).append_affine(shift=bias)


def _apply_mat_mul(_: NodeAttributes, x: Any, weights: Any) -> SymbolicTensor:
    product = _append_dense(x, require_constant(weights).T)
    return replace(product, shape=product.shape[:-1]) if np.ndim(weights) == 1 else product


def _apply_gemm(
    attributes: NodeAttributes, x: Any, weights: Any, bias: Any = None
) -> SymbolicTensor:
    if attributes.get("transA"):
        raise ValueError("it transposes the batch axis (transA)")
    weights = attributes.get("alpha", 1.0) * require_constant(weights)
    bias = 0.0 if bias is None else attributes.get("beta", 1.0) * require_constant(bias)
    return _append_dense(x, weights if attributes.get("transB") else weights.T, bias)


def _apply_add(_: NodeAttributes, left: Any, right: Any) -> SymbolicTensor:
    x, constant = (left, right) if isinstance(left, SymbolicTensor) else (right, left)
    return require_tensor(x).append_affine(shift=require_constant(constant))


def _apply_sub(_: NodeAttributes, left: Any, right: Any) -> SymbolicTensor:
    if isinstance(left, SymbolicTensor):
        return left.append_affine(shift=-require_constant(right))
    return require_tensor(right).append_affine(-1.0, require_constant(left))


def _apply_mul(_: NodeAttributes, left: Any, right: Any) -> SymbolicTensor:
    x, constant = (left, right) if isinstance(left, SymbolicTensor) else (right, left)
    return require_tensor(x).append_affine(require_constant(constant))


def _apply_div(_: NodeAttributes, x: Any, divisor: Any) -> SymbolicTensor:
    return require_tensor(x).append_affine(1 / require_constant(divisor))


def _apply_batch_norm(attributes: NodeAttributes, x: Any, *constants: Any) -> SymbolicTensor:
    if attributes.get("training_mode"):
        raise ValueError(TRAINING_MODE_MESSAGE)
    tensor = require_tensor(x)
    channel_shape = (-1, *[1] * (len(tensor.shape) - 2))
    scale, bias, mean, variance = (
        require_constant(constant).reshape(channel_shape) for constant in constants
    )
    gain = scale / np.sqrt(variance + attributes.get("epsilon", 1e-5))
    return tensor.append_affine(gain, bias - mean * gain)


def _apply_dropout(
    _: NodeAttributes, x: Any, ratio: Any = None, training_mode: Any = None
) -> SymbolicTensor:
    if training_mode is not None and require_constant(training_mode):
        raise ValueError(TRAINING_MODE_MESSAGE)
    return require_tensor(x)


def _apply_transfer(transfer: Transfer, _: NodeAttributes, x: Any) -> SymbolicTensor:
    return require_tensor(x).append_transfer(transfer)


def _apply_leaky_relu(attributes: NodeAttributes, x: Any, slope: Any = None) -> SymbolicTensor:
    """Also implements PRelu, whose slope is an operand."""
    tensor = require_tensor(x)
    slope = attributes.get("alpha", 0.01) if slope is None else require_constant(slope)
    slopes = tensor.broadcast_to_columns(slope)
    return replace(tensor, chain=tensor.chain.append_two_sided("relu", slopes))


def _apply_sign(_: NodeAttributes, x: Any) -> SymbolicTensor:
    """ONNX's Sign is 0 at 0, which the transfer function `sign` never outputs."""
    tensor = require_tensor(x)
    return replace(tensor, chain=tensor.chain.append_two_sided("step", 1.0, is_strict=True))


def _apply_softmax(attributes: NodeAttributes, x: Any) -> SymbolicTensor:
    tensor, axis = require_tensor(x), attributes.get("axis", -1)
    if attributes["opset"] < 13:  # it then spans all axes from `axis` on
        axis = attributes.get("axis", 1)
        tensor = replace(tensor, shape=(*tensor.shape[:axis], math.prod(tensor.shape[axis:])))
        axis = len(tensor.shape) - 1
    tensor.get_chain_for_axis(axis)
    return _apply_transfer("softmax", attributes, x)


def _apply_clip(
    attributes: NodeAttributes, x: Any, low: Any = None, high: Any = None
) -> SymbolicTensor:
    """Becomes a ReLU, or a ramp (which clips to 0..1) between two affine transforms."""
    low = attributes.get("min", -np.inf) if low is None else require_constant(low).item()
    high = attributes.get("max", np.inf) if high is None else require_constant(high).item()
    if (low, high) == (0, np.inf):
        return _apply_transfer("relu", attributes, x)
    span = high - low
    if not 0 < span < 1e6:
        raise ValueError(f"no transfer function clips to {low:g}..{high:g}")
    normalized = require_tensor(x).append_affine(1 / span, -low / span)
    return _apply_transfer("ramp", attributes, normalized).append_affine(span, low)


def _apply_hard_sigmoid(attributes: NodeAttributes, x: Any) -> SymbolicTensor:
    gain, shift = attributes.get("alpha", 0.2), attributes.get("beta", 0.5)
    return _apply_transfer("ramp", attributes, require_tensor(x).append_affine(gain, shift))


def _apply_cast(attributes: NodeAttributes, x: Any) -> Any:
    if isinstance(x, SymbolicPrediction):
        if attributes["to"] == _BOOL_TYPE_CODE and not x.is_multilabel:
            raise ValueError("it converts class labels to booleans")
        return x
    if attributes["to"] not in _FLOAT_TYPE_CODES:
        raise ValueError("it narrows an activation; export the network in float32 or float64")
    return replace(x, integer_type=None)


def _change_shape(x: Any, reshape_array: Callable[[Any], Any]) -> Any:
    """Infers the new shape by applying `reshape_array` to a zero-stride view of the old shape."""
    if isinstance(x, SymbolicPrediction):
        return x
    tensor = require_tensor(x)
    view = np.broadcast_to(0, tensor.shape)
    try:
        return replace(tensor, shape=reshape_array(view).shape)
    except ValueError as error:
        raise ShapeMismatchError(error) from None


def _apply_reshape(_: NodeAttributes, x: Any, shape: Any) -> Any:
    def reshape_array(array: Any) -> Any:
        sizes = require_constant(shape)  # in ONNX, a size of 0 keeps that axis unchanged
        return array.reshape([int(size) or array.shape[axis] for axis, size in enumerate(sizes)])

    return _change_shape(x, reshape_array)


def _apply_flatten(attributes: NodeAttributes, x: Any) -> Any:
    axis = attributes.get("axis", 1)
    return _change_shape(x, lambda array: array.reshape(math.prod(array.shape[:axis]), -1))


def _apply_axes_function(
    function: Callable[..., Any], attributes: NodeAttributes, x: Any, axes: Any = None
) -> Any:
    """Implements Squeeze and Unsqueeze, whose axes are an attribute or an operand by opset."""
    axes = attributes.get("axes") if axes is None else require_constant(axes)
    return _change_shape(
        x, lambda array: function(array, None if axes is None else tuple(map(int, axes)))
    )


def _apply_shape(attributes: NodeAttributes, x: Any) -> Any:
    return np.array(require_tensor(x).shape[attributes.get("start") : attributes.get("end")])


def _apply_concat(
    attributes: NodeAttributes, *operands: Any
) -> SymbolicTensor | SymbolicPrediction:
    """Supports only the (negative, positive) score pair of an skl2onnx binary classifier."""
    tensors = [item for item in operands if isinstance(item, SymbolicTensor) and item.chain.layers]
    if not len(tensors) == len(operands) == 2:
        raise ValueError(BRANCH_MESSAGE)
    negative, positive = (require_tensor(tensor).chain for tensor in tensors)
    axis = attributes["axis"]
    if tensors[0].shape != tensors[1].shape or axis not in (-1, len(tensors[1].shape) - 1):
        raise ValueError(f"it joins along axis {axis}, not along the columns")
    if positive.output_transfer == "logistic" and negative.layers == positive.layers:
        first, second = negative.pending_transform, positive.pending_transform
        coefficients = np.array([first.gain, first.shift, second.gain, second.shift])
        if (coefficients.T == [-1, 1, 1, 0]).all():  # 1 - p, and p
            if positive.output_count == 1:
                return replace(tensors[1], is_score_pair=True)
            return SymbolicPrediction(tensors[1], is_multilabel=True)
    if (
        positive.layers[-1].is_affine
        and negative.layers[-1].is_affine
        and tensors[1].shape[-1] == positive.output_count == negative.output_count
        and negative.layers[:-1] == positive.layers[:-1]
        and negative.scaler is positive.scaler
        and negative.input_quantizer == positive.input_quantizer
    ):
        last_layers = negative.layers[-1], positive.layers[-1]
        weights = np.vstack([layer.weights for layer in last_layers])
        bias = np.hstack([layer.bias for layer in last_layers])
        return tensors[1].replace_chain(positive.replace_last_layer(DenseLayer(weights, bias)))
    raise ValueError(BRANCH_MESSAGE)


def _apply_arg_max(attributes: NodeAttributes, x: Any) -> SymbolicPrediction:
    if attributes.get("select_last_index"):
        raise ValueError("it has select_last_index, but a model resolves ties to the first class")
    tensor = x if isinstance(x, SymbolicTensor) else require_tensor(x)
    chain = tensor.get_chain_for_axis(attributes.get("axis", 0))
    if chain.output_count == 1 and not tensor.is_score_pair:
        raise ValueError("it has only one score to choose from")
    return SymbolicPrediction(tensor)


def _get_output_transfer(x: Any) -> Transfer | None:
    return require_tensor(x).chain.flush_pending_transform().output_transfer


def _apply_binarizer(attributes: NodeAttributes, x: Any) -> SymbolicPrediction:
    if _get_output_transfer(x) != "logistic" or attributes.get("threshold") != 0.5:
        raise ValueError("it is supported only after a sigmoid, with a threshold of 0.5")
    return SymbolicPrediction(x, is_multilabel=True)


def _apply_label_lookup(_: NodeAttributes, labels: Any, prediction: Any) -> SymbolicPrediction:
    if not isinstance(prediction, SymbolicPrediction) or not isinstance(labels, np.ndarray):
        raise ValueError("it is supported only as the label lookup after ArgMax")
    if prediction.labels:
        raise ValueError("its indices are already labels")
    return replace(prediction, labels=tuple(labels.ravel().tolist()))


def _apply_scaler(attributes: NodeAttributes, x: Any) -> SymbolicTensor:
    centred = replace(require_tensor(x), integer_type=None).append_affine(
        shift=-np.array(attributes.get("offset", 0.0))
    )
    return centred.append_affine(attributes.get("scale", 1.0))


def _compute_linear_scores(
    attributes: NodeAttributes, x: Any, single_row_transforms: tuple[bytes, ...]
) -> SymbolicTensor:
    """On a single row of coefficients, onnxruntime applies only `single_row_transforms`."""
    weights = np.reshape(attributes["coefficients"], (-1, require_tensor(x).chain.output_count))
    scores = _append_dense(
        replace(x, integer_type=None), weights, attributes.get("intercepts", 0.0)
    )
    post_transform = attributes.get("post_transform", b"NONE")
    if post_transform not in _POST_TRANSFORMS:
        raise ValueError(f"its post_transform, {post_transform.decode()}, is not supported")
    if len(weights) == 1 and post_transform not in single_row_transforms:
        raise ValueError(
            f"its post_transform, {post_transform.decode()}, is ambiguous for one score"
        )
    return _apply_transfer(_POST_TRANSFORMS[post_transform], attributes, scores)


def _apply_linear_classifier(
    attributes: NodeAttributes, x: Any
) -> tuple[SymbolicPrediction, SymbolicTensor]:
    scores = _compute_linear_scores(attributes, x, (b"NONE", b"LOGISTIC"))
    scores = replace(scores, is_score_pair=scores.chain.output_count == 1)
    labels = attributes.get("classlabels_ints") or [
        label.decode() for label in attributes["classlabels_strings"]
    ]
    return SymbolicPrediction(scores, tuple(labels)), scores


def _apply_normalizer(attributes: NodeAttributes, x: Any) -> SymbolicTensor:
    if attributes.get("norm") != b"L1" or _get_output_transfer(x) != "softmax":
        raise ValueError("it is supported only as an L1 norm after softmax, where it is a no-op")
    return require_tensor(x)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Gemm": _apply_gemm,
    "MatMul": _apply_mat_mul,
    "Add": _apply_add,
    "Sub": _apply_sub,
    "Mul": _apply_mul,
    "Div": _apply_div,
    "Neg": lambda _, x: require_tensor(x).append_affine(-1.0),
    "BatchNormalization": _apply_batch_norm,
    "Relu": partial(_apply_transfer, "relu"),
    "LeakyRelu": _apply_leaky_relu,
    "PRelu": _apply_leaky_relu,
    "Sign": _apply_sign,
    "Sigmoid": partial(_apply_transfer, "logistic"),
    "Tanh": partial(_apply_transfer, "tanh"),
    "Softmax": _apply_softmax,
    "LogSoftmax": _apply_softmax,  # onnx_file accepts it only as the last node
    "Clip": _apply_clip,
    "HardSigmoid": _apply_hard_sigmoid,
    "Identity": lambda _, x: x,
    "Dropout": _apply_dropout,
    "Cast": _apply_cast,
    "Flatten": _apply_flatten,
    "Reshape": _apply_reshape,
    "Squeeze": partial(_apply_axes_function, np.squeeze),
    "Unsqueeze": partial(_apply_axes_function, np.expand_dims),
    "Shape": _apply_shape,
    "Concat": _apply_concat,
    "ArgMax": _apply_arg_max,
    # The ai.onnx.ml operators that skl2onnx emits
    "Scaler": _apply_scaler,
    "LinearRegressor": partial(_compute_linear_scores, single_row_transforms=(b"NONE",)),
    "LinearClassifier": _apply_linear_classifier,
    "Normalizer": _apply_normalizer,
    "Binarizer": _apply_binarizer,
    "ArrayFeatureExtractor": _apply_label_lookup,
    "ZipMap": lambda _, x: x,
}
