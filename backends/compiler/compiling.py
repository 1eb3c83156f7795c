"""Compiles kernels, or loads them from the disk cache, which does not import Numba."""

import ctypes
import gc
import logging
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from threading import Lock
from typing import Any

from .background import BackgroundJobs
from .disk_cache import load_entry, save_entry
from .field_access import DIRECT_ACCESSORS
from .kernel_errors import is_bounds_checking_enabled, raise_pending_error
from .linking import Kernel, collect_dependencies, get_parameter_types
from .machine_code import KernelSource, LoadedCode, ObjectCode, compile_module, link_source
from .structs import ElementTypes, Struct, bind_element_types

# Numba gives this name to the addresses of Python objects, which no other process has.
DYNAMIC_GLOBAL_PREFIX = "numba.dynamic.globals"
_COMPILE_LOCK = Lock()
_C_TYPES: dict[type, Any] = {int: ctypes.c_int64, float: ctypes.c_double}
_JOBS = BackgroundJobs()


@dataclass(frozen=True)
class KernelVariant:
    """What determines a kernel's machine code. `element_types` is None if it uses none."""

    kernel: Kernel
    element_types: ElementTypes | None
    checks_bounds: bool

    @property
    def cache_key(self) -> str:
        fingerprint = collect_dependencies(self.kernel).fingerprint
        return f"{fingerprint} {self.element_types} {self.checks_bounds}"


_loaded_code: list[LoadedCode] = []  # keeps the memory alive
_addresses: dict[KernelVariant, int] = {}  # of the code, or of its stub until the code is ready
_variants_by_address: dict[int, KernelVariant] = {}


class CompiledKernel:
    """A kernel's machine code, to call from Python or to store in a struct's function field.

    A call releases the GIL.
    """

    def __init__(self, variant: KernelVariant, element_types: ElementTypes | None) -> None:
        self._element_types = element_types and _intern_element_types(element_types)
        self.kernel, self.variant = variant.kernel, variant
        if variant not in _addresses:
            _load_or_compile(variant)
        c_types = [_C_TYPES.get(cls, ctypes.c_void_p) for cls in get_parameter_types(self.kernel)]
        self._entry_point = ctypes.CFUNCTYPE(None, *c_types)(self.address)

    @property
    def address(self) -> int:
        return _addresses[self.variant]

    def __call__(self, *arguments: Struct | float) -> None:
        values = []
        for argument in arguments:
            if isinstance(argument, Struct):
                if self._element_types:
                    bind_element_types(argument, self._element_types)
                values.append(argument.address)
            else:
                values.append(argument)
        _JOBS.wait_for_jobs()  # the kernel may call any other
        self._entry_point(*values)
        raise_pending_error()


def compile_kernel(kernel: Kernel, element_types: ElementTypes | None) -> CompiledKernel:
    """Compiles `kernel`. `element_types` may be None if it uses no dtype of a run."""
    with _COMPILE_LOCK:
        dependencies = collect_dependencies(kernel)
        dependencies.validate_bindings()
        variant_types = element_types if dependencies.uses_element_types else None
        variant = KernelVariant(kernel, variant_types, is_bounds_checking_enabled())
        return _get_compiled_kernel(variant, element_types)


def wait_for_compilation() -> None:
    """Returns when the code of every kernel is ready. A call of a kernel also waits for that."""
    _JOBS.wait_for_jobs()


def get_loaded_variant(address: int) -> KernelVariant:
    """Returns the kernel whose machine code starts at `address`."""
    return _variants_by_address[address]


def get_source(variant: KernelVariant) -> KernelSource:
    """Returns the unoptimized IR of `variant`, from the disk cache if possible."""
    if compressed := load_entry(f"{variant.kernel.__name__}.source", variant.cache_key):
        return tuple(zlib.decompress(compressed).decode().split("\0"))
    from .translation import translate_kernel

    return translate_kernel(variant.kernel, variant.element_types, variant.checks_bounds)


def load_code(code: ObjectCode, addresses: Mapping[str, int]) -> LoadedCode:
    """Loads `code`, and imports Numba only if it calls one of Numba's C functions."""
    with suppress(RuntimeError):
        return LoadedCode(code, addresses)
    from . import translation  # noqa: F401

    return LoadedCode(code, addresses)


_get_compiled_kernel = cache(CompiledKernel)


@cache
def _intern_element_types(element_types: ElementTypes) -> ElementTypes:
    """Returns one instance for all equal values, which `bind_element_types` compares by `is`."""
    return element_types


def _load_or_compile(variant: KernelVariant) -> None:
    if code := load_entry(variant.kernel.__name__, variant.cache_key):
        _load_variant(variant, code)
        return
    _log_first_compilation()
    with _pause_garbage_collector():
        from .translation import translate_kernel

        source = translate_kernel(variant.kernel, variant.element_types, variant.checks_bounds)
    stub_address = _JOBS.start_job(lambda: _load_variant(variant, _compile_source(variant, source)))
    _variants_by_address[stub_address] = variant
    _addresses.setdefault(variant, stub_address)


def _load_variant(variant: KernelVariant, code: ObjectCode) -> int:
    loaded = load_code(code, {})
    _loaded_code.append(loaded)
    _variants_by_address[loaded.address], _addresses[variant] = variant, loaded.address
    return loaded.address


def _compile_source(variant: KernelVariant, source: KernelSource) -> ObjectCode:
    code = compile_module(link_source(source, DIRECT_ACCESSORS))
    if code.is_cacheable and not any(DYNAMIC_GLOBAL_PREFIX in module for module in source):
        save_entry(variant.kernel.__name__, variant.cache_key, code)
        compressed_source = zlib.compress("\0".join(source).encode(), 1)
        save_entry(f"{variant.kernel.__name__}.source", variant.cache_key, compressed_source)
    return code


@contextmanager
def _pause_garbage_collector() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _log_first_compilation() -> None:
    logging.getLogger("neurosim").info("compiling for this CPU; later runs use the cache")
