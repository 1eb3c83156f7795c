"""The example circuits, and the `example` and `schema` commands."""

import runpy
import shlex
import tomllib
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import neurosim

EXAMPLES = Path(__file__).parents[2] / "examples"
CIRCUITS = EXAMPLES / "circuits"
EXAMPLE_NAMES = sorted(path.stem for path in CIRCUITS.glob("*.toml"))


@pytest.fixture(params=["float", "fixed", "mark1"])
def simulate_example(request):
    def get_signals(name, inputs=None, **options):
        if inputs is None and not options:
            inputs = CIRCUITS / f"{name}.csv"
        network = CIRCUITS / f"{name}.toml"
        return neurosim.simulate(network, inputs, backend=request.param, **options).signals

    return get_signals


def get_active_ticks(signal):
    return np.flatnonzero(signal).tolist()


def test_gates_match_their_truth_tables(simulate_example):
    signals = simulate_example("gates")
    outputs = {name: signals[name][1:, 0].tolist() for name in ("and", "or", "nand", "nor", "not")}
    assert outputs == {
        "and": [0, 0, 0, 1],
        "or": [0, 1, 1, 1],
        "nand": [1, 1, 1, 0],
        "nor": [1, 0, 0, 0],
        "not": [1, 1, 0, 0],
    }


def test_xor_settles_in_two_ticks(simulate_example, cli):
    assert simulate_example("xor")["y"][2:, 0].tolist() == [0, 1, 1, 0]
    table = cli("truth-table", CIRCUITS / "xor.toml", "--probe", "nand", "--json").json
    assert (table["outputs"], table["latency"]) == ([[1, 0], [1, 1], [1, 1], [0, 0]], 2)


def test_heat_illusion_follows_its_equations(simulate_example):
    signals = simulate_example("heat_illusion")
    assert (get_active_ticks(signals["heat"]), get_active_ticks(signals["cold"])) == (
        [3, 10, 13],
        [7, 8],
    )
    hot, cold = np.random.default_rng(0).integers(2, size=(2, 200))
    signals = simulate_example("heat_illusion", {"hot_skin": hot, "cold_skin": cold})
    assert get_active_ticks(signals["heat"][3:]) == get_active_ticks(
        hot[2:-1] | (cold[:-3] & (1 - cold[1:-2]))
    )
    assert get_active_ticks(signals["cold"][2:]) == get_active_ticks(cold[1:-1] & cold[:-2])


def test_memory_loop_holds_until_reset(simulate_example):
    assert get_active_ticks(simulate_example("memory_loop")["memory"]) == [2, 3, 4, 5]


def test_oscillator_has_period_six(simulate_example):
    assert (
        simulate_example("oscillator", ticks=18)["clock"][:, 0].tolist() == [1, 1, 1, 0, 0, 0] * 3
    )


def test_counter_counts_modulo_eight(simulate_example):
    pulses = np.loadtxt(CIRCUITS / "counter.csv", skiprows=1)
    assert pulses.sum() > 8
    assert (simulate_example("counter")["bits"] @ [1, 2, 4]).tolist() == (
        pulses.cumsum() % 8
    ).tolist()


def test_serial_adder_computes_the_sum(simulate_example):
    def decode_bits(bits):
        return sum(int(bit) << position for position, bit in enumerate(np.ravel(bits)))

    assert decode_bits(simulate_example("serial_adder")["sum"]) == 45 + 27
    x = np.vstack([np.random.default_rng(0).integers(2, size=(100, 2)), [0, 0]])
    assert decode_bits(simulate_example("serial_adder", {"x": x})["sum"]) == decode_bits(
        x[:, 0]
    ) + decode_bits(x[:, 1])


def test_noise_canceller_needs_stochastic_rounding_in_8_bits(capsys):
    runpy.run_path(str(EXAMPLES / "noise_canceller.py"))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    reduction_db = {backend: float(decibels) for backend, decibels, _ in rows}
    assert reduction_db["float"] > 30 and reduction_db["fixed:s16/14"] > 30
    assert (
        reduction_db["fixed:s8/6"] < 5
        and reduction_db["fixed:s8/6,update_rounding=stochastic"] > 17
    )


@pytest.mark.parametrize("name", EXAMPLE_NAMES)
def test_commands_in_example_comments_succeed(cli, name):
    assert name in cli("example").out
    assert f"{name}.toml" in cli("example", name).out
    lines = Path(f"{name}.toml").read_text().splitlines()
    commands = [shlex.split(line)[2:] for line in lines if line.startswith("#   neurosim")]
    assert commands and all(cli(*command).code == 0 for command in commands)


def test_copy_does_not_overwrite_files(cli):
    Path("xor.toml").write_text("mine")
    outcome = cli("example", "xor")
    assert outcome.code == 2 and "xor.toml exists" in outcome.err
    assert Path("xor.toml").read_text() == "mine" and not Path("xor.csv").exists()
    assert [cli("example", "xor", "--out", "new/directory").code for _ in range(2)] == [0, 0]
    assert 'did you mean "counter"' in cli("example", "countr").err


def test_schema_accepts_examples_and_rejects_invalid_layers(cli):
    schema = cli("schema").json
    jsonschema.Draft202012Validator.check_schema(schema)
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    for name in EXAMPLE_NAMES:
        assert is_valid(tomllib.loads((CIRCUITS / f"{name}.toml").read_text())), name
    assert is_valid(neurosim.synthesize("0110").definition)
    for layer in ({"size": 0}, {"size": 1, "treshold": 1}, {"size": 1, "transfer": "sigmoid"}):
        assert not is_valid({"layers": {"y": layer}})
