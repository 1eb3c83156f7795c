"""The figure of each type of result."""

from collections.abc import Callable
from typing import Any

from neurosim.common.files import PathLike
from neurosim.model.inspection import Inspection
from neurosim.reports.plots.figures import ReportFigure
from neurosim.reports.plots.learning import plot_training_runs
from neurosim.reports.plots.network import plot_network
from neurosim.reports.plots.simulation import plot_simulation
from neurosim.reports.plots.sweep import plot_sweep_scores
from neurosim.reports.plots.word_length import plot_word_length_search
from neurosim.simulation.result import Simulation
from neurosim.studies.comparison import Comparison
from neurosim.studies.sweep.result import SweepResult
from neurosim.studies.word_length.result import WordLengthResult
from neurosim.training.result import TrainResult

RESULT_PLOTS: dict[type, Callable[[Any, PathLike | None], ReportFigure]] = {
    TrainResult: lambda result, path: plot_training_runs([result], path),
    Comparison: lambda comparison, path: plot_training_runs(comparison.results, path),
    Inspection: lambda inspection, path: plot_network(inspection.network, path),
    Simulation: plot_simulation,
    SweepResult: plot_sweep_scores,
    WordLengthResult: plot_word_length_search,
}
