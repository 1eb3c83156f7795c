"""Conformance cases, computed in exact rational arithmetic, run through the command line."""

import json
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.exactness

CASES = json.loads((Path(__file__).parents[1] / "fixtures" / "cases" / "training.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['rule']} {case['backend']}")
def test_training_matches_conformance_case(cli, case):
    inputs, targets = np.array(case["inputs"]), np.array(case["targets"], float)
    target_names = [f"t{index}" for index in range(targets.shape[1])]
    header = ",".join([f"x[{index}]" for index in range(inputs.shape[1])] + target_names)
    np.savetxt("data.csv", np.hstack([inputs, targets]), "%.10g", ",", header=header, comments="")
    Path("net.json").write_text(json.dumps(case["network"]))
    options = [f"--{key}={case[key]}" for key in ("rule", "backend", "rate", "batch", "epochs")]
    options += [f"--target={name}" for name in target_names]
    fixed_options = ["--task", "regress", "--scale", "none", "--holdout", "0", "--no-shuffle"]
    assert (
        cli("train", "data.csv", "--network=net.json", "--out=m.npz", *options, *fixed_options).code
        == 0
    )
    network, expected = cli("inspect", "m.npz", "--json").json["network"], case["expected"]
    assert [c["weights"] for c in network["connections"]] == expected["weights"]
    assert [layer["bias"] for layer in network["layers"].values()] == expected["biases"]
    assert cli("predict", "m.npz", "data.csv", "--json").json["outputs"] == expected["outputs"]
