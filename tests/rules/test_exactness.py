"""Compares the rules of docs/rules.md, bit for bit, with a reference in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

import neurosim
from neurosim.training.epoch_driver import train_unchecked
from neurosim.training.run import create_setup
from tests.reference import classic_rules
from tests.reference.classic_rules import ExactArithmetic, build_formats

pytestmark = pytest.mark.exactness

SCHEDULE = {"cooling": 5.0, "anneal": 15}
RULE_OPTIONS = {
    "hebb": {"rate": 0.1, "units": 2, **SCHEDULE},
    "plain-hebb": {"rate": 0.1},
    "ica": {"rate": 0.4, "units": 3, **SCHEDULE},
    "competitive": {"rate": 0.7, "units": 3, **SCHEDULE},
    "kohonen": {"rate": 0.6, "grid": (3, 4), "radius": 2.0, "final_radius": 0.3, **SCHEDULE},
    "bcm": {"rate": 0.11, "units": 2, "threshold_gain": 5, "threshold_rate": 0.3},
    "hopfield": {"rate": 0.3},
    "boltzmann": {"rate": 0.9, "units": 9, "gibbs_steps": 2},
    "reward": {"rate": 0.8, "hidden": 3, "feedback": 0.7, "penalty": 0.3},
}
FORMATS = {
    "default": build_formats("s16/12"),
    "narrow, wrapping": build_formats("s6/5", "floor", "wrap"),
    "stochastic": build_formats("s9/5", "stochastic"),
    "fine weights": build_formats(
        "s8/4", "half_away", "saturate_symmetric", weight="s16/13", bias="s10/6", error="s12/8"
    ),
    "coarse weights": build_formats("s16/14", "half_down", weight="s9/6"),
    "wide": build_formats("s32/28", "half_up", input="s30/22"),
}
LABELS = [0, 2, 1, 1, 0, 2, 2]


def get_parameters(network):
    weights = {f"{c.source}->{c.target}": c.weights.tolist() for c in network.connections}
    return weights | {name: layer.biases.tolist() for name, layer in network.layers.items()}


@pytest.mark.parametrize(("batch_size", "momentum"), [(1, 0), (3, 0), (2, 0.6)])
@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("rule", RULE_OPTIONS)
def test_trained_parameters_match_reference(rule, format_name, batch_size, momentum):
    rows = np.random.default_rng(3).uniform(-1, 1, (7, 10))
    rows = (rows > 0).astype(float) if rule == "boltzmann" else rows
    (backend, formats), options = FORMATS[format_name], RULE_OPTIONS[rule]
    targets = {"labels": LABELS} if rule == "reward" else {}
    common = {"scale": "none", "shuffle": False, "epochs": 3, "seed": 7, "momentum": momentum}
    setup = create_setup(
        rows, targets.get("labels"), rule=rule, batch=batch_size, **common, **options
    )
    actual = get_parameters(train_unchecked(setup, neurosim.parse_backend(backend))[0].network)

    exact, initial = (
        ExactArithmetic(formats, 7, momentum),
        get_parameters(setup.initial_model.network),
    )
    batches = exact.iter_batches([list(map(Fraction, row)) for row in rows], batch_size, 3)
    train_reference = getattr(classic_rules, f"train_{rule.replace('-', '_')}")
    expected = train_reference(exact, initial, batches, **options, **targets)
    assert {name: actual[name] for name in expected} == expected
    first_name = next(iter(expected))
    assert expected[first_name] != exact.quantize_weights(initial[first_name])


@pytest.mark.parametrize("format_name", FORMATS)
def test_distance_soma_and_winner_match_reference(format_name):
    """70 full-scale inputs would overflow narrow lanes. Neurons 2 and 9 tie."""
    backend, formats = FORMATS[format_name]
    generator, exact = np.random.default_rng(0), ExactArithmetic(formats, 0)
    limit = float(formats["weight"].quantize_constant(1e9))
    weights = generator.uniform(-limit, limit, (11, 70))
    weights[9], weights[4] = weights[2], weights[2] + generator.uniform(-1, 1, 70) * limit / 50
    weights = weights.clip(-limit, limit)
    rows = np.vstack([weights[[2, 4, 10]], -weights[:3] * 9])
    network = {
        "inputs": {"x": 70},
        "layers": {"y": {"size": 11, "soma": "distance", "transfer": "winner", "bias": 0.25}},
        "connections": [{"from": "x", "to": "y", "weights": weights, "delay": 0}],
    }
    signals = neurosim.simulate(network, rows, backend=backend, probe="y.potential", seed=0).signals
    centroids, on_value = (
        exact.quantize_weights(weights),
        formats["activation"].quantize_constant(1),
    )
    for tick, row in enumerate(rows):
        x = exact.quantize_inputs(row)
        sums = [-sum((a - b) ** 2 for a, b in zip(x, w, strict=True)) for w in centroids]
        shifted_sums = [value - max(sums) for value in sums]
        expected_potentials = exact.narrow_values("potential", "y.potential", tick, shifted_sums)
        assert signals["y.potential"][tick].tolist() == expected_potentials
        winner = sums.index(max(sums))
        assert signals["y"][tick].tolist() == [on_value * (j == winner) for j in range(11)]


@pytest.mark.parametrize("random_bits", [32, 3])
@pytest.mark.parametrize("transfer", ["logistic", "softmax"])
def test_stochastic_outputs_match_reference(transfer, random_bits):
    backend, formats = FORMATS["default"]
    biases = np.linspace(-2, 2, 9)
    layer = {"size": 9, "transfer": transfer, "stochastic": True, "bias": biases}
    backend += f",random_bits={random_bits}"
    result = neurosim.simulate({"layers": {"y": layer}}, ticks=40, backend=backend, seed=5)
    exact = ExactArithmetic(formats, 5, random_bits=random_bits)
    p = exact.compute_outputs("y", transfer, exact.quantize_constants("bias", biases), 0)
    is_softmax = transfer == "softmax"
    expected = [exact.sample_outputs("y", p, tick, categorical=is_softmax) for tick in range(40)]
    assert result.signals["y"].tolist() == expected
