"""Whether the chains agree: R-hat and ESS, after Vehtari et al., Bayesian Analysis 16:667 (2021).

Draws have the shape (chain, draw, parameter).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

MIN_DRAWS = 4
MAX_RHAT = 1.05
MIN_ESS = 100
MIN_AGREEMENT = 0.9
# R-hat sees differences that are too small to matter. So a dimension also passes if its means
# over half-chains lie within this factor, and a share if they lie within its model's band.
DIMENSION_BAND = 1.05


def halves(draws: np.ndarray) -> np.ndarray:
    """Each chain as two, so that a trend shows as a disagreement."""
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, draws.shape[1] - half :]])


def rhat(draws: np.ndarray) -> np.ndarray:
    """The rank-normalised split R-hat, of the location or of the spread, whichever is worse."""
    if draws.shape[1] < MIN_DRAWS:
        return np.full(draws.shape[2], np.inf)
    split = halves(draws)
    factors = []
    for values in (split, np.abs(split - np.median(split, axis=(0, 1)))):
        within, total = _variances(_normal_scores(values))
        factors.append(np.sqrt((total + 1e-12) / (within + 1e-12)))
    return np.maximum(*factors)


def ess(draws: np.ndarray) -> np.ndarray:
    """The bulk effective sample size, by Geyer's initial monotone sequence."""
    if draws.shape[1] < MIN_DRAWS:
        return np.zeros(draws.shape[2])
    scores = _normal_scores(halves(draws))
    n_chains, n_draws, _ = scores.shape
    within, total = _variances(scores)
    spectrum = np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * n_draws, axis=1)
    covariance = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=0), axis=0)[:n_draws] / n_draws
    varies = total > 1e-12
    correlation = 1 - (within - covariance) / np.where(varies, total, 1)
    correlation[0] = 1
    pairs = correlation[: n_draws - 1 : 2] + correlation[1::2]
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum(axis=0) - 1
    size = n_chains * n_draws
    return np.where(varies, size / np.maximum(time, 1 / np.log10(size)), size)


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    within = draws.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (1 - 1 / draws.shape[1]) + draws.mean(axis=1).var(axis=0, ddof=1)


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    scores = np.empty(draws.shape)
    for column in range(draws.shape[2]):
        _, places, counts = np.unique(draws[..., column], return_inverse=True, return_counts=True)
        ranks = counts.cumsum() - (counts - 1) / 2
        scores[..., column] = ndtri((ranks - 3 / 8) / (places.size + 1 / 4))[places]
    return scores


class Verdict(NamedTuple):
    rhat: dict[str, np.ndarray]
    ess: dict[str, np.ndarray]
    failure: str | None  # the first check that failed, and what may help


def judge(
    trace: dict[str, np.ndarray], agreement: float, labelled: np.ndarray, share_band: float
) -> Verdict:
    """``labelled`` marks the regions that label some points: no other's dimension matters.

    ``share_band`` is in units of sqrt(p (1 - p)).
    """
    columns = {name: np.atleast_3d(draws) for name, draws in trace.items()}
    rhats, sizes = (
        {name: np.where(np.isnan(own[0, 0]), np.nan, measure(own)) for name, own in columns.items()}
        for measure in (rhat, ess)
    )
    n_draws = trace["d"].shape[1]
    longer = f"Try n_draws={max(4 * n_draws, 1024)}"
    if n_draws < MIN_DRAWS:
        return Verdict(rhats, sizes, f"{n_draws} draws are too few to judge. {longer}")
    if agreement < MIN_AGREEMENT:
        failure = (
            f"two chains agree on {int(100 * agreement)}% of the labels, where {MIN_AGREEMENT:.0%} "
            "is needed. They have found different splits, which more draws seldom mend. Try a "
            "smaller K, or rely only on the points that `assigned()` keeps"
        )
        return Verdict(rhats, sizes, failure)
    passes = {name: (rhats[name] <= MAX_RHAT) & (sizes[name] >= MIN_ESS) for name in trace}
    passes["d"] |= ~labelled | np.isnan(sizes["d"])
    if n_draws >= MIN_ESS:
        means = halves(trace["d"]).mean(axis=1)
        passes["d"] |= means.max(axis=0) <= DIMENSION_BAND * means.min(axis=0)
    shares = halves(trace["p"]).mean(axis=1)
    variances = (shares * (1 - shares)).mean(axis=0)
    passes["p"] |= np.ptp(shares, axis=0) ** 2 <= share_band**2 * variances
    for name, passed in passes.items():
        for k in np.flatnonzero(~passed):
            what = {"d": f"region {k}'s dimension", "p": f"region {k}'s share"}.get(name, name)
            check = f"R-hat is {rhats[name][k]:.2f}, above {MAX_RHAT}"
            if rhats[name][k] <= MAX_RHAT:
                check = f"the effective sample size is {sizes[name][k]:.0f}, under {MIN_ESS}"
            return Verdict(rhats, sizes, f"for {what}, {check}. {longer}")
    return Verdict(rhats, sizes, None)
