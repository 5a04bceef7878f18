"""Rank features by how they differ between regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gpuid._docstrings import shared_parameters
from gpuid._extras import require
from gpuid._validation import as_rows, row_pieces
from gpuid.backend import Array, backend_of, to_host
from gpuid.explain.comparison import Regions, labels_of
from gpuid.neighbors.metrics import Metric, wrapped
from gpuid.neighbors.options import Data, Period

if TYPE_CHECKING:
    import pandas as pd

_BINS = 16
_ROWS_PER_REGION = (500, 10_000)  # of the sample, which is smaller the more columns there are
_SAMPLED_VALUES = 2**24


@dataclass(frozen=True, eq=False, repr=False)
class FeatureRanking:
    """How each of D features differs between K regions. An empty region's row is NaN.

    Attributes
    ----------
    effect : (D,)
        From 0 (one distribution in all regions) to 1 (the feature tells the region): Cramér's V
        over about 16 bins, less what chance gives. So a change of spread counts, like a shift.
    effect_by_region : (K, D)
        The same, for each region against the rest.
    mean, sd : (K, D)
        Of all rows. They are circular for a periodic feature, with the mean within half a period
        of 0, or above 0 if no value is negative.
    contrast : (K, D)
        A region's mean minus that of the rest, in standard deviations of the whole.
    deviation, whole_sd : (K, D) and (D,)
        A region's mean minus that of the whole in the same unit, and that unit.
    names : tuple of str
        The features' names.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> int(gpuid.rank_features(truth, X).order[0])  # the clouds lie apart along column 0
    0
    """

    names: tuple[str, ...]
    effect: np.ndarray
    effect_by_region: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    contrast: np.ndarray
    deviation: np.ndarray
    whole_sd: np.ndarray

    @property
    def order(self) -> np.ndarray:
        """The features' positions, by falling effect."""
        shift = np.nan_to_num(np.abs(self.contrast)).max(axis=0)
        return np.lexsort((-shift, -self.effect.round(3)))

    @property
    def table(self) -> dict[str, np.ndarray]:
        """Columns with one row for each feature, in that order."""
        table = {"feature": np.array(self.names, dtype=object), "effect": self.effect}
        for k in self._regions():
            table |= {f"mean_{k}": self.mean[k], f"sd_{k}": self.sd[k]}
        order = self.order
        return {name: values[order] for name, values in table.items()}

    def to_pandas(self) -> "pd.DataFrame":
        return require("pandas", "tables").DataFrame(self.table)

    def summary(self) -> str:
        if len(self._regions()) < 2:
            return "There is one region, so no feature sets it apart."
        names = [f"column {name}" if name.isdecimal() else name for name in self.names]
        best = ", ".join(f"{names[j]} ({self.effect[j]:.2f})" for j in self.order[:5])
        return (
            f"The features that differ most between the regions, on a scale of 0 to 1, are {best}."
        )

    def __repr__(self) -> str:
        return self.summary()

    def _regions(self) -> list[int]:
        return np.flatnonzero(~np.isnan(self.mean[:, 0])).tolist()


@shared_parameters
def rank_features(
    regions: Regions, X: Data, names: Sequence[str] | None = None, *, period: Period = None
) -> FeatureRanking:
    """Rank the columns of X by how much their distribution differs between regions.

    Parameters
    ----------
    X : (N, D)
        The features that were segmented, or any others of the same rows.
    names : sequence of str, optional
        The names of the columns. A data frame has its own.
    period : float or (D,) sequence, optional
        As in `knn`. By default that of the result, if X has as many columns as its data.

    Returns
    -------
    FeatureRanking
        Each feature's ``effect``, and its mean and spread in each region.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> result = gpuid.hidalgo(X)
    >>> ranking = gpuid.rank_features(result, X, names=list("abcdef"))
    >>> ranking.names[ranking.effect.argmin()]  # the only axis that both clouds share
    'b'
    """
    labels, K = labels_of(regions)
    names = getattr(X, "columns", None) if names is None else names
    matrix = as_rows(X)
    n, D = matrix.shape
    names = tuple(map(str, range(D) if names is None else names))
    if (n, D) != (len(labels), len(names)):
        raise ValueError(
            f"X must have a row for each of {len(labels):,} labels and a column for each of "
            f"{len(names):,} names, got shape {matrix.shape}"
        )
    settings = getattr(regions, "settings", {})
    if period is None and settings.get("n_features") == D:
        period = settings["period"]
    periods = Metric.resolve("euclidean", period, D).periods
    periods = np.full(D, np.inf) if periods is None else periods

    present = np.flatnonzero(np.bincount(labels[labels >= 0], minlength=K))
    if not len(present):
        raise ValueError("no row has a region")
    members = [np.flatnonzero(labels == k) for k in present]
    effect, by_region = _effects(matrix, members, periods)
    *moments, whole_sd = _moments(matrix, labels, present, periods)
    filled = np.full((5, K, D), np.nan)
    filled[:, present] = by_region, *moments
    by_region, mean, sd, contrast, deviation = filled
    return FeatureRanking(names, effect, by_region, mean, sd, contrast, deviation, whole_sd)


