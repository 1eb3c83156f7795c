"""Checks the HTML that results display in a notebook."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import neurosim

XOR_NETWORK = Path(__file__).parents[2] / "examples/circuits/xor.toml"


def test_html_output_is_a_table_with_escaped_labels():
    rows, labels = np.eye(2), ["<b>", "&"]
    result = neurosim.train(rows, labels, epochs=200)
    assert "<td" in result._repr_html_() and "100.0%" in result._repr_html_()
    page = neurosim.predict(result.model, rows)._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page


@pytest.mark.parametrize(
    "create_result",
    [
        lambda: neurosim.train("xor", epochs=3),
        lambda: neurosim.compare("xor", epochs=3, backend=["float", "fixed"]),
        lambda: neurosim.sweep("xor", epochs=3, vary={"rate": [1, 2]}, workers=1, cache=None),
        lambda: neurosim.simulate(XOR_NETWORK, [[0, 1], [1, 1]]),
        lambda: neurosim.inspect(XOR_NETWORK),
    ],
    ids=["train", "compare", "sweep", "simulate", "inspect"],
)
def test_result_displays_its_figure_and_writes_no_file(create_result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = create_result()
    (encoded,) = re.findall('src="data:image/png;base64,(.*?)"', result._repr_html_())
    assert np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))).convert("L")).std() > 5
    assert not list(tmp_path.iterdir())


def test_result_that_cannot_be_plotted_still_displays_its_table():
    page = neurosim.simulate(XOR_NETWORK, ticks=0)._repr_html_()
    assert page and "<img" not in page


def test_plot_returns_a_figure_that_a_notebook_displays():
    assert neurosim.plot("transfer", transfer="step")._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(neurosim.InputError, match="cannot plot a list"):
        neurosim.plot([1, 2])
