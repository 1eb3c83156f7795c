"""Loads or generates a design's input rows, and quantizes them to the sensor format."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurosim.backends import rng
from neurosim.backends.formats import Format
from neurosim.common.array_fields import FloatArray
from neurosim.common.errors import InputError
from neurosim.common.text import format_count
from neurosim.data import DataLike, Dataset, read_lines
from neurosim.hardware.design import Design
from neurosim.hardware.options import HardwareOptions
from neurosim.hardware.sensor import attach_sensor
from neurosim.hardware.vectors.golden import Stimulus, quantize_inputs, validate_step_count
from neurosim.inference.raw_datasets import load_raw_dataset
from neurosim.model.data_loading import load_model_data
from neurosim.preprocessing.splitting import select_all_rows
from neurosim.simulation.stimulus import SimulationTarget
from neurosim.training.format_checks import validate_training_formats
from neurosim.training.setup import TrainingSetup

log = logging.getLogger("neurosim")

RANDOM_STEP_COUNT = 100
_MAX_RELATIVE_ERROR = 0.02  # warn if quantization errors exceed this fraction of a column's range

type _ReadingsAndTargets = tuple[FloatArray, NDArray[Any] | None]


def read_stimulus(design: Design, options: HardwareOptions) -> tuple[Design, Stimulus]:
    """Returns the design with its sensor, and the rows in file order, repeated up to `steps`."""
    validate_step_count(options.steps, design.input_count)
    is_random = options.data is None
    if options.data is None:
        readings, targets = _generate_random_rows(design, options.steps or RANDOM_STEP_COUNT)
    else:
        raw_offset = options.raw_offset if options.raw else None
        readings, targets = _load_rows(design, options.data, raw_offset)
    if design.model and design.learns:  # reject what `train` would, such as a target out of range
        rows = select_all_rows(Dataset("the data", readings, None if is_random else targets))
        setup = TrainingSetup(design.model, design.network, rows, None)
        validate_training_formats(setup, design.model, study=False)
    design, encoding = attach_sensor(design, options.sensor)
    row_indices = np.arange(options.steps or len(readings)) % len(readings)
    with np.errstate(over="ignore"):
        readings, sensor = readings[row_indices] * design.sensor_scale_factors, encoding.format
    if encoding.rounding == "half_even":
        codes = encoding.quantize_constants(readings)
    else:  # the sensor's encoding is the input's own, so the simulator does the rounding
        codes = quantize_inputs(design, readings)
    quantized = np.asarray(codes * sensor.step, np.float64)
    if not is_random:  # a test bench passes on any rows, so it cannot reveal an unsuitable sensor
        saturated = _check_saturation(design, sensor, readings, is_explicit=bool(options.sensor))
        errors = np.where(saturated, 0, np.abs(quantized - readings))
        _report_rounding_errors(design, sensor, readings, errors)
    targets = None if targets is None else targets[row_indices]
    return design, Stimulus(quantized, targets, sensor, unrounded=readings)


def _check_saturation(
    design: Design, sensor: Format, readings: FloatArray, is_explicit: bool
) -> NDArray[np.bool]:
    """Returns the mask of readings outside `sensor`: an error if `is_explicit`, else a warning."""
    with np.errstate(over="ignore"):
        codes = np.rint(readings / sensor.step)
    saturated: NDArray[np.bool] = (codes < sensor.min_code) | (codes > sensor.max_code)
    if not saturated.any():
        return saturated
    row, index = np.argwhere(saturated)[0]
    format = design.get_reading_format(sensor, index)
    values = readings / design.sensor_scale_factors
    message = (
        f"data row {row + 1}, column {design.column_order[index] + 1} has {values[row, index]:g}, "
        f"outside the sensor {format} ({format.range[0]:g} to {format.range[1]:.10g})"
    )
    if is_explicit:
        covered = values[:, index] if design.extra_fraction_bits else values
        suggestion = format.fit_range(covered.min(), covered.max())
        raise InputError(f"{message}; --sensor {suggestion} would cover it")
    hint = " If the data holds integer codes, add --raw." if (values % 1 == 0).all() else ""
    total = format_count(saturated.size, "reading")
    log.warning(f"{message}. {saturated.sum():,} of {total} saturate.{hint}")
    return saturated


def _report_rounding_errors(
    design: Design, sensor: Format, readings: FloatArray, errors: FloatArray
) -> None:
    if errors.any():
        log.info(
            f"Rounded {np.count_nonzero(errors):,} of {format_count(errors.size, 'reading')} to "
            f"the sensor format {design.format_sensor_option(sensor)}. The golden vectors use the "
            "rounded readings."
        )
    lsbs = [source.encoding.format.step for source in design.inputs for _ in range(source.size)]
    max_errors, spans = errors.max(axis=0), np.ptp(readings, axis=0)
    exceeds_lsb = max_errors * np.abs(design.scaling[1]) > lsbs
    is_coarse = exceeds_lsb & (max_errors > _MAX_RELATIVE_ERROR * spans) & (spans > 0)
    if is_coarse.any():
        index = int(is_coarse.argmax())
        log.warning(
            f"The sensor {design.get_reading_format(sensor, index)} is too coarse for column "
            f"{design.column_order[index] + 1}: its rounding error reaches "
            f"{max_errors[index] / spans[index]:.0%} of that column's range, so results can differ "
            "from the model's. Give --sensor more fraction bits, or a format for each column."
        )


def _load_rows(design: Design, data: DataLike, raw_offset: int | None) -> _ReadingsAndTargets:
    """`data` holds integer codes unless `raw_offset` is None."""
    model = design.model
    if model is None:
        if not design.input_count:
            raise InputError("the network has no inputs: give --steps instead of --data")
        if raw_offset is None:
            readings = np.hstack([*read_lines(data, design.network.inputs).values()])
        else:
            target = SimulationTarget(design.network, None)
            readings = target.load_raw_rows(data, design.backend, raw_offset)
        if not len(readings):
            raise InputError("the data has no rows")
        return readings, None
    if raw_offset is None:
        dataset = load_model_data(model, data)
    else:
        dataset = load_raw_dataset(model, data, design.backend, raw_offset)
    if design.takes_targets:  # rows without a target cannot be learned
        dataset = dataset.scorable or dataset
    column_count = model.encoder.task.columns
    if design.takes_targets and (
        dataset.targets is None or dataset.targets.shape[1] != column_count
    ):
        expected = format_count(column_count, "target column")
        raise InputError(f"--learn needs {expected} in {dataset.name}")
    targets = dataset.targets if design.takes_targets else None
    return dataset.inputs[:, design.column_order].astype(np.float64), targets


def _generate_random_rows(design: Design, step_count: int) -> _ReadingsAndTargets:
    """The scaled inputs lie in [0, 1]. About half are exactly 0 or 1, to exercise logic levels."""

    def draw_matrix(stream: str, column_count: int) -> FloatArray:
        values = rng.draw_uniform(design.seed, stream, step_count * column_count)
        return values.reshape(step_count, column_count)

    offsets, gains = design.scaling
    scaled = np.clip(2 * draw_matrix("vectors.inputs", design.input_count) - 0.5, 0, 1)
    readings = scaled / np.where(gains == 0, 1, gains) + offsets
    if not (design.model and design.takes_targets):
        return readings, None
    encoder = design.model.encoder
    samples = draw_matrix("vectors.targets", encoder.task.columns)
    if encoder.task.kind == "regress":
        return readings, encoder.targets.inverse_transform(samples)
    class_indices = (samples * len(encoder.task.labels[0])).astype(np.int64)
    return readings, encoder.task.get_labels(class_indices)
