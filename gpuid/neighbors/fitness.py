"""Refuse neighbours from which no dimension can be estimated."""

import warnings

from gpuid.backend import Array
from gpuid.neighbors.lists import MISSING, Lists
from gpuid.neighbors.precomputed import NeighborLists
from gpuid.neighbors.source import Source
from gpuid.neighbors.window import Window

_TIE = 1e-3  # r2 / r1 - 1 under this is a tie, blurred by the rounding of the data at most


def check_enough(n_distinct: int, n_rows: int, min_k: int) -> None:
    if n_distinct <= min_k:
        among = "" if n_distinct == n_rows else f" among {n_rows} rows, the rest being repeats"
        raise ValueError(
            f"{min_k} neighbours need at least {min_k + 1} distinct points, got {n_distinct}"
            f"{among or f' (n_samples={n_rows})'}"
        )


def complete(lists: Lists, min_k: int, source: Source, window: Window) -> Lists:
    """The columns that every row has."""
    if lists.indices.shape[1] >= min_k and not (lists.indices[:, -1] == MISSING).any():
        return lists
    width = int((lists.indices != MISSING).sum(axis=1).min())
    if width >= min_k:
        return lists.first(width)
    if isinstance(source, NeighborLists):
        cause = "in the given graph, once repeats and unused rows are left out: "
        cause += "pass the data itself, or a graph with a larger k"
    else:
        cause = f"outside exclude_window={window.width}" if window.width else "among these rows"
    raise ValueError(f"{min_k} neighbours are needed, but some rows have only {width} {cause}")


def check_ties(distances: Array) -> None:
    if distances.shape[1] < 2:
        return
    excess = distances[:, 1] - distances[:, 0]
    share = float((excess <= _TIE * distances[:, 0]).mean())
    advice = "The data lies on a grid or takes few values, and the method needs continuous values"
    if share > 0.5:
        raise ValueError(
            f"ties: for {share:.0%} of the points the two nearest neighbours are equally far. "
            + advice
        )
    share = float((excess <= 1e-9 * distances[:, 0]).mean())
    if share > 0.1 and len(distances) >= 50:
        warnings.warn(
            f"ties inflate the dimension: for {share:.0%} of the points the two nearest "
            f"neighbours are equally far. {advice}",
            stacklevel=2,
        )
