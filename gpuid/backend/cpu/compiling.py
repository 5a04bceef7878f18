"""While a loop compiles: tell the user if it takes long, and collect no garbage."""

import gc
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Timer

from numba.core import event

_QUIET_SECONDS = 1.0
_KEPT = (
    "gpuid is compiling the CPU loops that this kind of input needs, which takes a few seconds. "
    "They are kept for later runs."
)
_NOT_KEPT = (
    "gpuid is compiling its CPU loops, and has nowhere to keep them: "
    "set NUMBA_CACHE_DIR to a folder that you can write to."
)


class _Clock:
    """Gives one notice in a process, when its waits for the compiler add up to a second."""

    spent, said = 0.0, False

    def say(self, notice: str) -> None:
        if not self.said:
            self.said = True
            logging.getLogger("gpuid").warning(notice)

    @contextmanager
    def running(self) -> Iterator[None]:
        began, alarm = time.monotonic(), Timer(_QUIET_SECONDS - self.spent, self.say, [_KEPT])
        alarm.start()
        try:
            yield
        finally:
            alarm.cancel()
            self.spent += time.monotonic() - began


class _Listener(event.Listener):
    """Numba sends no event for a cached loop, and compiles only one thing at a time."""

    def __init__(self) -> None:
        self._loop, self._undo = None, ExitStack()

    def on_start(self, started: event.Event) -> None:
        loop = started.data["dispatcher"]
        if self._loop is None and str(loop.py_func.__module__).startswith("gpuid."):
            self._loop = loop
            if loop.stats.cache_path is None:
                clock.say(_NOT_KEPT)
            self._undo.enter_context(clock.running())
            if gc.isenabled():  # collecting takes a fifteenth of the time, and frees little
                gc.disable()
                self._undo.callback(gc.enable)

    def on_end(self, ended: event.Event) -> None:
        if ended.data["dispatcher"] is self._loop:
            self._loop = None
            self._undo.close()


clock = _Clock()
event.register("numba:compile", _Listener())
