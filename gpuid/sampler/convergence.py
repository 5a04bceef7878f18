"""Whether the chains agree well enough to stop."""

from typing import NamedTuple

import numpy as np

from gpuid.sampler import diagnostics

MAX_RHAT = 1.05
MIN_ESS = 100
MIN_AGREEMENT = 0.9
# On large data R-hat sees differences in the shares that are too small to matter. So a share also
# passes if its means over half-chains lie within this many times sqrt(p (1 - p)).
SHARE_BAND = 0.03


class Verdict(NamedTuple):
    rhat: dict[str, np.ndarray]
    ess: dict[str, np.ndarray]
    converged: bool


def judge(trace: dict[str, np.ndarray], agreement: float, labelled: np.ndarray) -> Verdict:
    """``labelled`` marks the components that label some points: no other's dimension matters."""
    columns = {name: np.atleast_3d(draws) for name, draws in trace.items()}
    rhat = {name: diagnostics.rhat(draws) for name, draws in columns.items()}
    ess = {name: diagnostics.ess(draws) for name, draws in columns.items()}
    if trace["d"].shape[1] < diagnostics.MIN_DRAWS or agreement < MIN_AGREEMENT:
        return Verdict(rhat, ess, False)
    passes = {name: (rhat[name] <= MAX_RHAT) & (ess[name] >= MIN_ESS) for name in trace}
    passes["d"] |= ~labelled
    shares = diagnostics.halves(trace["p"]).mean(axis=1)
    variances = (shares * (1 - shares)).mean(axis=0)
    passes["p"] |= np.ptp(shares, axis=0) ** 2 <= SHARE_BAND**2 * variances
    return Verdict(rhat, ess, all(passed.all() for passed in passes.values()))
