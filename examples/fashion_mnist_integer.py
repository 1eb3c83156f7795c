"""Trains 784-200-100-50-10 on Fashion-MNIST in integers, with every signal stored in 16 bits.

    python examples/fashion_mnist_integer.py [DIRECTORY]

DIRECTORY has the four IDX files, as Debian's dataset-fashion-mnist installs them. The settings were
chosen on the last 10,000 training images, and the test images only give the final score.
"""

import statistics
import sys

import neurosim

# Potentials and activations need range. Weights and errors are small, so they need resolution.
INTEGER_BACKEND = "fixed:s16/10,weight=s16/14,error=s16/14,update_rounding=stochastic"
SEEDS = range(3)
OPTIONS = {
    "hidden": (200, 100, 50),
    "transfer": "relu",
    "output_transfer": "softmax",
    "loss": "cross-entropy",
    "init": "he",
    "scale": "gain",
    "batch": 64,
    "epochs": 50,
    "rate": 1 / 4,
    "schedule": "cosine",
    "schedule_floor": 1 / 64,
    "weight_decay": 2**-12,
}


def main(directory: str = "/usr/share/datasets/fashion-mnist") -> None:
    for backend in (INTEGER_BACKEND, "float32"):
        accuracies = [
            neurosim.train(directory, backend=backend, seed=seed, **OPTIONS).test.accuracy
            for seed in SEEDS
        ]
        by_seed = ", ".join(f"{accuracy:.2%}" for accuracy in accuracies)
        print(f"{backend}: test accuracy {statistics.mean(accuracies):.2%} ({by_seed})", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
