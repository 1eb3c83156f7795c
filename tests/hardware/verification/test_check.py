"""`check`, on an LMS filter written independently of the exporters, and on edited vectors."""

import subprocess
from pathlib import Path

import pytest

import neurosim
from tests.hardware.toolchain import require_tools

RTL_DIRECTORY = Path(__file__).parents[3] / "examples" / "rtl"
SIGNAL_MAP = {"x": "sample", "y.target": "desired", "y": "estimate", "y.delta": "residual@4"}
OPTIONS = {"learn": True, "map": SIGNAL_MAP, "valid": "strobe", "latency": 3}
FLAGS = [
    "--learn",
    "--valid=strobe",
    "--latency=3",
    *(f"--map={a}={b}" for a, b in SIGNAL_MAP.items()),
]


@pytest.fixture(scope="module")
def lms_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "lms.npz"
    options = {"rule": "adaline", "rate": 0.125, "epochs": 0, "sequence": True, "out": path}
    backend = "fixed:s16/12,rounding=half_up"
    neurosim.train(
        RTL_DIRECTORY / "echo.csv", network=RTL_DIRECTORY / "lms.toml", backend=backend, **options
    )
    return path


def simulate_filter(directory, **parameters):
    settings = [f"-Plms_bench.{name}={value}" for name, value in parameters.items()]
    sources = [RTL_DIRECTORY / "lms_bench.v", RTL_DIRECTORY / "lms_filter.v"]
    subprocess.run(["iverilog", "-o", "bench", *settings, *sources], cwd=directory, check=True)
    subprocess.run(["vvp", "bench"], cwd=directory, check=True, capture_output=True)
    return directory / "trace.vcd"


def write_edited_trace(directory, edit_rows):
    """Copies the example trace after `edit_rows` has changed it. Its arguments are all rows, and
    the rows with a valid estimate.
    """
    rows = [line.split(",") for line in (RTL_DIRECTORY / "trace.csv").read_text().splitlines()]
    edit_rows(rows, [row for row in rows if row[3] == "1"])
    (directory / "trace.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    return directory / "trace.csv"


@require_tools("iverilog")
def test_filter_matches_in_vcd_and_csv(lms_model, tmp_path):
    dump = simulate_filter(tmp_path, SAMPLES=300)
    result = neurosim.check(
        lms_model, dump, **OPTIONS | {"map": SIGNAL_MAP | {"y.weights": "coeffs@5"}}
    )
    assert result.passed and (result.steps, result.values) == (300, 1800)
    assert neurosim.check(lms_model, tmp_path / "trace.csv", **OPTIONS).values == 600
    signal_map = SIGNAL_MAP | {"y.delta": "filter.residual@1"}
    assert neurosim.check(
        lms_model, dump, learn=True, map=signal_map, valid="strobe", output_valid="done"
    )


@require_tools("iverilog")
def test_truncation_is_detected_and_explained(lms_model, tmp_path, cli):
    dump = simulate_filter(tmp_path, SAMPLES=100, TRUNCATE=1)
    outcome = cli("check", lms_model, dump, *FLAGS, "--map", "y.weights=coeffs@5")
    assert outcome.code == 1 and "The whole trace matches with rounding=floor." in outcome.out
    assert cli("check", lms_model, dump, *FLAGS, "--backend", "fixed:rounding=floor").code == 0


@require_tools("iverilog")
def test_unknown_value_in_vcd_fails(lms_model, tmp_path):
    result = neurosim.check(lms_model, simulate_filter(tmp_path), **OPTIONS | {"latency": 2})
    assert not result.passed and result.difference.found is None
    assert "X or Z" in str(result) and result.explanations == ("--latency 3",)


def test_first_mismatch_reports_location_and_values(lms_model, tmp_path, cli):
    expected = []

    def edit_rows(rows, result_rows):
        expected.append(int(result_rows[17][4]))
        result_rows[17][4], result_rows[30][4] = str(expected[0] + 1), "0"

    trace = write_edited_trace(tmp_path, edit_rows)
    outcome = cli("check", lms_model, trace, *FLAGS)
    assert outcome.code == 1 and outcome.out.startswith("FAIL: step 17, y_output, neuron 0\n")
    assert (
        f"simulator  {expected[0]} " in outcome.out
        and f"trace      {expected[0] + 1} " in outcome.out
    )
    assert '"passed": false' in cli("check", lms_model, trace, *FLAGS, "--json").out


@pytest.mark.parametrize(
    ("edit_rows", "message"),
    [
        (lambda rows, result_rows: result_rows[5].__setitem__(4, "z"), "X or Z"),
        (lambda rows, result_rows: result_rows[5].__setitem__(4, "0x1x2f"), "X or Z"),
        (lambda rows, result_rows: result_rows[5].__setitem__(0, "x"), "'strobe' is X or Z"),
        (
            lambda rows, result_rows: rows.__delitem__(slice(rows.index(result_rows[9]), None)),
            "is short",
        ),
        (lambda rows, result_rows: rows.__delitem__(slice(1, None)), "no values were compared"),
        (
            lambda rows, result_rows: [row.__setitem__(0, "0") for row in rows[1:]],
            "no step is valid",
        ),
    ],
)
@pytest.mark.parametrize("data", [[], ["--data", RTL_DIRECTORY / "echo.csv"]])
def test_inconclusive_trace_fails(edit_rows, message, data, lms_model, tmp_path, cli):
    assert cli("check", lms_model, RTL_DIRECTORY / "trace.csv", *FLAGS, *data).code == 0
    outcome = cli("check", lms_model, write_edited_trace(tmp_path, edit_rows), *FLAGS, *data)
    assert outcome.code == 1 and message in outcome.out


def test_inputs_only_or_short_trace_fails(lms_model, cli):
    outcome = cli(
        "check",
        lms_model,
        RTL_DIRECTORY / "trace.csv",
        "--map=x=sample",
        "--data",
        RTL_DIRECTORY / "echo.csv",
    )
    assert outcome.code == 1 and "no values were compared" in outcome.out
    outcome = cli("check", lms_model, RTL_DIRECTORY / "trace.csv", *FLAGS, "--steps", 41)
    assert outcome.code == 1 and "40 of 41 steps" in outcome.out


def test_hex_words_are_twos_complement(lms_model, tmp_path):
    def edit_rows(rows, result_rows):
        for row in result_rows:
            row[4] = f"0x{int(row[4]) % 2**16:04x}"

    assert neurosim.check(lms_model, write_edited_trace(tmp_path, edit_rows), **OPTIONS).passed


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--map=y=estimat", "has no signal 'estimat' for --map"),
        ("--map=z=estimate", "--map names no signal 'z'"),
        ("--map=y[1]=estimate", "y_output has 1 word"),
        ("--map=estimate", "should be OURS=YOURS"),
        ("--clock=tick", "has no signal 'tick' for --clock"),
    ],
)
def test_unknown_name_is_input_error(flag, message, lms_model, cli):
    outcome = cli("check", lms_model, RTL_DIRECTORY / "trace.csv", *FLAGS, flag)
    assert outcome.code == 2 and message in outcome.err


