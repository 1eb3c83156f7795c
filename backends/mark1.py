"""The `mark1` backend: `fixed` arithmetic, with weights in motor-driven potentiometers."""

import math
from copy import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import rng
from .compiler.structs import allocate_aligned
from .devices import Device
from .errors import InputError
from .fixed import FixedProcessor
from .formats import Encoding
from .kernels import potentiometers
from .kernels.potentiometers import (
    DECAY_BITS,
    GAIN_BITS,
    UNITY_GAIN,
    Potentiometers,
    compute_random_gain,
    multiply_gains,
)
from .processor import SignalEntry
from .statistics import SignalStatistics
from .structs import PADDING, Weights


class Mark1Processor(FixedProcessor):
    """Configures each weight matrix as the potentiometers that `backend.device` describes."""

    store = Potentiometers

    @classmethod
    def get_weight_limits(
        cls, device: Device, encoding: Encoding, layer: str = ""
    ) -> tuple[int, int]:
        if device.stop is None or device.is_hardwired(layer):
            return encoding.min_code, encoding.max_code
        stop = _convert_to_counts(device.stop, encoding)
        return max(encoding.min_code, -stop), min(encoding.max_code, stop)

    def equip(self, weights: Potentiometers, name: str, entry: SignalEntry, learns: bool) -> None:
        if self.backend.has_signal("weight_read", entry.layer):
            raise InputError(
                "mark1 reads weights through its wiper: use positions, not weight_read"
            )
        device: Device = self.backend.device
        if device.is_hardwired(entry.layer) and not learns:
            return
        shafts, encoding = weights.held, self.get_encoding(entry.role, entry.layer)
        shafts.format.min_code, shafts.format.max_code = self.get_weight_limits(device, encoding)
        shafts.format.wraps = weights.format.wraps = False
        _configure_wipers(weights, device, encoding)
        self.buffer(weights, potentiometers.read_wipers)
        if not learns:
            return
        self._configure_motors(weights, device, encoding)
        if not device.is_fault_free:
            self._configure_faults(weights, device, name, entry)

    def _configure_motors(
        self, weights: Potentiometers, device: Device, encoding: Encoding
    ) -> None:
        code_count = weights.held.format.max_code - weights.held.format.min_code + 1
        if code_count == 1:
            raise InputError(
                f"stop={device.stop:g} is less than one step of {encoding.format}, so no weight "
                f"could change: use stop={encoding.format.step:g} or more, or a finer format"
            )
        if device.travel is None:
            weights.max_pulse = code_count
        else:
            weights.max_pulse = min(max(_convert_to_counts(device.travel, encoding), 1), code_count)
        if device.least_pulse > weights.max_pulse:
            raise InputError(
                f"least_pulse={device.least_pulse} is more than the greatest pulse, which is "
                f"{weights.max_pulse} in counts of {encoding.format}, so no motor could start: "
                "lower least_pulse, or raise travel"
            )
        if device.backlash >= 2**encoding.format.width - 1:
            raise InputError(
                f"backlash={device.backlash} counts is the whole range of {encoding.format}, so "
                "no shaft could reverse: lower backlash, or use a finer format"
            )
        weights.updates = allocate_aligned((weights.stride,), self.element_types.narrow_dtype)
        weights.total_travel = allocate_aligned((PADDING,), "float64")
        weights.driven = True
        if device.is_fault_free:
            weights.drive = self.compile_kernel(potentiometers.turn_shafts)
        else:
            weights.drive = self.compile_kernel(potentiometers.turn_imperfect_shafts)

    def _configure_faults(
        self, weights: Potentiometers, device: Device, name: str, entry: SignalEntry
    ) -> None:
        shape, unpadded = weights.values.shape, np.s_[: weights.height, : weights.width]
        weights.speeds_up = self._allocate_storage(shape)
        weights.speeds_down = self._allocate_storage(shape)
        speeds = _draw_motor_speeds(device, self.seed, name, (weights.height, weights.width))
        asymmetry = _quantize_gain(device.asymmetry)
        weights.speeds_up[unpadded] = multiply_gains(speeds, UNITY_GAIN + asymmetry)
        weights.speeds_down[unpadded] = multiply_gains(speeds, UNITY_GAIN - asymmetry)
        weights.carry = self._allocate_storage(shape)
        entry.state["carry"] = weights.carry[unpadded]
        weights.min_pulse = device.least_pulse
        weights.noise_amplitude = _quantize_gain(device.noise)
        weights.noise_key = rng.get_stream_key(self.seed, f"{name}.noise")
        max_abs_code = max(-weights.held.format.min_code, weights.held.format.max_code)
        weights.taper_bits = max_abs_code.bit_length() + 2
        weights.taper = (_quantize_gain(device.taper) << weights.taper_bits) // max_abs_code
        if device.backlash:
            weights.backlash, weights.slack = device.backlash, self._allocate_storage(shape)
            entry.state["slack"] = weights.slack[unpadded]
        if device.decay:
            # Exact arithmetic, because the C library's pow differs between platforms.
            retained_fraction = (1 - Fraction(device.decay)) ** device.decay_every
            weights.decay_factor = round((1 - retained_fraction) * 2**DECAY_BITS)
            weights.decay_period, weights.decays = device.decay_every, True
            weights.decay_row = self.compile_kernel(potentiometers.apply_decay)

    def learned(self, weights: Weights) -> NDArray[np.float64]:
        """Returns the wiper readings, not the shaft positions."""
        return self.read(weights)

    def get_signal_statistics(
        self, name: str, entry: SignalEntry, harmless: bool
    ) -> SignalStatistics:
        statistics = super().get_signal_statistics(name, entry, harmless)
        weights = self._stores.get(entry.signal.address)
        if not isinstance(weights, Potentiometers) or not weights.driven:
            return statistics
        stuck_count = 0
        if self.backend.device.stuck:
            movable_count = int(np.count_nonzero(weights.speeds_up | weights.speeds_down))
            stuck_count = statistics.weights - movable_count
        travel = float(weights.total_travel.sum()) * weights.format.step
        return replace(statistics, travel=travel, stuck=stuck_count)


