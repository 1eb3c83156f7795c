"""Selects and records the golden vectors of a generated test bench."""

from dataclasses import dataclass

from neurosim.hardware.design import CodeArray, Design
from neurosim.hardware.ir.expressions import get_minimal_format
from neurosim.hardware.vectors.golden import (
    PARAMETER_ROLES,
    Probe,
    Stimulus,
    list_probes,
    record_golden_vectors,
    to_unsigned_words,
)


@dataclass(frozen=True)
class BenchVectors:
    """The signals that a test bench applies and compares, with their golden codes."""

    inputs: list[Probe]  # the readings and targets
    outputs: list[Probe]  # compared at every step
    parameters: list[Probe]  # compared after the last step
    golden: dict[str, CodeArray]
    step_count: int

    @property
    def probes(self) -> list[Probe]:
        return self.inputs + self.outputs + self.parameters

    @property
    def checksum(self) -> int:
        """The sum of all words, modulo 2**32. With it, a test bench detects modified vectors."""
        words = (to_unsigned_words(self.golden[probe.name], probe.format) for probe in self.probes)
        return sum(int(array.sum()) for array in words) % 2**32


def record_bench_vectors(design: Design, stimulus: Stimulus) -> BenchVectors:
    probes = list_probes(design, stimulus.sensor)
    output_names = {layer.name for layer in design.outputs}
    inputs = [probe for probe in probes if probe.role in ("sensor", "target")]
    outputs = [p for p in probes if p.role in design.output_roles and p.owner in output_names]
    parameters = [probe for probe in probes if probe.role in PARAMETER_ROLES]
    golden = record_golden_vectors(
        design, stimulus, inputs + outputs + parameters, final_weights=True
    )
    if design.outputs_class and (decision := design.decision):
        scores, format = golden[outputs[0].name], get_minimal_format(0, decision.class_count - 1, 0)
        outputs = [Probe("class", "class", decision.layer.name, format, 1)]
        if decision.threshold is None:
            golden["class"] = scores.argmax(axis=1, keepdims=True)
        else:
            golden["class"] = (scores > decision.threshold).astype("int64")
    return BenchVectors(inputs, outputs, parameters, golden, len(stimulus))
