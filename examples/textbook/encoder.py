"""Mitchell's 8-3-8 autoencoder: three hidden neurons learn a code for eight one-hot inputs."""

from pathlib import Path

import numpy as np

import neurosim


def train_encoder(backend="float"):
    """Returns the training result, and the hidden activations for each of the eight inputs."""
    result = neurosim.train(
        Path(__file__).with_name("encoder.csv"),
        hidden=3,
        loss="squared",
        init="uniform:0.1",
        rate=0.3,
        batch=1,
        epochs=5000,
        backend=backend,
    )
    return result, neurosim.simulate(result.model, np.eye(8)).signals["hidden"]


if __name__ == "__main__":
    result, codes = train_encoder()
    for one_hot, code in zip(np.eye(8, dtype=int), codes, strict=True):
        print(*one_hot, " ->", *(f"{value:.2f}" for value in code))
    print(f"{result.train.accuracy:.0%} of the inputs are reconstructed")
