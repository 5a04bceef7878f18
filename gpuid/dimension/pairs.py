"""Two ways to estimate the dimensions of two groups on equal terms.

At one radius, among all points, the estimates are blind to density. In balls that hold one share of
each group's own points, they are blind to width. Noise that both groups share moves the two gaps
in opposite directions. docs/model.md has the reasoning.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuid.backend import to_host
from gpuid.dimension.radii import DEPTH, Estimates, QuerySample, has_only_lists
from gpuid.neighbors import DistinctNeighbors

MIN_EFFECT = 0.1  # the estimates' own bias differs this much between shapes of one dimension
LARGEST_BALL = 0.25  # a ball with more of a group than this sees its outline, not its dimension
EQUAL_SIZE = 1024  # the most points of a group that an estimate at one share uses
FEWEST_POINTS = 16  # from which a quarter of a group is enough for an estimate
_WIDER = 1.3  # times the radius: curves that only cross have parted there

# Groups are put together from pieces, each with a query sample: for each group, its pieces.
Groups = Sequence[Sequence[int]]


def gap(table: Estimates) -> np.ndarray:
    """From a (group, other) table of the group's estimates: how far its log d is the higher."""
    return np.log(table.d / table.d.T)


def gap_error(table: Estimates) -> np.ndarray:
    return np.hypot(table.error, table.error.T)


class AtOneRadius(NamedTuple):
    """(group, other) tables."""

    radius: np.ndarray  # the own radius of the sparser one
    common: Estimates  # there
    wider: Estimates  # a little farther out, or the same where the lists end
    own: Estimates  # each at its own radius
    comparable: np.ndarray  # whether the lists reach, and balls hold little of the denser one


class AtOneShare(NamedTuple):
    """(group, other) tables."""

    common: Estimates
    narrower: Estimates  # at about a third of that share: curves that only cross have parted there


class RadiusEstimator:
    """Estimates at one radius, for any groups of some pieces."""

    def __init__(self, samples: list[QuerySample]) -> None:
        self._samples = samples
        self._sizes = np.array([sample.size for sample in samples])
        self._own_radii = np.array([sample.radius for sample in samples])
        self._radii = np.unique([self._own_radii, _WIDER * self._own_radii])
        self._sums = np.stack([sample.sums(self._radii) for sample in samples])

    def __call__(self, groups: Groups) -> AtOneRadius:
        pieces = [list(group) for group in groups]
        curves = Estimates.from_sums(np.stack([self._sums[own].sum(axis=0) for own in pieces]))

        def at(radii: np.ndarray) -> Estimates:
            places = np.searchsorted(self._radii, radii)
            return Estimates(*(np.take_along_axis(field, places, 1) for field in curves))

        own_radius = np.array([[self._own_radius(own)] * len(pieces) for own in pieces])
        radius = np.maximum(own_radius, own_radius.T)
        own, common, wider = at(own_radius), at(radius), at(_WIDER * radius)
        # Only the ball's growth counts: near a denser sheet, even its own radius holds many rows.
        sizes = np.array([[self._sizes[own].sum()] for own in pieces])
        ball = common.ball / own.ball * self._samples[0].rank / sizes
        is_small = np.where(own_radius < own_radius.T, ball, ball.T) <= LARGEST_BALL
        wider = wider.where(np.isfinite(gap(wider)), common)
        return AtOneRadius(radius, common, wider, own, np.isfinite(gap(common)) & is_small)

    def _own_radius(self, pieces: list[int]) -> float:
        """That of the piece which holds the median point."""
        by_radius = np.array(pieces)[self._own_radii[pieces].argsort()]
        below = self._sizes[by_radius].cumsum()
        return float(self._own_radii[by_radius[np.searchsorted(below, below[-1] / 2)]])


class ShareEstimator:
    """Estimates at one share of the points, for any groups of some pieces.

    Both groups of a pair are thinned to one size, and each is searched among its own points.
    """

    def __init__(self, neighbors: DistinctNeighbors, rows: np.ndarray, pieces: np.ndarray) -> None:
        """``rows`` are points in random order, and ``pieces`` says where each belongs."""
        self._neighbors, self._pieces = neighbors, pieces
        self._rows = neighbors.input_rows(rows)
        self._known: dict[tuple[frozenset[int], int], np.ndarray] = {}

    def __call__(self, groups: Groups) -> AtOneShare:
        members = [self._rows[np.isin(self._pieces, group)][:EQUAL_SIZE] for group in groups]
        # Sizes go in steps of half an octave, so that many pairs share a search.
        sizes = [round(2 ** (math.floor(2 * math.log2(len(own))) / 2)) for own in members]
        tables = np.full((2, 3, len(groups), len(groups)), np.nan)
        for a, b in np.argwhere(~np.eye(len(groups), dtype=bool)):
            size = min(sizes[a], sizes[b])
            if size >= FEWEST_POINTS and not has_only_lists(self._neighbors):
                if (key := (frozenset(groups[a]), size)) not in self._known:
                    self._known[key] = self._estimate(members[a], size)
                tables[..., a, b] = self._known[key]
        return AtOneShare(*(Estimates(*table) for table in tables))

    def whole(self) -> np.ndarray:
        """Both estimates, from all of its points as one group."""
        return self._estimate(self._rows, len(self._rows))

    def _estimate(self, queries: np.ndarray, size: int) -> np.ndarray:
        """Both estimates, from the neighbours among the first ``size`` queries."""
        ranks = ranks_at_one_share(size)
        source, window = self._neighbors.source, self._neighbors.window
        lists = source.search(ranks[0], window, np.sort(queries[:size]), np.sort(queries))
        distances = to_host(lists.distances)
        return np.array([levina_bickel(distances[:, :rank], size) for rank in ranks])


def ranks_at_one_share(size: int) -> tuple[int, int]:
    """The neighbours in a ball among ``size`` points, and in a narrower one."""
    k = min(DEPTH, int(LARGEST_BALL * size))
    return k, k // 4 + 2


def levina_bickel(distances: np.ndarray, size: int) -> tuple[float, float, float]:
    """The fields of `Estimates`, from some queries' distances among ``size`` points."""
    n_queries, k = distances.shape
    with np.errstate(all="ignore"):  # a window may leave a list short
        values = np.log(distances[:, -1:] / distances[:, :-1]).mean(axis=1)
        # The queries vary, and so does the sample that they all share.
        error = values.std() / values.mean() * math.sqrt(1 / n_queries + 1 / size)
        return 1 / values.mean() if np.isfinite(error) else math.nan, error, k / size
