"""Validates the arguments of `compare`, `sweep` and `bits`, and formats them as a command line."""

import os
import shlex
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from neurosim.backends.spec import Backend
from neurosim.common.errors import InputError
from neurosim.common.files import PathLike, check_replaceable, check_writable

_REPEATABLE_OPTIONS = ("vary", "backend", "target")
_COMMA_SEPARATED_OPTIONS = ("hidden", "levels")


def check_positive_integer(name: str, value: Any, maximum: int = 10_000) -> int:
    """Returns `value` as an int. `name` identifies the parameter in the error message."""
    if not isinstance(value, Integral) or not 1 <= int(value) <= maximum:
        raise InputError(f"{name} should be an integer from 1 to {maximum:,}, not {value!r}")
    return int(value)


def check_report_path(path: PathLike | None) -> None:
    if path is None:
        return
    if not str(path).lower().endswith((".html", ".htm")):
        raise InputError(f"cannot write a report to {path}: the name must end in .html")
    check_writable(path)


def check_output_path(
    path: PathLike | None, kind: str, signatures: Mapping[str, bytes], input_paths: Sequence[Any]
) -> None:
    """Checks that writing `path` overwrites none of `input_paths`, and no file of another `kind`.

    `signatures` maps each accepted suffix to the argument of `check_replaceable`.
    """
    if path is None:
        return
    if (suffix := Path(path).suffix.lower()) not in signatures:
        raise InputError(f"cannot write {path}: the name must end in {' or '.join(signatures)}")
    check_writable(path, input_paths=input_paths)
    check_replaceable(path, kind, signatures[suffix])


def format_command_line(command: str, arguments: Sequence[Any], **options: Any) -> str:
    """Returns the equivalent shell command. Arrays and other objects become placeholders."""
    tokens = ["neurosim", command, *(_format_argument(argument, "DATA") for argument in arguments)]
    for key, value in options.items():
        flag, is_sequence = key.replace("_", "-"), isinstance(value, list | tuple)
        if value is True:
            tokens.append(f"--{flag}")
        elif value is False:
            if key == "shuffle":  # the only flag that is on by default
                tokens.append(f"--no-{flag}")
        elif is_sequence and key in _COMMA_SEPARATED_OPTIONS:
            tokens += [f"--{flag}", ",".join(map(str, value)) or "0"]
        elif value is not None:
            for item in value if is_sequence and key in _REPEATABLE_OPTIONS else [value]:
                tokens += [f"--{flag}", _format_argument(item, key.upper())]
    return shlex.join(tokens)


def _format_argument(value: Any, placeholder: str) -> str:
    has_text_form = isinstance(value, str | Integral | float | Backend | os.PathLike)
    return str(value) if has_text_form else placeholder
