"""Rows that are frames of a trajectory, and so lie close to those just before and after them.

That misleads in two ways. A frame's neighbours are its own predecessors, which a window cures.
Or they are consecutive frames of some other passage, almost equally far, which only thinning does.

Frames that stay in one state for long are neighbours too, and rightly so. They differ in that their
lags spread over many octaves, and in that their distance hardly grows with the lag.
"""

from typing import NamedTuple

import numpy as np

from gpuid._messages import AdjacentRowsWarning, warn
from gpuid.backend import Array, to_host
from gpuid.neighbors.frames import Triangles
from gpuid.neighbors.lists import MISSING
from gpuid.neighbors.sources import Source, pick, spread
from gpuid.neighbors.window import TRAJECTORY_GAP, Window

_QUERIES = 2000
_DEPTH = 32  # neighbours that one search fetches for each probe
_CROWDED = 0.03  # the share of neighbours just past the window, beyond the next octave's, to allow
_CLUMPED = 0.1  # the share of rows with consecutive neighbours that raises d by about 5%
_CLUMPED_IN_A_FLOW = 0.02  # where they lie on a line, and mislead far more
# The growth of distance when the lag doubles: 2 in a flow, 1.41 in diffusion, 1.1 in a protein.
_IN_A_FLOW, _ON_A_PATH = 1.8, 1.19
_FORGOTTEN = 0.05  # how far the log distance at a lag may be under that at the longest
_WIDEST = 3  # kept frames in a window. A wider one leaves rare states without neighbours
_FEWEST_FRAMES = 100
_FEWEST_SERIES = 10


class Spacing(NamedTuple):
    window: int
    stride: int
    kept: np.ndarray  # the places of every stride-th frame of each trajectory


class _Neighbors(NamedTuple):
    """The two nearest neighbours of some frames, outside a window."""

    width: int
    settled: bool  # whether a wider window would gain nothing
    times: np.ndarray  # (m, 2)
    reach: np.ndarray  # (m,) the distance to the second


class _TimeScales(NamedTuple):
    """The lags up to which a trajectory behaves in some way."""

    flow: int  # it goes straight on
    path: int  # it moves steadily away
    reach: int  # it has anything left that a window should take out


