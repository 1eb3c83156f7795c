"""Selects the reader for a trace file."""

from itertools import islice
from pathlib import Path

from neurosim.common.errors import InputError
from neurosim.hardware.verification.csv_trace import CsvTrace
from neurosim.hardware.verification.traces import HardwareTrace
from neurosim.hardware.verification.vcd_trace import VcdTrace


def is_empty_trace(path: Path) -> bool:
    """Detects a file with no content or only a CSV header, left by a test bench that aborted."""
    if not path.is_file() or path.suffix.lower() not in (".csv", ".tsv", ".txt", ".vcd"):
        return False
    with path.open(encoding="latin-1") as file:
        return len([*islice(filter(str.strip, file), 2)]) < (1 if path.suffix == ".vcd" else 2)


def open_trace(path: Path) -> HardwareTrace:
    if path.suffix.lower() in (".fst", ".ghw", ".wlf", ".fsdb"):
        raise InputError(f"{path} is a binary dump: have the simulator write VCD, or convert it")
    return VcdTrace(path) if path.suffix.lower() == ".vcd" else CsvTrace(path)
