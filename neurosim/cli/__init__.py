"""The `neurosim` program. It parses and prints, and computes nothing."""

import atexit
import gc
import logging
import os
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

import neurosim
from neurosim.backends.errors import InputError
from neurosim.cli.commands import LazyCommandGroup
from neurosim.cli.output import StderrHandler


def _print_version(requested: bool) -> None:
    if requested:
        print(f"neurosim {neurosim.__version__}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """A hardware-faithful neuron simulator: float, bit-true fixed point and the Mark I.

    Example: neurosim compare digits
    """


def main(arguments: list[str] | None = None) -> None:
    """Runs the command line, and exits with its status code.

    Args:
        arguments: The command and its options. Default: `sys.argv[1:]`.
    """
    if arguments is None:
        # At exit, the garbage collector would scan every imported object, for 0.3 s or more.
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):  # a pipe would get the locale's narrower encoding
        sys.stdout.reconfigure(encoding="utf-8")
    app = typer.Typer(
        cls=LazyCommandGroup,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_handle_global_options)
    logger, handler = logging.getLogger("neurosim"), StderrHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="neurosim")
    except InputError as error:
        _exit_with_error(str(error))
    except MemoryError:
        _exit_with_error("there is not enough memory for this network and data")
    except BrokenPipeError:  # as when piped into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _exit_with_error(f"{error.filename or 'output'}: {error.strerror or error}")
    finally:
        logger.removeHandler(handler)


def _exit_with_error(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)