def choose_window(source: Source, positions: np.ndarray) -> int:
    """The least window that makes frames look independent, with none of them left out."""
    scales = _time_scales(source, positions[:, 0], None)
    widest = min(scales.reach, source.n_rows // 8)
    return _widen(source, positions, None, 1, widest, scales).width if widest else 0


def choose_spacing(
    source: Source, positions: np.ndarray, rows: np.ndarray | None, are_frames: bool
) -> Spacing | None:
    """The least stride, and with it the least window, that make frames look independent.

    None means that the trajectories are too short for any. Many series are a sample even at
    one frame each, unless they may be the stretches of a sort, each of which begins near the last.
    """
    times, stride = positions[pick(rows, slice(None)), 0], 1
    scales, runs = _time_scales(source, times, rows), times // TRAJECTORY_GAP
    frame_numbers = np.arange(len(times)) - np.searchsorted(runs, runs)
    firsts = pick(rows, np.flatnonzero(frame_numbers == 0))
    are_many = len(firsts) >= _FEWEST_SERIES and (are_frames or _are_unrelated(source, firsts))
    while True:
        kept = np.flatnonzero(frame_numbers % stride == 0)
        if stride > scales.reach:
            return Spacing(stride - 1, stride, kept)
        chosen = rows if stride == 1 else pick(rows, kept)
        widest = min(scales.reach, (_WIDEST + 1) * stride - 1)
        nearest = _widen(source, positions, chosen, stride, widest, scales)
        is_wide_enough = nearest.settled or nearest.width >= scales.reach
        if is_wide_enough and not _need_thinning(nearest, stride, scales):
            break
        if len(kept) < 2 * _FEWEST_FRAMES or 2 * stride > len(times):
            if is_wide_enough and _share_consecutive(nearest.times, stride) <= 2.5 * _CLUMPED:
                break
            if not are_many or 2 * stride > len(times):
                return None
        stride *= 2
    return Spacing(nearest.width, stride, kept)


def _are_unrelated(source: Source, rows: np.ndarray) -> bool:
    """Whether successive rows lie nearly as far apart as random ones."""
    rows = rows[:_QUERIES]
    shuffled = np.random.default_rng(0).permutation(rows)
    given, by_chance = (np.median(source.between(a[:-1], a[1:])) for a in (rows, shuffled))
    return bool(given > 0.75 * by_chance)


def _crowd_the_edge(lags: np.ndarray, width: int) -> bool:
    """Whether more neighbours lie in the octave of lags just past a window than in the next."""
    edge = np.count_nonzero(lags <= 2 * width + 1)
    beyond = np.count_nonzero(lags <= 4 * width + 3) - edge
    return bool(edge - beyond > _CROWDED * lags.size + 2 * beyond**0.5 + 2)


def warn_if_clumped(indices: Array, times: np.ndarray) -> None:
    """Warn if the two nearest neighbours are often consecutive frames, in spite of a window."""
    pairs = times[to_host(indices[:: -(-len(times) // 10_000), :2])]
    if (share := _share_consecutive(pairs, 1)) > 2 * _CLUMPED:
        warn(
            f"for {share:.0%} of the rows the two nearest neighbours are consecutive frames, which "
            "inflates the dimension. Pass the data with exclude_window='auto', which also thins it",
            AdjacentRowsWarning,
        )


def _time_scales(source: Source, times: np.ndarray, rows: np.ndarray | None) -> _TimeScales:
    """Follow how the distance between two frames grows as their lag doubles."""
    n = len(times)
    lags = 2 ** np.arange(max(n // 4, 2).bit_length())
    starts = spread(n, _QUERIES // 4)[:, None]
    ends = (starts + lags) % n
    within = (ends > starts) & (times[ends] - times[starts] < TRAJECTORY_GAP // 2)
    distances = source.between(*(pick(rows, a.ravel()) for a in np.broadcast_arrays(starts, ends)))
    if np.isnan(distances).any():
        return _TimeScales(0, 0, n)
    logs = np.log(np.maximum(distances, np.finfo(float).tiny)).reshape(ends.shape)
    flow = path = 0
    for octave in np.flatnonzero(within.any(axis=0))[1:]:
        own, lag = logs[within[:, octave]], int(lags[octave])
        growth = np.exp(np.median(own[:, octave] - own[:, octave - 1]))
        # Jumps between states make distances grow too, but they trace no path.
        begins = starts[within[:, octave], 0]
        if growth > _ON_A_PATH and (
            path or Triangles.at(source, rows, begins, lag // 2).betweenness > 0.5
        ):
            flow, path = lag // 2 if growth > _IN_A_FLOW else flow, 2 * lag - 1
        elif path:
            break
    # Noise can hide a path. If all is soon forgotten, there are no slow states to spare.
    forgotten = np.median(logs[:, -1:] - logs, axis=0) < _FORGOTTEN
    soon = lags[forgotten & (lags <= n // _FEWEST_FRAMES)]
    return _TimeScales(flow, path, max(path, int(soon[0]) - 1 if len(soon) else 0))


def _need_thinning(nearest: _Neighbors, stride: int, scales: _TimeScales) -> bool:
    """Whether neighbours come in clumps: overall, or where frames are sparse, as in the tails."""
    if len(nearest.times) == 0:
        return False
    sparse = nearest.times[nearest.reach >= np.quantile(nearest.reach, 0.9)]
    limit = _CLUMPED_IN_A_FLOW if stride <= scales.flow else _CLUMPED
    return _share_consecutive(nearest.times, stride) > limit or (
        _share_consecutive(sparse, stride) > 2 * _CLUMPED + 1 / len(sparse) ** 0.5 / 2
    )


def _share_consecutive(pairs: np.ndarray, stride: int) -> float:
    """The share of pairs of times up to two strides apart, beyond that of three to eight."""
    apart = np.abs(pairs[:, 0] - pairs[:, -1])
    close = np.count_nonzero(apart <= 2 * stride)
    return (2 * close - np.count_nonzero(apart <= 8 * stride)) / max(len(pairs), 1)


def _widen(
    source: Source,
    positions: np.ndarray,
    rows: np.ndarray | None,
    stride: int,
    widest: int,
    scales: _TimeScales,
) -> _Neighbors:
    """Double a window, up to ``widest``, while neighbours crowd its edge or lie on the path."""
    times = positions[pick(rows, slice(None)), 0]
    queries, width = pick(rows, spread(len(times), _QUERIES)), stride - 1
    lags = np.zeros((len(queries), 0), np.int64)
    while True:
        if (lags > width).sum(axis=1).min() < 2:
            lists = source.search(_DEPTH, Window.among(positions, width), rows, queries)
            indices, distances = map(to_host, lists)
            lags = np.where(indices == MISSING, 0, np.abs(times[indices] - positions[queries]))
        ranks = np.cumsum(lags > width, axis=1)
        nearest = (lags > width) & (ranks <= 2) & (ranks[:, -1:] >= 2)
        by_chance = 2 * max(scales.path - width, 0) / (len(times) * stride)
        on_path = np.count_nonzero(lags[nearest] <= scales.path) > (0.5 + by_chance) * nearest.sum()
        settled = not (on_path or _crowd_the_edge(lags[nearest], width))
        if settled or 2 * width + 1 > widest:
            found = times[indices[nearest]].reshape(-1, 2)
            return _Neighbors(width, settled, found, distances[nearest][1::2])
        width = 2 * width + 1
