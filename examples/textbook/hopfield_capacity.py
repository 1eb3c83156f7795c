"""Measures the capacity of a 500-neuron Hopfield network at several weight widths.

The capacity is the number of random patterns per neuron at which half are recalled with an overlap
of 0.9, from cues with 10% of their bits flipped. For an infinite network, theory gives 0.138.

    python examples/textbook/hopfield_capacity.py [PATTERN_SET_COUNT]
"""

import sys
from bisect import bisect

import numpy as np

import neurosim

NEURON_COUNT = 500
BACKEND_TEMPLATE = "fixed:s16/12,weight=s{}/{},weight_overflow=saturate_symmetric"
# Fraction bits by weight width, so that the range covers the sums' standard deviation of about 0.5.
FULL_BATCH_FRACTION_BITS = {5: 4, 4: 3, 3: 2, 2: 1}


def measure_recall(pattern_count, backend, set_count, **options):
    """Returns the fraction of patterns recalled, averaged over `set_count` random sets."""
    fractions = []
    for seed in range(set_count):
        patterns = np.random.default_rng(seed).choice([-1, 1], (pattern_count, NEURON_COUNT))
        result = neurosim.train(patterns, rule="hopfield", backend=backend, **options)
        fractions.append(result.train.measures["recalled"])
    return np.mean(fractions)


def measure_capacity(backend, set_count, **options):
    def is_overloaded(pattern_count):
        return measure_recall(pattern_count, backend, set_count, **options) < 0.5

    return bisect(range(1, NEURON_COUNT // 4), False, key=is_overloaded) / NEURON_COUNT


if __name__ == "__main__":
    set_count = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    for backend in ("float", "fixed:s16/12"):
        damaged = measure_capacity(backend, set_count)
        undamaged = measure_capacity(backend, set_count, damage=0)
        print(f"{backend}: {damaged:.3f}, or {undamaged:.3f} from undamaged cues")
    for width, fraction_bits in FULL_BATCH_FRACTION_BITS.items():
        # With 4 fraction bits, each pattern changes a weight by one LSB.
        online = measure_capacity(BACKEND_TEMPLATE.format(width, 4), set_count)
        backend = BACKEND_TEMPLATE.format(width, fraction_bits)
        batched = measure_capacity(backend, set_count, batch="full")
        print(f"{width} bits: {online:.3f} in saturating counters, {batched:.3f} if rounded once")
