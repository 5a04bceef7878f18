"""Put off Ctrl-C until the sampler's state is whole, so that the draws so far can be kept."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_state = threading.local()


def interrupted() -> bool:
    """Whether Ctrl-C was pressed inside this thread's ``deferring``."""
    return getattr(_state, "pressed", False)


@contextmanager
def deferring() -> Iterator[None]:
    """Note a first Ctrl-C for ``interrupted``. A second one raises as usual."""
    usual = signal.default_int_handler
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not usual:
        yield
        return

    def note(*signal_and_frame: Any) -> None:
        _state.pressed = True
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        _state.pressed = False
