"""Generates a Verilog core, its memory images, its test bench and its Makefile."""

import logging
from typing import NamedTuple

from neurosim.backends.formats import Format
from neurosim.common.text import format_count
from neurosim.hardware.codegen.axi_stream import WRAPPER_LATENCY, generate_axi_files
from neurosim.hardware.codegen.comments import (
    describe_classes,
    describe_encoding,
    describe_learning,
    describe_readings,
    describe_sensor_format,
    describe_targets,
)
from neurosim.hardware.codegen.rendering import render_template
from neurosim.hardware.codegen.vector_files import format_hex
from neurosim.hardware.codegen.verilog_counters import format_staged_name
from neurosim.hardware.codegen.verilog_expressions import (
    format_declaration,
    format_literal,
    format_resize,
)
from neurosim.hardware.codegen.verilog_pipeline import UnrolledCore
from neurosim.hardware.codegen.verilog_sequencer import Sequencer
from neurosim.hardware.design import Design
from neurosim.hardware.ir.expressions import get_minimal_format
from neurosim.hardware.ir.lowering import lower_design
from neurosim.hardware.ir.program import Program
from neurosim.hardware.ir.ternary_weights import lower_ternary_weights
from neurosim.hardware.options import ExportOptions
from neurosim.hardware.vectors.testbench import BenchVectors

log = logging.getLogger("neurosim")


class Timing(NamedTuple):
    """A core's clock cycles without stalls. `ExportResult` describes the fields."""

    clocks: dict[str, int]
    latency: int


def generate_verilog_files(
    design: Design, sensor: Format, bench: BenchVectors, options: ExportOptions
) -> tuple[dict[str, str], Timing]:
    """Returns the files by name, and the core's timing."""
    prefix = options.name
    program = lower_design(design, sensor, computes_class=design.outputs_class)
    core: Sequencer | UnrolledCore
    if design.model and not options.is_unrolled:
        _resize_index_buffers(program)
        lower_ternary_weights(program)
        core, template = Sequencer(program, int(options.parallelism)), "layered"
        images = {b.name: m.format_image() for b, m in core.memories.items() if m.has_image}
        tables = core.schedule.lanes.tap_tables
        cycle_counts, latency = core.schedule.clocks, core.schedule.latency
        if (lane_count := core.schedule.lanes.lane_count) < int(options.parallelism):
            log.warning(
                f"--parallelism {options.parallelism} exceeds the widest layer and fan-in, so the "
                f"core has {format_count(lane_count, 'lane')}."
            )
    else:
        template, stages = ("pipeline", options.stages) if options.is_unrolled else ("circuit", 1)
        core = UnrolledCore(program, stages, is_circuit=template == "circuit")
        images, tables, latency = {}, list(core.formatter.tables), core.latency
        modes = ["inference"] + ["learning"] * design.learns if design.model else ["tick"]
        cycle_counts = dict.fromkeys(modes, 1)
    images |= {b.name: format_hex(b.codes, b.format) for b in tables if b.codes is not None}
    context = {
        "prefix": prefix,
        "has_axi_wrapper": options.has_axi_wrapper,
        "design": design,
        "program": program,
        "bench": bench,
        "core": core,
        "cycle_counts": cycle_counts,
        "stream_keys": program.stream_keys,
        "sensor": sensor,
        "readings": describe_readings(design, sensor),
        "sensor_format": describe_sensor_format(design, sensor),
        "learning": describe_learning(design),
        "notes": describe_encoding(design) + describe_classes(design) + describe_targets(design),
        "format_declaration": format_declaration,
        "format_literal": format_literal,
        "format_resize": format_resize,
        "format_staged_name": format_staged_name,
    }
    files = {
        f"{prefix}_core.v": render_template(f"verilog/{template}.v", **context),
        f"{prefix}_test.v": render_template(f"verilog/{template}_test.v", **context),
        "Makefile": render_template("verilog/Makefile", **context),
    }
    files |= {f"{prefix}_{name}.mem": text for name, text in images.items()}
    if isinstance(core, UnrolledCore) and not options.has_axi_wrapper:
        files[f"{prefix}_pnr.v"] = render_template("verilog/pnr_top.v", **context)
    if options.has_axi_wrapper:
        files |= generate_axi_files(program, bench, options, context)
        latency += WRAPPER_LATENCY
    return files, Timing(cycle_counts, latency)


def _resize_index_buffers(program: Program) -> None:
    """Gives each buffer that only indexes an array the exact width of that array's address."""
    accesses = (access for assignment in program.assignments for access in assignment.iter_reads())
    arrays_by_index = {
        access.indirect_index.buffer: access.buffer for access in accesses if access.indirect_index
    }
    for index, array in arrays_by_index.items():
        index.format = get_minimal_format(0, array.size - 1, index.format.fraction_bits)
