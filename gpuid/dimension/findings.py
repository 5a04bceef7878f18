"""Examine labelled points: a curve and a plateau for each group, and a verdict on each pair."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuid.backend import Array, to_host
from gpuid.backend.reductions import count_labels, true_places
from gpuid.dimension.curves import CURVE_POINTS, find_plateau, radius_curve
from gpuid.dimension.pairs import (
    EQUAL_SIZE,
    FEWEST_POINTS,
    MIN_EFFECT,
    AtOneRadius,
    AtOneShare,
    RadiusEstimator,
    ShareEstimator,
)
from gpuid.dimension.radii import (
    RANK,
    Estimates,
    QuerySample,
    has_only_lists,
    random_rows,
    sample_queries,
    sample_queries_apart,
)
from gpuid.dimension.verdicts import ALPHA, Columns, judge_pairs
from gpuid.neighbors import DistinctNeighbors


class Findings(NamedTuple):
    """Fields of the same names are in `DimensionComparison` and `HidalgoResult`."""

    d_plateau: np.ndarray
    d_plateau_interval: np.ndarray
    radius_curves: Columns
    pairs: Columns


def examine_groups(
    sample: DistinctNeighbors,
    labels: Array,
    names: Sequence[str],
    min_effect: float = MIN_EFFECT,
    alpha: float = ALPHA,
) -> Findings:
    """``labels`` are (n,) places in ``names``. A point with the label past them is in no group."""
    sizes = count_labels(labels, len(names) + 1)[:-1]
    groups = np.flatnonzero(sizes >= FEWEST_POINTS).tolist()
    unknown = np.full((len(names), len(names)), np.nan)
    blank = Estimates(unknown, unknown, unknown)
    at_one_radius = AtOneRadius(unknown, blank, blank, blank, np.zeros(unknown.shape, bool))
    at_one_share, for_curves = AtOneShare(blank, blank), {}
    if groups:
        members = [some_members(sample, labels, group, sizes[group]) for group in groups]
        # Among all points, so that a boundary between groups is not taken for an edge.
        queries = sample_queries(sample, members, sizes[groups], 0)
        alone = [[place] for place in range(len(groups))]
        pieces = np.repeat(np.arange(len(groups)), [len(own) for own in members])
        by_share = ShareEstimator(sample, np.concatenate(members), pieces)
        at_one_radius = _filled(at_one_radius, RadiusEstimator(queries)(alone), groups)
        at_one_share = _filled(at_one_share, by_share(alone), groups)
        for group, own, among_all in zip(groups, members, queries, strict=True):
            for_curves[group] = among_all
            if _is_hidden(sample, labels, group, own):
                for_curves[group] = sample_queries_apart(sample, _all_members(labels, group), 0)
    pairs = judge_pairs(
        at_one_radius, at_one_share, names, min_effect, alpha, has_only_lists(sample)
    )
    return Findings(*curves_and_plateaus(for_curves, len(names)), pairs)


def curves_and_plateaus(
    queries: Mapping[int, QuerySample], n_groups: int
) -> tuple[np.ndarray, np.ndarray, Columns]:
    """The first three fields of `Findings`, with NaN for a group that has no queries."""
    curves = np.full((n_groups, 3, CURVE_POINTS), np.nan)
    plateaus = np.full((n_groups, 3), np.nan)
    for group, own in queries.items():
        radius, (d, error, _) = curve = radius_curve(own)
        curves[group], plateaus[group] = (radius, d, d * error), find_plateau(curve)
    columns = dict(zip(("radius", "d", "error"), curves.swapaxes(0, 1), strict=True))
    return plateaus[:, 0], plateaus[:, 1:], columns


def some_members(sample: DistinctNeighbors, labels: Array, group: int, size: int) -> np.ndarray:
    """Enough of a group's points, in random order."""
    pool = random_rows(len(labels), 0)
    members = pool[to_host(labels[sample.backend.asarray(pool)]) == group]
    return members if len(members) >= min(size, EQUAL_SIZE) else _all_members(labels, group)


def _all_members(labels: Array, group: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(true_places(labels == group))


def _is_hidden(sample: DistinctNeighbors, labels: Array, group: int, members: np.ndarray) -> bool:
    """Whether most of a group's neighbours are in others, whose dimension its curve would show."""
    around = sample.indices.take(sample.backend.asarray(members[:EQUAL_SIZE]), axis=0)
    theirs = to_host(labels[around.ravel()]).reshape(around.shape)[:, :RANK]
    return (theirs != group).mean() > 0.5 and not has_only_lists(sample)


def _filled(blank: Any, known: Any, groups: list[int]) -> Any:
    """``blank`` (group, other) tables, with the ``known`` ones of some groups written in."""
    if isinstance(blank, tuple):
        return type(blank)(*(_filled(*pair, groups) for pair in zip(blank, known, strict=True)))
    table = blank.copy()
    table[np.ix_(groups, groups)] = known
    return table
