"""TWO-NN: Facco, d'Errico, Rodriguez and Laio, Scientific Reports 7:12140 (2017)."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
from gpuid._storage import PathLike
from gpuid._validation import check_choice
from gpuid.backend import Array, Device, backend_of, on_gpu_of_input
from gpuid.dimension.ratios import (
    Interval,
    check_level,
    gamma_interval,
    log_normal_interval,
    log_ratios,
    variance_inflation,
)
from gpuid.dimension.wording import on_bias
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

Method: TypeAlias = Literal["mle", "fit", "bayes"]
METHODS = get_args(Method)


@dataclass(frozen=True, eq=False)
class TwoNNResult:
    """One intrinsic dimension for a whole data set, as `twonn` returns it.

    Attributes
    ----------
    d : float
        The dimension at the distance between neighbours, noise included.
    interval, level : (float, float) and float
        An interval for ``d``, and the probability that it covers. It allows for sampling error
        only.
    method, metric : str
        The settings that were used.
    n_points, n_repeats : int
        The distinct rows that were fitted, and the rows that repeat another.
    exclude_window, stride : int
        The Theiler window, and the thinning of closely spaced frames. A stride of 1 keeps them all.
    log_mu : (n_points,)
        Each point's log(r₂/r₁), in the order of the input.
    notes : tuple of str
        What the search decided or warned of.

    Examples
    --------
    >>> X = gpuid.datasets.manifold("sphere", 2000, d=3)
    >>> low, high = gpuid.twonn(X).interval
    >>> bool(low < 3 < high)
    True
    """

    d: float
    interval: Interval
    level: float
    method: str
    n_points: int
    n_repeats: int
    metric: str
    exclude_window: int
    stride: int
    log_mu: Array = field(repr=False)
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Everything but ``log_mu``, ready for JSON."""
        return {item.name: getattr(self, item.name) for item in fields(self) if item.repr}

    def summary(self) -> str:
        low, high = self.interval
        how = {"mle": "", "fit": " by a linear fit", "bayes": " as a posterior mean"}[self.method]
        lines = [
            f"TWO-NN gives a dimension of {self.d:.2f}{how} ({100 * self.level:g}% interval "
            f"{low:.2f} to {high:.2f}), from {self.n_points:,} points.",
            "It is read at the distance between neighbours, where noise counts as dimensions.",
            *on_bias(np.array(self.interval)),
        ]
        if self.n_repeats:
            lines.append(f"{self.n_repeats:,} repeated rows count once.")
        return "\n".join([*lines, *self.notes])


