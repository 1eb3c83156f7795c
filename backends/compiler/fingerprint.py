"""Serializes all that compilation freezes into a function: its code and the globals it reads."""

import dis
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, EnumType
from functools import cache
from itertools import batched
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# Numba implements the members of these packages, so their names identify them.
_LIBRARIES = {"builtins", "cmath", "math", "numba", "numpy", "operator", "_operator", "random"}
_LITERAL_TYPES = (int, float, complex, str, bytes, slice, range, np.dtype, type(None), type(...))


@dataclass(frozen=True)
class GlobalBinding:
    """A global, a module attribute or a closure variable, as it was when first serialized."""

    namespace: Mapping[str, Any]
    name: str
    value: Any
    serialized: str

    def has_changed(self) -> bool:
        current = self.namespace.get(self.name)
        if current is self.value and not isinstance(current, np.ndarray):
            return False
        return _serialize_value(current) != self.serialized


@dataclass(frozen=True)
class FunctionSnapshot:
    serialized_code: str
    bindings: tuple[GlobalBinding, ...]


@cache
def snapshot_function(function: FunctionType) -> FunctionSnapshot:
    """Uses the loaded bytecode, because the source file may have changed since the import.

    Raises:
        TypeError: `function` reads a global whose changes cannot be detected.
    """
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    closure = {name: cell.cell_contents for name, cell in cells}
    namespaces = {"LOAD_GLOBAL": function.__globals__, "LOAD_DEREF": closure}
    bindings: dict[str, GlobalBinding] = {}
    instructions = [*_iter_instructions(function.__code__)]
    for index, (operation_name, name) in enumerate(instructions):
        namespace = namespaces.get(operation_name, {})
        if not namespace or name not in namespace:  # a builtin, or a local variable
            continue
        path = name
        while _is_user_module(namespace.get(name)) and instructions[index + 1][0] == "LOAD_ATTR":
            index += 1
            namespace, name = vars(namespace[name]), instructions[index][1]
            path += f".{name}"
        try:
            value = namespace.get(name)
            bindings[path] = GlobalBinding(namespace, name, value, _serialize_value(value))
        except TypeError as error:
            raise TypeError(f"{function.__qualname__} reads {path}, but {error}") from None
    return FunctionSnapshot(_serialize_function(function), tuple(bindings.values()))


def get_source_function(value: Any) -> FunctionType | None:
    """Returns the Python function behind a plain or `numba.njit` function outside `_LIBRARIES`."""
    function = getattr(value, "py_func", value) if callable(value) else None
    is_source = isinstance(function, FunctionType) and not _is_library_member(function)
    return function if is_source else None


def _iter_instructions(code: CodeType) -> Iterator[tuple[str, str]]:
    """Yields each operation and the name that it loads, if any. Includes nested functions.

    `dis.get_instructions` would take a tenth of the time of a short command.
    """
    variable_names = [*dict.fromkeys(code.co_varnames + code.co_cellvars), *code.co_freevars]
    argument = 0
    for opcode, low_byte in batched(code.co_code, 2, strict=True):
        operation_name, argument = dis.opname[opcode], argument << 8 | low_byte
        if operation_name == "EXTENDED_ARG":
            continue
        if operation_name in ("LOAD_GLOBAL", "LOAD_ATTR"):
            yield operation_name, code.co_names[argument >> 1]  # the low bit is a flag
        elif operation_name != "CACHE":
            yield operation_name, variable_names[argument] if operation_name == "LOAD_DEREF" else ""
        argument = 0
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_instructions(constant)


def _is_user_module(value: Any) -> bool:
    return isinstance(value, ModuleType) and not _is_library_member(value)


def _is_library_member(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(module).partition(".")[0] in _LIBRARIES


def _serialize_value(value: Any) -> str:
    """Returns text that is the same in every process, and differs between different values."""
    if isinstance(value, Enum):
        return f"{type(value).__name__}({_serialize_value(value.value)})"
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, _LITERAL_TYPES):
        return repr(value)
    if isinstance(value, tuple):
        if any(map(get_source_function, value)):
            raise TypeError("a kernel cannot call a function through a tuple or a default value")
        return f"{getattr(value, '_fields', '')}({','.join(map(_serialize_value, value))})"
    if isinstance(value, frozenset):
        return str(sorted(map(_serialize_value, value)))
    if isinstance(value, EnumType):
        return _serialize_value(tuple(value.__members__.items()))
    if isinstance(value, type) and issubclass(value, tuple):
        defaults = tuple(getattr(value, "_field_defaults", {}).items())
        return _serialize_value((getattr(value, "_fields", ()), defaults))
    if isinstance(value, CodeType):
        return repr((value.co_code, value.co_names)) + _serialize_value(value.co_consts)
    if function := get_source_function(value):
        return _serialize_function(function) + str(getattr(value, "targetoptions", ""))
    if _is_library_member(value) and hasattr(value, "__name__"):
        return f"{getattr(value, '__module__', '')}.{value.__name__}"
    raise TypeError(
        f"a kernel cannot depend on a value of type {type(value).__name__}; use numbers, strings, "
        "enums, NumPy arrays, tuples of those, and functions"
    )


@cache
def _serialize_function(function: FunctionType) -> str:
    """Omits the docstring, so that editing one recompiles nothing."""
    code = function.__code__
    constants = tuple(constant for constant in code.co_consts if constant != function.__doc__)
    defaults = (function.__defaults__, tuple((function.__kwdefaults__ or {}).items()))
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return repr((code.co_code, code.co_names, parameters)) + _serialize_value((constants, defaults))
