"""Verilog cores with several lanes, against the simulator's golden vectors and their own timing."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim.common.errors import InputError
from tests.hardware.random_designs import (
    make_edge_case_model,
    make_random_learner,
    make_random_model,
)
from tests.hardware.toolchain import (
    assert_bench_passes,
    assert_lint_passes,
    corrupt_colliding_reads,
    require_tools,
    run_make,
)

COUNTER = Path(__file__).parents[2] / "examples" / "circuits" / "counter.toml"
LANE_COUNTS = 2, 3, 4, 5, 7, 16, 6  # seven of them, so that they meet each of the six rules
LEARNERS = [
    {"rule": "backprop", "momentum": 0.5, "weight_decay": 0.03},
    {"rule": "adaline", "normalised": True},
    {"rule": "competitive", "units": 5, "has_layer_formats": False},
    {"rule": "hebb", "units": 3, "anneal": 30, "has_layer_formats": False},
    {"rule": "bcm", "units": 5},
    {"rule": "perceptron", "reinforcement": "gamma"},
    {"rule": "ica", "units": 2, "has_layer_formats": False},
]
# With every stream always ready, prints the clock at each row's first reading and last output.
TIMING_BENCH = """
module timing;
    reg clk = 0, rst = 1, learn = 0, is_first = 1;
    wire in_ready, out_valid, out_last;
    integer clock = 0, row = 0;
    network_core core (.clk(clk), .rst(rst), .in_valid(1'b1), .in_ready(in_ready), .in_data(0),
        .learn(learn), .target_valid(1'b1), .target_data(0), .weight_valid(1'b0),
        .out_ready(1'b1), .out_valid(out_valid), .out_last(out_last));
    always #1 clk = !clk;
    always @(posedge clk) begin
        rst <= 0;
        clock = clock + 1;
        if (in_ready && is_first || out_valid && out_last) begin
            $display("clock %0d", clock);
            is_first <= out_valid;
            row = row + out_valid;
            learn <= row > 0;
            if (row == 3) $finish;
        end
    end
endmodule
"""

pytestmark = require_tools("iverilog", "verilator")


def assert_core_matches(model, rows, directory, lane_count, **options):
    """The generated bench stalls every stream at random."""
    options = {"data": rows, "steps": 60, "parallelism": lane_count} | options
    result = neurosim.export(model, to="verilog", out=directory, **options)
    assert_lint_passes(directory)
    corrupt_colliding_reads(directory)
    assert_bench_passes(directory)
    return result


def assert_timing_matches(result):
    (result.folder / "timing.v").write_text(TIMING_BENCH)
    command = "iverilog -o timing timing.v network_core.v && vvp timing"
    process = subprocess.run(command, shell=True, cwd=result.folder, capture_output=True, text=True)
    starts, ends = np.array(re.findall(r"clock (\d+)", process.stdout), int).reshape(3, 2).T
    assert np.diff(starts).tolist() == [result.clocks["inference"], result.clocks["learning"]]
    assert (ends - starts).tolist() == [result.latency] * 3


def export_timed_core(model, directory, lane_count, **options):
    options |= {"learn": True, "steps": 2, "parallelism": lane_count}
    result = neurosim.export(model, to="verilog", out=directory, **options)
    assert_timing_matches(result)
    return result


@pytest.fixture(scope="module")
def iris_model():
    options = {"hidden": 5, "transfer": "relu", "output_transfer": "linear", "loss": "squared"}
    return neurosim.train("iris", backend="fixed:s6/4", epochs=1, weight_decay=0, **options).model


@pytest.mark.parametrize("seed", range(18))
def test_learning_matches(seed, tmp_path):
    model, rows = make_random_model(seed, softmax=seed % 9 == 0, max_size=10)
    assert_core_matches(model, rows, tmp_path, LANE_COUNTS[seed % 7], learn=True)


@pytest.mark.parametrize("seed", range(20, 26))
def test_inference_matches(seed, tmp_path):
    model, rows = make_random_model(seed, max_size=20)
    assert_core_matches(model, rows, tmp_path, LANE_COUNTS[seed % 7], steps=20)


@pytest.mark.parametrize("seed", range(len(LEARNERS)))
def test_other_rules_match(seed, tmp_path):
    model, rows = make_random_learner(seed, max_size=7, **LEARNERS[seed])
    assert_core_matches(model, rows, tmp_path, LANE_COUNTS[seed % 3], learn=True)


@pytest.mark.parametrize("seed", range(4))
def test_edge_case_formats_and_topologies_match(seed, tmp_path):
    model, rows = make_edge_case_model(seed, max_size=5)
    assert_core_matches(model, rows, tmp_path, LANE_COUNTS[seed], learn=True)


@pytest.mark.parametrize("lane_count", [2, 3])
def test_class_output_matches(lane_count, iris_model, tmp_path):
    assert_core_matches(iris_model, "iris", tmp_path, lane_count, output="class", steps=150)


@pytest.mark.parametrize(("seed", "lane_count"), [(0, 1), (0, 3), (3, 4), (5, 1), (11, 2)])
def test_reported_clocks_and_latency_match_the_core(seed, lane_count, tmp_path):
    model, _ = make_random_model(seed, softmax=seed == 0, max_size=10)
    export_timed_core(model, tmp_path, lane_count)


def test_64_32_10_learner_on_32_lanes_takes_at_most_300_clocks(tmp_path):
    options = {"hidden": 32, "transfer": "logistic", "output_transfer": "logistic", "epochs": 1}
    model = neurosim.train("digits", backend="fixed:s16/12", **options).model
    assert export_timed_core(model, tmp_path, 32, data="digits").clocks["learning"] <= 300
    assert_bench_passes(tmp_path)


@require_tools("yosys")
def test_synthesized_netlist_passes_the_bench(iris_model, tmp_path):
    options = {"data": "iris", "steps": 10, "learn": True, "rate": 0.25, "parallelism": 3}
    neurosim.export(iris_model, to="verilog", out=tmp_path, **options)
    script = "read_verilog network_core.v; synth -flatten; write_verilog network_core.v"
    subprocess.run(["yosys", "-q", "-p", script], cwd=tmp_path, check=True)
    assert_bench_passes(tmp_path)


@require_tools("yosys", "nextpnr-ice40")
def test_make_pnr_prints_cells_and_clock_rate(tmp_path):
    model = neurosim.train("and", rule="perceptron", backend="fixed:s6/3").model
    neurosim.export(model, to="verilog", out=tmp_path, parallelism=2, steps=1)
    exit_code, output = run_make(tmp_path, "pnr", "DEVICE=hx1k", "PACKAGE=tq144")
    assert exit_code == 0, output
    lut_count = int(re.search(r"SB_LUT4 +(\d+)", output)[1])
    assert 0 < lut_count <= int(re.search(r"ICESTORM_LC: +(\d+)/ 1280", output)[1])
    assert float(re.search(r"Max frequency: ([\d.]+) MHz", output)[1]) > 12


def test_lanes_beyond_the_longest_loop_add_no_logic(iris_model, tmp_path, caplog):
    for lane_count in (5, 10**9):
        neurosim.export(
            iris_model, to="verilog", out=tmp_path / str(lane_count), parallelism=lane_count
        )
    assert len({path.read_text() for path in tmp_path.glob("*/network_core.v")}) == 1
    assert caplog.text.count("so the core has 5 lanes") == 1


def test_command_prints_clocks_and_latency(cli, tmp_path):
    neurosim.train("iris", backend="fixed", epochs=1, out=tmp_path / "iris.npz")
    arguments = "export", tmp_path / "iris.npz", "--to", "verilog", "--out", tmp_path / "rtl"
    serial = cli(*arguments, "--json").json
    parallel = cli(*arguments, "--json", "--parallelism", "4").json
    assert parallel["latency"] < parallel["clocks"]["inference"] < serial["clocks"]["inference"]
    text = cli(*arguments, "--parallelism", "4").out
    assert f"clocks    {parallel['clocks']['inference']} for inference" in text
    assert f"latency   {parallel['latency']} clocks" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parallelism": 0}, '--parallelism must be a positive integer or full, not "0"'),
        ({"parallelism": 2.5}, '--parallelism must be .* not "2.5"'),
        ({"parallelism": "max"}, '--parallelism must be .* not "max"'),
        ({"parallelism": 2, "to": "c"}, "--parallelism applies to --to verilog"),
        ({"parallelism": 2, "stages": 3}, "--stages applies to --parallelism full"),
        ({"parallelism": "full", "stages": 0}, "--stages must be a positive integer"),
        ({"parallelism": 2}, "--parallelism 2 applies to a model"),
    ],
)
def test_invalid_options_are_refused_by_name(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        neurosim.export(COUNTER, out=tmp_path / "rtl", **{"to": "verilog"} | options)
    assert not (tmp_path / "rtl").exists()
