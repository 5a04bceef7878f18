"""`compare_dimensions`: whether groups that are already known differ in dimension."""

import math
from collections.abc import Sized
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpuid._storage import PathLike
from gpuid._validation import known_values
from gpuid.backend import Device, on_gpu_of_input, to_host
from gpuid.dimension.findings import examine_groups
from gpuid.dimension.pairs import FEWEST_POINTS, MIN_EFFECT
from gpuid.dimension.radii import KNOWN
from gpuid.dimension.ratios import log_ratios, refuse_ties
from gpuid.dimension.two_nn import maximum_likelihood
from gpuid.dimension.verdicts import ALPHA
from gpuid.dimension.wording import on_dimensions, on_pairs, with_interval
from gpuid.neighbors import DistinctNeighbors
from gpuid.neighbors.distinct import find_distinct
from gpuid.neighbors.options import (
    Cluster,
    Data,
    EngineName,
    MetricName,
    Period,
    SearchOptions,
    Width,
)

_MOST_GROUPS = 200  # the work grows with the number of pairs
_N_NEIGHBORS = 20


@dataclass(frozen=True, eq=False, repr=False)
class DimensionComparison:
    """The dimensions of G groups, and a verdict on each two. All arrays are NumPy's.

    Attributes
    ----------
    groups, sizes : (G,)
        The labels in sorted order, and how many rows have each.
    d, d_interval : (G,) and (G, 2)
        TWO-NN among each group's own points, with a 95% interval. It moves with a group's size and
        density, so judge differences by ``pairs``. A group of under 12 points has NaN.
    d_plateau, d_plateau_interval : (G,) and (G, 2)
        The dimension above the noise, or NaN where the radius curve has no plateau.
    radius_curves : dict
        Each group's dimension "d", and its standard "error", against "radius". All are (G, 12).
    pairs : dict of columns
        For each two groups, at the places "low" and "high" of ``groups``: a "verdict", which is
        "different", "same" or "undecided", and its "reason" in words. It rests on "d_low" and
        "d_high" at one "radius", and on "d_low_at_share" and "d_high_at_share".
    min_effect, alpha : float
        As they were given.
    notes : tuple of str
        What the search decided, and its warnings.
    """

    groups: np.ndarray
    sizes: np.ndarray
    d: np.ndarray
    d_interval: np.ndarray
    d_plateau: np.ndarray
    d_plateau_interval: np.ndarray
    radius_curves: dict[str, np.ndarray]
    pairs: dict[str, np.ndarray]
    min_effect: float
    alpha: float
    notes: tuple[str, ...]

    def summary(self) -> str:
        """A table of the groups, and the verdicts in words."""
        names = [str(group) for group in self.groups]
        width = max(map(len, ["group", *names]))
        lines = [f"{'group':>{width}} {'rows':>11}  {'d (95% interval)':<23} plateau"]
        for k, name in enumerate(names):
            d = with_interval(self.d[k], self.d_interval[k])
            plateau = with_interval(self.d_plateau[k], self.d_plateau_interval[k])
            lines.append(f"{name:>{width}} {self.sizes[k]:>11,}  {d:<23} {plateau}")
        lines += on_pairs(self.pairs, "Groups", names)
        lines += on_dimensions(self.d_interval, self.d_plateau_interval)
        return "\n".join([*lines, *self.notes])

    def __repr__(self) -> str:
        return self.summary()


