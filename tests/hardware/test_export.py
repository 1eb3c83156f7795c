"""`export`: cross-compilation, synthesis, invalid options, name escaping and output files."""

import json
import re
import subprocess
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim.hardware import supported_features
from neurosim.network.layer import Layer
from neurosim.rules.backprop import Backprop
from tests.hardware.toolchain import (
    SANITIZER_FLAGS,
    assert_bench_passes,
    assert_lint_passes,
    read_hex_words,
    require_tools,
    run_make,
)

CIRCUITS = Path(__file__).parents[2] / "examples" / "circuits"
UNSAFE_NAMES = [
    '*/ #error "x" /*',
    "`define a\\",
    "??/",
    "out",
    "Out",
    "module",
    "層",
    "$(shell id)",
]


@pytest.fixture(scope="module")
def digits_model():
    return neurosim.train("digits", backend="fixed", hidden=32, transfer="logistic", epochs=3).model


def train_iris_model(**options):
    return neurosim.train("iris", **{"backend": "fixed", "epochs": 3} | options).model


@require_tools("arm-none-eabi-gcc")
@pytest.mark.parametrize("learn", [False, True])
def test_c_links_for_cortex_m0_with_no_library(digits_model, learn, tmp_path):
    neurosim.export(digits_model, to="c", out=tmp_path, learn=learn, sensor="u5/0", steps=1)
    code, output = run_make(tmp_path, "cortex-m0")
    assert code == 0, output
    flash, data, _ = map(int, output.splitlines()[1].split()[:3])
    assert flash > 2 * (64 * 32 + 32 * 10) and data == 0
    text = re.sub(r"/\*.*?\*/", "", (tmp_path / "network.c").read_text(), flags=re.S)
    assert not re.search("float|double|alloc", text)
    assert ("static const ROM int16_t hidden_weights[32][64]" in text) != learn
    assert ("int64_t" in text) == learn


@require_tools("arm-none-eabi-gcc")
def test_c_with_128_bit_sums_links_for_cortex_m0(tmp_path):
    model = train_iris_model(backend="fixed:s32/16,rounding=stochastic", transfer="relu", hidden=3)
    neurosim.export(model, to="c", out=tmp_path, learn=True, steps=1)
    code, output = run_make(tmp_path, "cortex-m0")
    assert code == 0, output


@require_tools("yosys", "iverilog")
@pytest.mark.parametrize("circuit", [False, True])
def test_synthesized_netlist_passes_the_bench(circuit, tmp_path):
    source = (
        CIRCUITS / "counter.toml" if circuit else train_iris_model(hidden=2, backend="fixed:s8/4")
    )
    neurosim.export(source, to="verilog", out=tmp_path, steps=12)
    script = "read_verilog network_core.v; synth; write_verilog network_core.v"
    subprocess.run(["yosys", "-q", "-p", script], cwd=tmp_path, check=True)
    assert_bench_passes(tmp_path)


@require_tools("cc")
@pytest.mark.parametrize(("weight", "kind"), [(7.99, "int32_t"), (-8, "int64_t")])
def test_sum_is_32_bits_only_if_it_cannot_overflow(weight, kind, tmp_path):
    """Two products of -8 * -8 in s16/12 make 2^31."""
    network = {
        "inputs": {"x": 2},
        "layers": {"y": {"size": 1, "transfer": "linear"}},
        "connections": [{"from": "x", "to": "y", "weights": [[weight] * 2], "delay": 0}],
    }
    neurosim.export(network, to="c", out=tmp_path, data=np.array([[-8, -8], [7.999, 7.999]]))
    assert f"{kind} sum =" in (tmp_path / "network.c").read_text()
    assert_bench_passes(tmp_path, SANITIZER_FLAGS)


@require_tools("yosys", "verilator")
def test_yosys_synthesizes_a_64_32_10_learning_core(digits_model, tmp_path):
    neurosim.export(digits_model, to="verilog", out=tmp_path, learn=True, sensor="u5/0", steps=1)
    assert_lint_passes(tmp_path)
    code, output = run_make(tmp_path, "ice40")
    assert code == 0, output
    cells = {name: int(count) for name, count in re.findall(r"(SB_\w+) +(\d+)", output)}
    # The weights are in block RAM, and one multiplier serves every layer.
    assert 10 <= cells["SB_RAM40_4K"] <= 32 and cells["SB_LUT4"] < 2500 and cells["SB_MAC16"] <= 2


