"""The stateful simulator, which can be stepped, saved and restored."""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends.spec import BackendLike
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.files import PathLike, write_atomically
from neurosim.model.serialization import read_arrays
from neurosim.network.layer import THRESHOLD_TRANSFERS
from neurosim.runtime.device_programming import program_network, reject_training_only_options
from neurosim.runtime.format_validation import validate_formats
from neurosim.simulation.channels import Channel, SignalNames, count_columns, select_channels
from neurosim.simulation.compiled_simulation import CompiledSimulation, StateArrays, plan_simulation
from neurosim.simulation.result import Simulation, count_retained_ticks
from neurosim.simulation.stimulus import (
    SimulationTarget,
    load_simulation_target,
    resolve_tick_count,
)

logger = logging.getLogger("neurosim")

STATE_VERSION = 1
# One array per channel, with one row per tick, in the backend's representation.
type TickBlock = list[NDArray[Any]]

_LAYER_ARRAY_FIELDS = {"bias", "threshold", "initial"}
_MAX_BLOCK_VALUES = 2**17  # keeps a block's inputs and outputs in the CPU cache
_MAX_BLOCK_OPERATIONS = 2 * 10**8  # Python handles Ctrl-C only between blocks


class Simulator:
    """Keeps a network's state between calls, for closed loops and for long, resumable runs.

    The results are bit-identical however a run is divided into calls.

    Args:
        network: A network or a model, or the path of one.
        backend: The arithmetic. Default: the model's backend, or "float".
        probe: Signals to record in addition, such as "y.potential" or "y[0:100]".
        only: Signals to record instead of every layer.
        seed: The seed of stochastic rounding, stochastic layers and device faults. Default: the
            model's, or 0.
        saturate: Whether to clamp weights outside their format's range, instead of raising.

    Raises:
        InputError: The network or an option is invalid.
    """

    def __init__(
        self,
        network: Any,
        *,
        backend: BackendLike | None = None,
        probe: SignalNames = (),
        only: SignalNames | None = None,
        seed: int | None = None,
        saturate: bool = False,
    ) -> None:
        self._target = (
            network if isinstance(network, SimulationTarget) else load_simulation_target(network)
        )
        self.network, self.seed = self._target.network, self._target.resolve_seed(seed)
        self.backend, *other_backends = self._target.resolve_backends(backend)
        if other_backends:
            raise InputError("a Simulator runs one backend; use simulate to compare several")
        self.channels = select_channels(self.network, self.backend, probe, only)
        self.plan = plan_simulation(self.network, self.backend)
        self.format_fit = validate_formats(self.plan, self.backend, saturate=saturate)
        if not saturate:
            for warning in self.format_fit.warnings:
                logger.warning(warning)
        model = self._target.model
        if model is None or model.backend.device != self.backend.device:
            reject_training_only_options(self.backend)
            programmed = program_network(self.network, self.backend, self.seed)
            if programmed is not self.network:
                self.plan = plan_simulation(programmed, self.backend)

    @property
    def tick(self) -> int:
        """The index of the next tick."""
        return self._compiled.context.step_index

    def step(self, input: Any = None) -> dict[str, FloatArray]:
        """Runs one tick.

        Args:
            input: One number per input element, or a dict of each input's values. Default: zeros.

        Returns:
            Each recorded signal's values, by name.
        """
        compiled = self._compiled
        resolve_tick_count(1, None, self.tick)  # checks the tick limit
        compiled.input_buffer[0] = self._target.parse_row(input)
        compiled.run_block(1)
        return {
            channel.name: channel.decode_values(buffer[0].copy())
            for channel, buffer in zip(self.channels, compiled.probe_buffers, strict=True)
            if not channel.display_only
        }

    def run(self, input: Any = None, *, ticks: int | None = None) -> Simulation:
        """Runs the next ticks.

        Args:
            input: A table with one row per tick or, with a `tick` column, one row per change.
                After its last row, every input is 0.
            ticks: The number of ticks. Default: up to the last row of `input`.

        Returns:
            The recorded signals of these ticks.
        """
        rows = self._target.load_rows(input, self.tick)
        tick_count = resolve_tick_count(ticks, None if input is None else len(rows), self.tick)
        retained_tick_count = count_retained_ticks(tick_count, self.channels, "all")
        recorder = TickRecorder(self, tick_count, retained_tick_count)
        for block in self.iter_blocks(rows, tick_count):
            recorder.record_block(block)
        return recorder.build_result()

    def iter_blocks(self, rows: FloatArray, tick_count: int) -> Iterator[TickBlock]:
        """Runs on the already scaled `rows`, then on zeros. Each block overwrites the last."""
        compiled = self._compiled
        input_buffer = compiled.input_buffer
        for start in range(0, tick_count, len(input_buffer)):
            block_ticks = min(len(input_buffer), tick_count - start)
            block_rows = rows[start : start + block_ticks]
            input_buffer[: len(block_rows)] = block_rows
            input_buffer[len(block_rows) : block_ticks] = 0
            compiled.run_block(block_ticks)
            yield [buffer[:block_ticks] for buffer in compiled.probe_buffers]

    def reset(self) -> None:
        """Restores the state before tick 0."""
        self._compiled.reset_state()

    def state(self) -> dict[str, NDArray[Any]]:
        """Returns a copy of the state for `restore`. It excludes the overflow counts."""
        header = {"version": np.array(STATE_VERSION), "fingerprint": self._fingerprint}
        return header | self._compiled.get_state()

    def save(self, path: PathLike) -> None:
        """Writes the state for `restore`.

        Args:
            path: The `.npz` file to write.
        """
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, allow_pickle=False, **self.state())

    def restore(self, saved: StateArrays | PathLike) -> None:
        """Continues from a saved state.

        Args:
            saved: A result of `state`, or the path of a file that `save` wrote.

        Raises:
            InputError: The state is damaged, or belongs to another network, backend or seed.
                The simulator is then unchanged.
        """
        previous_state = self._compiled.get_state()
        try:
            state = saved if isinstance(saved, Mapping) else read_arrays(Path(saved))
            if state["version"] > STATE_VERSION:
                raise InputError("it needs a newer neurosim")
            if not np.array_equal(state["fingerprint"], self._fingerprint):
                raise InputError("it was saved with another network, backend or seed")
            self._compiled.restore_state(state)
        except Exception as error:  # zipfile and NumPy raise many types on a corrupt file
            self._compiled.restore_state(previous_state)
            match error:
                case FileNotFoundError():
                    cause = "there is no such file"
                case InputError():
                    cause = str(error)
                case _:
                    cause = f"it is damaged, or is not a saved simulation ({error})"
            source_name = "the state" if isinstance(saved, Mapping) else saved
            raise InputError(f"cannot resume from {source_name}: {cause}") from None

    @cached_property
    def _compiled(self) -> CompiledSimulation:
        """Created lazily, so that invalid options are reported before the slow compilation."""
        network = self.network
        values_per_tick = self._target.input_count + count_columns(self.channels)
        operations_per_tick = sum(map(network.get_size, network.layers)) + sum(
            network.get_size(c.source) * network.get_size(c.target) * len(c.delays)
            if c.synapses is None
            else len(c.synapses)
            for c in network.connections
        )
        block_ticks = min(
            _MAX_BLOCK_VALUES // max(values_per_tick, 16),
            _MAX_BLOCK_OPERATIONS // operations_per_tick,
        )
        return CompiledSimulation(
            self.plan, self.backend, self.seed, self.channels, max(block_ticks, 1)
        )

    @cached_property
    def _fingerprint(self) -> NDArray[np.uint8]:
        """A hash of the backend, seed and network, in plan order so that file order is ignored."""
        settings = self.backend.name, sorted(self.backend.options), self.seed
        hasher = hashlib.sha256(repr((settings, sorted(self.network.inputs.items()))).encode())
        for layer in self.plan.layers:
            spec = layer.spec.model_dump_json(exclude_defaults=True, exclude=_LAYER_ARRAY_FIELDS)
            sparse = [(c.name, c.veto, c.synapses.digest) for c in layer.sparse_connections]
            dense = [*layer.incoming, *layer.vetoes]
            hasher.update(repr((layer.name, spec, sparse, [c.name for c in dense])).encode())
            for array in (
                layer.spec.biases,
                layer.spec.initial_outputs,
                *(connection.weights for connection in dense),
            ):
                hasher.update(np.ascontiguousarray(array).data)
        return np.frombuffer(hasher.digest(), np.uint8)


