"""The result of `bits`: the narrowest formats that stay within a tolerance of a reference."""

from dataclasses import dataclass
from typing import Any

from neurosim.backends.spec import Backend
from neurosim.common.rendering import Renderable
from neurosim.model.model import Model
from neurosim.studies.word_length.costs import HardwareCost
from neurosim.studies.word_length.problem import SearchProblem
from neurosim.studies.word_length.scoring import CandidateScore
from neurosim.studies.word_length.signal_range import MAX_WIDTH

SEARCH_TITLES = {
    "run": "run",
    "fine_tuned": "fine-tuned",
    "learn": "learn",
    "learn_stochastic": "learn, stochastic",
}
SEARCH_NAMES = tuple(SEARCH_TITLES)
TRAINING_SEARCH_NAMES = ("learn", "learn_stochastic")
DEFAULT_TOLERANCE = 0.01
WIDENING_BITS = 2  # added to each signal in turn, to find the cause of a miss


@dataclass(frozen=True)
class FormatCandidate:
    """A backend that a search evaluated.

    Attributes:
        backend: The formats and modes.
        cost: Its word lengths, memory size and multiplier sizes.
        validation: Its score on the validation rows.
    """

    backend: Backend
    cost: HardwareCost
    validation: CandidateScore


@dataclass(frozen=True)
class SearchResult:
    """The result of one search: `run`, `fine_tuned`, `learn` or `learn_stochastic`.

    Attributes:
        candidates: Every candidate that was evaluated.
        chosen: The selected candidate, or None if no format meets the tolerance.
        test: The score of `chosen` on the test rows.
        met: Whether `chosen` also meets the tolerance on the test rows.
        signal_to_widen: After a miss, the signal whose widening helps most. If no format meets the
            tolerance, the signal whose given format prevents it.
        widened: After a miss, the test score with two more bits in `signal_to_widen`.
        model: For `fine_tuned`, the quantized model on the selected backend.
        accumulator_bits: The width of the exported code's widest sum of products, which cannot
            overflow. None if the model cannot be exported.
        c_bytes: The bytes of the exported C's constants and learned parameters. None likewise.
    """

    candidates: tuple[FormatCandidate, ...]
    chosen: FormatCandidate | None = None
    test: CandidateScore | None = None
    met: bool = False
    signal_to_widen: str | None = None
    widened: CandidateScore | None = None
    model: Model | None = None
    accumulator_bits: int | None = None
    c_bytes: int | None = None

    @property
    def backend(self) -> Backend | None:
        """The selected backend, or None if no format meets the tolerance."""
        return self.chosen.backend if self.chosen else None

    def to_json(self) -> dict[str, Any]:
        status = {
            "met": self.met,
            "candidates": len(self.candidates),
            "signal_to_widen": self.signal_to_widen,
        }
        if self.chosen is None or self.test is None:
            return {"backend": None, **status}
        cost = self.chosen.cost
        return {
            "backend": str(self.backend),
            "weight_bits": cost.widths.get("weight"),
            "widths": cost.widths,
            "memory_bits": cost.memory_bits,
            "accumulator_bits": self.accumulator_bits,
            "c_bytes": self.c_bytes,
            "multipliers": {name: list(widths) for name, widths in cost.multipliers.items()},
            "validation": self.chosen.validation.to_json(),
            "test": self.test.to_json(),
            **status,
        }


@dataclass(frozen=True, eq=False)
class WordLengthResult(Renderable):
    """The result of `bits`.

    Attributes:
        problem: The data splits and the references: float, or a trained model's own backend.
        tolerance: The largest acceptable shortfall against the reference.
        run: The formats for inference with the trained weights.
        learn: The formats for training with deterministic update rounding. None if `bits` was
            called with a trained model.
        learn_stochastic: As `learn`, with stochastic update rounding.
        training_count: The number of training runs, including those on float, but not fine-tuning.
        fine_tuned: The formats for inference after fine-tuning, if that was requested.
    """

    problem: SearchProblem
    tolerance: float
    run: SearchResult
    learn: SearchResult | None = None
    learn_stochastic: SearchResult | None = None
    training_count: int = 0
    fine_tuned: SearchResult | None = None

    @property
    def search_results(self) -> dict[str, SearchResult]:
        """The searches that were run, by name."""
        return {name: search for name in SEARCH_NAMES if (search := getattr(self, name))}

    @property
    def reference_name(self) -> str:
        name = self.problem.model.backend.name
        return name if name == "float" else "its own backend"

    @property
    def metric(self) -> str:
        if self.problem.model.encoder.task.kind != "classify":
            return "mse"
        return "balanced accuracy" if self.problem.is_balanced else "accuracy"

    @property
    def notes(self) -> list[str]:
        """Messages on failed searches and on the reliability of the results."""
        notes = [f"on float, {finding}" for finding in self.problem.findings]
        for name, search in self.search_results.items():
            if not search.met:
                notes.append(f"{SEARCH_TITLES[name]}: {self._describe_failure(search)}")
        if self.fine_tuned and self.run.chosen and self.fine_tuned.chosen is self.run.chosen:
            notes.append("fine-tuned: no narrower weights meet the tolerance, so it repeats run")
        row_count = len(self.problem.test[0].rows)
        if not self.problem.has_held_out_test_rows:
            notes.append("there are no test rows, so the final score reuses the validation rows")
        elif self.metric != "mse" and 0 < self.tolerance < 1 / row_count:
            notes.append(
                f"one of the {row_count} test rows is {100 / row_count:.2g} points, more than the "
                "tolerance, so these results are imprecise"
            )
        return notes

    def format_shortfall(self, shortfall: float) -> str:
        """Formats `shortfall` in percentage points of accuracy, or in percent of squared error."""
        amount = f"{round(100 * shortfall, 2) + 0.0:.4g}"
        if self.metric != "mse":
            return "1 point" if amount == "1" else f"{amount} points"
        return f"{amount}%"

    def to_json(self) -> dict[str, Any]:
        """Returns what `bits --json` prints."""
        return {
            "tolerance": self.tolerance,
            "reference_backend": str(self.problem.model.backend),
            "measure": self.metric,
            "test_rows": len(self.problem.test[0].rows) * self.problem.has_held_out_test_rows,
            "trainings": self.training_count,
            **dict.fromkeys(SEARCH_NAMES),
            **{name: search.to_json() for name, search in self.search_results.items()},
            "notes": self.notes,
        }

    def _describe_failure(self, search: SearchResult) -> str:
        signal = search.signal_to_widen
        if search.test is None:
            scores = (candidate.validation for candidate in search.candidates)
            best = min(scores, key=lambda score: score.shortfall_bound)
            advice = f"Widen {signal} in --backend" if signal else "Try a larger --tolerance"
            return (
                f"no format of up to {MAX_WIDTH} bits meets the tolerance; the best falls short by "
                f"{self.format_shortfall(best.shortfall)}, with a margin of "
                f"{self.format_shortfall(best.shortfall_bound - best.shortfall)}. {advice}"
            )
        miss = self.format_shortfall(search.test.shortfall - self.tolerance)
        advice = "Search with a smaller --tolerance, or with more rows"
        if search.widened and search.widened.shortfall < search.test.shortfall:
            advice = (
                f"Widen {signal}: with {WIDENING_BITS} more bits, the shortfall is "
                f"{self.format_shortfall(search.widened.shortfall)}"
            )
        elif signal:
            advice = f"Widen {signal} first, and others too: no single signal explains the miss"
        return (
            f"it met the tolerance on the validation rows, but misses it on the test rows, by "
            f"{miss}. {advice}"
        )
