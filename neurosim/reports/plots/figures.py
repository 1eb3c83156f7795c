"""Figure creation and shared styling, without pyplot: no window opens and no global changes."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import FuncFormatter, MaxNLocator

from neurosim.common.array_fields import FloatArray
from neurosim.common.files import PathLike, check_plot_path, write_atomically
from neurosim.common.text import escape_unprintable

# In every plot, positive is blue and negative is red.
POSITIVE_COLOR, NEGATIVE_COLOR, SIGNED_COLORMAP = "#2166ac", "#b2182b", "RdBu"
# Okabe and Ito's palette, which is distinguishable with color vision deficiency.
SERIES_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "0.4", "#c9bd1c")
# Class 1, the positive class, is blue.
CLASS_COLORS = (SERIES_COLORS[1], SERIES_COLORS[0], *SERIES_COLORS[2:])

_MAX_LABEL_LENGTH = 24
# For glyphs that Matplotlib's default font lacks, such as Chinese or Devanagari.
_FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "WenQuanYi Micro Hei", "FreeSerif"),  # Linux
    *("Arial Unicode MS", "Hiragino Sans"),  # macOS
    *("Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),  # Windows
)
_INSTALLED_FONTS = set(fontManager.get_font_names())
_STYLE: Any = {
    "font.family": ["sans-serif", *(name for name in _FALLBACK_FONTS if name in _INSTALLED_FONTS)],
    "text.parse_math": False,  # "$" in a user's label is literal
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.handleheight": 1.3,
    "legend.frameon": False,
}


class ReportFigure(Figure):
    """A Matplotlib figure that a notebook displays without pyplot."""

    def draw(self, renderer: Any) -> None:
        with mpl.rc_context(_STYLE):  # tick labels are created while drawing
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()

    def encode_png(self) -> str:
        """Returns the figure as a base64-encoded PNG."""
        return base64.b64encode(self._repr_png_()).decode()


@contextmanager
def open_figure(path: PathLike | None, width: float, height: float) -> Iterator[ReportFigure]:
    """Yields a figure of `width` by `height` inches, and on exit saves it to `path`, if given.

    The suffix of `path` selects the file format.
    """
    if path is not None:
        check_plot_path(path)
    with mpl.rc_context(_STYLE):
        figure = ReportFigure(figsize=(width, height), dpi=130, layout="constrained")
        yield figure
        if path is not None:
            with write_atomically(path) as temporary_path:
                figure.savefig(temporary_path)


def add_legend_below(
    axes: Axes, handles: Sequence[Any], labels: Sequence[str], column_count: int
) -> None:
    """Adds a legend under the x label, where it covers no data and cannot be mistaken for any."""
    options: Any = {"bbox_to_anchor": (0.5, 0), "borderaxespad": 4.2, "columnspacing": 1.2}
    options["scatteryoffsets"] = [0.5]
    axes.legend(handles, labels, loc="upper center", ncols=column_count, **options)


def format_label(values: Any) -> str:
    """Formats a class label, a column name or a row of targets as short, printable text."""
    items = np.atleast_1d(values).tolist()
    parts = (f"{item:.4g}" if isinstance(item, float) else str(item) for item in items)
    text = escape_unprintable(", ".join(parts))
    # Both ends are kept, because long names often differ only in a suffix.
    return (
        text if len(text) <= _MAX_LABEL_LENGTH else f"{text[: _MAX_LABEL_LENGTH - 9]}...{text[-6:]}"
    )


def needs_log_scale(values: FloatArray) -> bool:
    """Returns whether `values` are all positive and span more than a factor of 20."""
    return bool(values.size and values.max() > 20 * values.min() > 0)


def set_decimal_labels(axis: Axis) -> None:
    """Labels the ticks of a logarithmic axis as decimals, since math text is disabled."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def set_integer_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True))
