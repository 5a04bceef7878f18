"""Turn a proposal into regions: join its components until all that are left differ in dimension."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuid.backend.sampler_arrays import MAX_K
from gpuid.dimension.pairs import (
    MIN_EFFECT,
    AtOneRadius,
    RadiusEstimator,
    ShareEstimator,
    gap,
    gap_error,
)
from gpuid.dimension.radii import Estimates, QuerySample, sample_queries
from gpuid.dimension.ratios import log_ratios, refuse_ties
from gpuid.neighbors import DistinctNeighbors
from gpuid.segmentation.components import SMALL_SHARE, Components, find_components
from gpuid.segmentation.proposals import Proposal, Proposals
from gpuid.segmentation.regions import Regions, regions_from

_MIN_ERRORS = 2.0  # standard errors that a gap must span
_SELECTION = 0.7  # the standardised gap to add for each e-fold of size under SMALL_SHARE
_STEEP = 0.2  # a rise in log d that curvature does not give so close to a point
_FOR_GIVEN_K = 0.75  # of the usual threshold, for exactly as many regions as the caller expects
_OTHER_THRESHOLDS = (0.6, 1.5)  # between which the gaps of other seeds would lie

Groups = list[list[int]]


def decide(
    sample: DistinctNeighbors, proposals: Iterable[Proposals], K: int | None
) -> Iterator[Regions]:
    """Decisions, for as long as more are wanted."""
    for own in proposals:
        yield (regions := merge_regions(sample, own, K))
        # If the restarts agree, the doubt lies in the merging, and not in the sweeps.
        if (others := list(own.runners_up())) and regions.restarts_agree():
            yield from (merge_regions(sample, other, K) for other in others)


def merge_regions(sample: DistinctNeighbors, proposals: Proposals, K: int | None) -> Regions:
    """One decision: at most K regions, of which no two differ only in density or only in width."""
    seed, most = proposals.seed, K or MAX_K
    if K and (exact := proposals.exactly(K)):
        regions = _merged(sample, exact, most, seed, _FOR_GIVEN_K)
        if regions.count == K:
            return regions
    # Spare labels break regions up, and density may use up those that a boundary needs.
    proposal = proposals.by_score()
    if proposal.n_labels == 1:
        proposal = proposals.overlapping() or proposal
    return _merged(sample, proposal, most, seed)


def _merged(
    sample: DistinctNeighbors, proposal: Proposal, most: int, seed: int, threshold: float = 1
) -> Regions:
    components = find_components(sample, proposal.splits[0], seed)
    if len(components.sizes) == 1:
        robust = proposal.n_labels > 1 or proposal.first_gain < min(_OTHER_THRESHOLDS)
        return regions_from(proposal, components, [[0]], robust)
    queries = sample_queries(sample, components.members(), components.sizes, seed)
    for component in np.flatnonzero(~components.is_porous):  # before a grid can hide in a region
        refuse_ties(log_ratios(queries[component].near.distances))
    at_one_radius = RadiusEstimator(queries)
    at_one_share = ShareEstimator(sample, components.pool, components.of_pool)
    kept = np.flatnonzero(~_are_scattered(components, queries, at_one_radius)).tolist()

    def joined(threshold: float) -> Groups:
        """Join groups whose standardised gap is under ``threshold``."""
        groups = [[component] for component in kept]
        while len(groups) > 1:
            # The smallest goes first, so that no vague group can bridge two that differ.
            groups.sort(key=lambda group: components.sizes[group].sum())
            by_radius = at_one_radius(groups)
            gaps = _gaps_beyond_density(by_radius, _interleaved(components, groups))
            gaps /= _selection_penalty(components, groups)
            if not (gaps < threshold).any():  # so density explains no more, but width may
                gaps = _standardised(*at_one_share(_main_clouds(components, groups)))
            if (gaps < threshold).any():
                a, b = _alike_pair(gaps / threshold, _adjacent(components, groups))
            elif len(groups) > most:
                a, b = _cheapest_pair(by_radius.own, _sizes(components, groups))
            else:
                break
            groups[b] += groups[a]
            del groups[a]
        return groups if not proposal.overlapping or _are_extensive(components, groups) else [kept]

    groups = joined(threshold)
    robust = all(len(joined(factor * threshold)) == len(groups) for factor in _OTHER_THRESHOLDS)
    return regions_from(proposal, components, groups, robust)


def _standardised(*tables: Estimates) -> np.ndarray:
    """Each pair's mean gap, where 1 is the least that matters and that chance does not explain.

    It is NaN for a group and itself, and where nothing is known.
    """
    gaps = np.mean([np.abs(gap(table)) for table in tables], axis=0)
    errors = np.mean([gap_error(table) for table in tables], axis=0)
    np.fill_diagonal(gaps, np.nan)
    return gaps / np.maximum(np.log1p(MIN_EFFECT), _MIN_ERRORS * errors)


def _gaps_beyond_density(estimates: AtOneRadius, interleaved: np.ndarray) -> np.ndarray:
    """The gaps at one radius. Where none suits both groups, each has only its own to show.

    Interleaved groups must differ at their own radii too, since that is where the sampler weighs
    labels. Otherwise nothing would hold the boundary between them.
    """
    at_one_radius, own = (
        _standardised(estimates.common, estimates.wider),
        _standardised(estimates.own),
    )
    gaps = np.where(estimates.comparable, at_one_radius, own)
    return np.where(interleaved, np.fmin(gaps, own), gaps)


def _selection_penalty(components: Components, groups: Groups) -> np.ndarray:
    """A small piece that was cut from a cloud is the oddest of many that could have been.

    So the gap must be this many times as wide. A piece that nothing touches was not cut.
    """
    shares = components.sizes / components.sizes.sum()
    shares = np.where(components.is_porous, components.largest_piece, shares)
    shares[components.is_isolated] = 1
    largest = np.array([shares[group].max() for group in groups])
    penalty = 1 + _SELECTION * np.log(SMALL_SHARE / largest).clip(0)
    return np.maximum(penalty, penalty[:, None])


def _are_scattered(
    components: Components, queries: list[QuerySample], at_one_radius: RadiusEstimator
) -> np.ndarray:
    """Which components are made of clusters so small that their balls end in the next cluster.

    Their dimension rises steeply from the nearest neighbours outward. They are left to their
    surroundings, unless even their nearest neighbours show more dimensions than any larger has.
    """
    estimates = at_one_radius([[component] for component in range(len(queries))])
    near, wider = estimates.common.d.diagonal(), estimates.wider.d.diagonal()
    twonn, error = np.array([sample.twonn() for sample in queries]).T
    rise = np.log(np.fmax(near, wider) / np.minimum(twonn, near))
    is_steep = rise > np.maximum(_STEEP, _MIN_ERRORS * error)
    is_low = ((twonn[:, None] < twonn) & (components.sizes[:, None] < components.sizes)).any(axis=1)
    return components.is_porous & is_steep & is_low


def _main_clouds(components: Components, groups: Groups) -> Groups:
    """Each group's largest component and those next to it: one cloud has a width, and many none."""
    return [
        [other for other in group if other == main or components.adjacent[main, other]]
        for main, group in zip(_largest(components, groups), groups, strict=True)
    ]


