"""Brian 2's side of circuits.py, in a process of its own, since Brian's device is global."""

import sys
from pathlib import Path

import brian2 as b
import numpy as np

directory = Path(sys.argv[1])
job = np.load(directory / "network.npz")
b.set_device("cpp_standalone", build_on_run=False)
tick = b.defaultclock.dt = 1 * b.ms

neurons = b.NeuronGroup(
    len(job["thresholds"]), "v : 1\nh : 1 (constant)", threshold="v >= h", reset=""
)
neurons.h = job["thresholds"]
neurons.run_regularly("v = 0", when="after_thresholds")  # a formal neuron keeps nothing
synapses = b.Synapses(neurons, neurons, "w : 1 (constant)", on_pre="v_post += w")
synapses.connect(i=job["from"], j=job["to"])
synapses.w = job["weight"]
synapses.delay = (job["delay"] - 1) * tick  # Brian delivers after its thresholds, which adds one
spikes = b.SpikeMonitor(neurons)
b.run(int(job["ticks"]) * tick)

b.device.build(str(directory / "standalone"), run=False, with_output=False)
times = []
for _ in range(int(job["repeats"])):
    b.device.run(with_output=False)
    times.append(b.device._last_run_time)
ticks = np.rint(spikes.t[:] / tick).astype(int)
np.savez(directory / "spikes.npz", ticks=ticks, neurons=spikes.i[:], seconds=min(times))
