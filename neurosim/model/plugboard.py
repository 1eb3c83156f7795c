"""Rosenblatt's association units: threshold neurons on a fixed, random plugboard."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurosim.backends import rng
from neurosim.common import limits
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.text import format_count

DEFAULT_WIRE_COUNT = 20
_THRESHOLD_STEP = 1 / 16
_THRESHOLD_LIMIT = 4.0  # exclusive, so that thresholds fit s8/5


@dataclass(frozen=True, eq=False)
class Plugboard:
    """The connections from photocells to association units, and the units' thresholds."""

    weights: FloatArray  # a row per unit: +1 for an excitatory wire, -1 for an inhibitory one
    thresholds: FloatArray

    def build_layer(self, name: str, units: slice) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns `units` as a frozen layer `name`, and its connection from the input `x`."""
        weights, thresholds = self.weights[units], self.thresholds[units]
        return (
            {"size": len(weights), "threshold": thresholds, "learn_bias": False},
            {"from": "x", "to": name, "weights": weights, "delay": 0, "learn": False},
        )


def generate_plugboard(
    unit_count: int,
    photocell_count: int,
    seed: int,
    wire_count: int | None = None,
    inhibitory_count: int | None = None,
    threshold: float | None = None,
) -> Plugboard:
    """Returns a random plugboard with `wire_count` wires per unit.

    If `inhibitory_count` or `threshold` is None, it is drawn per unit, so that the units differ
    even if there are few photocells.
    """
    wire_count = wire_count or min(DEFAULT_WIRE_COUNT, photocell_count)
    _check_plugboard_size(unit_count, photocell_count, wire_count, inhibitory_count)
    shape = unit_count, wire_count
    if inhibitory_count is None:
        samples = rng.draw_uniform(seed, "plugboard.signs", unit_count * wire_count)
        is_inhibitory = samples.reshape(shape) < 0.5
    else:
        is_inhibitory = np.broadcast_to(np.arange(wire_count) < inhibitory_count, shape)
    signs = np.where(is_inhibitory, -1, 1)
    weights = np.zeros((unit_count, photocell_count))
    photocell_indices = _assign_photocells(unit_count, photocell_count, wire_count, seed)
    np.put_along_axis(weights, photocell_indices, signs, axis=1)
    if threshold is None:
        return Plugboard(weights, _draw_thresholds(signs, seed))
    return Plugboard(weights, np.full(unit_count, threshold))


def _assign_photocells(unit_count: int, photocell_count: int, wire_count: int, seed: int) -> Any:
    """Returns the photocell indices of each unit, as disjoint slices of random permutations.

    No unit therefore has a photocell twice, and the photocells' fan-out is balanced.
    """
    units_per_permutation = photocell_count // wire_count
    permutation_count = -(-unit_count // units_per_permutation)
    permutations = rng.draw_permutations(
        seed, "plugboard", range(permutation_count), photocell_count
    )
    used_count = units_per_permutation * wire_count
    return permutations[:, :used_count].reshape(-1, wire_count)[:unit_count]


def _draw_thresholds(signs: Any, seed: int) -> FloatArray:
    """Returns thresholds that put each unit's boundary through a random input in 0..1."""
    points = rng.draw_words(seed, "plugboard.thresholds", signs.size).reshape(signs.shape)
    intervals = np.floor((signs * points).sum(axis=1) / 2**32 / (2 * _THRESHOLD_STEP))
    # An odd multiple of the step is never an integer, which binary inputs could equal.
    thresholds = (2 * intervals + 1) * _THRESHOLD_STEP
    max_threshold = _THRESHOLD_LIMIT - _THRESHOLD_STEP
    return np.asarray(np.clip(thresholds, -max_threshold, max_threshold))


def _check_plugboard_size(
    unit_count: int, photocell_count: int, wire_count: int, inhibitory_count: int | None
) -> None:
    if wire_count > photocell_count:
        raise InputError(
            f"--wires {wire_count} is more than the {format_count(photocell_count, 'photocell')} "
            "(input columns), and a unit's wires need distinct photocells: "
            f"use {photocell_count} or fewer"
        )
    if inhibitory_count is not None and inhibitory_count > wire_count:
        raise InputError(
            f"--inhibitory {inhibitory_count} is more than a unit's "
            f"{format_count(wire_count, 'wire')}: decrease it, or increase --wires"
        )
    if (synapse_count := unit_count * photocell_count) > limits.MAX_DENSE_SYNAPSES:
        raise InputError(
            f"--association {unit_count} on {photocell_count:,} inputs needs {synapse_count:,} "
            f"synapses; the limit is {limits.MAX_DENSE_SYNAPSES:,}"
        )
