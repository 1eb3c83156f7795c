"""Formats golden vectors as files: one `$readmemh` file per signal, and one CSV."""

import io
from collections.abc import Mapping, Sequence

import numpy as np

from neurosim.backends.formats import Format
from neurosim.data import write_csv
from neurosim.hardware.codegen.comments import (
    describe_classes,
    describe_encoding,
    describe_learning,
    describe_readings,
    describe_targets,
)
from neurosim.hardware.codegen.rendering import render_template
from neurosim.hardware.design import CodeArray, Design
from neurosim.hardware.vectors.golden import Probe, to_unsigned_words


def format_hex(codes: CodeArray, format: Format) -> str:
    """Returns two's complement words in hexadecimal, with one line per row of `codes`."""
    rows = to_unsigned_words(codes, format).reshape(len(codes), -1)
    digit_count = -(-format.width // 4)
    line_template = " ".join([f"%0{digit_count}x"] * rows.shape[1]) + "\n"
    return "".join(line_template % tuple(row.tolist()) for row in rows)


def generate_hex_files(probes: Sequence[Probe], golden: Mapping[str, CodeArray]) -> dict[str, str]:
    return {f"{probe.name}.hex": format_hex(golden[probe.name], probe.format) for probe in probes}


def generate_vector_files(
    design: Design, sensor: Format, probes: Sequence[Probe], golden: Mapping[str, CodeArray]
) -> dict[str, str]:
    """Returns the files of `--to vectors`, by name."""
    table, rows = io.StringIO(), np.hstack([golden[probe.name] for probe in probes])
    names = [probe.get_element_name(index) for probe in probes for index in range(probe.size)]
    write_csv(table, ["step", *names], ([step, *row.tolist()] for step, row in enumerate(rows)))
    description = render_template(
        "vectors.txt",
        design=design,
        probes=probes,
        step_count=len(rows),
        readings=describe_readings(design, sensor),
        learning=describe_learning(design),
        notes=describe_encoding(design) + describe_classes(design) + describe_targets(design),
    )
    files = {"vectors.csv": table.getvalue(), "vectors.txt": description}
    return files | generate_hex_files(probes, golden)
