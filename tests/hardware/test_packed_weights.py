"""Narrow constant weights in exported code: their size, and their results against the simulator."""

import re
import subprocess

import numpy as np
import pytest

import neurosim
from neurosim.backends.formats import parse_format
from neurosim.hardware.codegen.c import count_c_bytes
from neurosim.hardware.design import load_design, select_class_output
from neurosim.hardware.options import HardwareOptions
from neurosim.network.graph import Network
from tests.hardware.toolchain import (
    SANITIZER_FLAGS,
    assert_bench_passes,
    assert_lint_passes,
    require_tools,
    run_make,
)

BINARY, TERNARY = (-1, 1), (-1, 0, 1)


def export_circuit(directory, layers, input_format="s8/0", input_count=43):
    """Exports a chain of (size, transfer, weight format, weight codes), and returns its C."""
    generator, source, source_size = np.random.default_rng(0), "x", input_count
    specs, connections, backend = {}, [], f"fixed:s32/0,input={input_format}"
    for index, (size, transfer, weight_format, codes) in enumerate(layers):
        name, weights = f"layer{index}", generator.choice(codes, (size, source_size))
        weights[:2] = [[min(codes)], [max(codes)]]
        specs[name] = {"size": size, "transfer": transfer}
        connections.append({"from": source, "to": name, "weights": weights.tolist(), "delay": 0})
        backend += f",{name}.weight={weight_format}"
        source, source_size = name, size
    network = Network.model_validate(
        {"inputs": {"x": input_count}, "layers": specs, "connections": connections}
    )
    inputs = parse_format(input_format)
    rows = generator.integers(inputs.min_code, inputs.max_code + 1, (30, input_count))
    rows[generator.random(rows.shape) < 0.3] = 0
    rows[:2] = [[inputs.min_code], [inputs.max_code]]
    neurosim.export(network, to="c", out=directory, data=rows, backend=backend)
    return (directory / "network.c").read_text()


def get_array_bytes(source, name):
    pattern = rf"ROM u?int(\d+)_t {name}\[(\d+)\]\[(\d+)\]"
    bits, row_count, column_count = map(int, re.search(pattern, source).groups())
    return bits // 8 * row_count * column_count


def get_function_body(source, name):
    return re.search(rf" {name}\(.*?\n\{{(.*?)\n\}}", source, re.DOTALL)[1]


