"""Weights written to faulty mark1 devices, against the definition in docs/mark1.md."""

import zlib

import numpy as np
import pytest

import neurosim
from neurosim.backends.pulses import program_devices
from neurosim.backends.spec import parse_backend
from neurosim.common.errors import InputError
from tests.networks import get_weights
from tests.reference.arithmetic import hash_counter

OPTIONS = {"hidden": 6, "epochs": 40, "rate": 0.25, "scale": "columns", "transfer": "logistic"}


@pytest.fixture(scope="module")
def model():
    return neurosim.train("iris", **OPTIONS).model


def multiply_gains(first, second):
    return (first * second + 2048) // 4096


def compute_expected_code(code, index, seed, travel, *, spread, noise, asymmetry, stuck, backlash):
    def draw(stream, position):
        return hash_counter(hash_counter(zlib.crc32(f"w.{stream}".encode()), seed), position)

    def jitter(word, amplitude):
        return 4096 + multiply_gains((word >> 19) - 4096, round(amplitude * 4096))

    if (draw("stuck", index) + 0.5) / 2**32 < stuck:
        return 0
    speed, direction = max(jitter(draw("speed", index), spread), 1), 1 if code > 0 else -1
    shaft = carry = slack = 0
    for step, start in enumerate(range(0, abs(code), travel)):
        gain = multiply_gains(speed, 4096 + direction * round(asymmetry * 4096))
        gain = multiply_gains(gain, jitter(hash_counter(draw("noise", step), index), noise))
        carry += direction * min(travel, abs(code) - start) * gain
        move = (carry + 2048) // 4096
        carry -= 4096 * move
        pushed = slack + move
        slack = min(max(pushed, -(backlash // 2)), backlash - backlash // 2)
        shaft += pushed - slack
    return shaft


@pytest.mark.parametrize(("width", "fraction_bits"), [(16, 12), (28, 24)])
def test_programmed_weights_match_the_specification(width, fraction_bits):
    faults = {"spread": 0.3, "noise": 0.2, "asymmetry": 0.1, "stuck": 0.2, "backlash": 9}
    backend = parse_backend(f"mark1:s{width}/{fraction_bits},positions=none").with_options(faults)
    scale = 2**fraction_bits
    codes = np.random.default_rng(0).integers(-3 * scale, 3 * scale, (3, 37))
    programmed = program_devices(backend, "w", "weight", "y", codes / scale, 7)
    expected = [
        compute_expected_code(code, index, 7, scale // 2, **faults)
        for index, code in enumerate(codes.ravel().tolist())
    ]
    assert (programmed.ravel() * scale).tolist() == expected


def test_stuck_devices_hold_zero_in_prediction_and_resumed_training(model):
    prediction = neurosim.predict(model, "iris", backend="mark1:stuck=1")
    assert (prediction.outputs == prediction.outputs[0, 0]).all()
    assert prediction.score.accuracy == 1 / 3
    resumed = neurosim.train("iris", resume=model, backend="mark1:stuck=1", epochs=1)
    assert not any(np.any(weights) for weights in get_weights(resumed))


def test_simulation_uses_the_same_machine_as_prediction(model):
    backend, row = "mark1:preset=worn", [5.1, 3.5, 1.4, 0.2]
    simulation = neurosim.simulate(model, [row] * 3, backend=backend, seed=2)
    outputs = neurosim.predict(model, [row], backend=backend, seed=2).outputs[0].tolist()
    assert simulation.signals["y"][-1].tolist() == outputs
    assert neurosim.predict(model, [row], backend="mark1").outputs[0].tolist() != outputs


def test_sparse_connections_are_programmed():
    connection = {"from": "x", "to": "y", "synapses": [[0, 0, 1.0, 0], [1, 0, 2.0, 0]]}
    layers = {"y": {"size": 1, "transfer": "linear"}}
    network = {"inputs": {"x": 2}, "layers": layers, "connections": [connection]}
    result = neurosim.predict(network, [[1, 1]], backend=["mark1", "mark1:asymmetry=-0.5"])
    assert (result.outputs.item(), result.others[0].outputs.item()) == (3, 1.5)


def test_model_trained_on_its_own_devices_is_not_programmed():
    result = neurosim.train("iris", backend="mark1:preset=worn", **OPTIONS)
    prediction = neurosim.predict(result.model, "iris", backend="mark1:preset=worn")
    assert (prediction.outputs[result.setup.train.rows] == result.on_train.outputs).all()


def test_seeds_give_the_mean_and_the_worst_machine(model):
    backend = "mark1:spread=0.5,stuck=0.1"
    accuracies = [
        neurosim.predict(model, "iris", backend=backend, seed=seed).score.accuracy
        for seed in range(3, 7)
    ]
    result = neurosim.predict(model, "iris", backend=backend, seed=3, seeds=4)
    assert len(set(accuracies)) > 1
    assert result.to_json()["machines"]["worst"] == min(accuracies)
    assert result.machines.mean == pytest.approx(sum(accuracies) / 4)
    assert f"{min(accuracies):.1%}" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "mark1:decay=0.1"}, "decay=0.1 acts only during training"),
        ({"backend": "mark1", "seeds": 3}, "--seeds selects machines with random device faults"),
        ({"backend": "mark1:noise=0.1", "seeds": 0}, "seeds should be an integer from 1"),
        ({"backend": "mark1:s24/20,noise=0.1,travel=1e-6"}, "raise travel"),
    ],
)
def test_invalid_options_are_refused_by_name(model, options, message):
    with pytest.raises(InputError, match=message):
        neurosim.predict(model, "iris", **options)
