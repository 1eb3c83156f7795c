"""The accumulator width and the memory of a model's exported code."""

import logging
from dataclasses import dataclass

from neurosim.common.errors import InputError
from neurosim.hardware.codegen.c import count_c_bytes
from neurosim.hardware.design import load_design, select_class_output
from neurosim.hardware.ir.lowering import lower_design
from neurosim.hardware.options import HardwareOptions
from neurosim.hardware.sensor import attach_sensor
from neurosim.model.model import Model

log = logging.getLogger("neurosim")


@dataclass(frozen=True)
class ExportResources:
    accumulator_bits: int  # of the widest sum of products, which no input can overflow
    c_bytes: int  # of the constant arrays and the learned parameters


def measure_resources(model: Model, *, learn: bool, outputs_class: bool) -> ExportResources | None:
    """Returns None if `model` cannot be exported. The messages of `export` are not logged."""

    def reject_record(_: logging.LogRecord) -> bool:
        return False

    log.addFilter(reject_record)
    try:
        design = load_design(model, HardwareOptions(learn=learn))
        design = select_class_output(design) if outputs_class else design
        c_bytes = count_c_bytes(design)
        design, sensor = attach_sensor(design, None)
        program = lower_design(design, sensor.format)
    except InputError:
        return None
    finally:
        log.removeFilter(reject_record)
    sums = (item.result.buffer for item in program.assignments if "accumulate_sum" in item.name)
    return ExportResources(max((buffer.format.width for buffer in sums), default=0), c_bytes)
