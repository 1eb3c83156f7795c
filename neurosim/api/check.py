"""The `check` command."""

from pathlib import Path
from typing import Any

from neurosim.common.files import PathLike
from neurosim.hardware.design import load_design
from neurosim.hardware.options import CheckOptions
from neurosim.hardware.verification.comparison import verify_trace
from neurosim.hardware.verification.result import VerificationResult
from neurosim.model.options import resolve_aliases
from neurosim.model.serialization import ModelLike
from neurosim.network.serialization import NetworkLike


def check(model: ModelLike | NetworkLike, trace: PathLike, **options: Any) -> VerificationResult:
    """Compares a hardware trace with the simulator, bit for bit.

    Args:
        model: A model or a network, or the path of one.
        trace: The path of a CSV file or a VCD dump.
        data: The rows that the hardware received. Default: the inputs and targets in the trace.
        steps: The number of steps that the trace must have. Default: one per row of `data`, or
            else one per valid clock cycle.
        map: The trace signal for each simulator signal, as a mapping or as "OURS=YOURS" strings.
        clock: The clock signal. A VCD also takes a period, as in "10ns", or "none" to sample every
            timestamp. Default: clk or clock in a VCD; one cycle per row in a CSV.
        valid: The signals that are all high when a step's inputs are valid. Default: every cycle.
        output_valid: The signals that are all high when a step's results are valid.
        latency: Clock cycles from `valid`, or from `output_valid` if given, to the results.
        backend, learn, rate, update_delay, sensor, scaling_bits, raw, raw_offset: As for `export`.

    Returns:
        A result that is true if the check passed, and otherwise describes the first mismatch.

    Raises:
        InputError: A file, a signal name or an option is invalid.
    """
    check_options = CheckOptions(**resolve_aliases(options))
    return verify_trace(load_design(model, check_options), Path(trace), check_options)