def _configure_wipers(weights: Potentiometers, device: Device, encoding: Encoding) -> None:
    min_code, max_code = weights.held.format.min_code, weights.held.format.max_code
    if device.positions is None:
        weights.spacing, weights.first_position, weights.last_position = 1, min_code, max_code
        return
    if device.stop is None:
        stop = max(-min_code, max_code + 1)
    else:
        stop = _convert_to_counts(device.stop, encoding)
    negative_count, positive_count = device.positions // 2, (device.positions - 1) // 2
    weights.spacing = spacing = min(max(stop // negative_count, 1), 1 << encoding.format.width)
    weights.first_position = -min(negative_count, -min_code // spacing) * spacing
    weights.last_position = min(positive_count, max_code // spacing) * spacing


def _draw_motor_speeds(
    device: Device, seed: int, name: str, shape: tuple[int, int]
) -> NDArray[Any]:
    """Returns each motor's gain, or 0 if it is stuck. `seed` determines them, so none is saved."""
    count = shape[0] * shape[1]
    draws = (rng.draw_words(seed, f"{name}.speed", count) >> (31 - GAIN_BITS)).astype(np.int32)
    speeds = np.maximum(compute_random_gain(draws, _quantize_gain(device.spread)), 1)
    is_stuck = rng.draw_uniform(seed, f"{name}.stuck", count) < device.stuck
    return np.where(is_stuck, 0, speeds).reshape(shape)


def _quantize_gain(gain: float) -> int:
    return round(gain * UNITY_GAIN)


def _convert_to_counts(distance: float, encoding: Encoding) -> int:
    """Returns the number of whole steps of the format in `distance`."""
    return math.floor(math.ldexp(distance, encoding.format.fraction_bits))
