"""The result of `knn`, and how a later search takes it up."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gpuid._storage import PathLike, save_object
from gpuid.backend import Array, Device, select_backend
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.sources import Found, Source
from gpuid.neighbors.sources.precomputed import NeighborLists, read_lists
from gpuid.neighbors.window import Dependence, Window, row_positions


class Origin(NamedTuple):
    """What a search needs to go on."""

    source: Source
    window: Window
    dependence: Dependence
    order: Array | None = None


@dataclass(frozen=True, eq=False, repr=False)
class NeighborGraph:
    """Each row's nearest neighbours. Every estimator accepts it in place of the data.

    Attributes
    ----------
    indices, distances : (N, k) int64 and float64
        Nearest first, ties by index, the row itself left out.
    metric, period, exclude_window, engine
        The settings, with each ``"auto"`` resolved.
    n_features : int or None
        The columns of the data, unless the distances were precomputed.
    recall : float or None
        For an approximate search, the share of true neighbours found in a sample of rows.

    Examples
    --------
    >>> X = gpuid.datasets.manifold("sphere", 2000, d=3)
    >>> graph = gpuid.knn(X, 20)
    >>> graph.indices.shape, round(gpuid.twonn(graph).d)
    ((2000, 20), 3)
    """

    indices: Array
    distances: Array
    metric: str = "euclidean"
    period: float | list[float | None] | None = None
    exclude_window: int = 0
    engine: str = "builtin"
    n_features: int | None = None
    recall: float | None = None
    origin: Origin | None = field(default=None, compare=False)  # neither saved nor pickled

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "origin": None}

    def __repr__(self) -> str:
        n, k = self.indices.shape
        recall = "" if self.recall is None else f", recall={self.recall:.3f}"
        return (
            f"NeighborGraph({n:,} rows, k={k}, metric={self.metric!r}, "
            f"exclude_window={self.exclude_window}, engine={self.engine!r}{recall})"
        )

    def save(self, path: PathLike) -> None:
        """Write the graph, without its data, to an .npz file that `gpuid.load` reads."""
        save_object(self, "NeighborGraph", path)


def reopen(graph: NeighborGraph, k: int, device: Device) -> tuple[Origin, Found | None]:
    """A graph's origin, and its lists unless they are too short.

    If the data is gone, or has changed since the search, the lists themselves are the source.
    """
    backend, (n, width) = select_backend(device), graph.indices.shape
    lists, origin = Lists(graph.indices, graph.distances), graph.origin
    if origin and (isinstance(origin.source, NeighborLists) or origin.source.still_gives(lists)):
        origin = origin._replace(source=origin.source.on(backend))
        if width < min(k, n - 1):
            return origin, None
        return origin, Found(lists.first(k).to(backend), origin.order, graph.recall)
    metric = Metric.resolve(graph.metric, graph.period, graph.n_features or 0)
    lists = read_lists(tuple(lists), None, squared=False)
    source = NeighborLists(lists, backend, backend, metric, graph.engine, graph.n_features)
    # The graph has applied its window already, and these positions leave out nothing more.
    positions = row_positions(n) * (graph.exclude_window + 1)
    dependence = Dependence(choose="never" if graph.exclude_window else "if_frames")
    return Origin(source, Window.among(positions, graph.exclude_window), dependence), None
