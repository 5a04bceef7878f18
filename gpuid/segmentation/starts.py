"""Starting labels from the data: cut the smoothed statistic into K ranges.

Random labels freeze into small domains that merge very slowly. Smoothing over the graph finds the
large ones at once.
"""

from typing import NamedTuple

import numpy as np

from gpuid.backend import Array, to_host
from gpuid.backend.sampler_arrays import BINS, FIXED_POINT, LANES, NO_BOUND
from gpuid.backend.sampler_loops import graph_loops, start_loops
from gpuid.segmentation.graph import scrambled
from gpuid.segmentation.problem import Problem

_JITTER = 0.3  # in log statistic: about as large as the statistic's own noise


class Initialisation(NamedTuple):
    steps: int  # of smoothing
    price: float  # the part of a cut edge's cost that counts when the cuts are chosen


class _Histogram(NamedTuple):
    bounds: np.ndarray
    fit: np.ndarray  # [a, b]: of one component made of bins a:b
    inside: np.ndarray  # [a, b]: the nats that the edges within those bins earn


class Starts:
    """The statistic smoothed on several scales, once for each of four chains."""

    def __init__(self, problem: Problem, streams: np.ndarray, scales: set[int]) -> None:
        self._problem, graph, xp = problem, problem.graph, problem.backend.xp
        level = xp.log(xp.maximum(problem.points.statistic[: problem.n], 1)) * FIXED_POINT
        values = xp.empty((problem.n, LANES), xp.int32)
        for chain, key in enumerate(streams.astype(np.uint32)):
            # Each chain sees the statistic through noise of its own, so the chains start apart.
            noise = scrambled(graph.salts ^ key) * (2 * _JITTER * FIXED_POINT / 2**32)
            values[:, chain] = level + noise
        self._smoothed, diffuse = {}, graph_loops(problem.backend).diffuse
        for step in range(1, max(scales) + 1):
            values = diffuse(graph.edges, values)
            if step in scales:
                self._smoothed[step] = values
        self._histograms = {step: self._binned(own) for step, own in self._smoothed.items()}

    def labels(self, K: int, initialisations: list[Initialisation]) -> Array:
        """(n, 4) labels, each chain's made by its own initialisation."""
        cuts = []
        for chain, (steps, price) in enumerate(initialisations):
            bounds, fit, inside = self._histograms[steps][chain]
            cuts.append(bounds[best_cuts(fit + price * inside, K)])
        values = [self._smoothed[initialisation.steps] for initialisation in initialisations]
        return start_loops(self._problem.backend).bin_lanes(values, _padded(cuts))

    def estimated_score(self, K: int) -> float:
        """About what K labels would score before they settle, but for a constant."""
        _, fit, inside = self._histograms[max(self._histograms)][0]
        worth = fit + inside
        ends = [0, *(best_cuts(worth, K) + 1), len(worth) - 1]
        return worth[ends[:-1], ends[1:]].sum() * self._problem.n / len(self._problem.sample)

    def _binned(self, values: Array) -> list[_Histogram]:
        """Each chain's histogram of the sample."""
        problem, rows = self._problem, self._problem.sample
        ranked = np.sort(np.ascontiguousarray(to_host(values.take(rows, axis=0)).T))
        bounds = [_bounds(own) for own in ranked]
        sums, pairs = start_loops(problem.backend).tally_bins(
            problem.graph.edges, problem.points.statistic, values, rows, _padded(bounds)
        )
        return [self._histogram(*own) for own in zip(bounds, sums, pairs, strict=True)]

    def _histogram(self, bounds: np.ndarray, sums: np.ndarray, pairs: np.ndarray) -> _Histogram:
        model, n_bins = self._problem.model, len(bounds) + 1
        before, below = np.zeros((2, n_bins + 1)), np.zeros((n_bins + 1, n_bins + 1))
        before[:, 1:] = sums[:n_bins].cumsum(axis=0).T
        below[1:, 1:] = pairs[:n_bins, :n_bins].cumsum(axis=0).cumsum(axis=1)
        sizes, statistic = np.maximum(before[:, None] - before[..., None], 0)
        fit = model.fit(sizes, statistic / FIXED_POINT, len(self._problem.sample))
        inside = np.diag(below) + np.diag(below)[:, None] - below - below.T
        return _Histogram(bounds, np.where(sizes > 0, fit, -np.inf), inside * (model.coupling / 2))


def _bounds(ranked: np.ndarray) -> np.ndarray:
    """Equal counts resolve the bulk, and equal widths find a small group far from it."""
    by_count = ranked[np.linspace(0, len(ranked) - 1, BINS // 2 + 1)[1:-1].astype(int)]
    trim = len(ranked) // 500
    by_width = np.linspace(ranked[trim], ranked[-1 - trim], BINS // 2).astype(np.int32)
    return np.unique(np.concatenate([by_count, by_width]))


def _padded(bounds: list[np.ndarray]) -> np.ndarray:
    table = np.full((LANES, BINS), NO_BOUND, np.int32)
    for row, own in zip(table, bounds, strict=True):
        row[: len(own)] = own
    return table


def best_cuts(worth: np.ndarray, K: int) -> np.ndarray:
    """The bins after which to cut, for K runs a:b of greatest total ``worth[a, b]``."""
    best, starts_of_last = worth[0], []
    for _ in range(K - 1):
        totals = best[:, None] + worth
        if totals[:, -1].max() == -np.inf:  # fewer occupied bins than components
            break
        starts_of_last.append(totals.argmax(axis=0))
        best = totals.max(axis=0)
    bounds = [len(worth) - 1]
    for start_of_last in reversed(starts_of_last):
        bounds.append(start_of_last[bounds[-1]])
    return np.array(bounds[:0:-1], int) - 1
