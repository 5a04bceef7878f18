"""A test of whether one dimension fits the data."""

import math
from dataclasses import asdict, dataclass

from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
from gpuid._messages import progress_bar
from gpuid._storage import PathLike
from gpuid._validation import check_integer
from gpuid.backend import Device, on_gpu_of_input
from gpuid.dimension.ratios import shell_sums, variance_of_sum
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
from gpuid.segmentation.consensus import find_consensus
from gpuid.segmentation.merging import merge_regions
from gpuid.segmentation.models import Potts
from gpuid.segmentation.problem import prepare
from gpuid.segmentation.proposals import propose_regions

FEWEST_POINTS = 50
LEVEL = 0.05
_TOLERANCE = 0.05


@dataclass(frozen=True)
class HomogeneityResult:
    """How much the local dimension varies, as `one_dimension_test` returns it.

    Attributes
    ----------
    spread : float
        The standard deviation of 1/d over the points, as a share of its mean.
    p_value : float
        Small if ``spread`` exceeds ``tolerance``. A large one does not show that one dimension
        fits.
    tolerance : float
        As it was given.
    only_density : bool
        Whether ``spread`` exceeds the tolerance although `hidalgo` finds one region. Density or
        width may then be the cause, and ``p_value`` is NaN.

    Examples
    --------
    >>> X = gpuid.datasets.manifold("sphere", 2000, d=3)
    >>> test = gpuid.one_dimension_test(X)
    >>> bool(test.spread < test.tolerance)
    True
    """

    spread: float
    p_value: float
    tolerance: float
    only_density: bool = False

    def to_dict(self) -> dict[str, float]:
        return asdict(self)

    def summary(self) -> str:
        varies = f"The local dimension varies by {self.spread:.0%}"
        p = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        if self.only_density:
            return f"{varies} between points, but differences in density or width can cause that."
        if self.p_value < LEVEL:
            return f"{varies} between points, so one dimension does not fit them all ({p})."
        return (
            f"{varies} between points, which is not clearly above the tolerance of "
            f"{self.tolerance:.0%} ({p}). This test misses small regions and small differences."
        )


@shared_parameters
@on_gpu_of_input
def one_dimension_test(
    X: Data,
    *,
    tolerance: float = _TOLERANCE,
    n_neighbors: int = 20,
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
) -> HomogeneityResult:
    """Test whether the local dimension varies by more than ``tolerance``.

    A point's inner and outer neighbours give two estimates of 1/d, which are independent if all
    points share one d. Their covariance over the points is the variance of 1/d. A variation counts
    only if `hidalgo` finds several regions, since density alone can cause it.

    Parameters
    ----------
    tolerance : float
        The variation to allow, as a share of the mean of 1/d. Edges and changes of density move the
        local dimension a little, so without a tolerance any large sample would fail.
    n_neighbors : int
        How many neighbours each point reads.

    Returns
    -------
    HomogeneityResult
        The ``spread`` of the local dimension, and a ``p_value``.

    References
    ----------
    Levina and Bickel (2004). Maximum likelihood estimation of intrinsic dimension. Advances in
    Neural Information Processing Systems 17.

    Examples
    --------
    >>> X, truth, _ = gpuid.datasets.gaussians((2, 6), (600, 400), gap=8)
    >>> bool(gpuid.one_dimension_test(X).p_value < 0.01)
    True
    """
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be at least 0, got {tolerance}")
    search = SearchOptions(
        metric, period, exclude_window, trajectory_lengths, positions,
        engine, device, client, progress, checkpoint, representatives,
    )  # fmt: skip
    neighbors = find_distinct(X, check_integer("n_neighbors", n_neighbors, 3), 3, search)
    return judge_homogeneity(neighbors, tolerance, progress=progress)


def judge_homogeneity(
    neighbors: DistinctNeighbors,
    tolerance: float = _TOLERANCE,
    n_regions: int | None = None,
    progress: bool | None = None,
) -> HomogeneityResult:
    """`one_dimension_test`. ``n_regions`` is what `hidalgo` chose, if that is known."""
    n, depth = neighbors.distances.shape
    if n < FEWEST_POINTS:
        raise ValueError(f"the test needs at least {FEWEST_POINTS} distinct points, got {n}")
    inner = shell_sums(neighbors.distances, max(1, depth // 4))
    outer = shell_sums(neighbors.distances, depth - 1) - inner
    if float(outer.mean()) <= 0:
        raise ValueError("ties: every point's outer neighbours are equally far")
    products = (inner / inner.mean() - 1) * (outer / outer.mean() - 1)
    variance = float(products.mean())
    error = math.sqrt(variance_of_sum(products, neighbors.indices, neighbors.distances)) / n
    p_value = math.erfc((variance - tolerance**2) / error / math.sqrt(2)) / 2 if error else math.nan
    spread = math.sqrt(max(variance, 0.0))
    if p_value < LEVEL and (n_regions or _count_regions(neighbors, progress)) == 1:
        return HomogeneityResult(spread, math.nan, tolerance, only_density=True)
    return HomogeneityResult(spread, p_value, tolerance)


def _count_regions(neighbors: DistinctNeighbors, progress: bool | None) -> int:
    problem = prepare(neighbors.indices, neighbors.distances, Potts(), neighbors.order)
    with progress_bar("testing", None, "start", progress) as tick:
        proposals = propose_regions(problem, 0, tick)
        decisions = (merge_regions(neighbors, own, None) for own in proposals)
        return find_consensus(decisions, 0).decisions[0].count
