"""ALVINN's 960-4-30 network on synthetic road images. The largest output is the steering angle."""

import numpy as np

import neurosim
from neurosim.data import load


def compute_steering_errors(backend="float", epochs=40):
    """Returns the error on each test image, in steps of the 30 steering directions."""
    shape = {"hidden": 4, "output_transfer": "logistic"}
    result = neurosim.train("roads", **shape, rate=0.1, batch=1, epochs=epochs, backend=backend)
    targets = load("roads").targets[result.setup.test.rows]
    return np.abs(result.on_test.outputs.argmax(axis=1) - targets.argmax(axis=1))


if __name__ == "__main__":
    for backend in ("float", "fixed:s16/12", "mark1"):
        errors = compute_steering_errors(backend)
        print(f"{backend:14}mean error {errors.mean():.2f}; within 2: {np.mean(errors <= 2):.0%}")
