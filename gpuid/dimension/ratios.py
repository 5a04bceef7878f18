"""What the ratios of neighbour distances say about dimension, and how sure that is."""

import math
from statistics import NormalDist

import numpy as np
from scipy.special import gammaincinv

from gpuid._validation import row_pieces
from gpuid.backend import Array, backend_of
from gpuid.neighbors.distinct import TIE


def log_ratios(distances: Array) -> Array:
    """log mu = log(r2 / r1), which is exponential with rate d where the density is even."""
    return backend_of(distances).xp.log(distances[:, 1] / distances[:, 0])


def shell_sums(distances: Array, shells: int) -> Array:
    """T = sum_j log(r[shells + 1] / r[j]), which is Gamma(shells, rate d)."""
    xp = backend_of(distances).xp
    sums = xp.empty(len(distances))
    for rows in row_pieces(len(distances), shells):
        own = distances[rows]
        sums[rows] = -xp.log(own[:, :shells] / own[:, shells : shells + 1]).sum(axis=1)
    return sums


def variance_inflation(log_mu: Array, indices: Array) -> float:
    """How many times the variance of sum(log mu) exceeds that of independent ratios.

    Two points that are each other's nearest neighbour share r1, which correlates their ratios.
    In simulations that accounts for all of the excess: a factor of 1.7 at d = 1, and 1.2 at d = 15.
    """
    nearest = indices[:, 0]
    mutual = nearest[nearest] == backend_of(log_mu).xp.arange(len(log_mu))
    return pair_inflation(log_mu, log_mu[nearest], mutual)


def pair_inflation(own: Array, theirs: Array, mutual: Array) -> float:
    """`variance_inflation`, from some points' values and those of their nearest neighbours."""
    mean = float(own.sum()) / len(own)
    variance = float(((own - mean) * (own - mean)).sum())
    shared = float(((own - mean) * (theirs - mean) * mutual).sum())
    return 1 + max(shared, 0.0) / variance if variance > 0 else 1.0


Interval = tuple[float, float]
TYPICAL_INFLATION = 1.6  # see variance_inflation


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, got {level}")


def gamma_interval(shape: float, rate: float, inflation: float, level: float) -> Interval:
    """The central interval of a Gamma law with this mean, and ``inflation`` times its variance."""
    tails = [(1 - level) / 2, (1 + level) / 2]
    low, high = gammaincinv(shape / inflation, tails) * inflation / rate
    return float(low), float(high)


def log_normal_interval(d: float, relative_error: float, level: float) -> Interval:
    factor = math.exp(NormalDist().inv_cdf((1 + level) / 2) * relative_error)
    return d / factor, d * factor


def variance_of_sum(values: Array, indices: Array, distances: Array) -> float:
    """The variance of ``values.sum()``, counting the covariance of every pair of neighbours.

    It is never less than that of independent values.
    """
    residual = values - values.mean()
    around, reach = backend_of(values).xp.zeros_like(residual), distances[:, -1].copy()
    for j in range(indices.shape[1]):
        # A pair counts twice, and a mutual pair is met from both ends.
        around += residual[indices[:, j]] * (1 + (distances[:, j] > reach[indices[:, j]]))
    return float((residual * residual).sum()) + max(0.0, float((residual * around).sum()))


def refuse_ties(log_mu: np.ndarray) -> None:
    """Refuse a region in which most points have ties."""
    if len(log_mu) >= 10 and (share := (log_mu < TIE).mean()) > 0.5:
        raise ValueError(
            f"in one region, {share:.0%} of the points have ties: their two nearest neighbours are "
            "equally far, as on a grid, so it has no finite dimension. Leave those rows out, or "
            "add noise as large as the grid's step."
        )
