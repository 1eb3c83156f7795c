"""The list of commands. Only the one that runs is imported."""

import ast
from importlib import import_module, resources
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from neurosim.backends.errors import InputError
from neurosim.cli.help import GroupedHelpCommand

# Each has a module of its name here, with a function `run_command`.
COMMANDS = (
    "playground",
    "compare",
    "train",
    "predict",
    "inspect",
    "simulate",
    "truth-table",
    "synthesize",
    "sweep",
    "bits",
    "quantize",
    "export",
    "check",
    "import",
    "plot",
    "example",
    "schema",
)


class LazyCommandGroup(TyperGroup):
    """Holds a placeholder for each command, and replaces the one that the arguments select."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name in COMMANDS:
            self.add_command(_CommandPlaceholder(name))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            command = _load_command(args[0])
            _reject_repeated_backend(command, args)
            self.add_command(command)
        return super().resolve_command(ctx, args)


class _CommandPlaceholder(TyperCommand):
    def get_short_help_str(self, limit: int = 45) -> str:
        """Reads the docstring of `run_command` from its source, which imports nothing."""
        file = resources.files("neurosim.cli") / f"{_get_module_name(str(self.name))}.py"
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.FunctionDef) and node.name == "run_command":
                self.help = ast.get_docstring(node)
        return super().get_short_help_str(limit)


def _get_module_name(command_name: str) -> str:
    return command_name.replace("-", "_") + "_" * (command_name == "import")


def _load_command(name: str) -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    module = import_module(f"neurosim.cli.{_get_module_name(name)}")
    app.command(name, cls=GroupedHelpCommand)(module.run_command)
    return typer.main.get_command(app)


def _reject_repeated_backend(command: Any, arguments: list[str]) -> None:
    """Some commands take several backends, so the others must not silently use the last one."""
    is_repeated = sum(argument.partition("=")[0] == "--backend" for argument in arguments) > 1
    if is_repeated and any("--backend" in p.opts and not p.multiple for p in command.params):
        raise InputError(f"{command.name} takes one --backend; compare and predict take several")
