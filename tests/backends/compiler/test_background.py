"""A stub reaches code that was compiled in the background, or reports why there is none."""

import ctypes
import sys

import pytest

from neurosim.backends.compiler.background import BackgroundJobs
from neurosim.backends.compiler.compiling import wait_for_compilation
from neurosim.backends.compiler.kernel_errors import raise_pending_error

# More integers than any platform passes in registers.
FUNCTION_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_double, *[ctypes.c_int64] * 10)


def test_every_stub_forwards_its_arguments_to_its_own_function():
    wait_for_compilation()  # of earlier tests, which shortens the switch interval
    jobs, calls, switch_seconds = BackgroundJobs(), [], sys.getswitchinterval()
    functions = [FUNCTION_TYPE(lambda *values, i=i: calls.append((i, *values))) for i in range(100)]
    addresses = [ctypes.cast(function, ctypes.c_void_p).value for function in functions]
    stubs = [jobs.start_job(lambda address=address: address) for address in addresses]
    jobs.wait_for_jobs()
    for stub in stubs:
        FUNCTION_TYPE(stub)(0.5, *range(10))
    assert calls == [(index, 0.5, *range(10)) for index in range(100)]
    assert sys.getswitchinterval() == pytest.approx(switch_seconds, rel=1e-3)


def test_compilation_error_is_raised_after_each_call():
    jobs = BackgroundJobs()
    stub = jobs.start_job(lambda: int("invalid IR"))
    jobs.wait_for_jobs()
    for _ in range(2):
        FUNCTION_TYPE(stub)(0.5, *range(10))
        with pytest.raises(ValueError, match="invalid IR"):
            raise_pending_error()
