"""`distinct_neighbors`: the one way in which estimators get their neighbours."""

import warnings
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuid.backend import Array, Backend, backend_of, on_gpu_of_input, select_backend, to_host
from gpuid.neighbors.checkpoints import open_watch
from gpuid.neighbors.frames import warn_if_adjacent
from gpuid.neighbors.graph import NeighborGraph
from gpuid.neighbors.inputs import open_source, open_window
from gpuid.neighbors.lists import MISSING, Lists
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.precomputed import NeighborLists, precomputed_source, renumbering
from gpuid.neighbors.source import Source, pick
from gpuid.neighbors.window import Window, row_positions
from gpuid.validation import as_array, check_integer, row_pieces

_TIE = 1e-3  # r2 / r1 - 1 under this is a tie, blurred by the rounding of the data at most


@dataclass(frozen=True, eq=False)
class DistinctNeighbors:
    """Neighbours among the n distinct rows of N. All arrays lie on ``backend``."""

    indices: Array  # (n, k) int64
    distances: Array  # (n, k) float64, all positive
    rows: Array  # (n,) the first input row of each
    inverse: Array  # (N,) the distinct row of each input row
    order: Array | None  # by locality, as a hint for memory layout: no result may depend on it
    source: Source = field(repr=False)
    window: Window = field(repr=False)

    @property
    def n_repeats(self) -> int:
        return len(self.inverse) - len(self.rows)

    @property
    def backend(self) -> Backend:
        return self.source.home

    @property
    def output_backend(self) -> Backend:
        return self.source.output_backend

    @property
    def n_features(self) -> int | None:
        return self.source.n_features

    @property
    def exclude_window(self) -> int:
        return self.window.width

    @property
    def metric(self) -> str:
        return self.source.metric.name

    @property
    def period(self) -> float | list[float | None] | None:
        return self.source.metric.period

    @property
    def engine(self) -> str:
        return self.source.engine

    @property
    def recall(self) -> float | None:
        """Of an approximate search, on a sample of rows."""
        return self.source.recall

    def subset(self, rows: Any, k: int) -> "DistinctNeighbors":
        """A fresh search among some of the distinct rows, which it holds in rising order."""
        chosen = to_host(self.rows)[np.unique(to_host(as_array(rows, "rows")))]
        lists = _complete(self.source.search(k, self.window, chosen), k, self.source, self.window)
        own = self.backend.asarray(chosen), self.backend.xp.arange(len(chosen))
        return DistinctNeighbors(*lists, *own, None, self.source, self.window)

    def query(self, X: Any, k: int) -> Lists:
        """The k nearest distinct rows to each new row. A repeat of one is at distance 0."""
        rows = None if len(self.rows) == self.source.n_rows else to_host(self.rows)
        lists = self.source.search_new(X, check_integer("k", k, 1), rows)
        if (lists.indices[:, -1] == MISSING).any():
            raise ValueError(f"each new row needs distances to at least {k} distinct fitted rows")
        lists.distances[:, 0] *= ~self.source.repeats_nearest(X, lists, rows)
        return lists


@on_gpu_of_input
def distinct_neighbors(
    X: Any,
    k: int,
    *,
    min_k: int | None = None,
    metric: str = "euclidean",
    period: Any = None,
    exclude_window: int | str = 0,
    trajectory_lengths: Any = None,
    positions: Any = None,
    engine: str = "auto",
    device: str = "auto",
    client: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
) -> DistinctNeighbors:
    """Merge repeated rows, find neighbours among the rest, and refuse data that is full of ties.

    ``X`` is whatever `knn` takes or returns, or a result of this function. There are k neighbours,
    or as few as ``min_k`` where the data or the given graph has no more. See `knn` for the rest.
    """
    k = check_integer("k", k, 1)
    min_k = k if min_k is None else min(k, check_integer("min_k", min_k, 1))
    if isinstance(X, NeighborGraph | DistinctNeighbors):
        _check_agrees(X, metric, period, exclude_window)
    if isinstance(X, DistinctNeighbors):
        return _resized(X, k, min_k)
    first = rows = None
    if isinstance(X, NeighborGraph):
        source, window, lists = _reopen(X, k, min_k, device)
    else:
        source = open_source(X, metric, period, engine, device, client, stay=True)
        _check_enough(source.n_rows, source.n_rows, min_k)
        first = source.first_copies()
        rows = None if first is None else np.flatnonzero(first == np.arange(len(first)))
        n = source.n_rows if rows is None else len(rows)
        _check_enough(n, source.n_rows, min_k)
        window = open_window(source, exclude_window, trajectory_lengths, positions, rows)
        watch = open_watch(source, window, "distinct_neighbors", k, progress, checkpoint)
        lists = source.search(min(k, n - 1), window, rows, watch=watch)
    order = source.order
    first = np.arange(source.n_rows) if first is None else first
    while (leaders := source.repeat_leaders(lists, rows)) is not None:
        kept = leaders == np.arange(len(leaders))
        _check_enough(int(kept.sum()), source.n_rows, min_k)
        places = renumbering(source.n_rows, rows, backend_of(first))[first]
        first, rows = pick(rows, leaders)[places], pick(rows, np.flatnonzero(kept))
        lists = _after_merging(lists, kept, source, window, rows)
        order = None if order is None else (np.cumsum(kept) - 1)[order[kept[order]]]
    lists = _complete(lists, min_k, source, window)
    _check_ties(lists.distances)
    if exclude_window == 0 and positions is None and not isinstance(X, NeighborGraph):
        warn_if_adjacent(lists.indices[:, 0], window.data[pick(rows, slice(None))])
    home = source.home
    inverse = first if rows is None else np.searchsorted(rows, first)
    own = home.asarray(first if rows is None else rows), home.asarray(inverse)
    order = None if order is None else home.asarray(order)
    return DistinctNeighbors(*lists, *own, order, source, window)


