"""Pulses applied to a backend's weights without a network, to measure or to program them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .devices import MOTOR_EFFECTS, Device
from .errors import InputError
from .kernels.potentiometers import Potentiometers
from .operations import adjust
from .processor import get_unpadded_values
from .sizing import Workload
from .spec import Backend, BackendLike, parse_backend
from .statistics import SignalStatistics
from .structs import LearningRate, Signal, Weights

_NAME = "device"  # of the layer, the weight matrix and its random streams
_MAX_PROGRAMMING_PULSE_COUNT = 4096  # per device


@dataclass(frozen=True, eq=False)
class PulseResponse:
    """The result of `pulse_response`.

    Each array has a column per device. Row 0 is the initial state, and row n follows pulse n.

    Attributes:
        shafts: The stored weights.
        wipers: The weights as products read them.
        statistics: The weights' range, overflow and device counters.
    """

    shafts: NDArray[np.float64]
    wipers: NDArray[np.float64]
    statistics: SignalStatistics


def pulse_response(
    backend: BackendLike,
    pulses: Sequence[float] | NDArray[np.float64],
    *,
    devices: int = 1,
    start: float = 0.0,
    seed: int = 0,
) -> PulseResponse:
    """Applies each pulse to every device in turn, as the update from one training row.

    Args:
        backend: A backend string, the path of a backend file, or a parsed backend.
        pulses: The requested weight changes. Each is 0 or has a magnitude from 2^-60 to 2^30.
        devices: The number of weights, from 1 to 1,000,000.
        start: The initial value of every weight.
        seed: The seed of device faults and stochastic rounding, from 0 to 2^32 - 1.

    Returns:
        The stored and the read weights, initially and after each pulse.

    Raises:
        InputError: If `backend` is invalid, or `pulses`, `devices` or `seed` is out of range.
    """
    backend, changes = parse_backend(backend), np.asarray(pulses, np.float64)
    magnitudes = np.abs(changes[changes != 0])
    if changes.ndim != 1 or not ((magnitudes >= 2**-60) & (magnitudes <= 2**30)).all():
        raise InputError(
            "pulses should be a list of numbers, each 0 or with a magnitude from 2^-60 to 2^30"
        )
    if not 1 <= devices <= 1_000_000:
        raise InputError(f"devices should be from 1 to 1,000,000, not {devices}")
    if not 0 <= seed < 2**32:
        raise InputError(f"seed should be from 0 to 2^32 - 1, not {seed}")
    if backend.is_integer:
        # Each pulse is applied as rate * post * pre = magnitude * sign * 1.
        backend = backend.with_options({"rate_bits": 24})
    rates = (float(magnitudes.min()), float(magnitudes.max())) if magnitudes.size else ()
    workload = Workload((("weight", _NAME),), 1, rates=rates)
    processor = backend.kind.processor(backend, workload, seed)
    weights = processor.weights(_NAME, "weight", _NAME, np.full((1, devices), start), True)
    sign = processor.allocate_signal(Signal, 1, 1)
    sign.least, sign.most = -1, 1
    ones = processor.allocate_signal(Signal, 1, devices)
    get_unpadded_values(ones)[...] = ones.most = 1
    stored, apply_pulse = processor.entries[_NAME].signal, processor.compile_kernel(_apply_pulse)
    shafts, wipers = np.empty((2, len(changes) + 1, devices))
    for index in range(len(changes) + 1):
        shafts[index] = get_unpadded_values(stored)[0] * stored.format.step
        wipers[index] = processor.read(weights)[0]
        if index < len(changes):
            processor.context.step_index = index
            get_unpadded_values(sign)[...] = np.sign(changes[index])
            magnitude = processor.create_learning_rate(abs(changes[index]) or 1.0)
            apply_pulse(weights, sign, ones, magnitude)
    return PulseResponse(shafts, wipers, processor.get_statistics(set())[0])


def has_write_faults(backend: Backend) -> bool:
    """Returns whether writing a weight to a device of `backend` can store another value."""
    return isinstance(backend.device, Device) and backend.device.has_motor_faults


def remove_write_faults(backend: Backend) -> Backend:
    """Returns `backend` with perfect motors, to run weights that its devices already hold."""
    if not has_write_faults(backend):
        return backend
    return backend.with_options(dict.fromkeys(MOTOR_EFFECTS, 0))


def program_devices(
    backend: Backend, name: str, role: str, layer: str, values: NDArray[np.float64], seed: int
) -> NDArray[np.float64]:
    """Drives devices from 0 towards `values` in open loop, as docs/mark1.md defines.

    Args:
        backend: A backend for which `has_write_faults` is true.
        name: The matrix's name, which keys its devices' faults as it does in training.
        role: "weight" or "bias".
        layer: The layer whose formats apply.
        values: The requested weights, as a vector or a matrix.
        seed: The seed of the faults.

    Returns:
        The wiper readings, in the shape of `values`.

    Raises:
        InputError: If `travel` is too short to reach a value in 4,096 pulses.
    """
    matrix, encoding = np.atleast_2d(values), backend.encoding(role, layer)
    processor = backend.kind.processor(backend, Workload(((role, layer),), 1), seed)
    devices = processor.weights(name, role, layer, np.zeros(matrix.shape), True)
    assert isinstance(devices, Potentiometers)
    limits, max_pulse = devices.held.format, devices.max_pulse
    remaining = np.clip(encoding.quantize_constants(matrix), limits.min_code, limits.max_code)
    pulse_count = -(-int(np.abs(remaining).max()) // max_pulse)
    if pulse_count > _MAX_PROGRAMMING_PULSE_COUNT:
        raise InputError(
            f'travel={backend.device.travel:g} needs {pulse_count:,} pulses to write "{name}", '
            f"and the limit is {_MAX_PROGRAMMING_PULSE_COUNT:,}: raise travel"
        )
    for pulse_index in range(pulse_count):
        processor.context.step_index = pulse_index
        pulses = np.clip(remaining, -max_pulse, max_pulse)
        remaining = remaining - pulses
        for row_index in np.flatnonzero(pulses.any(axis=1)).tolist():
            devices.updates[: devices.width] = pulses[row_index]
            devices.drive(devices, row_index)
    return processor.learned(devices).reshape(values.shape)


def _apply_pulse(weights: Weights, sign: Signal, ones: Signal, magnitude: LearningRate) -> None:
    adjust(weights, sign, ones, magnitude)
