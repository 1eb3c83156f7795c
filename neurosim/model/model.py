"""A trained network with the metadata and state needed to run it or resume its training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from neurosim.backends.spec import Backend
from neurosim.model.options import TrainOptions
from neurosim.network.graph import Network
from neurosim.preprocessing.input_encoding import InputEncoding
from neurosim.preprocessing.row_summary import RowSummary
from neurosim.preprocessing.scaling import Scaling
from neurosim.preprocessing.target_encoding import Task
from neurosim.rules import Rule


class DataEncoder(BaseModel):
    """The mapping from the user's data rows to the network's inputs and targets."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    task: Task
    inputs: Scaling = Scaling()
    targets: Scaling = Scaling()  # regression only
    columns: tuple[str, ...] | None = None
    target_columns: tuple[str, ...] | None = None
    target_positions: tuple[int, ...] | None = None
    image_shape: tuple[int, int] | None = None
    input_encoding: InputEncoding | None = None  # None unless the training data was a table

    @model_validator(mode="after")
    def _check_input_encoding(self) -> Self:
        if self.input_encoding and self.input_encoding.input_names != self.columns:
            raise ValueError("has an input_encoding that does not match its columns")
        return self

    def describe_inputs(self) -> list[str]:
        """Returns a line for each decision about the training table's rows and columns."""
        return self.input_encoding.describe_decisions() if self.input_encoding else []

    def describe_encoding(self) -> list[str]:
        """Returns instructions for turning a table row into the inputs of exported code."""
        return [*self.input_encoding.describe_interface()] if self.input_encoding else []


class TrainingProgress(BaseModel):
    """The epochs and rows trained so far. With the seed, they determine the RNG state."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    epochs: int = Field(0, ge=0, lt=2**32)
    rows: int = Field(0, ge=0, lt=2**62)
    epochs_left: int = Field(0, ge=0, lt=2**32)  # in a checkpoint: of the run that wrote it


@dataclass(frozen=True, eq=False)
class Model:
    """A trained network, as returned by `train`, `import_model` and `load_model`.

    Attributes:
        network: The topology, with weights and biases as real values. With a `weight_read` format,
            the weights are those that the multipliers read, and `state` has the registers.
        backend: The arithmetic that the model was trained in, and runs in by default.
        options: The training options, with defaults resolved.
        rule: The learning rule, with its own options.
        encoder: The task, class labels, scaling and column names.
        progress: The number of epochs and rows trained so far.
        state: The backend's arrays by name: raw weights, velocities, device and rule state.
        trained_rows: Digests and input ranges of the rows trained so far. None for an imported
            model, and for one of format version 1.
        quantized_signals: The inputs and layers whose format is a quantizer that the network was
            trained with. Those formats are part of its function, so every backend keeps them.
    """

    network: Network
    backend: Backend
    options: TrainOptions
    rule: Rule
    encoder: DataEncoder
    progress: TrainingProgress = field(default_factory=TrainingProgress)
    state: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    trained_rows: RowSummary | None = None
    quantized_signals: tuple[str, ...] = ()

    @property
    def outputs_logits(self) -> bool:
        """Whether this is an imported classifier that omits its final softmax or sigmoid."""
        transfers = {self.network.layers[name].transfer for name in self.network.output_layers}
        return self.options.output_transfer in ("softmax", "logistic") and transfers == {"linear"}

    @cached_property
    def reads_arrays_verbatim(self) -> bool:
        """Whether the columns of a finite numeric array are the inputs, with nothing to impute."""
        encoding = self.encoder.input_encoding
        return encoding is None or (
            encoding.preserves_columns
            and not any(column.missing_count for column in encoding.columns)
        )

    @cached_property
    def negative_class_targets(self) -> list[int]:
        """Each output neuron's target for the negative class: 0 or -1. The positive target is 1."""
        targets = []
        for name in self.network.output_layers:
            layer = self.network.layers[name]
            is_bipolar = layer.transfer in ("sign", "bipolar", "tanh")
            targets += [-1 if self.rule.loss_uses_potential or is_bipolar else 0] * layer.size
        return targets