def _alike_pair(gaps: np.ndarray, adjacent: np.ndarray) -> tuple[int, int]:
    """The first group that is like another, and the likest. Adjacent groups have precedence."""
    alike = gaps < 1
    if (alike & adjacent).any():
        alike &= adjacent
    first = int(alike.any(axis=1).argmax())
    return first, int(np.where(alike[first], gaps[first], np.inf).argmin())


def _cheapest_pair(own: Estimates, sizes: np.ndarray) -> tuple[int, int]:
    """The groups whose union loses the least fit, by Ward's criterion."""
    loss = np.nan_to_num(gap(own)) ** 2 / (1 / sizes + 1 / sizes[:, None])
    np.fill_diagonal(loss, np.inf)
    a, b = divmod(int(loss.argmin()), len(sizes))
    return a, b


def _are_extensive(components: Components, groups: Groups) -> bool:
    """Whether each group runs all through the data, unlike a cloud's core or its chance clumps."""
    return all(components.largest_piece[group].max() > 2 * SMALL_SHARE for group in groups)


def _interleaved(components: Components, groups: Groups) -> np.ndarray:
    is_porous = components.is_porous[_largest(components, groups)]
    return _adjacent(components, groups) & is_porous & is_porous[:, None]


def _largest(components: Components, groups: Groups) -> list[int]:
    return [group[components.sizes[group].argmax()] for group in groups]


def _adjacent(components: Components, groups: Groups) -> np.ndarray:
    to_components = np.array([components.adjacent[group].any(axis=0) for group in groups])
    return np.array([to_components[:, group].any(axis=1) for group in groups])


def _sizes(components: Components, groups: Groups) -> np.ndarray:
    return np.array([components.sizes[group].sum() for group in groups])
