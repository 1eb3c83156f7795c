"""Time and memory against synapses, ticks and delay, and the cost of a tick in a tiny circuit.

    python benchmarks/circuits_scaling.py [--max-neurons 1000000]

Each row is a process of its own. Its peak memory includes Python and making the network.
"""

import timing  # isort: skip

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from circuits_random import ODD_UNIT, build_random_circuit

import neurosim

FIXED = "fixed:s16/4"
KINDS = ((FIXED, 1), ("float", 1), ("float", ODD_UNIT))


def format_peak_memory():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6:,.0f}"


def build_oscillator():
    net = neurosim.NetworkBuilder().layer("a").layer("b", threshold=1)
    return net.connect("a", "b", [[1]]).connect("b", "a", [[-1]])


def measure_size(neurons, backend, unit):
    neurosim.simulate(
        build_random_circuit(100, 50, unit=unit), ticks=1, backend=backend
    )  # loads compiled code
    start_time = time.process_time()
    simulator = neurosim.Simulator(
        build_random_circuit(neurons, 50, unit=unit), backend=backend, only="n[0:200]"
    )
    simulator.run(ticks=0)
    loading, ticks = time.process_time() - start_time, max(20_000_000 // neurons, 30)
    simulator.run(ticks=50)
    start_time = time.process_time()
    firing = simulator.run(ticks=ticks).signals["n[0:200]"].mean()
    tick = (time.process_time() - start_time) / ticks
    sizes = (
        f"{neurons:,}",
        f"{50 * neurons:,}",
        f"`{backend}`" + ", any weights" * (unit != 1),
        f"{firing:.0%}",
        f"{loading:.2f}",
    )
    return *sizes, f"{tick * 1e3:.3g}", f"{tick / (50 * neurons) * 1e9:.2f}", format_peak_memory()


def measure_tick_count(ticks, output):
    neurosim.simulate(build_oscillator(), ticks=1, backend=FIXED)
    with tempfile.TemporaryDirectory() as directory:
        files = {output: Path(directory) / f"run.{output}"} if output != "none" else {}
        start_time = time.process_time()
        neurosim.simulate(build_oscillator(), ticks=ticks, backend=FIXED, keep="preview", **files)
        elapsed = time.process_time() - start_time
    return f"{ticks:,}", output, f"{elapsed / ticks * 1e9:,.0f}", format_peak_memory()


def measure_delay(delay):
    net = neurosim.NetworkBuilder().layer("n", 100_000)  # which all fire at every tick
    net.connect("n", "n", synapses=[[0, 1, 1, delay], [5, 6, 1, 1]])
    neurosim.simulate(net, ticks=2000, backend=FIXED, only="n[1]")
    return f"{delay:,}", format_peak_memory()


def print_table(title, headings, function, jobs):
    print(f"\n{title}\n")
    timing.print_row(*headings, "Peak MB")
    timing.print_row(*["---"] * (len(headings) + 1))
    for job in jobs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            timing.print_row(*pool.submit(function, *job).result())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--max-neurons", type=int, default=1_000_000, help="neurons")
    max_neurons = parser.parse_args().max_neurons
    times = "Seconds to make and load", "ms a tick", "ns a synapse and tick"
    print_table(
        "50 synapses a neuron, with delays of 1 to 8:",
        ("Neurons", "Synapses", "Backend", "Firing", *times),
        measure_size,
        [(n, *kind) for kind in KINDS for n in (10**3, 10**4, 10**5, 10**6) if n <= max_neurons],
    )
    print_table(
        "An oscillator of two neurons:",
        ("Ticks", "Output", "ns a tick"),
        measure_tick_count,
        [
            (ticks, output)
            for output in ("none", "csv", "vcd")
            for ticks in (max_neurons // 2, 5 * max_neurons)
        ],
    )
    print_table(
        "100,000 neurons, and one long synapse:", ("Delay",), measure_delay, [(1,), (1_000_000,)]
    )


if __name__ == "__main__":
    main()
