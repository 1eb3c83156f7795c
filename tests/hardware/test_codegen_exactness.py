"""Compiled C and simulated Verilog against the simulator's own golden vectors."""

import numpy as np
import pytest

import neurosim
from tests.hardware.random_designs import (
    make_edge_case_model,
    make_random_circuit,
    make_random_model,
)
from tests.hardware.toolchain import (
    SANITIZER_FLAGS,
    assert_bench_passes,
    assert_lint_passes,
    read_hex_words,
    require_tools,
    run_make,
)

C = pytest.param("c", marks=require_tools("cc"))
VERILOG = pytest.param("verilog", marks=require_tools("iverilog"))


def assert_export_passes(to, directory):
    assert_bench_passes(directory, *[SANITIZER_FLAGS] * (to == "c"))


def assert_weights_keep_changing(model, rows, directory):
    """Each matrix still changes in the last 200 steps, and ends at the test bench's values."""
    neurosim.export(model, to="vectors", out=directory / "all", data=rows, learn=True, steps=1000)
    paths = sorted(directory.glob("*_weights.hex"))
    assert paths
    for path in paths:
        steps = (directory / "all" / path.name).read_text().splitlines()
        assert len(steps) == 1000 and steps[-1] == path.read_text().strip()
        assert len(set(steps[-200:])) > 1


@pytest.mark.parametrize("seed", range(18))
@pytest.mark.parametrize("to", [C, VERILOG])
def test_learning_matches_for_1000_steps(to, seed, tmp_path):
    model, rows = make_random_model(seed)
    neurosim.export(model, to=to, out=tmp_path, data=rows, learn=True, steps=1000)
    assert_export_passes(to, tmp_path)
    assert_weights_keep_changing(model, rows, tmp_path)


@pytest.mark.parametrize("seed", range(20, 29))
@pytest.mark.parametrize("to", [C, VERILOG])
def test_inference_matches_predict(to, seed, tmp_path):
    model, rows = make_random_model(seed)
    neurosim.export(model, to=to, out=tmp_path, data=rows, sensor="s12/0")
    assert_export_passes(to, tmp_path)
    format = model.backend.encoding("activation", "y").format
    exported = [
        format.decode_bits(bits) * format.step for bits in read_hex_words(tmp_path / "y_output.hex")
    ]
    assert exported == neurosim.predict(model, rows[0]).outputs.reshape(-1).tolist()


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("to", [C, VERILOG])
def test_circuits_with_delays_feedback_and_vetoes_match(to, seed, tmp_path):
    network, backend, rows = make_random_circuit(seed)
    neurosim.export(network, to=to, out=tmp_path, data=rows, backend=backend)
    assert_export_passes(to, tmp_path)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("to", [C, VERILOG])
def test_edge_case_formats_and_topologies_match(to, seed, tmp_path):
    model, rows = make_edge_case_model(seed)
    neurosim.export(model, to=to, out=tmp_path, data=rows, learn=True)
    assert_export_passes(to, tmp_path)


@pytest.mark.parametrize("seed", [0, 15, 78])
@pytest.mark.parametrize("to", [C, VERILOG])
def test_softmax_learning_matches(to, seed, tmp_path):
    model, rows = make_random_model(seed, softmax=True)
    neurosim.export(model, to=to, out=tmp_path, data=rows, learn=True, steps=200)
    assert_export_passes(to, tmp_path)


@require_tools("verilator")
@pytest.mark.parametrize("seed", range(9))
def test_verilog_passes_lint(seed, tmp_path):
    network, backend, _ = make_random_circuit(seed)
    neurosim.export(network, to="verilog", out=tmp_path / "circuit", backend=backend, steps=1)
    assert_lint_passes(tmp_path / "circuit")
    model, _ = make_random_model(seed, softmax=seed == 6)
    neurosim.export(model, to="verilog", out=tmp_path / "layers", learn=seed < 7, steps=1)
    assert_lint_passes(tmp_path / "layers")


@pytest.mark.parametrize("to", [C, VERILOG])
def test_sums_wider_than_64_bits_match(to, tmp_path):
    model = neurosim.train(
        "iris", backend="fixed:s32/16", hidden=3, transfer="relu", epochs=1
    ).model
    neurosim.export(model, to=to, out=tmp_path, data="iris", learn=True, rate=0.3)
    assert_export_passes(to, tmp_path)
    assert to != "c" or "wide_multiply" in (tmp_path / "network.c").read_text()


