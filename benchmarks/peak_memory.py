"""Whether a whole call fits in a given number of bytes for each point."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import gpuid
from benchmarks.harness import Row
from gpuid.backend import CUDA, memory, select_backend

BYTES_A_POINT = 500
_RESERVE = 2**27  # bytes that a search wants free, whatever its size
_DIMENSIONS = (2, 4, 6, 9)


def four_clouds(n: int, gap: float) -> np.ndarray:
    """32 columns of float32. With no gap, every point may change its label, which costs most."""
    rng, X = np.random.default_rng(0), np.zeros((n, 32), np.float32)
    for number, (part, d) in enumerate(zip(np.array_split(X, 4), _DIMENSIONS, strict=True)):
        part[:, :d], part[:, -1] = rng.standard_normal((len(part), d)), gap * number
    return rng.permutation(X)


def peak_on_host(work: Callable[[], Any], limit: int) -> int:
    """NumPy's most bytes at one time, where gpuid is told that it has ``limit`` of them."""
    with mock.patch.object(
        memory, "free_bytes", lambda backend: limit - tracemalloc.get_traced_memory()[0]
    ):
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak


def peak_on_gpu(work: Callable[[], Any], limit: int) -> int:
    """The most bytes that CuPy's pool lends at one time, beside those it has lent already."""
    pool = CUDA.xp.get_default_memory_pool()
    used = [pool.used_bytes()]

    class Watch(CUDA.xp.cuda.MemoryHook):
        def malloc_postprocess(self, **details: Any) -> None:
            used.append(pool.used_bytes())

    pool.set_limit(used[0] + limit)
    with Watch():
        work()
    pool.set_limit(0)
    return max(used) - used[0]


def peak_memory(quick: bool, device: str) -> Iterator[Row]:
    """The peak of `hidalgo` with K = 4, beside the data, where only 500 bytes a point are free."""
    n, peak = (10**6, peak_on_host) if device == "cpu" else (3 * 10**7, peak_on_gpu)
    for name, gap in [("apart", 1), ("through each other", 0)][: 1 if quick else 2]:
        X = select_backend(device).asarray(four_clouds(n, gap))
        call = partial(gpuid.hidalgo, K=4, device=device, progress=False)
        call(X[: 10**5])  # compiling takes memory too
        n_bytes = peak(partial(call, X), BYTES_A_POINT * n + _RESERVE)
        yield {"clouds": name, "N": n, "bytes a point": round(n_bytes / n)}
