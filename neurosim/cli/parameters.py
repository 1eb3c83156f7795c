"""Command-line parameters that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from neurosim.cli.signatures import Flag, expand_options
from neurosim.model.option_catalog import OptionDeclaration, list_options
from neurosim.model.options import format_flag

_BACKEND_HELP = "float, float32, fixed:s16/12, mark1, ... with options, or a TOML file."

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A table, an .npz, a directory, or a built-in set such as xor or digits.",
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model that train saved.")]
OneBackend = Annotated[str | None, typer.Option("--backend", metavar="B", help=_BACKEND_HELP)]
Backends = Annotated[
    list[str] | None,
    typer.Option("--backend", metavar="B", help=f"{_BACKEND_HELP} Can be repeated."),
]
NetworkFile = Annotated[
    Path | None, typer.Option("--network", help="A network file to train, instead of --hidden.")
]
TestData = Annotated[
    str | None, typer.Option("--test", metavar="DATA", help="Test rows, instead of --holdout.")
]
Resume = Annotated[Path | None, typer.Option("--resume", help="Continue training this model.")]
Plot = Annotated[Path | None, typer.Option("--plot", help="Plot to this .png, .svg or .pdf file.")]
Raw = Annotated[bool, typer.Option("--raw", help="Numbers are integer codes, with no scaling.")]
RawOffset = Annotated[int, typer.Option("--raw-offset", help="The code that stands for 0.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
ReportFile = Annotated[
    Path | None, typer.Option("--report", help="Write a self-contained page to this .html file.")
]
Diagnostics = Annotated[
    bool,
    typer.Option("--diagnostics", help="Print each signal's range, overflows and rounding."),
]


def add_train_options[F: Callable[..., None]](command: F) -> F:
    """Replaces the command's `**options` with a flag per training option and rule option."""
    return expand_options(command, map(_declare_flag, list_options()))


def _declare_flag(option: OptionDeclaration) -> Flag:
    """Values stay strings, so that pydantic validates them as it does for Python and for files."""
    field, flags = option.field, [format_flag(name) for name in (option.name, *option.aliases)]
    help_text = field.description or ""
    if option.rules:
        help_text = f"For {', '.join(option.rules)}: {help_text}"
    if option.choices:
        help_text += f" One of: {', '.join(option.choices)}."
    if isinstance(field.default, str | int | float) and not isinstance(field.default, bool):
        help_text += f" Default: {field.default}."
    value_type: Any
    settings: dict[str, Any] = {"help": help_text, "rich_help_panel": option.group}
    if field.annotation is bool:
        value_type, settings["show_default"] = bool | None, False
        flags = [f"{flag}/--no-{flag[2:]}" for flag in flags] if field.default else flags
    else:
        value_type = list[str] | None if field.default == () else str | None
        settings["metavar"] = "NAME" if option.choices else "VALUE"
    return Flag(option.name, value_type, None, typer.Option(*flags, **settings))