@require_tools("cc")
@pytest.mark.parametrize("bits", range(2, 9))
def test_integer_weights_take_their_width(bits, tmp_path):
    codes = range(-(2 ** (bits - 1)), 2 ** (bits - 1))
    input_format = "s8/0" if bits % 2 else "u8/0"
    source = export_circuit(tmp_path, [(12, "linear", f"s{bits}/0", codes)], input_format)
    assert get_array_bytes(source, "layer0_weights") == 3 * -(-4 * 43 * bits // 8)
    assert_bench_passes(tmp_path, SANITIZER_FLAGS)


@require_tools("cc")
@pytest.mark.parametrize(
    ("size", "input_count", "input_format"), [(3, 97, "s12/0"), (50, 6, "s8/0"), (9, 32, "s20/0")]
)
def test_partial_blocks_and_wide_inputs_match(size, input_count, input_format, tmp_path):
    export_circuit(tmp_path, [(size, "linear", "u5/0", range(32))], input_format, input_count)
    assert_bench_passes(tmp_path, SANITIZER_FLAGS)


@require_tools("cc")
@pytest.mark.parametrize(
    ("codes", "kind", "bits"), [(BINARY, "binary", 1), (TERNARY, "ternary", 2)]
)
def test_binary_and_ternary_weights_need_no_multiplication(codes, kind, bits, tmp_path):
    layers = [(8, "linear", "s2/0", codes), (3, "linear", "s2/0", codes)]
    source = export_circuit(tmp_path, layers, input_count=48)
    assert get_array_bytes(source, "layer0_weights") == 8 * 48 * bits // 8
    for name in (f"dot_{kind}", "layer1_compute_output"):
        assert not re.search(r"\*(?! 2;)", re.sub(r"/\*.*\*/", "", get_function_body(source, name)))
    assert_bench_passes(tmp_path, SANITIZER_FLAGS)


@require_tools("cc")
@pytest.mark.parametrize(("input_format", "expected_bytes"), [("s16/0", 400), ("s22/0", 1600)])
def test_weights_are_packed_unless_a_sum_could_overflow(input_format, expected_bytes, tmp_path):
    source = export_circuit(tmp_path, [(4, "linear", "s2/0", range(-2, 2))], input_format, 400)
    assert get_array_bytes(source, "layer0_weights") == expected_bytes
    assert_bench_passes(tmp_path, SANITIZER_FLAGS)


@require_tools("cc")
@pytest.mark.parametrize(("transfer", "function"), [("sign", "dot_xnor"), ("step", "dot_and")])
def test_binary_networks_count_bits(transfer, function, tmp_path):
    layers = [(size, transfer, "s2/0", BINARY) for size in (64, 41)]
    source = export_circuit(tmp_path, [*layers, (7, "linear", "s2/0", BINARY)])
    assert f"{function}(layer1_weights" in source and f"{function}(layer2_weights" in source
    assert get_array_bytes(source, "layer1_weights") == 41 * 64 // 8
    assert_bench_passes(tmp_path, SANITIZER_FLAGS)


@require_tools("arm-none-eabi-gcc", "avr-gcc", "simavr")
def test_packed_weights_match_where_int_has_16_bits(tmp_path):
    layers = [(20, "sign", "s8/0", range(-128, 128)), (20, "linear", "s2/0", BINARY)]
    layers += [(14, "relu", "s2/0", TERNARY), (19, "linear", "s7/0", range(-64, 64))]
    export_circuit(tmp_path, layers, "u8/0", 21)
    assert run_make(tmp_path, "cortex-m0")[0] == 0
    rows, expected = (
        [[int(word, 16) for word in line.split()] for line in path.read_text().splitlines()[:4]]
        for path in (tmp_path / "sensor.hex", tmp_path / "layer3_output.hex")
    )
    rows, expected = (str(v).translate(str.maketrans("[]", "{}")) for v in (rows, expected))
    (tmp_path / "main.c").write_text(f"""
        #include <avr/io.h>
        #include "network.h"
        static const network_sensor rows[4][21] = {rows};
        static const uint32_t expected[4][19] = {expected};
        static network_state state;
        static void write_byte(char byte) {{ while (!(UCSR0A & 1 << UDRE0)); UDR0 = byte; }}
        int main(void) {{
            UCSR0B = 1 << TXEN0;
            for (int row = 0; row < 4; row++) {{
                network_run(&state, rows[row]);
                for (int i = 0; i < 19; i++)
                    write_byte((uint32_t)state.layer3_output[i] == expected[row][i] ? '=' : '!');
                write_byte('\\n');
            }}
            __asm__("cli\\n sleep");
        }}""")
    command = "avr-gcc -std=gnu99 -Wall -Werror -Os -mmcu=atmega328p -o main.elf main.c network.c"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    command = "simavr -m atmega328p -f 16000000 main.elf"
    run = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (run.stdout + run.stderr).count("=" * 19) == 4


@pytest.fixture(scope="module")
def two_bit_model():
    backend = "fixed:s16/12,weight=s32/24,weight_read=s2/3,bias=s16/12"
    return neurosim.train("digits", hidden=32, transfer="relu", backend=backend, epochs=1).model


@require_tools("cc")
def test_inference_ships_only_what_the_multipliers_read(two_bit_model, tmp_path):
    neurosim.export(two_bit_model, to="c", out=tmp_path, data="digits", steps=20, output="class")
    assert get_array_bytes((tmp_path / "network.c").read_text(), "hidden_weights") == 32 * 64 // 4
    assert_bench_passes(tmp_path, SANITIZER_FLAGS)


def test_byte_count_has_packed_weights_or_learned_registers(two_bit_model):
    def count_bytes(learn):
        design = load_design(two_bit_model, HardwareOptions(learn=learn))
        return count_c_bytes(select_class_output(design))

    assert count_bytes(False) == (32 * 64 + 12 * 32) // 4 + 42 * 2
    assert count_bytes(True) >= (32 * 64 + 10 * 32) * 4 + 42 * 2


@require_tools("iverilog", "verilator")
@pytest.mark.parametrize(
    ("weight_bits", "width", "parallelism"), [(1, 1, 1), (1, 1, 4), ("ternary", 2, 1), (3, 3, 1)]
)
def test_verilog_memories_have_the_width_of_the_weights(weight_bits, width, parallelism, tmp_path):
    model = neurosim.train("iris", hidden=8, epochs=5).model
    model = neurosim.quantize(model, "iris", weight_bits=weight_bits, epochs=0).model
    neurosim.export(model, to="verilog", out=tmp_path, steps=20, parallelism=parallelism)
    core = (tmp_path / "network_core.v").read_text()
    declaration = re.search(r"reg (?:signed )?(?:\[(\d+):0\] )?hidden_weights \[", core)
    assert int(declaration[1] or 0) + 1 == width * parallelism
    assert_bench_passes(tmp_path)
    assert_lint_passes(tmp_path)
