"""Dimension at a chosen radius, which does not depend on how densely the points lie.

A query's value is the mean of log(R / r) over its neighbours within R, and its expectation is 1/d
whether the ball holds two of them or a million. So a ball that outgrows a query's own list is
searched in a random subset of the rows, thin enough for a short list to span it.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuid.backend import CPU, to_host
from gpuid.dimension.ratios import TYPICAL_INFLATION, log_ratios
from gpuid.neighbors import DistinctNeighbors
from gpuid.neighbors.distinct import TIE
from gpuid.neighbors.sources.precomputed import NeighborLists

DEPTH = 32  # neighbours of a query in a subset
N_QUERIES = 4096  # of a group, whose own lists cost nothing; an eighth are searched further
RANK = 5  # the neighbour whose median distance is a group's own radius
_POOL = 2**16  # rows from which the queries are drawn
_THINNING = 9  # the most by which one subset is smaller than the last
KNOWN = 0.8  # the share of a group's balls that the lists must span


class Estimates(NamedTuple):
    """Dimensions, each from the balls around one group's points."""

    d: np.ndarray  # NaN where the lists do not reach
    error: np.ndarray  # the standard error of log d
    ball: np.ndarray  # the rows in a typical ball, as a share of the group's

    @classmethod
    def from_sums(cls, sums: np.ndarray) -> "Estimates":
        """``sums`` is what `QuerySample.sums` gives, added up over any samples."""
        size, known, weight, total, log_count, *moments = np.moveaxis(sums, -1, 0)
        with np.errstate(all="ignore"):
            mean = np.where(known >= KNOWN * size, total / weight, np.nan)
            variance = (moments[0] - 2 * moments[1] / mean + moments[2] / mean**2) / weight**2
            return cls(1 / mean, np.sqrt(variance.clip(0)), np.exp(log_count / weight) / size)

    def where(self, mask: np.ndarray, other: "Estimates") -> "Estimates":
        return Estimates(*(np.where(mask, *pair) for pair in zip(self, other, strict=True)))


@lru_cache(2)
def random_rows(n: int, seed: int) -> np.ndarray:
    """Enough of n rows to judge any group that matters, in random order."""
    rows = np.random.default_rng([seed, 2]).choice(n, min(n, _POOL), replace=False)
    rows.flags.writeable = False  # its callers share it
    return rows


