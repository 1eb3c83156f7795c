"""Generates the files of an export, and defines its result."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neurosim.common.errors import InputError
from neurosim.common.text import escape_unprintable, format_count
from neurosim.hardware.codegen.axi_stream import validate_axi_design
from neurosim.hardware.codegen.c import generate_c_files
from neurosim.hardware.codegen.vector_files import generate_hex_files, generate_vector_files
from neurosim.hardware.codegen.verilog import Timing, generate_verilog_files
from neurosim.hardware.design import CodeArray, Design
from neurosim.hardware.ir.tracing import trace_design
from neurosim.hardware.options import ExportOptions
from neurosim.hardware.vectors.golden import Stimulus, list_probes, record_golden_vectors
from neurosim.hardware.vectors.testbench import record_bench_vectors

log = logging.getLogger("neurosim")


@dataclass(frozen=True)
class ExportResult:
    """The result of `export`.

    Attributes:
        to: "c", "verilog" or "vectors".
        folder: The output directory.
        files: The names of the files written there.
        backend: The backend string.
        sensor: The format of the readings, in the syntax of the `sensor` option.
        steps: The number of steps in the golden vectors.
        rate: The quantized learning rate of the first step, or None without `learn`.
        clocks: For Verilog, the clock cycles between rows without stalls, under the keys
            "inference" and "learning" for a model, or "tick" for a circuit.
        latency: For Verilog, the clock cycles from a row's first reading to its last output.
    """

    to: str
    folder: Path
    files: tuple[str, ...]
    backend: str
    sensor: str
    steps: int
    rate: float | None = None
    clocks: dict[str, int] = field(default_factory=dict)
    latency: int | None = None

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"folder": str(self.folder), "files": list(self.files)}

    def __str__(self) -> str:
        clocks = ", ".join(f"{count:,} for {mode}" for mode, count in self.clocks.items())
        clocks = clocks and f"{clocks}, from one row to the next"
        rows = {
            "backend": self.backend,
            "sensor": self.sensor,
            "learning": self.rate and f"online, at rate {self.rate}",
            "clocks": "1 for a tick" if "tick" in self.clocks else clocks,
            "latency": self.latency and format_count(self.latency, "clock"),
            "vectors": format_count(self.steps, "step"),
            "written": f"{len(self.files)} files in {self.folder}",
            "next": self.to != "vectors" and f"make -C {shlex.quote(str(self.folder))} test",
        }
        return "\n".join(
            f"{label:<9} {escape_unprintable(text)}" for label, text in rows.items() if text
        )


def generate_export_files(
    design: Design, stimulus: Stimulus, options: ExportOptions
) -> tuple[dict[str, str], Timing | None]:
    """Returns each file's text by name, and for Verilog the core's timing."""
    sensor, timing = stimulus.sensor, None
    assert sensor is not None
    if design.update_delay and options.to != "vectors" and not options.is_unrolled:
        raise InputError(
            f"--update-delay {design.update_delay} needs --to verilog --parallelism full, or "
            "--to vectors: other exports apply each update at once, so give --update-delay 0"
        )
    if options.has_axi_wrapper:
        validate_axi_design(design, options)
    if options.to == "vectors":
        probes = list_probes(design, sensor)
        golden = record_golden_vectors(design, stimulus, probes)
        files = generate_vector_files(design, sensor, probes, golden)
    else:
        bench = record_bench_vectors(design, stimulus)
        golden = bench.golden
        if options.to == "c":
            files = generate_c_files(design, sensor, bench, options.name)
        else:
            files, timing = generate_verilog_files(design, sensor, bench, options)
        files |= generate_hex_files(bench.probes, golden)
    _warn_if_weights_unchanged(design, golden, len(stimulus))
    return files, timing


def _warn_if_weights_unchanged(
    design: Design, golden: Mapping[str, CodeArray], step_count: int
) -> None:
    """Hardware that never updates a weight would pass on such vectors."""
    matrices = [item for item in trace_design(design).parameters if item.role == "weights"]
    if matrices and all((golden[item.identifier] == item.codes.ravel()).all() for item in matrices):
        log.warning(
            f"No weight changed in {format_count(step_count, 'step')}, so these vectors do not "
            "test learning. Unless the model makes no errors on them, its updates round to 0: try "
            "a higher --rate, more fraction bits in weight, or update_rounding=stochastic."
        )