@on_gpu_of_input
def compare_dimensions(
    X: Data,
    groups: ArrayLike,
    *,
    min_effect: float = MIN_EFFECT,
    alpha: float = ALPHA,
    metric: MetricName | None = None,
    period: Period = None,
    exclude_window: Width = None,
    trajectory_lengths: ArrayLike | None = None,
    positions: ArrayLike | None = None,
    representatives: ArrayLike | None = None,
    engine: EngineName = "auto",
    device: Device = "auto",
    client: Cluster = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> DimensionComparison:
    """Test whether groups of rows differ in dimension, and not only in density or width.

    Two groups are "different" only if one is the higher both at one radius and in balls that hold
    one share of each group's points. `hidalgo` judges its regions in the same way.

    Parameters
    ----------
    X : (N, D) array or data frame, or what `knn` returns
        A repeated row counts once, in the group of its first copy.
    groups : (N,)
        A label for each row, as numbers or text, with at most 200 different values. Rows whose
        label is missing belong to no group.
    min_effect : float
        The least difference that counts, as a share of the lower dimension.
    alpha : float
        The largest chance that sampling error makes a group "different" from any other.
    metric, ..., checkpoint
        How neighbours are found: see `knn`.

    Returns
    -------
    DimensionComparison

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.CASES["apart_90_10"]()
    >>> gpuid.compare_dimensions(X, truth).pairs["verdict"].tolist()
    ['different']
    """
    if not 0 <= min_effect < math.inf:
        raise ValueError(f"min_effect must be at least 0, as in 0.1 for 10%, got {min_effect}")
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, such as 0.01, got {alpha}")
    search = SearchOptions(
        metric, period, exclude_window, trajectory_lengths, positions,
        engine, device, client, progress, checkpoint, representatives,
    )  # fmt: skip
    shape = getattr(X, "shape", ())
    values, codes = _coded(groups, shape[0] if shape and isinstance(shape[0], int) else None)
    sample = find_distinct(X, _N_NEIGHBORS, 2, search)
    if len(codes) != len(sample.representatives):
        known_values(groups, len(sample.representatives), "groups")  # which says so

    labels, names = codes[to_host(sample.rows)], [f"group {value}" for value in values]
    findings = examine_groups(sample, sample.backend.asarray(labels), names, min_effect, alpha)
    own = np.array([_own_twonn(sample, labels == k) for k in range(len(values))])
    return DimensionComparison(
        groups=values,
        sizes=np.bincount(codes)[: len(values)],
        d=own[:, 0],
        d_interval=own[:, 1:],
        **findings._asdict(),
        min_effect=min_effect,
        alpha=alpha,
        notes=sample.notes,
    )


def _coded(groups: ArrayLike, n_rows: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The different labels, and each row's place among them. A missing label is past the last."""
    if not isinstance(groups, Sized) or isinstance(groups, str):
        raise TypeError(f"groups must hold one label for each row, got {groups!r}")
    labels, known = known_values(groups, n_rows or len(groups), "groups")
    present = np.array(labels[known].tolist()) if labels.dtype == object else labels[known]
    values, places = np.unique(present, return_inverse=True)
    if not 0 < len(values) <= _MOST_GROUPS:
        raise ValueError(
            f"groups must have 1 to {_MOST_GROUPS} different labels, got {len(values):,}. "
            "Cut a continuous variable into ranges first"
        )
    codes = np.full(len(labels), len(values), np.uint8)
    codes[known] = places
    return values, codes


def _own_twonn(sample: DistinctNeighbors, is_member: np.ndarray) -> tuple[float, float, float]:
    """TWO-NN among some of the points, and its interval."""
    rows = to_host(sample.rows)[is_member]
    if len(rows) < FEWEST_POINTS:
        return math.nan, math.nan, math.nan
    indices, distances = map(to_host, sample.source.search(2, sample.window, rows))
    known = np.isfinite(distances[:, 1])  # a window, or a given graph, may leave a list short
    if known.mean() < KNOWN:
        return math.nan, math.nan, math.nan
    log_mu = np.full(len(rows), log_ratios(distances[known]).mean())
    log_mu[known] = log_ratios(distances[known])
    refuse_ties(log_mu)
    weights = np.ones(len(rows)) if sample.weights is None else to_host(sample.weights)[is_member]
    d, interval = maximum_likelihood(log_mu, indices, weights / weights.mean(), 0.95)
    return d, *interval
