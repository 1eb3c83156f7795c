"""Expands a sweep's axes into grid points, each with a backend and training options."""

import math
import re
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from neurosim.backends.formats import Format
from neurosim.backends.registry import BACKENDS
from neurosim.backends.spec import DATAPATH_ROLES, SIGNAL_ROLES, Backend, parse_backend
from neurosim.common.errors import InputError, suggest_name
from neurosim.model.options import TrainOptions, get_rules_by_option, parse_options
from neurosim.studies.sweep.axes import MAX_RUN_COUNT, SweepAxes

_ROLES = "|".join((*SIGNAL_ROLES, *DATAPATH_ROLES))
# The name of an axis that resizes a format: bits, weight_bits, hidden.error_fraction.
_RESIZE_PATTERN = re.compile(rf"(?:(?P<layer>.*)\.)?(?:(?P<signal>{_ROLES})_)?(bits|fraction)")


@dataclass(frozen=True)
class SweepPoint:
    """One combination of axis values.

    Attributes:
        settings: The value of each axis, as text.
        backend: The backend with the varied backend options applied.
        options: The options of `train`, both fixed and varied.
    """

    settings: dict[str, str]
    backend: Backend
    options: dict[str, Any]


def add_backend_axis(axes: SweepAxes, backends: list[Backend]) -> SweepAxes:
    """Returns `axes`, preceded by a "backend" axis if there are several `backends`."""
    if backends and "backend" in axes:
        raise InputError("--backend is both given and varied: remove one")
    if len(backends) > 1:
        return {"backend": tuple(dict.fromkeys(map(str, backends)))} | axes
    return axes


def build_grid(
    axes: SweepAxes, backends: list[Backend], options: dict[str, Any], seed_count: int
) -> list[SweepPoint]:
    """Returns the Cartesian product of `axes`, which must come from `add_backend_axis`."""
    if (run_count := seed_count * math.prod(map(len, axes.values()))) > MAX_RUN_COUNT:
        raise InputError(f"the sweep has {run_count:,} runs, and the limit is {MAX_RUN_COUNT:,}")
    varied_backends = {text: parse_backend(text) for text in axes.get("backend", ())}
    kinds = [backend.name for backend in varied_backends.values() or backends]
    training_axes = [name for name in axes if _is_training_option(name, kinds)]
    backend_axes = sorted(set(axes) - {"backend", *training_axes}, key=_get_application_order)
    default_backend = backends[0] if backends else _select_default_backend(backend_axes)
    for name in training_axes:
        if options.get(name) is not None:
            raise InputError(f"--{name.replace('_', '-')} is both given and varied: remove one")
    points = []
    for values in product(*axes.values()):
        settings = dict(zip(axes, values, strict=True))
        backend = varied_backends.get(settings.get("backend", ""), default_backend)
        for name in backend_axes:
            # A backend skips an option that only other backends in the sweep have, so that float
            # can be a baseline for fixed, and fixed for mark1.
            if _has_option(backend.name, name) or not any(_has_option(k, name) for k in kinds):
                backend = _apply_setting(backend, name, settings[name])
        training_settings = {name: settings[name] for name in training_axes}
        points.append(SweepPoint(settings, backend, options | training_settings))
    for name in training_axes:
        for value in axes[name]:
            _check_any_valid([point for point in points if point.settings[name] == value])
    return points


def _is_training_option(name: str, kinds: list[str]) -> bool:
    """If a rule and a device share `name`, it is the device's when the sweep has that device."""
    is_device_option = any(name in BACKENDS[kind].device_options for kind in kinds)
    is_rule_option = name in get_rules_by_option() and not is_device_option
    return name in TrainOptions.model_fields or is_rule_option


def _has_option(kind: str, name: str) -> bool:
    """Any option that belongs to no device is assumed to belong to every integer backend."""
    device_kinds = [other for other in BACKENDS if name in BACKENDS[other].device_options]
    return kind in device_kinds if device_kinds else BACKENDS[kind].is_integer


def _select_default_backend(option_names: list[str]) -> Backend:
    """Returns the first registered backend that has all of `option_names`."""
    kinds = (kind for kind in BACKENDS if all(_has_option(kind, name) for name in option_names))
    return parse_backend(next(kinds, "fixed"))


def _get_application_order(name: str) -> tuple[Any, ...]:
    """Formats are set before they are resized: general before specific, width before fraction."""
    match = _RESIZE_PATTERN.fullmatch(name)
    return (1, bool(match["layer"]), bool(match["signal"]), name) if match else (0, name)


def _apply_setting(backend: Backend, name: str, value: str) -> Backend:
    match = _RESIZE_PATTERN.fullmatch(name)
    try:
        if match is None:
            return backend.with_options({name: value})
        layer, signal, dimension = match.groups("")
        if not re.fullmatch(r"-?\d{1,3}", value):
            raise InputError(f"{dimension} should be an integer")
        role = signal or "format"
        resized = _resize_format(backend.encoding(role, layer).format, dimension, int(value))
        return backend.with_options({f"{layer}.{role}" if layer else role: resized})
    except InputError as error:
        # The backend's own suggestion covers only backend options.
        names = [*TrainOptions.model_fields, *get_rules_by_option(), "backend", "bits", "fraction"]
        suggestion = suggest_name(name, names)
        if str(error).startswith("there is no option") and suggestion.startswith("did you"):
            raise InputError(f'--vary: there is no option "{name}"; {suggestion}') from None
        raise InputError(f"--vary {name}={value}: {error}") from None


def _resize_format(original: Format, dimension: str, bit_count: int) -> Format:
    """Changing "bits" preserves the range, and changing "fraction" preserves the width."""
    if dimension == "fraction":
        return replace(original, fraction_bits=bit_count)
    fraction_bits = original.fraction_bits + bit_count - original.width
    return replace(original, width=bit_count, fraction_bits=fraction_bits)


def _check_any_valid(points: list[SweepPoint]) -> None:
    """Raises if no point has valid options. If only some are invalid, their runs fail later."""
    errors = []
    for point in points:
        try:
            parse_options(point.options)
            return
        except InputError as error:
            errors.append(error)
    raise errors[0]
