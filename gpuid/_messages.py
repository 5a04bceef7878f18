"""What gpuid tells its user while it works: warnings, notes and progress bars."""

import ctypes
import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

WARNING = "Warning: "  # begins a warning among a result's notes
_QUIET_SECONDS = 2.0
_redirecting = threading.RLock()  # or two threads could leave standard output lost
_records: ContextVar[tuple[list[str], ...]] = ContextVar("records", default=())


class GpuidWarning(UserWarning):
    """The base of all of gpuid's warnings. Each points at the line that called gpuid.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", gpuid.GpuidWarning)  # stop at any warning
    ...     result = gpuid.twonn(gpuid.datasets.manifold("sphere"))
    """


class AdjacentRowsWarning(GpuidWarning):
    """The rows look like the frames of a closely sampled trajectory."""


class ConvergenceWarning(GpuidWarning):
    """The chains do not agree, so the regions may change from run to run."""


def warn(message: str, category: type[GpuidWarning] = GpuidWarning) -> None:
    """Raise a warning at the line that called into gpuid."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("gpuid", "contextlib"):
        frame, level = frame.f_back, level + 1
    _record(WARNING + message)
    warnings.warn(message, category, stacklevel=level)


def note(message: str) -> None:
    """Log a decision that a reader of the result should know of."""
    _record(message)
    logging.getLogger("gpuid").info(message)


def _record(message: str) -> None:
    for record in _records.get():
        if message not in record:
            record.append(message)


@contextmanager
def recording() -> Iterator[list[str]]:
    """Collect this thread's warnings and notes, which are still shown as usual."""
    record: list[str] = []
    token = _records.set((*_records.get(), record))
    try:
        yield record
    finally:
        _records.reset(token)


@contextmanager
def without_native_output() -> Iterator[None]:
    """Drop what C libraries print to standard output, as MDTraj's DCD reader does."""
    if sys.__stdout__ is None:  # the process has no standard output
        yield
        return
    flush_c = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush
    with _redirecting:
        sys.stdout.flush()
        flush_c(None)
        saved, null = os.dup(1), os.open(os.devnull, os.O_WRONLY)
        os.dup2(null, 1)
        try:
            yield
        finally:
            flush_c(None)
            os.dup2(saved, 1)
            os.close(saved)
            os.close(null)


@contextmanager
def progress_bar(
    label: str, total: int | None, unit: str, progress: bool | None
) -> Iterator[Callable[[int], object]]:
    """Gives a function that counts steps. None shows long work, in a terminal or a notebook."""
    watched = (sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
    if not (watched if progress is None else progress):
        yield lambda steps: None
        return
    from tqdm.auto import tqdm  # slow to import

    delay = _QUIET_SECONDS if progress is None else 0
    with tqdm(desc=label, total=total, unit=unit, leave=False, delay=delay) as bar:
        yield bar.update
