"""Find rows that are copies of one another at some lower precision.

Around a point of dimension d, j log(r[j+1] / r[j]) is exponential with rate d for every rank j.
Copies show as a gap, after the last of them, that the ranks beyond it cannot explain.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuid._validation import row_pieces
from gpuid.backend import Array, backend_of, to_host
from gpuid.backend.reductions import places_at_ranks, true_places
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.repeats import differ_by_rounding, group_leaders
from gpuid.neighbors.sources import Source, pick, spread
from gpuid.neighbors.sources.precomputed import NeighborLists
from gpuid.neighbors.window import Window

DEPTH = 48  # neighbours that are read to judge a row
_MOST_COPIES = 32  # more are only known by their last bits
_LEAST_GAP = 3.0  # for each copy, so that small clusters of real points stay
_MOST_DIMENSION = 4.0  # that a gap is judged by, shared among the copies
_FALSE_ALARM = 1e-4
_FALSE_SHARE = 0.05  # of the rows that are taken for copies
_SUSPECTS = 6  # for each score and stride
_QUERIES = 32
_THINNING = 8


class Gaps(NamedTuple):
    """Each row's least plausible gap."""

    chance: np.ndarray  # of one so wide, or 1 for none
    size: np.ndarray  # the neighbours before it
    radius: np.ndarray  # the distance to the last of those


def copy_leaders(
    source: Source, lists: Lists, window: Window, rows: np.ndarray | None
) -> np.ndarray | None:
    """For each of ``rows``, the place of the first row that it copies; or None if none does."""
    (n, k), first = lists.distances.shape, lists.distances[:, 0].copy()
    if float(first.min()) == 0:
        own = true_places(first == 0)
        indices, distances = map(to_host, lists.take(source.home.asarray(own)))
        return group_leaders(n, own[np.nonzero(distances == 0)[0]], indices[distances == 0])
    if k < 2 or math.isinf(float(first.max())):
        return None
    second = lists.distances[:, 1].copy()
    scores = [first / second, second + 1e-9 * first]  # two rows may share their second distance
    if k > 2:
        scores.append(second / backend_of(second).xp.minimum(lists.distances[:, -1], 1e300))
    seen = _survey(source, rows, n, scores)
    if seen is None:
        return None
    if window.width:  # which may hide a row's copies
        lists = source.search(2, Window.itself(source.n_rows), rows)
    nearest = to_host(lists.distances[:, :2])
    reach = 2 * seen.radius[seen.size > 1].max(initial=0)
    suspects = (_LEAST_GAP * nearest[:, 0] < nearest[:, 1]) | (nearest[:, 1] <= reach)
    return _leaders(source, rows, n, np.flatnonzero(suspects))


def copies_are_common(source: Source, rows: np.ndarray | None, n: int) -> bool:
    """Whether a few rows show copies, before there is any search of them all."""
    places = spread(n, 8 * _QUERIES)
    gaps, _ = _examine(source, rows, n, places)
    return bool(_beyond_chance(gaps.chance, gaps.size, len(places)).any())


