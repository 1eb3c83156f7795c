"""One network run on one or more backends in lockstep, and compared block by block."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurosim.common.array_fields import FloatArray
from neurosim.common.progress import ProgressCallback
from neurosim.simulation.output_files import BlockWriter
from neurosim.simulation.result import BackendDifference, Simulation
from neurosim.simulation.simulator import Simulator, TickBlock, TickRecorder


class LockstepRun:
    """Records the next `tick_count` ticks of each simulator. The first one is the reference."""

    def __init__(
        self,
        simulators: Sequence[Simulator],
        tick_count: int,
        retained_tick_count: int,
        tolerance: float,
    ) -> None:
        self._simulators = simulators
        self._recorders = [
            TickRecorder(simulator, tick_count, retained_tick_count) for simulator in simulators
        ]
        self._comparators = [
            BackendComparator(simulators[0], other, tolerance) for other in simulators[1:]
        ]
        self.ticks = self._recorders[0].ticks

    def run_blocks(
        self, rows: FloatArray, writers: Sequence[BlockWriter], progress: ProgressCallback | None
    ) -> None:
        """Runs every tick on the input `rows`, and passes the reference's blocks to `writers`."""
        reference, tick_count = self._simulators[0], len(self.ticks)
        streams = [simulator.iter_blocks(rows, tick_count) for simulator in self._simulators]
        first_tick = reference.tick
        for blocks in zip(*streams, strict=True):
            for recorder, block in zip(self._recorders, blocks, strict=True):
                recorder.record_block(block)
            for write_block in writers:
                write_block(first_tick, blocks[0])
            for comparator, block in zip(self._comparators, blocks[1:], strict=True):
                comparator.compare_block(first_tick, blocks[0], block)
            first_tick = reference.tick
            if progress:
                progress("simulating", first_tick - self.ticks.start, tick_count)

    def build_result(self, *, raw: bool) -> Simulation:
        """Returns the reference's result, with the other backends' results in `others`."""
        reference, *others = (
            replace(recorder.build_result(), raw=raw) for recorder in self._recorders
        )
        compared = (
            replace(
                other,
                difference=comparator.difference,
                largest_difference=comparator.largest_difference,
            )
            for other, comparator in zip(others, self._comparators, strict=True)
        )
        return replace(reference, others=tuple(compared))


class BackendComparator:
    """Finds the first and the largest difference between the signals of two simulators."""

    def __init__(self, reference: Simulator, other: Simulator, tolerance: float) -> None:
        self._channel_pairs = list(zip(reference.channels, other.channels, strict=True))
        self._layer_ranks = {layer.name: rank for rank, layer in enumerate(reference.plan.layers)}
        self._tolerance = tolerance
        self.difference: BackendDifference | None = None
        self.largest_difference = 0.0

    def compare_block(
        self, first_tick: int, reference_block: TickBlock, other_block: TickBlock
    ) -> None:
        """Within a tick, differences rank in evaluation order, so a cause precedes its effects."""
        candidates = []
        for (channel, other_channel), reference_rows, other_rows in zip(
            self._channel_pairs, reference_block, other_block, strict=True
        ):
            if channel.display_only:
                continue
            expected = channel.decode_values(reference_rows)
            actual = other_channel.decode_values(other_rows)
            errors = _compute_absolute_errors(expected, actual)
            self.largest_difference = max(self.largest_difference, float(errors.max()))
            if self.difference is None and errors.max() > self._tolerance:
                row, column = divmod(int((errors > self._tolerance).argmax()), errors.shape[1])
                rank = row, self._layer_ranks.get(channel.owner, -1), channel.role != "potential"
                difference = BackendDifference(
                    tick=first_tick + row,
                    signal=channel.signal,
                    neuron=channel.indices[column],
                    first=float(expected[row, column]),
                    value=float(actual[row, column]),
                )
                candidates.append((rank, difference))
        if candidates:
            self.difference = min(candidates, key=lambda candidate: candidate[0])[1]


def _compute_absolute_errors(expected: FloatArray, actual: FloatArray) -> FloatArray:
    """Two NaNs are equal, and a NaN differs infinitely from any number."""
    with np.errstate(invalid="ignore", over="ignore"):
        is_equal = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
        errors = np.where(is_equal, 0, np.abs(expected - actual))
    errors[np.isnan(errors)] = np.inf
    return errors
