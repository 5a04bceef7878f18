"""Take up a graph that `knn` has returned."""

from copy import copy
from typing import Any

from gpuid.backend import select_backend
from gpuid.neighbors.graph import NeighborGraph
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.precomputed import NeighborLists, precomputed_source
from gpuid.neighbors.source import Source
from gpuid.neighbors.window import Window, row_positions


def reopen(graph: NeighborGraph, k: int, device: str) -> tuple[Source, Window, Lists | None, bool]:
    """A graph's source and window, its lists unless they are too short, and whether to thin.

    If the data is gone, or has changed since the search, the lists themselves are the source.
    """
    backend, (n, width) = select_backend(device), graph.indices.shape
    lists = Lists(graph.indices, graph.distances)
    if graph.origin is not None:
        source, window, automatic = graph.origin
        if isinstance(source, NeighborLists) or source.still_gives(lists):
            source = copy(source)
            source.move_to(backend)
            enough = width >= min(k, n - 1)
            return source, window, lists.first(k).to(source.home) if enough else None, automatic
    source = precomputed_source(tuple(lists), backend, backend)
    source.metric = Metric.resolve(graph.metric, graph.period, graph.n_features or 0)
    source.engine, source.n_features, source.recall = graph.engine, graph.n_features, graph.recall
    # The graph has applied its window already, and these positions leave out nothing more.
    positions = row_positions(n) * (graph.exclude_window + 1)
    return source, Window.among(positions, graph.exclude_window), None, False


def check_agrees(given: Any, metric: str, period: Any, exclude_window: Any) -> None:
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
