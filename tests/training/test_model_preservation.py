"""A diverged run, or an output path of another kind, never destroys a file."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import neurosim
from neurosim.common.errors import InputError

XOR_PATH = shlex.quote(str(Path(__file__).parents[2] / "examples" / "circuits" / "xor.toml"))
OPTIONS = {"hidden": 6, "epochs": 100, "rate": 0.25, "scale": "columns", "transfer": "logistic"}


@pytest.mark.parametrize("backend", ["float", "float32", "fixed", "mark1"])
@pytest.mark.parametrize("source", ["m.npz", "m.checkpoint.npz"])
def test_diverged_run_exits_2_and_replaces_no_file(cli, backend, source):
    neurosim.train("iris", backend=backend, out="m.npz", **OPTIONS)
    Path(source).write_bytes(Path("m.npz").read_bytes())
    contents = {path: path.read_bytes() for path in Path().iterdir()}
    arguments = "train", "iris", "--resume", source, "--rate", 500, "--epochs", 5
    result = cli(*arguments, "--out", "m.npz", "--checkpoint-every", 0)
    assert result.code == 2 and "m.npz was not written: training diverged" in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == contents
    assert cli(*arguments).code == 2


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("train xor --epochs 1", "notes.txt"),
        ("train xor --epochs 1", "arrays.npz"),
        ("sweep xor --epochs 1 --seeds 1 --workers 1 --no-cache", "table.csv"),
        ("sweep xor --epochs 1 --seeds 1 --workers 1 --no-cache", "network.json"),
        ("bits and --rule perceptron --seeds 1", "network.toml"),
        ("synthesize xor", "backend.toml"),
        (f"truth-table {XOR_PATH}", "table.csv"),
    ],
)
def test_out_overwrites_only_its_own_kind(cli, command, name):
    path = Path(name)
    if path.suffix == ".npz":
        np.savez(path, inputs=np.eye(2))
    else:
        path.write_text("a,b\n1,2\n")
    content = path.read_bytes()
    result = cli(*shlex.split(command), "--out", name)
    assert result.code == 2 and "it exists and is not" in result.err
    assert path.read_bytes() == content
    path.unlink()
    assert [cli(*shlex.split(command), "--out", name).code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("backend", ["float", "fixed:weight_read=s6/3", "mark1"])
@pytest.mark.parametrize("key", ["weights_0", "state_0"])
def test_file_whose_weights_and_state_disagree_is_refused(tmp_path, backend, key):
    path = tmp_path / "m.npz"
    neurosim.train("iris", backend=backend, out=path, **OPTIONS)
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {key: -arrays[key]})
    with pytest.raises(InputError, match="weights and its training state disagree"):
        neurosim.load_model(path)


def test_edited_model_resumes_only_without_its_state():
    first, second = (neurosim.train("xor", epochs=1, seed=seed).model for seed in (0, 1))
    edited = replace(first, network=second.network)
    with pytest.raises(InputError, match="disagree"):
        neurosim.train("xor", resume=edited, epochs=1)
    resumed = neurosim.train("xor", resume=replace(edited, state={}), epochs=0).model
    assert (resumed.network.connections[0].weights == second.network.connections[0].weights).all()


def test_diverged_worked_example_is_saved_but_replaces_no_model(cli):
    command = ["train", "xor", "--rule", "adaline", "--rate", 4, "--epochs", 10, "--out", "m.npz"]
    first = cli(*command, "--backend", "fixed", "--json").json
    assert [finding["kind"] for finding in first["findings"]] == ["diverged"]
    saved = Path("m.npz").read_bytes()
    assert cli(*command, "--backend", "fixed:s12/8").code == 2
    assert Path("m.npz").read_bytes() == saved
