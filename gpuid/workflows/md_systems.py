"""Each region's share of each system, such as a wild type and a mutant."""

import numpy as np
from scipy.special import betaincinv

from gpuid.segmentation.diagnostics import ess
from gpuid.segmentation.shares import TAILS, cautious
from gpuid.workflows.sections import Section, Sheet

_MEANING = (
    "A system is the trajectories of one sequence. A share is that of the system's own frames, "
    "and its 95% interval allows for labels that persist in time."
)


def section(systems: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> Section:
    """Each argument has a value for each frame."""
    regions, rows, lines = np.unique(labels), [], []
    weights = np.ones(len(labels)) if weights is None else weights
    for system in dict.fromkeys(systems.tolist()):
        own, told = systems == system, []
        for region in regions:
            is_in = labels[own] == region
            share, low, high = share_with_interval(is_in, weights[own])
            rows.append((system, region, is_in.sum(), *np.round([share, low, high], 6)))
            told.append(f"{share:.0%} ({100 * low:.0f} to {100 * high:.0f}) in region {region}")
        lines.append(f"The system of {system} has {', '.join(told)}.")
    names = "system", "region", "frames", "share", "share_low", "share_high"
    table = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    sheet = Sheet("systems", "Shares, by system", table, _MEANING, len(rows))
    text = "\n".join(lines) if len(regions) > 1 else ""
    return Section("The systems", text, {"systems": table}, [sheet])


def share_with_interval(is_in: np.ndarray, weights: np.ndarray) -> tuple[float, float, float]:
    """Jeffreys's interval, for the independent frames that would give a share as precisely."""
    if not weights.any():
        return np.nan, np.nan, np.nan
    share, size = float(np.average(is_in, weights=weights)), 1.0
    if 0 < share < 1:  # a run that never crosses counts as one frame
        influence = weights / weights.mean() * (is_in - share)
        n_draws = ess(influence[None, :, None])[0]
        size = float(cautious(n_draws * share * (1 - share) / influence.var()))
    low, high = betaincinv(size * share + 0.5, size * (1 - share) + 0.5, TAILS)
    return share, min(low, share), max(high, share)
