"""`distinct_neighbors`: the one way in which estimators get their neighbours."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuid.backend import Array, Backend, on_gpu_of_input, to_host
from gpuid.neighbors.checkpoints import open_watch
from gpuid.neighbors.fitness import check_enough, check_ties, complete
from gpuid.neighbors.frames import choose_spacing, warn_if_clumped, warn_if_frames
from gpuid.neighbors.graph import NeighborGraph
from gpuid.neighbors.inputs import open_source, open_window
from gpuid.neighbors.lists import MISSING, Lists
from gpuid.neighbors.precomputed import renumbering
from gpuid.neighbors.reuse import check_agrees, reopen
from gpuid.neighbors.source import Source, pick
from gpuid.neighbors.window import Window
from gpuid.validation import as_array, check_integer, row_pieces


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
    # With exclude_window="auto", only every stride-th frame is kept if they are too close. The
    # n_thinned others count as neither rows nor repeats, and `inverse` sends them to the nearest.
    stride: int = 1
    n_thinned: int = 0

    @property
    def n_repeats(self) -> int:
        return len(self.inverse) - len(self.rows) - self.n_thinned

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
        lists = complete(self.source.search(k, self.window, chosen), k, self.source, self.window)
        own = self.backend.asarray(chosen), self.backend.xp.arange(len(chosen))
        return DistinctNeighbors(*lists, *own, None, self.source, self.window, self.stride)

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
    or as few as ``min_k`` where the data has no more, or a graph has neither more nor its data.
    See `knn` for the rest.
    """
    k = check_integer("k", k, 1)
    min_k = k if min_k is None else min(k, check_integer("min_k", min_k, 1))
    if isinstance(X, NeighborGraph | DistinctNeighbors):
        check_agrees(X, metric, period, exclude_window)
    if isinstance(X, DistinctNeighbors):
        return _resized(X, k, min_k)
    if isinstance(X, NeighborGraph):
        source, window, lists, automatic = reopen(X, k, device)
        checkpoint = None
    else:
        source = open_source(X, metric, period, engine, device, client, stay=True)
        window, automatic = open_window(source, exclude_window, trajectory_lengths, positions)
        lists = None
    check_enough(source.n_rows, source.n_rows, min_k)

    groups, stride, n_thinned = _Groups(source.n_rows), 1, 0
    if (leaders := source.first_copies()) is not None:
        kept = groups.merge(leaders)
        check_enough(len(groups), source.n_rows, min_k)
        lists = lists and _after_merging(lists, kept, source, window, groups.rows)
    if automatic:
        width, stride, leaders = choose_spacing(source, window.data, groups.rows, thin=True)
        if width != window.width or stride > 1:
            window, lists = Window.among(window.data, width), None
            n_thinned = int((~groups.merge(leaders)).sum())
    order = None
    if lists is None:
        watch = open_watch(source, window, "distinct_neighbors", k, progress, checkpoint)
        lists = source.search(min(k, len(groups) - 1), window, groups.rows, watch=watch)
        order = source.order
    elif groups.rows is None:
        order = source.order
    while (leaders := source.repeat_leaders(lists, groups.rows)) is not None:
        kept = groups.merge(leaders)
        check_enough(len(groups), source.n_rows, min_k)
        lists = _after_merging(lists, kept, source, window, groups.rows)
        order = None if order is None else (np.cumsum(kept) - 1)[order[kept[order]]]

    lists, times = (
        complete(lists, min_k, source, window),
        window.data[pick(groups.rows, slice(None))],
    )
    if not automatic and times.shape[1] == 1:
        if window.width:
            warn_if_clumped(lists.indices, times)
        elif positions is None and not isinstance(X, NeighborGraph):
            warn_if_frames(*lists, times)
    check_ties(lists.distances)
    rows = groups.inverse if groups.rows is None else groups.rows
    rows, inverse = source.home.asarray(rows), source.home.asarray(groups.inverse)
    order = None if order is None else source.home.asarray(order)
    return DistinctNeighbors(*lists, rows, inverse, order, source, window, stride, n_thinned)


class _Groups:
    """Input rows, gathered into groups for each of which one row stands."""

    def __init__(self, n_rows: int) -> None:
        self.rows: np.ndarray | None = None  # while every row stands for itself
        self.inverse = np.arange(n_rows)

    def __len__(self) -> int:
        return len(self.inverse if self.rows is None else self.rows)

    def merge(self, leaders: np.ndarray) -> np.ndarray:
        """Join each group to its leader's, and give the mask of the groups that are left."""
        kept = leaders == np.arange(len(leaders))
        if not kept.all():
            self.inverse = (np.cumsum(kept) - 1)[leaders][self.inverse]
            self.rows = pick(self.rows, np.flatnonzero(kept))
        return kept


def _resized(given: DistinctNeighbors, k: int, min_k: int) -> DistinctNeighbors:
    lists = Lists(given.indices, given.distances)
    check_enough(len(given.rows), len(given.inverse), min_k)
    if lists.indices.shape[1] < min(k, len(given.rows) - 1):
        lists = given.source.search(min(k, len(given.rows) - 1), given.window, to_host(given.rows))
        lists = complete(lists, min_k, given.source, given.window)
    elif lists.indices.shape[1] <= k:
        return given
    return replace(given, **lists.first(k)._asdict())


def _after_merging(
    lists: Lists, kept: np.ndarray, source: Source, window: Window, rows: Any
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
