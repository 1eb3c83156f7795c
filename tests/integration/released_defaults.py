"""Runs that rely on the released commit's defaults, and the options that reproduce each today.

`tests/fixtures/released_default_digests.json` is what this script prints when it runs on the
released commit, 51a30a5.
"""

import itertools
import json
import sys

import numpy as np

import neurosim
from tests.integration.released_runs import EXAMPLES, compute_digest, list_parameters

TEXTBOOK = EXAMPLES / "textbook"
_PARITY_INPUTS = np.array([*itertools.product([0, 1], repeat=5)])
_ALVINN = {"hidden": 4, "output_transfer": "logistic", "rate": 0.1, "batch": 1, "epochs": 2}
_PROCESS = {"data": TEXTBOOK / "process.csv", "sequence": True}

# name: (the released command's options, the options to add)
RUNS = {
    "classification table": ({"data": "wine"}, {"scale": "columns"}),
    "regression table": ({"data": "diabetes"}, {"scale": "columns"}),
    "images": ({"data": "digits"}, {"epochs": 56}),
    "gate": ({"data": "xor"}, {}),
    "truth table": ({"data": (_PARITY_INPUTS, _PARITY_INPUTS.sum(axis=1) % 2)}, {}),
    "unscaled table": ({"data": TEXTBOOK / "curve.csv", "hidden": 2, "scale": "none"}, {}),
    "ALVINN": ({"data": "roads", **_ALVINN}, {}),
    "sequence": (_PROCESS, {}),
    "sequence network": (_PROCESS | {"network": TEXTBOOK / "process.toml"}, {}),
    "Mark I": ({"data": "letters", "machine": "mark1", "holdout": 0}, {}),
    "association units": ({"data": "iris", "association": 40, "rule": "backprop"}, {}),
    "ADALINE": ({"data": "diabetes", "rule": "adaline"}, {}),
}


def compute_run_digest(options):
    return compute_digest(list_parameters(neurosim.train(**options, backend="fixed").model))


if __name__ == "__main__":
    digests = {name: compute_run_digest(options) for name, (options, _) in RUNS.items()}
    json.dump(digests, sys.stdout, indent=1)
    print()
