"""The linear dimension, for comparison: it counts every direction that a manifold bends into."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gpuid._docstrings import shared_parameters
from gpuid._layout import counted
from gpuid._validation import as_matrix, row_pieces
from gpuid.backend import (
    CPU,
    Array,
    Backend,
    Device,
    memory,
    on_gpu_of_input,
    select_backend,
    to_host,
)
from gpuid.neighbors.metrics import Metric, wrapped
from gpuid.neighbors.options import Data, MetricName, Period


@dataclass(frozen=True, eq=False)
class PCAResult:
    """The linear dimension of a data set, as `pca_dimension` returns it.

    Attributes
    ----------
    d : int
        How many principal components hold the share ``variance`` of the total.
    variance : float
        As it was given.
    participation_ratio : float
        1 / Σ explained², a dimension that needs no threshold.
    explained : array
        Each component's share of the variance, largest first.

    Examples
    --------
    >>> flat = gpuid.pca_dimension(gpuid.datasets.manifold("cube", d=3, n_features=10))
    >>> round(flat.participation_ratio)
    3
    """

    d: int
    variance: float
    participation_ratio: float
    explained: np.ndarray = field(repr=False)

    def to_dict(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name != "explained"}

    def summary(self) -> str:
        return (
            f"PCA needs {counted(self.d, 'component')} for {100 * self.variance:g}% of the "
            f"variance. The participation ratio is {self.participation_ratio:.1f}."
        )


@shared_parameters
@on_gpu_of_input
def pca_dimension(
    X: Data,
    variance: float = 0.95,
    *,
    metric: MetricName = "euclidean",
    period: Period = None,
    device: Device = "auto",
) -> PCAResult:
    """Count the principal components that hold most of the variance.

    This counts every direction that a manifold bends into, so it usually exceeds the intrinsic
    dimension.

    Parameters
    ----------
    X : (N, D) array
        One row for each point.
    variance : float
        The share of the total variance that the components must hold.
    metric : {"euclidean", "periodic", "cosine", "correlation"}
        Periodic columns are cut opposite their circular mean. With the cosine or the correlation
        metric, the rows are normalised first.

    Returns
    -------
    PCAResult
        The count ``d``, and the ``participation_ratio``.

    Examples
    --------
    >>> X = gpuid.datasets.manifold("sphere", 2000, d=3)
    >>> gpuid.pca_dimension(X).d
    4
    """
    if not 0 < variance <= 1:
        raise ValueError(f"variance must be above 0 and at most 1, got {variance}")
    backend = select_backend(device)
    X = as_matrix(X)
    xp, side = backend.xp, min(X.shape)
    memory.require(backend, 32 * side * X.shape[1], "PCA", "give it a sample of the rows.")
    pieces = _centred_pieces(X, metric, period, backend)
    if X.shape[1] <= len(X):
        products = sum(piece.T @ piece for piece in pieces)
    else:  # the same eigenvalues from the smaller matrix
        whole = xp.concatenate(list(pieces))
        products = whole @ whole.T
    eigenvalues = to_host(xp.linalg.eigvalsh(products))[::-1].clip(0)
    if not eigenvalues[0]:
        raise ValueError("all rows are the same, so there are no principal components")
    explained = eigenvalues / eigenvalues.sum()
    d = int(np.searchsorted(np.cumsum(explained), variance - 1e-12)) + 1
    return PCAResult(d, variance, float(1 / (explained**2).sum()), explained)


def principal_plane(X: np.ndarray, metric: str = "euclidean", period: Period = None) -> np.ndarray:
    """The rows' first two principal components, for a picture. Give it a sample of large data."""
    centred = np.concatenate(list(_centred_pieces(X, metric, period, CPU)))
    axes = np.random.default_rng(0).normal(size=(centred.shape[1], 8))
    for _ in range(8):  # subspace iteration, which stays quick with thousands of columns
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    left, singular, _ = np.linalg.svd(centred @ axes, full_matrices=False)
    return (left * singular)[:, :2]


def _centred_pieces(X: Array, name: str, period: Period, backend: Backend) -> Iterator[Array]:
    """Float64 rows with mean 0, scaled together so that their squares cannot overflow."""
    if name == "precomputed":
        raise ValueError("PCA needs coordinates, not metric='precomputed'")
    metric, xp = Metric.resolve(name, period, X.shape[1]), backend.xp
    metric.check_rows(X)
    periods = metric.periods_on(backend)

    def pieces() -> Iterator[Array]:
        for rows in row_pieces(len(X), X.shape[1], elements=2**20):
            yield metric.prepare(X[rows], backend).astype(xp.float64)

    origin = next(pieces())[0]
    if periods is not None:
        rate = 2 * np.pi / periods
        sine, cosine = (sum(f(p * rate).sum(axis=0) for p in pieces()) for f in (xp.sin, xp.cos))
        turns = xp.arctan2(sine, cosine) / (2 * np.pi)
        origin = xp.where(rate > 0, turns * xp.where(rate > 0, periods, 0), origin)
    mean, extent = 0, 0.0
    for piece in pieces():
        offsets = wrapped(piece - origin, periods)
        mean, extent = mean + offsets.sum(axis=0) / len(X), max(extent, float(abs(offsets).max()))
    for piece in pieces():
        yield (wrapped(piece - origin, periods) - mean) / (extent or 1.0)
