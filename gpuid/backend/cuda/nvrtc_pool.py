"""Let each thread's compiling happen in a process of its own.

NVRTC releases the GIL, but has a lock on each of its stages: in one process it keeps at most two
threads busy. CuPy offers no public way to hand a compilation out, so for a while this replaces one
private method. Whatever a worker fails to do is left to that method, and so are its errors.
"""

import os
import pickle
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Protocol

from gpuid.backend.interpreter import own_python

_WORKER = Path(__file__).with_name("nvrtc_worker.py")
_PATIENCE = 60  # seconds for one kernel
_replacing = threading.Lock()


class _Program(Protocol):
    src: str
    name: str
    method: str
    name_expressions: tuple[str, ...] | None


class _Worker:
    def __init__(self, python: str) -> None:
        library = import_module("cuda.pathfinder").load_nvidia_dynamic_lib("nvrtc")  # CuPy's own
        command = [python, "-I", "-S", str(_WORKER), library.abs_path]
        # NVRTC 13.0 does not look beside itself for its library of builtins.
        folders = str(Path(library.abs_path).parent), os.environ.get("LD_LIBRARY_PATH")
        environment = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
        )

    def compile(self, source: str, name: str, options: tuple[str, ...]) -> bytes | None:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        alarm = threading.Timer(_PATIENCE, self._process.kill)  # which ends a write or a read
        alarm.start()
        try:
            pickle.dump((source, name, options), requests)
            requests.flush()
            return pickle.load(answers)
        finally:
            alarm.cancel()

    def end(self) -> None:
        with suppress(OSError), self._process:  # which closes the pipes, and waits
            self._process.kill()


@contextmanager
def compiling_apart(cupy: ModuleType, thread_prefix: str) -> Iterator[None]:
    """Give each thread whose name has this prefix a process, when it first has to compile."""
    programs = getattr(getattr(cupy.cuda, "compiler", None), "_NVRTCProgram", None)
    python = own_python()
    if python is None or programs is None or not hasattr(programs, "compile"):
        yield
        return
    workers: dict[str, _Worker] = {}

    def compile(
        program: _Program, options: tuple[str, ...] = (), *log: object, **more: object
    ) -> object:
        thread = threading.current_thread().name
        with suppress(Exception):  # a worker that cannot start or has died, or another CuPy
            is_plain = program.method == "cubin" and not (
                program.name_expressions or any(log) or more
            )
            if is_plain and thread.startswith(thread_prefix):
                if thread not in workers:
                    workers[thread] = _Worker(python)
                if binary := workers[thread].compile(program.src, program.name, options):
                    return binary, None
        return in_place(program, options, *log, **more)

    with _replacing:
        in_place, programs.compile = programs.compile, compile
        try:
            yield
        finally:
            programs.compile = in_place
            for worker in workers.values():
                worker.end()
