"""Generates alkaid's Verilog for an integer network. pipeline_cost.py runs it with alkaid's Python.

python benchmarks/alkaid_peer.py NETWORK.json OUTPUT_DIRECTORY
"""

import json
import sys
from pathlib import Path

import numpy as np
from alkaid.codegen import RTLModel
from alkaid.trace import FVArrayInput, HWConfig, trace

ROUNDING_MODES = {"floor": "TRN", "half_up": "RND"}


def trace_network(network):
    """Returns logic on integer codes. A ReLU and its saturation are one unsigned quantizer."""
    bits, layers = network["bits"], network["layers"]
    inputs = FVArrayInput(
        (len(layers[0]["weights"][0]),),
        HWConfig(*network["hardware"]),
        solver_options={"hard_dc": network["delay_constraint"]},
    )
    values = inputs.quantize(1, bits - 1, 0)
    for layer in layers:
        sums = values @ np.array(layer["weights"], float).T + np.array(layer["bias"], float)
        is_signed, mode = int(layer["transfer"] == "linear"), ROUNDING_MODES[network["rounding"]]
        values = (sums * 2.0 ** -network["shift"]).quantize(is_signed, bits - 1, 0, "SAT", mode)
    return trace(inputs, values)


def main():
    network = json.loads(Path(sys.argv[1]).read_text())
    logic = trace_network(network)
    if logic.predict(np.array(network["inputs"], float)).tolist() != network["outputs"]:
        sys.exit("alkaid's outputs differ from the simulator's")
    options = {"n_stages": network["stages"], "ternary_fuse": network["ternary_adders"]}
    RTLModel(logic, sys.argv[2], "top", **options).write()


if __name__ == "__main__":
    main()
