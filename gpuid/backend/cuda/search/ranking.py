"""Loops over the original rows, in float64."""

from itertools import count
from math import gcd, prod

import numpy as np
from numpy.typing import DTypeLike

from gpuid.backend import Array
from gpuid.backend.cuda import blocks_for, cupy, launch
from gpuid.backend.kernel_sources import c_type
from gpuid.backend.search_arrays import Positions

_FILE, _PROOF = "search_exact.cu", "search_proof.cu"
REALS = ("float", "double")
KINDS = [{"REAL": real, "PERIODIC": flag} for real in REALS for flag in (0, 1)]
VARIANTS = [*((_FILE, kind) for kind in KINDS), (_PROOF, {})]

_RANK_WARPS = 4
ONE_WARP = 2**12  # rows, and k times 64, up to which one warp may rank them all for a query
_CHUNK, _GROUP = 128, 16  # rows and queries that a block of the sieve takes at once
_SIEVE_BLOCKS = 2048  # that fill a large GPU
_KEPT = 2**24  # entries that the sieve holds at a time


def rank(
    queries: Array,
    rows: Array,
    data: Array,
    candidates: Array,
    periods: Array | None,
    window: Positions,
    out: tuple[Array, Array],
) -> None:
    launch(
        *(_FILE, "rank_candidates", blocks_for(len(rows), _RANK_WARPS)),
        *(queries, rows, len(rows), data, data.shape[1], or_unused(periods, np.float64)),
        *(candidates, candidates.shape[1], candidates.shape[1] if len(candidates) > 1 else 0),
        *(window.queries, window.data, window.data.shape[1], window.width),
        *(out[0].shape[1], *out),
        block=32 * _RANK_WARPS,
        REAL=c_type(data.dtype),
        PERIODIC=int(periods is not None),
    )


def rank_all(
    queries: Array,
    rows: np.ndarray,
    data: Array,
    among: Array | None,
    periods: Array | None,
    window: Positions,
    out: tuple[Array, Array],
    ranked: bool,
) -> None:
    """Sieve all rows by each query's k-th entry, and sort those that pass.

    A query for which too many pass gets a closer k-th entry from those kept, and is sieved again.
    Such a pass ends early, so all of them together cost about two.
    """
    n_rows, k = len(data if among is None else among), out[0].shape[1]
    if among is None and max(n_rows, 64 * k) <= ONE_WARP:
        everything = cupy.asarray(np.arange(n_rows, dtype=np.int32)[None])
        rank(queries, cupy.asarray(rows), data, everything, periods, window, out)
        return
    capacity = 1 << (min(n_rows, max(4 * k, 256 if ranked else 1024)) - 1).bit_length()
    n_chunks, step = -(-n_rows // _CHUNK), max(1, _KEPT // capacity)
    stride = next(s for s in count(int(0.618 * n_chunks)) if gcd(s, n_chunks) == 1)
    for first in range(0, len(rows), step):
        left, bounded = rows[first : first + step], ranked
        while n := len(left):
            own, counts, n_groups = cupy.asarray(left), cupy.zeros(n, np.int32), -(-n // _GROUP)
            kept = cupy.empty(n * capacity, np.int32), cupy.empty(n * capacity)
            # With no bound, a few chunks fill the room.
            n_blocks = -(-_SIEVE_BLOCKS // n_groups) if bounded else capacity // _CHUNK + 1
            launch(
                *(_FILE, "sieve_rows", n_groups * min(n_chunks, n_blocks)),
                *(queries, own, n, data, n_rows, data.shape[1], or_unused(periods, np.float64)),
                *(among is not None, or_unused(among, np.int64), stride),
                *(window.queries, window.data, window.data.shape[1], window.width),
                *(k, bounded, *out, capacity, counts, *kept),
                block=_CHUNK,
                REAL=c_type(data.dtype),
                PERIODIC=int(periods is not None),
            )
            launch(_PROOF, "sort_kept", n, own, capacity, counts, *kept, k, *out)
            left, bounded = left[counts.get() > capacity], True


def judge(
    rows: Array, floors: Array, distances: Array, reach: Array | None, blurred: float
) -> tuple[np.ndarray, int]:
    out = cupy.zeros(2, np.int32), cupy.empty((len(rows), 2), np.int32)
    launch(
        *(_PROOF, "judge_rows", blocks_for(len(rows)), rows, len(rows), floors, distances),
        *(distances.shape[1], reach is not None, or_unused(reach, np.float64), blurred, *out),
    )
    n_doubtful, n_blurred = out[0].get().tolist()
    found = out[1][:n_doubtful].get() if n_doubtful else np.zeros((0, 2), np.int32)
    return found[np.argsort(found[:, 0]), 1].astype(np.int64), n_blurred


def float64_slowdown() -> int:
    """1 on an H100 or an A100, whose float64 is half as fast as float32, and 32 on an RTX 4090."""
    return max(1, cupy.cuda.Device().attributes.get("SingleToDoublePrecisionPerfRatio", 2) // 2)


def take(array: Array, rows: Array) -> Array:
    out = cupy.empty((len(rows), *array.shape[1:]), array.dtype)
    n_words = prod(array.shape[1:]) * array.itemsize // 4
    source, target = (part.reshape(-1).view(np.uint32) for part in (array, out))
    launch(_PROOF, "take_words", blocks_for(target.size), source, rows, len(rows), n_words, target)
    return out


def hash_rows(X: Array) -> Array:
    hashes = cupy.empty(len(X), np.uint64)
    grid = blocks_for(len(X))
    launch(_FILE, "hash_rows", grid, X, *X.shape, hashes, REAL=c_type(X.dtype), PERIODIC=0)
    return hashes


def or_unused(array: Array | None, dtype: DTypeLike) -> Array:
    return cupy.empty(1, dtype) if array is None else array
