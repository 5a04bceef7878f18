"""Periodic columns as points on circles, for searches that can only take dot products.

No chord exceeds its arc, so Euclidean distances between these features are lower bounds.
"""

import numpy as np

from gpuid.backend import Array, backend_of


def on_circles(points: Array, periods: Array | None) -> Array:
    """Replace each periodic column (axis 1, of any number of axes) with two."""
    if periods is None:
        return points
    xp = backend_of(points).xp
    periodic, plain = xp.flatnonzero(xp.isfinite(periods)), xp.flatnonzero(xp.isinf(periods))
    radii = (periods[periodic] / np.float32(2 * np.pi)).reshape(-1, *[1] * (points.ndim - 2))
    angles = points[:, periodic] / radii
    features = [points[:, plain], radii * xp.sin(angles), radii * xp.cos(angles)]
    return xp.ascontiguousarray(xp.concatenate(features, axis=1))


def circle_slop(periods: Array | None) -> float:
    """How far float32 rounding can move two points on the circles apart."""
    if periods is None:
        return 0.0
    xp = backend_of(periods).xp
    return 2.0**-20 * float(xp.sqrt(xp.square(periods[xp.isfinite(periods)]).sum()))
