"""Dimension against scale. Noise raises it at small scales, and curvature at large ones."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
from gpuid._extras import require
from gpuid._layout import Block, Table, as_html, as_text
from gpuid._storage import PathLike
from gpuid._validation import check_integer
from gpuid.backend import Array, Device, backend_of, on_gpu_of_input
from gpuid.dimension.ratios import (
    Interval,
    check_level,
    log_normal_interval,
    log_ratios,
    variance_of_sum,
)
from gpuid.dimension.two_nn import maximum_likelihood
from gpuid.dimension.wording import with_interval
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

if TYPE_CHECKING:
    import pandas as pd

_MOST_SUBSETS = 8


@dataclass(frozen=True, eq=False)
class ScaleResult:
    """The dimension at S scales, smallest first. A plateau is the manifold's dimension.

    Attributes
    ----------
    method : str
        The estimator that gave it.
    scale : (S,)
        The mean of the two distances whose ratio is taken.
    d, interval : (S,) and (S, 2)
        The dimension at each scale, and its interval.
    n_points, n_neighbors : (S,)
        The size of the sample, and the rank of the farther neighbour.

    Examples
    --------
    >>> X = gpuid.datasets.manifold("sphere", 2000, d=3)
    >>> gpuid.gride(X, max_neighbors=16).n_neighbors.tolist()
    [2, 4, 8, 16]
    """

    method: str
    scale: np.ndarray
    d: np.ndarray
    interval: np.ndarray
    n_points: np.ndarray
    n_neighbors: np.ndarray

    def to_dict(self) -> dict[str, list[float]]:
        """The columns of a table, ready for JSON."""
        low, high = self.interval.T
        columns = {"scale": self.scale, "d": self.d, "d_low": low, "d_high": high}
        columns |= {"n_points": self.n_points, "n_neighbors": self.n_neighbors}
        return {name: values.tolist() for name, values in columns.items()}

    def to_pandas(self) -> "pd.DataFrame":
        return require("pandas", "tables").DataFrame(self.to_dict())

    def summary(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        return as_html(self._blocks())

    def _blocks(self) -> list[Block]:
        headline = f"By {self.method}, the dimension is {self.d[0]:.2f} at the smallest scale"
        if len(self.d) > 1:
            headline += f", and {self.d[-1]:.2f} at the largest"
        columns = {
            "scale": [f"{scale:.3g}" for scale in self.scale],
            "dimension": list(map(with_interval, self.d, self.interval)),
        }
        advice = "Noise raises the dimension at small scales. Look for a range where it is level."
        return [[f"{headline}."], Table(columns, ("scale",)), [advice]]


def _result(method: str, rows: list[tuple[float, float, Interval, int, int]]) -> ScaleResult:
    return ScaleResult(method, *map(np.array, zip(*rows, strict=True)))


@shared_parameters
@on_gpu_of_input
def decimation(
    X: Data,
    *,
    min_points: int = 100,
    level: float = 0.95,
    seed: int = 0,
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
) -> ScaleResult:
    """Estimate the dimension at growing scales, by TWO-NN on random halves, quarters and so on.

    Each scale pools the ratios of up to eight disjoint subsets, and each subset needs a search.

    Parameters
    ----------
    min_points : int
        The size of the smallest subsets.
    seed : int
        The seed that chooses the subsets.

    Returns
    -------
    ScaleResult
        The dimension at each scale.

    See Also
    --------
    gride : The same question, answered from one search.

    References
    ----------
    Facco, d'Errico, Rodriguez and Laio (2017). Estimating the intrinsic dimension of datasets by a
    minimal neighborhood information. Scientific Reports 7:12140. doi:10.1038/s41598-017-11873-y

    Examples
    --------
    >>> X = gpuid.datasets.manifold("sphere", 2000, d=3)
    >>> gpuid.decimation(X, min_points=500).d.round().tolist()
    [3.0, 3.0, 3.0]
    """
    min_points = check_integer("min_points", min_points, 3)
    check_level(level)
    search = SearchOptions(
        metric, period, exclude_window, trajectory_lengths, positions,
        engine, device, client, progress, checkpoint, representatives,
    )  # fmt: skip
    neighbors = find_distinct(X, 2, 2, search)
    xp, n = neighbors.backend.xp, len(neighbors.rows)
    rng = np.random.default_rng(seed)
    rows, parts, size = [], [neighbors], n
    while True:
        distances = xp.concatenate([part.distances for part in parts])
        indices = xp.concatenate([part.indices + i * size for i, part in enumerate(parts)])
        weights = None
        if neighbors.weights is not None:
            weights = xp.concatenate(
                [xp.ones(size) if p.weights is None else p.weights for p in parts]
            )
        d, interval = maximum_likelihood(log_ratios(distances), indices, weights, level)
        rows.append((float(distances.mean()), d, interval, size, 2))
        size //= 2
        if size < min_points:
            return _result("decimation", rows)
        subsets = rng.choice(n, (min(n // size, _MOST_SUBSETS), size), replace=False)
        parts = [neighbors.subset(subset, 2) for subset in subsets]


@shared_parameters
@on_gpu_of_input
def gride(
    X: Data,
    *,
    max_neighbors: int = 64,
    level: float = 0.95,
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
) -> ScaleResult:
    """Estimate the dimension at growing scales, from the distances to neighbours k and 2k.

    This is Gride, for k = 1, 2, 4 and so on. It uses all points and one search.

    Parameters
    ----------
    max_neighbors : int
        The rank of the farthest neighbour to use.

    Returns
    -------
    ScaleResult
        The dimension at each scale.

    See Also
    --------
    decimation : Larger scales from smaller samples.

    References
    ----------
    Denti, Doimo, Laio and Mira (2022). The generalized ratios intrinsic dimension estimator.
    Scientific Reports 12:20005. doi:10.1038/s41598-022-20991-1

    Examples
    --------
    >>> X = gpuid.datasets.manifold("sphere", 2000, d=3)
    >>> gpuid.gride(X, max_neighbors=8).d.round().tolist()
    [3.0, 3.0, 3.0]
    """
    max_neighbors = check_integer("max_neighbors", max_neighbors, 2)
    check_level(level)
    search = SearchOptions(
        metric, period, exclude_window, trajectory_lengths, positions,
        engine, device, client, progress, checkpoint, representatives,
    )  # fmt: skip
    neighbors = find_distinct(X, max_neighbors, 2, search)
    indices, distances, weights = neighbors.indices, neighbors.distances, neighbors.weights
    n, depth = distances.shape
    rows = []
    for k in (2**power for power in range(depth.bit_length() - 1)):
        near, far = distances[:, k - 1], distances[:, 2 * k - 1]
        if k == 1:
            d, interval = maximum_likelihood(log_ratios(distances), indices, weights, level)
        else:
            log_mu = neighbors.backend.xp.log(far / near).clip(1e-12, None)
            d, scores, information = _gride_likelihood(
                log_mu, 1.0 if weights is None else weights, k
            )
            # Farther pairs mostly correlate negatively, so leaving them out errs on the wide side.
            variance = variance_of_sum(scores, indices[:, :k], distances[:, :k])
            interval = log_normal_interval(d, math.sqrt(variance) / information / d, level)
        rows.append((float((near + far).mean()) / 2, d, interval, n, 2 * k))
    return _result("gride", rows)


def _gride_likelihood(log_mu: Array, weights: Array | float, k: int) -> tuple[float, Array, float]:
    """The best d for the density d (μ^d − 1)^(k−1) / μ^((2k−1)d+1), its scores and information.

    The score is convex and falls in d, so Newton's method cannot overshoot from below.
    """
    xp, n = backend_of(log_mu).xp, len(log_mu)
    d = (n - 1) / (2 * float((weights * log_mu).sum()))  # the score is positive here
    while True:
        inside = -xp.expm1(-d * log_mu)
        scores = (n - 1) / (n * d) + (k - 1) * log_mu / inside - (2 * k - 1) * log_mu
        scores, curvature = weights * scores, weights * (log_mu / inside) ** 2 * (1 - inside)
        information = (n - 1) / d**2 + (k - 1) * float(curvature.sum())
        step = float(scores.sum()) / information
        if not step > 1e-10 * d:
            return d, scores, information
        d += step
