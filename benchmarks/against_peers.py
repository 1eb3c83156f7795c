"""neurosim against the fastest other tools on Fashion-MNIST, with both sides on one core.

    python benchmarks/against_peers.py [--avx2] [SECTION ...]

Both sides get the same array. neurosim is timed through `train` and `predict`, so its time includes
checking the data, counting overflows and, after training, scoring every row. "Learning alone" omits
the first and the last. A job that scores
below its section's minimum stops the script.
"""

from timing import FASHION_MNIST, print_row, time_rounds  # isort: skip

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import neurosim
import peers
from neurosim.data import load

FIXED, EPOCHS = "fixed:s16/12", 5
UNSCALED = {"scale": "none", "holdout": 0}
NETWORK = {"hidden": peers.HIDDEN, "transfer": "logistic"}
# ONNX Runtime, and JAX in its matrix products, ignore these and keep any AVX-512.
AVX2_ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+popcnt,+lzcnt",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


@dataclass(eq=False)
class Job:
    name: str
    run: Callable
    row_count: int  # rows presented by one call of `run`
    compute_score: Callable  # from the result of `run`
    learning_seconds: list = field(default_factory=list)  # of each call, if it trains neurosim


def compare_jobs(work, own_jobs, peer_jobs, min_score=0.8, repeats=7):
    """Prints each of `own_jobs` against the fastest of `peer_jobs`, as medians over the rounds."""
    timings = time_rounds({job: job.run for job in (*own_jobs, *peer_jobs)}, repeats)
    times = {job: np.array(seconds) / job.row_count * 1e6 for job, (seconds, _) in timings.items()}
    scores = {job: job.compute_score(result) for job, (_, result) in timings.items()}
    for job, score in scores.items():
        if not score >= min_score:
            raise SystemExit(f"{work}: {job.name} scored {score:.3f}, below {min_score}")
    peer = min(peer_jobs, key=lambda job: np.median(times[job]))
    for job in own_jobs:
        cells = [
            cell
            for side in (job, peer)
            for cell in (side.name, f"{np.median(times[side]):.3g}", f"{scores[side]:.3f}")
        ]
        # If both sides are neurosim, the peer's time includes its set-up.
        learning_seconds = [] if peer.learning_seconds else job.learning_seconds[1:]
        learning_times = np.array(learning_seconds) / job.row_count * 1e6
        ratios = [
            f"{np.median(times[peer] / own_times):.2f}" if len(own_times) else ""
            for own_times in (times[job], learning_times)
        ]
        print_row(work, *cells, *ratios)


def build_training_job(x, y, backend, epochs=EPOCHS, **options):
    def run_job():
        result = neurosim.train(x, y, backend=backend, epochs=epochs, **UNSCALED, **options)
        job.learning_seconds.append(result.seconds)
        return result

    job = Job(f"`{backend}`", run_job, len(x) * epochs, lambda result: result.train.headline[1])
    return job


def wrap_training_peer(name, run_job, x, y, epochs=EPOCHS):
    def compute_accuracy(layers):
        return np.mean(peers.classify_rows(layers, x) == y)

    return Job(name, run_job, len(x) * epochs, compute_accuracy)


def wrap_classifier(name, run_job, y):
    return Job(name, run_job, len(y), lambda classes: np.mean(classes == y))


def train_classifier(x, y, backend):
    """Returns a model, and its layers for the peers."""
    model = neurosim.train(x, y, epochs=2, rate=0.5, backend=backend, **UNSCALED, **NETWORK).model
    pairs = zip(model.network.connections, model.network.layers.values(), strict=True)
    return model, [(connection.weights, layer.biases) for connection, layer in pairs]


def benchmark_perceptron(x, y):
    options = {"rule": "perceptron", "rate": 2**-7}
    own_jobs = [build_training_job(x, y, backend, **options) for backend in (FIXED, "float32")]
    peer = wrap_training_peer("JAX", peers.build_jax_perceptron_job(x, y, EPOCHS, 2**-7), x, y)
    compare_jobs("perceptron, 784-10", own_jobs, [peer], min_score=0.7)


def benchmark_online(x, y):
    options = {"batch": 1, "loss": "squared", "rate": 0.1, **NETWORK}
    own_jobs = [build_training_job(x, y, backend, **options) for backend in (FIXED, "float32")]
    peer = wrap_training_peer("JAX", peers.build_jax_backprop_job(x, y, EPOCHS, 1, 0.1), x, y)
    compare_jobs("online backprop", own_jobs, [peer])


def benchmark_batches(x, y):
    for batch_size in (16, 100):
        options = {"batch": batch_size, "output_transfer": "softmax", "rate": 0.5, **NETWORK}
        own_jobs = [build_training_job(x, y, backend, **options) for backend in (FIXED, "float32")]
        peer_job = peers.build_jax_backprop_job(x, y, EPOCHS, batch_size, 0.5)
        compare_jobs(
            f"batches of {batch_size}", own_jobs, [wrap_training_peer("JAX", peer_job, x, y)]
        )


def build_onnx_runtime_jobs(x, y, layers, chunk_row_counts=(250, 2000, 60_000)):
    name = f"ONNX Runtime, {'int8' if x.dtype == np.uint8 else 'float32'}"
    return [
        wrap_classifier(name, peers.build_onnx_runtime_job(x, layers, count), y)
        for count in chunk_row_counts
    ]


