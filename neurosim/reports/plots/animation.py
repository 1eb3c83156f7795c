"""`train --animate`: a GIF of the model and its loss curve as training proceeds."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from neurosim.common.errors import InputError
from neurosim.common.files import PathLike, check_writable, write_atomically
from neurosim.common.progress import ProgressCallback
from neurosim.reports.plots.figures import open_figure
from neurosim.reports.plots.learning import PANEL_HEIGHT, PANEL_WIDTH, select_panels
from neurosim.reports.plots.loss_curves import draw_run_curves
from neurosim.training.replay import Snapshot, replay_training, select_snapshot_steps
from neurosim.training.result import TrainResult

_MAX_FRAME_COUNT = 50
_DOTS_PER_INCH = 110
_CONSECUTIVE_STEP_MILLISECONDS, _FRAME_MILLISECONDS, _LAST_FRAME_MILLISECONDS = 500, 160, 2500


def check_animation_path(path: PathLike, input_paths: Iterable[object]) -> None:
    if Path(path).suffix.lower() != ".gif":
        raise InputError(f"cannot write an animation to {path}: the name must end in .gif")
    check_writable(path, input_paths)


def write_animation(
    result: TrainResult, path: PathLike, progress: ProgressCallback | None = None
) -> None:
    """Repeats the run of `result`, and writes a frame for each of up to 50 of its steps."""
    steps = select_snapshot_steps(result, _MAX_FRAME_COUNT)
    draw_panels, frames = select_panels(result)[:1], []
    column_count = 1 + len(draw_panels)
    with open_figure(None, 1.1 * PANEL_WIDTH * column_count, 1.1 * PANEL_HEIGHT) as figure:
        figure.set_dpi(_DOTS_PER_INCH)
        canvas: Any = FigureCanvasAgg(figure)
        loss_axes, *model_axes = figure.subplots(1, column_count, squeeze=False)[0]
        draw_run_curves(loss_axes, result)
        first_epoch = result.setup.initial_model.progress.epochs
        cursor = loss_axes.axvline(first_epoch, color="0.3", lw=1)
        title = figure.suptitle(" ", fontsize=11)
        # The final model determines the layout, which then stays fixed.
        for axes, draw_panel in zip(model_axes, draw_panels, strict=True):
            draw_panel(axes, result)
        canvas.draw()
        figure.set_layout_engine("none")
        # What lies under the cursor, including the slow tick labels, is drawn once.
        loss_artists = sorted(loss_axes.get_children(), key=Artist.get_zorder)
        foreground = [*loss_artists[loss_artists.index(cursor) :], *model_axes, title]
        for artist in foreground:
            artist.set_animated(True)
        canvas.draw()
        background = canvas.copy_from_bbox(figure.bbox)
        for snapshot in replay_training(result, steps):
            for axes, draw_panel in zip(model_axes, draw_panels, strict=True):
                axes.clear()
                draw_panel(axes, snapshot.result)
                if axes.images and snapshot.result.setup.train.data.inputs.shape[1] == 2:
                    _mark_row(axes, snapshot)
            cursor.set_xdata([first_epoch + snapshot.epoch] * 2)
            title.set_text(_format_title(snapshot))
            canvas.restore_region(background)
            for artist in foreground:
                figure.draw_artist(artist)
            frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
            if progress:
                progress("animation", len(frames), len(steps))
    durations = np.where(np.diff(steps) == 1, _CONSECUTIVE_STEP_MILLISECONDS, _FRAME_MILLISECONDS)
    with write_atomically(path) as temporary_path:
        frames[0].save(
            temporary_path,
            save_all=True,
            append_images=frames[1:],
            duration=[*durations.tolist(), _LAST_FRAME_MILLISECONDS] if len(frames) > 1 else 0,
            loop=0,
        )


def _mark_row(axes: Axes, snapshot: Snapshot) -> None:
    """Circles the row of the last step in the input plane, if that step had a single row."""
    if len(snapshot.rows) == 1:
        x, y = snapshot.result.setup.train.data.inputs[snapshot.rows[0]]
        axes.plot(x, y, "o", color="black", mfc="none", ms=15, mew=1.5, scalex=False, scaley=False)


def _format_title(snapshot: Snapshot) -> str:
    metric, value = snapshot.result.train.headline
    position = f"step {snapshot.step:,}, epoch {math.ceil(snapshot.epoch):,}"
    score = f"{value:.1%}" if metric == "accuracy" else f"{value:.3f}"
    return f"{position if snapshot.step else 'initial weights'}: {metric.replace('_', ' ')} {score}"
