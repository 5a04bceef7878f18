"""`knn`: each row's nearest neighbours."""

from typing import Any

from gpuid.backend import on_gpu_of_input
from gpuid.neighbors.checkpoints import open_watch
from gpuid.neighbors.frames import choose_spacing, warn_if_frames
from gpuid.neighbors.graph import NeighborGraph
from gpuid.neighbors.inputs import open_source, open_window
from gpuid.neighbors.lists import MISSING
from gpuid.neighbors.window import Window
from gpuid.validation import check_integer


@on_gpu_of_input
def knn(
    X: Any,
    k: int,
    *,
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
) -> NeighborGraph:
    """Find the k nearest neighbours of every row, exactly.

    Parameters
    ----------
    X : (N, D) array
        NumPy (memory-mapped too), CuPy, torch, JAX or Dask, or a data frame. It is never changed.
    k : int
        Neighbours for each row, not counting itself.
    metric : {"euclidean", "periodic", "cosine", "correlation", "precomputed"}
        Cosine and correlation give chord distances, sqrt(2 - 2 similarity). With "precomputed",
        ``X`` is an (N, N) matrix, a sparse graph, or a tuple ``(indices, distances)``.
    period : float or (D,) sequence
        For "periodic". None, 0 or infinity marks a column that is not periodic.
    exclude_window : int or "auto"
        Leave out neighbours within this many rows of the same trajectory.
    trajectory_lengths : sequence of int
        The rows of each trajectory, if ``X`` joins several.
    positions : (N, axes) integers
        Measure the window on these instead of row numbers, as for the voxels of a scan: a pair is
        left out if it is within the window on every axis.
    engine : {"auto", "builtin", "faiss", "approximate"}
        All but the last give the same result. "approximate" reports its ``recall``.
    device : {"auto", "cpu", "cuda"}
    client : dask.distributed.Client
        Shard the search over its workers.
    progress : bool
        By default a bar shows on long work in a terminal or notebook.
    checkpoint : path
        Save progress here, and resume from it.

    Returns
    -------
    NeighborGraph
        Its arrays are CuPy arrays if ``X`` was on a GPU.

    Examples
    --------
    >>> knn([[0.0], [1.0], [3.0]], 2).indices.tolist()
    [[1, 2], [0, 2], [1, 0]]
    """
    k = check_integer("k", k, 1)
    source = open_source(X, metric, period, engine, device, client, stay=False)
    if k >= source.n_rows:
        raise ValueError(f"k={k} neighbours need at least {k + 1} rows, got {source.n_rows}")
    window, automatic = open_window(source, exclude_window, trajectory_lengths, positions)
    if automatic:
        width = choose_spacing(source, window.data, None, thin=False).window
        window = Window.among(window.data, width)
    lists = source.search(
        k, window, watch=open_watch(source, window, "knn", k, progress, checkpoint)
    )
    short = lists.indices[:, -1] == MISSING
    if short.any():
        row = int(short.argmax())
        cause = f"outside exclude_window={window.width}" if window.width else "in the given graph"
        found = int((lists.indices[row] != MISSING).sum())
        raise ValueError(f"k={k}, but row {row} has only {found} neighbours {cause}")
    if exclude_window == 0 and positions is None:
        warn_if_frames(*lists, window.data)
    graph = NeighborGraph(
        *lists,
        metric=source.metric.name,
        period=source.metric.period,
        exclude_window=window.width,
        engine=source.engine,
        n_features=source.n_features,
        recall=source.recall,
    )
    vars(graph)["origin"] = source, window, automatic
    return graph
