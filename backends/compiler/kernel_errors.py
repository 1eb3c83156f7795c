"""Errors in compiled code, which cannot unwind. They are raised when the kernel returns."""

import ctypes
import logging
import os
import pickle
from typing import Any

from llvmlite import binding

from .structs import allocate_aligned, get_address

# The callbacks are linked by name, so that their callers can be cached.
VIOLATION_SYMBOL = "neurosim_report_violation"
EXCEPTION_SYMBOL = "neurosim_report_exception"
_SCRATCH = allocate_aligned((2**14,), "uint8")  # larger than any single access
_pending_errors: list[Exception] = []


def is_bounds_checking_enabled() -> bool:
    return os.environ.get("NEUROSIM_CHECK_BOUNDS", "") not in ("", "0")


def raise_pending_error() -> None:
    """Raises the first error, in any thread, since the previous call."""
    if _pending_errors:
        error = _pending_errors[0]
        _pending_errors.clear()
        raise error


def create_failing_function(error: Exception) -> Any:
    """Returns a C function that ignores its arguments and reports `error`."""
    return ctypes.CFUNCTYPE(None)(lambda: _record_error(error))


def _record_error(error: Exception) -> None:
    if not _pending_errors:
        _pending_errors.append(error)
        logging.getLogger("neurosim").error(str(error))  # in case the kernel never returns


def _report_violation(name: bytes, index: int, count: int, start: int, end: int) -> int:
    """Returns the scratch memory to which bounds_checking.py redirects the access."""
    subscript = index if count == 1 else f"{index}:{index + count}"
    message = f"{name.decode()}[{subscript}] is outside the valid range {start}:{end}"
    _record_error(IndexError(message))
    _SCRATCH.fill(0)
    return get_address(_SCRATCH)


def _report_exception(address: int, byte_count: int) -> None:
    """Receives the constant that Numba pickled for a `raise` or an `assert` statement."""
    exception_class, arguments, _ = pickle.loads(ctypes.string_at(address, byte_count))
    _record_error((exception_class or RuntimeError)(*arguments or ()))


_VIOLATION_TYPE = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_int64] * 4)
_EXCEPTION_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int32)
_CALLBACKS = {
    VIOLATION_SYMBOL: _VIOLATION_TYPE(_report_violation),
    EXCEPTION_SYMBOL: _EXCEPTION_TYPE(_report_exception),
}
for _name, _callback in _CALLBACKS.items():
    binding.add_symbol(_name, ctypes.cast(_callback, ctypes.c_void_p).value)
