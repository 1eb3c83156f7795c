"""Combines a graph's scores and class labels into one chain that reproduces both."""

from itertools import zip_longest
from typing import Any

import numpy as np

from neurosim.importers.chain import LayerChain
from neurosim.importers.onnx_values import SymbolicPrediction, SymbolicTensor

_ORDER_PRESERVING_TRANSFERS = ("linear", "logistic", "tanh", "softmax")


def select_output(
    outputs: list[Any], is_quantized: bool
) -> tuple[LayerChain, SymbolicPrediction | None]:
    """Returns the chain of the graph's one numeric output, and its class prediction, if any."""
    predictions = [output for output in outputs if isinstance(output, SymbolicPrediction)]
    tensors = [output for output in outputs if isinstance(output, SymbolicTensor)]
    prediction = predictions[0] if predictions else None
    if prediction and (prediction.is_multilabel or not tensors):
        tensors = [prediction.scores]
    if len(tensors) != 1:
        raise ValueError(f"it has {len(tensors)} numeric outputs; export it with one")
    if not tensors[0].chain.layers:
        raise ValueError("it has no dense layer")
    chain = tensors[0].chain.flush_pending_transform()
    if prediction is None:
        return chain, None
    if not all(_has_same_order(chain, other.scores.chain) for other in predictions):
        raise ValueError("its ArgMax does not read the scores that it outputs; export one of them")
    if not _preserves_order(chain):
        # A model's class is that of the highest potential, which differs where the outputs tie.
        chain = chain.append_transfer("linear")
    if (prediction.is_multilabel or chain.output_count == 1) and not is_quantized:
        chain = chain.break_ties_downward()
    return chain, prediction


def _preserves_order(chain: LayerChain) -> bool:
    return chain.output_transfer in _ORDER_PRESERVING_TRANSFERS and not chain.layers[-1].quantizer


def _has_same_order(first: LayerChain, second: LayerChain) -> bool:
    """Returns whether the chains differ at most in final functions that preserve the order."""
    first_key, second_key = _list_ranking_parameters(first), _list_ranking_parameters(second)
    return all(np.array_equal(*pair) for pair in zip_longest(first_key, second_key))


def _list_ranking_parameters(chain: LayerChain) -> list[Any]:
    """Lists what determines the order of the outputs of `chain`."""
    chain = chain.flush_pending_transform()
    parameters: list[Any] = [chain.scaler.gain, chain.scaler.shift, str(chain.input_quantizer)]
    is_final = True
    for layer in reversed(chain.layers):
        if is_final and layer.transfer in _ORDER_PRESERVING_TRANSFERS and not layer.quantizer:
            is_final = not layer.bias.any() and _is_identity(layer.weights)
            parameters += [] if is_final else [layer.weights, layer.bias, "linear None"]
        else:
            is_final = False
            parameters += [layer.weights, layer.bias, f"{layer.transfer} {layer.quantizer}"]
    return parameters


def _is_identity(matrix: Any) -> bool:
    is_square = matrix.shape[0] == matrix.shape[1]
    return is_square and np.count_nonzero(matrix) == len(matrix) and all(matrix.diagonal() == 1)
