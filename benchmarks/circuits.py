"""Random recurrent threshold networks against Brian 2: the same spikes, and the time they take.

    python benchmarks/circuits.py [--neurons 4000] [--ticks 10000]

Needs `pip install brian2`, and g++ and make for its C++ standalone mode.
"""

import timing  # isort: skip

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from circuits_random import ODD_UNIT, build_random_circuit

import neurosim

BACKENDS = ("fixed:s16/4", "float32", "float")
SMALL_NETWORKS = ((100, 10), (300, 40), (1000, 80))  # neurons, and synapses for each


def run_brian(network, ticks, repeats):
    """Returns the spikes per tick, and the minimum time that Brian reports for its run loop."""
    layer, columns = network.layers["n"], network.connections[0].synapses.to_columns()
    with tempfile.TemporaryDirectory() as directory:
        job = {"thresholds": -layer.biases, "ticks": ticks, "repeats": repeats}
        np.savez(Path(directory) / "network.npz", **columns, **job)
        script = Path(__file__).with_name("circuits_brian.py")
        subprocess.run([sys.executable, script, directory], check=True)
        with np.load(Path(directory) / "spikes.npz") as spikes:
            fired = np.zeros((ticks, layer.size), bool)
            fired[spikes["ticks"], spikes["neurons"]] = True
            return fired, float(spikes["seconds"])


def run_neurosim(network, ticks, backend):
    """In CPU time, as Brian reports its own, and without the first call, which may compile."""
    times = []
    for _ in range(4):
        start_time = time.process_time()
        run = neurosim.simulate(network, ticks=ticks, backend=backend)
        times.append(time.process_time() - start_time)
    return min(times[1:]), run


def check_equal(run, fired):
    if not np.array_equal(run.signals["n"] != 0, fired):
        sys.exit(f"{run.backend} and Brian 2 differ")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--neurons", type=int, default=4000)
    parser.add_argument("--ticks", type=int, default=10_000)
    parser.add_argument("--speed-only", action="store_true", help="skip the small networks")
    options = parser.parse_args()
    for seed, (neurons, synapses) in enumerate(() if options.speed_only else SMALL_NETWORKS):
        network = build_random_circuit(neurons, synapses, seed + 1)
        fired, _ = run_brian(network, 1000, 1)
        for backend in BACKENDS:
            check_equal(neurosim.simulate(network, ticks=1000, backend=backend), fired)
        print(f"{neurons:,} neurons, 1,000 ticks: the same {fired.sum():,} spikes")

    network, ticks = build_random_circuit(options.neurons, 80), options.ticks
    fired, brian_seconds = run_brian(network, ticks, 3)
    print(
        f"\n{options.neurons:,} neurons with 80 synapses each, delays of 1 to 8, {ticks:,} ticks, "
        f"{fired.mean():.1%} firing. Both record every spike. Brian's time is its run loop; ours "
        "is the whole call of simulate. Both are CPU time.\n"
    )
    timing.print_row("Simulator", "Microseconds a tick", "Against Brian 2", "Same spikes")
    timing.print_row(*["---"] * 4)
    timing.print_row("Brian 2, C++ standalone", f"{brian_seconds / ticks * 1e6:.1f}", "1x", "")
    general = build_random_circuit(options.neurons, 80, unit=ODD_UNIT)
    jobs = [(f"`{backend}`", network, backend) for backend in BACKENDS]
    for title, circuit, backend in [*jobs, ("`float`, any weights", general, "float")]:
        own_seconds, run = run_neurosim(circuit, ticks, backend)
        check_equal(run, fired)
        timing.print_row(
            title, f"{own_seconds / ticks * 1e6:.1f}", f"{brian_seconds / own_seconds:.1f}x", "yes"
        )


if __name__ == "__main__":
    main()
