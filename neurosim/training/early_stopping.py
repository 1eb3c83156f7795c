"""Selection of the epoch with the lowest validation loss.

A model's weights and state are those of its best epoch. Its state also holds the last epoch's
arrays under `_LAST_PREFIX`, from which a resumed run continues.
"""

import numpy as np

from neurosim.model.model import Model
from neurosim.training.holdout_monitor import HoldoutMonitor, ProcessorState

_LAST_PREFIX = "early_stopping/last/"
_BEST_EPOCH_KEY = "early_stopping/best_epoch"


class EarlyStopping:
    """Tracks the best epoch of a run that starts from `model`, whose own weights are a candidate.

    Args:
        model: The initial model.
        initial_state: The processor's state with the weights of `model`.
        monitor: The monitor of the validation rows.

    Attributes:
        best_state: The processor's state after `best_epoch`.
        best_epoch: The earliest epoch with the lowest validation loss.
        resume_state: The state after the last epoch of the run that saved `model`, if any.
        has_stalled: Whether `stall_epochs` epochs have passed without a lower loss.
    """

    def __init__(
        self, model: Model, initial_state: ProcessorState, monitor: HoldoutMonitor
    ) -> None:
        self.best_state, self.has_stalled = initial_state, False
        self.best_epoch = int(
            model.state.get(_BEST_EPOCH_KEY, np.array([model.progress.epochs]))[0]
        )
        self.resume_state = {
            key.removeprefix(_LAST_PREFIX): array
            for key, array in model.state.items()
            if key.startswith(_LAST_PREFIX)
        }
        # Recomputed and not saved, because a resumed run may have other validation rows.
        self._best_loss = _round_loss(monitor.compute_loss(initial_state))
        self._stall_epochs = model.options.stall_epochs or np.inf
        self._stop_epoch = self.best_epoch + self._stall_epochs
        if self._stop_epoch <= model.progress.epochs:  # resumed after it had stalled
            self._stop_epoch = model.progress.epochs + self._stall_epochs

    def record_epoch(self, epoch: int, loss: float, state: ProcessorState) -> None:
        """Keeps `state` if the validation `loss` after `epoch` is the lowest so far."""
        if (rounded_loss := _round_loss(loss)) < self._best_loss:
            self.best_state, self.best_epoch, self._best_loss = state, epoch, rounded_loss
            self._stop_epoch = epoch + self._stall_epochs
        self.has_stalled = epoch >= self._stop_epoch

    def build_model_state(self, last_state: ProcessorState) -> ProcessorState:
        """Returns the state to save: the best epoch's, and `last_state` for resuming."""
        return {
            **self.best_state,
            **{_LAST_PREFIX + key: array for key, array in last_state.items()},
            _BEST_EPOCH_KEY: np.array([self.best_epoch]),
        }


def _round_loss(loss: float) -> float:
    """Rounds to 24 significant bits, since the last bits of `log` differ between C libraries."""
    significand, exponent = np.frexp(loss)
    return float(np.ldexp(np.float32(significand), exponent, dtype=np.float64))
