"""Exported Verilog, placed and routed on an iCE40 HX8K: the table and the plot in docs/export.md.

python benchmarks/fpga_cost.py docs/images/fpga_cost.png
"""

import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from hardware_cost import DIGITS, EIGHT_BITS, RTL, run_make
from matplotlib.ticker import NullFormatter, StrMethodFormatter

import neurosim
from neurosim.reports.plots.figures import SERIES_COLORS, open_figure
from timing import print_row

sys.path.append(str(RTL))
import delayed_lms

JOB_COUNT = 3


class Placement(NamedTuple):
    network: str
    form: str
    lut_count: int
    cell_count: int
    ram_count: int
    megahertz: float
    clocks: int
    latency: int

    @property
    def rows_per_second(self):
        return self.megahertz * 1e6 / self.clocks


def iterate_designs():
    """Yields each network's title, model and export options."""
    options = {"hidden": 8, "transfer": "relu", "output_transfer": "linear", "loss": "squared"}
    options |= {"scale": "columns", "rate": 2**-4, "epochs": 200}
    iris = neurosim.train("iris", backend="float", **options).model
    forms = [{"parallelism": lane_count} for lane_count in (1, 2, 4, 8)]
    forms += [{"parallelism": "full", "stages": stage_count} for stage_count in (2, 6)]
    for form in forms:
        yield "4-8-3 ReLU", iris, form | {"backend": "fixed:s8/5", "raw": True}
    lms, options = delayed_lms.create_filter(), {"learn": True, "sensor": "s8/7"}
    for form in ({"parallelism": 1, "update_delay": 0}, {"parallelism": "full"}):
        yield "8-tap LMS, learning", lms, options | form
    digits = neurosim.train("digits", backend=EIGHT_BITS, **DIGITS).model
    for lane_count in (1, 2, 4):
        options = {"learn": True, "sensor": "u5/0", "parallelism": lane_count}
        yield "64-32-10, learning", digits, options


def measure_design(network, form, result):
    """Runs the core's test bench, and then `make pnr`."""
    output = run_make(result.folder, "test", "pnr")
    patterns = r"SB_LUT4 +(\d+)", r"ICESTORM_LC: +(\d+)", r"ICESTORM_RAM: +(\d+)"
    counts = (int(re.search(pattern, output)[1]) for pattern in patterns)
    megahertz = float(re.search(r"([\d.]+) MHz", output)[1])
    return Placement(network, form, *counts, megahertz, max(result.clocks.values()), result.latency)


def plot_placements(placements, path):
    with open_figure(path, 7, 4) as figure:
        axes = figure.subplots()
        networks = groupby(placements, lambda placement: placement.network)
        for color, (network, group) in zip(SERIES_COLORS, networks, strict=False):
            points = {item.form: (item.rows_per_second, item.cell_count) for item in group}
            axes.loglog(*zip(*points.values(), strict=True), "o", color=color, label=network)
            for form, point in points.items():
                offset = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
                axes.annotate(form.replace(", ", ",\n"), point, color=color, fontsize=8, **offset)
        axes.set(xlabel="Rows per second", ylabel="Logic cells", xmargin=0.08, ymargin=0.1)
        axes.set_yticks([500, 1000, 2000, 4000, 7680])
        axes.set_title("Exported cores on an iCE40 HX8K, labelled by --parallelism")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            axis.set_minor_formatter(NullFormatter())
        figure.legend(loc="outside lower center", ncols=3)


def main():
    headings = "Network", "`--parallelism`", "LUT4", "Cells", "RAM 4k", "MHz", "Clocks", "Latency"
    print_row(*headings, "Rows per second")
    print_row("---", "---", *["---:"] * (len(headings) - 1))
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(JOB_COUNT) as executor:
        jobs = []
        for index, (network, model, options) in enumerate(iterate_designs()):
            directory = Path(temporary, str(index))
            result = neurosim.export(model, to="verilog", out=directory, steps=8, **options)
            form = str(options["parallelism"])
            form += f", {options['stages']} stages" if "stages" in options else ""
            jobs.append(executor.submit(measure_design, network, form, result))
        for job in jobs:
            item = job.result()
            figures = *item[2:], float(f"{item.rows_per_second:.3g}")
            print_row(item.network, item.form, *(f"{figure:,.0f}" for figure in figures))
    plot_placements([job.result() for job in jobs], sys.argv[1])


if __name__ == "__main__":
    main()
