"""The `plot` command. Each kind of plot is a function whose parameters are its options."""

import inspect
import math
from annotationlib import Format
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from neurosim.backends.spec import BackendLike, parse_backends
from neurosim.common.errors import InputError, suggest_name
from neurosim.common.files import PathLike, check_plot_path
from neurosim.data import DataLike, Dataset
from neurosim.inference.prediction import predict_rows
from neurosim.model.data_loading import load_model_data
from neurosim.model.model import DataEncoder, Model
from neurosim.model.network_wrapping import wrap_network
from neurosim.model.serialization import ModelLike, load_network_or_model
from neurosim.network.graph import Network
from neurosim.network.layer import TRANSFER_ALIASES, TRANSFERS
from neurosim.network.serialization import NetworkLike
from neurosim.preprocessing.splitting import select_all_rows
from neurosim.preprocessing.target_encoding import Task

if TYPE_CHECKING:  # Matplotlib is slow to import, and every command imports this module
    from neurosim.reports.plots.figures import ReportFigure
    from neurosim.reports.plots.input_plane import InputPlane

type _BackendsLike = BackendLike | Sequence[BackendLike]

_ELEMENTWISE_TRANSFERS = ("step", "sign", "linear", "ramp", "relu", "logistic", "bipolar", "tanh")


def plot(kind: Any, *sources: Any, out: PathLike | None = None, **options: Any) -> ReportFigure:
    """Draws a plot for teaching, or the figure of a result.

    Args:
        kind: "transfer" for transfer functions, "surface" for the loss over two parameters,
            "boundary" for decision regions, "output" for the output over two inputs, "device"
            for a weight device's pulse response, or "machine" for a model's state on one row.
            Alternatively a result of `train`, `compare`, `sweep`, `bits`, `simulate` or `inspect`.
        *sources: Optional data for "surface"; a model or a network, and optional data, for
            "boundary" and "output"; a model and data for "machine".
        out: A .png, .svg, .pdf or .jpg file to write.
        **options: None selects an option's default. "transfer" takes `transfer` and `backend`.
            "surface" takes those and `start`, `rate`, `epochs`, `batch` and `momentum`. "device"
            takes `backend` and `pulse`. "machine" takes `row`, which counts from 1. "boundary"
            and "output" take `backend` and `limits`.

    Returns:
        A Matplotlib figure, which a notebook displays.

    Raises:
        InputError: `kind` is unknown, or an argument is invalid for it.
    """
    plot_function: Callable[..., ReportFigure]
    if not isinstance(kind, str):
        plot_function, usage = partial(_plot_result, kind), "only out"
        kind = type(kind).__name__
    elif kind in PLOT_KINDS:
        plot_function, usage = PLOT_KINDS[kind]
    else:
        raise InputError(f'there is no plot "{kind}"; {suggest_name(kind, PLOT_KINDS)}')
    options = {name: value for name, value in options.items() if value is not None}
    try:
        inspect.signature(plot_function, annotation_format=Format.STRING).bind(
            out, *sources, **options
        )
    except TypeError as error:
        raise InputError(f"plot {kind}: {error}; it takes {usage}") from None
    if out is not None:
        check_plot_path(out)
    return plot_function(out, *sources, **options)


def _plot_result(result: object, out: PathLike | None) -> ReportFigure:
    from neurosim.reports.plots.results import RESULT_PLOTS

    if type(result) not in RESULT_PLOTS:
        raise InputError(
            f"cannot plot a {type(result).__name__}: pass the name of a plot, or a result of "
            "train, compare, sweep, bits, simulate or inspect"
        )
    return RESULT_PLOTS[type(result)](result, out)


def _plot_transfer(
    out: PathLike | None,
    *,
    transfer: str | Sequence[str] = _ELEMENTWISE_TRANSFERS,
    backend: _BackendsLike = ("float", "fixed:s6/3"),
) -> ReportFigure:
    names, backends = _parse_transfers(transfer), parse_backends(backend)
    from neurosim.reports.plots.demonstrations import plot_transfer_functions

    return plot_transfer_functions(names, backends, out)


def _plot_surface(
    out: PathLike | None,
    data: DataLike | None = None,
    *,
    backend: _BackendsLike = ("float", "fixed:s8/4"),
    transfer: str | Sequence[str] = "linear",
    start: str | Sequence[float] = (-1.5, -1.0),
    rate: float | None = None,
    epochs: int = 60,
    batch: int | str = "full",
    momentum: float = 0.0,
) -> ReportFigure:
    name = _get_single_value(_parse_transfers(transfer), "--transfer")
    backends = parse_backends(backend)
    if name not in _ELEMENTWISE_TRANSFERS:
        raise InputError(f"--transfer {name} needs several neurons, but plot surface trains one")
    start = _parse_number_pair(start, "--start")
    from neurosim.reports.plots.demonstrations import plot_error_surface
    from neurosim.studies.demonstrations import compute_error_surface

    options: Any = {"rate": rate, "epochs": epochs, "batch": batch, "momentum": momentum}
    surface = compute_error_surface(data, backends, transfer=name, start=start, **options)
    return plot_error_surface(surface, out)


