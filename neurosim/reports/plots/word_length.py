"""The plot of a word-length search: the score against the size of the weights."""

from neurosim.common.files import PathLike
from neurosim.reports.plots.figures import ReportFigure, add_legend_below, open_figure
from neurosim.studies.word_length.result import SEARCH_TITLES, FormatCandidate, WordLengthResult

_VISIBLE_TOLERANCES = 10  # candidates that fall further short are outside the plot


def plot_word_length_search(result: WordLengthResult, path: PathLike | None) -> ReportFigure:
    """Plots, for each search, the best validation score at each weight width."""
    is_regression = result.metric == "mse"
    reference = result.run.candidates[0].validation.reference

    def convert_shortfall(shortfall: float) -> float:
        """Candidates have different numbers of trials, so only their shortfalls are comparable."""
        return reference * (1 + shortfall) if is_regression else 100 * (reference - shortfall)

    def get_point(candidate: FormatCandidate) -> tuple[float, float]:
        return candidate.cost.memory_bits / 8, convert_shortfall(candidate.validation.shortfall)

    with open_figure(path, 7.5, 4.2) as figure:
        axes, lowest_shortfall = figure.add_subplot(), 0.0
        for name, search in result.search_results.items():
            ranked = sorted(search.candidates, key=lambda entry: -entry.validation.shortfall)
            ranked += [search.chosen] if search.chosen else []
            best = {entry.cost.widths["weight"]: entry for entry in ranked}
            lowest_shortfall = min(
                lowest_shortfall, *(x.validation.shortfall for x in best.values())
            )
            sizes, scores = zip(*sorted(map(get_point, best.values())), strict=True)
            (line,) = axes.plot(sizes, scores, marker=".", label=SEARCH_TITLES[name])
            if search.chosen:
                axes.plot(*get_point(search.chosen), "o", ms=11, mfc="none", c=line.get_color())
        axes.axhline(convert_shortfall(0), color="grey", lw=1, label=result.reference_name)
        axes.axhline(convert_shortfall(result.tolerance), color="grey", ls=":", label="tolerance")
        unit = max(result.tolerance, 0.001)
        shortfalls = (lowest_shortfall - unit, _VISIBLE_TOLERANCES * unit)
        axes.set_ylim(*sorted(map(convert_shortfall, shortfalls)))
        axes.set_xlim(left=0)
        metric = "mean squared error" if is_regression else f"{result.metric} (%)"
        axes.set(xlabel="weight memory (bytes)", ylabel=f"validation {metric}")
        add_legend_below(axes, *axes.get_legend_handles_labels(), column_count=6)
    return figure