def _check_agrees(given: Any, metric: str, period: Any, exclude_window: Any) -> None:
    """Settings come with the graph, so others may only repeat them."""
    if period is not None and given.n_features:
        period = Metric.resolve(metric, period, given.n_features).period
    for name, value, unset in (
        ("metric", metric, ("euclidean", "precomputed")),
        ("period", period, (None,)),
        ("exclude_window", exclude_window, (0, "auto")),
    ):
        if value not in (*unset, getattr(given, name)):
            raise ValueError(
                f"{name}={value!r}, but these neighbours were found with "
                f"{name}={getattr(given, name)!r}: pass it to knn instead"
            )


def _resized(given: DistinctNeighbors, k: int, min_k: int) -> DistinctNeighbors:
    lists = Lists(given.indices, given.distances)
    if lists.indices.shape[1] < min_k:
        _check_enough(len(given.rows), len(given.inverse), min_k)
        lists = given.source.search(min(k, len(given.rows) - 1), given.window, to_host(given.rows))
        lists = _complete(lists, min_k, given.source, given.window)
    elif lists.indices.shape[1] <= k:
        return given
    rest = given.rows, given.inverse, given.order, given.source, given.window
    return DistinctNeighbors(*lists.first(k), *rest)


def _reopen(graph: NeighborGraph, k: int, min_k: int, device: str) -> tuple[Source, Window, Lists]:
    """A graph's source, or its own lists as one if the data is gone or has changed since."""
    backend, (n, width) = select_backend(device), graph.indices.shape
    _check_enough(n, n, min_k)
    lists = Lists(graph.indices, graph.distances)
    if graph.origin is not None:
        source, window = copy(graph.origin[0]), graph.origin[1]
        if source.still_gives(lists):
            source.move_to(backend)
            if width < min_k:
                return source, window, source.search(min(k, n - 1), window)
            return source, window, lists.first(k).to(source.home)
    source = precomputed_source(tuple(lists), backend, backend)
    source.metric = Metric.resolve(graph.metric, graph.period, graph.n_features or 0)
    source.engine, source.n_features = graph.engine, graph.n_features
    source.recall = graph.recall
    # The graph has applied its window already, and these positions leave out nothing more.
    window = Window.among(row_positions(n) * (graph.exclude_window + 1), graph.exclude_window)
    return source, window, source.search(min(k, width), window)


def _after_merging(
    lists: Lists, kept: np.ndarray, source: Source, window: Window, rows: np.ndarray
) -> Lists:
    """The lists of the kept rows. Those that named a merged row are searched again."""
    home, k = source.home, min(lists.indices.shape[1], len(rows) - 1)
    places = home.asarray(np.flatnonzero(kept))
    names = renumbering(len(kept), np.flatnonzero(kept), home)
    out = Lists.empty(len(rows), k, home)
    for piece in row_pieces(len(rows), k):
        part = lists.take(places[piece]).first(k)
        out.put(piece, Lists(names[part.indices], part.distances))
    stale = home.xp.flatnonzero((out.indices == MISSING).any(axis=1))
    if len(stale):
        out.put(stale, source.search(k, window, rows, rows[to_host(stale)]))
    return out


def _check_enough(n_distinct: int, n_rows: int, min_k: int) -> None:
    if n_distinct <= min_k:
        among = "" if n_distinct == n_rows else f" among {n_rows} rows, the rest being repeats"
        raise ValueError(
            f"{min_k} neighbours need at least {min_k + 1} distinct points, got {n_distinct}"
            f"{among or f' (n_samples={n_rows})'}"
        )


def _complete(lists: Lists, min_k: int, source: Source, window: Window) -> Lists:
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


def _check_ties(distances: Array) -> None:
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
            stacklevel=4,
        )
