"""The `sweep` command."""

from collections.abc import Sequence
from typing import Any

from neurosim.api.study_arguments import (
    check_output_path,
    check_positive_integer,
    check_report_path,
    format_command_line,
)
from neurosim.backends.spec import BackendLike, parse_backends
from neurosim.common.errors import InputError
from neurosim.common.files import PathLike, check_plot_path
from neurosim.common.progress import ProgressCallback
from neurosim.data import DataLike
from neurosim.model.options import parse_options, resolve_aliases
from neurosim.network.serialization import NetworkLike
from neurosim.studies.sweep.axes import AxesLike, format_axis, parse_axes
from neurosim.studies.sweep.grid import add_backend_axis, build_grid
from neurosim.studies.sweep.inputs import load_sweep_inputs
from neurosim.studies.sweep.jobs import run_sweep
from neurosim.studies.sweep.result import DEFAULT_SEED_COUNT, SweepResult
from neurosim.studies.sweep.result_cache import DEFAULT_CACHE_DIRECTORY, ResultCache

_OUTPUT_SIGNATURES = {".csv": rb"[^\n]*measure,mean,std", ".json": rb'\{\s*"vary"'}


def sweep(
    data: DataLike,
    targets: Any = None,
    *,
    vary: AxesLike = (),
    seeds: int = DEFAULT_SEED_COUNT,
    backend: BackendLike | Sequence[BackendLike] | None = None,
    network: NetworkLike | None = None,
    test: DataLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cache: PathLike | None = DEFAULT_CACHE_DIRECTORY,
    out: PathLike | None = None,
    plot: PathLike | None = None,
    report: PathLike | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> SweepResult:
    """Runs a grid search: trains once for each combination of settings and each seed.

    Each run is identical to `train` with the same options and seed.

    Args:
        data: Arrays, a data frame, a path or the name of a built-in dataset.
        targets: The targets, if `data` holds only the inputs.
        vary: The values of each varied option, as in {"rate": [0.1, 0.5], "bits": "6..12"}, or
            one or more "NAME=VALUES" strings.
        seeds: The number of seeds per combination, counting up from the `seed` option.
        backend: The backend that varied options modify. Several backends form another axis. The
            default is the first of float, fixed and mark1 that has every varied option.
        network: A network, or the path of a network file, as for `train`.
        test: Separate test data.
        workers: The number of local processes. The default is one per core.
        scheduler: The address of a Dask scheduler to use instead of local processes.
        cache: The directory for finished runs, or None to disable caching.
        out: A .csv or .json file for the results.
        plot: A .png, .svg or .pdf file for a plot of the scores.
        report: An .html file for a self-contained report.
        progress: A callback that takes a label, the completed work and the total work.
        **options: The options of `train` that are not varied.

    Returns:
        One outcome per combination. Failed runs are recorded and excluded from the statistics.

    Raises:
        InputError: An argument is invalid, or every run failed.
    """
    options = resolve_aliases(options)
    requested_axes, backends = parse_axes(vary), parse_backends(backend)
    axes = add_backend_axis(requested_axes, backends)
    first_seed = parse_options({"seed": options.get("seed")})[0].seed
    seed_range = range(first_seed, first_seed + check_positive_integer("seeds", seeds))
    points = build_grid(axes, backends, options, seeds)
    check_output_path(out, "the result of a sweep", _OUTPUT_SIGNATURES, [data, test, network])
    check_report_path(report)
    if plot is not None:
        check_plot_path(plot)
    if workers is not None:
        check_positive_integer("workers", workers)
        if scheduler is not None:
            raise InputError("--workers counts local processes: omit it with --scheduler")

    data = data if targets is None else (data, targets)
    setup, point_inputs = load_sweep_inputs(points, data, network, test)
    outcomes, reused_count = run_sweep(
        points,
        point_inputs,
        seed_range,
        cache=ResultCache(cache),
        worker_count=workers,
        scheduler=scheduler,
        progress=progress,
    )
    result = SweepResult(setup, axes, seed_range, outcomes, reused_count)

    if out is not None:
        from neurosim.reports.text.sweep import save_sweep

        save_sweep(result, out)
    if plot is not None:
        from neurosim.reports.plots.sweep import plot_sweep_scores

        plot_sweep_scores(result, plot)
    if report is not None:
        from neurosim.reports.html.pages import write_sweep_report

        axis_arguments = [format_axis(name, values) for name, values in requested_axes.items()]
        flags = {"vary": axis_arguments, "seeds": seeds, "backend": backends, "network": network}
        command = format_command_line("sweep", [data], **flags, test=test, **options, report=report)
        write_sweep_report(result, report, command)
    return result
