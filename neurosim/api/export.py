"""The `export` command."""

from pathlib import Path
from typing import Any

from neurosim.common.errors import InputError
from neurosim.hardware.design import load_design, select_class_output
from neurosim.hardware.export import ExportResult, generate_export_files
from neurosim.hardware.ir.tracing import trace_design
from neurosim.hardware.options import ExportOptions
from neurosim.hardware.output_directory import write_output_directory
from neurosim.hardware.vectors.stimulus import read_stimulus
from neurosim.model.options import resolve_aliases
from neurosim.model.serialization import ModelLike
from neurosim.network.serialization import NetworkLike


def export(model: ModelLike | NetworkLike, **options: Any) -> ExportResult:
    """Writes C, Verilog or golden vectors that are bit-exact with the simulator.

    Args:
        model: A model or a network, or the path of one. A network is exported as a circuit.
        to: "c", "verilog" or "vectors". Required.
        out: The output directory. Required.
        data: The rows for the golden vectors. Default: 100 seeded random rows.
        backend: The `fixed` backend to quantize to. Default: the model's, or "fixed" for a network.
        learn: Whether to include online learning, starting from the model's weights.
        rate: The learning rate for `learn`. Default: the model's rate divided by its batch size.
        update_delay: With `learn`, the number of rows by which each update is late. Default: the
            model's. Only vectors and `parallelism="full"` support more than 0.
        steps: The number of steps; the rows repeat if necessary. Default: one per row.
        sensor: The format of the readings, such as "u12/0", or comma-separated formats per column.
        scaling_bits: Rounds the model's input scaling to this many significant bits.
        raw: Whether `data` holds integer codes, to which no scaling is applied.
        raw_offset: With `raw`, the code that represents 0.
        name: The prefix of file, function and module names. Default: "network".
        output: "values" for the output layers' activations and potentials, which is the default,
            or "class" for only the winning class.
        parallelism: For Verilog, the number of multiply-accumulate lanes, by default 1, or "full"
            for one row per clock.
        stages: With `parallelism="full"`, the number of pipeline stages.
        interface: For Verilog, "native", which is the default, or "axi-stream" to add a wrapper.

    Returns:
        The names of the files written, the sensor format and, for Verilog, `clocks` and `latency`.

    Raises:
        InputError: An option is invalid, the model uses an unsupported feature, or a file in `out`
            that `export` did not write would be overwritten.
    """
    export_options = ExportOptions(**resolve_aliases(options))
    design = load_design(model, export_options)
    if not design.model and not export_options.is_unrolled and int(export_options.parallelism) > 1:
        raise InputError(
            f"--parallelism {export_options.parallelism} applies to a model: a circuit has "
            "separate logic for each neuron, and runs one tick per clock"
        )
    if export_options.output == "class":
        design = select_class_output(design)
    design, stimulus = read_stimulus(design, export_options)
    assert stimulus.sensor is not None
    target, directory = export_options.to, Path(export_options.out)
    files, timing = generate_export_files(design, stimulus, export_options)
    write_output_directory(directory, files)
    rate = trace_design(design).rate
    return ExportResult(
        to=target,
        folder=directory,
        files=tuple(files),
        backend=str(design.backend),
        sensor=design.format_sensor_option(stimulus.sensor),
        steps=len(stimulus),
        rate=rate.initial_value if rate else None,
        clocks=timing.clocks if timing else {},
        latency=timing.latency if timing else None,
    )
