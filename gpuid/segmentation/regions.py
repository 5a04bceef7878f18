"""Decide on the regions: take the best trial, cut it into parts, and join those that agree."""

from typing import NamedTuple

import numpy as np

from gpuid.backend import Array, to_host
from gpuid.backend.sampler_arrays import LANES, MAX_K
from gpuid.dimension.radii import Probes, random_rows
from gpuid.dimension.ratios import refuse_ties
from gpuid.neighbors import DistinctNeighbors
from gpuid.segmentation.parts import Parts
from gpuid.segmentation.radius_check import (
    MIN_ERRORS,
    Columns,
    Findings,
    Groups,
    Pairs,
    RadiusCheck,
)
from gpuid.segmentation.restarts import Restart, Restarts

_UNFORESEEN = 1.5  # the clarity that parts need where the trial saw no difference between them
_FREE_SHARE, _LUCK = 0.1, 0.5  # and the clarity to add for each e-fold of size under this share
_HOLDS = 0.1  # the least gap in log d across which a long boundary stays put
_LIKE_RADII = 1.7  # woven clouds are about equally dense, unlike a core and its tail


class Regions(NamedTuple):
    """A trial's parts, joined into groups that differ in dimension."""

    n_components: int
    woven: bool
    parts: Parts
    check: RadiusCheck
    groups: Groups
    pool: np.ndarray

    def of_part(self) -> np.ndarray:
        """Each part's region, or -1. The last entry is for the loose points, whose part is -1."""
        regions = np.full(len(self.parts.components) + 1, -1)
        for region, group in enumerate(self.groups):
            regions[group] = region
        return regions

    def of_components(self, pool_components: np.ndarray) -> np.ndarray:
        """The region with which each component of some trial overlaps most."""
        width = len(self.groups) + 1
        regions = (self.of_part() % width)[self.parts.of_pool]
        cells = pool_components.astype(np.intp) * width + regions
        overlap = np.bincount(cells, minlength=MAX_K * width).reshape(MAX_K, width)
        # A component that is all loose goes to the largest region.
        return (overlap + overlap.sum(axis=0) / (2 * len(regions)))[:, :-1].argmax(axis=1)

    def k_evidence(self, restarts: Restarts) -> Columns:
        """Each trial's score, and for the one that was kept, the regions that the check left."""
        K, scores = map(np.array, zip(*restarts.scores().items(), strict=True))
        n_regions = np.where(self.n_components == K, len(self.groups), 0)
        return {"K": K, "score": scores, "n_regions": n_regions}

    def allowed(self) -> Array:
        return self.parts.allowed(self.of_part(), self.of_components(self.parts.pool_components))

    def starts(self, restarts: Restarts) -> Array:
        """(n, 4) labels: the best four candidates, their components named after the regions."""
        problem = restarts.problem
        backend, labels = problem.backend, []
        pool = problem.graph.places[backend.asarray(self.pool)]
        for candidate in _ranked(restarts, self.n_components, self.woven)[:LANES]:
            names = self.of_components(to_host(candidate.labels[pool])).astype(np.uint8)
            labels.append(backend.asarray(names)[candidate.labels])
        return backend.xp.stack(labels, axis=1)


def find_regions(
    restarts: Restarts, neighbors: DistinctNeighbors, K: int | None, seed: int
) -> Regions:
    """At most K regions, or as many as there are."""
    pool = random_rows(restarts.problem.n, seed)

    def checked(n_components: int, woven: bool = False) -> Regions:
        best = _ranked(restarts, n_components, woven)[0]
        parts = Parts(neighbors, best.labels[restarts.problem.graph.places], pool)
        probes = Probes(neighbors, pool, parts.of_pool, seed)
        for part in np.flatnonzero(~parts.is_open):  # before a grid can hide in a larger region
            refuse_ties(probes.log_mu[part])
        check = RadiusCheck(probes, parts.leaning)
        groups = _joined(parts, check, K or MAX_K)
        return Regions(n_components, woven, parts, check, groups, pool)

    if K is None:
        return checked(restarts.climb(1))
    if restarts.ranked(K)[0].score <= restarts.min_gain:
        if not restarts.problem.model.may_loosen:
            return checked(1)
        woven = checked(K, woven=True)
        radii = [woven.check.own_radius(group) for group in woven.groups]
        return woven if max(radii) < _LIKE_RADII * min(radii) else checked(1)
    found = checked(K)
    # Spare components break regions up, and density may use up those that a boundary needs.
    if len(found.groups) < K and (more := restarts.climb(1)) != K:
        return max(found, checked(more), key=lambda regions: len(regions.groups))
    return found


