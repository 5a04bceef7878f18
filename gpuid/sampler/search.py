"""Try several starts, let each settle, and keep the best: for each chain, or for each K."""

from typing import Any, NamedTuple

import numpy as np

from gpuid.backend import Array
from gpuid.loops import layout as at
from gpuid.loops.layout import FIXED_POINT, LANES
from gpuid.sampler import chains
from gpuid.sampler.problem import Problem
from gpuid.sampler.regions import distinct_groups
from gpuid.sampler.start import Recipe, Starts

RECIPES = [
    Recipe(steps, price)
    for steps, prices in {4: (0, 0.3), 16: (0, 0.3, 1), 64: (0, 0.3, 1)}.items()
    for price in prices
]
_SCALES = {recipe.steps for recipe in RECIPES}
_SETTLING_SWEEPS = 24
_UNCLEAR_CREDIT = 0.5  # of the fit gained by components that TWO-NN cannot tell apart
_MIN_PAID = 0.25  # of its cut, by a split's fit: splits of one even cloud pay about a tenth
_MIN_GAIN = 20.0  # nats that one more region must add to the score ...
_MIN_GAIN_PER_POINT = 0.002  # ... and more on large data, where a cloud's rim scores a little
_PATIENCE = 2  # values of K that may fail in a row


class Candidate(NamedTuple):
    labels: Array  # (n,)
    fit: float  # gained over one region
    cut: float  # the nats lost on edges between components
    score: float  # fit - cut, with less credit for unclear components
    n_regions: int  # that can be told apart


def starting_labels(problem: Problem, K: int, seed: int, number: int, bar: Any) -> Array:
    """(n, 4) labels for the group of this number. Each chain searches on its own."""
    xp = problem.backend.xp
    if K == 1:
        return xp.zeros((problem.n, LANES), xp.uint8)
    starts = Starts(problem, chains.streams(seed, number, 1), _SCALES)
    tried = []
    for trial, recipe in enumerate(RECIPES):
        labels = starts.labels(K, [recipe] * LANES)
        tried.append(_settled(problem, K, labels, chains.streams(seed, number, 2, trial)))
        bar.update()
    return xp.stack([_best(own).labels for own in zip(*tried, strict=True)], axis=1)


def _best(candidates: tuple[Candidate, ...]) -> Candidate:
    best = max(candidates, key=lambda candidate: candidate.score)
    if best.score > _MIN_GAIN:
        return best
    # Clouds that interpenetrate are all boundary, and lose to no split at all. The caller asked
    # for regions, so take a split that held together if its fit pays for part of that boundary.
    paying = [one for one in candidates if one.fit > _MIN_PAID * one.cut]
    return max(paying, key=lambda candidate: candidate.fit, default=best)


def choose_K(problem: Problem, seed: int, bar: Any) -> tuple[int, dict[str, np.ndarray]]:
    """The last K whose components all differ clearly and raise the score, and a row for each K."""
    starts = Starts(problem, chains.streams(seed, 0, 3), _SCALES)
    rows, chosen = [(1, 0.0, 1)], 1
    for K in range(2, min(at.MAX_K, problem.n) + 1):
        tried = []
        for first in range(0, len(RECIPES), LANES):
            labels = starts.labels(K, RECIPES[first : first + LANES])
            tried += _settled(problem, K, labels, chains.streams(seed, K, 4, first))
            bar.update()
        to_beat = rows[chosen - 1][1] + _MIN_GAIN + _MIN_GAIN_PER_POINT * problem.n
        better = [one for one in tried if one.n_regions == K and one.score > to_beat]
        best = max(better or tried, key=lambda candidate: candidate.score)
        rows.append((K, best.score, best.n_regions))
        chosen = K if better else chosen
        if chosen + _PATIENCE == K:
            break
    columns = map(np.array, zip(*rows, strict=True))
    return chosen, dict(zip(("K", "score", "n_regions"), columns, strict=True))


def _settled(problem: Problem, K: int, labels: Array, streams: np.ndarray) -> list[Candidate]:
    """Run four starts briefly, and score where they end."""
    model, n = problem.model, problem.n
    group = chains.init(problem, K, labels, streams)
    stepper = chains.Stepper(problem, group)
    stepper.step(_SETTLING_SWEEPS, exact=False)
    labels = group.labels[:n].copy()
    if not model.published:  # freeze out the thermal noise, which would blur the scores
        stepper.step(3, sharpness=2)
    rows = stepper.step(3, exact=False, sharpness=1 if model.published else 8)

    candidates = []
    for lane, tallies in enumerate(rows[-1].swapaxes(0, 1)):
        sizes, evidence = tallies[:, at.SIZE], tallies[:, at.EVIDENCE] / FIXED_POINT
        groups = distinct_groups(sizes, tallies[:, at.RATIOS] / FIXED_POINT)
        fit = model.fit(sizes, evidence, n).sum() - model.fit(sizes.sum(), evidence.sum(), n)
        unclear = 0.0
        for pooled in [] if model.published else groups:
            apart = model.fit(sizes[pooled], evidence[pooled], n).sum()
            together = model.fit(sizes[pooled].sum(), evidence[pooled].sum(), n)
            unclear += apart - together
        cut = model.coupling * (problem.total_weight - tallies[:, at.AGREEMENT].sum())
        score = float(fit - cut - (1 - _UNCLEAR_CREDIT) * unclear)
        candidates.append(Candidate(labels[:, lane], float(fit), float(cut), score, len(groups)))
    return candidates
