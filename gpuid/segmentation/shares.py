"""Shares of all rows, and what widens their intervals: long stays, and decisions that differ."""

import numpy as np
from scipy.special import betaincinv

from gpuid._messages import note
from gpuid.backend import Array, to_host
from gpuid.segmentation.diagnostics import ess

TAILS = [0.025, 0.975]
_MOST_ROWS = 2**15  # from which the labels' autocorrelation is judged
_FEWEST_VISITS = 4  # rows that are only sorted by kind visit each region about once
_CAUTION = 0.8  # an effective size from few visits is noisy, and too high more often than not


def of_all_rows(draws: np.ndarray, probabilities: Array, weights: Array | None) -> np.ndarray:
    """Turn draws of the fitted points' shares into those of the rows that they represent."""
    if weights is None:
        return draws
    fitted, represented = (
        np.array([float((own * factor).sum()) for own in probabilities.T])
        for factor in (1, weights)
    )
    draws = draws * np.divide(represented, fitted, np.ones(len(fitted)), where=fitted > 0)
    return draws / draws.sum(axis=2, keepdims=True)


def widened_for_autocorrelation(
    p: np.ndarray, interval: np.ndarray, labels: Array, are_frames: bool
) -> np.ndarray:
    """Widen the (K, 2) intervals of the shares ``p``, if the labels persist from row to row."""
    series = to_host(labels[:: -(-len(labels) // _MOST_ROWS)])
    if (series[1:] != series[:-1]).mean() > 0.9 * (1 - (p**2).sum()):  # as often as by chance
        return interval
    effective_size = ess((series[:, None] == np.arange(len(p)))[None])
    persist = effective_size < len(series) / 1.25
    if not are_frames:
        persist &= 2 * effective_size * p * (1 - p) >= _FEWEST_VISITS
    if not persist.any():
        return interval
    note(
        "Consecutive rows tend to stay in one region, so the intervals of the shares are widened: "
        f"they rest on about {effective_size[persist].min():,.0f} independent rows."
    )
    effective_size = cautious(effective_size)[:, None]
    beyond, p = 1 / np.maximum(1 / effective_size - 1 / len(labels), 1e-12), p[:, None]
    in_time = betaincinv(beyond * p + 0.5, beyond * (1 - p) + 0.5, TAILS)
    wider = p + np.hypot(in_time - p, interval - p) * [-1, 1]
    return np.where(persist[:, None], wider.clip(0, 1), interval)


def cautious(effective_size: np.ndarray) -> np.ndarray:
    return np.maximum(_CAUTION * effective_size - 2, 1)


def widened_for_decisions(interval: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Move each end as far as some of the (decision, K) ``shares`` lie from the first."""
    offsets = shares - shares[0]
    return (interval + np.column_stack([offsets.min(axis=0), offsets.max(axis=0)])).clip(0, 1)
