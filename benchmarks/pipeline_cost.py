"""Unrolled Verilog beside alkaid's, placed and routed on an iCE40 HX8K.

    python -m venv peer && peer/bin/pip install alkaid
    python benchmarks/pipeline_cost.py peer/bin/python

Both get the same integer weights, stages, registered inputs and tool commands, and both must give
the simulator's outputs. The clock rate is the median over the placement seeds.
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

import neurosim
from timing import print_row

PLACEMENT_SEEDS = 1, 2, 3
# Of six settings tried on another network, these gave alkaid its most rows per second per LUT4,
# or came within 3% of that.
PEER_OPTIONS = {"hardware": [1, -1, -1], "delay_constraint": -1, "ternary_adders": False}
WRAPPER = """
module top (input wire clk, input wire [{0}:0] inputs, output wire [{1}:0] outputs);
    reg [{0}:0] registered;
    always @(posedge clk) registered <= inputs;
    network_core core (.clk(clk), .rst(1'b0), .enable(1'b1), .in_valid(1'b1),
                       .in_data(registered), .out_data(outputs));
endmodule
"""


class Case(NamedTuple):
    sizes: tuple[int, ...]
    bits: int
    stages: int
    rounding: str
    seed: int


CASES = [
    Case((4, 8, 3), 8, 2, "half_up", 1),
    Case((4, 8, 3), 8, 6, "half_up", 1),
    Case((8, 8, 4), 7, 4, "floor", 2),
    Case((6, 12, 6, 2), 6, 6, "half_up", 3),
    Case((10, 12, 4), 5, 3, "floor", 4),
    Case((16, 16, 5), 4, 4, "half_up", 5),
]


def make_layers(case):
    """Returns normally distributed codes. Weights are below 1, and hidden layers are ReLUs."""
    rng, limit = np.random.default_rng(case.seed), 2 ** (case.bits - 1)

    def draw_codes(*shape):
        return np.rint(rng.normal(0, limit / 3, shape)).clip(-limit, limit - 1).astype(int)

    layers = [
        {"weights": draw_codes(size, fan_in).tolist(), "transfer": "relu"}
        | {"bias": (draw_codes(size) * limit // 4).tolist()}
        for fan_in, size in pairwise(case.sizes)
    ]
    layers[-1]["transfer"] = "linear"
    return layers


def export_pipeline(case, directory):
    """Returns the inputs and outputs of the golden vectors, which the core has passed."""
    limit, layers = 2 ** (case.bits - 1), make_layers(case)
    names = ["x", *(f"layer{index}" for index in range(len(layers)))]
    network = {"inputs": {"x": case.sizes[0]}, "layers": {}, "connections": []}
    for (source, target), layer in zip(pairwise(names), layers, strict=True):
        bias, weights = np.array(layer["bias"]) / limit, np.array(layer["weights"]) / limit
        network["layers"][target] = {"size": len(bias), "transfer": layer["transfer"], "bias": bias}
        network["connections"] += [{"from": source, "to": target, "weights": weights, "delay": 0}]
    backend = f"fixed:s{case.bits}/0,weight=s{case.bits}/{case.bits - 1},bias=s16/{case.bits - 1}"
    backend += f",rounding={case.rounding}"
    inputs = np.random.default_rng(0).integers(-limit, limit, (200, case.sizes[0]))
    options = {"backend": backend, "data": inputs, "parallelism": "full", "stages": case.stages}
    neurosim.export(network, to="verilog", out=directory, **options)
    run_command(directory, "make", "test")
    words = (directory / f"{names[-1]}_output.hex").read_text().split()
    outputs = (np.array([int(word, 16) for word in words]) + limit) % (2 * limit) - limit
    top_bits = (size * case.bits - 1 for size in (case.sizes[0], case.sizes[-1]))
    (directory / "top.v").write_text(WRAPPER.format(*top_bits))
    return {"inputs": inputs.tolist(), "outputs": outputs.reshape(len(inputs), -1).tolist()}


def export_peer(case, vectors, directory, python, options=PEER_OPTIONS):
    description = case._asdict() | {"layers": make_layers(case), "shift": case.bits - 1}
    directory.mkdir(exist_ok=True)
    (directory / "network.json").write_text(json.dumps(description | vectors | options))
    script = Path(__file__).with_name("alkaid_peer.py")
    run_command(directory, Path(python).absolute(), script.absolute(), "network.json", ".")


def run_command(directory, *command):
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stdout + process.stderr)
    return process.stdout + process.stderr


def measure_design(directory, sources, seeds=PLACEMENT_SEEDS):
    """Returns the LUT4s, the logic cells and the clock rate in MHz."""
    script = f"read_verilog -sv {sources}; synth_ice40 -top top -json top.json"
    log = run_command(directory, "yosys", "-p", script)
    lut_count, rates = int(re.findall(r"SB_LUT4 +(\d+)", log)[-1]), []
    for seed in seeds:
        device = "--hx8k", "--package", "ct256", "--timing-allow-fail"
        log = run_command(
            directory, "nextpnr-ice40", *device, "--json", "top.json", "--seed", str(seed)
        )
        rates.append(float(re.findall(r"Max frequency.*: ([\d.]+) MHz", log)[-1]))
    return lut_count, int(re.findall(r"ICESTORM_LC: +(\d+)", log)[-1]), statistics.median(rates)


def main():
    headings = "Network", "Bits", "Stages", "LUT4", "Cells", "MHz"
    headings += "alkaid LUT4", "Cells", "MHz", "Rows/s per LUT4", "per cell"
    print_row(*headings)
    print_row("---", *["---:"] * (len(headings) - 1))
    for case in CASES:
        with tempfile.TemporaryDirectory() as temporary:
            directory, peer_directory = Path(temporary, "neurosim"), Path(temporary, "alkaid")
            export_peer(case, export_pipeline(case, directory), peer_directory, sys.argv[1])
            own = measure_design(directory, "network_core.v top.v")
            peer = measure_design(peer_directory, "src/*.v src/static/*.v")
        ratios = (f"{own[2] / own[index] / (peer[2] / peer[index]):.2f}x" for index in (0, 1))
        figures = (f"{figure:,.0f}" for figure in (*own, *peer))
        print_row("-".join(map(str, case.sizes)), case.bits, case.stages, *figures, *ratios)


if __name__ == "__main__":
    main()
