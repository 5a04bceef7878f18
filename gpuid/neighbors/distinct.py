"""`distinct_neighbors`: the one way in which estimators get their neighbours."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gpuid._messages import AdjacentRowsWarning, recording, warn
from gpuid._storage import Checkpoint, PathLike
from gpuid._validation import as_array, check_integer, row_pieces
from gpuid.backend import Array, Backend, Device, on_gpu_of_input, to_host
from gpuid.neighbors.frames import Verdict, judge_order
from gpuid.neighbors.graph import NeighborGraph, reopen
from gpuid.neighbors.lists import MISSING, Lists
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.near_copies import check_no_large_groups, copies_nearest
from gpuid.neighbors.opening import open_source, open_window
from gpuid.neighbors.options import (
    PRECOMPUTED,
    Cluster,
    Data,
    EngineName,
    MetricName,
    Period,
    SearchOptions,
    Width,
)
from gpuid.neighbors.rounding import TIE as TIE
from gpuid.neighbors.rounding import check_continuous
from gpuid.neighbors.selection import check_enough, select_independent
from gpuid.neighbors.sources import Source, Watch, is_ragged, pick
from gpuid.neighbors.sources.precomputed import NeighborLists
from gpuid.neighbors.time_spacing import warn_if_clumped
from gpuid.neighbors.window import Window, row_positions

_QUERY_DEPTH = 12  # neighbours that tell whether a new row is a copy


@dataclass(frozen=True, eq=False)
class DistinctNeighbors:
    """Neighbours among the n distinct rows of N. Arrays lie on ``backend``."""

    indices: Array  # (n, k) int32
    distances: Array  # (n, k) float64, all positive
    rows: Array  # (n,) the first input row of each
    # On the host: see `Sample`, and `inverse`.
    representatives: np.ndarray | range = field(repr=False)
    order: Array | None  # by locality, as a hint for memory layout: no result may depend on it
    source: Source = field(repr=False)
    window: Window = field(repr=False)
    # Of frames that are too close, only every stride-th is kept, and likewise of voxels. The
    # n_thinned others count as neither rows nor repeats, and `inverse` sends them to the nearest.
    stride: int = 1
    n_thinned: int = 0
    recall: float | None = None  # of an approximate search, on a sample of rows
    # Whether the rows are in time order. Then ``window.data[:, 0]`` is each input row's time.
    are_frames: bool = False
    notes: tuple[str, ...] = ()  # what the search decided or warned of
    # (n,) with mean 1: how many rows each replaces, where thinning has made that unequal.
    weights: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        # They outlast every later stage, and in 64 bits would take a third of its memory.
        object.__setattr__(self, "indices", self.indices.astype(np.int32, copy=False))

    @cached_property
    def inverse(self) -> Array:
        """(N,) the distinct row of each input row. For a thinned frame, that is its nearest."""
        inverse, source = self.representatives, self.source
        if isinstance(inverse, range):
            return self.backend.asarray(inverse)
        if self.stride > 1 and len(thinned := np.flatnonzero(inverse == MISSING)):
            inverse, window = inverse.copy(), Window.itself(source.n_rows)
            nearest = source.search(1, window, to_host(self.rows), thinned)
            inverse[thinned] = to_host(complete(nearest, 1, source, window).indices)[:, 0]
        return self.backend.asarray(inverse)

    @property
    def n_repeats(self) -> int:
        return len(self.representatives) - len(self.rows) - self.n_thinned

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

    def input_rows(self, places: np.ndarray) -> np.ndarray:
        """``rows[places]`` on the host, with no copy of all rows."""
        if len(self.rows) == self.source.n_rows:
            return places
        return to_host(self.rows[self.backend.asarray(places)])

    def subset(self, rows: ArrayLike, k: int) -> "DistinctNeighbors":
        """A fresh search among some of the distinct rows, which it holds in rising order."""
        places = np.unique(to_host(as_array(rows, "rows")))
        chosen = self.input_rows(places)
        lists = complete(self.source.search(k, self.window, chosen), k, self.source, self.window)
        own = self.backend.asarray(chosen), range(len(chosen))
        weights = None if self.weights is None else to_host(self.weights)[places]
        return DistinctNeighbors(
            *lists, *own, None, self.source, self.window, self.stride,
            are_frames=self.are_frames, weights=_relative(weights, self.backend),
        )  # fmt: skip

    def query(self, X: Data, k: int) -> Lists:
        """The k nearest distinct rows to each new row. A repeat of one is at distance 0."""
        rows = None if len(self.rows) == self.source.n_rows else to_host(self.rows)
        return query_among(self.source, rows, X, check_integer("k", k, 1))


def query_among(source: Source, rows: np.ndarray | None, X: Data, k: int) -> Lists:
    """`DistinctNeighbors.query`, among some ``rows`` of a source, or all."""
    lists = source.search_new(X, max(k, _QUERY_DEPTH), rows)
    distances = to_host(lists.distances)
    if np.isinf(distances[:, k - 1]).any():
        raise ValueError(f"each new row needs distances to at least {k} distinct fitted rows")
    for piece in row_pieces(*distances.shape):
        distances[piece, 0] *= ~copies_nearest(distances[piece])
    return Lists(lists.indices, source.home.asarray(distances)).first(k)


@on_gpu_of_input
def distinct_neighbors(
    X: Data,
    k: int,
    *,
    min_k: int | None = None,
    metric: MetricName | None = None,
    period: Period = None,
    exclude_window: Width = None,
    trajectory_lengths: ArrayLike | None = None,
    positions: ArrayLike | None = None,
    representatives: ArrayLike | None = None,
    engine: EngineName = "auto",
    device: Device = "auto",
    client: Cluster = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
) -> DistinctNeighbors:
    """Merge repeated rows, find neighbours among the rest, and refuse data that is full of ties.

    ``X`` is whatever `knn` takes or returns, or a result of this function. There are k neighbours,
    or as few as ``min_k`` where the data has no more, or a graph has neither more nor its data.
    See `knn` for the rest.
    """
    k = check_integer("k", k, 1)
    min_k = k if min_k is None else min(k, check_integer("min_k", min_k, 1))
    search = SearchOptions(
        metric, period, exclude_window, trajectory_lengths, positions,
        engine, device, client, progress, checkpoint, representatives,
    )  # fmt: skip
    return find_distinct(X, k, min_k, search)


def find_distinct(
    X: Data, k: int, min_k: int, search: SearchOptions, checkpoint: Checkpoint | None = None
) -> DistinctNeighbors:
    """`distinct_neighbors`. A longer job passes its own ``checkpoint``."""
    if isinstance(X, NeighborGraph | DistinctNeighbors):
        _check_agrees(X, search)
    if isinstance(X, DistinctNeighbors):
        return _resized(X, k, min_k)
    with recording() as notes:
        neighbors = _search(X, k, min_k, search, checkpoint)
    return replace(neighbors, notes=tuple(notes))


def _search(
    X: Data, k: int, min_k: int, search: SearchOptions, checkpoint: Checkpoint | None
) -> DistinctNeighbors:
    if isinstance(X, NeighborGraph):
        (source, window, dependence, _), found = reopen(X, max(k, 2), search.device)
        watch = Watch(search.progress)
        if search.exclude_window == "auto" and dependence.choose == "if_frames":
            dependence = dependence._replace(are_frames=True, choose="always")
        elif search.exclude_window == 0:
            dependence = dependence._replace(choose="never")
    else:
        source, found = open_source(X, search, stay=True), None
        window, dependence = open_window(X, source, search)
        checkpoint = checkpoint or search.open_checkpoint(X, job="distinct_neighbors", k=k)
        watch = Watch(search.progress, checkpoint)

    sample = select_independent(source, window, dependence, found, max(k, 2), min_k, watch)
    assert sample.found
    (lists, order, recall), window, rows = sample.found, sample.window, sample.rows
    lists = complete(lists, min_k, source, window)
    if lists.indices.shape[1] >= 2:
        check_continuous(source, lists, window, rows, may_be_path=dependence.choose == "never")
        check_no_large_groups(source, lists, rows)
        if dependence.choose == "never" and search.positions is None and not sample.n_thinned:
            _warn_if_too_close(source, lists, window, rows)

    home, kept = source.home, range(len(sample)) if rows is None else rows
    weights = None if sample.weights is None else sample.weights[pick(rows, slice(None))]
    recall = X.recall if isinstance(X, NeighborGraph) and recall is None else recall
    return DistinctNeighbors(
        *lists.first(k), home.asarray(kept), sample.representatives,
        None if order is None else home.asarray(order), source, window,
        sample.stride, sample.n_thinned, recall, sample.are_frames,
        weights=_relative(weights, home),
    )  # fmt: skip


def _relative(weights: np.ndarray | None, backend: Backend) -> Array | None:
    """Weights with mean 1, or None if they are equal."""
    if weights is None or weights.min() == weights.max():
        return None
    return backend.asarray(weights / weights.mean())


def _warn_if_too_close(
    source: Source, lists: Lists, window: Window, rows: np.ndarray | None
) -> None:
    """For a window that the user has set."""
    if window.width and window.n_axes == 1:
        warn_if_clumped(lists.indices, window.data[pick(rows, slice(None)), 0])
    elif not window.width and judge_order(source, window, rows) is not Verdict.INDEPENDENT:
        warn(
            "the rows are closely spaced frames, so with exclude_window=0 the dimension is that of "
            "their path. Leave exclude_window unset for that of the space which it explores",
            AdjacentRowsWarning,
        )


def _check_agrees(given: NeighborGraph | DistinctNeighbors, search: SearchOptions) -> None:
    """Settings come with the graph, so others may only repeat them."""
    metric: str | None = search.metric
    period, exclude_window = search.period, search.exclude_window
    if period is not None and given.n_features:
        resolved = Metric.resolve(search.metric_name, period, given.n_features)
        metric, period = resolved.name, resolved.period
    for name, value, unset in (
        ("metric", metric, (None, *PRECOMPUTED)),
        ("period", period, (None,)),
        ("exclude_window", exclude_window, (None, "auto")),
    ):
        if value not in (*unset, getattr(given, name)):
            raise ValueError(
                f"{name}={value!r}, but these neighbours were found with "
                f"{name}={getattr(given, name)!r}: pass it to knn instead"
            )
    if isinstance(given, NeighborGraph) and given.origin:
        known, times = given.origin.dependence, to_host(given.origin.window.data)
        lengths, chosen = search.trajectory_lengths, search.representatives
        has_these_lengths = known.has_lengths and (
            known.representatives is not None  # beside which the window may not hold the times
            or lengths is None
            or np.array_equal(row_positions(len(times), lengths), times)
        )
        has_these_rows = known.representatives is not None and np.array_equal(
            to_host(chosen), known.representatives
        )
        for name, agrees in (
            ("trajectory_lengths", has_these_lengths),
            ("representatives", has_these_rows),
        ):
            if getattr(search, name) is not None and not agrees:
                raise ValueError(
                    f"these neighbours were found without these {name}: pass them to knn"
                )


def _resized(given: DistinctNeighbors, k: int, min_k: int) -> DistinctNeighbors:
    lists = Lists(given.indices, given.distances)
    check_enough(len(given.rows), len(given.representatives), min_k)
    if lists.indices.shape[1] < min(k, len(given.rows) - 1):
        lists = given.source.search(min(k, len(given.rows) - 1), given.window, to_host(given.rows))
        lists = complete(lists, min_k, given.source, given.window)
    elif lists.indices.shape[1] <= k:
        return given
    return replace(given, **lists.first(k)._asdict())


def complete(lists: Lists, min_k: int, source: Source, window: Window) -> Lists:
    """The columns that every row has."""
    if lists.indices.shape[1] >= min_k and not is_ragged(lists):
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
