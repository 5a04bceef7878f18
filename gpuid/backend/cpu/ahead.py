"""Compile the segmentation's loops in other processes, while this one compiles the search's.

Numba compiles on one thread in a process. The workers leave their results in its cache on disk, and
whatever they fail to do is compiled in its turn.
"""

import atexit
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent import futures
from contextlib import suppress
from importlib import import_module
from threading import Thread
from typing import Any

from numba import config, types

from gpuid.backend.cpu.usual_loops import USUAL
from gpuid.backend.interpreter import own_python
from gpuid.backend.threads import thread_count

_MOST_WORKERS = 2  # one loop takes longer than all the others together
_PATIENCE = 60  # seconds
_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as ahead; ahead.serve()"

_expected = False
_jobs: dict[int, dict[str, futures.Future[None]]] = {}  # by process: a fork inherits no threads


def expect() -> None:
    """Say that a segmentation will follow. Workers start only if a loop is not in the cache."""
    global _expected
    _expected = True


def wait_for(loop: str) -> bool:
    """For a loop that the cache lacks: wait if a worker has taken it, and say whether one had.

    So no two processes write the same loop's index, which Numba does not lock.
    """
    if _expected and os.getpid() not in _jobs:
        _start(loop)
    job = _jobs.get(os.getpid(), {}).get(loop)
    if job is None or job.cancel():
        return False
    futures.wait([job], _PATIENCE)
    return True


def _start(taken: str) -> None:
    jobs = _jobs[os.getpid()] = {loop: futures.Future() for loop in USUAL if loop != taken}
    waiting, python = iter(jobs.items()), own_python()
    environment = {**os.environ, "NUMBA_CACHE_DIR": config.CACHE_DIR}  # type: ignore[attr-defined]
    for _ in range(min(thread_count() - 1, _MOST_WORKERS) if python else 0):
        with suppress(OSError):
            worker = subprocess.Popen(
                [str(python), "-c", _SERVE, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=environment,
            )
            atexit.register(_end, worker, os.getpid())
            Thread(target=_feed, args=(worker, waiting), daemon=True).start()


def _feed(
    worker: subprocess.Popen[bytes], waiting: Iterator[tuple[str, futures.Future[None]]]
) -> None:
    assert worker.stdin and worker.stdout
    with suppress(OSError), worker:
        for loop, job in waiting:
            if job.set_running_or_notify_cancel():
                try:
                    worker.stdin.write(f"{loop}\n".encode())
                    worker.stdin.flush()
                    if not any(line.strip() == loop.encode() for line in worker.stdout):
                        break
                finally:
                    job.set_result(None)
        worker.kill()  # which also ends one whose pipe a fork holds open


def _end(worker: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() == parent:
        worker.kill()


def serve() -> None:
    """A worker's life: compile each loop that is named, and name it back."""
    for loop in map(str.strip, sys.stdin):
        for signature in USUAL[loop]:
            named(loop).compile(tuple(map(_numba_type, signature)))
        print(loop, flush=True)


def named(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def _numba_type(written: Any) -> Any:
    """From "int64", "int32[2C]", "uint8[1C] read-only", or a named tuple's class and fields."""
    if not isinstance(written, str):
        fields = [_numba_type(field) for field in written[1:]]
        return types.BaseTuple.from_types(fields, named(written[0]))
    name, is_array, rest = written.partition("[")
    layout: Any = rest[1:2]
    scalar = getattr(types, name)
    return types.Array(scalar, int(rest[0]), layout, len(rest) > 3) if is_array else scalar
