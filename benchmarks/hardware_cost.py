"""What exported C costs: bytes of flash and RAM on a Cortex-M0.

python benchmarks/hardware_cost.py [--small]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import neurosim
from timing import print_row

RTL = Path(__file__).parents[1] / "examples" / "rtl"
EIGHT_BITS = "fixed:s8/5,weight=s16/13,weight_read=s8/5,potential=s8/4,error=s8/6"
DIGITS = {"hidden": 32, "transfer": "logistic", "output_transfer": "logistic", "scale": "gain"}
DIGITS |= {"rate": 0.5, "epochs": 56, "init": "spread"}


def run_make(directory, *targets):
    process = subprocess.run(
        ["make", "-s", "-C", directory, *targets], capture_output=True, text=True
    )
    if process.returncode:
        sys.exit(process.stdout + process.stderr)
    return process.stdout


def measure_memory(directory):
    """Flash for code and constants, and RAM for the state."""
    flash = int(run_make(directory, "cortex-m0").splitlines()[1].split()[0])
    (directory / "state.c").write_text('#include "network.h"\nnetwork_state state;\n')
    compiler = ["arm-none-eabi-gcc", "-mcpu=cortex-m0", "-ffreestanding", "-c", "state.c"]
    subprocess.run(compiler, cwd=directory, check=True)
    sizes = subprocess.check_output(["arm-none-eabi-size", "state.o"], cwd=directory, text=True)
    return flash, int(sizes.splitlines()[1].split()[2])


def iterate_designs():
    options = {"network": RTL / "lms.toml", "sequence": True, "rule": "adaline", "rate": 0.125}
    lms = neurosim.train(RTL / "echo.csv", backend="fixed", epochs=1, **options).model
    yield "4-tap LMS, `s16/12`, learning", lms, {"learn": True}
    if "--small" in sys.argv:
        return
    digits, pixels = (
        neurosim.train("digits", backend="fixed:s16/12", **DIGITS).model,
        {"sensor": "u5/0"},
    )
    yield "64-32-10, `s16/12`, inference", digits, pixels
    yield "64-32-10, `s16/12`, learning", digits, pixels | {"learn": True}
    narrow = neurosim.train("digits", backend=EIGHT_BITS, **DIGITS).model
    yield "64-32-10, 8-bit datapath, learning", narrow, pixels | {"learn": True}
    stochastic = {"learn": True, "backend": f"{EIGHT_BITS},update_rounding=stochastic"}
    yield "The same, with stochastic updates", narrow, pixels | stochastic


def main():
    headings = "Design", "Flash", "RAM"
    print_row(*headings)
    print_row("---", *["---:"] * (len(headings) - 1))
    for title, model, options in iterate_designs():
        with tempfile.TemporaryDirectory() as temporary:
            neurosim.export(model, to="c", out=temporary, steps=1, **options)
            figures = measure_memory(Path(temporary))
            print_row(title, *(f"{figure:,}" for figure in figures))


if __name__ == "__main__":
    main()
