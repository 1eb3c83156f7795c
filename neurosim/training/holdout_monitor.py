"""The loss on held-out rows during training: the validation or test curve."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.processor import get_unpadded_values
from neurosim.common.array_fields import FloatArray
from neurosim.inference.batch_runner import BatchRunner
from neurosim.inference.data_binding import DataBinding
from neurosim.model.model import Model
from neurosim.preprocessing.splitting import RowSelection
from neurosim.training.optimization import compute_row_weights

type ProcessorState = Mapping[str, NDArray[Any]]  # the result of `Processor.get_state`
type CurveName = Literal["validation", "test"]


@dataclass(frozen=True, eq=False)
class LossCurve:
    """The mean loss on held-out rows, measured after some of the epochs.

    Attributes:
        name: Which rows were measured.
        epochs: The number of epochs that the model had completed at each measurement.
        losses: The loss at each measurement.
    """

    name: CurveName
    epochs: NDArray[np.int64]
    losses: FloatArray

    def to_json(self) -> dict[str, Any]:
        """Returns the attributes as JSON values."""
        return {"name": self.name, "epochs": self.epochs.tolist(), "losses": self.losses.tolist()}


class HoldoutMonitor:
    """Measures the loss of `selection` in its own compiled network.

    The training network's signals, counters and random streams are therefore unaffected.
    """

    def __init__(self, model: Model, name: CurveName, selection: RowSelection) -> None:
        binding = DataBinding(model)
        self._name = name
        self._runner = BatchRunner(
            binding,
            binding.create_input_buffers(selection.data),
            binding.create_target_buffers(selection.data),
            None,
            min(model.rule.inference_batch_size, len(selection)),
        )
        self._runner.queue_rows(selection.rows, len(selection))
        self._runner.set_row_weights(compute_row_weights(model, selection))
        for entry in self._runner.compiled_network.processor.entries.values():
            if entry.role in ("weight", "bias"):  # on float, only trainable weights have state
                entry.state.setdefault("weights", get_unpadded_values(entry.signal))
        self._losses: dict[int, float] = {}

    @property
    def curve(self) -> LossCurve:
        epochs, losses = list(self._losses), list(self._losses.values())
        return LossCurve(self._name, np.array(epochs, np.int64), np.array(losses))

    def compute_loss(self, state: ProcessorState) -> float:
        """Returns the mean loss per row, with the weights in `state`."""
        runner = self._runner
        runner.compiled_network.processor.restore_state(state)
        runner.compiled_network.context.step_index = 0
        runner.loop.cursor.position, runner.loop.stopped = 0, False
        while runner.has_pending_rows:
            runner.run_batches()
        return float(runner.loop.losses[0])

    def record_loss(self, epoch: int, state: ProcessorState) -> float:
        """Adds the loss with the weights in `state` to the curve at `epoch`, and returns it."""
        self._losses[epoch] = self.compute_loss(state)
        return self._losses[epoch]
