"""Whole calls, each in a fresh process, so that peak memory and start-up are their own."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import gpuid
from benchmarks import data
from benchmarks.harness import Row, timed
from gpuid.backend import select_backend

_FIRST_CALL = "import gpuid, numpy; gpuid.hidalgo(numpy.load({!r}), K=5, device={!r})"


def measure_call(path: Path, options: dict, K: int, device: str) -> Row:
    X = select_backend(device).asarray(np.load(path))
    call = partial(gpuid.hidalgo, device=device, progress=False, **options)
    call(X[:3000], K)
    seconds, result = timed(partial(call, X, K))
    row = {
        "N": len(X),
        "D": X.shape[1],
        "K": K,
        "seconds": seconds,
        "host peak (GB)": _peak_bytes() / 1e9,
        "draws": result.settings["n_draws"],
        "converged": "yes" if result.converged else "no",
        "least ESS of d a second": float(result.ess["d"].min() / seconds),
    }
    return row | {'K="auto" (s)': timed(partial(call, X, "auto"))[0]}


def _peak_bytes() -> int:
    status = Path("/proc/self/status")  # on Linux, getrusage would include the parent's peak
    if status.exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def calls(quick: bool, device: str) -> Iterator[Row]:
    """The default call, warm. Peak memory is the whole process's, with the data and Python."""
    for name, K in data.whole_call_cases(quick, device):
        X, options = data.load(name)
        with (
            tempfile.TemporaryDirectory() as folder,
            multiprocessing.get_context("spawn").Pool(1) as pool,
        ):
            np.save(path := Path(folder, "X.npy"), X)
            yield {"data": name, **pool.apply(measure_call, (path, options, K, device))}


def startup(quick: bool, device: str) -> Iterator[Row]:
    """Seconds for a whole Python process; the call is on five_gaussians with 5,000 points."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := str(Path(folder, "X.npy")), data.load("five_gaussians 5,000")[0])
        caches = {**os.environ, "NUMBA_CACHE_DIR": folder, "CUPY_CACHE_DIR": folder}
        call = _FIRST_CALL.format(path, device)
        programs = {
            "import gpuid": "import gpuid",
            "first call ever": call,
            "a later process": call,
        }
        for name, code in programs.items():
            command = [sys.executable, "-c", code]
            seconds, said = timed(
                partial(subprocess.check_output, command, env=caches, stderr=subprocess.STDOUT)
            )
            yield {
                "process": name,
                "seconds": seconds,
                "says it compiles": "yes" if b"compiling" in said else "no",
            }
