"""Exports an 8-tap, 8-bit delayed LMS filter that takes a sample in every clock cycle.

python examples/rtl/delayed_lms.py lms && make -C lms test pnr
"""

import sys

import numpy as np

import neurosim

ECHO_PATH = np.array([0.35, -0.22, 0.15, 0.1, -0.07, 0.05, -0.03, 0.02])
BACKEND = "fixed:s8/7,weight=s16/15,weight_read=s8/7,error=s8/6"
BACKEND += ",rounding=half_up,weight_read_rounding=floor"
UPDATE_DELAY = 4


def make_samples(sample_count=2000):
    """Returns 8-bit white noise, and its echo."""
    inputs = np.random.default_rng(0).integers(-128, 128, sample_count) / 128
    return inputs[:, None], np.convolve(inputs, ECHO_PATH)[:sample_count]


def create_filter():
    """Returns a model whose taps are still 0."""
    network = {
        "inputs": {"x": 1},
        "layers": {"y": {"size": 1, "transfer": "linear", "learn_bias": False}},
        "connections": [{"from": "x", "to": "y", "delay": list(range(8)), "weights": [[0]]}],
    }
    options = {"rule": "adaline", "rate": 2**-4, "update_delay": UPDATE_DELAY, "sequence": True}
    return neurosim.train(
        make_samples(), network=network, backend=BACKEND, epochs=0, **options
    ).model


def export_filter(output_directory):
    options = {"learn": True, "parallelism": "full", "sensor": "s8/7", "data": make_samples()}
    return neurosim.export(create_filter(), to="verilog", out=output_directory, **options)


if __name__ == "__main__":
    print(export_filter(sys.argv[1]))
