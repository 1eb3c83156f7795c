"""Runs LLVM, which releases the GIL, in the background while Numba translates the next kernel.

A kernel gets an address at once: that of a stub, which jumps to the code when that is ready.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from threading import Lock, Thread

from .kernel_errors import create_failing_function
from .machine_code import ENTRY_NAME, LoadedCode, compile_module, parse_module

_STUBS_PER_BLOCK = 48
_THREAD_SWITCH_SECONDS = 1e-4  # a job waits this long for the GIL after each call of LLVM


class BackgroundJobs:
    """`start_job` must not be called by two threads at once."""

    def __init__(self) -> None:
        self._threads: set[Thread] = set()
        self._stubs, self._references = self._iter_stubs(), list[object]()
        self._lock, self._running_count, self._default_switch_seconds = Lock(), 0, 0.0
        if hasattr(os, "register_at_fork"):  # a child process would not have the threads
            os.register_at_fork(before=self.wait_for_jobs)

    def start_job(self, compile_code: Callable[[], int]) -> int:
        """Returns the address of a stub for the function whose address `compile_code` returns.

        It may be called after `wait_for_jobs`. If `compile_code` raises, so does each such call.
        """
        stub_address, jump_target = next(self._stubs)
        earlier_threads = tuple(self._threads)

        def run_job() -> None:
            try:
                for earlier_thread in earlier_threads:  # which would compete for LLVM's lock
                    earlier_thread.join()
                jump_target.value = compile_code()
            except Exception as error:
                self._references.append(function := create_failing_function(error))
                jump_target.value = ctypes.cast(function, ctypes.c_void_p).value
            finally:
                self._change_running_count(-1)

        self._change_running_count(1)
        thread = Thread(target=run_job)
        thread.start()
        self._threads.add(thread)
        return stub_address

    def wait_for_jobs(self) -> None:
        for thread in tuple(self._threads):
            thread.join()
            self._threads.discard(thread)

    def _change_running_count(self, change: int) -> None:
        with self._lock:
            if not self._running_count:
                self._default_switch_seconds = sys.getswitchinterval()
            self._running_count += change
            is_idle = not self._running_count
            sys.setswitchinterval(
                self._default_switch_seconds if is_idle else _THREAD_SWITCH_SECONDS
            )

    def _iter_stubs(self) -> Iterator[tuple[int, ctypes.c_void_p]]:
        """Yields the address of each stub, and the pointer through which it jumps."""
        code = compile_module(parse_module(_format_stubs()))
        while True:
            targets = (ctypes.c_void_p * _STUBS_PER_BLOCK)()
            block = LoadedCode(code, {"targets": ctypes.addressof(targets)})
            self._references += [targets, block]
            for offset in range(0, ctypes.sizeof(targets), ctypes.sizeof(ctypes.c_void_p)):
                stub = ctypes.c_uint64.from_address(block.address + offset)
                yield stub.value, ctypes.c_void_p.from_buffer(targets, offset)


def _format_stubs() -> str:
    """Returns a module that exports a table of stubs. They forward any arguments."""
    stubs = [
        f"""define internal void @stub{index}(...) "thunk" nounwind {{
          %target = load ptr, ptr getelementptr (ptr, ptr @targets, i64 {index})
          musttail call void (...) %target(...)
          ret void
        }}"""
        for index in range(_STUBS_PER_BLOCK)
    ]
    table = ", ".join(f"ptr @stub{index}" for index in range(_STUBS_PER_BLOCK))
    return f"""
        @targets = external global [0 x ptr]
        @{ENTRY_NAME} = constant [{_STUBS_PER_BLOCK} x ptr] [{table}]
        {" ".join(stubs)}
    """
