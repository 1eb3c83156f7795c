"""A 10x10 Kohonen map of `digits`, against MiniSom with its default settings.

Both see the same number of rows. neurosim's time is the whole call, scaling and scoring included.

    python benchmarks/kohonen.py [EPOCHS]
"""

import timing  # isort: skip

import sys

from minisom import MiniSom

import neurosim
from neurosim.data import load

EPOCHS = int(sys.argv[1]) if len(sys.argv) > 1 else 45
DIGITS = load("digits").inputs


def train_minisom():
    som = MiniSom(10, 10, 64, random_seed=0)
    som.random_weights_init(DIGITS)
    som.train(DIGITS, EPOCHS * len(DIGITS), random_order=True)
    return som


def main():
    timing.print_row("tool", "seconds", "speed", "quantisation error", "topographic error")
    timing.print_row(*["---"] * 5)
    peer_seconds, som = timing.time_best(train_minisom)
    errors = f"{som.quantization_error(DIGITS):.2f}", f"{som.topographic_error(DIGITS):.3f}"
    timing.print_row("MiniSom", f"{peer_seconds:.3f}", "1x", *errors)
    for backend in ("float", "float32", "fixed:s16/12", "mark1"):
        seconds, result = timing.time_best(
            lambda b=backend: neurosim.train(DIGITS, rule="kohonen", epochs=EPOCHS, backend=b)
        )
        measures = result.train.measures
        errors = f"{measures['quantisation_error']:.2f}", f"{measures['topographic_error']:.3f}"
        timing.print_row(
            f"`{backend}`", f"{seconds:.3f}", f"{peer_seconds / seconds:.1f}x", *errors
        )


if __name__ == "__main__":
    main()
