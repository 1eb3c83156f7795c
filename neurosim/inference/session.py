"""`InferenceSession`: a compiled network that serves many inference calls, one at a time."""

from collections import UserList
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neurosim.backends.compiler.structs import ArenaSnapshot, StructArena
from neurosim.backends.statistics import SignalStatistics, merge_statistics
from neurosim.backends.structs import InputBuffer, OutputBuffer
from neurosim.common.array_fields import FloatArray
from neurosim.data import Dataset
from neurosim.inference.batch_runner import BatchRunner
from neurosim.inference.data_binding import DataBinding
from neurosim.inference.input_range import RangeCheck, check_range_and_step, compute_input_limits
from neurosim.preprocessing.columns import map_output_columns
from neurosim.preprocessing.matrix_view import MatrixView, create_matrix_view
from neurosim.preprocessing.splitting import RowIndices, RowSelection
from neurosim.runtime.batch_loop import OutputBinding

_FULLY_SAMPLED_BATCH_COUNT = 16


@dataclass(slots=True, eq=False)
class InferenceResult:
    """The output layers' signals, with a row per data row and a column per output neuron."""

    outputs: FloatArray
    potentials: FloatArray
    loss: float  # mean per row, against the data's targets
    statistics: Sequence[SignalStatistics]
    clipped_count: int = 0  # input values outside their format
    far_row_count: int = 0  # rows with an input far outside its training range, if checked


class InferenceBuffers:
    """The arrays that a call reads and writes, which all its threads share.

    Args:
        binding: The model, with its plan and backend.
        data: The rows to select from.
        row_count: The number of selected rows.
        checks_range: Whether to count the rows with an input far outside its training range.
    """

    def __init__(
        self, binding: DataBinding, data: Dataset, row_count: int, checks_range: bool
    ) -> None:
        self.data = data
        self.inputs: dict[str, InputBuffer] = binding.create_input_buffers(data)
        self.targets = binding.create_target_buffers(data)
        shape = row_count, len(binding.model.negative_class_targets)
        self.outputs, self.potentials = np.empty(shape), np.empty(shape)
        self.limits = compute_input_limits(binding.model, data) if checks_range else None

    @property
    def has_non_finite(self) -> bool:
        for buffer in self.inputs.values():  # noqa: SIM110 (a generator takes three times as long)
            if buffer.has_non_finite:
                return True
        return False