def _ranked(restarts: Restarts, n_components: int, woven: bool) -> list[Restart]:
    """Clouds that run through each other are all boundary, so there the cut must not count."""
    found = restarts.ranked(n_components)
    return sorted(found, key=lambda candidate: -candidate.fit) if woven else found


def _joined(parts: Parts, check: RadiusCheck, most: int) -> Groups:
    """Join the parts until all differ clearly, and at most ``most`` groups are left."""
    components, touching = parts.components, parts.touching
    scattered, sizes = parts.is_open & check.rises_steeply(), check.sizes
    groups = [[part] for part in np.flatnonzero(~scattered).tolist()]
    while len(groups) > 1:
        # The smallest goes first, so that no vague part can bridge two that differ.
        groups.sort(key=lambda group: sizes[group].sum())
        pairs, member = check.pairs(groups), np.zeros((len(groups), len(components)), bool)
        for row, group in zip(member, groups, strict=True):
            row[group] = True
        main = components[(member * sizes).argmax(axis=1)]
        kin, others = main == main[:, None], ~np.eye(len(groups), dtype=bool)
        # A small piece that was cut from a cloud is the oddest of many that could have been.
        luck = 1 + _LUCK * np.log(_FREE_SHARE / (member * parts.weight).max(axis=1)).clip(0)
        needed = np.maximum(np.maximum(luck, luck[:, None]), kin * _UNFORESEEN)
        alike = others & ~(pairs.clarity >= needed)
        mingled = member @ (touching & (parts.is_open | parts.is_open[:, None])) @ member.T
        alike |= others & mingled & _alike_at_home(pairs, luck)
        choices = [alike & pairs.comparable & (member @ touching @ member.T)]
        choices += [alike & pairs.comparable, alike]
        if len(groups) > most:
            choices += [others & kin, others]
        wanted = next((choice for choice in choices if choice.any()), None)
        if wanted is None:
            break
        clarity = np.where(wanted, np.nan_to_num(pairs.clarity), np.inf)
        a = int(wanted.any(axis=1).argmax() if alike.any() else clarity.min(axis=1).argmin())
        if not parts.is_debris[groups[a]].all():  # which is left to its surroundings
            groups[int(clarity[a].argmin())] += groups[a]
        del groups[a]
    return groups


def _alike_at_home(pairs: Pairs, luck: np.ndarray) -> np.ndarray:
    """The pairs that agree at their own radii, which is where the sampler weighs labels."""
    own, log_radii = np.log(pairs.d.diagonal()), np.log(pairs.radius.diagonal())
    equally_dense = np.abs(log_radii - log_radii[:, None]) < np.log(_LIKE_RADII)
    chance = MIN_ERRORS * luck * pairs.error.diagonal() * (luck > 1)
    gap = np.maximum(_HOLDS * equally_dense, np.maximum(chance, chance[:, None]))
    return np.abs(own - own[:, None]) < gap


def check_as_given(neighbors: DistinctNeighbors, probabilities: Array, seed: int) -> Findings:
    """The check on regions that it did not shape, from their (n, K) probabilities.

    Probes draw their labels, since the most probable ones would pick out chance extremes.
    """
    pool, K = random_rows(len(probabilities), seed), probabilities.shape[1]
    chances = to_host(probabilities.take(neighbors.backend.asarray(pool), axis=0))
    noise = np.random.default_rng([seed, 4]).exponential(size=chances.shape)
    labels = (chances / noise).argmax(axis=1)
    for rare in np.setdiff1d(np.arange(K), labels):  # its likeliest row stands for it
        pool, labels = np.append(pool, pool[chances[:, rare].argmax()]), np.append(labels, rare)
    return RadiusCheck(Probes(neighbors, pool, labels, seed)).findings([[k] for k in range(K)])
