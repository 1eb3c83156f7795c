"""The formats that `export` selects by itself depend on the model alone, and fit it."""

from dataclasses import replace

import numpy as np
import pytest

import neurosim
from neurosim import InputError
from neurosim.backends.spec import parse_backend
from neurosim.runtime.default_formats import fit_default_formats


def create_network(weight, bias):
    builder = neurosim.NetworkBuilder(x=4).layer("y", 3, "softmax", bias=[bias, 0, 0])
    return neurosim.load_network(builder.connect("x", "y", np.eye(3, 4) * weight, delay=0))


@pytest.fixture(scope="module")
def iris_model():
    return neurosim.train("iris", hidden=0, epochs=1).model


def test_rows_do_not_change_the_interface(iris_model, tmp_path):
    headers = set()
    for data in None, "iris", [[5, 3, 1, 0], [6, 3, 5, 2]]:
        neurosim.export(iris_model, to="c", out=tmp_path, backend="fixed", data=data)
        headers.add((tmp_path / "network.h").read_text())
    assert len(headers) == 1


@pytest.mark.parametrize(
    ("weight", "bias", "backend", "expected"),
    [
        (1, -8, "fixed", "fixed"),
        (1, 8.5, "fixed", "fixed:y.bias=s16/11"),
        (9, 9, "fixed:rounding=floor", "fixed:rounding=floor,y.weight=s16/11"),
        (9, 40, "fixed", "fixed:y.weight=s16/11,y.bias=s16/9"),
        (9, 40, "fixed:s16/12", "fixed:s16/12"),
        (9, 40, "fixed:weight=s8/4", "fixed:weight=s8/4"),
        (9, 40, "float", "float"),
    ],
)
def test_only_default_formats_are_fitted(weight, bias, backend, expected):
    fitted = fit_default_formats(parse_backend(backend), create_network(weight, bias))
    assert str(fitted) == expected


def test_large_bias_exports_and_checks_on_default_formats(iris_model, tmp_path):
    model = replace(iris_model, network=create_network(1, 9.5), state={})
    result = neurosim.export(model, to="vectors", out=tmp_path, backend="fixed")
    assert result.backend == "fixed:y.bias=s16/11"
    assert neurosim.check(model, tmp_path / "vectors.csv", backend="fixed")
    assert str(neurosim.predict(model, "iris", backend="fixed").model.backend) == result.backend
    with pytest.raises(InputError, match="outside s16/12"):
        neurosim.export(model, to="vectors", out=tmp_path, backend="fixed:s16/12")
