"""Turn an input and the options into a source and a window."""

import sys
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from gpuid._extras import require
from gpuid._validation import (
    SparseRows,
    as_array,
    as_rows,
    check_choice,
    check_finite,
    check_integer,
)
from gpuid.backend import CUDA, Array, Backend, backend_of, memory, select_backend, to_host
from gpuid.neighbors.engines.blocks import choose_engine
from gpuid.neighbors.metrics import METRICS, Metric
from gpuid.neighbors.options import PRECOMPUTED, Data, SearchOptions
from gpuid.neighbors.sources import Source
from gpuid.neighbors.sources.coordinates import Coordinates
from gpuid.neighbors.sources.precomputed import precomputed_source
from gpuid.neighbors.window import Choice, Dependence, Window, row_positions


def open_source(X: Data, options: SearchOptions, stay: bool) -> Source:
    """With ``stay``, results are left where the work runs, and otherwise go where ``X`` is."""
    metric, period = options.metric_name, options.period
    check_choice("metric", metric, METRICS)
    if options.client is not None or is_dask_array(X):
        require("dask.distributed", "dask")
        from gpuid.neighbors.sources.sharded import open_sharded

        if metric in PRECOMPUTED:  # refused there
            options = replace(options, metric="precomputed")
        return open_sharded(X, options, stay)
    backend = select_backend(options.device)
    engine = choose_engine(options.engine, backend)
    home: Backend | None = backend if stay else None
    if metric in PRECOMPUTED:
        Metric.resolve(metric, period, 0)
        return precomputed_source(X, Metric(metric), backend, home)
    X = as_rows(X, checked=False)
    if isinstance(X, SparseRows) and options.metric is None:
        _check_not_a_graph(X)
    given = backend_of(X)
    if stay and _is_worth_uploading(X, backend):
        X = backend.asarray(X)
    check_finite(X)
    resolved = Metric.resolve(metric, period, X.shape[1])
    resolved.check_rows(X)
    source = Coordinates(X, resolved, backend, home or given, engine)
    source.output_backend = given
    return source


def _check_not_a_graph(X: SparseRows) -> None:
    if X.shape[0] == X.shape[1] and not X.tocsr().diagonal().any():
        raise ValueError(
            f"X is a sparse {X.shape[0]:,} × {X.shape[1]:,} matrix with an empty diagonal, as a "
            "neighbour graph is. Pass metric='precomputed' if it holds distances, or "
            "metric='euclidean' if its columns are features"
        )


def _is_worth_uploading(X: Array, backend: Backend) -> bool:
    """An estimator reads its data several times, so a GPU with room to spare takes it whole."""
    is_plain = isinstance(X, np.ndarray) and X.dtype in (np.float32, np.float64)
    return backend is CUDA and is_plain and 16 * X.nbytes < memory.free_bytes(backend)


def is_dask_array(X: Data) -> bool:
    dask = sys.modules.get("dask.array")
    return dask is not None and isinstance(X, dask.Array)


def open_window(X: Data, source: Source, options: SearchOptions) -> tuple[Window, Dependence]:
    """The window as far as it is given, and what else is known of how the rows are related."""
    given, positions, lengths = options.exclude_window, options.positions, options.lengths(X)
    if isinstance(given, str) and given != "auto":
        raise ValueError(f"exclude_window must be an integer or 'auto', got {given!r}")
    is_open = given is None or isinstance(given, str)
    width = 0 if is_open else check_integer("exclude_window", given, 0)
    n, by_number = source.n_rows, lengths is None and positions is None
    window = Window.among(range(n) if by_number else row_positions(n, lengths, positions), width)
    if positions is None and options.representatives is None:
        choose: Choice = "if_frames" if given is None else "always" if is_open else "never"
        return window, Dependence(bool(given) or lengths is not None, choose, lengths is not None)
    if given == "auto":
        raise ValueError(
            "exclude_window='auto' is for trajectories: with positions or representatives, "
            "give a width"
        )
    # Rows may share a position, so a width of 0 goes by row numbers.
    window = window if width else Window.itself(source.n_rows)
    if options.representatives is None:
        return window, Dependence()
    chosen = _checked_representatives(options.representatives, source.n_rows)
    return window, Dependence(has_lengths=lengths is not None, representatives=chosen)


def _checked_representatives(given: ArrayLike, n_rows: int) -> np.ndarray:
    chosen = to_host(as_array(given, "representatives"))
    if chosen.shape != (n_rows,) or chosen.dtype.kind not in "iu":
        raise ValueError(
            f"representatives must be {n_rows} row numbers, got {chosen.dtype} {chosen.shape}"
        )
    if not 0 <= chosen.min() <= chosen.max() < n_rows or (chosen[chosen] != chosen).any():
        raise ValueError(
            f"representatives must be rows from 0 to {n_rows - 1}, each of which represents itself"
        )
    return chosen.astype(np.int64)