def benchmark_inference(x, y):
    model, layers = train_classifier(x, y, FIXED)
    own_job = wrap_classifier(f"`{FIXED}`", lambda: neurosim.predict(model, x).predictions, y)
    compare_jobs("inference", [own_job], build_onnx_runtime_jobs(x, y, layers), repeats=25)


def benchmark_bytes(x, y):
    pixels = np.rint(x * 255).astype(np.uint8)
    trained = neurosim.train(pixels, y, epochs=2, rate=0.5, holdout=0, scale="gain", **NETWORK)
    widths = {"weight_bits": 8, "activation_bits": 8}
    model = neurosim.quantize(trained.model, (pixels, y), epochs=1, **widths).model
    own_job = wrap_classifier("8 bits", lambda: neurosim.predict(model, pixels).predictions, y)
    peer_jobs = build_onnx_runtime_jobs(pixels, y, train_classifier(x, y, "float32")[1])
    compare_jobs("inference from bytes", [own_job], peer_jobs, repeats=25)


def benchmark_row(x, y):
    model, layers = train_classifier(x, y, FIXED)
    x, y = x[:1000], y[:1000]
    rows = np.split(x, len(x))

    def run_job():
        return np.concatenate([neurosim.predict(model, row).predictions for row in rows])

    own_job = wrap_classifier(f"`{FIXED}`", run_job, y)
    compare_jobs("one row per call", [own_job], build_onnx_runtime_jobs(x, y, layers, [1]))


def benchmark_lms(*_):
    rng, tap_count = np.random.default_rng(0), 32
    signal = rng.uniform(-0.5, 0.5, 2_000_000).astype(np.float32)
    desired = np.convolve(signal, rng.normal(0, 0.04, tap_count))[: len(signal)]
    # Without noise the updates would round to zero, and neurosim would skip them.
    desired = (desired + rng.normal(0, 0.005, len(signal))).astype(np.float32)
    network = {
        "inputs": {"x": 1},
        "layers": {"y": {"size": 1, "transfer": "linear", "learn_bias": False}},
        "connections": [{"from": "x", "to": "y", "delay": list(range(tap_count))}],
    }
    options = {"network": network, "sequence": True, "rule": "adaline", "init": "zeros"}
    own_job = build_training_job(signal, desired, "fixed:s16/15", rate=0.1, **options)
    peer = Job(
        "liquid-dsp",
        peers.build_liquid_lms_job(signal, desired, tap_count, EPOCHS, 0.1),
        len(signal) * EPOCHS,
        lambda outputs: 1 - np.mean((outputs - desired) ** 2) / desired.var(),
    )
    compare_jobs(f"{tap_count}-tap LMS filter", [own_job], [peer], min_score=0.98)


def benchmark_narrow_weights(x, y):
    x = np.ascontiguousarray(x.reshape(-1, 28, 28)[:, 6:22, 6:22].reshape(len(x), -1))
    options = {"hidden": (64, 64, 64), "transfer": "relu", "rate": 2**-4, "epochs": 2}
    own_job = build_training_job(x, y, "fixed:s16/11,weight=s20/19,weight_read=s4/4", **options)
    peer = build_training_job(x, y, "float32", **options)
    compare_jobs("256-64-64-64-10", [own_job], [peer], min_score=0.7)


def benchmark_bit_true(x, y):
    """APyTypes is the fastest peer that is bit-true. It is timed on fewer rows."""
    options = {"batch": 1, "loss": "squared", "rate": 0.1, **NETWORK}
    peer_job = peers.build_apytypes_online_job(x[:2000], y[:2000], 0.1)
    peer = wrap_training_peer("APyTypes", peer_job, x[:2000], y[:2000], epochs=1)
    compare_jobs("online backprop", [build_training_job(x, y, FIXED, **options)], [peer], 0.6)
    model, layers = train_classifier(x, y, FIXED)
    own_job = wrap_classifier(f"`{FIXED}`", lambda: neurosim.predict(model, x).predictions, y)
    peer_job = peers.build_apytypes_inference_job(x[:10_000], layers)
    compare_jobs("inference", [own_job], [wrap_classifier("APyTypes", peer_job, y[:10_000])])


SECTIONS = {
    "perceptron": benchmark_perceptron,
    "online": benchmark_online,
    "batches": benchmark_batches,
    "inference": benchmark_inference,
    "bytes": benchmark_bytes,
    "row": benchmark_row,
    "lms": benchmark_lms,
    "narrow": benchmark_narrow_weights,
    "bit-true": benchmark_bit_true,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("sections", nargs="*", choices=SECTIONS)
    parser.add_argument("--avx2", action="store_true", help="compile for AVX2 at most")
    arguments = parser.parse_args()
    if arguments.avx2:
        os.environ |= AVX2_ENVIRONMENT
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # JAX sizes its thread pool by this
    data = load(FASHION_MNIST)
    inputs, labels = data.inputs / np.float32(255), data.targets[:, 0]
    print_row(
        "work",
        "neurosim",
        "µs per row",
        "score",
        "peer",
        "µs per row",
        "score",
        "ratio",
        "learning alone",
    )
    print_row(*["---"] * 9)
    for section in arguments.sections or SECTIONS:
        SECTIONS[section](inputs, labels)
