"""A group's dimension against radius, and the plateau of that curve."""

import math
from typing import NamedTuple

import numpy as np

from gpuid.dimension.pairs import LARGEST_BALL, MIN_EFFECT
from gpuid.dimension.radii import Estimates, QuerySample

CURVE_POINTS = 12
_STRETCH = 5  # points of a curve that one fit takes
_LEAST_GROWTH = 0.3  # of the balls, as a share of what the dimension implies
_USUAL_NOISE = 0.1  # in log d, near a plateau
_MOST_DOUBT = 0.25  # in log d: a stretch that needs more correction than this is no plateau


class Curve(NamedTuple):
    radius: np.ndarray
    estimates: Estimates


class Plateau(NamedTuple):
    d: float = math.nan
    low: float = math.nan
    high: float = math.nan


def radius_curve(queries: QuerySample) -> Curve:
    """From the nearest neighbours out to the balls that hold half of the group."""
    nearest, farthest = queries.span()
    scouted = np.geomspace(nearest, max(nearest, farthest), 2 * CURVE_POINTS)
    too_large = Estimates.from_sums(queries.sums(scouted[1:])).ball > 2 * LARGEST_BALL
    radius = np.geomspace(nearest, scouted[1:][too_large].min(initial=scouted[-1]), CURVE_POINTS)
    return Curve(radius, Estimates.from_sums(queries.sums(radius)))


def find_plateau(curve: Curve) -> Plateau:
    """The dimension between the noise and the outline, from the stretch that is least in doubt."""
    d, error, ball = curve.estimates
    usable = (error > 0) & ((ball <= LARGEST_BALL) | (np.arange(len(d)) < _STRETCH))
    # Between clusters the balls stop growing, and the curve is flat for want of new points.
    step = np.log(curve.radius[1] / curve.radius[0])
    usable &= np.gradient(np.log(ball)) > _LEAST_GROWTH * d * step
    points = np.array([curve.radius, d, error])[:, usable]
    stretches = (points[:, at : at + _STRETCH] for at in range(usable.sum() - _STRETCH + 1))
    fits = [_fit(*stretch) for stretch in stretches]
    doubt, plateau = min(fits, default=(math.inf, Plateau()))
    return plateau if doubt < _MOST_DOUBT else Plateau()


def _fit(radius: np.ndarray, d: np.ndarray, error: np.ndarray) -> tuple[float, Plateau]:
    """Fit log d(R) = log d + a R² + b / R², and say how much doubt remains.

    The outline and curvature of a manifold act as R², with either sign. Noise adds a constant to
    squared distances, which raises the curve as 1 / R².
    """
    middle = _STRETCH // 2
    squares = (radius / radius[middle]) ** 2
    terms = np.column_stack([np.ones(_STRETCH), squares, 1 / squares])
    # The last row is a prior, without which a short stretch would see noise in every wiggle.
    design = np.vstack([terms / error[:, None], [0, 0, 1 / _USUAL_NOISE]])
    observed = np.append(np.log(d) / error, 0)
    factors = np.linalg.lstsq(design, observed)[0]
    if factors[2] < 0:  # noise lowers nothing
        factors = np.append(np.linalg.lstsq(design[:, :2], observed)[0], 0)
    misfit = np.sqrt(np.mean((terms @ factors - np.log(d)) ** 2))
    doubt = math.hypot(2 * error[middle], np.abs(factors[1:]).sum() + 2 * misfit)
    half_width = math.hypot(doubt, MIN_EFFECT)
    return doubt, Plateau(*np.exp(factors[0] + np.array([0, -half_width, half_width])).tolist())
