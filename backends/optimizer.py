"""`Optimizer`: how a batch's gradient becomes a weight update, for every rule and backend."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiler.linking import Kernel
from .compiler.structs import allocate_aligned
from .errors import InputError
from .formats import quantize_mantissa
from .interface import apply_block_update
from .kernels import floating, gradient_terms, half_even_updates, momentum, registers
from .kernels.delayed_updates import DELAYED_OPERATIONS
from .kernels.float_panels import adjust_float_panels
from .kernels.outer_products import add_outer_product, adjust_rows
from .kernels.panel_updates import adjust_panels
from .structs import LearningRate, Weights
from .update_queues import allocate_update_queue, refresh_queue_bounds

# For a block update, the `adjust_rows` that gives the same weights without the block's sums.
_PANEL_KERNELS: dict[Kernel, Kernel] = {
    registers.apply_integer_block_update: adjust_panels,
    floating.apply_float_block_update: adjust_float_panels,
}
# The float kernels apply momentum themselves.
_MOMENTUM_KERNELS: dict[Kernel, Kernel] = {
    registers.apply_integer_block_update: momentum.apply_integer_block_update,
    half_even_updates.adjust_online: momentum.adjust_online,
}


@dataclass(frozen=True)
class Optimizer:
    """Stochastic gradient descent, as docs/arithmetic.md defines it. The default is plain SGD.

        gradient = the batch mean of class_weight * post * pre - weight_decay * w
        velocity = momentum * velocity + rate * gradient
        w       += velocity

    A `Processor` takes the kernels, state and integer widths of its updates from the methods
    below, so a term that a run does not use is never compiled. Their `rate_bits` parameter is the
    significant bits of a coefficient, or None on a float backend.

    Attributes:
        momentum: The fraction of the previous update that is added to the next.
        weight_decay: The L2 coefficient. It does not apply to biases.
        class_weights: Every value that a row's weight can have, or () if all rows count equally.
        has_masks: Whether any matrix has a mask, outside which its gradient is 0.
        update_delay: The number of batches by which post, pre and class_weight are delayed.
    """

    momentum: float = 0.0
    weight_decay: float = 0.0
    class_weights: tuple[float, ...] = ()
    has_masks: bool = False
    update_delay: int = 0

    @property
    def has_gradient_terms(self) -> bool:
        """Whether even a batch of one row needs sums, since its gradient is not post * pre."""
        return bool(self.weight_decay or self.class_weights or self.has_masks)

    @property
    def class_weight_fraction_bits(self) -> int:
        """The fraction bits that represent every class weight exactly."""
        denominators = (weight.as_integer_ratio()[1] for weight in self.class_weights)
        return max(denominators, default=1).bit_length() - 1

    def create_learning_rate(self, value: float, rate_bits: int | None) -> LearningRate:
        """Returns the struct that makes the `adjust` operations use this optimizer."""
        rate = LearningRate(
            value=value,
            updates_every_weight=bool(self.momentum or self.weight_decay),
            is_delayed=bool(self.update_delay),
            momentum=self.momentum,
            decay_mantissa=self.weight_decay,
        )
        if rate_bits is None:
            return rate
        rate.decay_mantissa, rate.decay_fraction_bits = quantize_mantissa(
            self.weight_decay, rate_bits
        )
        rate.momentum_mantissa, rate.momentum_fraction_bits = quantize_mantissa(
            self.momentum, rate_bits
        )
        if rate.momentum_mantissa and rate.momentum_fraction_bits <= 0:
            raise InputError(
                f"momentum {self.momentum} rounds to 1 with rate_bits={rate_bits}, so the velocity "
                "would never decay: lower momentum, or raise the backend's rate_bits"
            )
        return rate

    def select_kernels(self, plain_kernels: Mapping[Kernel, Kernel]) -> dict[Kernel, Kernel]:
        """Returns each operation's implementation, given those for plain SGD."""
        replacements = _MOMENTUM_KERNELS if self.momentum else {}
        kernels = {key: replacements.get(kernel, kernel) for key, kernel in plain_kernels.items()}
        is_plain = not (self.momentum or self.class_weights or self.has_masks)
        if is_plain and kernels[apply_block_update] in _PANEL_KERNELS:
            kernels[adjust_rows] = _PANEL_KERNELS[kernels[apply_block_update]]
        if self.class_weights:
            kernels[add_outer_product] = gradient_terms.add_weighted_outer_product
        if self.has_masks:
            kernels[gradient_terms.apply_masked_gradient] = kernels[apply_block_update]
            kernels[apply_block_update] = gradient_terms.apply_block_update_with_mask
        if self.weight_decay:
            kernels[gradient_terms.apply_block_gradient] = kernels[apply_block_update]
            kernels[apply_block_update] = gradient_terms.apply_block_update_with_decay
        if self.update_delay:
            for key, (delayed_kernel, undelayed_key) in DELAYED_OPERATIONS.items():
                kernels[undelayed_key], kernels[key] = kernels.get(key, key), delayed_kernel
        return kernels

    def allocate_state(self, weights: Weights) -> dict[str, NDArray[Any]]:
        """Allocates the state of a trainable matrix, and returns views of the arrays to save."""
        state = allocate_update_queue(weights, self.update_delay) if self.update_delay else {}
        if not self.momentum:
            return state
        if isinstance(weights, registers.Registers):
            weights.velocity = allocate_aligned(weights.values.shape, "int64")
            weights.max_abs_velocity = np.zeros(weights.height)
        else:
            weights.velocity = allocate_aligned(weights.values.shape, weights.values.dtype.name)
        return state | {"velocity": weights.velocity[: weights.height, : weights.width]}

    def refresh_bounds(self, weights: registers.Registers, state: Mapping[str, Any]) -> None:
        """Recomputes an integer matrix's bounds on the arrays from `allocate_state`."""
        if weights.update_queue:
            refresh_queue_bounds(weights.update_queue)
        if "velocity" in state:
            weights.max_abs_velocity[:] = np.abs(state["velocity"], dtype=np.float64).max(axis=1)

    def get_gradient_format(
        self, product_format: tuple[int, int], weight_fraction_bits: int, rate_bits: int
    ) -> tuple[int, int]:
        """Returns the (integer bits, fraction bits) of one row's gradient.

        Those of post * pre, `product_format`, have guard bits that also cover the decay term.
        """
        integer_bits, fraction_bits = product_format
        integer_bits += math.ceil(max([1, *self.class_weights]) - 1).bit_length()
        fraction_bits += self.class_weight_fraction_bits
        if self.weight_decay:
            decay_fraction_bits = quantize_mantissa(self.weight_decay, rate_bits)[1]
            fraction_bits = max(fraction_bits, weight_fraction_bits + decay_fraction_bits)
        return integer_bits, fraction_bits

    def count_update_bits(self, step_bits: int, rate_bits: int) -> int:
        """Returns the width that an update needs, if rate * gradient has `step_bits` bits."""
        if not self.momentum:
            return step_bits
        shift = quantize_mantissa(self.momentum, rate_bits)[1]
        return max(step_bits + momentum.VELOCITY_BITS + 2 * rate_bits, shift)


PLAIN_SGD = Optimizer()
