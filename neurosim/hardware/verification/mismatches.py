"""Finds the first mismatch between a trace and the golden vectors."""

from collections.abc import Mapping
from itertools import islice

from neurosim.hardware.design import CodeArray
from neurosim.hardware.vectors.golden import Probe
from neurosim.hardware.verification.signal_mapping import Observation, SignalMapping

type ObservedCodes = Mapping[SignalMapping, list[Observation]]  # each word's code at each step


def list_observed_probes(observed: ObservedCodes) -> list[Probe]:
    return list(dict.fromkeys(mapping.probe for mapping in observed))


def find_first_mismatch(
    golden: Mapping[str, CodeArray], observed: ObservedCodes
) -> tuple[int, SignalMapping] | None:
    """Returns the earliest step that differs, and the word that is computed first in that step."""
    mismatches = []
    for mapping, codes in observed.items():
        expected = golden[mapping.probe.name][: len(codes), mapping.index].tolist()
        if expected != codes[: len(expected)]:
            steps = (step for step, code in enumerate(expected) if codes[step] not in (code, ...))
            mismatches += [(step, mapping) for step in islice(steps, 1)]
    return min(mismatches, key=lambda mismatch: mismatch[0], default=None)