@pytest.mark.parametrize(
    "modes", ["overflow=wrap", "update_rounding=toward_zero", "rounding=floor,overflow=wrap"]
)
def test_matching_modes_are_reported(modes, tmp_path):
    model = neurosim.train("iris", backend="fixed:s8/5", hidden=3, epochs=5, rate=32).model
    options = {"data": "iris", "learn": True, "steps": 40}
    neurosim.export(model, to="vectors", out=tmp_path, backend=f"fixed:s8/5,{modes}", **options)
    trace = tmp_path / "vectors.csv"
    assert modes in neurosim.check(model, trace, **options).explanations
    assert neurosim.check(model, trace, learn=True, backend=f"fixed:s8/5,{modes}").passed


def test_weight_mismatch_reports_neuron_and_input(tmp_path):
    model = neurosim.train("iris", backend="fixed", hidden=3, epochs=1).model
    neurosim.export(model, to="vectors", out=tmp_path, data="iris", learn=True, steps=9)
    rows = [line.split(",") for line in (tmp_path / "vectors.csv").read_text().splitlines()]
    rows[8][rows[0].index("hidden_weights[6]")] = "1"
    (tmp_path / "custom.csv").write_text("\n".join(map(",".join, rows)))
    result = neurosim.check(model, tmp_path / "custom.csv", learn=True)
    assert str(result).startswith("FAIL: step 7, hidden_weights, neuron 1, line 2\n")
    assert "No other latency, mode" in str(result)


@require_tools("iverilog")
def test_circuit_with_packed_buses_passes(tmp_path):
    adder = RTL_DIRECTORY.parent / "circuits" / "serial_adder.toml"
    neurosim.export(adder, to="verilog", out=tmp_path)
    (tmp_path / "dump.v").write_text("module dump; initial $dumpvars(0, network_test); endmodule")
    command = "iverilog -o bench dump.v network_test.v network_core.v && vvp bench"
    subprocess.run(command, shell=True, cwd=tmp_path, check=True, capture_output=True)
    signal_map = {"x": "sensor", "sum": "sum_out"}
    options = {"map": signal_map, "valid": "enable", "latency": 1, "steps": 99}
    result = neurosim.check(adder, tmp_path / "dump.vcd", **options)
    assert result.passed and (result.values, result.unchecked_steps) == (99, 1)
