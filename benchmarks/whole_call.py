"""Whole calls, each in a fresh process, so that peak memory and start-up are their own."""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

import gpuid
from benchmarks import data
from benchmarks.harness import Row, timed
from gpuid.backend import select_backend

_FIRST_CALL = "import gpuid, numpy; gpuid.hidalgo(numpy.load({!r}), K=5, device={!r})"


# Made-up data in the shapes of real data: rows, columns, and the dimensions of two regions.
LIKENESSES = {
    "like a peptide": (49_999, 45, (8, 14)),
    "like an fMRI run": (57_771, 156, (10, 60)),
    "like a long fMRI run": (91_282, 1200, (10, 40)),
}


def likeness(name: str) -> np.ndarray:
    """Two overlapping clouds with a little noise, each row standardised, in float32."""
    n, n_columns, dimensions = LIKENESSES[name]
    rng = np.random.default_rng(0)
    X = 0.05 * rng.standard_normal((n, n_columns), np.float32)
    for part, d in zip(np.array_split(X, [n // 5]), dimensions, strict=True):
        axes = rng.standard_normal((d, n_columns), np.float32) / np.float32(d**0.5)
        part += rng.standard_normal((len(part), d), np.float32) @ axes
    X -= X.mean(axis=1, keepdims=True)
    return X / X.std(axis=1, keepdims=True)


def _load(name: str) -> tuple[np.ndarray, dict]:
    return (likeness(name), {}) if name in LIKENESSES else data.load(name)


def measure_call(path: Path, options: dict, K: int, device: str) -> Row:
    X = select_backend(device).asarray(np.load(path))
    call = partial(gpuid.hidalgo, device=device, progress=False, **options)
    call(X if device == "cuda" else X[:3000], K)  # on a GPU, the kernels follow the shape
    seconds, result = timed(partial(call, X, K))
    row = {
        "N": len(X),
        "D": X.shape[1],
        "K": K,
        "seconds": seconds,
        "host peak (GB)": _peak_bytes() / 1e9,
        "draws": result.settings["n_draws"],
        "converged": "yes" if result.converged else "no",
        "least ESS of d a second": float(np.nanmin(result.ess["d"]) / seconds),
    }
    return row | {'K="auto" (s)': timed(partial(call, X, "auto"))[0]}


def _peak_bytes() -> int:
    status = Path("/proc/self/status")  # on Linux, getrusage would include the parent's peak
    if status.exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def calls(quick: bool, device: str) -> Iterator[Row]:
    """The default call, warm. Peak memory is the whole process's, with the data and Python."""
    likenesses = [(name, 2) for name in LIKENESSES if device == "cuda"]
    for name, K in data.whole_call_cases(quick, device) + likenesses:
        X, options = _load(name)
        with (
            tempfile.TemporaryDirectory() as folder,
            multiprocessing.get_context("spawn").Pool(1) as pool,
        ):
            np.save(path := Path(folder, "X.npy"), X)
            yield {"data": name, **pool.apply(measure_call, (path, options, K, device))}


def startup(quick: bool, device: str) -> Iterator[Row]:
    """Seconds for a whole Python process that makes one call, at first with empty caches."""
    yield {"process": "import gpuid", **_process("import gpuid", os.environ)}
    for name in ["five_gaussians 5,000"] + ["like a peptide"] * (device == "cuda"):
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := str(Path(folder, "X.npy")), _load(name)[0])
            caches = dict.fromkeys(("NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"), folder)
            for process in ("first call ever", "a later process"):
                row = _process(_FIRST_CALL.format(path, device), {**os.environ, **caches})
                kernels = len(list(Path(folder).glob("*.cubin"))) or None
                yield {"process": process, "data": name, **row, "GPU kernels": kernels}


def _process(code: str, environment: Mapping[str, str]) -> Row:
    command = [sys.executable, "-c", code]
    seconds, said = timed(
        partial(subprocess.check_output, command, env=environment, stderr=subprocess.STDOUT)
    )
    return {"seconds": seconds, "says it compiles": "yes" if b"compiling" in said else "no"}