def check_no_large_groups(source: Source, lists: Lists, rows: np.ndarray | None) -> None:
    """Refuse rows that mostly come in groups of copies too large to merge.

    In a random part of the rows the groups are small, and so their gaps come into view. Noise
    has more dimensions than what it blurs, which tells such groups from clusters of real points.
    """
    n, rng = len(lists.indices), np.random.default_rng(0)
    if n < 20 * _MOST_COPIES or isinstance(source, NeighborLists):
        return
    queries = np.sort(rng.choice(n, 4 * _QUERIES, replace=False))
    own = to_host(lists.distances.take(source.home.asarray(queries), axis=0))
    nearest = np.median(own[:, 0])
    queries = pick(rows, queries)
    if _LEAST_GAP * _MOST_COPIES * nearest > np.median(source.between(queries, queries[::-1])):
        return  # such gaps would be wider than the data
    for thinning in _THINNING ** np.arange(1, int(math.log(n / DEPTH, _THINNING)) + 1):
        part = pick(rows, np.sort(rng.choice(n, n // thinning, replace=False)))
        found = source.search(DEPTH, Window.itself(source.n_rows), part, queries)
        most = min(_MOST_COPIES, len(part) // 20)
        logs = np.log(to_host(found.distances))
        n_copies = np.maximum(thinning * np.arange(1, most + 1), _MOST_COPIES)
        is_gap = np.diff(logs[:, : most + 1], axis=1) > np.log(_LEAST_GAP * n_copies)
        if is_gap.any(axis=1).mean() <= 0.5:
            continue
        # Each is about 1 / d: within the groups, and from one group to the next.
        within = np.log(own[:, 1] / own[:, 0]).mean()
        beyond = is_gap.any(axis=1)[:, None] & (np.arange(DEPTH) > is_gap.argmax(axis=1)[:, None])
        if np.mean(logs[:, -1:] - logs, where=beyond) > 1.5 * within:
            raise ValueError(
                "most rows lie in large groups of near-copies, which are about "
                f"{nearest:.2g} apart, so the dimension would be that of their noise. "
                "Keep one row of each group, or pass the groups' means. If they are clusters of "
                "real points, analyse each alone"
            )
        return  # a thinner part would show the outline of the data, and too low a dimension


def copies_nearest(distances: np.ndarray) -> np.ndarray:
    """Which new rows copy their nearest neighbour. A close one mistaken for a copy does no harm."""
    return widest_gaps(distances, 1).chance < _FALSE_ALARM


def widest_gaps(distances: np.ndarray, most: int) -> Gaps:
    """Judge the gaps after up to ``most`` neighbours, in sorted lists that may end in infinity."""
    ranks = np.arange(1, distances.shape[1])
    with np.errstate(invalid="ignore"):
        gaps = np.diff(np.log(np.maximum(distances, np.finfo(float).tiny)), axis=1)
    known = np.isfinite(gaps)
    gaps[~known] = 0
    shells = gaps * ranks
    count, total = (_sum_of_next(values, len(ranks))[:, :most] for values in (known, shells))
    few, nearby = (_sum_of_next(values, 8)[:, :most] for values in (known, shells))
    # 1 / d, erring high: seen from its outskirts, a cloud lies all at one distance.
    scale = np.maximum(total / np.maximum(count, 1), nearby / np.maximum(1.5 * few, 1))
    scale, shells = np.maximum(scale, ranks[:most] / _MOST_DIMENSION), shells[:, :most]
    # The first allows for how little the later ranks say of d. The second holds for any d >= 1.
    surprise = np.maximum(count * np.log1p(shells / scale / np.maximum(count, 1)), shells)
    surprise[gaps[:, :most] < np.log(_LEAST_GAP * ranks[:most])] = 0
    own, best = np.arange(len(distances)), surprise.argmax(axis=1)
    chance = np.where(distances[:, 0] == 0, 0, np.exp(-surprise[own, best]))
    return Gaps(chance, best + 1, distances[own, best])


def _sum_of_next(values: np.ndarray, count: int) -> np.ndarray:
    sums, width = values.cumsum(axis=1), values.shape[1]
    return sums[:, np.minimum(np.arange(width) + count, width - 1)] - sums


def _survey(source: Source, rows: np.ndarray | None, n: int, scores: list[Array]) -> Gaps | None:
    """The copies among a few rows, if any.

    The rows are chosen by the ranks of their scores, so that their order does not matter: the
    lowest ranks, the lowest multiples of 16, of 256 and so on, and ranks that are evenly spread.
    """
    widest = max(1, n // _QUERIES)
    strides = [16**power for power in range(math.ceil(math.log(widest, 16)))]
    levels = {stride: stride * np.arange(1, _SUSPECTS + 1) - 1 for stride in strides}
    levels[widest] = np.arange(widest // 2, n, widest)
    ranks = np.unique(np.concatenate(list(levels.values())))
    ranks = ranks[ranks < n]
    chosen = np.array([places_at_ranks(score, ranks) for score in scores])
    samples = {stride: chosen[:, np.isin(ranks, own)] for stride, own in levels.items()}
    samples[widest] = samples[widest][0]
    places = np.unique(np.concatenate([own.ravel() for own in samples.values()]))
    gaps, _ = _examine(source, rows, n, places)
    copies = np.zeros(len(places), bool)
    for stride, own in samples.items():
        among = np.isin(places, own)
        copies[among] |= _beyond_chance(gaps.chance[among], gaps.size[among], -(-n // stride))
    return Gaps(*(part[copies] for part in gaps)) if copies.any() else None


def _examine(
    source: Source, rows: np.ndarray | None, n: int, places: np.ndarray
) -> tuple[Gaps, np.ndarray]:
    """The gaps of some rows, and their neighbours."""
    lists = source.search(DEPTH, Window.itself(source.n_rows), rows, pick(rows, places))
    indices, distances = map(to_host, lists)
    most = min(_MOST_COPIES, max(2, n // 20))
    gaps = widest_gaps(distances, most)
    if source.has_values and n > most + 1:
        crowded = _last_bits_apart(source, rows, places, indices[:, most])
        gaps.chance[crowded], gaps.size[crowded] = 0, most + 1
        gaps.radius[crowded] = distances[crowded, most]
    return gaps, indices


def _beyond_chance(chance: np.ndarray, size: np.ndarray, n: int) -> np.ndarray:
    """Which gaps, of some out of n rows, mark copies: Benjamini and Hochberg's rule.

    It applies only once the widest gaps leave no doubt, so that clean data loses no row.
    """
    order = np.argsort(chance)
    expected = np.maximum(n * chance[order], np.finfo(float).tiny)
    passed = expected <= _FALSE_SHARE * np.arange(1, len(order) + 1)
    groups = np.ceil(np.cumsum(1 / (size[order] + 1)))  # a group's rows share one gap
    log_tail = groups * (1 + np.log(expected / 2 / groups))  # a bound on Poisson's
    if not (passed & (log_tail < math.log(_FALSE_ALARM))).any():
        return np.zeros(len(order), bool)
    return chance <= chance[order][passed][-1]


def _leaders(
    source: Source, rows: np.ndarray | None, n: int, suspects: np.ndarray
) -> np.ndarray | None:
    if len(suspects) == 0:
        return None
    parts, ends = [], []
    for piece in row_pieces(len(suspects), DEPTH, 2**23):
        gaps, indices = _examine(source, rows, n, suspects[piece])
        parts.append(gaps)
        ends.append(indices[np.arange(DEPTH) < gaps.size[:, None]])
    chance, size, radius = map(np.concatenate, zip(*parts, strict=True))
    copies = _beyond_chance(chance, size, n)
    if not copies.any():
        return None
    # Copies of one precision are about equally close. Those of a lower one get their own round.
    copies &= radius <= 3 * np.quantile(radius[copies], 0.75)
    wanted = np.repeat(copies, size)
    leaders = group_leaders(n, np.repeat(suspects, size)[wanted], np.concatenate(ends)[wanted])
    if source.has_values:
        _check_not_chained(source, rows, suspects[copies & (chance == 0)], leaders)
    return leaders


def _check_not_chained(
    source: Source, rows: np.ndarray | None, crowded: np.ndarray, leaders: np.ndarray
) -> None:
    """Refuse a cloud whose points are last bits apart, and which would shrink to one of them."""
    sizes = np.bincount(leaders)[leaders[crowded]]
    crowded = crowded[sizes > _MOST_COPIES]
    chained = ~_last_bits_apart(source, rows, crowded, leaders[crowded], leeway=4)
    if chained.sum() > 0.02 * len(leaders):
        raise ValueError(
            f"ties: {chained.sum() / len(leaders):.0%} of the points lie in chains only a few last "
            "bits apart, so their type is too coarse for this data. Compute it in float64, or "
            "subtract its offset before rounding it"
        )


def _last_bits_apart(
    source: Source, rows: np.ndarray | None, a: np.ndarray, b: np.ndarray, leeway: float = 1
) -> np.ndarray:
    alike = np.empty(len(a), bool)
    for piece, ends in source.values_in_pieces(pick(rows, np.stack([a, b], axis=1))):
        alike[piece] = differ_by_rounding(ends[:, 0], ends[:, 1], source.metric, leeway)
    return alike
