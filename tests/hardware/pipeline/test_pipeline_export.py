"""`--parallelism full` in Icarus, against the simulator's golden vectors."""

import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim.backends.formats import ROUNDING_MODES
from tests.hardware.random_designs import (
    make_edge_case_model,
    make_random_circuit,
    make_random_learner,
    make_random_model,
)
from tests.hardware.toolchain import (
    assert_bench_passes,
    assert_lint_passes,
    read_hex_words,
    require_tools,
    run_make,
)

pytestmark = require_tools("iverilog", "verilator", "yosys")

STAGE_COUNTS = [None, 1, 2, 5]
DELAYED_LMS = Path(__file__).parents[3] / "examples" / "rtl" / "delayed_lms.py"


def export_pipeline(source, directory, **options):
    return neurosim.export(source, to="verilog", out=directory, parallelism="full", **options)


def assert_pipeline_passes(source, directory, seed, **options):
    stages = STAGE_COUNTS[seed % len(STAGE_COUNTS)]
    result = export_pipeline(source, directory, stages=stages, **{"steps": 70} | options)
    assert_bench_passes(directory)
    assert_lint_passes(directory)
    assert set(result.clocks.values()) == {1} and result.latency == (stages or result.latency)


def make_network(*matrices, transfer="linear", bias=0):
    names = ["x", *(f"layer{index}" for index in range(len(matrices)))]
    return {
        "inputs": {"x": len(matrices[0][0])},
        "layers": {
            name: {"size": len(matrix), "transfer": transfer, "bias": bias}
            for name, matrix in zip(names[1:], matrices, strict=True)
        },
        "connections": [
            {"from": names[index], "to": names[index + 1], "weights": matrix, "delay": 0}
            for index, matrix in enumerate(matrices)
        ],
    }


def count_adders(directory):
    return len(re.findall(r"^ *wire .* [+-] ", (directory / "network_core.v").read_text(), re.M))


@pytest.mark.parametrize("seed", range(20, 29))
def test_inference_matches(seed, tmp_path):
    model, rows = make_random_model(seed, softmax=seed == 24)
    assert_pipeline_passes(model, tmp_path, seed, data=rows)


@pytest.mark.parametrize("seed", range(9))
def test_learning_matches_with_any_update_delay(seed, tmp_path):
    model, rows = make_random_model(seed)
    assert_pipeline_passes(model, tmp_path, seed, data=rows, learn=True, update_delay=seed % 5)


@pytest.mark.parametrize("seed", range(4))
def test_edge_case_formats_match(seed, tmp_path):
    model, rows = make_edge_case_model(seed)
    assert_pipeline_passes(model, tmp_path, seed, data=rows, learn=seed < 2)


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_pipelined_circuit_with_feedback_matches(seed, tmp_path):
    network, backend, rows = make_random_circuit(seed)
    assert_pipeline_passes(network, tmp_path, seed, data=rows, backend=backend)


@pytest.mark.parametrize(
    "options",
    [
        {"rule": "competitive", "units": 3, "has_layer_formats": False},
        {"rule": "hebb", "units": 2, "anneal": 40, "has_layer_formats": False},
        {"rule": "adaline", "momentum": 0.5, "weight_decay": 0.03},
    ],
    ids=lambda options: options["rule"],
)
def test_update_with_state_matches_and_cannot_be_delayed(options, tmp_path):
    model, rows = make_random_learner(2, **options)
    assert_pipeline_passes(model, tmp_path, 3, data=rows, learn=True)
    with pytest.raises(neurosim.InputError, match="--update-delay"):
        export_pipeline(model, tmp_path, data=rows, learn=True, update_delay=2)


@pytest.mark.parametrize("transfer", ["linear", "relu"])
@pytest.mark.parametrize("mode", [mode for mode in ROUNDING_MODES if mode != "stochastic"])
def test_every_input_is_rounded_twice_correctly(mode, transfer, tmp_path):
    """Both roundings meet ties of either sign and parity, and both formats saturate."""
    network = make_network([[1], [-0.75], [0.25]], transfer=transfer, bias=0.125)
    backend = f"fixed:s8/4,potential=s6/3,activation=s3/1,rounding={mode}"
    rows = np.arange(-128, 128)[:, None] / 16
    export_pipeline(network, tmp_path, data=rows, backend=backend, stages=2)
    assert_bench_passes(tmp_path)


