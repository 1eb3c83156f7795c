"""The operation dispatch table, and the dependencies of a kernel.

A kernel is a plain function of structs and numbers. The plain functions that it calls are inlined.
An *operation* is instead called through a dispatch table that the backend fills, so its callers are
compiled once for all backends, and it is compiled once for all callers.
"""

import hashlib
import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from . import lanes
from .fingerprint import GlobalBinding, get_source_function, snapshot_function
from .structs import Struct, get_layout

type Kernel = Callable[..., None]

DISPATCH_TABLE_SIZE = 1024
OPERATION_SLOTS: dict[Kernel, int] = {}
_ELEMENT_TYPE_READERS = {lanes.make_wide_vector, lanes.make_narrow_vector}


def operation[K: Kernel](function: K) -> K:
    """Declares `function` an operation. Its body is the default, which a backend may override.

    The first parameter must be a `ContextStruct`, whose context holds the dispatch table.
    """
    slot = zlib.crc32(f"{function.__module__}.{function.__name__}".encode()) % DISPATCH_TABLE_SIZE
    while slot in OPERATION_SLOTS.values():
        slot = (slot + 1) % DISPATCH_TABLE_SIZE
    OPERATION_SLOTS[function] = slot
    return function


@dataclass(frozen=True)
class KernelDependencies:
    operations: tuple[Kernel, ...]
    bindings: tuple[GlobalBinding, ...]  # of the user's functions, whose globals may change
    uses_element_types: bool  # if not, one compilation serves every backend
    fingerprint: str  # changes whenever the machine code could

    def validate_bindings(self) -> None:
        """Raises RuntimeError if a global no longer has the value that compiled code holds."""
        for binding in self.bindings:
            if binding.has_changed():
                raise RuntimeError(
                    f"{binding.name} changed after it was compiled into a kernel; define the "
                    "functions that use it again, or restart Python"
                )


@cache
def collect_dependencies(kernel: Any) -> KernelDependencies:
    """Walks the call graph of `kernel`."""
    functions, operations, hash_inputs = [kernel], [], [kernel.__module__]
    bindings = list[GlobalBinding]()
    for function in functions:  # grows during the loop
        snapshot = snapshot_function(function)
        hash_inputs.append(snapshot.serialized_code)
        if not is_package_function(function):
            bindings += snapshot.bindings
        for binding in snapshot.bindings:
            callee = get_source_function(binding.value)
            if callee in OPERATION_SLOTS:
                operations.append(callee)
                hash_inputs.append(f"{binding.name}@{OPERATION_SLOTS[callee]}")
                continue
            hash_inputs.append(f"{binding.name}={binding.serialized}")
            if callee and callee not in functions:
                functions.append(callee)
    structs: list[Any] = _collect_structs(kernel)
    hash_inputs += map(_serialize_layout, structs)
    hash_inputs += [repr(get_parameter_types(kernel)), _hash_compiler_source()]
    run_typed_fields = {
        name
        for struct in structs
        for name, field in get_layout(struct).items()
        if field.uses_element_types
    }
    return KernelDependencies(
        operations=tuple(operations),
        bindings=tuple(bindings),
        uses_element_types=any(
            function in _ELEMENT_TYPE_READERS or run_typed_fields & {*function.__code__.co_names}
            for function in functions
        ),
        fingerprint=hashlib.sha256("\n".join(hash_inputs).encode()).hexdigest()[:16],
    )


def is_package_function(function: Kernel) -> bool:
    return function.__module__.startswith("neurosim.")


@cache
def get_parameter_types(kernel: Kernel) -> tuple[Any, ...]:
    annotations = get_type_hints(kernel)
    return tuple(annotations[name] for name in inspect.signature(kernel).parameters)


def _collect_structs(kernel: Kernel) -> list[type[Struct]]:
    structs = [cls for cls in get_parameter_types(kernel) if issubclass(cls, Struct)]
    for struct in structs:  # grows during the loop
        for field in get_layout(struct).values():
            if field.kind in ("struct", "embedded", "list") and field.target not in structs:
                structs.append(field.target)
    return structs


@cache
def _serialize_layout(struct: Any) -> str:
    return repr((struct, get_layout(struct)))


@cache
def _hash_compiler_source() -> str:
    paths = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
