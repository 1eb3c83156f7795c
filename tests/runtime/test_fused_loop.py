"""Fusion changes no weight, loss or counter, and short runs do not attempt it."""

import numpy as np
import pytest

import neurosim
from neurosim.backends.compiler import fusion
from neurosim.runtime import fused_loop

pytestmark = pytest.mark.exactness

SIGNAL = np.random.default_rng(0).uniform(-0.9, 0.9, 1500)
FILTER = {
    "data": (SIGNAL, np.convolve(SIGNAL, [0.9, -0.8, 0.7])[: len(SIGNAL)].clip(-0.99, 0.99)),
    "network": {
        "inputs": {"x": 1},
        "layers": {"y": {"size": 1, "transfer": "linear", "learn_bias": False}},
        "connections": [{"from": "x", "to": "y", "delay": list(range(32))}],
    },
    "sequence": True,
    "rule": "adaline",
    "scale": "none",
    "holdout": 0,
    "rate": 0.05,
    "epochs": 3,
}
IRIS = {"data": "iris", "batch": 1, "epochs": 20}


def get_outcome(result):
    state = {name: array.tobytes() for name, array in result.model.state.items()}
    return state, result.losses.tobytes(), repr(result.statistics)


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        ("fixed:s16/15", FILTER),
        ("fixed:s16/15,overflow=wrap", FILTER | {"update_delay": 2}),
        ("float32", IRIS | {"rule": "backprop", "hidden": 3, "schedule": "cosine"}),
        ("fixed:s10/6,update_rounding=stochastic", IRIS | {"rule": "delta"}),
        ("mark1:preset=worn", IRIS | {"rule": "perceptron"}),
        ("float", {"data": "clusters", "rule": "kohonen", "grid": "3x3", "epochs": 4}),
    ],
)
def test_fused_run_equals_unfused_run(backend, options, monkeypatch):
    expected = get_outcome(neurosim.train(backend=backend, **options))
    call_results, try_call = [], fusion.FusedKernel.try_call

    def record_call(kernel, argument):
        call_results.append(try_call(kernel, argument))
        return call_results[-1]

    monkeypatch.setattr(fusion.FusedKernel, "try_call", record_call)
    monkeypatch.setattr(fused_loop, "MIN_BATCH_COUNT_TO_COMPILE", 0)
    assert get_outcome(neurosim.train(backend=backend, **options)) == expected
    assert set(call_results) == {True}


@pytest.mark.parametrize(
    ("options", "expected_attempts"),
    [
        (FILTER, []),
        (FILTER | {"epochs": 100}, [False]),
        ({"data": "or", "rule": "perceptron", "batch": 1, "epochs": 10**7}, []),  # stops early
    ],
)
def test_short_run_compiles_nothing(options, expected_attempts, monkeypatch):
    attempts = []
    monkeypatch.setattr(fusion, "fuse_kernel", lambda *_, may_compile: attempts.append(may_compile))
    neurosim.train(backend="fixed:s16/12", **options)
    assert attempts == expected_attempts