@pytest.mark.parametrize("to", [C, VERILOG])
def test_bench_fails_on_a_flipped_bit_in_any_vector(to, tmp_path):
    model = neurosim.train("iris", backend="fixed:s13/9", hidden=2, epochs=2).model
    neurosim.export(model, to=to, out=tmp_path, data="iris", learn=True, steps=6)
    paths = sorted(tmp_path.glob("*.hex"))
    assert len(paths) == 8
    for path in paths:
        text, words = path.read_text(), read_hex_words(path)
        for index, bit in ((-1, 0), (0, 15)):  # bit 15 is outside the 13-bit formats
            changed = words.copy()
            changed[index] ^= 1 << bit
            path.write_text("".join(f"{word:x}\n" for word in changed))
            code, output = run_make(tmp_path, "test")
            assert code != 0 and "FAIL" in output and "PASS" not in output, path.name
        path.write_text(text)
    assert_bench_passes(tmp_path)


@pytest.mark.parametrize("to", [C, VERILOG])
def test_bench_fails_on_a_modified_weight(to, tmp_path):
    for directory, weight_code in ((tmp_path, 1234), (tmp_path / "modified", 1235)):
        network = {
            "inputs": {"x": 1},
            "layers": {"y": {"size": 1, "transfer": "linear"}},
            "connections": [{"from": "x", "to": "y", "weights": [[weight_code / 4096]]}],
        }
        neurosim.export(network, to=to, out=directory, data=np.ones((3, 1)))
    source_name = "network.c" if to == "c" else "network_core.v"
    (tmp_path / "modified" / source_name).copy(tmp_path / source_name)
    code, output = run_make(tmp_path, "test")
    assert code != 0 and "step 1, word 0 of y_output.hex: expected 1234, got 1235" in output


def test_learning_run_equals_one_more_training_epoch(tmp_path):
    """The exported random streams continue from the model's step counter."""
    _, rows = make_random_model(0)
    options = {"rule": "adaline", "task": "regress", "shuffle": False, "holdout": 0, "rate": 0.25}
    backend, rows = "fixed:s8/5,rounding=stochastic", (rows[0], rows[1][:, 0])
    first, second = (neurosim.train(rows, backend=backend, epochs=n, **options) for n in (1, 2))
    neurosim.export(first.model, to="c", out=tmp_path, data=rows, learn=True)
    codes = second.model.network.connections[0].weights.reshape(-1) * 32
    assert read_hex_words(tmp_path / "y_weights.hex") == [int(code) % 256 for code in codes]


@pytest.mark.parametrize("to", [C, VERILOG])
def test_default_model_clips_outliers_and_describes_its_columns(to, tmp_path):
    """The model has clipping, one-hot inputs, softmax, a schedule and weight decay."""
    rng, table = np.random.default_rng(0), tmp_path / "table.csv"
    lengths = [*rng.integers(40, 60, 57), 0, 100, 105]
    lines = (f"{length},{'*/ a' if i % 2 else 'b'},c{i % 3}" for i, length in enumerate(lengths))
    table.write_text("length,kind,label\n" + "\n".join(lines))
    model = neurosim.train(table, backend="fixed:s16/12,input_rounding=floor", hidden=3).model
    for kind in (to, "vectors"):
        neurosim.export(model, to=kind, out=tmp_path / kind, data=table, learn=True)
    assert_export_passes(to, tmp_path / to)
    assert model.encoder.inputs.limit == 4 and model.options.weight_decay
    assert {4 * 2**12, -4 * 2**12 % 2**16} <= {*read_hex_words(tmp_path / "vectors/x_input.hex")}
    source = tmp_path / to / ("network.h" if to == "c" else "network_core.v")
    assert model.encoder.describe_encoding()[0][:20] in source.read_text()


@require_tools("verilator")
@pytest.mark.parametrize("to", [C, VERILOG])
def test_circuit_with_distances_and_a_winner_matches(to, tmp_path):
    """Two neurons have equal weights, so that they tie."""
    weights = [[0.25, 1], [0.75, 0], [0.75, 0]]
    network = {
        "inputs": {"x": 2},
        "layers": {"y": {"size": 3, "soma": "distance", "transfer": "winner"}},
        "connections": [{"from": "x", "to": "y", "weights": weights, "delay": [0, 2]}],
    }
    neurosim.export(network, to=to, out=tmp_path)
    assert_export_passes(to, tmp_path)
    assert np.reshape(read_hex_words(tmp_path / "y_output.hex"), (-1, 3)).any(axis=0).sum() == 2
    if to == "verilog":
        assert_lint_passes(tmp_path)