class _Lists:
    """Some queries' (query, k) distances in a subset of rows, infinite where a list is short."""

    def __init__(self, distances: np.ndarray, reach: np.ndarray, share: float) -> None:
        """Within its ``reach`` a list holds the whole subset, which has this ``share`` of rows."""
        self.distances, self.reach, self.share = distances, reach, share
        self._logs = np.log(np.maximum(distances.T, 1e-300, order="C"))
        self._running = np.zeros((len(self._logs) + 1, len(distances)))
        for rank, logs in enumerate(self._logs):  # cumsum is slow along this axis
            np.add(self._running[rank], logs, out=self._running[rank + 1])

    def in_balls(self, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each radius and query: the neighbours within it, and their mean of log(R / r)."""
        limits, (k, n) = np.log(radii)[:, None], self._logs.shape
        within = (self._logs.ravel() < limits).view(np.uint8).reshape(-1, k, n)
        counts = within.sum(axis=1, dtype=np.min_scalar_type(k)).astype(np.intp)
        sums_of_logs = self._running.take(counts * n + np.arange(n))
        return counts, limits - sums_of_logs / np.maximum(counts, 1)


@dataclass(frozen=True)
class QuerySample:
    """Random points of one group, with their distances to the points around them."""

    size: float  # of the group
    rank: int  # the neighbour at its own radius
    near: _Lists  # each query's own list
    far: list[_Lists]  # the lists of the first queries in ever thinner subsets

    @property
    def radius(self) -> float:
        """The group's own radius, at which its dimension is usually estimated."""
        return float(np.median(self.near.distances[:, self.rank - 1]))

    def span(self) -> tuple[float, float]:
        """From the typical distance to the nearest neighbour to the farthest that is known."""
        last = self.far[-1].distances
        farthest = np.where(np.isfinite(last), last, 0).max(axis=1)
        return float(np.median(self.near.distances[:, 0])), float(np.median(farthest))

    def twonn(self) -> tuple[float, float]:
        """The dimension from each query's two nearest neighbours, and the error of its log."""
        log_mu = log_ratios(self.near.distances)
        return 1 / max(log_mu.mean(), TIE), math.sqrt(TYPICAL_INFLATION / len(log_mu))

    def sums(self, radii: np.ndarray) -> np.ndarray:
        """(radius, 8) sums over the group's points, for `Estimates`."""
        spanned, each = radii[:, None] <= self.near.reach, self.size / len(self.near.reach)
        sums = _weighted_sums(spanned * each, *self.near.in_balls(radii))
        if not spanned.all():
            # The queries that were searched further stand for all whose own lists fall short.
            short = ~spanned[:, : len(self.far[0].reach)]
            stands_for = (self.size - each * spanned.sum(axis=1)) / short.sum(axis=1).clip(1)
            waiting, (rows, values) = short.copy(), np.zeros((2, *short.shape))
            for lists in self.far:
                now = waiting & (radii[:, None] <= lists.reach)
                if (due := now.any(axis=1)).any():
                    found, means = lists.in_balls(radii[due])
                    rows[due] += now[due] * (found / lists.share)
                    values[due] += now[due] * means
                    waiting &= ~now
            sums += _weighted_sums((short & ~waiting) * stands_for[:, None], rows, values)
        return np.column_stack([np.full(len(radii), self.size), sums.T])


def sample_queries(
    neighbors: DistinctNeighbors, members: list[np.ndarray], sizes: np.ndarray, seed: int
) -> list[QuerySample]:
    """Search around each group. ``members`` holds some of each one's points, in random order."""
    queries = [own[:N_QUERIES] for own in members]
    places = neighbors.backend.asarray(np.concatenate(queries))
    near = _split_like(queries, to_host(neighbors.distances.take(places, axis=0)))
    # Four groups cost what one search should, and more share that.
    n_further = max(N_QUERIES // 2 // max(len(members), 4), 4 * DEPTH)
    further = [own[:n_further] for own in members]
    far = _search_subsets(neighbors, range(len(neighbors.rows)), further, seed)
    # Given lists reach no farther, so there a smaller radius lets more pairs be compared.
    rank = min(2 if has_only_lists(neighbors) else RANK, neighbors.distances.shape[1])
    return [
        QuerySample(float(size), rank, _Lists(distances, distances[:, -1], 1), levels)
        for size, distances, levels in zip(sizes, near, far, strict=True)
    ]


def sample_queries_apart(
    neighbors: DistinctNeighbors, members: np.ndarray, seed: int
) -> QuerySample:
    """Search one group as if there were no other. ``members`` is all of it, in random order."""
    among, queries = np.sort(members), members[: N_QUERIES // 8]
    [near] = _search(neighbors, among, 1, [queries])
    [far] = _search_subsets(neighbors, among, [queries], seed)
    return QuerySample(len(among), min(RANK, len(among) - 1), near, far)


def has_only_lists(neighbors: DistinctNeighbors) -> bool:
    """Whether nothing is known of the points but their nearest neighbours."""
    return isinstance(neighbors.source, NeighborLists)


def _search_subsets(
    neighbors: DistinctNeighbors, points: np.ndarray | range, queries: list[np.ndarray], seed: int
) -> list[list[_Lists]]:
    """For each group's queries, their lists in ever thinner random subsets of some points."""
    n = len(points)
    if has_only_lists(neighbors):
        subsets = [CPU.asarray(points)]
    else:
        fewest = min(DEPTH, n)
        n_subsets = max(1, math.ceil(math.log(n / fewest, _THINNING)))
        sizes = np.geomspace(n, fewest, n_subsets + 1)[1:].round().astype(int)
        among = n if isinstance(points, range) else points
        drawn = np.random.default_rng([seed, 3]).choice(among, sizes[0], replace=False)
        subsets = [np.sort(drawn[:size]) for size in sizes]
    levels = [_search(neighbors, subset, len(subset) / n, queries) for subset in subsets]
    return [list(own) for own in zip(*levels, strict=True)]


def _search(
    neighbors: DistinctNeighbors, points: np.ndarray, share: float, queries: list[np.ndarray]
) -> list[_Lists]:
    """Each group's lists among some ``points``, which are this ``share`` of all."""
    source, rows = neighbors.source, neighbors.input_rows(points)
    depth = source.lists.indices.shape[1] if isinstance(source, NeighborLists) else DEPTH
    distinct, places = np.unique(np.concatenate(queries), return_inverse=True)
    distinct = neighbors.input_rows(distinct)
    found = source.search(min(depth, len(rows)), neighbors.window, rows, distinct)
    distances = to_host(found.distances)[places]
    reach = distances[:, -1] if len(rows) > depth else np.full(len(distances), np.inf)
    if isinstance(source, NeighborLists):  # which know nothing past their last entry
        reach = np.where(np.isfinite(distances), distances, 0).max(axis=1)
    by_group = zip(_split_like(queries, distances), _split_like(queries, reach), strict=True)
    return [_Lists(*own, share) for own in by_group]


def _split_like(groups: list[np.ndarray], values: np.ndarray) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(group) for group in groups[:-1]], dtype=int))


def _weighted_sums(known: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """From (radius, query) tables: the points that a query stands for, its ball and its value."""
    trust = np.minimum(rows / (RANK - 1), 1)  # a value is noisy with fewer neighbours than usual
    # Two queries in each other's balls share a distance, which counts where most are queries.
    weights = known * trust
    spread = weights * (weights + trust)
    products = (weights, values), (weights, np.log(np.maximum(rows, 1)))
    total, log_count, *moments = (
        np.einsum("rp,rp->r", *pair)
        for pair in (*products, (spread, values), (spread * values, values))
    )
    return np.array([known.sum(1), weights.sum(1), total, log_count, spread.sum(1), *moments])
