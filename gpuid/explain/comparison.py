"""Compare regions by a variable that played no part in finding them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
from gpuid._extras import require
from gpuid._validation import checked_weights, known_values
from gpuid.backend import to_host
from gpuid.neighbors.metrics import wrapped
from gpuid.segmentation.result import HidalgoResult

if TYPE_CHECKING:
    import pandas as pd

Regions: TypeAlias = HidalgoResult | ArrayLike

_MOST_CODES = 12  # whole numbers with at most this many values are categories
_MOST_BINS = 60
_QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


@dataclass(frozen=True, eq=False)
class Comparison:
    """How one variable differs between regions.

    Attributes
    ----------
    table : dict of columns
        For a number, one row per region: ``n``, ``mean``, ``sd`` and quantiles. For a category,
        one row per region and ``value``: ``n``, and its ``share`` of the region. With weights,
        ``n`` still counts rows, ``weight`` is their total weight, and all else is weighted.
    effect : float
        From 0 (the regions say nothing about the variable) to 1 (they determine it): the
        correlation ratio η for a number, and Cramér's V for a category. There is no p-value,
        because frames and voxels are not independent.
    n_missing : int
        Rows left out, for having no value or no region.
    edges, counts : array or None
        For a number, its histogram: the edges of the bins, and a row of counts for each row of the
        table. Far outliers lie beyond the edges.
    is_biased : bool
        Whether the rows are those of a biased run without weights: see `as_sampled`.
    name : str
        The variable's name.
    categorical : bool
        Whether its values were taken as categories.
    n_regions : int
        The number of regions.

    Examples
    --------
    >>> compared = gpuid.compare_regions([0, 0, 1, 1], [0.5, 1.5, 4.5, 5.5], "rmsd")
    >>> compared.table["mean"].tolist()
    [1.0, 5.0]
    """

    name: str
    categorical: bool
    table: dict[str, np.ndarray]
    effect: float
    n_missing: int
    n_regions: int
    edges: np.ndarray | None = None
    counts: np.ndarray | None = None
    is_biased: bool = False

    def as_sampled(self) -> "Comparison":
        """The same, marked as that of a biased run which was not reweighted."""
        table = {key + "_as_sampled" * (key == "share"): own for key, own in self.table.items()}
        return replace(self, table=table, is_biased=True)

    def to_pandas(self) -> "pd.DataFrame":
        return require("pandas", "tables").DataFrame(self.table)

    def summary(self) -> str:
        regions = np.unique(self.table["region"])
        if len(regions) < 2:
            return f"All values of {self.name} lie in one region, so there is nothing to compare."
        measure = "Cramér's V" if self.categorical else "η"
        how = ", as sampled" * self.is_biased
        typical = zip(regions, typical_values(self), strict=True)
        lines = [
            f"{self.name} by region{how}: {measure} = {self.effect:.2f}, "
            "where 0 is no difference and 1 means that the region tells the value.",
            f"The {'commonest value' if self.categorical else 'median'} is "
            f"{', '.join(f'{value} in region {k}' for k, value in typical)}.",
        ]
        return "\n".join([*lines, *caveats_of(self)])


def typical_values(compared: Comparison) -> list[str]:
    """For each region that has values: their median, or the commonest and its share."""
    table = compared.table
    if not compared.categorical:
        return [f"{median:.3g}" for median in table["median"]]
    n_regions = len(np.unique(table["region"]))
    shares = table["share" if "share" in table else "share_as_sampled"].reshape(n_regions, -1)
    return [f"{table['value'][own.argmax()]} ({own.max():.0%})" for own in shares]


def caveats_of(compared: Comparison) -> Iterator[str]:
    table, name = compared.table, compared.name
    if compared.n_missing:
        yield f"{compared.n_missing:,} rows are left out of the comparison by {name}."
    if compared.categorical:
        n_regions = len(np.unique(table["region"]))
        n_values = len(table["n"]) // n_regions
        chance = np.sqrt((max(n_regions, n_values) - 1) / table["n"].sum())
        if n_values > _MOST_CODES and chance > 0.1:
            yield f"{name} has {n_values:,} values, so chance gives {chance:.2f} as its effect."


@shared_parameters
def compare_regions(
    regions: Regions,
    values: ArrayLike,
    name: str | None = None,
    *,
    categorical: bool | None = None,
    period: float | None = None,
    weights: ArrayLike | None = None,
) -> Comparison:
    """Tabulate an outside variable, such as a risk class or an RMSD, by region.

    Parameters
    ----------
    values : (N,)
        Numbers or categories, in the order of the rows. Missing values are left out.
    categorical : bool, optional
        By default text is categorical, and so are whole numbers with at most 12 values.
    period : float, optional
        The period of an angle. Each region's values are then counted within half a period of their
        circular mean, so its quantiles may run past the ends of the circle.
    weights : (N,), optional
        The weight of each row, as for a biased run. Rows of weight 0 are left out.
    name : str, optional
        What to call the variable in summaries and plots.

    Returns
    -------
    Comparison
        A ``table`` of the variable by region, and the size of the ``effect``.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> result = gpuid.hidalgo(X)
    >>> round(gpuid.compare_regions(result, truth, "cloud").effect, 1)
    1.0
    """
    if period is not None and not 0 < period < np.inf:
        raise ValueError(f"period must be positive and finite, got {period}")
    labels, n_regions = labels_of(regions)
    name = name or str(getattr(values, "name", None) or "value")
    if categorical is None and getattr(getattr(values, "dtype", None), "name", "") == "category":
        categorical = True
    values, known = known_values(values, len(labels), name)
    known &= labels >= 0
    own = None if weights is None else checked_weights(weights, len(labels))
    if own is not None:
        known &= own > 0
        own = own[known]
    if not known.any():
        raise ValueError(f"no row has both a region and a value of {name!r}")
    values = np.array(values[known].tolist()) if values.dtype == object else values[known]
    is_number = values.dtype.kind in "iuf"
    is_whole = is_number and not (values % 1).any()
    if categorical is None:
        categorical = not is_number or (
            is_whole and not period and len(np.unique(values)) <= _MOST_CODES
        )
    if categorical:
        table, effect = _by_category(labels[known], categories_of(values), own)
        return Comparison(name, True, table, effect, int((~known).sum()), n_regions)
    pairs = labels[known], values.astype(np.float64), own
    return Comparison(
        name,
        False,
        *_by_number(*pairs, period),
        int((~known).sum()),
        n_regions,
        *_histogram(*pairs),
    )


def categories_of(values: np.ndarray) -> np.ndarray:
    """Values that are not missing, as whole numbers, other numbers or text."""
    values = np.array(values.tolist()) if values.dtype == object else values
    if values.dtype.kind not in "iuf":
        return values.astype(str)
    return values if (values % 1).any() else values.astype(np.int64)


def labels_of(regions: Regions) -> tuple[np.ndarray, int]:
    """The labels on the host, and the number of regions."""
    labels = to_host(getattr(regions, "labels", regions))
    if labels.ndim != 1 or labels.dtype.kind not in "biu":
        raise TypeError("regions must be a result of hidalgo, or one whole number for each row")
    return labels.astype(np.int64), getattr(regions, "K", int(labels.max(initial=0)) + 1)


def _by_number(
    labels: np.ndarray, values: np.ndarray, weights: np.ndarray | None, period: float | None
) -> tuple[dict[str, np.ndarray], float]:
    regions = np.unique(labels)
    groups = [(_unwrapped(x, w, period), w) for x, w in _groups(labels, values, weights)]
    n, totals = (np.bincount(labels, own)[regions] for own in (None, weights))
    means = np.array([np.average(x, weights=w) for x, w in groups])
    variances = np.array(
        [np.average((x - mean) ** 2, weights=w) for (x, w), mean in zip(groups, means, strict=True)]
    )
    table = {"region": regions, "n": n} | ({} if weights is None else {"weight": totals})
    table |= {"mean": means, "sd": np.sqrt(variances * n / np.where(n > 1, n - 1, np.nan))}
    quantiles = np.array([_quantiles(x, w, list(_QUANTILES.values())) for x, w in groups])
    table |= dict(zip(_QUANTILES, quantiles.T, strict=True))
    if not np.ptp(values):
        return table, 0.0
    within = np.average(variances, weights=totals)
    gaps = wrapped(table["mean"][:, None] - table["mean"], np.array(period or np.inf))
    shares = totals / totals.sum()
    between = shares @ gaps**2 @ shares / 2
    return table, float(np.sqrt(between / ((between + within) or 1)))


def _groups(
    labels: np.ndarray, values: np.ndarray, weights: np.ndarray | None
) -> list[tuple[np.ndarray, np.ndarray | None]]:
    """The values and the weights in each region."""
    masks = (labels == k for k in np.unique(labels))
    return [(values[own], None if weights is None else weights[own]) for own in masks]


def _quantiles(values: np.ndarray, weights: np.ndarray | None, levels: list[float]) -> np.ndarray:
    if weights is None:
        return np.quantile(values, levels)
    return np.quantile(values, levels, method="inverted_cdf", weights=weights)


def _unwrapped(values: np.ndarray, weights: np.ndarray | None, period: float | None) -> np.ndarray:
    if period is None:
        return values
    centre = np.angle(np.average(np.exp(2j * np.pi / period * values), weights=weights))
    centre *= period / (2 * np.pi)
    centre += period * (centre < 0 <= values.min())  # angles from 0 to a full turn
    return centre + wrapped(values - centre, np.array(period))


def _histogram(
    labels: np.ndarray, values: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    groups = _groups(labels, values, weights)
    lows, highs = np.array([_quantiles(x, w, [0.01, 0.99]) for x, w in groups]).T
    margin = (highs.max() - lows.min()) or np.inf
    distinct = np.unique(values[(lows.min() - margin <= values) & (values <= highs.max() + margin)])
    n_bins = int(np.clip(np.sqrt(len(values)), 10, _MOST_BINS))
    span = distinct[-1] - distinct[0]
    if span:
        # Whole steps to a bin, or a share of a few contacts would look like a comb.
        step = max(float(np.median(np.diff(distinct))), span * 1e-9)
        width = step * np.ceil(span / step / n_bins)
    else:
        step = width = abs(distinct[0]) / 10 or 1.0
    edges = distinct[0] - step / 2 + width * np.arange(int((span + step / 2) / width) + 2)
    return edges, np.array([np.histogram(x, edges, weights=w)[0] for x, w in groups])


def _by_category(
    labels: np.ndarray, values: np.ndarray, weights: np.ndarray | None
) -> tuple[dict[str, np.ndarray], float]:
    regions, region_of = np.unique(labels, return_inverse=True)
    categories, category_of = np.unique(values, return_inverse=True)
    shape = len(regions), len(categories)
    cells = region_of * shape[1] + category_of
    n, counts = (np.bincount(cells, own, shape[0] * shape[1]) for own in (None, weights))
    counts = counts.reshape(shape)
    table = {
        "region": np.repeat(regions, shape[1]),
        "value": np.tile(categories, shape[0]),
        "n": n,
        **({} if weights is None else {"weight": counts.ravel()}),
        "share": (counts / counts.sum(axis=1, keepdims=True)).ravel(),
    }
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())
    chi2 = ((counts - expected) ** 2 / np.where(expected > 0, expected, 1)).sum()
    return table, float(np.sqrt(chi2 / counts.sum() / max(1, min(shape) - 1)))
