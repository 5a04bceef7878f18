"""Loops over the original rows, in float64."""

import numpy as np

from gpuid.backend import Array
from gpuid.backend.cpu import simd
from gpuid.backend.cpu.jit import inner, loop, outlined
from gpuid.backend.search_arrays import Positions
from gpuid.backend.threads import run_ranges, thread_count

_SMALL, _LARGE, _RESCALE = 2.0**-900, 2.0**900, 2.0**600
_INSERTED = 64  # neighbours, past which NumPy's sorts are quicker than insertion
_SORTED = 2**17  # values at a time


def rank(
    queries: np.ndarray,
    rows: np.ndarray,
    data: np.ndarray,
    candidates: np.ndarray,
    periods: np.ndarray | None,
    window: Positions,
    out: tuple[Array, Array],
) -> None:
    queries, data, periods = frozen(queries), frozen(data), or_empty(periods)
    excluded, k = (window.queries, window.data, window.width), out[0].shape[1]

    def work(start: int, stop: int) -> None:
        own = candidates if len(candidates) == 1 else candidates[start:stop]
        given = queries, rows[start:stop], data, own, periods, *excluded
        if k <= _INSERTED:
            _rank(*given, *out)
            return
        distances = np.full((stop - start, max(k, own.shape[1])), np.inf)
        names = np.full(distances.shape, -1)
        _measure(*given, names, distances)
        places = _nearest_places(names, distances, k)
        out[0][rows[start:stop]], out[1][rows[start:stop]] = (
            names.take(places),
            distances.take(places),
        )

    least = 2**17 // (candidates.shape[1] * (data.shape[1] + 24))
    share = -(-len(rows) // thread_count()) if k <= _INSERTED else _SORTED // candidates.shape[1]
    run_ranges(work, len(rows), max(1, least, share))


def rank_all(
    queries: np.ndarray,
    rows: np.ndarray,
    data: np.ndarray,
    among: np.ndarray | None,
    periods: np.ndarray | None,
    window: Positions,
    out: tuple[Array, Array],
    ranked: bool,
) -> None:
    candidates = np.arange(len(data), dtype=np.int32) if among is None else among.astype(np.int32)
    rank(queries, rows, data, candidates[None], periods, window, out)


def judge(
    rows: Array, floors: Array, distances: Array, reach: Array | None, blurred: float
) -> tuple[np.ndarray, int]:
    last = distances[:, -1][rows]
    needed = last if reach is None else np.minimum(last, reach[rows])
    n_blurred = int(np.count_nonzero(floors < blurred * needed))
    return rows[(floors <= needed) & (floors < np.inf)], n_blurred


def float64_slowdown() -> int:
    return 1


def take(array: Array, rows: Array) -> Array:
    return array.take(rows, axis=0)


def _nearest_places(names: np.ndarray, distances: np.ndarray, k: int) -> np.ndarray:
    """The flat places of each row's k least distances, in order, ties by name."""
    n, width = distances.shape
    starts = np.arange(n)[:, None] * width
    if width > 4 * k:
        places, unsettled = np.empty((n, k), np.int64), np.arange(n)
    else:  # the quick sort is not stable
        places = np.argsort(distances, axis=1)[:, : k + 1]
        ordered = distances.take(places + starts)
        tied = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] < np.inf)
        places, unsettled = places[:, :k], np.flatnonzero(tied.any(axis=1))
    for row in unsettled:
        near = np.flatnonzero(distances[row] <= np.partition(distances[row], k - 1)[k - 1])
        places[row] = near[np.lexsort((names[row, near], distances[row, near]))[:k]]
    return places + starts


