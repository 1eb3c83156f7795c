"""Command-line parameters of `export` and `check`, generated from their option declarations."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, Field, fields
from pathlib import Path
from typing import Annotated, Any

import typer

from neurosim.cli.signatures import Flag, expand_options
from neurosim.hardware.options import HardwareOptions
from neurosim.model.options import OPTION_ALIASES, format_flag

ModelArgument = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A saved model, or a network file for a circuit.")
]

_PARSED_TYPES = (bool, int, int | None, float | None)  # every other option is passed on as text


def add_hardware_options[F: Callable[..., None]](
    options_type: type[HardwareOptions],
) -> Callable[[F], F]:
    """Returns a decorator that replaces a command's `**options` with a flag per field."""
    shared_names = {option.name for option in fields(HardwareOptions)}
    options = sorted(fields(options_type), key=lambda option: option.name in shared_names)
    return lambda command: expand_options(command, map(_declare_flag, options))


def _declare_flag(option: Field[Any]) -> Flag:
    value_type: Any = option.type if option.type in _PARSED_TYPES else str
    default: Any = inspect.Parameter.empty if option.default is MISSING else option.default
    if option.default == ():  # a repeatable flag
        value_type, default = list[str], []
    aliases = [alias for alias, name in OPTION_ALIASES.items() if name == option.name]
    flags = map(format_flag, (option.name, *aliases))
    return Flag(option.name, value_type, default, typer.Option(*flags, **option.metadata))
