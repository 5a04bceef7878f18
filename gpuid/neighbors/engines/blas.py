"""Keep BLAS off its own threads while it does small jobs.

They gain nothing there, spin on the cores that the search needs next, and on a busy machine make
a small eigenproblem a hundred times slower.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

_limiting = Lock()  # the limit is one for the process, so only one caller may set and restore it


@contextmanager
def single_threaded_blas(wanted: bool = True) -> Iterator[None]:
    if not wanted or _controller() is None or not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1):
            yield
    finally:
        _limiting.release()


@cache
def _controller() -> Any:
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # in a bare checkout; only speed depends on it
        return None
    return ThreadpoolController().select(user_api="blas")
