"""The exact posterior of a tiny problem, from the formulas alone."""

from itertools import product

import numpy as np
from scipy.special import comb, gammainc, gammaln, logsumexp


def all_labellings(n, K):
    return np.array(list(product(range(K), repeat=n)))


def _component_sums(labellings, K, values):
    return np.stack([(labellings == k) @ values for k in range(K)], axis=1)


def _dimension_statistic(model, sizes, sums):
    """Each component's log-likelihood with d integrated out, and its posterior mean of d."""
    a, b = model.d_prior
    shape, rate, top, mass = a + sizes, b + sums, model.d_max, model.d_max_mass
    inside = gammainc(shape, rate * top)
    spread = gammaln(shape) - shape * np.log(rate) + np.log(inside * (1 - mass))
    spread -= gammaln(a) - a * np.log(b) + np.log(gammainc(a, b * top))
    mean = shape / rate * gammainc(shape + 1, rate * top) / inside
    if not mass:
        return spread, mean
    atom = np.log(mass) + sizes * np.log(top) - top * sums
    total = np.logaddexp(spread, atom)
    return total, np.exp(spread - total) * mean + np.exp(atom - total) * top


def published(model, K, indices, distances):
    """Every labelling, its probability, and the means given it of each d and of zeta."""
    n, q = len(indices), model.q
    z = all_labellings(n, K)
    sizes = _component_sums(z, K, np.ones(n))
    sums = _component_sums(z, K, np.log(distances[:, 1] / distances[:, 0]))
    statistic, d = _dimension_statistic(model, sizes, sums)
    agreeing = (z[:, indices[:, :q]] == z[:, :, None]).sum(axis=(1, 2))[:, None]

    zeta, (a, b) = np.array([model.zeta]), model.zeta_prior or (1, 1)
    if model.zeta_prior:
        zeta = np.linspace(0.5, 1, 401)[1::2]
    m, j = np.arange(n + 1)[:, None, None], np.arange(q + 1)[:, None]
    Z = (comb(np.maximum(m - 1, 0), j) * comb(n - m, q - j) * zeta**j * (1 - zeta) ** (q - j)).sum(
        1
    )
    by_zeta = (agreeing + a - 1) * np.log(zeta) + (n * q - agreeing + b - 1) * np.log(1 - zeta)
    by_zeta -= (m[:, 0] * np.log(Z))[sizes.astype(int)].sum(axis=1)
    links = logsumexp(by_zeta, axis=1)

    log_weight = (statistic + gammaln(model.p_prior + sizes)).sum(axis=1) + links
    return z, np.exp(log_weight - logsumexp(log_weight)), d, np.exp(by_zeta - links[:, None]) @ zeta


def potts(model, K, weights, distances):
    """Every labelling and its probability, for a dense matrix of edge weights in nats."""
    z = all_labellings(len(weights), K)
    shells = np.log(distances[:, model.shells, None] / distances[:, : model.shells]).sum(axis=1)
    shape = 1 + model.temper * model.shells * _component_sums(z, K, np.ones(len(weights)))
    rate = 1 + model.temper * _component_sums(z, K, shells)
    log_weight = (gammaln(shape) - shape * np.log(rate)).sum(axis=1)
    log_weight += ((z[:, :, None] == z[:, None, :]) * weights).sum(axis=(1, 2)) / 2
    return z, np.exp(log_weight - logsumexp(log_weight))
