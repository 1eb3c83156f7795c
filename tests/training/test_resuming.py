"""Resumed training and checkpoints."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import neurosim
from neurosim.common.errors import InputError
from tests.networks import get_biases, get_weights

ROOT = Path(__file__).parents[2]

BACKENDS = [
    "float",
    "float32",
    "fixed:s12/8,rounding=stochastic",
    "mark1",
    "fixed:weight_read=s6/3",
]

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


def has_same_parameters(first, second):
    return get_weights(first) == get_weights(second) and get_biases(first) == get_biases(second)


@pytest.mark.exactness
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("options", [{"momentum": 0.8}, {"rule": "adaline", "normalised": True}])
def test_resumed_training_equals_uninterrupted_training(tmp_path, backend, options):
    options = {"backend": backend, "seed": 5, **options}
    neurosim.train("iris", epochs=3, out=tmp_path / "m.npz", **options)
    resumed = neurosim.train("iris", epochs=4, resume=tmp_path / "m.npz")
    uninterrupted = neurosim.train("iris", epochs=7, **options)
    assert has_same_parameters(resumed, uninterrupted)
    assert (resumed.test, resumed.model.progress) == (
        uninterrupted.test,
        uninterrupted.model.progress,
    )


def test_resume_rejects_seed_change():
    model = neurosim.train("iris", epochs=1).model
    with pytest.raises(InputError, match="cannot change seed"):
        neurosim.train("iris", resume=model, seed=1)


def test_resume_rejects_unknown_class():
    model = neurosim.train([0, 1], ["a", "b"], epochs=1).model
    with pytest.raises(InputError, match="has the class 'c'"):
        neurosim.train([0, 1], ["a", "c"], resume=model)


def restore_sigint_handler():
    signal.signal(signal.SIGINT, signal.default_int_handler)


def start_training(directory, *extra_arguments, **popen_options):
    arguments = "train iris --backend fixed:rounding=stochastic --out m.npz --checkpoint-every 0"
    return subprocess.Popen(
        [sys.executable, "-m", "neurosim", *arguments.split(), *extra_arguments],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **popen_options,
    )


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_interrupted_run_preserves_model_and_resumes_exactly(tmp_path, signal_name):
    backend, checkpoint = "fixed:rounding=stochastic", tmp_path / "m.checkpoint.npz"
    neurosim.train("iris", backend=backend, epochs=1, out=tmp_path / "m.npz")
    original_bytes = (tmp_path / "m.npz").read_bytes()
    process = start_training(tmp_path, "--epochs", "10000000", preexec_fn=restore_sigint_handler)
    while not checkpoint.exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(getattr(signal, signal_name))
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert (tmp_path / "m.npz").read_bytes() == original_bytes
    progress = neurosim.load_model(checkpoint).progress
    assert progress.epochs + progress.epochs_left == 10_000_000
    resumed = neurosim.train("iris", resume=checkpoint, epochs=2)
    assert has_same_parameters(
        resumed, neurosim.train("iris", backend=backend, epochs=progress.epochs + 2)
    )


def test_run_removes_only_its_own_checkpoint(tmp_path):
    out, checkpoint = tmp_path / "m.npz", tmp_path / "m.checkpoint.npz"
    neurosim.train("iris", epochs=2, out=out, checkpoint_every=0)
    assert not checkpoint.exists()
    out.rename(checkpoint)
    neurosim.train("iris", epochs=0, out=out)
    assert neurosim.load_model(checkpoint).progress.epochs == 2
    neurosim.train("iris", epochs=1, resume=checkpoint, out=out)
    assert not checkpoint.exists()


@posix_only
def test_write_failure_preserves_existing_model(tmp_path):
    import resource

    neurosim.train("iris", backend="fixed:rounding=stochastic", epochs=1, out=tmp_path / "m.npz")
    original_bytes = (tmp_path / "m.npz").read_bytes()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    process = start_training(tmp_path, "--epochs", "2", preexec_fn=limit_file_size)
    assert "cannot write" in process.communicate()[1] and process.returncode == 2
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "m.npz": original_bytes
    }
