"""`export --output class`."""

import numpy as np
import pytest

import neurosim
from tests.hardware.toolchain import (
    SANITIZER_FLAGS,
    assert_bench_passes,
    assert_lint_passes,
    read_hex_words,
    require_tools,
    run_make,
)

# The potentials are so coarse that many tie.
SOFTMAX = {"output_transfer": "softmax", "backend": "fixed:s12/8,y.potential=s4/0"}


def make_rows(class_count):
    inputs = np.random.default_rng(0).integers(0, 64, (60, 2))
    return inputs, inputs[:, 0] * class_count // 64


@require_tools("cc", "iverilog", "verilator")
@pytest.mark.parametrize(
    ("options", "class_count", "learn"),
    [
        (SOFTMAX, 4, False),
        (SOFTMAX, 3, True),
        ({"rule": "perceptron", "backend": "fixed"}, 2, False),
        ({"rule": "kohonen", "grid": "1x5", "backend": "fixed"}, 0, False),
    ],
)
def test_class_matches_predict(options, class_count, learn, tmp_path):
    inputs, labels = make_rows(class_count)
    rows = (inputs, labels) if class_count else inputs
    model = neurosim.train(rows, epochs=20, **options).model
    for to in ("c", "verilog"):
        directory = tmp_path / to
        neurosim.export(model, to=to, out=directory, data=rows, output="class", learn=learn)
        assert_bench_passes(directory, *[SANITIZER_FLAGS] * (to == "c"))
        text = "".join(path.read_text() for path in directory.glob("network*.[cv]"))
        assert ("exponential" in text) == ("divider" in text) == learn
        if not learn:
            expected = neurosim.predict(model, inputs).predictions.reshape(-1).tolist()
            assert read_hex_words(directory / "class.hex") == expected and len(set(expected)) > 1
    assert_lint_passes(tmp_path / "verilog")


@require_tools("avr-gcc")
def test_default_iris_model_fits_an_atmega328p(tmp_path):
    model = neurosim.train("iris").model
    neurosim.export(model, to="c", out=tmp_path, backend="fixed", output="class", steps=1)
    exit_code, output = run_make(tmp_path, "avr")
    assert exit_code == 0, output
    text, data, bss = map(int, output.splitlines()[1].split()[:3])
    assert text + data <= 32 * 1024 and data + bss <= 256


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("regress", {"to": "c", "output": "class"}, "--output class needs a model with one output"),
        ("classify", {"to": "vectors", "output": "class"}, "applies to c and verilog"),
        ("classify", {"to": "c", "output": "clas"}, '--output cannot be "clas"'),
    ],
)
def test_invalid_output_is_refused(task, options, message, tmp_path):
    model = neurosim.train(make_rows(3), task=task, backend="fixed", epochs=0).model
    with pytest.raises(neurosim.InputError, match=message):
        neurosim.export(model, out=tmp_path, **options)
