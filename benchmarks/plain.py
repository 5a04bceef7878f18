"""The baseline: one chain of sequential Gibbs sampling in float64, as one would first write it."""

import numpy as np
from numba import njit
from scipy.special import comb

from gpuid.backend import to_host
from gpuid.backend.sampler_arrays import FIXED_POINT
from gpuid.segmentation.problem import Problem


def plain_sweeper(problem: Problem, K: int, labels: np.ndarray):
    """A function that runs so many sweeps on gpuid's own graph, and returns the labels."""
    model, n = problem.model, problem.n
    sizes, j = np.arange(n + 2)[:, None], np.arange(model.q + 1)
    Z = comb(np.maximum(sizes - 1, 0), j) * comb(np.maximum(n - sizes, 0), model.q - j)
    G = -sizes[:, 0] * np.log((Z * model.zeta**j * (1 - model.zeta) ** (model.q - j)).sum(axis=1))
    offsets, neighbors, weights = map(to_host, problem.graph.edges)
    statistic = model.temper * to_host(problem.points.statistic)[:n] / FIXED_POINT
    shape, visits = model.temper * model.shells, np.zeros((n, K), np.int32)
    state = (
        labels.astype(np.int32),
        visits,
        np.diff(G),
        (model.name == "published"),
        np.random.default_rng(0),
    )
    graph = offsets, neighbors, weights, model.coupling
    return lambda n_sweeps: _sweep(*graph, statistic, shape, *state, n_sweeps)


@njit(cache=True)
def _sweep(
    offsets,
    neighbors,
    weights,
    coupling,
    statistic,
    shape,
    labels,
    visits,
    growth,
    sized,
    rng,
    n_sweeps,
):
    n, K = visits.shape
    d, level, odds = np.empty(K), np.empty(K), np.empty(K)
    for _ in range(n_sweeps):
        sizes, sums = np.zeros(K, np.int64), np.zeros(K)
        for i in range(n):
            sizes[labels[i]] += 1
            sums[labels[i]] += statistic[i]
        for k in range(K):
            d[k] = rng.gamma(1 + shape * sizes[k]) / (1 + sums[k])
            level[k] = shape * np.log(d[k]) + (np.log(rng.gamma(1 + sizes[k])) if sized else 0)
        for i in range(n):
            sizes[labels[i]] -= 1
            for k in range(K):
                odds[k] = level[k] - d[k] * statistic[i] + (growth[sizes[k]] if sized else 0)
            for edge in range(offsets[i], offsets[i + 1]):
                odds[labels[neighbors[edge]]] += coupling * weights[edge]
            largest, total = odds[0], 0.0
            for k in range(1, K):
                largest = max(largest, odds[k])
            for k in range(K):
                total += np.exp(odds[k] - largest)
                odds[k] = total
            target, drawn = total * rng.random(), 0
            while drawn < K - 1 and odds[drawn] < target:
                drawn += 1
            labels[i] = drawn
            sizes[drawn] += 1
            visits[i, drawn] += 1
    return labels
