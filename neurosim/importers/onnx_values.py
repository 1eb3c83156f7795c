"""The values that flow through an ONNX graph when it is executed symbolically."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neurosim.common.array_fields import FloatArray
from neurosim.importers.chain import LayerChain
from neurosim.network.layer import Transfer
from neurosim.preprocessing.target_encoding import Label

type NodeAttributes = dict[str, Any]

BRANCH_MESSAGE = "it joins two branches, and only a sequential chain of layers can be imported"


class ShapeMismatchError(ValueError):
    """A node is invalid for the batch size with which the graph is executed."""


@dataclass(frozen=True, eq=False)
class SymbolicTensor:
    """A tensor that `chain` computes from the graph input."""

    chain: LayerChain
    shape: tuple[int, ...]
    integer_type: str | None = None  # the element type, unless it is a float
    is_score_pair: bool = False  # `chain` computes only the positive class's column of two

    def replace_chain(self, chain: LayerChain) -> SymbolicTensor:
        """Returns the output of `chain`, which may change the size of the last axis."""
        return replace(self, chain=chain, shape=(*self.shape[:-1], chain.output_count))

    def append_transfer(self, transfer: Transfer) -> SymbolicTensor:
        return replace(self, chain=self.chain.append_transfer(transfer))

    def append_affine(self, gain: Any = 1.0, shift: Any = 0.0) -> SymbolicTensor:
        gain, shift = self.broadcast_to_columns(gain), self.broadcast_to_columns(shift)
        return replace(self, chain=self.chain.append_affine(gain, shift))

    def broadcast_to_columns(self, constant: Any) -> FloatArray:
        """Returns one value per column, following ONNX's broadcasting rules."""
        rows = np.broadcast_to(constant, self.shape).reshape(-1, self.chain.output_count)
        if not np.isfinite(rows).all():
            raise ValueError("it produces values that are not finite")
        if (rows != rows[0]).any():
            raise ValueError("its constant varies along the batch axis")
        return np.array(rows[0], float)

    def get_chain_for_axis(self, axis: int) -> LayerChain:
        """Returns `chain`, after checking that `axis` spans all of its outputs."""
        output_count = self.chain.output_count
        if self.shape[axis] != output_count or math.prod(self.shape[axis:]) != output_count:
            raise ValueError(f"it operates along axis {axis} of {self.shape}, not on entire rows")
        return self.chain


@dataclass(frozen=True, eq=False)
class SymbolicPrediction:
    """The class label that is predicted from `scores`."""

    scores: SymbolicTensor
    labels: tuple[Label, ...] | None = None
    is_multilabel: bool = False


def require_tensor(value: Any) -> SymbolicTensor:
    if not isinstance(value, SymbolicTensor):
        raise ValueError("its first operand is not an activation tensor")
    if value.is_score_pair:
        raise ValueError("only ArgMax and the outputs may read a binary classifier's two scores")
    return value


def require_constant(value: Any) -> FloatArray:
    if isinstance(value, SymbolicTensor | SymbolicPrediction):
        raise ValueError(BRANCH_MESSAGE)
    return np.asarray(value, float)
