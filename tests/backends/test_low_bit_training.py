"""Binary weights, masks, input dropout and the straight-through derivative."""

import random
from fractions import Fraction

import numpy as np
import pytest

import neurosim
from neurosim import InputError
from tests.backends.test_exactness import (
    build_network,
    create_uniform_quantizers,
    draw_chain,
    format_backend,
)
from tests.networks import list_weight_arrays
from tests.reference.arithmetic import Q

SIZES = (5, 35, 9, 3)  # 35 exceeds the padding, and 9 a weight block
INPUTS = np.random.default_rng(0).integers(-16, 17, (12, SIZES[0])) / 16
LABELS = np.arange(12) % 3
OPTIONS = {"scale": "none", "holdout": 0, "shuffle": False, "loss": "cross-entropy", "rate": 0.5}


def draw_threshold_chain(**options):
    rng, transfers = random.Random(0), ["sign", "step", "softmax"]
    return draw_chain(
        rng, SIZES, transfers, lambda: create_uniform_quantizers("s12/8"), Q("s8/5"), **options
    )


def add_masks(chain):
    """Returns the network of `chain`, after it has masked about half of the weights."""
    rng = np.random.default_rng(1)
    for layer in chain.layers:
        mask = rng.integers(0, 2, np.shape(layer.weights))
        layer.mask, layer.weights = mask.tolist(), (np.array(layer.weights) * mask).tolist()
    network = build_network(chain)
    for connection, layer in zip(network["connections"], chain.layers, strict=True):
        connection["mask"] = layer.mask
    return network


@pytest.mark.parametrize(
    ("kind", "batch", "momentum"), [("binary", 5, 0), ("mask", 1, 0), ("mask", 5, 0.5)]
)
def test_training_matches_exact_fractions(kind, batch, momentum):
    chain = draw_threshold_chain(input_dropout=0.25, weight_decay=2**-5 * bool(momentum))
    network, backend = build_network(chain), format_backend(chain)
    if kind == "binary":
        backend += ",weight_read=binary/2"
        for layer in chain.layers:
            layer.binary_magnitude = Fraction(1, 4)
    else:
        network = add_masks(chain)
    options = {"batch": batch, "momentum": momentum, "weight_decay": chain.weight_decay}
    options |= {"straight_through": True, "input_dropout": 0.25, "epochs": 2}
    model = neurosim.train(
        INPUTS, LABELS, network=network, backend=backend, **OPTIONS | options
    ).model
    targets = np.eye(3, dtype=int)[LABELS].tolist()
    chain.run_training(INPUTS.tolist(), targets, "cross-entropy", 0.5, batch, 2, momentum)
    for layer, weights, biases in zip(
        chain.layers,
        list_weight_arrays(model),
        [item.biases for item in model.network.layers.values()],
        strict=True,
    ):
        registers = model.state[f"{layer.source}->{layer.name}@0/weights"] / 256
        assert registers.tolist() == layer.weights
        assert weights.tolist() == [[*map(layer.read_weight, row)] for row in layer.weights]
        assert biases.tolist() == layer.biases
    first_registers = model.state["x->layer0@0/weights"] / 256
    assert (first_registers != network["connections"][0]["weights"]).any()


@pytest.mark.parametrize("backend", ["float", "mark1:preset=worn"])
def test_masked_weights_stay_zero_after_saving(backend, tmp_path):
    network, path = add_masks(draw_threshold_chain()), tmp_path / "model.npz"
    del network["connections"][0]["weights"]  # the initializer must respect the mask too
    options = OPTIONS | {"straight_through": True, "epochs": 2, "backend": backend}
    neurosim.train(INPUTS, LABELS, network=network, out=path, **options)
    before = neurosim.load_model(path)
    after = neurosim.train(INPUTS, LABELS, resume=path, epochs=2).model
    for connection, old, new in zip(
        network["connections"], list_weight_arrays(before), list_weight_arrays(after), strict=True
    ):
        assert not new[np.array(connection["mask"]) == 0].any() and (new != old).any()


def test_mask_holds_in_a_tapped_delay_line():
    connection = {"from": "x", "to": "y", "delay": [0, 1], "mask": [[1, 0]]}
    layers = {"y": {"size": 1, "transfer": "linear"}}
    network = {"inputs": {"x": 2}, "layers": layers, "connections": [connection]}
    options = {"rule": "adaline", "sequence": True, "task": "regress", "epochs": 2}
    model = neurosim.train(INPUTS[:, :2], INPUTS[:, 1], network=network, **options).model
    assert [(weights != 0).tolist() for weights in list_weight_arrays(model)] == [
        [[True, False]]
    ] * 2


def test_invalid_settings_are_rejected_by_name():
    network = add_masks(draw_threshold_chain())
    with pytest.raises(InputError, match="add --straight-through"):
        neurosim.train(INPUTS, LABELS, network=network)
    with pytest.raises(InputError, match=r"connections\[0\] has absent synapses"):
        neurosim.simulate(network, INPUTS, backend="fixed:weight_read=binary/2")
    network["connections"][0]["weights"][:] = 1
    with pytest.raises(InputError, match="nonzero weight where its mask is 0"):
        neurosim.load_network(network)
    network["connections"][0]["mask"] = [[1]]
    with pytest.raises(InputError, match="mask has 1 row"):
        neurosim.load_network(network)
    with pytest.raises(InputError, match="only weight_read can be binary"):
        neurosim.parse_backend("fixed:activation=binary/0")
    with pytest.raises(InputError, match="write binary/3"):
        neurosim.parse_backend("fixed:weight_read=binary/x")
    with pytest.raises(InputError, match="--input-dropout needs --loss cross-entropy"):
        neurosim.train("iris", loss="squared", input_dropout=0.1)