def test_class_output_matches(tmp_path):
    model = neurosim.train("iris", backend="fixed:s8/4", hidden=4, epochs=20).model
    assert_pipeline_passes(model, tmp_path, 0, data="iris", output="class", steps=150)
    assert set(read_hex_words(tmp_path / "class.hex")) == {0, 1, 2}


def test_synthesized_netlist_passes_the_bench(tmp_path):
    rng = np.random.default_rng(0)
    network = make_network(rng.uniform(-1, 1, (4, 3)), rng.uniform(-1, 1, (2, 4)), transfer="relu")
    export_pipeline(network, tmp_path, backend="fixed:s6/4", stages=3)
    script = "read_verilog network_core.v; synth; write_verilog network_core.v"
    subprocess.run(["yosys", "-q", "-p", script], cwd=tmp_path, check=True)
    assert_bench_passes(tmp_path)


@pytest.mark.parametrize(
    ("weights", "adder_count"),
    [
        ([[0, 4, 0]], 0),  # zeros and a shift
        ([[1, 1, 0], [2, 2, 1], [1, 1, 4]], 3),  # x0 + x1 is shared; otherwise 5
        ([[85]], 2),  # 5 * 17; its four digits would take 3
    ],
)
def test_adder_count_is_minimal(weights, adder_count, tmp_path):
    backend = "fixed:s16/0,input=u8/0"
    export_pipeline(make_network(weights), tmp_path, backend=backend, sensor="u8/0", stages=1)
    assert_bench_passes(tmp_path)
    assert count_adders(tmp_path) == adder_count


@pytest.mark.parametrize(("weight", "saturates"), [(63, False), (64, True)])
def test_saturation_exists_only_where_it_can_occur(weight, saturates, tmp_path):
    """255 * (65 + 63) fits s16, and 255 * (65 + 64) does not."""
    options = {"backend": "fixed:s16/0,input=u8/0", "sensor": "u8/0", "data": np.full((1, 2), 255)}
    export_pipeline(make_network([[65, weight]]), tmp_path, **options)
    assert_bench_passes(tmp_path)
    assert (" ? " in (tmp_path / "network_core.v").read_text()) == saturates


def test_delayed_lms_example_converges_to_the_echo_path(tmp_path):
    example = runpy.run_path(str(DELAYED_LMS))
    assert example["export_filter"](tmp_path).clocks["learning"] == 1
    assert_bench_passes(tmp_path)
    codes = np.array(read_hex_words(tmp_path / "y_weights.hex"), np.uint16).view(np.int16)
    np.testing.assert_allclose(codes / 2**15, example["ECHO_PATH"], atol=2 / 128)


@pytest.mark.parametrize(
    ("original", "faulty", "signal"),
    [
        ("in_valid && valid[2]", "in_valid && valid[1]", "out_valid"),
        ("enable && in_valid", "in_valid", "."),
        ("out_data <= {", "out_data <= 1 ^ {", "y_output"),
        ("'d0: weight_read_data <=", "'d0: weight_read_data <= 1 ^", "y_weights"),
    ],
)
def test_bench_detects_a_fault(original, faulty, signal, tmp_path):
    model, rows = make_random_model(2)
    export_pipeline(model, tmp_path, data=rows, learn=True, update_delay=2, stages=3)
    core = tmp_path / "network_core.v"
    core.write_text(core.read_text().replace(original, faulty))
    exit_code, output = run_make(tmp_path, "test")
    assert exit_code != 0 and re.search(f"FAIL: .* of {signal}", output)


def test_oversized_network_is_refused(tmp_path):
    with pytest.raises(neurosim.InputError, match="limit in unrolled Verilog is 500,000"):
        export_pipeline(make_network(np.zeros((710, 710))), tmp_path, steps=1)
