"""Propose splits of the points, for `merging` to judge. They may well have too many labels."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import NamedTuple

from gpuid.backend import Array
from gpuid.backend.sampler_arrays import LANES, MAX_K
from gpuid.segmentation.problem import Problem
from gpuid.segmentation.restarts import Restart, Restarts, independent_seeds

_MIN_GAIN = 20.0  # nats that one more label must add to the score ...
_MIN_GAIN_PER_POINT = 0.002  # ... and more on large data, where a cloud's rim scores a little
_LARGE = 2**16  # points
_OVERLAP_FIT = 0.04  # nats a point, which neither chance clumps nor a cloud's rim reach


class Proposal(NamedTuple):
    n_labels: int
    splits: list[Array]  # (n,) labels from the best restarts, the best first
    scores: dict[int, float]  # of the best restart, for each number of labels that was tried
    overlapping: bool  # whether the split is of clouds that run through each other
    first_gain: float  # the score of two labels, in units of what they need


class Proposals:
    """The splits that follow from one seed. Each is worked out only if it is asked for."""

    def __init__(self, problem: Problem, seed: int, tick: Callable[[int], object]) -> None:
        self.seed, self._problem, self._restarts = seed, problem, Restarts(problem, seed, tick)
        self._min_gain, self._lead = _MIN_GAIN + _MIN_GAIN_PER_POINT * problem.n, 0

    def runners_up(self) -> Iterator["Proposals"]:
        """On large data: the same restarts again, led by each of the next best in turn."""
        if self._problem.n > _LARGE:
            for rank, seed in zip(range(1, LANES), independent_seeds(self.seed), strict=False):
                other = copy(self)
                other.seed, other._lead = seed, rank
                yield other

    def by_score(self) -> Proposal:
        """The split with as many labels as pay for their boundaries."""
        if self._problem.n > _LARGE:  # where sweeps are costly, and chance sways scores little
            n_labels = self._climb(1, self._restarts.estimated_score)
            n_labels = self._climb(n_labels, lambda K: self._restarts.ranked(K, n_rows=1)[0].score)
        else:
            n_labels = self._climb(1, self._score)
        return self._proposal(n_labels, self._restarts.ranked(n_labels))

    def exactly(self, K: int) -> Proposal | None:
        """The split with K labels, unless it is no better than no split."""
        pays = self._score(K) > self._min_gain
        return self._proposal(K, self._restarts.ranked(K)) if pays else None

    def overlapping(self) -> Proposal | None:
        """Two clouds that run through each other. They are all boundary, so only the fit tells."""
        by_fit = sorted(self._restarts.ranked(2), key=lambda restart: -restart.fit)
        fits = by_fit[0].fit > _OVERLAP_FIT * self._problem.n
        return self._proposal(2, by_fit, overlapping=True) if fits else None

    def _climb(self, K: int, score: Callable[[int], float]) -> int:
        most = min(MAX_K, self._problem.n)
        while most > K and score(K + 1) - score(K) > self._min_gain:
            K += 1
        return K

    def _score(self, K: int) -> float:
        return self._restarts.ranked(K)[0].score

    def _proposal(self, K: int, ranked: list[Restart], overlapping: bool = False) -> Proposal:
        best = ranked[self._lead : LANES] + ranked[: self._lead]
        splits = [restart.labels[self._problem.graph.places] for restart in best]
        scores = self._restarts.scores()
        return Proposal(K, splits, scores, overlapping, scores.get(2, 0) / self._min_gain)


def propose_regions(
    problem: Problem, seed: int, tick: Callable[[int], object]
) -> Iterator[Proposals]:
    """Independent proposals, for as long as more are wanted. ``tick`` moves a progress bar."""
    return (Proposals(problem, own, tick) for own in independent_seeds(seed))
