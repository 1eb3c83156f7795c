"""Option groups in `--help`, and the aliases of option names and values."""

import re
import subprocess
import sys

import pytest

import neurosim
from tests.networks import get_weights


def test_program_help_summarizes_commands_without_importing_them():
    command = [sys.executable, "-X", "importtime", "-m", "neurosim", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.search(r"truth-table +Print the truth table", process.stdout)
    assert "typer" in process.stderr and not re.search("numpy|pydantic", process.stderr)


def test_help_lists_common_options_before_specialized_ones(cli):
    help_text = cli("train", "--help").out
    flags = re.findall(r"^  (--[\w-]+)", help_text, re.MULTILINE)
    ordered = ["--backend", "--rule", "--rate", "--hidden", "--target", "--wires", "--gibbs-steps"]
    assert [flag for flag in flags if flag in ordered] == ordered
    assert {"Training", "Network", "Data"} <= set(re.findall(r"^(\w+):$", help_text, re.MULTILINE))


@pytest.mark.parametrize(
    ("aliased", "canonical"),
    [
        ("--learning-rate 0.25 --batch-size 2", "--rate 0.25 --batch 2"),
        ("--lr 0.25 --activation sigmoid", "--rate 0.25 --transfer logistic"),
        ("--loss mse --output-transfer sigmoid", "--loss squared --output-transfer logistic"),
        ("--rule lms --normalized", "--rule adaline --normalised"),
        ("--rule som", "--rule kohonen"),
    ],
)
def test_alias_trains_and_resumes_like_the_canonical_name(cli, aliased, canonical):
    models = []
    for options in (aliased, canonical):
        arguments = ["train", "iris", "--epochs", 1, "--out", "model.npz", *options.split()]
        assert cli(*arguments).code == 0
        assert cli(*arguments, "--resume", "model.npz").code == 0
        models.append(cli("inspect", "model.npz", "--json").json)
    assert models[0] == models[1]


def test_python_accepts_aliases_in_every_study():
    aliased = {"learning_rate": 0.25, "batch_size": 2, "activation": "sigmoid", "epochs": 1}
    expected = neurosim.train("iris", rate=0.25, batch=2, transfer="logistic", epochs=1)
    (run,) = neurosim.compare("iris", backend="float", **aliased).runs
    assert get_weights(run.result) == get_weights(expected)
    sweep = neurosim.sweep("iris", vary={"lr": [0.25]}, seeds=1, cache=None, epochs=1)
    canonical = neurosim.sweep("iris", vary={"rate": [0.25]}, seeds=1, cache=None, epochs=1)
    assert sweep.to_json()["runs"] == canonical.to_json()["runs"]


def test_option_given_under_two_names_is_rejected():
    with pytest.raises(neurosim.InputError, match="rate is given twice"):
        neurosim.train("xor", rate=0.5, lr=0.25)
