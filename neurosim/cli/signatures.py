"""Adds generated flags to a command's signature, from which Typer builds its parser."""

from collections.abc import Callable, Iterable
from inspect import Parameter, signature
from typing import Annotated, Any, NamedTuple


class Flag(NamedTuple):
    name: str
    value_type: Any
    default: Any  # `Parameter.empty` if the flag is required
    option: Any  # a `typer.Option`


def expand_options[F: Callable[..., None]](command: F, flags: Iterable[Flag]) -> F:
    """Replaces `**options` with those `flags` that `command` does not declare itself.

    They come before its keyword-only parameters, in `--help` too.
    """
    declared = signature(command).parameters
    generated = [
        Parameter(
            name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[type_, option]
        )
        for name, type_, default, option in flags
        if name not in declared
    ]
    parameters = [
        *(p for p in declared.values() if p.kind is p.POSITIONAL_OR_KEYWORD),
        *generated,
        *(p for p in declared.values() if p.kind is p.KEYWORD_ONLY),
    ]
    command.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
