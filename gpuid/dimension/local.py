"""A continuous estimate of the dimension at each point."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
from gpuid._storage import PathLike
from gpuid._validation import check_choice, check_integer, row_pieces
from gpuid.backend import Array, Device, on_gpu_of_input, to_host
from gpuid.backend.sampler_loops import graph_loops
from gpuid.dimension.radii import random_rows
from gpuid.dimension.ratios import shell_sums
from gpuid.neighbors import DistinctNeighbors
from gpuid.neighbors.distinct import TIE, find_distinct
from gpuid.neighbors.options import (
    Cluster,
    Data,
    EngineName,
    MetricName,
    Period,
    SearchOptions,
    Width,
)

_WANTED_ERROR = 0.02  # relative, at which automatic smoothing stops ...
_MOST_STEPS = 16  # ... unless it takes this many steps, as it can on a curve
_SHARING = 2.0  # a distance serves both its ends, which doubles the variance of a wide average
_BINS = 8
_DENSER = 2.0  # a neighbour is no peer if it is this many of its own radii away


@dataclass(frozen=True, eq=False)
class LocalDimension:
    """One estimate for each input row. The arrays are CuPy's if the input was on a GPU.

    Attributes
    ----------
    d, error : (N,)
        The dimension, and its standard error from sampling.
    radius : (N,)
        The distance to the farthest neighbour that was read. With noise, ``d`` depends on it, so
        compare only points whose radii are alike.
    smoothing : int
        The steps of averaging over neighbours.
    notes : tuple of str
        What the search decided or warned of.

    Examples
    --------
    >>> X = gpuid.datasets.manifold("sphere", 2000, d=3)
    >>> local = gpuid.local_dimension(X)
    >>> local.d.shape, round(float(local.d.mean()))
    ((2000,), 3)
    """

    d: Array
    error: Array
    radius: Array
    smoothing: int
    notes: tuple[str, ...] = ()

    def summary(self) -> str:
        low, median, high = np.quantile(to_host(self.d), [0.05, 0.5, 0.95])
        return (
            f"The median local dimension is {median:.2f}, and 90% of the rows have one from "
            f"{low:.2f} to {high:.2f}."
        )


@shared_parameters
@on_gpu_of_input
def local_dimension(
    X: Data,
    *,
    n_neighbors: int = 20,
    smoothing: int | Literal["auto"] = "auto",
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
) -> LocalDimension:
    """Estimate the dimension at each point, from its neighbours' distances.

    The mean of log(r_k / r_j) over the nearer neighbours estimates 1/d (Levina and Bickel, 2004).
    That, and not d, is averaged over the graph, so smoothing adds no bias on one manifold.

    Parameters
    ----------
    n_neighbors : int
        How many neighbours each point reads.
    smoothing : int or "auto"
        How often each point takes its neighbours' mean. ``"auto"`` goes on until the typical error
        is 2%, and 0 gives each point's own estimate, whose error is about 23%.

    Returns
    -------
    LocalDimension
        The dimension ``d`` of each row, with its ``error`` and the ``radius`` at which it was read.

    References
    ----------
    Levina and Bickel (2004). Maximum likelihood estimation of intrinsic dimension. Advances in
    Neural Information Processing Systems 17.

    Examples
    --------
    >>> X = gpuid.datasets.manifold("sphere", 2000, d=3)
    >>> bool(abs(gpuid.local_dimension(X).d - 3).max() < 0.5)
    True
    """
    automatic = isinstance(smoothing, str)
    if automatic:
        check_choice("smoothing, if not an integer,", smoothing, ("auto",))
    most = _MOST_STEPS if automatic else check_integer("smoothing", smoothing, 0)
    search = SearchOptions(
        metric, period, exclude_window, trajectory_lengths, positions,
        engine, device, client, progress, checkpoint, representatives,
    )  # fmt: skip
    neighbors = find_distinct(X, check_integer("n_neighbors", n_neighbors, 3), 3, search)
    inverse_d, relative_error, steps = _smoothed(neighbors, most, automatic)
    d = 1 / neighbors.backend.xp.maximum(inverse_d, TIE)
    columns = d, d * relative_error, neighbors.distances[:, -1]
    d, error, radius = (neighbors.output_backend.asarray(own[neighbors.inverse]) for own in columns)
    return LocalDimension(d, error, radius, steps, neighbors.notes)


def _smoothed(neighbors: DistinctNeighbors, most: int, automatic: bool) -> tuple[Array, Array, int]:
    """1/d, its relative error, and the steps taken.

    Random signs go through the same steps, and show how much of the noise is left.
    """
    backend, (n, k) = neighbors.backend, neighbors.indices.shape
    mean, indices = graph_loops(backend).neighbor_mean, _peers(neighbors)
    inverse_d = shell_sums(neighbors.distances, k - 1) / (k - 1)
    signs = backend.asarray(np.random.default_rng(0).integers(2, size=n, dtype=np.int8)) * 2.0 - 1
    steps, sharing = 0, 1.0
    while steps < most:
        if automatic and sharing * float((signs * signs).sum()) / n / (k - 1) <= _WANTED_ERROR**2:
            break
        inverse_d, signs = mean(indices, inverse_d), mean(indices, signs)
        steps, sharing = steps + 1, _SHARING
    # How fast noise averages out depends on the dimension, so points of like d pool their signs.
    rows = backend.asarray(random_rows(n, 0))
    own, left = to_host(inverse_d[rows]), to_host(signs[rows]) ** 2
    bins = np.array_split(own.argsort(), min(_BINS, max(1, n // 1000)))
    centres, variances = (backend.asarray([x[part].mean() for part in bins]) for x in (own, left))
    variances = backend.xp.interp(inverse_d, centres, variances)
    kept = (indices == backend.xp.arange(n)[:, None]).astype(np.float32).mean(axis=1)
    variances = backend.xp.maximum(variances, kept ** (2 * steps) / sharing)  # few peers, or none
    return inverse_d, backend.xp.sqrt((variances + 1 / n) * (sharing / (k - 1))), steps


def _peers(neighbors: DistinctNeighbors) -> Array:
    """Each point's neighbours, with itself in place of those in a much denser set.

    Such a set never links back, so its value would spread over all that lies around it.
    """
    xp, (n, k) = neighbors.backend.xp, neighbors.indices.shape
    peers, reach = xp.empty((n, k), np.int32), _DENSER * neighbors.distances[:, -1]
    for rows in row_pieces(n, k):
        others, own = neighbors.indices[rows], xp.arange(rows.start, rows.stop)[:, None]
        peers[rows] = xp.where(neighbors.distances[rows] <= reach[others], others, own)
    return peers
