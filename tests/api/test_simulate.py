"""The `simulate` command: its output formats, saved states and error messages."""

import csv
import io
import json
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from vcd.reader import TokenKind, tokenize

from neurosim import InputError, Simulator, simulate
from neurosim.network.builder import NetworkBuilder

LEAKY_INTEGRATOR = """
[inputs]
x = 1
[layers."{layer_name}"]
size = 2
transfer = "linear"
[[connections]]
from = "x"
to = "{layer_name}"
weights = [[1], [-0.75]]
[[connections]]
from = "{layer_name}"
to = "{layer_name}"
synapses = [[0, 0, 0.5, 1], [1, 1, 0.5, 2]]
"""
IMPULSE_RESPONSE = [[0, 0], [1, -0.75], [0.5, 0], [0.25, -0.375], [0.125, 0], [0.0625, -0.1875]]
SPECIAL_CHARACTER_NAMES = ["première couche", "Ωμέγα $end", "$var", '=a,\\"b\\"', "<b>$x^$</b>"]


@pytest.fixture
def simulate_cli(cli):
    """Runs `neurosim simulate` for 6 ticks on LEAKY_INTEGRATOR."""

    def run_command(*options, layer_name="y", input_csv="x\n1\n"):
        Path("net.toml").write_text(
            LEAKY_INTEGRATOR.format(layer_name=layer_name), encoding="utf-8"
        )
        Path("in.csv").write_text(input_csv)
        return cli("simulate", "net.toml", "--input", "in.csv", "--ticks", 6, *options)

    return run_command


def test_json_has_every_layer_and_probe(simulate_cli):
    assert simulate_cli("--json").json["signals"] == {"y": IMPULSE_RESPONSE}
    signals = simulate_cli("--json", "--probe", "y.potential", "--probe", "x").json["signals"]
    assert signals == {
        "y": IMPULSE_RESPONSE,
        "y.potential": IMPULSE_RESPONSE,
        "x": [[1]] + [[0]] * 5,
    }
    assert simulate_cli("--json", "--only", "y[1]").json["signals"] == {
        "y[1]": [p[1:] for p in IMPULSE_RESPONSE]
    }


def test_table_and_waveform_show_the_signals(simulate_cli):
    table = [line.split() for line in simulate_cli().out.splitlines()]
    assert table[0] == ["tick", "x", "y[0]", "y[1]"]
    assert table[5] == ["3", "0", "0.25", "-0.375"]
    assert simulate_cli("--waveform").out.splitlines()[:4] == [
        "tick  0",
        "x     ▇▁▁▁▁▁  0 to 1",
        "y[0]  ▁▇▄▃▂▁  0 to 1",
        "y[1]  ▇▁▇▄▇▅  -0.75 to 0",
    ]
    assert "... and 800 more ticks; --csv writes them all" in simulate_cli("--ticks", 1000).out


def test_csv_is_exact_and_round_trips(simulate_cli):
    text = simulate_cli("--csv", "-", input_csv="x\n0.1\n0.7\n").out
    rows = list(csv.reader(io.StringIO(text)))
    assert rows[0] == ["tick", "x", "y[0]", "y[1]"]
    assert [*map(float, rows[3])] == [2, 0, 0.7 + 0.05, -0.75 * 0.7]
    simulate_cli("--csv", "out.csv", input_csv=text)
    assert Path("out.csv").read_text() == text


def read_vcd(path):
    """Returns each variable's value at every tick, keyed by (name, width)."""
    names, values, current_values = {}, {}, {}
    with open(path, "rb") as file:
        for token in tokenize(file):
            if token.kind is TokenKind.VAR:
                names[token.data.id_code] = token.data.ref_str, token.data.size
            elif token.kind is TokenKind.CHANGE_TIME:
                for code, value in current_values.items():
                    history = values.setdefault(names[code], [])
                    history += [value] * (token.data - len(history))
            elif token.kind in (TokenKind.CHANGE_VECTOR, TokenKind.CHANGE_REAL):
                current_values[token.data.id_code] = token.data.value
    return values


def test_vcd_has_raw_buses_or_reals(simulate_cli):
    simulate_cli("--vcd", "fixed.vcd", "--backend", "fixed:s8/4,input=u3/1")
    assert read_vcd("fixed.vcd") == {
        ("x", 3): [2, 0, 0, 0, 0, 0],
        ("y[0]", 8): [0, 16, 8, 4, 2, 1],
        ("y[1]", 8): [0, 256 - 12, 0, 256 - 6, 0, 256 - 3],
    }
    simulate_cli("--vcd", "float.vcd")
    assert read_vcd("float.vcd")["y[1]", 64] == [row[1] for row in IMPULSE_RESPONSE]


