"""Runs a kernel as plain Python, with its calls to operations redirected to handlers.

The kernel sees read-only views of its structs, without the fields that change during a run. So its
control flow can depend only on the network and the options, and one run covers every step.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType
from typing import Any

from neurosim.backends import operations
from neurosim.backends.compiler.structs import Struct, get_layout
from neurosim.backends.structs import ExecutionContext, LearningRate, Signal, SignalFormat
from neurosim.neurons import Net

type Handlers = Mapping[Callable[..., Any], Callable[..., None]]

# Besides every array, these fields change during a run.
_VARIABLE_FIELDS: dict[type[Struct], tuple[str, ...]] = {
    ExecutionContext: ("step_index", "statistics_weight"),
    LearningRate: ("value", "value_per_row", "mantissa", "fraction_bits"),
    Net: ("loss",),
    Signal: ("least", "most", "counters"),
    SignalFormat: ("sum_fraction_bits",),
}


class TraceError(Exception):
    """A kernel has no operation graph. The message continues the phrase "its step"."""


def run_kernel(kernel: Callable[..., None], handlers: Handlers, *structs: Struct) -> None:
    """Calls `kernel` with as many of `structs` as it takes.

    Raises:
        TraceError: The kernel uses data outside an operation, or an operation with no handler.
    """
    arguments = structs[: len(inspect.signature(kernel).parameters)]
    _call_function(handlers, kernel, *(_StructView(struct, handlers) for struct in arguments))


def _call_function(handlers: Handlers, function: Any, *args: Any, **kwargs: Any) -> Any:
    if function in handlers:
        bound = inspect.signature(function).bind(*args, **kwargs)
        return handlers[function](*(_unwrap_view(argument) for argument in bound.args))
    # Only the functions that operations.py itself defines are compositions of other operations.
    module = function.__module__
    if module.startswith("neurosim.backends.") and module != operations.__name__:
        raise TraceError(f"calls {function.__name__}, which has no hardware implementation")
    namespace = function.__globals__ | {
        name: partial(_call_function, handlers, value)
        for name in function.__code__.co_names
        if isinstance(value := function.__globals__.get(name), FunctionType)
    }
    code, defaults, closure = function.__code__, function.__defaults__, function.__closure__
    return FunctionType(code, namespace, None, defaults, closure)(*args, **kwargs)


class _StructView:
    """Exposes the fields of a struct that are constant during a run."""

    def __init__(self, struct: Struct, handlers: Handlers) -> None:
        vars(self).update(_struct=struct, _handlers=handlers)

    def __getattr__(self, name: str) -> Any:
        struct, handlers = self._struct, self._handlers
        value, kind = getattr(struct, name), get_layout(type(struct))[name].kind
        location = f"{type(struct).__name__}.{name}"
        if kind == "array" or any(
            isinstance(struct, cls) and name in names for cls, names in _VARIABLE_FIELDS.items()
        ):
            raise TraceError(f"uses {location} outside an operation, and that can depend on data")
        if value is None:
            raise TraceError(f"reads {location}, which is not set")
        if kind == "list":
            return [_StructView(item, handlers) for item in value]
        if kind == "function":
            return partial(_call_function, handlers, value.kernel)
        return _StructView(value, handlers) if isinstance(value, Struct) else value

    def __setattr__(self, name: str, value: Any) -> None:
        raise TraceError(f"assigns {type(self._struct).__name__}.{name} outside an operation")


def _unwrap_view(argument: Any) -> Any:
    return vars(argument)["_struct"] if isinstance(argument, _StructView) else argument
