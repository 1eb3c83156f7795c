"""Input past a limit is refused before memory is allocated: each run has a memory limit."""

import gzip
import json
import os
import resource
import struct
import subprocess
import sys
from pathlib import Path

import pytest

MEMORY_LIMIT = 2**30


def format_network(size=1, **connection):
    connections = [{"from": "y", "to": "y", **connection}] if connection else []
    return json.dumps({"layers": {"y": {"size": size}}, "connections": connections})


def write_inputs(directory):
    (directory / "neurons.json").write_text(format_network(10**10))
    (directory / "synapses.json").write_text(format_network(10**6, delay=1))
    (directory / "delay.json").write_text(format_network(delay=10**12, weights=[[1]]))
    (directory / "wide.json").write_text(format_network(10**6))
    (directory / "nested.json").write_text("[" * 10**6)
    for name in ("huge.json", "huge.csv"):
        with (directory / name).open("wb") as file:
            file.truncate(4 * MEMORY_LIMIT)
    (directory / "idx").mkdir()
    header = struct.pack(">4I", 0x803, 2**31, 1000, 1000)
    (directory / "idx" / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(header))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("simulate neurons.json --ticks 1", "20000000"),
        ("simulate synapses.json --ticks 1", "the limit is 200,000,000"),
        ("simulate delay.json --ticks 1", "0 to 1,000,000"),
        ("simulate wide.json --ticks 99999999999", "4,294,967,296"),
        ("simulate wide.json --ticks 100000 --json", "50,000,000"),
        ("simulate nested.json", "too deeply"),
        ("simulate huge.json", "past the limit"),
        ("train huge.csv", "limit"),
        ("train idx", "its header gives the shape"),
        ("train xor --hidden 50000,50000", "the limit is 200,000,000"),
    ],
)
def test_refused_within_a_gigabyte(tmp_path, arguments, message):
    write_inputs(tmp_path)
    process = subprocess.run(
        [sys.executable, "-m", "neurosim", *arguments.split()],
        cwd=tmp_path,
        env=os.environ
        | {"PYTHONPATH": str(Path(__file__).parents[2]), "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 2 and message in process.stderr, process.stderr