@shared_parameters
@on_gpu_of_input
def twonn(
    X: Data,
    method: Method = "mle",
    *,
    level: float = 0.95,
    discard: float = 0.1,
    prior: tuple[float, float] = (1.0, 1.0),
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
) -> TwoNNResult:
    """Estimate one intrinsic dimension from the ratio μ of each point's two nearest distances.

    log μ is exponential with rate d. Intervals allow for the correlation of neighbours' ratios.
    Repeated rows count once. After thinning, a kept row counts for all that it replaces.

    Parameters
    ----------
    method : {"mle", "fit", "bayes"}
        ``"mle"`` is (N − 1) / Σ log μ. ``"fit"`` is the slope of the line through the origin of
        −log(1 − i/N) on the sorted log μ. ``"bayes"`` is the posterior mean.
    discard : float
        The share of largest ratios that ``"fit"`` leaves out.
    prior : (float, float)
        The shape and rate of the Gamma prior of ``"bayes"``.

    Returns
    -------
    TwoNNResult
        The dimension ``d`` and its ``interval``.

    See Also
    --------
    gride : The dimension at larger scales, above the noise.

    References
    ----------
    Facco, d'Errico, Rodriguez and Laio (2017). Estimating the intrinsic dimension of datasets by a
    minimal neighborhood information. Scientific Reports 7:12140. doi:10.1038/s41598-017-11873-y

    Examples
    --------
    >>> X = gpuid.datasets.manifold("sphere", 2000, d=3)
    >>> round(gpuid.twonn(X).d)
    3
    """
    check_choice("method", method, METHODS)
    check_level(level)
    if not 0 <= discard < 1:
        raise ValueError(f"discard must be at least 0 and under 1, got {discard}")
    if len(prior) != 2 or not all(0 < value < math.inf for value in prior):
        raise ValueError(f"prior must be a positive shape and rate, got {prior}")
    search = SearchOptions(
        metric, period, exclude_window, trajectory_lengths, positions,
        engine, device, client, progress, checkpoint, representatives,
    )  # fmt: skip
    neighbors = find_distinct(X, 2, 2, search)
    log_mu, indices = log_ratios(neighbors.distances), neighbors.indices
    if method == "fit":
        d, interval = _linear_fit(log_mu, indices, neighbors.weights, level, discard)
    elif method == "mle":
        d, interval = maximum_likelihood(log_mu, indices, neighbors.weights, level)
    else:
        total, inflation = _total_and_inflation(log_mu, indices, neighbors.weights)
        shape, rate = prior[0] + len(log_mu), prior[1] + total
        d, interval = shape / rate, gamma_interval(shape, rate, inflation, level)
    return TwoNNResult(
        d,
        interval,
        level,
        method,
        len(log_mu),
        neighbors.n_repeats,
        neighbors.metric,
        neighbors.exclude_window,
        neighbors.stride,
        neighbors.output_backend.asarray(log_mu),
        neighbors.notes,
    )


def maximum_likelihood(
    log_mu: Array, indices: Array, weights: Array | None, level: float
) -> tuple[float, Interval]:
    """``weights`` have mean 1, or are None if all points count alike."""
    n, (total, inflation) = len(log_mu), _total_and_inflation(log_mu, indices, weights)
    return (n - 1) / total, gamma_interval(n, total, inflation, level)


def _total_and_inflation(
    log_mu: Array, indices: Array, weights: Array | None
) -> tuple[float, float]:
    """The sufficient statistic, and by what factor its variance exceeds that of a plain sum."""
    total = float((log_mu if weights is None else weights * log_mu).sum())
    return total, variance_inflation(log_mu, indices) * design_effect(weights)


def design_effect(weights: Array | None) -> float:
    """The factor by which unequal weights with mean 1 raise the variance of a mean."""
    return 1.0 if weights is None else float((weights * weights).sum()) / len(weights)


def fit_coordinates(log_mu: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """The sorted log μ and −log(1 − i/N), for i = 1…N − 1. With weights, i is their sum so far."""
    xp, n = backend_of(log_mu).xp, len(log_mu)
    ranks = xp.arange(1, n) if weights is None else xp.cumsum(weights[xp.argsort(log_mu)])[:-1]
    return xp.sort(log_mu)[:-1], -xp.log1p(-ranks / n)


def _linear_fit(
    log_mu: Array, indices: Array, weights: Array | None, level: float, discard: float
) -> tuple[float, Interval]:
    xp, n = backend_of(log_mu).xp, len(log_mu)
    kept = math.floor(n * (1 - discard) + 1e-9)
    x, y = (values[:kept] for values in fit_coordinates(log_mu, weights))
    weighted = x if weights is None else x * weights[xp.argsort(log_mu)][: len(x)]
    if not float((x * x).sum()):
        raise ValueError(f"discard={discard} leaves no ratio above 1 among {n} points")
    d = float((weighted * y).sum() / (weighted * x).sum())
    # Sorted values are far from independent, so the usual error of a slope is much too small.
    # This is the first-order effect of each point on log d.
    influence = xp.minimum(d * log_mu, y[-1]) ** 2 / (2 * (y * y).sum())
    variance = n * float(influence.var()) * variance_inflation(influence, indices)
    variance = max(variance, 1 / n) * design_effect(weights)
    return d, log_normal_interval(d, math.sqrt(variance), level)
