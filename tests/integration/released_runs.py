"""Runs with every setting stated, whose bits on the integer backends must never change.

`tests/fixtures/released_digests.json` is what this script printed on the released commit, 51a30a5.
There, `model.network` itself held the weight registers that `list_parameters` now restores.
"""

import hashlib
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import neurosim
from neurosim.model.weight_read import restore_weight_registers

EXAMPLES = Path(__file__).parents[2] / "examples"

BACKENDS = (
    "fixed:s16/12",
    "fixed:s10/6,rounding=floor,update_rounding=stochastic",
    "fixed:s16/11,weight=s24/19,weight_read=s8/4,overflow=wrap",
    "mark1",
    "mark1:preset=worn",
)
DATAPATH_BACKEND = "fixed:s16/11,product=s20/14,accumulator=s24/14,rounding=toward_zero"
SUPERVISED = {"data": "iris", "scale": "columns", "holdout": 0.2, "init": "glorot", "batch": 1}
SINGLE_LAYER = SUPERVISED | {"rate": 0.05, "loss": "squared"}
BACKPROP = SUPERVISED | {"rule": "backprop", "rate": 0.125, "hidden": "6"}
CLASSIFIER = BACKPROP | {"transfer": "logistic", "output_transfer": "logistic"}
TRAINING_SETTINGS = {
    "perceptron": SINGLE_LAYER | {"rule": "perceptron"},
    "delta": SINGLE_LAYER | {"rule": "delta", "transfer": "logistic"},
    "adaline": SINGLE_LAYER | {"rule": "adaline"},
    "adaline normalised": SINGLE_LAYER | {"rule": "adaline", "normalised": True},
    "adaline sign error": SINGLE_LAYER | {"rule": "adaline", "sign_error": True},
    "backprop online": CLASSIFIER | {"loss": "squared", "init": "spread"},
    "backprop momentum": CLASSIFIER | {"loss": "cross-entropy", "batch": 16, "momentum": 0.5},
    "backprop relu": BACKPROP
    | {"data": "digits", "scale": "gain", "hidden": "24,12", "batch": 10, "init": "he"}
    | {"transfer": "relu", "output_transfer": "softmax", "loss": "cross-entropy"},
    "backprop regression": BACKPROP
    | {"data": EXAMPLES / "textbook/process.csv", "task": "regress", "loss": "squared"}
    | {"transfer": "tanh", "output_transfer": "linear", "momentum": 0.25},
    "hebb": {"data": "iris", "rule": "hebb", "units": 2, "rate": 0.05},
    "competitive": {"data": "clusters", "rule": "competitive", "units": 5, "rate": 0.1},
    "bcm": {"data": "patterns", "rule": "bcm", "rate": 0.02},
    "kohonen": {"data": "clusters", "rule": "kohonen", "grid": "4x4", "rate": 0.25},
    "hopfield": {"data": "patterns", "rule": "hopfield", "rate": 0.0625},
    "boltzmann": {"data": "bars", "rule": "boltzmann", "units": 8, "rate": 0.1, "batch": 1},
    "reward": {"data": "iris", "rule": "reward", "rate": 0.1, "scale": "columns", "holdout": 0.2},
}
CIRCUITS = ("counter", "gates", "heat_illusion", "memory_loop", "serial_adder", "xor")


def compute_digest(arrays):
    contents = (np.asarray(array, np.float64).tobytes() for array in arrays)
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def list_parameters(model):
    network = restore_weight_registers(model).network
    biases = [layer.bias for layer in network.layers.values() if layer.bias is not None]
    return [connection.weights for connection in network.connections] + biases


def run_training(settings, backend):
    """Trains, resumes from the saved file, predicts, and simulates three ticks."""
    data = settings["data"]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.npz"
        first = neurosim.train(**settings, backend=backend, epochs=2, seed=3, out=path)
        resumed = neurosim.train(data, resume=path, epochs=1)
    simulation = neurosim.simulate(resumed.model, ticks=3)
    return {
        "trained": compute_digest([*list_parameters(first.model), first.overflows]),
        "resumed": compute_digest(list_parameters(resumed.model)),
        "predicted": compute_digest([neurosim.predict(resumed.model, data).outputs]),
        "simulated": compute_digest(simulation.signals.values()),
    }


def run_circuit(name, backend):
    path = EXAMPLES / "circuits" / name
    simulation = neurosim.simulate(f"{path}.toml", f"{path}.csv", ticks=40, backend=backend)
    return {"simulated": compute_digest(simulation.signals.values())}


def run_sequence(backend):
    directory = EXAMPLES / "textbook"
    result = neurosim.train(
        directory / "process.csv",
        network=directory / "process_linear.toml",
        backend=backend,
        rule="adaline",
        rate=0.05,
        epochs=2,
        scale="gain",
        init="zeros",
        sequence=True,
        holdout=0.2,
        batch=1,
        task="regress",
    )
    return {"trained": compute_digest(list_parameters(result.model))}


RUNS = {
    **{
        f"{name} on {backend}": partial(run_training, settings, backend)
        for name, settings in TRAINING_SETTINGS.items()
        for backend in BACKENDS + (DATAPATH_BACKEND,) * ("holdout" in settings)
    },
    **{f"sequence on {backend}": partial(run_sequence, backend) for backend in BACKENDS},
    **{
        f"{name} on {backend}": partial(run_circuit, name, backend)
        for name in CIRCUITS
        for backend in (*BACKENDS[:4], DATAPATH_BACKEND)
    },
}

if __name__ == "__main__":
    json.dump({name: run() for name, run in RUNS.items()}, sys.stdout, indent=1)
    print()
