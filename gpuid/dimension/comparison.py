"""`compare_dimensions`: whether groups that are already known differ in dimension."""

import json
import math
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
from gpuid._layout import Block, Table, as_html, as_text
from gpuid._messages import recording
from gpuid._storage import PathLike
from gpuid._validation import known_values
from gpuid.backend import CPU, Device, on_gpu_of_input, to_host
from gpuid.dimension.findings import examine_groups
from gpuid.dimension.pairs import FEWEST_POINTS, MIN_EFFECT
from gpuid.dimension.radii import KNOWN
from gpuid.dimension.ratios import log_ratios, refuse_ties
from gpuid.dimension.sets import examine_sets, notes_by_set, on_equal_terms, search_sets
from gpuid.dimension.two_nn import maximum_likelihood, twonn
from gpuid.dimension.verdicts import ALPHA, Columns
from gpuid.dimension.wording import on_all_pairs, on_dimensions, on_pairs, with_interval
from gpuid.io.features import listing
from gpuid.neighbors import DistinctNeighbors
from gpuid.neighbors.distinct import find_distinct
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.options import (
    Cluster,
    Data,
    EngineName,
    MetricName,
    Period,
    SearchOptions,
    Width,
)
from gpuid.neighbors.sources.precomputed import renumbering

_MOST_GROUPS = 500  # the work grows with the number of pairs
_N_NEIGHBORS = 20


@dataclass(frozen=True, eq=False, repr=False)
class DimensionComparison:
    """The dimensions of G groups, and a verdict on each two. All arrays are NumPy's.

    Attributes
    ----------
    groups : (G,)
        The labels in sorted order, or the names of the sets in the order given.
    sizes, n_points : (G,)
        The rows of each, and how many of those were read as independent points.
    d, d_interval : (G,) and (G, 2)
        TWO-NN among each group's own points, with a 95% interval. It moves with a group's size and
        density, so judge differences by ``pairs``. A group of under 16 points has NaN.
    d_plateau, d_plateau_interval : (G,) and (G, 2)
        The dimension above the noise, or NaN where the radius curve has no plateau.
    radius_curves : dict
        Each group's dimension "d", and its standard "error", against "radius". All are (G, 12).
    pairs : dict of columns
        For each two groups, at the places "low" and "high" of ``groups``: a "verdict", which is
        "different", "same" or "undecided", and its "reason" in words. It rests on "d_low" and
        "d_high" at one "radius", and on "d_low_at_share" and "d_high_at_share".
    common_radius : bool
        False for sets that share no space. Their "radius" is NaN, and "d_low" and "d_high" are read
        among near neighbours.
    min_effect, alpha : float
        As they were given.
    notes : tuple of str
        What the search decided, and its warnings.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> found = gpuid.compare_dimensions(X, truth)
    >>> found.sizes.tolist(), found.named_pairs["verdict"].tolist()
    ([600, 400], ['different'])
    """

    groups: np.ndarray
    sizes: np.ndarray
    n_points: np.ndarray
    d: np.ndarray
    d_interval: np.ndarray
    d_plateau: np.ndarray
    d_plateau_interval: np.ndarray
    radius_curves: dict[str, np.ndarray]
    pairs: dict[str, np.ndarray]
    common_radius: bool
    min_effect: float
    alpha: float
    notes: tuple[str, ...]

    @property
    def table(self) -> Columns:
        """A row for each group, as columns that `pandas.DataFrame` takes."""
        estimates = self.d, *self.d_interval.T, self.d_plateau, *self.d_plateau_interval.T
        names = [f"{name}{end}" for name in ("d", "d_plateau") for end in ("", "_low", "_high")]
        counts = {"group": self.groups, "rows": self.sizes, "points": self.n_points}
        return counts | dict(zip(names, estimates, strict=True))

    @property
    def named_pairs(self) -> Columns:
        """``pairs``, with each "group" and the "other" by name."""
        names = {"group": self.groups[self.pairs["low"]], "other": self.groups[self.pairs["high"]]}
        return names | {
            name.replace("_low", "").replace("_high", "_other"): values
            for name, values in self.pairs.items()
            if name not in ("low", "high")
        }

    def to_dict(self) -> dict[str, Any]:
        """Both tables and the settings, ready for JSON."""
        facts = {"groups": self.table, "pairs": self.named_pairs, "notes": self.notes}
        facts |= {name: getattr(self, name) for name in ("common_radius", "min_effect", "alpha")}
        text = json.dumps(
            facts, default=lambda x: x.tolist() if isinstance(x, np.ndarray) else str(x)
        )
        return json.loads(text, parse_constant=lambda name: None)

    def summary(self) -> str:
        """A table of the groups, and the verdicts in words."""
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        return as_html(self._blocks())

    def _blocks(self) -> list[Block]:
        kind, names = "group" if self.common_radius else "set", list(map(str, self.groups))
        verdicts = list(on_pairs(self.pairs, kind, names))
        if len(names) > 2:
            headline = on_all_pairs(self.pairs, kind, len(names))
        else:
            headline = verdicts.pop() if verdicts else f"There is only one {kind}."
        columns = {kind: names, "rows": [f"{size:,}" for size in self.sizes]}
        if (self.n_points != self.sizes).any():
            columns["used"] = [f"{size:,}" for size in self.n_points]
        columns["dimension"] = list(map(with_interval, self.d, self.d_interval))
        columns["plateau"] = list(map(with_interval, self.d_plateau, self.d_plateau_interval))
        if len(names) > 2 and any(lower := self._lower_groups()):
            columns["higher than"] = [listing(own, 3) for own in lower]
        caveats = list(on_dimensions(self.d_interval, self.d_plateau_interval))
        if not self.common_radius:
            caveats.append(
                "The sets lie in different spaces, so they are compared at equal sample size. "
                "A set can read higher because it has more noise for its width."
            )
        elif len(names) > 1:
            caveats.append("Go by the verdicts: a dimension moves with a group's size and density.")
        return [[headline], Table(columns, ("rows", "used")), verdicts, caveats, self.notes]

    def _lower_groups(self) -> list[list[str]]:
        """For each group, those from which it differs by being the higher."""
        lower: list[list[str]] = [[] for _ in self.groups]
        for row in np.flatnonzero(self.pairs["verdict"] == "different"):
            a, b = self.pairs["low"][row], self.pairs["high"][row]
            if self.pairs["d_low_at_share"][row] < self.pairs["d_high_at_share"][row]:
                a, b = b, a
            lower[a].append(str(self.groups[b]))
        return lower

    def __repr__(self) -> str:
        return self.summary()


