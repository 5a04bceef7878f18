"""What the ratios of neighbour distances say about dimension."""

from gpuid.backend import Array, backend_of


def log_ratios(distances: Array) -> Array:
    """log mu = log(r2 / r1), which is exponential with rate d where the density is even."""
    return backend_of(distances).xp.log(distances[:, 1] / distances[:, 0])


def shell_sums(distances: Array, shells: int) -> Array:
    """T = sum_j log(r[shells + 1] / r[j]), which is Gamma(shells, rate d)."""
    xp = backend_of(distances).xp
    return -xp.log(distances[:, :shells] / distances[:, shells : shells + 1]).sum(axis=1)


def variance_inflation(log_mu: Array, indices: Array, among: Array | None = None) -> float:
    """How many times the variance of sum(log mu) exceeds that of independent ratios.

    Two points that are each other's nearest neighbour share r1, which correlates their ratios.
    In simulations that accounts for all of the excess: a factor of 1.7 at d = 1, and 1.2 at d = 15.
    ``among`` is a mask that restricts the sum to some points.
    """
    xp = backend_of(log_mu).xp
    nearest = indices[:, 0]
    among = xp.ones(len(log_mu), bool) if among is None else among
    mutual = nearest[nearest] == xp.arange(len(log_mu))
    residual = (log_mu - (log_mu * among).sum() / max(int(among.sum()), 1)) * among
    variance = float((residual * residual).sum())
    shared = float((residual * residual[nearest] * mutual).sum())
    return 1 + max(shared, 0.0) / variance if variance > 0 else 1.0
