"""Input that must not be misread: tick columns, blank rows, masks and null thresholds."""

import json
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim import InputError

ROOT = Path(__file__).parents[2]
XOR = ROOT / "examples/circuits/xor.toml"
WIRE = {
    "inputs": {"x": 1},
    "layers": {"y": {"size": 1, "transfer": "linear"}},
    "connections": [{"from": "x", "to": "y", "weights": [[1]], "delay": 0}],
}


def simulate_wire(directory, text, **options):
    (directory / "stimulus.csv").write_text(text)
    run = neurosim.simulate(WIRE, directory / "stimulus.csv", **options)
    return run.signals["y"][:, 0].tolist()


def test_each_row_holds_from_its_tick_to_the_next():
    actual = neurosim.simulate(XOR, ROOT / "tests/fixtures/faults/tables/stim_ticks.csv")
    expected = neurosim.simulate(XOR, [[0, 0]] * 5 + [[0, 1]] * 5 + [[1, 1]])
    assert actual.to_json() == expected.to_json()


def test_input_is_zero_before_the_first_tick(tmp_path):
    assert simulate_wire(tmp_path, "Tick,x\n2,7\n4,3\n") == [0, 0, 7, 7, 3]
    raw_options = {"raw": True, "backend": "fixed:s8/0"}
    assert simulate_wire(tmp_path, "tick,x\n1,0xFF\n3,2\n", **raw_options) == [0, -1, -1, 2]


def test_ticks_continue_across_runs():
    simulator = neurosim.Simulator(WIRE)
    simulator.run(ticks=10)
    assert simulator.run({"tick": [11, 13], "x": [5, 6]}).signals["y"].tolist() == [
        [0],
        [5],
        [5],
        [6],
    ]
    assert simulator.run({"tick": [0, 1], "x": [5, 6]}).signals["y"].tolist() == [[5], [6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tick,x\n0,1\n0,2\n", 'row 3, column "tick": 0 is not a valid tick'),
        ("tick,x\n0.5,1\n", "0.5 is not a valid tick"),
        ("tick,x\n-1,1\n", "-1 is not a valid tick"),
        ("tick,x\n0,1\n99999999999,1\n", "more than the limit"),
        ("x\n1\n\n2\n3\n", "row 3 is blank"),
        ("x,note\n1,a\n,\n2,b\n", "row 3 is blank"),
        ("x,note\n1,a\n,b\n", 'row 3, column "x" is empty'),
    ],
)
def test_invalid_stimulus_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        simulate_wire(tmp_path, text)


@pytest.mark.parametrize(
    "text", ["x\n1\n2\n3\n\n\n", "x\n\n1\n\n2\n\n3\n", "x\r\r\n1\r\r\n2\r\r\n3"]
)
def test_trailing_blank_rows_and_double_spacing_are_not_ticks(tmp_path, text):
    assert simulate_wire(tmp_path, text) == [1, 2, 3]


def test_masked_input_is_rejected():
    masked, simulator = np.ma.masked_array([1.0], [True]), neurosim.Simulator(WIRE)
    for row in (masked, {"x": masked}, [np.ma.masked]):
        with pytest.raises(InputError, match="finite number"):
            simulator.step(row)
    with pytest.raises(InputError, match="finite number"):
        simulator.run([masked, masked])


@pytest.mark.parametrize("key", ["threshold", "bias", "initial"])
def test_null_in_a_network_file_is_rejected(tmp_path, key):
    (tmp_path / "n.json").write_text(json.dumps(WIRE | {"layers": {"y": {"size": 1, key: None}}}))
    with pytest.raises(InputError, match=f"layers.y.{key} is null"):
        neurosim.simulate(tmp_path / "n.json", ticks=1)


def test_progress_is_reported():
    calls = []
    neurosim.simulate(WIRE, ticks=3, progress=lambda *arguments: calls.append(arguments))
    assert calls == [("simulating", 3, 3)]


def test_truth_table_rejects_several_backends():
    with pytest.raises(InputError, match="takes one backend, not 2"):
        neurosim.truth_table(XOR, backend=["float", "fixed"])
