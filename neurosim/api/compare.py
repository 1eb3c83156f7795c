"""The `compare` command."""

from collections.abc import Sequence
from typing import Any

from neurosim.api.study_arguments import check_report_path, format_command_line
from neurosim.backends.spec import BackendLike, parse_backends
from neurosim.common.files import PathLike, check_plot_path
from neurosim.common.progress import ProgressCallback
from neurosim.data import DataLike
from neurosim.studies.comparison import DEFAULT_BACKENDS, Comparison, compare_backends
from neurosim.training.run import create_setup


def compare(
    data: DataLike,
    targets: Any = None,
    *,
    backend: BackendLike | Sequence[BackendLike] | None = None,
    plot: PathLike | None = None,
    report: PathLike | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Comparison:
    """Trains on several backends, with the same initial weights and the same row order.

    Float always runs as the reference, but appears in the result only if it is in `backend`.

    Args:
        data: Arrays, a data frame, a path or the name of a built-in dataset.
        targets: The targets, if `data` holds only the inputs.
        backend: One backend or several. The default is float, fixed:s16/12, fixed:s8/4 with and
            without stochastic update rounding, and mark1.
        plot: A .png, .svg or .pdf file for the learning curves.
        report: An .html file for a self-contained report.
        progress: A callback that takes a label, the completed work and the total work.
        **options: The options of `train`.

    Returns:
        One run per backend. A run that diverges is recorded, and raises no error.

    Raises:
        InputError: The data, a backend, an option or an output path is invalid.
    """
    backends = parse_backends(backend or DEFAULT_BACKENDS)
    if plot is not None:
        check_plot_path(plot)
    check_report_path(report)
    setup, is_resumed = create_setup(data, targets, **options), options.get("resume") is not None
    comparison = compare_backends(setup, backends, progress, is_resumed=is_resumed)
    if plot is not None:
        from neurosim.reports.plots.learning import plot_training_runs

        plot_training_runs(comparison.results, plot)
    if report is not None:
        from neurosim.reports.html.pages import write_comparison_report

        flags = {"backend": parse_backends(backend), **options, "report": report}
        write_comparison_report(comparison, report, format_command_line("compare", [data], **flags))
    return comparison
