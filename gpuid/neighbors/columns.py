"""Say when the units of one column, or of a few, make all the others irrelevant."""

import numpy as np

from gpuid._messages import note, warn
from gpuid.neighbors.metrics import wrapped

_DECIDES = 30  # times as wide as all the other columns together
_UNEQUAL = 10  # times as wide as the narrowest
_ADVICE = "If the columns have different units, standardise them (--standardize)"


def spread_unequally(sample: np.ndarray, periods: np.ndarray | None) -> bool:
    """Whether standardising would change the distances much. See `warn_if_few_decide`."""
    widths = np.sqrt(_squared_differences(sample, periods).sum(axis=0))
    return bool((_UNEQUAL * widths[widths > 0] < widths.max()).any())


def warn_if_few_decide(sample: np.ndarray, periods: np.ndarray | None) -> None:
    """``sample`` holds the values of rows from all over the data."""
    if len(sample) < 10:
        return
    squares = _squared_differences(sample, periods)
    totals = squares.sum(axis=0)
    order = np.argsort(-totals)
    widths, rests = np.sqrt(totals[order[:-1]]), np.sqrt(np.cumsum(totals[order[:0:-1]])[::-1])
    for last in np.flatnonzero((rests > 0) & (widths > _DECIDES * rests))[:1]:
        wide, ratio = order[: last + 1], widths[last] / rests[last]
        # Clusters that lie far apart along a column leave many pairs close in it.
        if np.mean(2 * squares[:, wide].sum(axis=1) > squares.sum(axis=1)) <= 0.9:
            return
        if last == 0:
            warn(
                f"column {wide[0]} (counting the features from 0) decides all distances: it "
                f"spreads {ratio:,.0f} times as widely as the others together. {_ADVICE}"
            )
        else:  # which may be a manifold beside columns of noise
            note(
                f"Only {len(wide):,} of the {len(order):,} columns decide all distances: each "
                f"spreads at least {ratio:,.0f} times as widely as the others together. {_ADVICE}."
            )


def _squared_differences(sample: np.ndarray, periods: np.ndarray | None) -> np.ndarray:
    """Between random pairs of rows, in units of the largest."""
    others = np.random.default_rng(0).permutation(len(sample))
    apart = np.abs(wrapped(sample.astype(np.float64) - sample[others], periods))
    return (apart / (apart.max() or 1)) ** 2
