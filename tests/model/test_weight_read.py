"""A model with a `weight_read` format shows and exports what its multipliers read."""

import numpy as np
import pytest

import neurosim
from neurosim import InputError
from neurosim.hardware.design import load_design
from neurosim.hardware.options import HardwareOptions
from neurosim.model import serialization
from neurosim.model.weight_read import apply_weight_read, fold_weight_read, restore_weight_registers
from tests.hardware.toolchain import assert_bench_passes, require_tools
from tests.networks import list_weight_arrays

OPTIONS = {"hidden": 6, "epochs": 3, "backend": "fixed:weight_read=s3/1"}


def test_network_and_export_have_the_read_values():
    model = neurosim.train("iris", **OPTIONS).model
    registers = model.state["x->hidden@0/weights"] / 4096
    expected = np.clip(np.rint(registers * 2), -4, 3)
    assert (list_weight_arrays(model)[0] * 2 == expected).all() and (
        registers * 2 != expected
    ).any()
    design = load_design(model, HardwareOptions())
    assert (design.connections[0].codes == expected).all()
    assert str(design.backend.encoding("weight", "hidden").format) == "s3/1"
    assert str(design.backend.encoding("bias", "hidden").format) == "s16/12"


def test_resuming_on_another_backend_starts_from_the_registers():
    model = neurosim.train("iris", **OPTIONS).model
    resumed = neurosim.train("iris", resume=model, backend="fixed", epochs=0).model
    assert (list_weight_arrays(resumed)[0] * 4096 == model.state["x->hidden@0/weights"]).all()


def test_version_1_file_opens_with_the_read_values(tmp_path, monkeypatch):
    model = neurosim.train("iris", **OPTIONS).model
    with monkeypatch.context() as patch:
        patch.setattr(serialization, "FORMAT_VERSION", 1)
        neurosim.save_model(restore_weight_registers(model), tmp_path / "old.npz")
    assert neurosim.load_model(tmp_path / "old.npz").network == model.network


def test_register_is_shown_where_it_cannot_hold_the_read_value():
    connection = {"from": "x", "to": "y", "weights": [[1.75, 0.75]]}
    network = {"inputs": {"x": 2}, "layers": {"y": {"size": 1}}, "connections": [connection]}
    arguments = (
        neurosim.load_network(network),
        neurosim.parse_backend("fixed:s4/2,weight_read=s4/0"),
    )
    assert apply_weight_read(*arguments).connections[0].weights.tolist() == [[1.75, 1]]
    assert fold_weight_read(*arguments)[0].connections[0].weights.tolist() == [[2, 1]]


@require_tools("cc", "iverilog")
@pytest.mark.parametrize("target", ["c", "verilog"])
def test_binary_straight_through_learning_exports(target, tmp_path):
    options = {"hidden": "5,4", "transfer": "sign", "straight_through": True, "epochs": 1}
    model = neurosim.train("iris", backend="fixed:weight_read=binary/1", **options).model
    neurosim.export(model, to=target, out=tmp_path, data="iris", learn=True, rate=0.25, steps=40)
    assert_bench_passes(tmp_path)


def test_learning_with_input_dropout_is_not_exported(tmp_path):
    model = neurosim.train("iris", input_dropout=0.1, **OPTIONS).model
    with pytest.raises(InputError, match="calls drop_values, which has no hardware"):
        neurosim.export(model, to="c", out=tmp_path, learn=True)
