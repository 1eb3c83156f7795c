"""Decides when a long run of small batches uses one fused kernel for its batch loop."""

from typing import TYPE_CHECKING

from neurosim.backends.compiler.structs import get_layout
from neurosim.backends.processor import Processor
from neurosim.backends.structs import (
    ExecutionContext,
    InputBuffer,
    RowCursor,
    Signal,
    SignalCounters,
)
from neurosim.runtime.batch_loop import BatchLoop, LossAccumulator, run_batches

if TYPE_CHECKING:
    from neurosim.backends.compiler.fusion import FusedKernel

# The saving per batch and the cost of fusion both grow with the network, so these are constants.
MIN_BATCH_COUNT_TO_LOAD = 2**17
MIN_BATCH_COUNT_TO_COMPILE = 2**23
_MAX_BATCH_COST = 2**15  # multiplications; a larger batch spends little of its time on overhead
_WARM_UP_BATCH_COUNT = 64  # after these, the binary points of sums and the quantized rate are final

_VARIABLE_FIELDS = {
    (struct, name)
    for struct, names in {
        BatchLoop: ("epoch_row_count", "losses", "rates", "batch_count", "stopped"),
        RowCursor: get_layout(RowCursor),
        ExecutionContext: ("step_index", "statistics_weight"),
        InputBuffer: ("has_non_finite", "values_address"),
        LossAccumulator: ("loss",),
        Signal: ("least", "most"),
        SignalCounters: get_layout(SignalCounters),
    }.items()
    for name in names
}


class FusedBatchLoop:
    """Runs `run_batches` as a fused kernel, if the run is long enough to repay its cost.

    Args:
        loop: The state of the run.
        processor: The processor that compiled the run's kernels.
        row_cost: The multiplications for one row.
    """

    def __init__(self, loop: BatchLoop, processor: Processor, row_cost: int) -> None:
        self._loop, self._processor = loop, processor
        self._fused_kernel: FusedKernel | None = None
        is_small = loop.batch_size * row_cost <= _MAX_BATCH_COST
        self._may_load = self._may_compile = is_small  # each is attempted once

    def try_run_batches(self, batch_count: int, expected_batch_count: int) -> bool:
        """Runs up to `batch_count` batches, or returns False if the caller must run them.

        Args:
            batch_count: The limit of this call.
            expected_batch_count: An estimate of the batches that remain in the whole run.
        """
        if self._fused_kernel:
            return self._fused_kernel.try_call(batch_count)
        may_load = self._may_load and expected_batch_count >= MIN_BATCH_COUNT_TO_LOAD
        may_compile = self._may_compile and expected_batch_count >= MIN_BATCH_COUNT_TO_COMPILE
        if not (may_load or may_compile) or batch_count <= _WARM_UP_BATCH_COUNT:
            return False
        from neurosim.backends.compiler.fusion import fuse_kernel  # loads LLVM, which is slow

        kernel = self._processor.compile_kernel(run_batches)
        kernel(self._loop, _WARM_UP_BATCH_COUNT)
        self._may_load, self._may_compile = False, self._may_compile and not may_compile
        self._fused_kernel = fuse_kernel(
            kernel, self._loop, _VARIABLE_FIELDS, may_compile=may_compile
        )
        remaining_count = batch_count - _WARM_UP_BATCH_COUNT
        if not (self._fused_kernel and self._fused_kernel.try_call(remaining_count)):
            kernel(self._loop, remaining_count)
        return True
