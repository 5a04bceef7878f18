"""Rows that are frames of a trajectory: choose a window, or warn that one is missing."""

import logging
import warnings
from typing import Any

import numpy as np

from gpuid.backend import Array, backend_of, to_host
from gpuid.neighbors.lists import MISSING
from gpuid.neighbors.source import Source, pick
from gpuid.neighbors.window import TRAJECTORY_GAP, Window
from gpuid.validation import check_integer

_PROBES = 1000
_DEPTH = 64  # neighbours that one search fetches for each probe
_EXCESS = 0.03  # the share of neighbours just past the window, beyond chance, that is tolerated


class AdjacentRowsWarning(UserWarning):
    """Most nearest neighbours are adjacent rows, as in a closely sampled trajectory."""


def check_window(exclude_window: Any) -> int | str:
    if isinstance(exclude_window, str):
        if exclude_window != "auto":
            raise ValueError(f"exclude_window must be an integer or 'auto', got {exclude_window!r}")
        return exclude_window
    return check_integer("exclude_window", exclude_window, 0)


def choose_window(source: Source, positions: np.ndarray, rows: np.ndarray | None) -> int:
    """The least window past which a frame's nearest neighbours no longer crowd in time.

    The window doubles while too many of the two nearest neighbours lie just outside it.
    """
    n = source.n_rows if rows is None else len(rows)
    probes = pick(rows, np.unique(np.linspace(0, n - 1, _PROBES).astype(np.int64)))
    times = positions[pick(rows, slice(None)), 0]
    widest = int(np.bincount(times // TRAJECTORY_GAP).max()) if len(times) else 0
    width, lags = 0, np.zeros((len(probes), 0))
    while True:
        if (lags > width).sum(axis=1).min() < 2:
            found = source.search(_DEPTH, Window.among(positions, width), rows, probes)
            indices = to_host(found.indices)
            lags = np.where(indices == MISSING, 0, np.abs(times[indices] - positions[probes]))
        nearest = lags[(lags > width) & (np.cumsum(lags > width, axis=1) <= 2)]
        wider = 2 * width + 1
        chance = 2 * (wider - width) / n
        crowded = (nearest <= wider).sum() - chance * len(nearest)
        if crowded <= _EXCESS * len(nearest) + 3 * np.sqrt(chance * len(nearest)):
            break
        if wider > max(1, min(widest, n // 8)):
            warnings.warn(
                f"frames {width} rows apart are still each other's nearest neighbours: the "
                "trajectory hardly ever returns to where it was, so its dimension is unreliable",
                AdjacentRowsWarning,
                stacklevel=5,
            )
            break
        width = wider
    logging.getLogger("gpuid").info("exclude_window='auto' chose %d", width)
    return width


def warn_if_adjacent(nearest: Array, times: np.ndarray) -> None:
    """``nearest`` holds each row's nearest neighbour, and ``times`` its (n, 1) position."""
    if len(nearest) < 20:
        return
    step = -(-len(nearest) // 10_000)
    others = to_host(backend_of(nearest).xp.ascontiguousarray(nearest[::step]))
    share = (np.abs(times[others, 0] - times[::step, 0]) == 1).mean()
    if share > 0.5:
        warnings.warn(
            f"{share:.0%} of nearest neighbours are adjacent rows. If the rows are closely spaced "
            "frames of a trajectory, that makes it look like a curve: pass exclude_window='auto'. "
            "If they are only sorted, nothing is wrong",
            AdjacentRowsWarning,
            stacklevel=4,
        )
