"""A limit on the compute threads of runs that share their process with other work."""

from contextvars import ContextVar

# `get_thread_count` returns this value where it is set, as in `with THREAD_LIMIT.set(1):`.
THREAD_LIMIT: ContextVar[int | None] = ContextVar("THREAD_LIMIT", default=None)