@shared_parameters
@on_gpu_of_input
def compare_dimensions(
    X: Data | Mapping[Any, Data],
    groups: ArrayLike | None = None,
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

    Two groups are "different" only if one is the higher both at a common radius and at equal
    sample size. `hidalgo` judges its regions in the same way.

    Sets that share no space have no common radius. They are cut to one size, get one window, and
    are "different" only if one is the higher both among near neighbours and in wide balls.

    Parameters
    ----------
    X : (N, D) array or data frame, or what `knn` returns; or a mapping from names to such sets
        A repeated row counts once, in the group of its first copy. Sets may differ in their numbers
        of rows and of columns, and the keywords of the search apply to each.
    groups : (N,)
        A label for each row, as numbers or text, with at most 500 different values. Rows whose
        label is missing belong to no group. A mapping takes none.
    min_effect : float
        The least difference that counts, as a share of the lower dimension.
    alpha : float
        The largest chance that sampling error makes a group "different" from any other.

    Returns
    -------
    DimensionComparison
        Each group's dimension and plateau, and a verdict on each two groups.

    References
    ----------
    Facco, d'Errico, Rodriguez and Laio (2017). Estimating the intrinsic dimension of datasets by a
    minimal neighborhood information. Scientific Reports 7:12140. doi:10.1038/s41598-017-11873-y

    Levina and Bickel (2004). Maximum likelihood estimation of intrinsic dimension. Advances in
    Neural Information Processing Systems 17.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.CASES["apart_90_10"]()
    >>> gpuid.compare_dimensions(X, truth).pairs["verdict"].tolist()
    ['different']
    >>> sets = {d: gpuid.datasets.manifold("sphere", 500 * d, d=d) for d in (2, 4)}
    >>> gpuid.compare_dimensions(sets).n_points.tolist()
    [1000, 1000]
    """
    if not 0 <= min_effect < math.inf:
        raise ValueError(f"min_effect must be at least 0, as in 0.1 for 10%, got {min_effect}")
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, such as 0.01, got {alpha}")
    search = SearchOptions(
        metric, period, exclude_window, trajectory_lengths, positions,
        engine, device, client, progress, checkpoint, representatives,
    )  # fmt: skip
    if isinstance(X, Mapping):
        if groups is not None:
            raise TypeError("the keys of a mapping name its sets, so leave out groups")
        return _compare_sets(X, search, min_effect, alpha)
    if groups is None:
        raise TypeError("give groups, one label for each row, or a mapping from names to arrays")
    return _compare_groups(X, groups, search, min_effect, alpha)


def _compare_groups(
    X: Data, groups: ArrayLike, search: SearchOptions, min_effect: float, alpha: float
) -> DimensionComparison:
    shape = getattr(X, "shape", ())
    values, codes = _coded(groups, shape[0] if shape and isinstance(shape[0], int) else None)
    sample = find_distinct(X, _N_NEIGHBORS, 2, search)
    if len(codes) != len(sample.representatives):
        known_values(groups, len(sample.representatives), "groups")  # which says so

    labels, names = codes[to_host(sample.rows)], [f"group {value}" for value in values]
    findings = examine_groups(sample, sample.backend.asarray(labels), names, min_effect, alpha)
    n_missing = int((codes == len(values)).sum())
    left_out = [f"{n_missing:,} rows have no label, or a blank such as NA, and are in no group."]
    own = np.array([_own_twonn(sample, labels == k) for k in range(len(values))])
    return DimensionComparison(
        groups=values,
        sizes=np.bincount(codes)[: len(values)],
        n_points=np.bincount(labels, minlength=len(values))[: len(values)],
        d=own[:, 0],
        d_interval=own[:, 1:],
        **findings._asdict(),
        common_radius=True,
        min_effect=min_effect,
        alpha=alpha,
        notes=(*sample.notes, *left_out * (n_missing > 0)),
    )


def _compare_sets(
    sets: Mapping[Any, Data], search: SearchOptions, min_effect: float, alpha: float
) -> DimensionComparison:
    named = {str(name): X for name, X in sets.items()}
    if not 0 < len(named) == len(sets) <= _MOST_GROUPS:
        raise ValueError(f"give 1 to {_MOST_GROUPS} sets with different names, got {len(sets):,}")
    names, whole = list(named), search_sets(named, _N_NEIGHBORS, search)
    with recording() as said:
        samples = on_equal_terms(whole, _N_NEIGHBORS)
    own = [twonn(sample) for sample in samples]
    d = np.array([result.d for result in own])
    return DimensionComparison(
        groups=np.array(names),
        sizes=np.array([len(sample.representatives) for sample in whole]),
        n_points=np.array([result.n_points for result in own]),
        d=d,
        d_interval=np.array([result.interval for result in own]),
        **examine_sets(samples, d, names, min_effect, alpha)._asdict(),
        common_radius=False,
        min_effect=min_effect,
        alpha=alpha,
        notes=(*notes_by_set(whole, names), *said),
    )


def _coded(groups: ArrayLike, n_rows: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The different labels, and each row's place among them. A missing label is past the last."""
    if not isinstance(groups, Sized) or isinstance(groups, str):
        raise TypeError(f"groups must hold one label for each row, got {groups!r}")
    if isinstance(groups, np.ma.MaskedArray):
        groups = groups.tolist()  # with None for what is masked
    labels, known = known_values(groups, n_rows or len(groups), "groups")
    present = np.array(labels[known].tolist()) if labels.dtype == object else labels[known]
    if present.ndim != 1 or present.dtype == object:
        present = np.array([str(label) for label in labels[known]])  # such as tuples
    values, places = np.unique(present, return_inverse=True)
    if len(values) > _MOST_GROUPS or len(values) == len(present):
        raise ValueError(
            f"groups must have 1 to {_MOST_GROUPS} different labels that repeat, got "
            f"{len(values):,} in {len(present):,} rows. A continuous variable names no groups"
        )
    if values.dtype.kind == "f" and not (values % 1).any() and np.abs(values).max() < 2**53:
        values = values.astype(np.int64)  # as a column of labels is read if it has gaps
    codes = np.full(len(labels), len(values), np.min_scalar_type(len(values)))
    codes[known] = places
    return values, codes


def _two_nearest(sample: DistinctNeighbors, is_member: np.ndarray) -> Lists:
    """Among some of the points. Only those whose lists hold no two of them are searched again."""
    places = np.flatnonzero(is_member)
    chosen, each = sample.backend.asarray(places), np.arange(len(places))[:, None]
    indices, distances = Lists(sample.indices, sample.distances).take(chosen).to(CPU)
    is_own = is_member[indices]
    first = is_own.argmax(axis=1)
    is_own[each[:, 0], first] = False
    ranks = np.column_stack([first, is_own.argmax(axis=1)])
    lists = Lists(renumbering(len(is_member), places)[indices[each, ranks]], distances[each, ranks])
    if len(short := np.flatnonzero(~is_own[each[:, 0], ranks[:, 1]])):
        rows = to_host(sample.rows[chosen])
        lists.put(short, sample.source.search(2, sample.window, rows, rows[short]).to(CPU))
    return lists


def _own_twonn(sample: DistinctNeighbors, is_member: np.ndarray) -> tuple[float, float, float]:
    """TWO-NN among some of the points, and its interval."""
    if (size := int(is_member.sum())) < FEWEST_POINTS:
        return math.nan, math.nan, math.nan
    indices, distances = _two_nearest(sample, is_member)
    known = np.isfinite(distances[:, 1])  # a window, or a given graph, may leave a list short
    if known.mean() < KNOWN:
        return math.nan, math.nan, math.nan
    log_mu = np.full(size, log_ratios(distances[known]).mean())
    log_mu[known] = log_ratios(distances[known])
    refuse_ties(log_mu)
    weights = np.ones(size) if sample.weights is None else to_host(sample.weights)[is_member]
    d, interval = maximum_likelihood(log_mu, indices, weights / weights.mean(), 0.95)
    return d, *interval
