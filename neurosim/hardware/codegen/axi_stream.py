"""Generates the AXI4-Stream wrapper of a sequenced or unrolled core, and its test bench."""

from dataclasses import dataclass, replace
from typing import Any

from neurosim.backends.formats import Format
from neurosim.common.errors import InputError
from neurosim.hardware.codegen.rendering import render_template
from neurosim.hardware.design import Design
from neurosim.hardware.ir.lowering import get_common_format
from neurosim.hardware.ir.program import Program
from neurosim.hardware.options import ExportOptions
from neurosim.hardware.vectors.golden import Probe
from neurosim.hardware.vectors.testbench import BenchVectors

WRAPPER_LATENCY = 2  # one register slice before the core, and one after it


@dataclass(frozen=True)
class AxiStream:
    """One stream of the wrapper.

    Attributes:
        name: The prefix of its AXI ports.
        core_name: The prefix of the core's ports that it connects to.
        format: The format of a word at the core.
        probes: The golden vectors of a row's words, in order.
        has_whole_rows: Whether a transfer has a whole row, and not one word.
        flags: The one-bit AXI signals that accompany TDATA.
    """

    name: str
    core_name: str
    format: Format
    probes: list[Probe]
    has_whole_rows: bool
    flags: tuple[str, ...]

    @property
    def row_size(self) -> int:
        return sum(probe.size for probe in self.probes)

    @property
    def word_count(self) -> int:
        """The words in one transfer."""
        return self.row_size if self.has_whole_rows else 1

    @property
    def word_bits(self) -> int:
        """The width of a word in TDATA: that of a C integer type, so DMA buffers are arrays."""
        return max(8, 1 << (self.format.width - 1).bit_length())

    @property
    def data_bits(self) -> int:
        return self.word_count * self.word_bits

    @property
    def core_bits(self) -> int:
        return self.word_count * self.format.width


def validate_axi_design(design: Design, options: ExportOptions) -> None:
    """Raises `InputError` if the core of `design` has no input stream to wrap."""
    if not design.input_count:
        raise InputError("--interface axi-stream needs an input, and the network has none")
    if design.model is None and not options.is_unrolled:
        raise InputError("for a circuit, --interface axi-stream needs --parallelism full")


def generate_axi_files(
    program: Program, bench: BenchVectors, options: ExportOptions, core_context: dict[str, Any]
) -> dict[str, str]:
    """Returns the files by name. `core_context` has the variables of the core's templates."""
    design, is_unrolled = program.design, options.is_unrolled
    readings, targets = (
        [probe for probe in bench.inputs if probe.role == role] for role in ("sensor", "target")
    )
    results = [
        probe
        for layer in design.outputs
        for probe in bench.outputs
        if probe.owner == layer.name and probe.role != "potential"
    ]
    result_format = get_common_format(design, design.outputs, "activation")
    if program.class_index:
        result_format = program.class_index.format
    flags = ("tlast", "tuser") if design.learns else ("tlast",)
    inputs = [AxiStream("s_axis", "in", program.sensor.format, readings, is_unrolled, flags)]
    if targets:
        target_format = program.target.format
        inputs.append(AxiStream("s_axis_target", "target", target_format, targets, is_unrolled, ()))
    context = core_context | {
        "bench": replace(bench, outputs=results, parameters=[]),
        "inputs": inputs,
        "output": AxiStream("m_axis", "out", result_format, results, is_unrolled, ("tlast",)),
        "is_unrolled": is_unrolled,
    }
    return {
        f"{options.name}_{name}.v": render_template(f"verilog/{name}.v", **context)
        for name in ("axis", "axis_register", "axis_test")
    }
