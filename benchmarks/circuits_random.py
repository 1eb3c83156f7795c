"""The random recurrent threshold network that the circuit benchmarks share."""

import numpy as np
from scipy import sparse

import neurosim

ODD_UNIT = 257 / 256  # weights and thresholds times this fire alike, but are no small whole numbers


def build_random_circuit(neurons, synapses, seed=0, unit=1):
    """Each neuron sends `synapses`, with delays of 1 to 8, and one synapse in five inhibits.

    Inhibition holds the firing near 16%. Neurons with a threshold of 0 or less start it.
    """
    random, shape = np.random.default_rng(seed), (neurons, synapses)
    segment_length = (
        neurons // synapses
    )  # a target from each stretch of the layer, so none comes twice
    targets = random.integers(segment_length, size=shape, dtype=np.int32)
    targets += np.arange(synapses, dtype=np.int32) * segment_length
    starts = np.arange(neurons + 1, dtype=np.int32) * synapses

    def build_matrix(values):
        return sparse.csc_array((values.ravel(), targets.ravel(), starts), (neurons, neurons))

    weights = np.array([1, 2, 2, 3, -12], np.int8)[random.integers(5, size=shape, dtype=np.int8)]
    delays = random.integers(1, 9, shape, np.int8)
    net = neurosim.NetworkBuilder().layer(
        "n", neurons, threshold=random.integers(-2, 27, neurons) * unit
    )
    return net.connect("n", "n", build_matrix(weights * unit), delay=build_matrix(delays)).build()
