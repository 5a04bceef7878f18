"""A test of whether one dimension fits the data."""

import math
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import ArrayLike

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
from gpuid.segmentation.models import Potts
from gpuid.segmentation.problem import prepare
from gpuid.segmentation.radius_check import MIN_ERRORS
from gpuid.segmentation.regions import find_regions
from gpuid.segmentation.trials import Trials

FEWEST_POINTS = 50
_LEVEL = 0.05


@dataclass(frozen=True)
class HomogeneityResult:
    """``spread`` is the standard deviation of 1/d over the points, as a share of its mean.

    A small ``p_value`` says that it exceeds ``tolerance``: one dimension does not fit. With
    ``only_density`` it does exceed it, but no two regions differ when compared at one radius.
    """

    spread: float
    p_value: float
    tolerance: float
    only_density: bool = False

    def to_dict(self) -> dict[str, float]:
        return asdict(self)

    def summary(self) -> str:
        if self.only_density:
            return (
                f"One dimension fits: the local dimension varies by {self.spread:.0%}, but no two "
                "regions differ at one radius."
            )
        verdict = "does not fit" if self.p_value < _LEVEL else "fits"
        p = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        return f"One dimension {verdict} ({p}): the local dimension varies by {self.spread:.0%}."


@on_gpu_of_input
def one_dimension_test(
    X: Data,
    *,
    tolerance: float = 0.05,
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

    A point's inner and outer ``n_neighbors`` give two estimates of 1/d, which are independent
    if all points share one d. Their covariance over the points is the variance of 1/d. Edges and
    changes of density move the local dimension a little, so without a tolerance any large sample
    would fail. A variation counts only if regions differ at one radius too, as in `hidalgo`, since
    density alone can cause it. See `knn` for the other keywords.
    """
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be at least 0, got {tolerance}")
    search = SearchOptions(
        metric, period, exclude_window, trajectory_lengths, positions,
        engine, device, client, progress, checkpoint, representatives,
    )  # fmt: skip
    neighbors = find_distinct(X, check_integer("n_neighbors", n_neighbors, 3), 3, search)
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
    p_value = math.erfc((variance - tolerance**2) / error / math.sqrt(2)) / 2 if error else 1.0
    spread = math.sqrt(max(variance, 0.0))
    if p_value >= _LEVEL:
        return HomogeneityResult(spread, p_value, tolerance)
    at_one_radius = _p_at_one_radius(neighbors, progress)
    return HomogeneityResult(
        spread, max(p_value, at_one_radius), tolerance, at_one_radius >= _LEVEL
    )


def _p_at_one_radius(neighbors: DistinctNeighbors, progress: bool | None) -> float:
    """For the clearest pair of the regions that `hidalgo` would find, or 1 if there is none."""
    problem = prepare(neighbors.indices, neighbors.distances, Potts(), neighbors.order)
    with progress_bar("testing", None, "start", progress) as count:
        trials = Trials(problem, 0, 0, count)
        regions = find_regions(trials, neighbors, None, 0)
        if regions.n_components == len(regions.groups) == 1:
            regions = find_regions(trials, neighbors, 2, 0)  # which tries woven clouds too
    if len(regions.groups) == 1:
        return 1.0
    clarity = np.nanmax(regions.check.pairs(regions.groups).clarity)
    return math.erfc(MIN_ERRORS * clarity / math.sqrt(2))
