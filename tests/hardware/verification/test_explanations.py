"""`check` on traces of an integer LMS filter with a delay, another rate or truncated products."""

import random

import numpy as np
import pytest

import neurosim
from neurosim.common.errors import InputError
from tests.hardware.toolchain import read_hex_words

INITIAL_CODES = [1024, -512, 256]  # in s16/12
NETWORK = {
    "inputs": {"x": 3},
    "layers": {"y": {"size": 1, "transfer": "linear", "learn_bias": False}},
    "connections": [{"from": "x", "to": "y", "weights": [[c / 4096 for c in INITIAL_CODES]]}],
}
ROWS = np.random.default_rng(0).uniform(-1, 1, (8, 3))


def train_filter(**options):
    options |= {"rule": "adaline", "rate": 0.125, "scale": "none", "holdout": 0}
    backend = "fixed:s16/12,rounding=half_up,update_rounding=half_up"
    return neurosim.train(ROWS, ROWS[:, 0], network=NETWORK, backend=backend, **options).model


@pytest.fixture(scope="module")
def model():
    return train_filter(epochs=0)


def write_trace(directory, delay=0, rate_shift=3, truncates_products=False, codes=INITIAL_CODES):
    """Writes 60 steps of delayed LMS at the rate 2**-rate_shift, in integers."""
    rng, weights, pending = random.Random(1), list(codes), [(0, [0, 0, 0])] * delay
    lines, shift = ["x[0],x[1],x[2],desired,estimate"], 12 + rate_shift
    for _ in range(60):
        inputs = [rng.randint(-4096, 4096) for _ in weights]
        products = [w * x for w, x in zip(weights, inputs, strict=True)]
        if truncates_products:
            output = sum(product >> 12 for product in products)
        else:
            output = (sum(products) + 2048) >> 12
        target = inputs[0] - inputs[2] // 2
        lines.append(",".join(map(str, [*inputs, target, output])))
        pending.append((target - output, inputs))
        error, delayed_inputs = pending.pop(0)
        for index, x in enumerate(delayed_inputs):
            weights[index] += (error * x + (1 << shift - 1)) >> shift
    path = directory / "trace.csv"
    path.write_text("\n".join(lines) + "\n")
    return path


def check_trace(model, trace, **options):
    signal_map = {"x": "x", "y.target": "desired", "y": "estimate"}
    return neurosim.check(model, trace, learn=True, map=signal_map, **options)


@pytest.mark.parametrize("delay", [0, 1, 5])
def test_stated_delay_passes(model, tmp_path, delay):
    assert check_trace(model, write_trace(tmp_path, delay), update_delay=delay)


@pytest.mark.parametrize(
    ("hardware", "options", "expected"),
    [
        ({"delay": 4}, {}, "--update-delay 4"),
        ({}, {"update_delay": 2}, "--update-delay 0"),
        ({"rate_shift": 4}, {}, "--rate 0.0625"),
        ({"rate_shift": 2}, {}, "--rate 0.25"),
        ({"truncates_products": True}, {}, "product=s20/12,product_rounding=floor"),
        ({"delay": 2, "rate_shift": 4}, {}, "--update-delay 2 --rate 0.0625"),
    ],
)
def test_mismatch_is_explained(model, tmp_path, hardware, options, expected):
    result = check_trace(model, write_trace(tmp_path, **hardware), **options)
    assert not result
    assert result.explanations == (expected,)


def test_filter_that_never_learns_is_not_explained_by_a_delay(model, tmp_path):
    result = check_trace(model, write_trace(tmp_path, delay=60), steps=20)
    assert not result and not result.explanations


def test_check_starts_without_the_pending_updates_of_the_model(tmp_path):
    trained = train_filter(epochs=2, update_delay=3)
    codes = [round(weight * 4096) for weight in trained.network.connections[0].weights[0]]
    assert check_trace(trained, write_trace(tmp_path, 3, codes=codes))


def test_golden_weights_change_after_the_delay(model, tmp_path):
    neurosim.export(model, to="vectors", learn=True, update_delay=2, steps=4, out=tmp_path)
    weights = np.reshape(read_hex_words(tmp_path / "y_weights.hex"), (4, 3))
    is_initial = (weights == np.array(INITIAL_CODES) % 2**16).all(axis=1)
    assert is_initial.tolist() == [True, True, False, False]


@pytest.mark.parametrize("target", ["c", "verilog"])
def test_export_without_a_pipeline_rejects_a_delay(tmp_path, target):
    delayed = train_filter(epochs=0, update_delay=2)
    with pytest.raises(InputError, match=r"--update-delay 2 needs .*--parallelism full"):
        neurosim.export(delayed, to=target, learn=True, out=tmp_path)
    assert neurosim.export(delayed, to=target, learn=True, update_delay=0, out=tmp_path).files


@pytest.mark.parametrize(
    ("options", "message"),
    [({"update_delay": 1}, "add --learn"), ({"update_delay": -1, "learn": True}, "update.delay")],
)
def test_invalid_delay_is_rejected(model, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        neurosim.check(model, write_trace(tmp_path), **options)
