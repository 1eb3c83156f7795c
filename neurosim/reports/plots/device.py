"""`plot device`: a weight's response to a pulse train that drives it to both of its limits."""

import math

import numpy as np

from neurosim.backends.pulses import pulse_response
from neurosim.backends.spec import Backend, BackendLike, parse_backend
from neurosim.common.errors import InputError
from neurosim.common.files import PathLike
from neurosim.reports.plots.figures import ReportFigure, open_figure

_PULSES_TO_FULL_SCALE = 32  # determines the default pulse size
_MAX_PULSE_COUNT, _MAX_DEVICE_COUNT = 20_000, 100
_OVERDRIVE_FACTOR = 1.5  # so that slow motors also reach their end stops
_SMALL_PULSES_PER_RAMP = 24
_FLOAT_FULL_SCALE = 8.0


def plot_device(
    backend: BackendLike,
    path: PathLike | None,
    *,
    pulse: float | None = None,
    device_count: int = 5,
    seed: int = 0,
) -> ReportFigure:
    """Plots the full range in steps of `pulse`, and the response to small pulses near zero."""
    backend = parse_backend(backend)
    minimum, maximum, step = _get_weight_range(backend)
    full_scale = max(-minimum, maximum + step)
    if pulse is None:
        max_travel = getattr(backend.device, "travel", None) or math.inf
        pulse = max(min(full_scale / _PULSES_TO_FULL_SCALE, max_travel), step)
    if not 0 < pulse < math.inf:
        raise InputError(f"pulse should be finite and greater than 0, not {pulse}")
    if not 1 <= device_count <= _MAX_DEVICE_COUNT:
        raise InputError(f"device_count should be 1 to {_MAX_DEVICE_COUNT}, not {device_count}")
    ramp_length = math.ceil(min(_OVERDRIVE_FACTOR * full_scale / pulse, _MAX_PULSE_COUNT / 4))
    small_pulse = max(pulse / 32, step)
    pulse_trains = (
        np.repeat([pulse, -pulse, pulse], [ramp_length, 2 * ramp_length, ramp_length]),
        np.repeat([small_pulse, -small_pulse] * 2, _SMALL_PULSES_PER_RAMP),
    )
    with open_figure(path, 9, 3.4) as figure:
        figure.suptitle(str(backend), wrap=True)
        panels = figure.subplots(1, 2)
        for axes, pulses in zip(panels, pulse_trains, strict=True):
            response = pulse_response(backend, pulses, devices=device_count, seed=seed)
            axes.plot(np.cumsum([0, *pulses]), "k--", linewidth=0.8, label="sum of the pulses")
            for index in range(device_count):
                color = f"C{index % 10}"
                shaft_label, wiper_label = ("shaft", "wiper") if index == 0 else (None, None)
                shafts, wipers = response.shafts[:, index], response.wipers[:, index]
                axes.plot(shafts, color, linewidth=0.6, label=shaft_label)
                axes.plot(wipers, color, drawstyle="steps-mid", label=wiper_label)
            title = f"pulses of {pulses[0]:.4g}, up and down"
            axes.set(xlabel="pulse", ylabel="weight", title=title)
        if backend.is_integer:
            for limit in (minimum, maximum):
                panels[0].axhline(limit, color="0.7", linewidth=0.8, zorder=0)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _get_weight_range(backend: Backend) -> tuple[float, float, float]:
    """Returns the minimum weight, the maximum weight, and the quantization step."""
    get_weight_limits = getattr(backend.kind.processor, "get_weight_limits", None)
    if get_weight_limits is None:
        return -_FLOAT_FULL_SCALE, _FLOAT_FULL_SCALE, 0.0
    encoding = backend.encoding("weight")
    min_code, max_code = get_weight_limits(backend.device, encoding)
    step = encoding.format.step
    return min_code * step, max_code * step, step
