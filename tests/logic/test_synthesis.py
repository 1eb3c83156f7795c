"""Synthesis of threshold networks from truth tables."""

import json
import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim import InputError

DEFAULT_BACKENDS = ["float", "fixed", "fixed:s8/4", "mark1"]


def enumerate_patterns(input_count):
    return np.array(list(product([0, 1], repeat=input_count)))


def evaluate_definition(definition, rows):
    """Returns output y of a network definition for input x, without the simulator."""
    signals = {"x": rows}
    for name, layer in definition["layers"].items():
        incoming = [c for c in definition["connections"] if c["to"] == name]
        total = sum(signals[c["from"]] @ np.array(c["weights"]).T for c in incoming)
        signals[name] = np.where(total >= layer["threshold"], 1, -(layer["transfer"] == "sign"))
    return signals["y"][:, 0]


def get_parameters(definition):
    parts = [c["weights"] for c in definition["connections"]]
    parts += [layer["threshold"] for layer in definition["layers"].values()]
    return np.concatenate([np.ravel(part) for part in parts])


@pytest.mark.parametrize("false_level", [0, -1])
def test_every_three_input_function_is_synthesized(false_level):
    separable_count = 0
    for outputs in product([0, 1], repeat=8):
        result = neurosim.synthesize(outputs, levels=(false_level, 1))
        definition, expected = tomllib.loads(str(result)), [bit or false_level for bit in outputs]
        assert (
            evaluate_definition(
                definition, np.where(enumerate_patterns(3), 1, false_level)
            ).tolist()
            == expected
        )
        assert neurosim.truth_table(definition).outputs[:, 0].tolist() == expected
        assert (
            get_parameters(definition).dtype.kind == "i"
            and abs(get_parameters(definition)).max() <= 3
        )
        assert len(definition["layers"]) <= 2
        separable_count += result.neurons == 1
    assert separable_count == 104


@pytest.mark.parametrize("levels", ["0,1", "-1,1"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.all(axis=1),
        lambda x: x.sum(axis=1) % 2,
        lambda x: x[:, :5] @ 2 ** np.arange(5) > x[:, 5:] @ 2 ** np.arange(5),
        lambda x: np.random.default_rng(0).integers(2, size=len(x)) * x[:, :3].all(axis=1),
    ],
    ids=["and", "parity", "greater", "random"],
)
def test_functions_of_ten_inputs_fit_the_default_backends(function, levels):
    expected_bits = function(enumerate_patterns(10)).astype(bool)
    network = neurosim.synthesize(expected_bits, levels=levels).network
    for backend in DEFAULT_BACKENDS:
        outputs = neurosim.truth_table(network, backend=backend).outputs[:, 0]
        assert (outputs > 0).tolist() == expected_bits.tolist(), backend


def test_known_functions_get_minimal_networks():
    majority = neurosim.synthesize("00010111").definition
    assert get_parameters(majority).tolist() == [1, 1, 1, 2]
    assert neurosim.synthesize(enumerate_patterns(8).sum(axis=1) % 2).neurons == 8 + 1
    assert neurosim.synthesize("00110101").neurons == 2 + 1  # a multiplexer
    assert "scaled down" in neurosim.synthesize(enumerate_patterns(10).all(axis=1)).format_summary()


def test_dont_care_rows_shrink_the_network():
    assert neurosim.synthesize("011x").neurons == 1
    assert neurosim.synthesize(([[0, 0], [0, 1], [1, 0]], [0, 1, 1])).neurons == 1


@pytest.mark.parametrize("file", ["adder.toml", "adder.json"])
def test_named_table_round_trips(cli, file):
    rows = [
        f"{a},{b},{c},{(a + b + c) % 2},{(a + b + c) // 2}\n" for a, b, c in enumerate_patterns(3)
    ]
    table = 'a,été b,"c ""in""",sum[0],hidden\n' + "".join(rows)
    Path("adder.csv").write_text(table, "utf-8")
    outcome = cli(
        "synthesize", "adder.csv", "--target", "sum[0]", "--target", "hidden", "--out", file
    )
    assert "5 neurons" in outcome.out
    assert cli("truth-table", file, "--out", "back.csv").out.endswith("latency: 2 ticks\n")
    assert Path("back.csv").read_text("utf-8") == table
    signals = cli("simulate", file, "--input", "adder.csv", "--json").json["signals"]
    assert np.hstack([signals["sum[0]"], signals["hidden"]])[2:].tolist() == [
        [total % 2, total // 2] for total in enumerate_patterns(3).sum(axis=1)[:-2]
    ]


def test_command_prints_a_network_file(cli):
    definition = tomllib.loads(cli("synthesize", "xor", "--levels", "-1,1").out)
    assert evaluate_definition(definition, 2 * enumerate_patterns(2) - 1).tolist() == [-1, 1, 1, -1]
    assert json.loads(cli("synthesize", "nand", "--json").out)["separable"] == {"y": True}


def test_levels_default_to_those_of_the_table():
    assert neurosim.synthesize([-1, 1, 1, 1]).levels == (-1, 1)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("011", {}, "has 3 outputs, but it needs one per row"),
        ("xxxx", {}, "has no rows"),
        ([[0, 2, 1]], {}, r'column "x\[1\]" has 2.0 in row 1'),
        ({"a": [0, 1], "y": ["1", "maybe"]}, {}, "maybe"),
        ([[0, 1], [1, 1], [0, 0]], {}, "rows 1 and 3 .* different outputs"),
        ([[0, 1], [-1, 0]], {}, "both 0 and -1"),
        (np.zeros((1, 18)), {}, "has 17 inputs; the limit is 16"),
        ("0110", {"levels": "0,5"}, "levels should be 0,1 or -1,1"),
        ("0110", {"out": "xor.txt"}, "must end in .toml or .json"),
    ],
)
def test_invalid_table_error_names_the_cause(table, options, message):
    with pytest.raises(InputError, match=message):
        neurosim.synthesize(table, **options)


def test_dont_care_symbol_is_case_insensitive():
    table = neurosim.truth_table(neurosim.synthesize("011X").network)
    assert table.outputs[:3, 0].tolist() == [0, 1, 1]
