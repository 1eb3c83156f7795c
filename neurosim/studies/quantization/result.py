"""The result of `quantize`, and the size of a model's parameters."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neurosim.common.rendering import Renderable
from neurosim.inference.evaluation import Score
from neurosim.model.model import Model
from neurosim.network.plan import flatten_weights, plan_ticks
from neurosim.training.setup import TrainingSetup


@dataclass(frozen=True)
class LayerSize:
    """The storage of one layer's parameters. A weight of 0 is stored like any other.

    Attributes:
        name: The layer's name.
        weight_count: The number of incoming weights.
        zero_count: How many of them are 0, by pruning or by rounding.
        weight_bits: The bits per weight.
        bias_count: The number of biases, or 0 if all are 0.
        bias_bits: The bits per bias.
    """

    name: str
    weight_count: int
    zero_count: int
    weight_bits: int
    bias_count: int
    bias_bits: int

    @property
    def size_bits(self) -> int:
        return self.weight_count * self.weight_bits + self.bias_count * self.bias_bits


@dataclass(frozen=True, eq=False)
class QuantizeResult(Renderable):
    """The result of `neurosim.quantize`.

    Attributes:
        setup: The original model with the fine-tuning options, and the training and test rows.
        model: The quantized model, on `fixed`. It has no registers and no training state.
        train: Its score on the training rows.
        test: Its score on the test rows, or None if there are none.
        original_train: The score of the original model, on its own backend.
        original_test: The same on the test rows.
        epochs: The epochs of fine-tuning in `model`. 0 if they did not lower the training loss.
        seconds: The time taken.
    """

    setup: TrainingSetup
    model: Model
    train: Score
    test: Score | None
    original_train: Score
    original_test: Score | None
    epochs: int
    seconds: float

    @cached_property
    def layers(self) -> list[LayerSize]:
        """The size of each layer, in evaluation order."""
        sizes, backend = [], self.model.backend
        for layer in plan_ticks(self.model.network).layers:
            weights = flatten_weights(layer.incoming)
            weight_format = backend.encoding("weight", layer.name).format
            is_binary = (np.abs(weights) == weight_format.step).all()
            sizes.append(
                LayerSize(
                    name=layer.name,
                    weight_count=weights.size,
                    zero_count=int((weights == 0).sum()),
                    weight_bits=1 if is_binary else weight_format.width,
                    bias_count=layer.spec.size if layer.spec.biases.any() else 0,
                    bias_bits=backend.encoding("bias", layer.name).format.width,
                )
            )
        return sizes

    @property
    def size_bits(self) -> int:
        """The bits of all weights and biases."""
        return sum(layer.size_bits for layer in self.layers)

    def to_json(self) -> dict[str, Any]:
        """Returns the object that `quantize --json` prints."""
        return {
            "backend": str(self.model.backend),
            "train": self.train.to_json(),
            "test": self.test and self.test.to_json(),
            "original": {
                "backend": str(self.setup.initial_model.backend),
                "train": self.original_train.to_json(),
                "test": self.original_test and self.original_test.to_json(),
            },
            "size_bits": self.size_bits,
            "layers": [asdict(layer) for layer in self.layers],
            "rate": self.model.options.rate,
            "epochs": self.epochs,
            "seconds": self.seconds,
        }
