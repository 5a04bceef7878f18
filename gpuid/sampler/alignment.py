"""Undo label switching: a component is known by the points that it holds, not by its number."""

import numpy as np

from gpuid.backend import Array, backend_of, to_host


def matchings(reference: Array, other: Array) -> list[np.ndarray]:
    """For two (K, point, chain) tables of visits: in each chain, which of the other's components
    best overlaps each of the reference's.
    """
    xp = backend_of(reference).xp
    left = xp.ascontiguousarray(reference.transpose(2, 0, 1), dtype=np.float64)
    right = xp.ascontiguousarray(other.transpose(2, 0, 1), dtype=np.float64)
    # Not a matrix product, which would wake the BLAS threads to compete with the sampler's.
    return [_best_order(overlap) for overlap in to_host(xp.einsum("cap,cbp->cab", left, right))]


def _best_order(overlap: np.ndarray) -> np.ndarray:
    greedy = np.where(overlap.any(axis=1), overlap.argmax(axis=1), np.arange(len(overlap)))
    if len(set(greedy.tolist())) == len(greedy):  # the usual case needs no slow import
        return greedy
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(overlap, maximize=True)[1]
