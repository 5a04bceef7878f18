"""Short runs of the sampler from several initialisations, each of which ends in a scored split."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from gpuid.backend import Array
from gpuid.backend.sampler_arrays import LANES
from gpuid.segmentation import chains
from gpuid.segmentation.problem import Problem
from gpuid.segmentation.starts import Initialisation, Starts

# Which scale and price suit depends on the regions' sizes and boundaries. A row runs at once.
_INITIALISATIONS = [
    [Initialisation(*own) for own in row]
    for row in ([(4, 0), (16, 0.3), (64, 0), (64, 0.3)], [(4, 0.3), (16, 0), (16, 1), (64, 1)])
]
_SWEEPS = 26  # enough for a boundary to find its place, and for a false split to melt


class Restart(NamedTuple):
    labels: Array  # (n,) in the problem's numbering
    fit: float  # the nats gained over one label
    cut: float  # the nats lost on edges between labels

    @property
    def score(self) -> float:
        return self.fit - self.cut


def independent_seeds(seed: int) -> Iterator[int]:
    for number in count():
        yield int(np.random.SeedSequence(seed, spawn_key=(3, number)).generate_state(1)[0])


class Restarts:
    """The restarts that follow from one seed. Each number of labels is run when first asked for."""

    def __init__(self, problem: Problem, seed: int, tick: Callable[[int], object] = int) -> None:
        """``tick`` is told of each row of restarts, for a progress bar."""
        self.problem, self._seed, self._tick = problem, seed, tick
        self._found = {1: [Restart(problem.backend.xp.zeros(problem.n, np.uint8), 0, 0)] * LANES}
        self._rows_run = Counter({1: len(_INITIALISATIONS)})

    def ranked(self, K: int, n_rows: int = len(_INITIALISATIONS)) -> list[Restart]:
        """Those with K labels, best first, from at least so many rows of initialisations."""
        found = self._found.setdefault(K, [])
        for row in range(self._rows_run[K], n_rows):
            for turn in range(self.problem.model.n_turns):
                found += self._settled(K, row, turn)
            self._rows_run[K] += 1
        found.sort(key=lambda one: -one.score)
        return found

    def estimated_score(self, K: int) -> float:
        """From a sample of the starting labels, with no sweep. Only differences have a meaning."""
        return self._starts.estimated_score(K)

    def scores(self) -> dict[int, float]:
        """The best score for each number of labels that has been run."""
        return {K: found[0].score for K, found in sorted(self._found.items())}

    @cached_property
    def _starts(self) -> Starts:
        scales = {initialisation.steps for row in _INITIALISATIONS for initialisation in row}
        return Starts(self.problem, chains.streams(self._seed, 1), scales)

    def _settled(self, K: int, row: int, turn: int) -> list[Restart]:
        """A row of initialisations, one for each chain."""
        self._tick(1)
        problem, model, n = self.problem, self.problem.model, self.problem.n
        labels = self._starts.labels(K, _INITIALISATIONS[row][turn:] + _INITIALISATIONS[row][:turn])
        stepper = chains.restart(problem, K, labels, chains.streams(self._seed, 2, K, row, turn))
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
