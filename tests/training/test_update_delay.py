"""`--update-delay`: each update is applied a fixed number of batches late."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import neurosim
from neurosim.common.errors import InputError
from neurosim.neurons import Net, forward, update_layer_weights
from neurosim.rules import RULES as REGISTERED_RULES
from neurosim.rules.perceptron import Delta
from tests.backends.test_exactness import (
    RULES,
    draw_chain,
    draw_layer_quantizers,
    draw_quantizer,
    draw_rows,
    format_backend,
)
from tests.networks import get_biases, get_weights
from tests.training.test_optimization import (
    EXPLICIT_OPTIONS,
    assert_same_parameters,
    train_with_reference,
)

ROWS = np.random.default_rng(0).uniform(-1, 1, (12, 4))
LINEAR_NETWORK = {
    "inputs": {"x": 4},
    "layers": {"y": {"size": 1, "transfer": "linear"}},
    "connections": [{"from": "x", "to": "y", "weights": [[1, 1, 1, 1]]}],
}


@pytest.mark.exactness
@settings(max_examples=80)
@given(seed=st.integers(0, 2**32 - 1), rule=st.sampled_from(list(RULES)))
def test_delayed_training_matches_exact_fractions(seed, rule):
    rng = random.Random(seed)
    hidden = ["relu"] * (rng.randint(0, 1) if RULES[rule][0]["rule"] == "backprop" else 0)
    sizes = [*(rng.choice([1, 4, 9, 33]) for _ in range(len(hidden) + 1)), 3]
    transfers = [name for name in RULES[rule][1] if name not in ("sign", "bipolar", "tanh")]
    chain = draw_chain(
        rng,
        sizes,
        [*hidden, rng.choice(transfers)],
        lambda: draw_layer_quantizers(rng, (4, 15), False, False),
        draw_quantizer(rng, (4, 15)),
        seed=seed,
        table_bits=8,
        update_delay=rng.choice([1, 2, 3, 8]),
    )
    model = train_with_reference(
        chain,
        format_backend(chain),
        draw_rows(rng, 7, sizes[0], 2),
        [0, 1, 2, *rng.choices([0, 0, 1], k=4)],
        rule,
        epochs=3,
        update_delay=chain.update_delay,
        rate=rng.choice([0.03, 0.3]),
        batch=rng.choice([1, 1, 2, 3]),
        momentum=rng.choice([0, 0, 0.7]),
        weight_decay=rng.choice([0, 0, 0.25]),
        class_weight=rng.choice(["none", "none", "balanced"]),
        schedule=rng.choice(["constant", "step"]),
    )
    assert_same_parameters(model, chain)


def get_parameters(result):
    return get_weights(result), get_biases(result)


def test_float_backend_runs_delayed_lms():
    targets, delay = ROWS @ [0.5, -1, 0.25, 2], 3
    options = EXPLICIT_OPTIONS | {"rule": "adaline", "rate": 0.125, "update_delay": delay}
    initial = neurosim.train(ROWS, targets, epochs=0, **options).model.network
    weights = np.append(initial.connections[0].weights, initial.layers["y"].biases)
    inputs, updates = np.column_stack([ROWS, np.ones(len(ROWS))]), [0] * delay
    for row, target in [*zip(inputs, targets, strict=True)] * 2:
        updates.append(0.125 * (target - weights @ row) * row)
        weights = weights + updates.pop(0)
    trained = neurosim.train(ROWS, targets, epochs=2, **options).model.network
    assert_allclose(np.append(trained.connections[0].weights, trained.layers["y"].biases), weights)


@pytest.mark.parametrize("rule", ["hopfield", "competitive", "boltzmann"])
def test_first_update_is_applied_after_the_delay(rule):
    """Each rule uses another `adjust` operation. Row 0 meets the initial weights in both runs."""
    rows = (ROWS > 0).astype(float)
    initial_rows = ROWS if rule == "competitive" else rows  # its initial weights are data rows
    options = EXPLICIT_OPTIONS | {"rule": rule, "rate": 0.25, "batch": 1, "backend": "fixed"}
    options |= {"cooling": 1} if rule == "competitive" else {}
    initial = neurosim.train(initial_rows, epochs=0, **options)
    expected = neurosim.train(rows[:1], resume=initial.model, epochs=1)
    delayed = neurosim.train(rows[:3], resume=initial.model, epochs=1, update_delay=2)
    assert get_parameters(delayed) == get_parameters(expected) != get_parameters(initial)


@pytest.mark.parametrize("backend", ["float", "fixed", "mark1:noise=0.1,decay=0.001"])
@pytest.mark.parametrize("batch", [1, 7])
def test_resumed_run_applies_pending_updates(tmp_path, backend, batch):
    options = {"backend": backend, "rate": 0.03, "batch": batch, "update_delay": 7, "hidden": 4}
    expected = neurosim.train("iris", epochs=3, **options)
    neurosim.train("iris", epochs=1, out=tmp_path / "model.npz", **options)
    resumed = neurosim.train("iris", resume=tmp_path / "model.npz", epochs=2)
    assert get_parameters(resumed) == get_parameters(expected)
    assert_array_equal(resumed.losses, expected.losses[1:])


@pytest.mark.parametrize("change", [{"update_delay": 13}, {"batch": 2}])
def test_resuming_with_another_queue_shape_starts_empty(change):
    options = EXPLICIT_OPTIONS | {"rule": "adaline", "backend": "fixed", "update_delay": 12}
    trained = neurosim.train(ROWS, ROWS[:, 0], epochs=2, **options)
    resumed = neurosim.train(ROWS, ROWS[:, 0], resume=trained.model, epochs=1, **change)
    assert get_parameters(resumed) == get_parameters(trained)


def test_device_decay_counts_current_rows():
    """With inputs of 0, only decay changes the weights. The batches have 5, 5 and 2 rows."""
    options = EXPLICIT_OPTIONS | {"rule": "adaline", "rate": 0.1, "batch": 5, "epochs": 2}
    options |= {"backend": "mark1:decay=0.02,decay_every=1", "network": LINEAR_NETWORK}
    undelayed, delayed = (
        neurosim.train(0 * ROWS, ROWS[:, 0], update_delay=delay, **options) for delay in (0, 1)
    )
    assert get_weights(delayed) == get_weights(undelayed) != [[[1, 1, 1, 1]]]


def test_zero_delay_changes_neither_weights_nor_state():
    plain, stated = (neurosim.train("iris", epochs=2, **o) for o in ({}, {"update_delay": 0}))
    assert get_parameters(stated) == get_parameters(plain)
    assert list(stated.model.state) == list(plain.model.state)


@pytest.mark.parametrize("delay", [1, 4, 9])
def test_delayed_perceptron_ends_without_errors(delay):
    assert neurosim.train("and", rule="perceptron", update_delay=delay).train.accuracy == 1


@pytest.mark.parametrize(("rule", "delay"), [("adaline", 64), ("backprop", 8)])
def test_default_rate_is_stable(rule, delay):
    assert neurosim.train("wine", rule=rule, update_delay=delay).test.accuracy > 0.9


def test_moving_average_is_not_delayed():
    options = EXPLICIT_OPTIONS | {"rule": "bcm", "backend": "fixed", "batch": 1}
    initial = neurosim.train(abs(ROWS), epochs=0, **options).model
    undelayed, delayed = (
        neurosim.train(abs(ROWS[:1]), resume=initial, epochs=1, update_delay=delay).model.state
        for delay in (0, 5)
    )
    key = "y.activity/weights"  # the mean square of the output
    assert_array_equal(delayed[key], undelayed[key])
    assert not np.array_equal(delayed[key], initial.state[key])


def test_sweep_varies_the_delay():
    result = neurosim.sweep("iris", vary={"update_delay": [0, 3]}, rate=0.03, epochs=2, seeds=1)
    expected = [
        neurosim.train("iris", update_delay=delay, rate=0.03, epochs=2).test.loss
        for delay in (0, 3)
    ]
    assert [point["loss"] for point in result.to_json()["points"]] == expected
    assert expected[0] != expected[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"update_delay": -1}, "update.delay"),
        ({"update_delay": 4097}, "update.delay"),
        ({"update_delay": 4096, "batch": 1000}, "smaller --update-delay or --batch"),
    ],
)
def test_invalid_delay_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        neurosim.train("digits", **options)


def update_twice(net: Net) -> None:
    forward(net)
    for layer in net.outputs:
        update_layer_weights(layer, net.rate)
        update_layer_weights(layer, net.rate)


def test_rule_with_two_updates_per_batch_is_rejected(monkeypatch):
    class RepeatedDelta(Delta):
        def step(self, loss):
            return update_twice

    monkeypatch.setitem(REGISTERED_RULES, "repeated", RepeatedDelta)
    with pytest.raises(InputError, match="once per batch"):
        neurosim.train("and", rule="repeated", epochs=1, update_delay=1)