def _effects(
    X: Array, members: list[np.ndarray], periods: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From a sample of each region, so that a small one is seen as sharply as a large one."""
    K, D, rng = len(members), X.shape[1], np.random.default_rng(0)
    if K == 1:
        return np.zeros(D), np.zeros((1, D))
    most = int(np.clip(_SAMPLED_VALUES // (K * D), *_ROWS_PER_REGION))
    drawn = [np.sort(rng.choice(m, most, replace=False)) if len(m) > most else m for m in members]
    n_drawn = np.array([len(rows) for rows in drawn])
    share = np.array([len(rows) for rows in members]) / sum(map(len, members))
    sample = to_host(X[backend_of(X).asarray(np.concatenate(drawn))])
    counts = np.concatenate(
        [
            _counts(sample[:, columns], n_drawn, periods[columns])
            for columns in row_pieces(D, len(sample), elements=2**20)
        ]
    )
    within = counts / n_drawn[:, None]
    whole = (share @ within)[:, None]
    distance = ((within - whole) ** 2 / np.where(whole > 0, whole, 1)).sum(axis=2)
    noise = (1 - 2 * share) / n_drawn + (share**2 / n_drawn).sum()
    chance = ((whole > 0).sum(axis=2) - 1) * noise
    # Scaled so that a feature which tells the region still reaches 1.
    by_region = (distance - chance) / np.maximum(1 / share - 1 - chance, 1e-9)
    overall = (distance - chance) @ share / np.maximum(K - 1 - chance @ share, 1e-9)
    return np.sqrt(overall.clip(0, 1)), np.sqrt(by_region.clip(0, 1)).T


def _counts(sample: np.ndarray, sizes: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """(column, region, bin), for a sample whose rows are in order of their regions."""
    values = np.array(sample.T, np.result_type(sample.dtype, np.float32), order="C")
    turns = np.isfinite(periods)
    values[turns] %= periods[turns, None]
    n_bins = int(np.clip(len(sample) // 20, 2, _BINS))
    cuts = np.arange(1, n_bins) * (len(sample) - 1) // n_bins
    rising = np.sort(values)
    blocks = [np.sort(block) for block in np.split(values, sizes.cumsum()[:-1], axis=1)]
    # A common value gets a bin of its own, and regions that do not overlap share no bin.
    common = np.where(rising[:, cuts] == rising[:, cuts + 1], rising[:, cuts], np.inf)
    above = np.nextafter(np.column_stack([common, *(block[:, -1] for block in blocks)]), np.inf)
    edges = np.sort(np.column_stack([rising[:, cuts], above, *(block[:, 0] for block in blocks)]))
    below = [[block[j].searchsorted(own) for block in blocks] for j, own in enumerate(edges)]
    return np.diff(below)


def _moments(
    X: Array, labels: np.ndarray, present: np.ndarray, periods: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The fields from ``mean`` to ``whole_sd``, in one pass over X."""
    turns = np.isfinite(periods)
    origin = to_host(X[:1])[0].astype(np.float64)
    extent = np.abs(to_host(X[:: max(1, len(X) // 100)]) - origin).max(axis=0)
    unit = np.where(turns, periods / (2 * np.pi), np.where(extent > 0, extent, 1))
    # Sums of x and x²/2, or for an angle of sin x and 1 − cos x, which are the same near 0.
    sums, sizes = np.zeros((2, len(present), X.shape[1])), np.zeros((len(present), 1))
    angles = slice(None) if turns.all() else np.flatnonzero(turns)
    is_signed = np.zeros(X.shape[1], bool)
    for rows in row_pieces(len(X), X.shape[1], elements=2**16):
        piece = to_host(X[rows])
        first = (piece - origin) / unit
        second = first * first / 2
        if turns.any():
            is_signed |= (piece < 0).any(axis=0)
            x = first[:, angles].astype(np.float32)  # whose sine is ten times quicker
            first[:, angles], second[:, angles] = np.sin(x), 2 * np.sin(x / 2) ** 2
        belongs = (labels[rows] == present[:, None]).astype(np.float64)
        sums += belongs @ first, belongs @ second
        sizes += belongs.sum(axis=1, keepdims=True)

    def mean_and_sd(sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, second = sums / sizes.clip(1)
        length = np.hypot(first, 1 - second).clip(np.exp(-(np.pi**2) / 6), 1)  # uniform at most
        variance = np.where(turns, -2 * np.log(length), 2 * second - first**2)
        return np.where(turns, np.arctan2(first, 1 - second), first), np.sqrt(variance.clip(0))

    total = sums.sum(axis=1, keepdims=True)
    mean, sd = mean_and_sd(sums, sizes)
    rest = mean_and_sd(total - sums, sizes.sum() - sizes)[0] if len(present) > 1 else mean
    whole, spread = mean_and_sd(total, sizes.sum(keepdims=True))
    contrast, deviation = (
        wrapped(mean - other, periods / unit) / np.where(spread > 0, spread, 1)
        for other in (rest, whole)
    )
    mean = wrapped(origin + mean * unit, periods)
    mean += np.where(turns & ~is_signed & (mean < 0), periods, 0)
    return mean, sd * unit, contrast, deviation, spread[0] * unit
