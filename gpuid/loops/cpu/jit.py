"""The one way in which gpuid compiles CPU loops."""

import logging
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event

_HELPER: dict[str, Any] = {
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,  # no allocation, and so no reference counting in hot code
}


def loop(function: Callable[..., Any]) -> Any:
    """Compile a loop that Python calls: cached on disk, and free of the GIL."""
    return njit(function, cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)


def inner(function: Callable[..., Any]) -> Any:
    """Compile a helper that only other loops call, and inline it into them."""
    return njit(function, forceinline=True, **_HELPER)


def outlined(function: Callable[..., Any]) -> Any:
    """Compile a helper that is too large, or called in too many places, to inline."""
    return njit(function, **_HELPER)


class _CompileNotice(event.Listener):
    """Says once why the first call is slow. Numba sends no event for a cached loop."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("gpuid."):
            self.said = True
            logging.getLogger("gpuid").warning(
                "gpuid is compiling its CPU loops, once per install."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
