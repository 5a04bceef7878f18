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
    RadiusEstimator,
    ShareEstimator,
)
from gpuid.dimension.radii import (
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
    # Smaller groups get NaN, but the first is examined in any case, to have tables to fill.
    large = sizes >= min(FEWEST_POINTS, sizes.max())
    groups = np.flatnonzero(large).tolist()
    members = [_some_members(sample, labels, group, sizes[group]) for group in groups]
    queries = _queries(sample, labels, groups, members, sizes[groups])

    alone = [[place] for place in range(len(groups))]
    pieces = np.repeat(np.arange(len(groups)), [len(own) for own in members])
    at_one_radius = RadiusEstimator(queries)(alone)
    at_one_share = ShareEstimator(sample, np.concatenate(members), pieces)(alone)
    tables = _padded(at_one_radius, large), _padded(at_one_share, large)
    return Findings(
        *curves_and_plateaus(dict(zip(groups, queries, strict=True)), len(names)),
        pairs=judge_pairs(*tables, names, min_effect, alpha, has_only_lists(sample)),
    )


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


def _some_members(sample: DistinctNeighbors, labels: Array, group: int, size: int) -> np.ndarray:
    """Enough of a group's points, in random order."""
    pool = random_rows(len(labels), 0)
    members = pool[to_host(labels[sample.backend.asarray(pool)]) == group]
    return members if len(members) >= min(size, EQUAL_SIZE) else _all_members(labels, group)


def _all_members(labels: Array, group: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(true_places(labels == group))


def _queries(
    sample: DistinctNeighbors,
    labels: Array,
    groups: list[int],
    members: list[np.ndarray],
    sizes: np.ndarray,
) -> list[QuerySample]:
    """A group is searched among all points, so that a boundary is not taken for an edge.

    But if most of its neighbours are in other groups, those would hide its own dimension.
    """
    queries = sample_queries(sample, members, sizes, 0)
    for place, (group, own) in enumerate(zip(groups, members, strict=True)):
        around = sample.indices.take(sample.backend.asarray(own[:EQUAL_SIZE]), axis=0)
        nearest = to_host(labels[around.ravel()]).reshape(around.shape)[:, : queries[place].rank]
        if (nearest != group).mean() > 0.5 and not has_only_lists(sample):
            queries[place] = sample_queries_apart(sample, _all_members(labels, group), 0)
    return queries


def _padded(tables: Any, present: np.ndarray) -> Any:
    """Nested (group, other) tables, with NaN or False for the groups that are not ``present``."""
    if isinstance(tables, tuple):
        return type(tables)(*(_padded(table, present) for table in tables))
    padded = np.full((len(present), len(present)), False if tables.dtype == bool else np.nan)
    padded[np.ix_(present, present)] = tables
    return padded