@require_tools("cc")
@pytest.mark.parametrize(("rule", "classes"), [("backprop", 8), ("adaline", 2), ("perceptron", 2)])
def test_c_class_matches_predict(rule, classes, tmp_path):
    inputs = np.arange(64.0)[:, None]
    rows = inputs, np.array(UNSAFE_NAMES)[np.arange(64) * classes // 64]
    model = neurosim.train(rows, rule=rule, backend="fixed", epochs=200).model
    neurosim.export(model, to="c", out=tmp_path, data=rows, name="net", sensor="s8/0")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "net.h"
        int main(void) {
            net_state state;
            net_reset(&state);
            for (net_sensor x = 0; x < 64; x++) {
                net_run(&state, &x);
                puts(net_labels[net_class(&state)]);
            }
        }""")
    command = "cc -std=c99 -Wall -Werror main.c net.c && ./a.out"
    process = subprocess.run(
        command, shell=True, cwd=tmp_path, capture_output=True, encoding="utf-8"
    )
    expected = neurosim.predict(model, inputs).predictions.tolist()
    assert process.stdout.splitlines() == expected and len(set(expected)) > 1


@require_tools("cc", "iverilog", "verilator")
@pytest.mark.parametrize("learn", [False, True])
def test_unsafe_names_are_escaped(learn, tmp_path):
    network = {
        "inputs": {UNSAFE_NAMES[0]: 1},
        "layers": {name: {"size": 1, "transfer": "linear"} for name in UNSAFE_NAMES[1:]},
        "connections": [
            {"from": a, "to": b, "weights": [[0.9]], "delay": 0} for a, b in pairwise(UNSAFE_NAMES)
        ],
    }
    rows = {"*/ in\\": np.arange(9) / 8, "y": np.arange(9) / 9}
    source = neurosim.train(rows, network=network, backend="fixed", epochs=0).model
    for to in ("c", "verilog", "vectors"):
        directory = tmp_path / to
        neurosim.export(source if learn else network, to=to, out=directory, learn=learn, steps=5)
        for path in directory.iterdir():
            assert re.fullmatch(r"[\w.-]+", path.name) and path.read_text().isascii()
            assert not re.search(r"#error|`define|\?\?/|\$\(shell", path.read_text())
    assert_bench_passes(tmp_path / "c")
    assert_bench_passes(tmp_path / "verilog")
    assert_lint_passes(tmp_path / "verilog")


@require_tools("iverilog")
@pytest.mark.parametrize("name", ["xor", "serial_adder", "counter", "oscillator"])
def test_example_circuits_pass_the_bench(name, cli, tmp_path):
    data = ["--data", CIRCUITS / f"{name}.csv"] * (name != "oscillator")
    completed = cli("export", CIRCUITS / f"{name}.toml", "--to", "verilog", "--out", "v", *data)
    assert completed.code == 0, completed.err
    assert_bench_passes(tmp_path / "v")


def test_vectors_match_a_worked_example(tmp_path):
    """w = 0.5, x = 1.5, target 2: v = 0.75, delta = 1.25, w = 0.5 + 1.25 * 1.5 / 4, to even."""
    network = {
        "inputs": {"x": 1},
        "layers": {"y": {"size": 1, "transfer": "linear"}},
        "connections": [{"from": "x", "to": "y", "weights": [[0.5]]}],
    }
    rows = np.array([[1.5], [-1]]), np.array([2, 0.5])
    options = {"rule": "adaline", "rate": 0.25, "epochs": 0, "backend": "fixed:s8/4"}
    model = neurosim.train(rows, network=network, **options).model
    neurosim.export(model, to="vectors", out=tmp_path, data=rows, learn=True)
    assert (tmp_path / "vectors.csv").read_text().splitlines()[:2] == [
        "step,sensor,x_input,y_potential,y_output,y_target,y_delta,y_weights,y_bias",
        "0,24,24,12,12,32,20,16,5",
    ]
    assert read_hex_words(tmp_path / "x_input.hex") == [0x18, 0xF0]


def test_batch_model_logs_its_online_rate(cli):
    neurosim.save_model(train_iris_model(rate=0.5, batch=16), "m.npz")
    completed = cli("export", "m.npz", "--to", "c", "--out", "c", "--learn", "--json")
    assert completed.json["rate"] == 1 / 32 and "learns online, at rate 0.03125" in completed.err


@pytest.mark.parametrize(
    ("training", "options", "message"),
    [
        ({"backend": "float"}, {}, "the backend is float: quantize the network with --backend"),
        ({"backend": "mark1"}, {}, "the backend is mark1"),
        ({"backend": "float"}, {"backend": "fixed:s8/9"}, "outside s8/9"),
        ({}, {"learn": True, "backend": "fixed:error=u8/4"}, "unsigned error format"),
        ({}, {"learn": True, "data": "iris", "backend": "fixed:y.activation=s8/9"}, "targets run"),
        ({"rule": "reward"}, {}, "has stochastic = true, which cannot be exported"),
        ({}, {"rate": 0.1}, "add --learn"),
        ({}, {"learn": True, "rate": -1.0}, "rate should be above 0"),
        ({}, {"learn": True, "data": np.ones((2, 4))}, "--learn needs 1 target column"),
        ({}, {"to": "vhdl"}, 'cannot export to "vhdl"'),
        ({}, {"name": "a;b"}, "--name 'a;b' is not a valid identifier prefix"),
        ({}, {"steps": 10**9}, "exceed the limit"),
    ],
)
def test_invalid_export_names_the_cause_and_writes_nothing(training, options, message, tmp_path):
    with pytest.raises(neurosim.InputError, match=message):
        neurosim.export(
            train_iris_model(**training), **{"to": "c", "out": tmp_path / "out"} | options
        )
    assert not (tmp_path / "out").exists()


def test_unknown_layer_field_is_rejected():
    class LeakyLayer(Layer):
        leak: float = 0.0

    network = neurosim.load_network(CIRCUITS / "xor.toml")
    supported_features.check_network(
        network.model_copy(update={"layers": {"y": LeakyLayer(size=1)}})
    )
    with pytest.raises(neurosim.InputError, match='layer "y" has leak = 0.5, which cannot be'):
        supported_features.check_network(
            network.model_copy(update={"layers": {"y": LeakyLayer(size=1, leak=0.5)}})
        )


def test_rule_with_custom_inference_is_rejected(tmp_path):
    class CustomInference(Backprop):
        def answer(self, compiled_network):
            raise AssertionError("export must not run it")

    with pytest.raises(neurosim.InputError, match="has a custom inference procedure"):
        neurosim.export(replace(train_iris_model(), rule=CustomInference()), to="c", out=tmp_path)


def test_export_overwrites_only_its_own_unmodified_files(cli, tmp_path):
    def run_export():
        return cli("export", CIRCUITS / "xor.toml", "--to", "c", "--out", "c")

    directory = tmp_path / "c"
    directory.mkdir()
    (directory / "Makefile").write_text("mine")
    assert "Makefile exists, and was not exported" in run_export().err
    assert [path.name for path in directory.iterdir()] == ["Makefile"]
    (directory / "Makefile").rename(directory / "notes")
    assert run_export().code == 0 and run_export().code == 0
    (directory / "network.c").write_text("mine too")
    assert "network.c exists, and was modified after export wrote it" in run_export().err
    assert (directory / "network.c").read_text() == "mine too"
    (directory / "network.c").unlink()
    (directory / "network.c").symlink_to(tmp_path / "elsewhere")
    assert run_export().code == 2 and not (tmp_path / "elsewhere").exists()
    (directory / ".neurosim-export.json").write_text(json.dumps([1]))
    assert "is not a valid export manifest" in run_export().err
    assert (directory / "notes").read_text() == "mine"
