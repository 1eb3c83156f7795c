"""The `train` command: one training run, and the files that it writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from neurosim.backends.spec import BackendLike, parse_backend
from neurosim.common.errors import DivergenceError, InputError
from neurosim.common.files import PathLike, check_plot_path, check_writable, write_atomically
from neurosim.common.progress import ProgressCallback
from neurosim.data import DataLike
from neurosim.inference.raw_datasets import decode_training_arguments
from neurosim.model.backend_selection import select_backend
from neurosim.model.serialization import ModelLike, check_model_path, load_model, save_model
from neurosim.network.serialization import NetworkLike, iter_source_files
from neurosim.preprocessing.raw_codes import validate_raw_options
from neurosim.training.diagnostics.findings import raise_if_diverged
from neurosim.training.result import TrainResult
from neurosim.training.resuming import program_resumed_model
from neurosim.training.run import create_setup, run_training

DEFAULT_CHECKPOINT_SECONDS = 30.0
DEFAULT_TRACE_STEP_COUNT = 10


def train(
    data: DataLike,
    targets: Any = None,
    *,
    backend: BackendLike | None = None,
    network: NetworkLike | None = None,
    test: DataLike | None = None,
    resume: ModelLike | None = None,
    out: PathLike | None = None,
    checkpoint_every: float = DEFAULT_CHECKPOINT_SECONDS,
    trace: bool | int = False,
    trace_steps: int | None = None,
    plot: PathLike | None = None,
    animate: PathLike | None = None,
    raw: bool = False,
    raw_offset: int = 0,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> TrainResult:
    """Trains a network on one backend.

    Args:
        data: An array, a data frame, a path, or the name of a built-in data set.
        targets: The targets, if `data` holds only the inputs.
        backend: A backend, such as "fixed:s12/8". Default: "float", or that of `resume`.
        network: The network to train, or its file. Default: generated from `options`.
        test: The test data. Default: the data set's own test split, or held-out rows.
        resume: A model, or its file, to train further.
        out: The file to save the model to. Checkpoints go to `<stem>.checkpoint.npz` beside it.
        checkpoint_every: The minimum interval between checkpoints, in seconds.
        trace: The number of initial steps to record in the result's `trace`. True means 10.
        trace_steps: The same number, as `--trace-steps` gives it. It overrides `trace`.
        plot: An image file for the loss curves and for what the model has learned.
        animate: A .gif file that shows the model changing, step by step.
        raw: Read inputs and targets as unscaled integer codes of the backend's formats.
        raw_offset: A value to subtract from each code, for offset binary. Requires `raw`.
        progress: Called with a label, the completed epochs and the total.
        **options: The options of docs/training.md, such as `rule`, `hidden`, `rate`, `epochs`,
            `batch` and `seed`, and those of the chosen rule.

    Returns:
        The trained model, with its scores, statistics and findings.

    Raises:
        InputError: The data or an option is invalid, or training reached a non-finite value.
            With `out`, any divergence raises, and no file is replaced.
    """
    parsed_backend = None if backend is None else parse_backend(backend)
    _check_output_paths(out, plot, [data, test, network, backend])
    if trace_steps is None:
        trace_steps = DEFAULT_TRACE_STEP_COUNT if trace is True else int(trace)
    if trace_steps < 0:
        raise InputError(f"--trace-steps should be 0 or more, not {trace_steps}")
    if animate is not None:
        from neurosim.reports.plots.animation import check_animation_path, write_animation

        check_animation_path(animate, [data, test])
    arguments: dict[str, Any] = options | {
        "data": data if targets is None else (data, targets),
        "network": network,
        "test": test,
        "resume": None if resume is None else load_model(resume),
    }
    if validate_raw_options(raw, raw_offset):
        arguments = decode_training_arguments(arguments, parsed_backend, raw_offset)
    setup = create_setup(**arguments)
    run_backend = parsed_backend or setup.initial_model.backend
    if resume is not None:
        run_backend = select_backend(setup.initial_model, run_backend)
        setup = program_resumed_model(setup, run_backend)
    run = partial(
        run_training,
        setup,
        run_backend,
        trace=trace_steps,
        progress=progress,
    )
    if out is None:
        result = run()
    else:
        # A network's edge list files are known only after it has been parsed.
        check_writable(out, iter_source_files(network))
        with _manage_checkpoint(out, resume) as checkpoint_path:
            result = run(checkpoint=(checkpoint_path, checkpoint_every))
            is_resumed, exists = resume is not None, Path(out).exists()
            raise_if_diverged(result, result.findings, is_resumed=is_resumed, replaces_model=exists)
            save_model(result.model, out)
    if plot is not None:
        from neurosim.reports.plots.learning import plot_training_runs

        plot_training_runs([result], plot)
    if animate is not None:
        write_animation(result, animate, progress)
    return result


def get_checkpoint_path(out: PathLike) -> Path:
    """Returns a path beside `out`, so that an interrupted run never replaces a finished model."""
    return Path(out).with_name(Path(out).stem + ".checkpoint.npz")


@contextmanager
def _manage_checkpoint(out: PathLike, resume: ModelLike | None) -> Iterator[Path]:
    """Yields the checkpoint's path for a run that saves to `out`.

    On success, it removes a checkpoint that the run wrote or resumed from. After divergence, it
    restores the checkpoint that the run found, if any.
    """
    path = get_checkpoint_path(out)
    initial_content = _read_optional_file(path)
    try:
        yield path
    except DivergenceError as error:
        if initial_content is None:
            path.unlink(missing_ok=True)
        else:
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(initial_content)
        raise DivergenceError(f"{out} was not written: {error}") from None
    was_resumed = isinstance(resume, str | Path) and Path(resume).resolve() == path.resolve()
    if was_resumed or _read_optional_file(path) != initial_content:
        path.unlink(missing_ok=True)


def _read_optional_file(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _check_output_paths(out: PathLike | None, plot: PathLike | None, sources: list[Any]) -> None:
    """Rejects outputs that would overwrite `sources`. `out` may be the resumed model."""
    if plot is not None:
        check_plot_path(plot)
    if out is None:
        return
    check_writable(out, sources)
    check_model_path(out)
    if get_checkpoint_path(out).exists():
        check_writable(get_checkpoint_path(out), sources)
        check_model_path(get_checkpoint_path(out))
    if plot is not None and Path(plot).resolve() == Path(out).resolve():
        raise InputError(f"--out and --plot both name {out}; use an .npz file for --out")
