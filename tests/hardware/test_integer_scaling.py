"""The integer scaling against the simulator's float64 scaling, on every sensor code."""

from dataclasses import replace

import numpy as np
import pytest

import neurosim
from neurosim.backends.formats import ROUNDING_MODES
from neurosim.preprocessing.scaling import Scaling
from tests.hardware.toolchain import (
    SANITIZER_FLAGS,
    assert_bench_passes,
    read_hex_words,
    require_tools,
)


def make_scaled_model(offset, gain, backend):
    rows = np.eye(len(gain) + 1)[:, 1:], np.arange(len(gain) + 1) / 7
    model = neurosim.train(rows, rule="adaline", epochs=0, task="regress", backend=backend).model
    scaling = Scaling(offset=np.array(offset), gain=np.array(gain))
    network = {
        "inputs": {"x": len(gain)},
        "layers": {"y": {"size": len(gain), "transfer": "linear"}},
        "connections": [{"from": "x", "to": "y", "weights": np.eye(len(gain)), "delay": 0}],
    }
    task = model.encoder.task.model_copy(update={"columns": len(gain), "neurons": len(gain)})
    encoder = model.encoder.model_copy(
        update={"inputs": scaling, "task": task, "targets": Scaling()}
    )
    return replace(model, encoder=encoder, network=neurosim.load_network(network))


def list_all_readings(column_count):
    return np.repeat(np.arange(-2048, 2048)[:, None] / 4, column_count, axis=1)


@require_tools("cc")
@pytest.mark.parametrize("rounding", ROUNDING_MODES[:-1])
@pytest.mark.parametrize("format", ["s16/12", "s6/3"])
def test_integer_scaling_is_exact_on_every_code(rounding, format, tmp_path):
    offsets, gains = (
        [np.pi, -101.2345678, 0, 7, 0.375],
        [1 / np.e, -0.0123456, 1 / 255, 0, 0.046875],
    )
    model = make_scaled_model(offsets, gains, f"fixed:{format},rounding={rounding}")
    neurosim.export(model, to="c", out=tmp_path, data=list_all_readings(5), sensor="s12/2")
    assert_bench_passes(tmp_path, SANITIZER_FLAGS)


@require_tools("iverilog")
def test_verilog_supports_a_fine_sensor_and_a_wide_multiplier(tmp_path):
    model = make_scaled_model([np.pi, 1000.1], [np.e * 3, np.e / 2000], "fixed")
    rows = np.random.default_rng(0).normal([3, 1000], [0.2, 2000], (500, 2))
    assert neurosim.export(model, to="verilog", out=tmp_path, data=rows).sensor == "s32/18"
    assert_bench_passes(tmp_path)


@require_tools("cc")
def test_inexact_scaling_is_rejected_without_scaling_bits(tmp_path):
    """x / 10 produces ties, which half_even rounds alternately up and down."""
    model, options = make_scaled_model([0], [0.1], "fixed:s8/0"), {"to": "c", "sensor": "s12/2"}
    with pytest.raises(neurosim.InputError, match="can be proved equal.*--scaling-bits"):
        neurosim.export(model, out=tmp_path, **options)
    neurosim.export(model, out=tmp_path, data=list_all_readings(1), scaling_bits=12, **options)
    assert_bench_passes(tmp_path)


def test_sensor_takes_unscaled_rows(cli, tmp_path):
    cli("train", "digits", "--hidden", 2, "--epochs", 0, "--backend", "fixed", "--out", "m.npz")
    arguments = "export", "m.npz", "--to", "vectors", "--out", "v", "--data", "digits", "--steps", 1
    assert cli(*arguments, "--sensor", "u5/0", "--json").json["sensor"] == "u5/0"
    assert read_hex_words(tmp_path / "v/sensor.hex")[:8] == [0, 0, 5, 13, 9, 1, 0, 0]
    assert read_hex_words(tmp_path / "v/x_input.hex")[:8] == [
        256 * n for n in (0, 0, 5, 13, 9, 1, 0, 0)
    ]
    rejected = cli(*arguments, "--sensor", "u3/0")
    assert rejected.code == 2 and "row 1, column 4 has 13, outside the sensor u3/0" in rejected.err
