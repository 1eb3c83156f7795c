"""The result of a training run."""

import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from neurosim.backends.formats import quantize_mantissa
from neurosim.backends.statistics import count_devices, count_overflows
from neurosim.common.rendering import Renderable
from neurosim.inference.evaluation import Evaluation, Score
from neurosim.training.diagnostics.findings import diagnose_run
from neurosim.training.diagnostics.records import Finding, RunRecord
from neurosim.training.holdout_monitor import LossCurve


@dataclass(frozen=True, eq=False)
class TrainResult(RunRecord, Renderable):
    """The result of `neurosim.train`.

    Attributes:
        setup: The initial model, and the training and test rows.
        model: The trained model.
        on_train: The evaluation of `model` on the training rows. `train` is its score.
        on_test: The same on the test rows, or None if there are none. `test` is its score.
        losses: The mean loss of each epoch, accumulated while the weights were changing.
        holdout_curve: The loss on the validation rows, or else on the test rows, during training.
        best_epoch: With validation rows, the epoch whose weights `model` has.
        statistics: Range, overflow and rounding counters per signal, excluding evaluation.
        seconds: The training time, excluding evaluation.
        warnings: Problems with the backend's formats, detected before training.
        saturated_count: The number of user-specified weights and targets that a study clamped.
        float_reference: The same run on `float`, if a study has computed it.
        trace: The signals and weights of the first steps, if requested.
    """

    on_test: Evaluation | None
    seconds: float
    holdout_curve: LossCurve | None = None
    best_epoch: int | None = None
    warnings: tuple[str, ...] = ()
    saturated_count: int = 0
    float_reference: TrainResult | None = None
    trace: list[dict[str, Any]] = field(default_factory=list)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Diagnosed causes of poor learning. Computed lazily, as that can need a run on `float`."""
        return tuple(diagnose_run(self, self.float_reference))

    @property
    def test(self) -> Score | None:
        """The score on the test rows, or None if there are none."""
        return self.on_test.score if self.on_test else None

    @property
    def overflows(self) -> int:
        """The number of overflows during training, excluding harmless ones."""
        return count_overflows(self.statistics)

    @property
    def lost_update_share(self) -> float:
        """The fraction of the total update magnitude that changed no weight or bias."""
        signals = [
            (signal, signal.encoding.format.step)
            for signal in self.update_statistics
            if signal.encoding
        ]
        total = sum(signal.size * lsb for signal, lsb in signals)
        return sum(signal.lost_size * lsb for signal, lsb in signals) / total if total else 0.0

    @property
    def rate_used(self) -> float:
        """The effective learning rate: integer backends quantize rate / batch size."""
        rate, backend = self.model.options.rate or 0.0, self.model.backend
        batch_size = self.setup.batch_size
        mantissa, fraction_bits = quantize_mantissa(rate / batch_size, backend.rate_bits)
        return math.ldexp(mantissa, -fraction_bits) * batch_size if backend.is_integer else rate

    def to_json(self) -> dict[str, Any]:
        """Returns the object that `train --json` prints."""
        model, matrix = self.model, (self.on_test or self.on_train).confusion_matrix
        return {
            "backend": str(model.backend),
            "rule": model.options.rule,
            "task": model.encoder.task.kind,
            "scaling": str(model.encoder.inputs),
            "rate": model.options.rate,
            "rate_used": self.rate_used,
            "batch": self.setup.batch_size,
            "epochs": model.progress.epochs,
            "train": self.train.to_json(),
            "test": self.test and self.test.to_json(),
            "confusion_matrix": None if matrix is None else matrix.tolist(),
            "table": model.encoder.describe_inputs(),
            "seconds": self.seconds,
            "overflows": self.overflows,
            "harmless_overflows": count_overflows(self.statistics, harmless=True),
            "lost_updates": round(sum(signal.lost for signal in self.update_statistics)),
            "lost_update_share": self.lost_update_share,
            "devices": (devices := count_devices(self.statistics)) and devices.to_json(),
            "saturated": self.saturated_count,
            "warnings": list(self.warnings),
            "findings": [asdict(finding) for finding in self.findings],
            "signals": [signal.to_json() for signal in self.statistics],
            "losses": self.losses.tolist(),
            "holdout_curve": self.holdout_curve and self.holdout_curve.to_json(),
            "best_epoch": self.best_epoch,
            **({"trace": self.trace} if self.trace else {}),
        }
