"""Refuse data whose values are too coarse for the distances between its neighbours."""

import numpy as np

from gpuid.backend import backend_of, to_host
from gpuid.backend.reductions import count_true, places_at_ranks
from gpuid.neighbors.columns import spread_unequally, warn_if_few_decide
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.metrics import CHORDS, wrapped
from gpuid.neighbors.repeats import row_hashes
from gpuid.neighbors.sources import Source, pick, spread
from gpuid.neighbors.window import Window

TIE = 1e-3  # r2 / r1 - 1, or log mu, under this is a tie, blurred by the data's rounding at most
# Each of these raises d by about 8%, on rounded Gaussians of 1 to 5 dimensions.
_AT_ONE_STEP = 0.065  # the share of points whose nearest neighbour is the grid's next cell
_TIED = 0.013  # the share of ties, over d squared
_AFAR = 4.0  # times its neighbour's own distances
_NOISE = 0.003  # rounding's share of a squared distance, under which not even a curve cares
_RISE = 0.06
_QUERIES = (128, 512, 2000)  # the first clear most data
_DEPTH = 24
_SAMPLE = 256  # rows whose values are looked at
_STANDARDISE = "Standardise the columns (--standardize) if their units differ. If they do not: "
_CURE = (
    "Keep more digits, or add noise as large as the step between values and read the dimension at "
    "larger scales with gride"
)


def check_continuous(
    source: Source, lists: Lists, window: Window, rows: np.ndarray | None, may_be_path: bool
) -> None:
    """Refuse ties and rounding that would decide the result, and tell of columns that do.

    With ``may_be_path``, the user has set the window, and even steps along a path are no fault.
    """
    n, periods, pairs = len(lists.indices), source.metric.periods, None
    if source.has_values and source.metric.name not in CHORDS:
        # Taken by their distances, the rows are the same in any order.
        own = places_at_ranks(lists.distances[:, 1].copy(), spread(n, _SAMPLE))
        places = np.c_[own, to_host(lists.indices.take(source.home.asarray(own), axis=0))[:, 0]]
        np.random.default_rng(0).shuffle(places)  # of very wide rows only the first few are read
        _, pairs = next(source.values_in_pieces(pick(rows, places)))
    fault = _tie_fault(lists, None if may_be_path else source.n_features)
    if pairs is not None:
        fault = fault or _rounding_fault(source, window, rows, n, pairs)
    if fault:
        is_unequal = pairs is not None and spread_unequally(pairs[:, 0], periods)
        raise ValueError(f"{fault}. {_STANDARDISE * is_unequal}{_CURE}")
    if pairs is not None:
        warn_if_few_decide(pairs[:, 0], periods)


def _tie_fault(lists: Lists, n_features: int | None) -> str | None:
    """A grid, with or without a little noise, or rounding that leaves no room for close pairs."""
    first, second = (lists.distances[:, rank].copy() for rank in (0, 1))
    if (share := count_true(second <= (1 + TIE) * first) / len(first)) > 0.5:
        return (
            f"ties: for {share:.0%} of the points the two nearest neighbours are equally far, so "
            "the data lies on a grid or takes few values"
        )
    log_mu, n, least = backend_of(first).xp.log(second / first), len(first), float(first.min())
    d = overall = n / float(log_mu.sum())
    tied = count_true(log_mu <= TIE)
    if tied > _TIED * n:  # from afar, the points of a dense set are equally far without rounding
        peers = to_host(log_mu)[to_host(first <= _AFAR * second[lists.indices[:, 0]])]
        tied, d = int(np.count_nonzero(peers <= TIE)), 1 / peers.mean()
    at_one_step = count_true(first <= (1 + TIE) * least)
    for count, limit, what in (
        (at_one_step, _AT_ONE_STEP, f"the nearest neighbour is just {least:.3g} away"),
        (tied, _TIED * d**2 + TIE * d, "the two nearest neighbours are equally far"),
    ):
        if count - 3 * count**0.5 > limit * n:
            return (
                f"ties: for {count / n:.0%} of the points {what}, which would inflate the "
                "dimension. The values are rounded too coarsely, or lie on a grid"
            )
    if n_features and overall * (1 - 4 / n**0.5) > 1.5 * n_features:
        return (
            "ties: the points are evenly spaced. The two nearest neighbours are so alike in "
            f"distance that d would be {overall:.1f}, in {n_features} columns"
        )
    return None


