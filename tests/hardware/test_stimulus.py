"""The stimulus of exported code: sensor formats, raw codes and columns of different scales."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_iris

import neurosim
from neurosim import InputError
from tests.hardware.toolchain import assert_bench_passes, read_hex_words, require_tools

IDENTITY_NETWORK = {
    "inputs": {"x": 1},
    "layers": {"y": {"size": 1, "transfer": "linear"}},
    "connections": [{"from": "x", "to": "y", "weights": [[1]], "delay": 0}],
}
C_MAIN_TEMPLATE = """
#include <math.h>
#include <stdio.h>
#include "network.h"
int main(void) {
    static network_state state;
    double hertz, strain;
    network_reset(&state);
    while (scanf("%%lf %%lf", &hertz, &strain) == 2) {
        network_sensor codes[] = {lrint(ldexp(hertz, %s)), lrint(ldexp(strain, %s))};
        network_run(&state, codes);
        puts(network_labels[network_class(&state)]);
    }
    return 0;
}
"""


@pytest.fixture(scope="module")
def strain_gauge():
    """A model and its data, in which only the small-valued column separates the classes."""
    rng, class_indices = np.random.default_rng(0), np.arange(60) % 2
    rows = np.column_stack(
        [rng.normal(1e7, 1e3, 60), rng.normal(1e-4 + 2e-4 * class_indices, 2e-5)]
    )
    data = rows, np.array(["slack", "taut"])[class_indices]
    return neurosim.train(data, backend="fixed", hidden=[3]).model, data


@pytest.fixture
def adc(tmp_path):
    """An untrained ADALINE, and offset-binary codes."""
    path = tmp_path / "adc.csv"
    path.write_text("a,b,desired\n0,1023,600\n512,700,100\n300,511,512\n")
    options = {"rule": "adaline", "epochs": 0, "holdout": 0, "batch": 1, "rate": 0.25}
    run = neurosim.train(path, backend="fixed:s10/9", raw=True, raw_offset=512, **options)
    return run.model, path


@require_tools("cc")
def test_large_column_does_not_reduce_a_small_columns_resolution(strain_gauge, tmp_path):
    model, (rows, labels) = strain_gauge
    formats = neurosim.export(model, to="c", out=tmp_path).sensor.split(",")
    assert f'"x[1]" in {formats[1]}' in (tmp_path / "network.h").read_text()
    (tmp_path / "main.c").write_text(
        C_MAIN_TEMPLATE % tuple(word.split("/")[1] for word in formats)
    )
    subprocess.run(["cc", "main.c", "network.c", "-lm"], cwd=tmp_path, check=True)
    text = "".join(f"{hertz} {strain}\n" for hertz, strain in rows.tolist())
    process = subprocess.run([tmp_path / "a.out"], input=text, capture_output=True, text=True)
    assert process.stdout.split() == labels.tolist()


@require_tools("iverilog")
def test_verilog_supports_a_sensor_format_per_column(strain_gauge, tmp_path):
    model, data = strain_gauge
    options = {"data": data, "sensor": "u24/0, ap_ufixed<24,-8>", "learn": True, "steps": 5}
    assert neurosim.export(model, to="verilog", out=tmp_path, **options).sensor == "u24/0,u24/32"
    assert read_hex_words(tmp_path / "sensor.hex")[:2] == np.rint(data[0][0] * (1, 2**32)).tolist()
    assert_bench_passes(tmp_path)


def test_check_accepts_the_sensor_that_export_reports(strain_gauge, tmp_path):
    model, data = strain_gauge
    sensor = neurosim.export(model, to="vectors", out=tmp_path, data=data).sensor
    assert "x_input" in neurosim.check(model, tmp_path / "vectors.csv", sensor=sensor).signals
    assert neurosim.check(model, tmp_path / "vectors.csv", sensor=sensor)
    assert neurosim.check(model, tmp_path / "vectors.csv", data=data)


def test_coarse_sensor_logs_a_warning(strain_gauge, tmp_path, caplog):
    model, data = strain_gauge
    neurosim.export(model, to="vectors", out=tmp_path, data=data, sensor="u24/0")
    assert "u24/0 is too coarse for column 2" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensor": "s8/0,s8/1,s8/2"}, "has 3 formats: give one, or all 2"),
        ({"sensor": "s8/0,s9/1"}, "only their fraction bits may differ"),
        ({"sensor": "s8/0", "raw": True}, "drop --sensor"),
        ({"raw_offset": 512}, "add --raw"),
        ({"raw_offset": 512, "raw": True}, "applies to the codes in --data"),
    ],
)
def test_inconsistent_options_are_rejected(strain_gauge, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        neurosim.export(strain_gauge[0], to="c", out=tmp_path, **options)


def test_raw_codes_apply_to_export_and_check(adc, tmp_path):
    model, path = adc
    options = {"data": path, "raw": True, "raw_offset": 512, "learn": True}
    neurosim.export(model, to="vectors", out=tmp_path, **options)
    assert read_hex_words(tmp_path / "sensor.hex") == [0x200, 511, 0, 188, 1024 - 212, 0x3FF]
    assert read_hex_words(tmp_path / "y_target.hex") == [88, 1024 - 412, 0]
    assert neurosim.check(model, tmp_path / "vectors.csv", **options)
    assert not neurosim.check(model, tmp_path / "vectors.csv", **options | {"steps": 4})


def test_raw_codes_drive_a_circuit(tmp_path):
    doubler = neurosim.NetworkBuilder(x=1).layer("y", 1, "linear").connect("x", "y", [[2]], delay=0)
    (tmp_path / "in.csv").write_text("x\n0xFF\n0x03\n")
    options = {"data": tmp_path / "in.csv", "backend": "fixed:s8/4", "raw": True}
    neurosim.export(doubler, to="vectors", out=tmp_path, **options)
    assert read_hex_words(tmp_path / "y_output.hex") == [0xFE, 6]


def test_codes_without_raw_log_a_warning(adc, tmp_path, caplog):
    model, path = adc
    neurosim.export(model, to="vectors", out=tmp_path, data=path)
    assert "5 of 6 readings saturate. If the data holds integer codes, add --raw" in caplog.text


@pytest.mark.parametrize("to", ["c", "vectors"])
@pytest.mark.parametrize(("rate", "warns"), [(0.25, False), (2**-14, True)])
def test_vectors_without_weight_changes_log_a_warning(adc, tmp_path, caplog, to, rate, warns):
    model, path = adc
    options = {"data": path, "raw": True, "raw_offset": 512, "learn": True, "rate": rate}
    neurosim.export(model, to=to, out=tmp_path, **options)
    assert ("No weight changed in 3 steps" in caplog.text) == warns


@pytest.mark.parametrize(
    ("to", "file"), [("verilog", "network_core.v"), ("vectors", "vectors.txt")]
)
def test_comments_map_outputs_to_labels(strain_gauge, tmp_path, to, file):
    neurosim.export(strain_gauge[0], to=to, out=tmp_path)
    rule = 'y[0] predicts "taut" if its potential code is 0 or more, and otherwise "slack".'
    assert rule in (tmp_path / file).read_text()
    rows = np.eye(3), ["warm", "cold", "hot */"]
    model = neurosim.train(rows, rule="perceptron", holdout=0, backend="fixed").model
    neurosim.export(model, to=to, out=tmp_path)
    text = (tmp_path / file).read_text()
    assert 'y[0] is "cold"' in text and 'y[1] is "hot %2A/"' in text and 'y[2] is "warm"' in text


def test_c_defines_an_unsigned_maximum_macro(strain_gauge, tmp_path):
    neurosim.export(strain_gauge[0], to="c", out=tmp_path, backend="fixed:input=u5/5")
    assert "#define U5_MAX 31" in (tmp_path / "network.c").read_text()


@require_tools("iverilog")
def test_row_with_learn_low_takes_no_target_and_changes_no_weight(strain_gauge, tmp_path):
    """Inserts an inference-only row of ones before each row of the exported test bench."""
    model, (rows, labels) = strain_gauge
    options = {"data": (rows, labels[::-1]), "learn": True, "steps": 6}
    neurosim.export(model, to="verilog", out=tmp_path, **options)
    bench, loop = tmp_path / "network_test.v", "step < STEP_COUNT; step = step + 1) begin"
    inference_only_row = (
        "learn_on <= 0; send_reading(1); send_reading(1); receive_output; learn_on <= 1;"
    )
    text = (
        bench.read_text()
        .replace(".learn(1'b1)", ".learn(learn_on)")
        .replace(loop, loop + " " + inference_only_row)
    )
    text = text.replace("module network_test;", "module network_test; reg learn_on;")
    assert text.count("learn_on") == 4
    bench.write_text(text)
    assert_bench_passes(tmp_path)


def test_decimal_readings_give_the_same_inputs_as_predict(tmp_path):
    model = neurosim.train("iris", hidden=[2], epochs=1, backend="fixed:input=u4/4").model
    neurosim.export(model, to="vectors", out=tmp_path, data="iris")
    scaling, rows = model.encoder.inputs, load_iris().data
    expected = np.clip(np.rint((rows - scaling.offset) * scaling.gain * 16), 0, 15)
    assert read_hex_words(tmp_path / "x_input.hex") == expected.ravel().tolist()


def test_check_accepts_inputs_scaled_from_unrounded_readings(tmp_path):
    """The second reading is just above a rounding boundary, and the sensor rounds it to that."""
    rows = np.array([[0.0], [0.5 / 4096 + 1e-9], [1.0]]) * 2
    options = {"rule": "adaline", "task": "regress", "epochs": 0, "holdout": 0}
    model = neurosim.train((rows, [0, 0.5, 1]), backend="fixed", **options).model
    model = replace(model, network=neurosim.load_network(IDENTITY_NETWORK))
    for second, passed in (0, True), (1, True), (2, False):
        (tmp_path / "t.csv").write_text(f"y_output\n0\n{second}\n4096\n")
        assert neurosim.check(model, tmp_path / "t.csv", data=rows).passed == passed
    (tmp_path / "t.csv").write_text("y_output\n0\n1\n4096\n")
    assert not neurosim.check(model, tmp_path / "t.csv", data=rows, sensor="s32/19")
