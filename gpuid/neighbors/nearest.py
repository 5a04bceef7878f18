"""`knn`: each row's nearest neighbours."""

from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
from gpuid._messages import note
from gpuid._storage import PathLike
from gpuid._validation import check_integer
from gpuid.backend import Device, on_gpu_of_input, to_host
from gpuid.neighbors.graph import NeighborGraph, Origin
from gpuid.neighbors.lists import MISSING
from gpuid.neighbors.opening import open_source, open_window
from gpuid.neighbors.options import (
    Cluster,
    Data,
    EngineName,
    MetricName,
    Period,
    SearchOptions,
    Width,
)
from gpuid.neighbors.sources import Watch, is_ragged
from gpuid.neighbors.time_spacing import choose_window
from gpuid.neighbors.window import Window


@shared_parameters
@on_gpu_of_input
def knn(
    X: Data,
    k: int,
    *,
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
) -> NeighborGraph:
    """Find the k nearest neighbours of every row, exactly.

    Parameters
    ----------
    k : int
        The number of neighbours for each row, not counting itself.

    Returns
    -------
    NeighborGraph
        Its arrays are CuPy arrays if ``X`` was on a GPU.

    Examples
    --------
    >>> gpuid.knn([[0.0], [1.0], [3.0]], 2).indices.tolist()
    [[1, 2], [0, 2], [1, 0]]
    """
    k = check_integer("k", k, 1)
    search = SearchOptions(
        metric, period, exclude_window, trajectory_lengths, positions,
        engine, device, client, progress, checkpoint, representatives,
    )  # fmt: skip
    source = open_source(X, search, stay=False)
    if k >= source.n_rows:
        raise ValueError(f"k={k} neighbours need at least {k + 1} rows, got {source.n_rows}")
    window, dependence = open_window(X, source, search)
    if dependence.choose == "always":
        window = Window.among(window.data, choose_window(source, window.data))
        note(f"exclude_window='auto' chose a window of {window.width} rows.")
    watch = Watch(progress, search.open_checkpoint(X, job="knn", k=k))
    lists, order, recall = source.search_all(k, window, None, watch)
    if is_ragged(lists):
        row = int(to_host(lists.indices[:, -1]).argmin())
        cause = f"outside exclude_window={window.width}" if window.width else "in the given graph"
        found = int((lists.indices[row] != MISSING).sum())
        raise ValueError(f"k={k}, but row {row} has only {found} neighbours {cause}")
    return NeighborGraph(
        *lists,
        metric=source.metric.name,
        period=source.metric.period,
        exclude_window=window.width,
        engine=source.engine,
        n_features=source.n_features,
        recall=recall,
        origin=Origin(source, window, dependence, order),
    )
