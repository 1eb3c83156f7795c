"""A multiplier-free backend: products use only a weight's leading bit, so they are shifts."""

from neurosim.backends.fixed import FixedProcessor
from neurosim.backends.kernels.registers import Registers


def read_leading_bits(weights: Registers, row: int) -> None:
    for index in range(row * weights.stride, row * weights.stride + weights.width):
        code = weights.held.values[index]
        magnitude = abs(int(code))
        while magnitude & (magnitude - 1):
            magnitude &= magnitude - 1
        weights.values[index] = magnitude if code > 0 else -magnitude
    weights.least, weights.most = weights.held.least, weights.held.most  # bounds on `values`


class ShiftProcessor(FixedProcessor):
    def equip(self, weights, name, entry, learns):
        self.buffer(weights, read_leading_bits)

    def learned(self, weights):
        return self.read(weights)
