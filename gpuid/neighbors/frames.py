"""Recognise closely spaced frames among rows of which nothing is known.

Sorting puts neighbours in adjacent rows too, but sorted rows are still a sound sample. So rows
count as frames only if their order traces a path, and if the set itself, in whatever order, does
not look like independent points.
"""

from enum import Enum
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gpuid.backend import to_host
from gpuid.neighbors.near_copies import DEPTH
from gpuid.neighbors.rounding import TIE
from gpuid.neighbors.sources import Source, pick
from gpuid.neighbors.window import TRAJECTORY_GAP, Window

_FEWEST_ROWS = 20
_QUERIES, _FEW_QUERIES = 4000, 400
_STANDARD_ERRORS = 3.0
_SHUFFLED = 0.42  # a betweenness under this is that of shuffled rows
_LASTING_LAG = 4
_PLAINLY, _NEARLY_ALL = 0.6, 0.9  # a betweenness, and a share of the rows
_STRAIGHT = 1.45  # two steps in a line reach 2 steps far, and two steps of a diffusion 1.41
# Factors between the estimates of d at two ranks. In a sound sample d slowly falls with the rank.
_RISE, _FALL, _ABRUPT_FALL = 1.05, 1.2, 1.4
_ABOVE_A_WALK = 2.5  # a dimension: a random walk's own is 2
_LONG_STEP = 2.5  # times the median, which a diffusion in three or more dimensions seldom exceeds
_JUMP = 4.0  # times the steps around it. Diffusion in two dimensions does that once in 65,000


class Verdict(Enum):
    INDEPENDENT = 0
    LIKELY_FRAMES = 1  # noisy points that were sorted into a tour look the same
    FRAMES = 2


class Triangles(NamedTuple):
    """The distances among rows t, t + lag and t + 2 lag. A graph gives NaN for one it lacks."""

    first: np.ndarray
    second: np.ndarray
    across: np.ndarray

    @classmethod
    def at(
        cls, source: Source, rows: np.ndarray | None, starts: np.ndarray, lag: int
    ) -> "Triangles":
        ends = starts + lag * np.array([[1, 1, 0], [0, 2, 2]])[:, :, None]
        return cls(*source.between(*(pick(rows, side.ravel()) for side in ends)).reshape(3, -1))

    @property
    def betweenness(self) -> float:
        """How often the middle row lies between the others, so that they are the farthest pair.

        That is a third for shuffled rows, at most a half for rows in blocks or in the order of a
        tree, and more along a path.
        """
        longer = np.maximum(self.first, self.second)
        return float(np.mean(np.isfinite(longer) & ~(self.across <= longer)))

    @property
    def trace_a_path(self) -> bool:
        return _is_over_half(self.betweenness, len(self.first))


