"""Intervals for sums over points whose neighbourhoods overlap."""

import math
from statistics import NormalDist

from scipy.special import gammaincinv

from gpuid.backend import Array, backend_of

Interval = tuple[float, float]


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
