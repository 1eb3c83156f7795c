"""The result of `check`. Field names are JSON keys."""

from dataclasses import dataclass, field
from typing import Any

from neurosim.backends.formats import Format
from neurosim.common.text import escape_unprintable, format_count


@dataclass(frozen=True)
class TraceMismatch:
    """The first value at which a trace differs from the simulator. Indices start at 0.

    Attributes:
        step: The index of the step.
        signal: The signal's name in the golden vectors.
        neuron: The index of the neuron.
        line: The input index of a weight, or None for other signals.
        expected: The simulator's code.
        found: The trace's code, or None for X or Z.
        format: The format of both codes.
        wire: The signal's name in the trace.
        place: The location in the trace: a CSV row or a VCD time.
        follows_gap: Whether `$dumpoff` hides any clock cycle before that location.
    """

    step: int
    signal: str
    neuron: int
    line: int | None
    expected: int
    found: int | None
    format: Format
    wire: str
    place: str
    follows_gap: bool = False

    def __str__(self) -> str:
        line = "" if self.line is None else f", line {self.line}"
        location = f"in {escape_unprintable(self.wire)} at {self.place}"
        return (
            f"step {self.step}, {self.signal}, neuron {self.neuron}{line}\n"
            f"  simulator  {self._format_code(self.expected)}\n"
            f"  trace      {self._format_code(self.found)}, {location}"
        )

    def _format_code(self, code: int | None) -> str:
        if code is None:
            return "X or Z"
        if not self.format.min_code <= code <= self.format.max_code:
            return f"{code:#x}, which is outside the range of {self.format}"
        bits, value = code % 2**self.format.width, code * self.format.step
        return f"{code} ({bits:#x}, {value:.10g} in {self.format})"


@dataclass(frozen=True)
class VerificationResult:
    """The outcome of comparing a trace with the simulator. It is true if the trace passed.

    Attributes:
        steps: The number of steps simulated.
        values: The number of values compared.
        signals: For each compared signal, the number of words compared and the number it has.
        difference: The first mismatch, if any.
        problem: Any other reason for failure.
        explanations: Option settings, each of which makes the whole trace match.
        unchecked_steps: The number of steps in the trace after the last one requested.
        gap_steps: The number of steps that `$dumpoff` kept from being compared in full.
    """

    steps: int = 0
    values: int = 0
    signals: dict[str, tuple[int, int]] = field(default_factory=dict)
    difference: TraceMismatch | None = None
    problem: str | None = None
    explanations: tuple[str, ...] = ()
    unchecked_steps: int = 0
    gap_steps: int = 0

    @property
    def passed(self) -> bool:
        return self.values > 0 and self.difference is None and self.problem is None

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> dict[str, Any]:
        mismatch = self.difference
        difference = mismatch and vars(mismatch) | {"format": str(mismatch.format)}
        return {"passed": self.passed, **vars(self), "difference": difference}

    def __str__(self) -> str:
        return "\n".join(self._describe_pass() if self.passed else self._describe_failure())

    def _describe_pass(self) -> list[str]:
        names = ", ".join(
            name + (f" ({compared_count} of {size} words)" if compared_count < size else "")
            for name, (compared_count, size) in self.signals.items()
        )
        counts = f"{format_count(self.values, 'value')} in {format_count(self.steps, 'step')}"
        lines = [f"PASS: {counts} {'matches' if self.values == 1 else 'match'}: {names}"]
        if self.gap_steps:
            lines.append(
                f"Not checked, because of $dumpoff: {format_count(self.gap_steps, 'step')}."
            )
        if self.unchecked_steps:
            lines.append(f"Not checked: {format_count(self.unchecked_steps, 'later step')}.")
        return lines

    def _describe_failure(self) -> list[str]:
        lines = [f"FAIL: {self.difference or self.problem}"]
        if len(self.explanations) == 1:
            lines.append(f"The whole trace matches with {self.explanations[0]}.")
        elif self.explanations:
            lines.append("The whole trace matches with each of:")
            lines += [f"  {option}" for option in self.explanations]
        elif self.difference and self.difference.found is not None:
            lines.append(
                "No other latency, mode, product format, delay or rate that was tried matches."
            )
        if self.difference and self.difference.follows_gap:
            lines.append("This follows a $dumpoff gap, which may hide steps that --valid marks.")
        return lines