def judge_order(source: Source, window: Window, rows: np.ndarray | None) -> Verdict:
    """Whether ``rows`` are closely spaced frames."""
    n = source.n_rows if rows is None else len(rows)
    if n < _FEWEST_ROWS:
        return Verdict.INDEPENDENT
    starts = np.random.default_rng(0).choice(n - 2, min(n - 2, _QUERIES), replace=False)
    if Triangles.at(source, rows, starts[:_FEW_QUERIES], 1).betweenness < _SHUFFLED:
        return Verdict.INDEPENDENT
    adjacent, apart = (
        Triangles.at(source, rows, starts[starts + 2 * lag < n], lag) for lag in (1, _LASTING_LAG)
    )
    if not (adjacent.trace_a_path or apart.trace_a_path):
        return Verdict.INDEPENDENT

    queries = np.sort(starts)
    found = source.search(min(DEPTH, max(n // 8, 4)), window, rows, pick(rows, queries))
    indices, distances = map(to_host, found)
    is_adjacent = np.abs(indices - queries[:, None]) == 1
    on_path = is_adjacent.any(axis=1)
    # A stride thins all rows, which short stretches of path among a part of them do not call for.
    if not (apart.betweenness > _PLAINLY or on_path.mean() > _NEARLY_ALL):
        return Verdict.INDEPENDENT
    if _is_sorted_curve(source, rows, n, starts[np.isin(starts, queries[on_path])]):
        return Verdict.INDEPENDENT
    return _judge_set(distances, is_adjacent, adjacent.first)


def split_at_jumps(source: Source, times: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    """Times in which another trajectory begins after each step far longer than those around it."""
    from scipy.ndimage import median_filter  # slow to import

    order = pick(rows, np.arange(source.n_rows if rows is None else len(rows)))
    steps = source.between(order[:-1], order[1:])
    begins = np.zeros(times.shape, np.int64)
    begins[order[1:]] = (steps > _JUMP * median_filter(steps, 15, mode="wrap"))[:, None]
    return times + TRAJECTORY_GAP * begins.cumsum(axis=0)


def _is_over_half(share: float, n: int) -> bool:
    return bool(share > 0.51 + _STANDARD_ERRORS * 0.5 / n**0.5)


def _is_sorted_curve(source: Source, rows: np.ndarray | None, n: int, starts: np.ndarray) -> bool:
    """Whether the path runs straight, but by the uneven steps between random points."""
    for lag in (2**power for power in range(7)):
        if len(starts := starts[starts + 2 * lag < n][:_FEW_QUERIES]) < _FEWEST_ROWS // 2:
            break
        sides = Triangles.at(source, rows, starts, lag)
        first, second, across = np.log(np.maximum(sides, np.finfo(float).tiny))
        if np.median(across - np.maximum(first, second)) > np.log(_STRAIGHT):
            # Between random points this median is about 1 / sqrt(lag), and noise lowers it.
            return bool(np.median(np.abs(first - second)) > 0.45 / lag**0.5)
    return False


def _judge_set(distances: np.ndarray, is_adjacent: np.ndarray, steps: np.ndarray) -> Verdict:
    """Whether the ratios at successive ranks disagree on d, given the neighbours of some rows."""
    # No order of independent points gives over half of them both adjacent rows as their nearest.
    is_chain = _is_over_half(is_adjacent[:, :2].all(axis=1).mean(), len(distances))
    octaves = _inverse_dimensions(distances)
    if octaves and np.median(octaves[0]) < TIE / 10:  # a grid, which is refused in any order
        return Verdict.INDEPENDENT
    if len(octaves) < 2:  # a graph too narrow to say more
        return Verdict.FRAMES if is_chain else Verdict.INDEPENDENT
    if is_chain and _exceeds(octaves[1], octaves[0], _ABRUPT_FALL):
        return Verdict.FRAMES
    rises = any(_exceeds(near, far, _RISE) for near, far in combinations(octaves, 2))
    falls = any(_exceeds(far, octaves[0], _FALL) for far in octaves[1:4])
    # A diffusion can lower d at all ranks alike. But its steps are steady, and a sort must jump.
    short, typical, long = np.quantile(steps, [0.01, 0.5, 0.99])
    is_steady = short * long < typical**2 and long < _LONG_STEP * typical
    is_diffusion = is_steady and octaves[0].mean() < 1 / _ABOVE_A_WALK
    return Verdict(int(rises or falls) + int(is_diffusion))


def _inverse_dimensions(distances: np.ndarray) -> list[np.ndarray]:
    """Each row's estimate of 1 / d from rank 1, from ranks 2 to 3, 4 to 7, 8 to 15 and the rest.

    Among independent points, j log(r[j+1] / r[j]) has the mean 1 / d at every rank j.
    """
    distances = distances[:, : np.isfinite(distances).sum(axis=1).min()]
    logs = np.log(np.maximum(distances, np.finfo(float).tiny))
    shells = np.diff(logs, axis=1) * np.arange(1, logs.shape[1])
    octaves = np.split(shells, [1, 3, 7, 15], axis=1)
    return [own.mean(axis=1) for own in octaves if own.size]


def _exceeds(a: np.ndarray, b: np.ndarray, factor: float) -> bool:
    """Whether the mean of ``a`` is above that of ``b`` beyond doubt, and by a factor."""
    error = np.std(a - b) / (len(a) / 2) ** 0.5  # a distance serves both of its ends
    return bool(a.mean() > max(factor * b.mean(), b.mean() + _STANDARD_ERRORS * error))
