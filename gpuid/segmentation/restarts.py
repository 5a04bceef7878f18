"""Restarts: split the points into some components from several starts, and score each briefly."""

from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from gpuid.backend import Array
from gpuid.backend.sampler_arrays import LANES, MAX_K
from gpuid.segmentation import chains
from gpuid.segmentation.problem import Problem
from gpuid.segmentation.starts import Initialisation, Starts

_INITIALISATIONS = [
    [Initialisation(4, 0), Initialisation(16, 0.3), Initialisation(64, 0), Initialisation(64, 0.3)],
    [Initialisation(4, 0.3), Initialisation(16, 0), Initialisation(16, 1), Initialisation(64, 1)],
]  # which scale and price suit depends on the regions' sizes and boundaries
_SWEEPS = 26  # enough for a boundary to find its place, and for a false split to melt
_MIN_GAIN = 20.0  # nats that one more component must add to the score ...
_MIN_GAIN_PER_POINT = 0.002  # ... and more on large data, where a cloud's rim scores a little


class Restart(NamedTuple):
    labels: Array  # (n,) in the problem's numbering
    fit: float  # the nats gained over one component
    cut: float  # the nats lost on edges between components

    @property
    def score(self) -> float:
        return self.fit - self.cut


class Restarts:
    """The restarts of one group of chains. ``number`` tells the groups apart."""

    def __init__(
        self, problem: Problem, seed: int, number: int, count: Callable[[int], object]
    ) -> None:
        self.problem, self._key, self._count = problem, (seed, number), count
        self.min_gain = _MIN_GAIN + _MIN_GAIN_PER_POINT * problem.n
        self._found = {1: [Restart(problem.backend.xp.zeros(problem.n, np.uint8), 0, 0)] * LANES}

    def ranked(self, K: int) -> list[Restart]:
        """The candidates with K components, best first."""
        if K not in self._found:
            rounds = product(range(len(_INITIALISATIONS)), range(self.problem.model.n_turns))
            tried = [one for row, turn in rounds for one in self._settled(K, row, turn)]
            self._found[K] = sorted(tried, key=lambda one: -one.score)
        return self._found[K]

    def climb(self, K: int) -> int:
        """Add components to K, one at a time, while each raises the score enough."""
        while min(MAX_K, self.problem.n) > K:
            if self.ranked(K + 1)[0].score <= self.ranked(K)[0].score + self.min_gain:
                break
            K += 1
        return K

    def scores(self) -> dict[int, float]:
        return {K: found[0].score for K, found in sorted(self._found.items())}

    @cached_property
    def _starts(self) -> Starts:
        scales = {initialisation.steps for row in _INITIALISATIONS for initialisation in row}
        return Starts(self.problem, chains.streams(*self._key, 1), scales)

    def _settled(self, K: int, row: int, turn: int) -> list[Restart]:
        """A row of initialisations, one for each chain."""
        self._count(1)
        problem, model, n = self.problem, self.problem.model, self.problem.n
        labels = self._starts.labels(K, _INITIALISATIONS[row][turn:] + _INITIALISATIONS[row][:turn])
        stepper = chains.restart(problem, K, labels, chains.streams(*self._key, 2, K, row, turn))
        stepper.run(_SWEEPS, exact=False)
        for inverse_temperature in model.quench:
            stepper.run(3, inverse_temperature=inverse_temperature)
        draws = stepper.step(1, exact=False, inverse_temperature=max((1, *model.quench)))
        settled = stepper.group.labels[:n].T.copy()
        sizes, statistic = draws.sizes[:, -1], draws.statistic[:, -1]
        fits = model.fit(sizes, statistic, n).sum(axis=1)
        fits -= model.fit(sizes.sum(axis=1), statistic.sum(axis=1), n)
        cuts = model.coupling * (problem.total_weight - draws.agreement[:, -1])
        return [Restart(settled[chain], fits[chain], cuts[chain]) for chain in range(LANES)]
