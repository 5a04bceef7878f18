"""Undo label switching: a component is known by the points that it holds, not by its number."""

import numpy as np

from gpuid.backend import Array, to_host

SAMPLE = 2**13  # points that decide


def matching(reference: Array, other: Array) -> np.ndarray:
    """For two (K, points) tables of visits: the rows of ``other`` that best overlap each row."""
    overlap = to_host(reference.astype(np.float64) @ other.astype(np.float64).T)
    own = np.diag(overlap)
    # A bound that proves the usual case, in which nothing has switched.
    if (2 * overlap <= own + own[:, None]).all():
        return np.arange(len(overlap))
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(overlap, maximize=True)[1]
