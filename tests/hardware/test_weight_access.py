"""Reading and writing a learner's weights on the device, and importing a dump of them."""

import subprocess

import numpy as np
import pytest

import neurosim
from neurosim.importers.weight_dump import read_weight_dump
from tests.hardware.toolchain import assert_bench_passes, require_tools

INPUTS = np.random.default_rng(0).integers(0, 16, (30, 3))
ROWS = INPUTS, INPUTS @ [0.02, -0.05, 0.03]
ONLINE = {"batch": 1, "shuffle": False, "holdout": 0}


def run_c_program(directory, body):
    (directory / "main.c").write_text(
        '#include <stdio.h>\n#include "network.h"\n'
        f"int main(void) {{ network_state state; network_reset(&state); {body} }}"
    )
    command = "cc -std=c99 -Wall -Werror -fsanitize=undefined main.c network.c && ./a.out"
    return subprocess.check_output(command, shell=True, cwd=directory, text=True)


@pytest.fixture(scope="module")
def lms_model():
    options = {"rule": "adaline", "backend": "fixed:s12/8,bias=s6/4", "epochs": 1}
    return neurosim.train(ROWS, **options, **ONLINE).model


@require_tools("cc")
@pytest.mark.parametrize("rule", ["adaline", "bcm"])
def test_imported_dump_equals_one_more_epoch(rule, cli, tmp_path):
    rows, options = ROWS if rule == "adaline" else INPUTS, {"rule": rule, "backend": "fixed"}
    first, second = (neurosim.train(rows, epochs=n, **options, **ONLINE).model for n in (1, 2))
    neurosim.export(first, to="c", out=tmp_path, learn=True, sensor="u8/0", steps=1)
    targets = np.rint(first.encoder.targets.transform(ROWS[1][:, None]) * 2**12).astype(int)
    steps = "".join(
        f"network_run(&state, (network_sensor[]){{{', '.join(map(str, readings))}}});"
        f"network_learn(&state{f', (network_target[]){{{target}}}' * (rule == 'adaline')});"
        for readings, (target,) in zip(INPUTS, targets, strict=True)
    )
    dump = 'for (unsigned i = 0; i < NETWORK_WEIGHTS; i++) printf("%d\\n", '
    dump += "network_read_weight(&state, i));"
    (tmp_path / "dump.txt").write_text(run_c_program(tmp_path, steps + dump))
    neurosim.save_model(first, "first.npz")
    completed = cli("import", "dump.txt", "--into", "first.npz", "--out", "learned.npz")
    assert completed.code == 0, completed.err
    learned = neurosim.load_model("learned.npz")
    for key, codes in second.state.items():
        assert np.array_equal(learned.state[key], codes)
    weights = [model.network.connections[0].weights for model in (first, second, learned)]
    assert np.array_equal(weights[1], weights[2]) and not np.array_equal(weights[0], weights[2])


@require_tools("cc")
def test_c_writes_saturate_and_take_effect(lms_model, tmp_path):
    neurosim.export(lms_model, to="c", out=tmp_path, learn=True, steps=1)
    output = run_c_program(
        tmp_path,
        """
        const network_weight codes[] = {0, 0, 0, -1000, 77};
        for (unsigned i = 0; i < 5; i++) network_write_weight(&state, i, codes[i]);
        network_run(&state, (network_sensor[]){1, 2, 3});
        printf("%d %d %d", network_read_weight(&state, 3), network_read_weight(&state, 4),
               state.y_potential[0]);
        """,
    )
    assert output.split() == ["-32", "0", "-512"]  # the bias is -2: -32 / 2^4, and -512 / 2^8


@require_tools("yosys", "iverilog")
def test_learning_netlist_passes_the_bench(lms_model, tmp_path):
    neurosim.export(lms_model, to="verilog", out=tmp_path, data=ROWS, learn=True, steps=10)
    script = "read_verilog network_core.v; synth -flatten; write_verilog network_core.v"
    subprocess.run(["yosys", "-q", "-p", script], cwd=tmp_path, check=True)
    assert_bench_passes(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dump.txt", "256\n-128\n1\n-32\n"),
        ("dump.csv", "\ufeff256, -128, +1, -32,\r\n"),
        ("dump.hex", "// 0x00000000\n100 f80 001 20"),
        ("dump.mem", "0100 FF80 0001 FFE0  # sign-extended"),
    ],
)
def test_dump_formats_give_the_same_weights(lms_model, name, text, tmp_path):
    (tmp_path / name).write_text(text, encoding="utf-8")
    network = read_weight_dump(tmp_path / name, lms_model).network
    assert network.connections[0].weights.tolist() == [[1, -0.5, 1 / 256]]
    assert network.layers["y"].biases.tolist() == [-2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3", "has 3 words, but the model learns 4: 3 of y_weights, 1 of y_bias"),
        ("1 2 3 32", "word 3 is '32', but y_bias has the codes -32 to 31 of s6/4"),
        ("1 0.5 3 4", "word 1 is '0.5', which is not an integer code"),
        ("1 ff 3 4", "name the file .hex"),
        pytest.param("1 " * 10**5, "too large for a dump of 4 weights", id="large"),
    ],
)
def test_invalid_dump_is_refused(lms_model, text, message, tmp_path):
    (tmp_path / "dump.txt").write_text(text)
    with pytest.raises(neurosim.InputError, match=message):
        read_weight_dump(tmp_path / "dump.txt", lms_model)