class TickRecorder:
    """Retains the first `retained_tick_count` of a simulator's next `tick_count` ticks."""

    def __init__(self, simulator: Simulator, tick_count: int, retained_tick_count: int) -> None:
        self._simulator = simulator
        self._processed_tick_count = 0
        self.ticks = range(simulator.tick, simulator.tick + tick_count)
        probe_buffers = simulator._compiled.probe_buffers
        self._buffers = [
            np.empty((retained_tick_count, probe.shape[1]), self._get_dtype(channel, probe.dtype))
            for channel, probe in zip(simulator.channels, probe_buffers, strict=True)
        ]

    def _get_dtype(self, channel: Channel, backend_dtype: Any) -> Any:
        """On a float backend, a threshold layer outputs 1, 0 or -1, so int8 saves memory."""
        layers = self._simulator.network.layers
        is_threshold_output = (
            channel.role == "activation" and layers[channel.owner].transfer in THRESHOLD_TRANSFERS
        )
        return np.int8 if channel.format is None and is_threshold_output else backend_dtype

    def record_block(self, block: TickBlock) -> None:
        start = self._processed_tick_count
        for buffer, rows in zip(self._buffers, block, strict=True):
            destination = buffer[start : start + len(rows)]
            destination[...] = rows[: len(destination)]
        self._processed_tick_count += len(block[0])

    def build_result(self) -> Simulation:
        """Returns the result, and warns of the first signal that is not finite."""
        simulator = self._simulator
        statistics = simulator._compiled.get_statistics()
        for signal in statistics:
            if not np.isfinite([signal.lowest, signal.highest]).all():
                logger.warning(
                    f'"{signal.name}" diverged to infinity, so dependent values are invalid'
                )
                break
        return Simulation(
            simulator.backend,
            self.ticks,
            simulator.channels,
            self._buffers,
            statistics,
            saturated=simulator.format_fit.saturated_count,
        )
