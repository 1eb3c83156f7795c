"""The `simulate` command."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

from neurosim.backends.spec import BackendLike
from neurosim.common.errors import InputError
from neurosim.common.files import PathLike
from neurosim.common.progress import ProgressCallback
from neurosim.data.sources import apply_dialect
from neurosim.network.serialization import iter_source_files
from neurosim.preprocessing.raw_codes import validate_raw_options
from neurosim.simulation.channels import SignalNames
from neurosim.simulation.lockstep import LockstepRun
from neurosim.simulation.output_files import OutputFiles
from neurosim.simulation.result import KeepMode, Simulation, check_has_codes, count_retained_ticks
from neurosim.simulation.simulator import Simulator
from neurosim.simulation.stimulus import load_simulation_target, resolve_tick_count


def simulate(
    network: Any,
    input: Any = None,
    *,
    ticks: int | None = None,
    delimiter: str | None = None,
    header: int | str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    backend: BackendLike | Sequence[BackendLike] | None = None,
    probe: SignalNames = (),
    only: SignalNames | None = None,
    seed: int | None = None,
    saturate: bool = False,
    tolerance: float = 0.0,
    raw: bool = False,
    raw_offset: int = 0,
    csv: Any = None,
    vcd: PathLike | None = None,
    plot: PathLike | None = None,
    resume: PathLike | None = None,
    save: PathLike | None = None,
    keep: KeepMode | None = None,
    progress: ProgressCallback | None = None,
) -> Simulation:
    """Runs a network or a model tick by tick.

    Args:
        network: A network or a model, or the path of one.
        input: A table with one row per tick or, with a `tick` column, one row per change. After
            its last row, every input is 0.
        ticks: The number of ticks. Default: up to the last row of `input`.
        delimiter: The character between the cells of an `input` file. Default: detected.
        header: The row number of that file's column names, or "none". Default: detected.
        decimal: That file's decimal mark. Default: detected.
        encoding: That file's text encoding. Default: UTF-8, UTF-16 or Windows-1252.
        backend: The arithmetic, or a list of backends to compare with the first. Default: the
            model's backend, or "float".
        probe: Signals to record in addition, such as "y.potential" or "y[0:100]".
        only: Signals to record instead of every layer.
        seed: The seed of stochastic rounding and stochastic layers. Default: the model's, or 0.
        saturate: Whether to clamp weights outside their format's range, instead of raising.
            Always true with several backends.
        tolerance: The largest absolute difference at which two backends still agree.
        raw: Whether the input, the text, CSV and JSON use integer codes instead of real values.
        raw_offset: With `raw`, the input code that represents 0, for offset binary.
        csv: A path or an open text file to stream the signals to.
        vcd: A VCD file to stream the signals to.
        plot: An image file to draw the signals to.
        resume: A saved state to continue from.
        save: A file to write the final state to.
        keep: Which ticks stay in memory: "all", a "preview" of up to 200, or "json", which is all
            under a lower limit. Default: "preview" with `csv` or `vcd`, else "all".
        progress: Called after each block with a label, the completed ticks and the total.

    Returns:
        The run on the first backend, with the runs on any other backends in `others`.

    Raises:
        InputError: An argument is invalid, or the run would exceed a limit.
    """
    target = load_simulation_target(network)
    backends = target.resolve_backends(backend)
    if len(backends) > 1 and (resume or save):
        raise InputError(f"--save and --resume take one backend, not {len(backends)}")
    if not tolerance >= 0:
        raise InputError(f"tolerance should be 0 or more, not {tolerance}")
    if validate_raw_options(raw, raw_offset):
        check_has_codes(backends[0])
    saturate |= len(backends) > 1
    simulators = [
        Simulator(target, backend=each, probe=probe, only=only, seed=seed, saturate=saturate)
        for each in backends
    ]
    reference = simulators[0]

    output_files = OutputFiles(csv, vcd, plot, raw)
    saves_over_resumed_state = (
        resume is not None and save is not None and Path(resume).resolve() == Path(save).resolve()
    )
    input_paths = chain(
        iter_source_files(network),
        backend if isinstance(backend, list | tuple) else [backend],  # a backend may be a file
        (input, None if saves_over_resumed_state else resume),
    )
    output_files.check_paths(reference.channels, input_paths, other_output_paths=(save,))

    if resume is not None:
        reference.restore(resume)
    input = apply_dialect(
        input, codes=raw, delimiter=delimiter, header=header, decimal=decimal, encoding=encoding
    )
    if raw:
        rows = target.load_raw_rows(input, backends[0], raw_offset, reference.tick)
    else:
        rows = target.load_rows(input, reference.tick)
    tick_count = resolve_tick_count(ticks, None if input is None else len(rows), reference.tick)
    keep = keep or ("all" if csv is None and vcd is None else "preview")
    retained_tick_count = count_retained_ticks(tick_count, reference.channels, keep, len(backends))

    run = LockstepRun(simulators, tick_count, retained_tick_count, tolerance)
    with ExitStack() as stack:
        writers = output_files.open_writers(stack, reference.channels, run.ticks, backends[0])
        if plot is not None:
            from neurosim.reports.plots.simulation import open_plot_writer  # imports Matplotlib

            plot_writer = open_plot_writer(plot, reference.channels, run.ticks, str(backends[0]))
            writers.append(stack.enter_context(plot_writer))
        run.run_blocks(rows, writers, progress)
    if save is not None:
        reference.save(save)
    return run.build_result(raw=raw)