def test_files_are_continuous_across_blocks(tmp_path):
    network = NetworkBuilder(x=1).layer("y", 1, "linear").connect("x", "y", [[1]], delay=5)
    codes = np.repeat(np.random.default_rng(0).integers(0, 100, 7000), 3)
    files = {kind: tmp_path / f"out.{kind}" for kind in ("csv", "vcd")}
    result = simulate(network, codes, backend="fixed:s8/2", raw=True, **files)
    expected = [0] * 5 + codes[:-5].tolist()
    assert read_vcd(files["vcd"])["y", 8] == expected
    assert np.loadtxt(files["csv"], delimiter=",", skiprows=1)[:, 2].tolist() == expected
    with pytest.raises(InputError, match='pass keep="all"'):
        _ = result.signals


@pytest.mark.parametrize("kind", ["csv", "vcd", "plot"])
def test_memory_does_not_grow_with_ticks(kind, tmp_path):
    network = NetworkBuilder().layer("y", 16, initial=1).connect("y", "y", -np.eye(16), delay=2000)
    peaks, path = [], tmp_path / f"out.{kind.replace('plot', 'png')}"
    for ticks in (1, 20_000, 80_000):
        tracemalloc.start()
        simulate(network, ticks=ticks, only="y[0:3]", keep="preview", **{kind: path})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 60_000 * 3 * 8 / 2


@pytest.mark.parametrize("escaped_name", SPECIAL_CHARACTER_NAMES)
def test_special_characters_survive_every_output_format(simulate_cli, escaped_name):
    name = json.loads(f'"{escaped_name}"')
    assert f"{name}[1]" in simulate_cli(layer_name=escaped_name).out
    assert f"{name}[1]" in simulate_cli("--waveform", layer_name=escaped_name).out
    assert list(simulate_cli("--json", layer_name=escaped_name).json["signals"]) == [name]
    simulate_cli(
        "--csv",
        "o.csv",
        "--vcd",
        "o.vcd",
        "--plot",
        "o.svg",
        "--backend",
        "fixed",
        layer_name=escaped_name,
    )
    with open("o.csv", encoding="utf-8") as file:
        assert next(csv.reader(file))[3] == "'" * name.startswith("=") + f"{name}[1]"
    assert name.replace("<", "&lt;").replace(">", "&gt;") in Path("o.svg").read_text("utf-8")
    if not shutil.which("vcd2fst"):
        pytest.skip("GTKWave's tools are not installed")
    subprocess.run(["vcd2fst", "o.vcd", "o.fst"], check=True, capture_output=True)
    round_trip = subprocess.run(
        ["fst2vcd", "o.fst"], check=True, capture_output=True
    ).stdout.decode()
    assert f"{name}[1] $end" in round_trip.replace("\N{NO-BREAK SPACE}", " ")
    assert "b1111010000000000 " in round_trip  # -0.75


def test_plot_of_many_neurons_is_a_raster(tmp_path):
    network = NetworkBuilder().layer("many", 900, "sign", bias=np.arange(900) - 300)
    simulate(network, ticks=2500, plot=tmp_path / "raster.svg")
    svg = (tmp_path / "raster.svg").read_text("utf-8")
    assert "<image" in svg
    assert "mean of 3 neurons, 3 ticks" in svg


def test_comparison_reports_the_first_difference(simulate_cli):
    backends = [f"--backend={b}" for b in ("float", "fixed:s8/2", "fixed")]
    assert simulate_cli(*backends).out.splitlines()[-2:] == [
        'fixed:s8/2 first differs at tick 3, in "y", neuron 1: -0.5 against -0.375; '
        "the largest difference is 0.125",
        "fixed agrees at every tick",
    ]
    runs = simulate_cli(*backends, "--probe", "y.potential", "--json").json["runs"]
    expected = {"tick": 3, "signal": "y.potential", "neuron": 1, "first": -0.375, "value": -0.5}
    assert [backend_run.get("difference") for backend_run in runs] == [None, expected, None]
    assert (
        simulate_cli(*backends, "--tolerance", 0.125, "--json").json["runs"][1]["difference"]
        is None
    )


def test_raw_mode_reads_and_writes_codes(simulate_cli):
    options = "--backend", "fixed:s10/6", "--raw", "--json"
    assert simulate_cli(*options, input_csv="x\n0x3A8\n").json["signals"]["y"][1] == [
        -88,
        66,
    ]  # -1.375
    assert simulate_cli(*options, "--raw-offset", 512, input_csv="x\n576\n").json["signals"]["y"][
        1
    ] == [64, -48]
    assert (
        "has the code 936, but s10/6 takes -512 to 511"
        in simulate_cli(*options, input_csv="x\n936\n").err
    )


