"""Plain functions for built-ins that Numba would compile with its whole pipeline.

They accept the usual arguments. A call that they reject gets Numba's own implementation.
"""

import operator
from typing import Any

from numba import types

from .primitives import register_primitive
from .vectors import INT64


def _truncate_to_integer(value: float) -> Any:
    """A stub, which works in compiled code only."""


@register_primitive(_truncate_to_integer)
def _define_truncation(value_type: Any) -> Any:
    if isinstance(value_type, types.Integer):
        return value_type, lambda _, value: value
    if isinstance(value_type, types.Float):
        return types.int64, lambda builder, value: builder.fptosi(value, INT64)
    if isinstance(value_type, types.Boolean):
        return types.int64, lambda builder, value: builder.zext(value, INT64)
    return None


def _contains_item(items: Any, item: Any) -> bool:
    for candidate in items:  # noqa: SIM110  # Numba has no `any` over a generator
        if candidate == item:
            return True
    return False


BUILTIN_BODIES: dict[Any, Any] = {
    min: lambda a, b: b if b < a else a,
    max: lambda a, b: b if b > a else a,
    int: lambda value: _truncate_to_integer(value),
    operator.contains: _contains_item,
}