def _plot_boundary(
    out: PathLike | None,
    source: ModelLike | NetworkLike,
    data: DataLike | None = None,
    *,
    backend: _BackendsLike | None = None,
    limits: str | Sequence[float] | None = None,
) -> ReportFigure:
    from neurosim.reports.plots.input_plane import plot_decision_regions

    network, model = load_network_or_model(source)
    plane = _load_input_plane(model or _wrap_classifier(network), data, backend, limits)
    return plot_decision_regions(plane, out)


def _plot_output(
    out: PathLike | None,
    source: ModelLike | NetworkLike,
    data: DataLike | None = None,
    *,
    backend: _BackendsLike | None = None,
    limits: str | Sequence[float] | None = None,
) -> ReportFigure:
    from neurosim.reports.plots.input_plane import plot_output_surfaces

    network, model = load_network_or_model(source)
    plane = _load_input_plane(model or wrap_network(network), data, backend, limits)
    return plot_output_surfaces(plane, out)


def _load_input_plane(
    model: Model,
    data: DataLike | None,
    backend: _BackendsLike | None,
    limits: str | Sequence[float] | None,
) -> InputPlane:
    from neurosim.reports.plots.input_plane import create_input_plane

    if (input_count := sum(model.network.inputs.values())) != 2:
        raise InputError(f"this plot needs a network with 2 inputs, not {input_count:,}")
    if model.options.sequence:
        raise InputError("this plot does not apply to a sequence model, which reads earlier ticks")
    interval = None if limits is None else _parse_number_pair(limits, "--limits")
    if interval and interval[0] >= interval[1]:
        raise InputError(f"--limits should be ascending, as in -2,2, not {limits!r}")
    rows = None if data is None else select_all_rows(load_model_data(model, data))
    # `predict_rows` validates the formats, and writes the weights to the backend's devices.
    origin = select_all_rows(Dataset("origin", np.zeros((1, 2))))
    target_backend = _get_single_value(parse_backends(backend or model.backend), "--backend")
    model = predict_rows(model, origin, target_backend, study=False).model
    return create_input_plane(model, rows, interval)


def _wrap_classifier(network: Network) -> Model:
    """Returns a model that reads the outputs as one-hot classes, or else as bits of a class."""
    model = wrap_network(network)
    labels = tuple((negative, 1) for negative in model.negative_class_targets)
    task = Task(kind="classify", columns=len(labels), labels=labels, neurons=len(labels))
    if all(
        network.layers[name].transfer in ("softmax", "winner") for name in network.output_layers
    ):
        task = Task(kind="classify", labels=(tuple(range(len(labels))),), neurons=len(labels))
        return replace(model, encoder=DataEncoder(task=task))
    return replace(model, encoder=model.encoder.model_copy(update={"task": task}))


def _plot_device(
    out: PathLike | None, *, backend: _BackendsLike = "mark1", pulse: float | None = None
) -> ReportFigure:
    device_backend = _get_single_value(parse_backends(backend), "--backend")
    from neurosim.reports.plots.device import plot_device

    return plot_device(device_backend, out, pulse=pulse)


def _plot_machine(
    out: PathLike | None, model: ModelLike, data: DataLike, *, row: int = 1
) -> ReportFigure:
    from neurosim.reports.plots.machine import plot_machine

    return plot_machine(model, data, row, out)


def _parse_transfers(transfer: str | Sequence[str]) -> Sequence[str]:
    names = [transfer] if isinstance(transfer, str) else transfer
    names = [TRANSFER_ALIASES.get(name, name) for name in names]
    for name in names:
        if name not in TRANSFERS:
            suggestion = suggest_name(name, TRANSFERS)
            raise InputError(f'there is no transfer function "{name}"; {suggestion}')
    return names


def _parse_number_pair(pair: str | Sequence[float], flag: str) -> tuple[float, float]:
    with suppress(ValueError, TypeError):
        first, second = map(float, pair.split(",") if isinstance(pair, str) else pair)
        if math.isfinite(first + second):
            return first, second
    raise InputError(f"{flag} should be two numbers, as in -1,0.5, not {pair!r}")


def _get_single_value[T](values: Sequence[T], flag: str) -> T:
    if len(values) != 1:
        raise InputError(f"this plot takes one {flag}, not {len(values)}")
    return values[0]


# By name: the function, and its usage text for error messages.
PLOT_KINDS: dict[str, tuple[Callable[..., ReportFigure], str]] = {
    "transfer": (_plot_transfer, "--transfer and --backend"),
    "surface": (
        _plot_surface,
        "[DATA], --backend, --transfer, --start, --rate, --epochs, --batch and --momentum",
    ),
    "boundary": (_plot_boundary, "MODEL [DATA], --backend and --limits"),
    "output": (_plot_output, "MODEL [DATA], --backend and --limits"),
    "device": (_plot_device, "--backend and --pulse"),
    "machine": (_plot_machine, "MODEL DATA and --row"),
}
