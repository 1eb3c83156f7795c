"""User-facing errors, and conversion of pydantic validation errors to them."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ValidationError

from neurosim.backends.errors import InputError, suggest_name

__all__ = ["DivergenceError", "InputError", "suggest_name", "validate_model"]


class DivergenceError(InputError):
    """Training diverged, so there is no usable model."""


def validate_model[M: BaseModel](
    model: type[M], data: Any, source: str = "", known_keys: Iterable[str] = ()
) -> M:
    """Validates `data` as `model`, or raises `InputError` with the first error, after `source`."""
    try:
        return model.model_validate(data)
    except ValidationError as validation_error:
        errors = validation_error.errors()
        # A misspelt key is also reported as a missing key; the spelling is the root cause.
        error = next((e for e in errors if e["type"] == "extra_forbidden"), errors[0])
        prefix = f"{source}: " if source else ""
        raise InputError(
            prefix + _format_validation_error(error, list(known_keys) or model.model_fields)
        ) from None


def _format_validation_error(error: Any, known_keys: Iterable[str]) -> str:
    path_parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
    location, message = "".join(path_parts).lstrip("."), str(error["msg"])
    if error["type"] == "extra_forbidden":
        return f"{location} is not a known key; {suggest_name(str(error['loc'][-1]), known_keys)}"
    if error["type"] == "missing":
        return f"{location} is missing"
    if error["type"] == "value_error":
        return f"{location} {message.removeprefix('Value error, ')}".strip()
    value = repr(error["input"])
    value = value if len(value) <= 60 else value[:57] + "..."
    if message.startswith("Input should"):
        return f"{location or 'the content'} {message.removeprefix('Input ')}, not {value}"
    return f"{location}: {message[0].lower()}{message[1:]} (got {value})"
