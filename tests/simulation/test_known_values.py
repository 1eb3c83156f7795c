"""Simulations against values computed in exact fractions, and bugs reported for other tools."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

from neurosim import simulate
from neurosim.network.builder import NetworkBuilder

pytestmark = pytest.mark.exactness

CASES = json.loads((Path(__file__).parents[1] / "fixtures" / "cases" / "circuits.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["backend"])
def test_simulation_matches_the_conformance_case(case):
    run = simulate(case["network"], case["inputs"], backend=case["backend"])
    assert run.to_json()["signals"] == case["expected"]


def build_neuron(weights, transfer="linear", delay=0, sparse=False, **layer_fields):
    network = NetworkBuilder(x=len(weights)).layer("y", 1, transfer, **layer_fields)
    return network.connect("x", "y", csr_array([weights]) if sparse else [weights], delay=delay)


dense_and_sparse = pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])


@dense_and_sparse
@pytest.mark.parametrize(
    ("weights", "row", "backend", "expected", "overflows"),
    [
        ([1], [-1.3125], "s8/3,input=s16/8,rounding=half_up", -1.25, 0),
        ([1], [-1.3125], "s8/3,input=s16/8,rounding=half_away", -1.375, 0),
        ([1], [-1.3125], "s8/3,input=s16/8,rounding=half_even", -1.25, 0),
        ([1], [-0.40625], "s8/3,rounding=floor", -0.5, 0),
        ([1], [-0.40625], "s8/3,rounding=toward_zero", -0.375, 0),
        ([1], [23 / 16], "s8/0,input=s8/4,rounding=half_up", 1, 0),
        ([1, -1], [-11.5, 7.25], "s8/3,overflow=wrap", 13.25, 1),
        ([1, -1], [-11.5, 7.25], "s8/3", -16, 1),
        ([1], [3.96875], "s6/3,input=s16/8", 3.875, 1),
        ([1], [3.96875], "s6/3,input=s16/8,overflow=wrap", -4, 1),
        ([-1], [-1], "s6/5", 31 / 32, 1),
        ([-1], [-1], "s6/5,overflow=wrap", -1, 1),
        ([1, 1, 1], [6, 5, -7], "s4/0", 4, 0),
        ([1, 1, 1], [6, 5, -7], "s4/0,accumulator=s4/0", 0, 1),
        (
            [2**31 - 1] * 3,
            [2**31 - 1] * 3,
            "s32/0,potential=s32/-33,activation=s32/-33,rounding=floor",
            13835058042397261827 >> 33 << 33,
            0,
        ),
    ],
)
def test_rounding_and_overflow_edge_cases(weights, row, backend, expected, overflows, sparse):
    run = simulate(build_neuron(weights, sparse=sparse), [row], backend=f"fixed:{backend}")
    assert (run.signals["y"].item(), run.overflows) == (expected, overflows)


def test_logistic_outputs_the_expected_codes():
    run = simulate(build_neuron([1], "logistic"), [-1.5, 0, 1.5], backend="fixed:s16/8")
    assert run.codes["y"].ravel().tolist() == [47, 128, 209]


@dense_and_sparse
@pytest.mark.parametrize("backend", ["float", "float32", "fixed", "mark1"])
def test_sum_equal_to_threshold_fires_unless_strict(backend, sparse):
    for strict, expected in ((False, 1), (True, 0)):
        network = build_neuron([2, 3], "step", sparse=sparse, threshold=5, strict=strict)
        assert simulate(network, [[1, 1]], backend=backend).signals["y"].item() == expected


@dense_and_sparse
@pytest.mark.parametrize("delay", [3, 1_000_000])
def test_delayed_pulse_arrives_once(delay, sparse):
    run = simulate(build_neuron([1], delay=delay, sparse=sparse), [0, 0, 1], ticks=2 * delay + 9)
    assert np.flatnonzero(run.signals["y"]).tolist() == [2 + delay]


@pytest.mark.parametrize("backend", ["float", "fixed", "mark1"])
@pytest.mark.parametrize(
    ("cold_input", "heat", "cold"),
    [([1], [3], []), ([1, 1, 1], [5], [2, 3])],
    ids=["brief", "held"],
)
def test_heat_illusion_fires_at_the_expected_ticks(backend, cold_input, heat, cold):
    """McCulloch and Pitts's original network: unit delays and absolute inhibition."""
    network = NetworkBuilder(N1=1, N2=1)
    for name in ("a", "b", "heat", "cold"):
        network.layer(name, threshold=2)
    for source, target, weight in [
        ("N1", "heat", 2),
        ("N2", "a", 2),
        ("a", "b", 2),
        ("b", "heat", 2),
        ("a", "cold", 1),
        ("N2", "cold", 1),
    ]:
        network.connect(source, target, [[weight]])
    network.connect("N2", "b", [[1]], veto=True)
    run = simulate(
        network, {"N1": [0] * len(cold_input), "N2": cold_input}, ticks=9, backend=backend
    )
    assert np.flatnonzero(run.signals["heat"]).tolist() == heat
    assert np.flatnonzero(run.signals["cold"]).tolist() == cold
