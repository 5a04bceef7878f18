"""Decide what kind of source an input is."""

import sys
from typing import Any

from gpuid.backend import Backend, backend_of, select_backend
from gpuid.neighbors.blocks import choose_engine
from gpuid.neighbors.coordinates import Coordinates
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.precomputed import precomputed_source
from gpuid.neighbors.source import Source
from gpuid.neighbors.window import Window, row_positions
from gpuid.validation import as_matrix, check_integer


def open_source(
    X: Any, metric: str, period: Any, engine: str, device: str, client: Any, stay: bool
) -> Source:
    """With ``stay``, results are left where the work runs, and otherwise go where ``X`` is."""
    if client is not None or is_dask_array(X):
        from gpuid.distributed import open_sharded

        return open_sharded(X, metric, period, engine, device, client, stay)
    backend = select_backend(device)
    engine = choose_engine(engine, backend)
    home: Backend | None = backend if stay else None
    if isinstance(metric, str) and metric == "precomputed":
        Metric.resolve(metric, period, 0)
        return precomputed_source(X, backend, home)
    X = as_matrix(X)
    resolved = Metric.resolve(metric, period, X.shape[1])
    resolved.check_rows(X)
    return Coordinates(X, resolved, backend, home or backend_of(X), engine)


def is_dask_array(X: Any) -> bool:
    dask = sys.modules.get("dask.array")
    return dask is not None and isinstance(X, dask.Array)


def open_window(
    source: Source, exclude_window: Any, trajectory_lengths: Any, positions: Any
) -> tuple[Window, bool]:
    """The window, and whether its width is yet to be chosen."""
    automatic = isinstance(exclude_window, str)
    if automatic and exclude_window != "auto":
        raise ValueError(f"exclude_window must be an integer or 'auto', got {exclude_window!r}")
    if automatic and positions is not None:
        raise ValueError("exclude_window='auto' is for trajectories: with positions, give a width")
    width = 0 if automatic else check_integer("exclude_window", exclude_window, 0)
    places = row_positions(source.n_rows, trajectory_lengths, positions)
    if width == 0 and positions is not None:  # rows may share a position
        places = row_positions(source.n_rows)
    return Window.among(places, width), automatic
