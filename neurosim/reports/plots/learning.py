"""The figure of training runs: loss curves, and the panels that suit the task."""

import math
import textwrap
from collections.abc import Callable, Sequence

from matplotlib.axes import Axes

from neurosim.common.files import PathLike
from neurosim.reports.plots.figures import ReportFigure, open_figure
from neurosim.reports.plots.input_plane import (
    MAX_CODE_BIT_COUNT,
    create_input_plane,
    draw_decision_regions,
    draw_output_map,
)
from neurosim.reports.plots.loss_curves import draw_compared_curves, draw_run_curves
from neurosim.reports.plots.predictions import (
    MAX_CONFUSION_CLASS_COUNT,
    draw_confusion_matrix,
    draw_fitted_curve,
    draw_predicted_against_actual,
    draw_sequence,
)
from neurosim.reports.plots.unsupervised import draw_rule_plot
from neurosim.reports.plots.weight_images import (
    draw_input_weights,
    draw_output_weights,
    find_image_connection,
)
from neurosim.training.result import TrainResult

type PanelFunction = Callable[[Axes, TrainResult], None]

PANEL_WIDTH, PANEL_HEIGHT = 4.0, 3.9  # inches
_MAX_COLUMN_COUNT = 4
_MAX_COUNTABLE_ROW_COUNT = 20  # so few points in the plane need no confusion matrix


def plot_training_runs(results: Sequence[TrainResult], path: PathLike | None) -> ReportFigure:
    """Plots the loss curves, and then all panels of a single run or the first of each run."""
    is_single = len(results) == 1
    panels = [
        (draw, run) for run in results for draw in select_panels(run)[: None if is_single else 1]
    ]
    curve_panel_count = int(not panels or any(len(result.losses) > 1 for result in results))
    if curve_panel_count and not is_single and any(result.holdout_curve for result in results):
        curve_panel_count = 2
    panel_count = curve_panel_count + len(panels)
    row_count = 1 if panel_count <= 3 else max(math.ceil(panel_count / _MAX_COLUMN_COUNT), 2)
    column_count = math.ceil(panel_count / row_count)
    with open_figure(path, max(PANEL_WIDTH * column_count, 5), PANEL_HEIGHT * row_count) as figure:
        grid = [
            figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)
        ]
        for axes, (draw_panel, result) in zip(grid[curve_panel_count:], panels, strict=True):
            draw_panel(axes, result)
            if not is_single:
                axes.set_title(textwrap.fill(str(result.model.backend), 44), fontsize=9)
        if is_single:
            figure.suptitle(str(results[0].model.backend), fontsize=10, wrap=True)
        if curve_panel_count and is_single:
            draw_run_curves(grid[0], results[0])
        elif curve_panel_count:
            draw_compared_curves(grid[:curve_panel_count], results)
    return figure


def select_panels(result: TrainResult) -> list[PanelFunction]:
    """Returns the functions that can draw what `result` has learned, most informative first."""
    model, input_count = result.model, result.setup.train.data.inputs.shape[1]
    task = model.encoder.task
    if model.rule.picture or not model.rule.supervised:
        return [draw_rule_plot] if model.rule.picture else []
    panels: list[PanelFunction] = []
    is_regression = task.kind == "regress"
    if model.options.sequence:
        panels.append(draw_sequence)
    elif connection := find_image_connection(model):
        panels.append(draw_input_weights)
        if (
            is_regression
            and task.columns > 1
            and connection.target not in model.network.output_layers
        ):
            panels.append(draw_output_weights)
    elif is_regression and task.columns == 1 and input_count <= 2:
        panels.append(draw_fitted_curve if input_count == 1 else _draw_fitted_map)
    elif not is_regression and task.columns <= MAX_CODE_BIT_COUNT and input_count == 2:
        panels.append(_draw_regions)
    is_evident = _draw_regions in panels and len(result.setup.train) <= _MAX_COUNTABLE_ROW_COUNT
    if is_regression:
        panels.append(draw_predicted_against_actual)
    elif task.columns == 1 and len(task.labels[0]) <= MAX_CONFUSION_CLASS_COUNT and not is_evident:
        panels.append(draw_confusion_matrix)
    return panels


def _draw_regions(axes: Axes, result: TrainResult) -> None:
    draw_decision_regions(axes, create_input_plane(result.model, result.setup.train))


def _draw_fitted_map(axes: Axes, result: TrainResult) -> None:
    draw_output_map(axes, create_input_plane(result.model, result.setup.train))
