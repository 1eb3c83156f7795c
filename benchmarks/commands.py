"""The time of each command on a small and a large input, and how time and memory scale.

python benchmarks/commands.py [WORD...]

With words, it runs only the rows whose titles contain one. The large input is ten times the small
one. "Whole process" starts a new Python, with compiled code cached. The other columns call the
command line in this process, so they exclude imports, as a call from Python does. Times are CPU
seconds. Memory is the peak of what Python and NumPy allocate.
"""

from timing import print_row  # isort: skip

import re
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import chdir, redirect_stderr, redirect_stdout

from command_inputs import make_input

from neurosim.cli import main as run_command_line

# A title, the small size, and the arguments. <NAME> is the input file NAME at the row's size,
# <NAME:32> is that file at size 32, and <> is the size itself.
_READ = "--epochs 0 --hidden 4"
_EXPORT = "export <fixed.npz> --out export --to"
_SIMULATE = "simulate <serial_adder.toml:1> --input <bits.csv>"
CASES = (
    ("train, CSV rows", 20_000, f"train <table.csv> {_READ}"),
    ("train, CSV rows with text", 10_000, f"train <text.csv.gz> {_READ}"),
    ("train, xlsx rows", 500, f"train <table.xlsx> {_READ}"),
    ("train, ARFF rows", 5_000, f"train <table.arff> {_READ}"),
    ("train, LIBSVM rows", 5_000, f"train <table.libsvm> {_READ}"),
    ("train, PNG images", 500, f"train <images> {_READ}"),
    ("train --plot, rows", 2_000, "train <table.csv> --epochs 3 --plot train.png"),
    (
        "train --out, hidden neurons",
        2_000,
        "train <table.csv:50> --epochs 0 --hidden <> --out m.npz",
    ),
    ("predict, rows", 20_000, "predict <fixed.npz:32> <table.csv>"),
    ("predict --json, rows", 20_000, "predict <fixed.npz:32> <table.csv> --json"),
    ("inspect, hidden neurons", 2_000, "inspect <fixed.npz>"),
    ("inspect --json, hidden neurons", 2_000, "inspect <fixed.npz> --json"),
    (
        "compare --report, rows",
        2_000,
        "compare <table.csv> --backend fixed --epochs 3 --report r.html",
    ),
    ("sweep, rows", 2_000, "sweep <table.csv> --vary bits=8..11 --epochs 3 --no-cache --workers 1"),
    ("quantize, rows", 2_000, "quantize <float.npz:32> <table.csv> --weight-bits 4 --epochs 3"),
    ("simulate --csv, ticks", 50_000, f"{_SIMULATE} --csv ticks.csv"),
    ("simulate --vcd, ticks", 50_000, f"{_SIMULATE} --vcd ticks.vcd"),
    ("simulate --plot, ticks", 5_000, f"{_SIMULATE} --plot ticks.png"),
    ("truth-table, rows (8 times as many)", 2**14, "truth-table <gate.toml>"),
    ("synthesize, rows", 500, "synthesize <majority.csv>"),
    ("import, hidden neurons", 2_000, "import <network.onnx> --out imported.npz"),
    ("export C, hidden neurons", 200, f"{_EXPORT} c"),
    ("export C --learn, hidden neurons", 50, f"{_EXPORT} c --learn"),
    ("export Verilog on 8 lanes, hidden neurons", 200, f"{_EXPORT} verilog --parallelism 8"),
    ("export unrolled Verilog, hidden neurons", 4, f"{_EXPORT} verilog --parallelism full"),
    (
        "export vectors, rows",
        1_000,
        "export <fixed.npz:32> --out export --to vectors --data <table.csv>",
    ),
    ("check, CSV steps", 1_000, "check <fixed.npz:32> <trace.csv>"),
    ("check, VCD steps", 1_000, "check <fixed.npz:32> <trace.vcd>"),
)


def expand_arguments(template, size):
    def expand_input(match):
        name, _, fixed_size = match[1].partition(":")
        return str(make_input(name, int(fixed_size or size)) if name else size)

    return re.sub("<(.*?)>", expand_input, template).split()


def time_call(arguments):
    with open("stdout.txt", "w") as stdout, redirect_stdout(stdout), redirect_stderr(stdout):
        start_time = time.process_time()
        try:
            run_command_line(arguments)
        except SystemExit as status:
            if status.code:
                raise RuntimeError(f"{arguments} exited with {status.code}") from None
        return time.process_time() - start_time


def measure_peak_bytes(arguments):
    tracemalloc.start()
    time_call(arguments)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def time_process(arguments):
    def get_child_seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start_seconds = get_child_seconds()
    subprocess.run([sys.executable, "-m", "neurosim", *arguments], check=True, capture_output=True)
    return get_child_seconds() - start_seconds


def print_case(title, size, template):
    small, large = expand_arguments(template, size), expand_arguments(template, 10 * size)
    time_call(small)  # imports and compiles
    times = [(time_call(small), time_call(large)) for _ in range(2)]
    small_seconds, large_seconds = map(min, zip(*times, strict=True))
    small_bytes, large_bytes = measure_peak_bytes(small), measure_peak_bytes(large)
    seconds = (f"{value:.2f}" for value in (time_process(small), small_seconds, large_seconds))
    ratios = f"{large_seconds / small_seconds:.1f}", f"{large_bytes / small_bytes:.1f}"
    print_row(title, f"{size:,}", *seconds, f"{large_bytes / 1e6:.0f}", *ratios)


if __name__ == "__main__":
    headings = "command, and what grows", "small size", "whole process, s", "small, s", "large, s"
    print_row(*headings, "large, MB", "time ratio", "memory ratio")
    print_row(*["---"] * 8)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for case in CASES:
            if any(word in case[0] for word in sys.argv[1:] or [""]):
                print_case(*case)
