"""A model's compiled network, connected to data buffers and to the compiled batch loop."""

from collections.abc import Mapping

import numpy as np

from neurosim.backends.compiler.linking import Kernel
from neurosim.backends.compiler.structs import Struct
from neurosim.backends.structs import InputBuffer, RowCursor
from neurosim.backends.threads import get_thread_count, run_worker_threads
from neurosim.common.array_fields import FloatArray
from neurosim.inference.data_binding import DataBinding
from neurosim.network.plan import PlannedLayer
from neurosim.preprocessing.splitting import RowIndices
from neurosim.runtime.batch_loop import (
    BINARY_CROSS_ENTROPY,
    CATEGORICAL_CROSS_ENTROPY,
    SQUARED_ERROR,
    BatchLoop,
    InputBinding,
    LossAccumulator,
    run_batches,
)
from neurosim.runtime.compiled_network import CompiledNetwork, TrainingRequirements

# Costs are in multiplications.
_COST_PER_CALL = 2 * 10**8  # bounds a kernel call, since Python handles Ctrl-C only between calls
_MIN_PARALLEL_BATCH_COST = 2**24  # a smaller batch does not justify worker threads
_ROW_OVERHEAD_COST = 2000  # the cost of one row in the smallest network


class BatchRunner:
    """Runs a step kernel over queued rows, one batch at a time.

    Args:
        binding: The model, with its plan and backend.
        inputs: The data buffer of each network input.
        targets: The target buffer of each output layer. If it is empty, no loss is accumulated.
        step: The kernel to run on each batch. None selects the rule's inference kernel.
        batch_size: The number of rows per step.
        requirements: The rule's requirements for training, or None for inference.
    """

    def __init__(
        self,
        binding: DataBinding,
        inputs: Mapping[str, InputBuffer],
        targets: Mapping[str, InputBuffer],
        step: Kernel | None,
        batch_size: int,
        requirements: TrainingRequirements | None = None,
    ) -> None:
        self.model = model = binding.model
        self.compiled_network = network = CompiledNetwork(
            binding.plan, binding.backend, batch_size, model.options.seed, requirements
        )
        step, inference_state = model.rule.answer(network) if step is None else (step, Struct())
        self.loop = BatchLoop(
            context=network.context,
            net=network.net,
            step=network.processor.compile_kernel(step),
            rule_state=model.rule.prepare(network) if requirements else inference_state,
            cursor=RowCursor(),
            output_bindings=[],
            batch_size=batch_size,
            stop_loss=-1.0,
        )
        self.bind_buffers(inputs, targets)
        self._run_batches = network.processor.compile_kernel(run_batches)
        self.row_cost = estimate_row_cost(binding)
        batch_cost = batch_size * self.row_cost
        is_parallel = requirements and batch_cost >= _MIN_PARALLEL_BATCH_COST
        self._worker_count = get_thread_count() - 1 if is_parallel else 0
        call_cost = _COST_PER_CALL * (16 if self._worker_count else 1)  # amortizes thread wake-up
        self.batches_per_call = max(call_cost // (batch_cost * model.rule.pass_count), 1)

    @property
    def has_pending_rows(self) -> bool:
        return self.loop.cursor.position < self.loop.cursor.length and not self.loop.stopped

    def bind_buffers(
        self, inputs: Mapping[str, InputBuffer], targets: Mapping[str, InputBuffer]
    ) -> None:
        """Replaces the buffers of the inputs and the targets, and the loss accumulators."""
        network = self.compiled_network
        signals = [(network.signals[name], buffer) for name, buffer in inputs.items()]
        signals += [(network.layers[name].target, buffer) for name, buffer in targets.items()]
        self.loop.input_bindings = [
            InputBinding(signal=signal, buffer=buffer) for signal, buffer in signals
        ]
        self.loop.loss_accumulators = [
            self._create_loss_accumulator(layer) for layer in network.plan.outputs if targets
        ]

    def set_row_weights(self, row_weights: FloatArray | None) -> None:
        """Weights each data row in the loss. In training, the optimizer must list the weights."""
        self.loop.has_row_weights = row_weights is not None
        if row_weights is not None:
            self.loop.row_weights = row_weights

    def queue_rows(self, rows: RowIndices, epoch_row_count: int, first_epoch: int = 0) -> None:
        """Queues `rows`: one or more epochs of `epoch_row_count` row indices each.

        `first_epoch` is their position in the learning rate schedule.
        """
        cursor = self.loop.cursor
        cursor.row_indices = np.ascontiguousarray(rows, np.int64)
        cursor.length, cursor.position = rows.size, 0
        self.loop.epoch_row_count = epoch_row_count
        self.loop.losses = np.zeros(rows.size // epoch_row_count)
        requirements = self.compiled_network.requirements
        if requirements and requirements.schedule.kind != "constant":
            epochs = range(first_epoch, first_epoch + len(self.loop.losses) + 1)
            self.loop.rates = requirements.rate * requirements.schedule.compute_factors(epochs)
            self.loop.net.rate.value, self.loop.has_rate_schedule = self.loop.rates[0], True

    def run_batches(self, batch_count: int | None = None) -> None:
        """Runs up to `batch_count` queued batches (default: `batches_per_call`) in one call."""
        batch_count = batch_count or self.batches_per_call
        if not self._worker_count:
            self._run_batches(self.loop, batch_count)
            return
        with run_worker_threads(self.compiled_network.processor, self._worker_count):
            self._run_batches(self.loop, batch_count)

    def _create_loss_accumulator(self, layer: PlannedLayer) -> LossAccumulator:
        network = self.compiled_network
        state = network.layers[layer.name]
        if self.model.options.loss == "squared":
            loss_kind = SQUARED_ERROR
        elif layer.spec.transfer == "softmax":
            loss_kind = CATEGORICAL_CROSS_ENTROPY
        else:
            loss_kind = BINARY_CROSS_ENTROPY
        return LossAccumulator(
            context=network.context,
            actual=state.potential if self.model.rule.loss_uses_potential else state.output,
            target=state.target,
            kind=loss_kind,
            min_probability=(
                min(state.output.format.step, 1) / 2
                if network.backend.is_integer
                else np.finfo(state.output.values.dtype).eps
            ),
        )


def estimate_row_cost(binding: DataBinding) -> int:
    """Returns the multiplications in a forward pass over one row, plus a fixed overhead."""
    get_size = binding.plan.network.get_size
    return _ROW_OVERHEAD_COST + sum(
        get_size(connection.source) * get_size(connection.target)
        for connection in binding.plan.iter_connections()
    )