def _rounding_fault(
    source: Source, window: Window, rows: np.ndarray | None, n: int, pairs: np.ndarray
) -> str | None:
    """Whether the dimension rises if as much noise is added as rounding has added.

    Rounding lifts a manifold into all columns, with no ties if they are many. ``pairs`` holds the
    (m, 2, D) values of some rows and of their nearest neighbours.
    """
    apart = np.abs(wrapped(pairs[:, 0].astype(np.float64) - pairs[:, 1], source.metric.periods))
    steps = _grid_steps(pairs[:, 0], apart)
    unit = np.median(apart.max(axis=1))
    if not unit or ((steps / unit) ** 2).sum() / 6 <= _NOISE * np.median(
        ((apart / unit) ** 2).sum(axis=1)
    ):
        return None
    for n_queries in _QUERIES:
        rng = np.random.default_rng(0)
        queries = pick(rows, np.sort(rng.choice(n, min(n, n_queries), replace=False)))
        plain, shaken = _log_ratios(source, window, rows, queries, steps)
        excess = (plain - shaken).mean() - _RISE * shaken.mean()
        error = (plain - shaken).std() / len(queries) ** 0.5
        if excess < -2.5 * error:
            return None
    if excess <= 2 * error:
        return None
    return (
        f"the values are rounded, to steps of up to {steps.max():.3g}, and at the distance "
        "between neighbours that is noise which would inflate the dimension"
    )


def _log_ratios(
    source: Source,
    window: Window,
    rows: np.ndarray | None,
    queries: np.ndarray,
    steps: np.ndarray,
) -> np.ndarray:
    """(2, query) log mu: as it is, and with each value moved by up to half of its step."""
    indices = to_host(source.search(_DEPTH, window, rows, queries).indices)
    indices = indices[:, : (indices >= 0).sum(axis=1).min()]
    log_mu = np.empty((2, len(queries)))
    for piece, values in source.values_in_pieces(np.c_[queries, pick(rows, indices)]):
        varies = (values != values[:, :1]).any(axis=1, keepdims=True)
        noise = varies * steps * _dither(values)
        for out, moved in zip(log_mu, (values.astype(np.float64), values + noise), strict=True):
            offsets = wrapped(moved[:, 1:] - moved[:, :1], source.metric.periods) / steps.max()
            squares = np.sort(np.einsum("pnc,pnc->pn", offsets, offsets), axis=1)
            out[piece] = np.log(squares[:, 1] / squares[:, 0]) / 2
    return log_mu


def _dither(values: np.ndarray) -> np.ndarray:
    """Uniform noise from -0.5 to 0.5 that follows from each row's values, and not its place."""
    n_columns = values.shape[-1]
    factors = np.random.default_rng(0).integers(2**64, size=n_columns, dtype=np.uint64) | 1
    hashes = row_hashes(values.reshape(-1, n_columns)).reshape(*values.shape[:-1], 1)
    return hashes * factors / 2**64 - 0.5


def _grid_steps(values: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """What each column is rounded to, or 0, from some rows and their differences to neighbours."""
    steps = np.where(apart > 0, apart, np.inf).min(axis=0)
    near = (apart > 0) & (apart <= 16 * steps)
    multiples = np.where(near, apart, 0) / steps
    whole = np.count_nonzero(near & (np.abs(multiples - np.rint(multiples)) < 0.02), axis=0)
    is_grid = (whole > 8) & (whole > 0.9 * near.sum(axis=0))
    # Counts and indicators are not rounded: one value holds much of such a column.
    quartiles = np.sort(values, axis=0)[len(values) * np.arange(1, 4) // 4]
    return np.where(is_grid & (quartiles[1:] != quartiles[:-1]).all(axis=0), steps, 0)
