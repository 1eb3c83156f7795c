"""The AXI4-Stream wrapper in Icarus Verilog, with seeded random stalls on every stream."""

import re

import numpy as np
import pytest

import neurosim
from neurosim.common.errors import InputError
from tests.hardware.random_designs import (
    make_edge_case_model,
    make_random_circuit,
    make_random_model,
)
from tests.hardware.toolchain import assert_lint_passes, require_tools, run_make

pytestmark = require_tools("iverilog", "verilator")

AXI_OPTIONS = {"to": "verilog", "interface": "axi-stream", "steps": 120}


def run_benches(directory, plusargs):
    """Returns the clock cycles from the first reading to the last result."""
    exit_code, output = run_make(directory, "test", f"PLUSARGS={plusargs}")
    assert exit_code == 0 and output.count("PASS") == 2, output
    return int(re.search(r"AXI4-Stream: (\d+) clock", output)[1])


def assert_wrapper_passes(directory):
    for seed in (1, 2):
        run_benches(directory, f"+seed={seed}")
    assert_lint_passes(directory)


def assert_timing_is_reported(result):
    """Without stalls, the bench measures the `latency` and `clocks` of the export's `result`."""
    expected = result.latency + (result.steps - 1) * max(result.clocks.values())
    assert run_benches(result.folder, "+no_stalls") == expected
    assert run_benches(result.folder, "+seed=3") > expected
    assert_lint_passes(result.folder)


def train_filter(rule="adaline", **options):
    inputs = np.random.default_rng(0).uniform(-1, 1, (50, 3))
    targets = inputs @ [0.5, -0.25, 0.125] if rule == "adaline" else inputs[:, 0] > inputs[:, 1]
    options |= {"rule": rule, "rate": 0.125, "epochs": 0, "scale": "none"}
    return neurosim.train(inputs, targets, backend="fixed:s10/7", **options).model, (
        inputs,
        targets,
    )


@pytest.mark.parametrize(
    ("seed", "learn", "parallelism"), [(4, True, 1), (6, False, 1), (9, True, 2), (11, True, 3)]
)
def test_sequenced_core(tmp_path, seed, learn, parallelism):
    model, rows = make_random_model(seed)
    options = AXI_OPTIONS | {"learn": learn, "parallelism": parallelism}
    neurosim.export(model, out=tmp_path, data=rows, **options)
    assert_wrapper_passes(tmp_path)


@pytest.mark.parametrize("parallelism", [1, "full"])
def test_several_inputs_and_outputs_in_extreme_formats(tmp_path, parallelism):
    model, rows = make_edge_case_model(1)
    neurosim.export(model, out=tmp_path, data=rows, parallelism=parallelism, **AXI_OPTIONS)
    assert_wrapper_passes(tmp_path)


@pytest.mark.parametrize("parallelism", [1, "full"])
def test_unsupervised_learner(tmp_path, parallelism):
    model = neurosim.train("iris", rule="plain-hebb", epochs=0, backend="fixed:s10/7").model
    neurosim.export(model, out=tmp_path, learn=True, parallelism=parallelism, **AXI_OPTIONS)
    assert_wrapper_passes(tmp_path)


@pytest.mark.parametrize("options", [{}, {"parallelism": "full", "stages": 4}])
@pytest.mark.parametrize("output", ["values", "class"])
def test_reported_clocks_and_latency_are_measured(tmp_path, options, output):
    model = neurosim.train("iris", hidden=3, epochs=5, backend="fixed:s8/4").model
    options = AXI_OPTIONS | options | {"output": output, "name": "iris"}
    assert_timing_is_reported(neurosim.export(model, out=tmp_path, **options))


@pytest.mark.parametrize(("rule", "delay"), [("adaline", 0), ("adaline", 4), ("perceptron", 2)])
def test_unrolled_learner_takes_a_row_per_clock(tmp_path, rule, delay):
    model, rows = train_filter(rule, update_delay=delay)
    options = AXI_OPTIONS | {"learn": True, "parallelism": "full"}
    result = neurosim.export(model, out=tmp_path, data=rows, **options)
    assert result.clocks["learning"] == 1
    assert_timing_is_reported(result)


def test_unrolled_circuit(tmp_path):
    network, backend, rows = make_random_circuit(0)
    options = AXI_OPTIONS | {"backend": backend, "parallelism": "full"}
    neurosim.export(network, out=tmp_path, data=rows, **options)
    assert_wrapper_passes(tmp_path)


@pytest.mark.parametrize(
    ("name", "original", "replacement"),
    [
        ("axis", ".out_ready(m_axis_tready)", ".out_ready(1'b1)"),
        ("axis", "out_last && is_last_row", "out_last"),
        ("axis", ".learn(in_tuser)", ".learn(1'b1)"),
        ("axis_register", "skid_valid ? skid_data : in_data", "in_data"),
    ],
)
def test_bench_detects_a_faulty_wrapper(tmp_path, name, original, replacement):
    model, rows = train_filter()
    neurosim.export(model, out=tmp_path, data=rows, learn=True, **AXI_OPTIONS)
    path = tmp_path / f"network_{name}.v"
    assert original in path.read_text()
    path.write_text(path.read_text().replace(original, replacement))
    exit_code, output = run_make(tmp_path, "test")
    assert exit_code != 0 and "FAIL" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": "c"}, "--interface applies to --to verilog"),
        ({"interface": "axi"}, '--interface cannot be "axi"'),
        ({}, "needs --parallelism full"),
    ],
)
def test_unsupported_option_is_rejected(tmp_path, options, message):
    network, backend, _ = make_random_circuit(0)
    with pytest.raises(InputError, match=message):
        neurosim.export(network, out=tmp_path, backend=backend, **AXI_OPTIONS | options)