class InferenceSession:
    """Runs a model's inference kernel. Every call starts from the same state of all structs.

    Args:
        binding: The model, with its plan and backend.
        capacity: The maximum batch size.
    """

    def __init__(self, binding: DataBinding, capacity: int) -> None:
        self.capacity, self._binding, self._arena = capacity, binding, StructArena()
        with self._arena.collect_structs():
            self.runner = BatchRunner(binding, {}, {}, None, capacity)
            loop, network = self.runner.loop, self.runner.compiled_network
            self.range_check = RangeCheck(
                step=loop.step, rule_state=loop.rule_state, cursor=loop.cursor
            )
        loop.fully_sampled_batch_count = _FULLY_SAMPLED_BATCH_COUNT
        names = network.plan.network.inputs
        self._input_counters = [network.signals[name].counters for name in names]
        self._initial_state = self._arena.take_snapshot()
        self._staging: _Staging | None = None
        self._output_arrays: list[tuple[OutputBuffer, FloatArray]] = []

    def bind_buffers(self, buffers: InferenceBuffers, batch_size: int) -> None:
        """Resets the session, and connects it to `buffers`."""
        self._staging = None
        self._arena.restore_snapshot(self._initial_state)
        loop, check = self.runner.loop, self.range_check
        self.runner.bind_buffers(buffers.inputs, buffers.targets)
        loop.batch_size, loop.step, loop.rule_state = batch_size, check.step, check.rule_state
        self._bind_outputs(buffers)
        if buffers.limits is not None:
            check.inputs = create_matrix_view(buffers.data.inputs)
            check.limits = create_matrix_view(buffers.limits)
            loop.step = self.runner.compiled_network.processor.compile_kernel(check_range_and_step)
            loop.rule_state = check

    def unbind_buffers(self) -> None:
        """Drops every reference to the arrays of the last call."""
        self.runner.bind_buffers({}, {})
        self.runner.loop.output_bindings, self._output_arrays = [], []
        self.range_check.inputs = MatrixView()
        self.runner.queue_rows(np.arange(0), 1)

    def queue_chunk(self, rows: RowIndices, start_row: int) -> None:
        """Queues `rows`, whose results go to the bound buffers from `start_row` on."""
        network, loop = self.runner.compiled_network, self.runner.loop
        for buffer, array in self._output_arrays:
            buffer.values = array[start_row:]
        loop.batch_count, loop.stopped = start_row // loop.batch_size, False
        network.context.step_index = start_row
        self.runner.queue_rows(rows, len(rows))

    def run_staged_batch(self, selection: RowSelection, checks_range: bool) -> InferenceResult:
        """Runs one batch without targets. `DataBinding.has_input_views` must hold.

        Binding an array takes longer than computing a few rows. So the rows are copied to arrays
        that stay bound while the calls are alike, and the results are copied from such arrays.
        """
        data, row_count, staging = selection.data, len(selection.rows), self._staging
        key = data.inputs.dtype, checks_range
        if staging is None or staging.key != key:
            staging = self._staging = self._create_staging(data, checks_range, key)
        self._arena.restore_snapshot(staging.state)
        buffers, loop = staging.buffers, self.runner.loop
        if row_count < self.capacity:
            loop.cursor.length = loop.epoch_row_count = row_count
        data.inputs.take(selection.rows, 0, buffers.data.inputs[:row_count], "wrap")
        self.runner.run_batches(1)
        if buffers.has_non_finite:
            self._staging = None
            data.check_finite_inputs()
        return InferenceResult(
            buffers.outputs[:row_count].copy(),
            buffers.potentials[:row_count].copy(),
            loop.losses.item(),
            DeferredStatistics.from_sessions([self]),
            self.count_clipped_inputs(),
            self.range_check.far_row_count,
        )

    def count_clipped_inputs(self) -> int:
        return sum([counters.overflow_count for counters in self._input_counters])

    def take_snapshot(self) -> ArenaSnapshot:
        return self._arena.take_snapshot()

    def read_statistics(self, snapshot: ArenaSnapshot) -> list[SignalStatistics]:
        """Returns the statistics at the time of `snapshot`, even during another thread's call."""
        return self.runner.compiled_network.get_statistics(
            lambda signal: self._arena.read_struct(signal, snapshot)
        )

    def _bind_outputs(self, buffers: InferenceBuffers) -> None:
        network, bindings = self.runner.compiled_network, []
        self._output_arrays = []
        for name, columns in map_output_columns(network.plan.network).items():
            layer = network.layers[name]
            for signal, array in (
                (layer.output, buffers.outputs),
                (layer.potential, buffers.potentials),
            ):
                buffer = OutputBuffer(stride=array.shape[1])
                bindings.append(OutputBinding(signal=signal, buffer=buffer))
                self._output_arrays.append((buffer, array[:, columns]))
        self.runner.loop.output_bindings = bindings

    def _create_staging(self, data: Dataset, checks_range: bool, key: object) -> _Staging:
        inputs = np.zeros((self.capacity, data.inputs.shape[1]), data.inputs.dtype)
        buffers = InferenceBuffers(
            self._binding, Dataset("staged rows", inputs), self.capacity, checks_range
        )
        self.bind_buffers(buffers, self.capacity)
        self.queue_chunk(np.arange(self.capacity), 0)
        return _Staging(key, buffers, self._arena.take_snapshot())


@dataclass(frozen=True, eq=False)
class _Staging:
    key: object
    buffers: InferenceBuffers
    state: ArenaSnapshot  # with `buffers` bound, and a full batch queued


class DeferredStatistics(UserList[SignalStatistics]):
    """A list of statistics that is computed on first use, since that takes longer than a batch."""

    _snapshots: list[tuple[InferenceSession, ArenaSnapshot]]

    @classmethod
    def from_sessions(cls, sessions: list[InferenceSession]) -> DeferredStatistics:
        """Captures the present counters of `sessions`, each of which ran a part of the rows."""
        statistics = cls.__new__(cls)
        statistics._snapshots = [(session, session.take_snapshot()) for session in sessions]
        return statistics

    @cached_property
    def data(self) -> list[SignalStatistics]:  # type: ignore[override]
        return merge_statistics(
            [session.read_statistics(snapshot) for session, snapshot in self._snapshots]
        )

    def __copy__(self) -> Any:
        return list(self.data)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.data,)
