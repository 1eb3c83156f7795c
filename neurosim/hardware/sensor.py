"""Selects the sensor format: the fixed-point format in which exported code takes its readings."""

import math
import re
from dataclasses import replace

import numpy as np

from neurosim.backends.formats import MAX_WIDTH, Encoding, Format, parse_format
from neurosim.common.errors import InputError
from neurosim.hardware.design import Design

_GUARD_BITS = 8  # so that quantizing a reading seldom changes the scaled input


def attach_sensor(design: Design, sensor: str | None) -> tuple[Design, Encoding]:
    """Returns the design with its `extra_fraction_bits` set, and the sensor's encoding.

    With a format per column, the encoding has the one with the fewest fraction bits.
    """
    encodings = {source.encoding for source in design.inputs}
    if not sensor and not design.has_scaling and len(encodings) <= 1:
        return design, encodings.pop() if encodings else design.backend.encoding("input")
    if sensor:
        formats = _parse_formats(sensor, design.input_count)
    else:
        formats = _select_default_formats(design)
    coarsest = min(formats, key=lambda format: format.fraction_bits)
    extra_bits = tuple(format.fraction_bits - coarsest.fraction_bits for format in formats)
    if any(extra_bits):
        design = replace(design, extra_fraction_bits=extra_bits)
    return design, Encoding(coarsest)


def _parse_formats(sensor: str, input_count: int) -> list[Format]:
    """Parses one format, or one per input. A comma in brackets (`ap_fixed<8,4>`) does not split."""
    formats = [parse_format(text.strip()) for text in re.split(r",(?![^(<]*[)>])", sensor)]
    if len(formats) not in (1, input_count):
        raise InputError(f"--sensor has {len(formats)} formats: give one, or all {input_count:,}")
    if len({(format.signed, format.width) for format in formats}) > 1:
        raise InputError(
            "the formats in --sensor must have the same width and signedness; only their fraction "
            "bits may differ, as in s16/0,s16/8"
        )
    return formats


def _select_default_formats(design: Design) -> list[Format]:
    """Covers the inputs' range and resolution. It depends on the design alone, never on data."""
    input_formats = [source.encoding.format for source in design.inputs for _ in range(source.size)]
    offsets, gains = design.scaling
    gains = np.where(gains == 0, 1, gains)
    bounds = np.array([format.range for format in input_formats]).T / gains + offsets
    integer_bits = [
        max(math.frexp(high)[1], math.ceil(math.log2(max(-low, 2**-64))))
        for low, high in np.sort(bounds, axis=0).T.tolist()
    ]
    fraction_bits = [
        max(format.fraction_bits + math.ceil(math.log2(abs(gain))), 0)
        for format, gain in zip(input_formats, gains, strict=True)
    ]
    guard_bits = _GUARD_BITS if design.has_scaling else 0
    min_width = max(integer_bits) + max(fraction_bits) + 1
    if min_width <= MAX_WIDTH:
        guard_bits = min(guard_bits, MAX_WIDTH - min_width)
        width = 8 if min_width + guard_bits <= 8 else max(min_width + guard_bits, 16)
        return [Format(True, width, max(fraction_bits) + guard_bits)]
    # No single binary point covers both the largest range and the finest resolution.
    return [
        Format(True, MAX_WIDTH, min(fraction + guard_bits, MAX_WIDTH - 1 - integer))
        for integer, fraction in zip(integer_bits, fraction_bits, strict=True)
    ]