def test_saved_run_resumes(simulate_cli):
    simulate_cli("--ticks", 2, "--save", "state.npz")
    resumed = simulate_cli("--ticks", 4, "--resume", "state.npz", "--json", input_csv="x\n0\n").json
    assert (resumed["first_tick"], resumed["signals"]["y"]) == (2, IMPULSE_RESPONSE[2:])
    assert simulate_cli("--ticks", 0, "--resume", "state.npz", "--save", "./state.npz").code == 0
    assert "uses that file" in simulate_cli("--resume", "state.npz", "--csv", "state.npz").err
    for other in (["--backend", "fixed"], ["--seed", 1]):
        assert (
            "another network, backend or seed" in simulate_cli("--resume", "state.npz", *other).err
        )
    Path("state.npz").write_bytes(Path("state.npz").read_bytes()[:-300])
    assert "is damaged" in simulate_cli("--resume", "state.npz").err


@pytest.mark.parametrize("key", ["tick", "outputs_0", "dues_0", "groups_0", "values_0"])
@pytest.mark.parametrize("corrupt", [lambda a: a.astype(np.int32) - 10**6, lambda a: np.tile(a, 2)])
def test_corrupt_state_is_rejected_without_side_effects(simulate_cli, key, corrupt):
    simulate_cli()
    simulator = Simulator("net.toml", backend="fixed")
    simulator.run([1], ticks=2)
    state = simulator.state()
    simulator.step()
    with pytest.raises(InputError, match="cannot resume from the state"):
        simulator.restore(state | {key: corrupt(state[key])})
    assert simulator.run(ticks=3).signals["y"].tolist() == IMPULSE_RESPONSE[3:]


def test_step_drives_a_closed_loop():
    network = NetworkBuilder(error=1).layer("drive", 1, "linear")
    simulator, level = Simulator(network.connect("error", "drive", [[0.5]], delay=0)), 0.0
    for _ in range(4):
        level += simulator.step({"error": 1 - level})["drive"][0]
    assert (level, simulator.tick) == (1 - 0.5**4, 4)
    for invalid_input in ([1, 2], np.nan, "one", {"error": [1, 2]}):
        with pytest.raises(InputError, match="a step takes 1 finite number"):
            simulator.step(invalid_input)


def test_divergence_logs_a_warning(caplog):
    network = NetworkBuilder().layer("y", 1, "linear", initial=1).connect("y", "y", [[10]])
    simulate(network, ticks=400)
    assert '"y.potential" diverged to infinity' in caplog.text


@pytest.mark.parametrize(
    ("options", "input_csv", "message"),
    [
        ([], "x\n0.5\nNaN\n", 'row 3, column "x"'),
        ([], "z\n1\n", 'has no column for the input "x"'),
        (["--ticks", -1], "1", "ticks should be an integer from 0 to 4,294,967,296, not -1"),
        (["--ticks", 10**15], "1", "ticks should be an integer"),
        (["--ticks", 10**9, "--json"], "1", "the limit is 50,000,000 in JSON"),
        (["--probe", "y.potentail"], "1", 'did you mean "y.potential"'),
        (["--only", "y[1:3]"], "1", '"y" has the indices 0 to 1'),
        (["--raw"], "1", "float has no raw codes"),
        (["--csv", "in.csv"], "1", "cannot write in.csv: this run uses that file"),
        (["--vcd", "no/such.vcd"], "1", "there is no folder"),
        (["--plot", "waves.txt"], "1", "must end in .png"),
        (["--backend", "fixed:s8/8"], "1", "connections[0].weights[0][0] is 1, outside s8/8"),
        (["--backend", "float", "--backend", "fixed", "--save", "s"], "1", "one backend"),
        (["--json", "--csv", "-"], "1", "choose one"),
    ],
)
def test_invalid_options_are_rejected(simulate_cli, options, input_csv, message):
    outcome = simulate_cli(*options, input_csv=input_csv)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert Path("in.csv").read_text() == input_csv


@pytest.mark.parametrize("overwritten_name", ["edges.csv", "chip.toml", "net.toml"])
@pytest.mark.parametrize("command", ["simulate --ticks 2 --csv", "truth-table --out"])
def test_input_files_are_not_overwritten(tmp_path, cli, command, overwritten_name):
    files = {
        "edges.csv": "from,to,weight\n0,0,1\n",
        "chip.toml": 'name = "fixed"\n',
        "net.toml": '[inputs]\nx = 1\n[layers.y]\nsize = 1\n[[connections]]\nfrom = "x"\n'
        'to = "y"\nsynapses = "edges.csv"\n',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    sources = tmp_path / "net.toml", "--backend", tmp_path / "chip.toml"
    result = cli(*command.split(), tmp_path / overwritten_name, *sources)
    assert result.code == 2 and "cannot write" in result.err
    assert (tmp_path / overwritten_name).read_text() == files[overwritten_name]
