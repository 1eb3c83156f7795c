"""The importers' intermediate representation: a sequence of dense layers, built incrementally."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from neurosim.backends.formats import Encoding
from neurosim.common import limits
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.network.layer import Transfer
from neurosim.preprocessing.scaling import Scaling
from neurosim.preprocessing.target_encoding import Label, TaskKind

_TIE_MARGIN = 2**-44  # relative to a neuron's weights: a few hundred float64 rounding errors


@dataclass(frozen=True, eq=False)
class AffineTransform:
    """value * gain + shift, per column."""

    gain: FloatArray
    shift: FloatArray

    @classmethod
    def create_identity(cls, column_count: int) -> Self:
        return cls(np.ones(column_count), np.zeros(column_count))

    @property
    def is_identity(self) -> bool:
        return bool((self.gain == 1).all() and not self.shift.any())

    def to_scaling(self, limit: float | None = None) -> Scaling:
        """Requires nonzero gains. Values that are equal in all columns become scalars."""
        offset = 0.0 - self.shift / self.gain
        return Scaling(
            offset=collapse_if_uniform(offset), gain=collapse_if_uniform(self.gain), limit=limit
        )

    def compose_with(self, other: AffineTransform) -> AffineTransform:
        """Returns the transform that applies `self` first, and then `other`."""
        return AffineTransform(self.gain * other.gain, self.shift * other.gain + other.shift)


@dataclass(frozen=True, eq=False)
class DenseLayer:
    """quantizer(transfer(gain * (matrix @ inputs) + bias)).

    `gain` is kept apart from `matrix`, so that quantized weights survive batch normalization.
    """

    matrix: FloatArray  # (neurons, inputs)
    bias: FloatArray
    gain: FloatArray | float = 1.0
    transfer: Transfer = "linear"
    is_strict: bool = False  # a threshold function fires only above 0
    quantizer: Encoding | None = None
    is_synthetic: bool = False  # not in the source, so the next dense layer may absorb it

    @property
    def weights(self) -> FloatArray:
        return np.asarray(self.matrix * np.reshape(self.gain, (-1, 1)))

    @property
    def is_affine(self) -> bool:
        return self.transfer == "linear" and self.quantizer is None

    def fold_input_transform(self, transform: AffineTransform) -> DenseLayer:
        """Returns one layer that is equivalent to `transform` followed by this layer."""
        bias = self.bias + self.weights @ transform.shift
        if (transform.gain == transform.gain[0]).all():
            return replace(self, gain=self.gain * transform.gain[0], bias=bias)
        return replace(self, matrix=self.matrix * transform.gain, bias=bias)


@dataclass(frozen=True, eq=False)
class LayerChain:
    """Applies `scaler`, `input_quantizer`, `layers` and `pending_transform`, in that order.

    `pending_transform` follows a nonlinearity, and is folded into the next layer appended.
    """

    scaler: AffineTransform
    layers: tuple[DenseLayer, ...]
    pending_transform: AffineTransform
    input_quantizer: Encoding | None = None
    input_limit: float | None = None  # scaled inputs are clipped to this magnitude

    @classmethod
    def create_empty(cls, input_count: int) -> Self:
        identity = AffineTransform.create_identity(input_count)
        return cls(identity, (), identity)

    @property
    def input_count(self) -> int:
        return len(self.scaler.gain)

    @property
    def output_count(self) -> int:
        return len(self.pending_transform.gain)

    @property
    def output_transfer(self) -> Transfer | None:
        return self.layers[-1].transfer if self.layers else None

    @property
    def is_scaler_only(self) -> bool:
        return not self.layers and self.input_quantizer is None

    @property
    def _ends_in_affine_layer(self) -> bool:
        return bool(self.layers) and self.layers[-1].is_affine

    def append_affine(self, gain: Any = 1.0, shift: Any = 0.0) -> LayerChain:
        """Folds the transform into the scaler or an affine last layer, or leaves it pending."""
        transform = AffineTransform(
            gain * np.ones(self.output_count), shift + np.zeros(self.output_count)
        )
        if self.is_scaler_only:
            return replace(self, scaler=self.scaler.compose_with(transform))
        if not self._ends_in_affine_layer:
            return replace(self, pending_transform=self.pending_transform.compose_with(transform))
        layer = self.layers[-1]
        bias = layer.bias * transform.gain + transform.shift
        return self.replace_last_layer(replace(layer, gain=layer.gain * transform.gain, bias=bias))

    def append_dense(self, weights: Any, bias: Any = 0.0) -> LayerChain:
        """Appends a linear layer with (neurons, inputs) `weights`."""
        layer = DenseLayer(np.asarray(weights, float), bias + np.zeros(len(weights)))
        if self._ends_in_affine_layer and (last := self.layers[-1]).is_synthetic:
            merged = DenseLayer(layer.matrix @ last.weights, layer.bias + layer.matrix @ last.bias)
            return self.replace_last_layer(merged)
        layers = (*self.layers, layer.fold_input_transform(self.pending_transform))
        identity = AffineTransform.create_identity(len(weights))
        return replace(self, layers=layers, pending_transform=identity)

    def append_transfer(self, transfer: Transfer, *, is_strict: bool = False) -> LayerChain:
        """Sets `transfer` on an affine last layer, or else on a new layer of identity weights."""
        chain = self
        if not self._ends_in_affine_layer:
            chain = self.append_dense(_create_identity_matrix(self.output_count))
        layer = replace(chain.layers[-1], transfer=transfer, is_strict=is_strict)
        return chain.replace_last_layer(layer)

    def append_two_sided(
        self, transfer: Transfer, negative_gain: Any, *, is_strict: bool = False
    ) -> LayerChain:
        """Appends f(x) - `negative_gain` * f(-x), where f is `transfer`, with two neurons per x."""
        chain = self.append_transfer(transfer, is_strict=is_strict)
        layer, identity = chain.layers[-1], _create_identity_matrix(self.output_count)
        doubled = replace(
            layer,
            matrix=np.vstack([layer.matrix, -layer.matrix]),
            bias=np.hstack([layer.bias, -layer.bias]),
            gain=np.tile(layer.gain * np.ones(self.output_count), 2),
        )
        difference = np.hstack([identity, 0.0 - negative_gain * identity])
        chain = chain.replace_last_layer(doubled).append_dense(difference)
        return chain.replace_last_layer(replace(chain.layers[-1], is_synthetic=True))

    def append_quantizer(self, quantizer: Encoding) -> LayerChain:
        if self.is_scaler_only:
            return replace(self, input_quantizer=quantizer)
        chain = self.flush_pending_transform()
        if not chain.layers or chain.layers[-1].quantizer:
            chain = chain.append_transfer("linear")
        return chain.replace_last_layer(replace(chain.layers[-1], quantizer=quantizer))

    def replace_last_layer(self, layer: DenseLayer) -> LayerChain:
        identity = AffineTransform.create_identity(len(layer.bias))
        return replace(self, layers=(*self.layers[:-1], layer), pending_transform=identity)

    def flush_pending_transform(self) -> LayerChain:
        """Converts a pending transform, if there is one, to a final linear layer."""
        return self if self.pending_transform.is_identity else self.append_transfer("linear")

    def break_ties_downward(self) -> LayerChain:
        """Gives a potential of exactly 0 the negative class, as scikit-learn and ONNX do."""
        layer = self.layers[-1]
        if layer.is_strict:
            return self
        margin = _TIE_MARGIN * np.abs(layer.weights).max(axis=1)
        return self.replace_last_layer(replace(layer, bias=layer.bias - margin))


def collapse_if_uniform(values: FloatArray) -> FloatArray:
    """Returns a scalar array if all `values` are equal."""
    return np.asarray(values[0]) if (values == values[0]).all() else values


def list_layer_names(layer_count: int) -> list[str]:
    """Names the layers as `train` does, so that the same backend strings apply."""
    hidden_names = [f"hidden{number}" for number in range(1, layer_count)]
    return ["hidden", "y"] if layer_count == 2 else [*hidden_names, "y"]


def _create_identity_matrix(size: int) -> FloatArray:
    if size**2 > limits.MAX_DENSE_SYNAPSES:
        raise InputError(f"a function of {size:,} values needs a layer that is too large")
    return np.eye(size)


@dataclass(frozen=True, eq=False)
class ImportedNetwork:
    """A layer chain, with the metadata that its source provides."""

    name: str
    chain: LayerChain
    task_kind: TaskKind | None = None
    labels: tuple[Label, ...] | None = None
    is_multilabel: bool = False  # each output is a separate binary target
    columns: tuple[str, ...] | None = None
    image_shape: tuple[int, int] | None = None
    target_scaler: AffineTransform | None = None
    is_quantized: bool = False  # the source specifies fixed-point arithmetic

    def prepend_target_scaler(self, scaler: AffineTransform) -> ImportedNetwork:
        """Scales the targets by `scaler` before any target scaler that the network already has."""
        combined = scaler.compose_with(self.target_scaler) if self.target_scaler else scaler
        return replace(self, target_scaler=combined)
