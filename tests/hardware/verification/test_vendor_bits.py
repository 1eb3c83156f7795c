"""A pasted HLS type gives that vendor's bits, and `check` finds the modes of one."""

from pathlib import Path

import neurosim
from tests.hardware.toolchain import assert_bench_passes, require_tools

FAULTS = Path(__file__).parents[2] / "fixtures" / "faults" / "traces"


def check_neuron(backend):
    network, trace = FAULTS / "ap_fixed_neuron.toml", FAULTS / "ap_fixed_neuron.csv"
    return neurosim.check(network, trace, backend=backend, map=["x=x*", "y=y"])


def test_ap_fixed_neuron_matches():
    assert check_neuron("fixed:ap_fixed<16,4>")


def test_constant_rounding_is_searched():
    assert check_neuron("fixed:rounding=floor").explanations == ("constant_rounding=floor",)
    assert check_neuron("fixed").explanations == ("rounding=floor,constant_rounding=floor",)


@require_tools("cc")
def test_exported_tables_and_learning_follow_the_modes_of_a_type(tmp_path):
    model = neurosim.train("iris", scale="columns", hidden=3, epochs=5).model
    options = {"backend": "fixed:ap_fixed<12,5>", "learn": True, "rate": 0.5, "steps": 20}
    neurosim.export(model, to="c", out=tmp_path, **options)
    assert_bench_passes(tmp_path)
