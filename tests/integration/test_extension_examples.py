"""Runs the out-of-tree rule and backend of docs/extending.md."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from neurosim import load_model

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run_plugin(tmp_path):
    shutil.copytree(ROOT / "examples/extending", tmp_path, dirs_exist_ok=True)

    def run_command(*arguments):
        command = [sys.executable, "plugin.py", *arguments]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run_command


def test_plugin_registers_rule_and_backend(run_plugin, tmp_path):
    (tmp_path / "pairs.csv").write_text("a,b,c,label\n1,0.75,0,u\n0,0.375,1,v\n")
    options = ["--rule", "associator", "--decay", "--backend", "shifts", "--scale", "none"]
    completed = run_plugin(
        "train", "pairs.csv", *options, "--rate", "1", "--out", "m.npz", "--json"
    )
    assert json.loads(completed.stdout)["train"]["accuracy"] == 1, completed.stderr
    network = json.loads(run_plugin("inspect", "m.npz", "--json").stdout)["network"]
    # At rate 1 each neuron stores its row, and the backend reads only each weight's leading bit.
    assert np.array_equal(network["connections"][0]["weights"], [[1, 0.5, 0], [0, 0.25, 1]])
    with pytest.raises(ValueError, match='there is no rule "associator"'):
        load_model(tmp_path / "m.npz")


def test_extending_page_quotes_example_files():
    page = (ROOT / "docs/extending.md").read_text()
    for path in (ROOT / "examples/extending").glob("*.py"):
        assert path.read_text() in page, path.name
