"""Keep standard output for results."""

import ctypes
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def messages(quiet: bool) -> Iterator[None]:
    """Show notices and warnings on standard error, one line each."""
    log, handler = logging.getLogger("gpuid"), logging.StreamHandler(sys.stderr)
    level = log.level

    def show(message: Any, *details: Any) -> None:
        log.warning("gpuid: warning: %s", " ".join(str(message).split()))

    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show  # type: ignore[assignment]
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def without_native_output() -> Iterator[None]:
    """Drop what C libraries print. MDTraj's DCD reader would otherwise break ``--json``."""
    sys.stdout.flush()
    saved, null = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    try:
        yield
    finally:
        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)
        os.close(null)