def hash_rows(X: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(X), np.uint64)
    grain = max(1, _SORTED // X.shape[1])
    run_ranges(lambda a, b: _hash_rows(widened(X[a:b]), hashes[a:b]), len(X), grain)
    return hashes


def frozen(array: np.ndarray) -> np.ndarray:
    """Numba would compile a loop again for a read-only array, so all are passed as such."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def widened(piece: np.ndarray) -> np.ndarray:
    """And again for each type and layout, which a piece that fits the cache is quick to shed."""
    return frozen(np.ascontiguousarray(piece, np.float64))


def or_empty(periods: np.ndarray | None) -> np.ndarray:
    """And again for None."""
    return np.empty(0) if periods is None else periods


@inner
def is_left_out(first: Array, i: int, second: Array, j: int, width: int) -> bool:
    """Whether two positions lie within a window on every axis."""
    if width < 0:
        return False
    for axis in range(first.shape[1]):
        gap = first[i, axis] - second[j, axis]
        if gap > width or -gap > width:
            return False
    return True


@outlined
def _square_sum(queries: Array, i: int, data: Array, j: int, periods: Array, scale: float) -> float:
    """Eight interleaved sums of unfused squares, in the same order as on a GPU."""
    n_columns = data.shape[1]
    whole = n_columns - n_columns % 8
    sums = simd.splat(0.0, 8)
    for column in range(0, whole, 8):
        steps = simd.convert(simd.load(queries, i * n_columns + column, 8), np.float64)
        steps -= simd.convert(simd.load(data, j * n_columns + column, 8), np.float64)
        if len(periods):
            cycles = simd.load(periods, column, 8)
            steps -= simd.rint(steps / cycles) * simd.where(cycles < np.inf, cycles, 0.0)
        steps *= scale
        sums += steps * steps
    total = 0.0
    if whole:
        for part in range(4):
            total += simd.lane(sums, part) + simd.lane(sums, part + 4)
    for column in range(whole, n_columns):
        step = np.float64(queries[i, column]) - np.float64(data[j, column])
        if len(periods) and periods[column] < np.inf:
            step -= np.rint(step / periods[column]) * periods[column]
        step *= scale
        total += step * step
    return total


@inner
def _distance(queries: Array, i: int, data: Array, j: int, periods: Array) -> float:
    total = _square_sum(queries, i, data, j, periods, 1.0)
    if _SMALL < total < _LARGE:
        return np.sqrt(total)
    scale = _RESCALE if total < 1 else 1 / _RESCALE
    return np.sqrt(_square_sum(queries, i, data, j, periods, scale)) / scale


@loop
def _rank(
    queries: Array,
    rows: Array,
    data: Array,
    candidates: Array,
    periods: Array,
    query_positions: Array,
    data_positions: Array,
    width: int,
    indices: Array,
    distances: Array,
) -> None:
    k = indices.shape[1]
    for item in range(len(rows)):
        i, own, count = rows[item], item if len(candidates) > 1 else 0, 0
        if item + 2 < len(rows):  # results are scattered all over memory
            for slot in range(0, k + 7, 8):
                simd.prefetch(indices, rows[item + 2] * k + slot)
                simd.prefetch(distances, rows[item + 2] * k + slot)
        for place in range(candidates.shape[1]):
            if item + 1 < len(candidates):
                simd.prefetch(data, np.int64(candidates[item + 1, place]) * data.shape[1])
            j = np.int64(candidates[own, place])
            if j < 0 or is_left_out(query_positions, i, data_positions, j, width):
                continue
            distance, slot = _distance(queries, i, data, j, periods), count
            while slot > 0 and (
                distances[i, slot - 1] > distance
                or (distances[i, slot - 1] == distance and indices[i, slot - 1] > j)
            ):
                if slot < k:
                    distances[i, slot] = distances[i, slot - 1]
                    indices[i, slot] = indices[i, slot - 1]
                slot -= 1
            if slot < k:
                distances[i, slot], indices[i, slot] = distance, j
            count += count < k
        for slot in range(count, k):
            distances[i, slot], indices[i, slot] = np.inf, -1


@loop
def _measure(
    queries: Array,
    rows: Array,
    data: Array,
    candidates: Array,
    periods: Array,
    query_positions: Array,
    data_positions: Array,
    width: int,
    names: Array,
    distances: Array,
) -> None:
    """Write each candidate that the window allows, and its distance."""
    n_candidates = candidates.shape[1]
    for item in range(len(rows)):
        i, own = rows[item], item if len(candidates) > 1 else 0
        for place in range(n_candidates):
            if place + 8 < n_candidates:
                simd.prefetch(data, np.int64(candidates[own, place + 8]) * data.shape[1])
            j = np.int64(candidates[own, place])
            if j >= 0 and not is_left_out(query_positions, i, data_positions, j, width):
                names[item, place] = j
                distances[item, place] = _distance(queries, i, data, j, periods)


@loop
def _hash_rows(X: Array, hashes: Array) -> None:
    for i in range(X.shape[0]):
        state = np.uint64(0)
        for column in range(X.shape[1]):
            value = np.float64(X[i, column] + 0.0)  # -0.0 becomes 0.0
            state ^= np.float64(value).view(np.uint64)
            state = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        hashes[i] = state
