"""Search one block of queries against one block of data, both of which fit in memory."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gpuid.backend import CUDA, Array, Backend, memory
from gpuid.neighbors.engines import Engine
from gpuid.neighbors.engines.builtin import TreeEngine
from gpuid.neighbors.engines.faiss import GPU_BYTES, ApproximateEngine, FaissEngine, faiss_obstacle
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.proof import proven_rows
from gpuid.neighbors.window import Window
from gpuid.validation import check_choice

_ENGINE_TYPES: dict[str, Callable[..., Engine]] = {
    "builtin": TreeEngine,
    "faiss": FaissEngine,
    "approximate": ApproximateEngine,
}
ENGINES = ("auto", *_ENGINE_TYPES)
FEW_QUERIES = 2**12  # are searched exactly sooner than an approximate index is built


def choose_engine(engine: str, backend: Backend) -> str:
    """The engine that an ``engine`` argument stands for."""
    check_choice("engine", engine, ENGINES)
    if engine == "auto":
        usable = backend is CUDA and faiss_obstacle(backend) is None
        return "faiss" if usable and memory.free_bytes(backend) > 3 * GPU_BYTES else "builtin"
    if engine != "builtin" and (obstacle := faiss_obstacle(backend)):
        raise ImportError(f"engine={engine!r} cannot run: {obstacle}")
    return engine


def search_block(
    queries: Array,
    data: Array,
    k: int,
    metric: Metric,
    window: Window,
    backend: Backend,
    engine: str = "builtin",
    reach: Array | None = None,
) -> Lists:
    """The k nearest rows of ``data`` to each query, exactly, on the backend.

    Pass one array as both to search it against itself, which is quicker. ``reach`` holds each
    query's k-th distance in other blocks: rows past it may be left out. To combine blocks, use
    `Lists.shifted` and `lists.merge`; the result does not depend on how the rows were cut.
    """
    out = Lists.blank(len(queries), k, backend)
    for _ in fill_block(out, queries, data, metric, window, backend, engine, reach):
        pass
    return out


def fill_block(
    out: Lists,
    queries: Array,
    data: Array,
    metric: Metric,
    window: Window,
    backend: Backend,
    engine: str,
    reach: Array | None = None,
) -> Iterator[Array]:
    """`search_block` in steps: each yields the rows of ``out`` that have become final."""
    same = queries is data
    dtype = np.result_type(queries.dtype, data.dtype)
    data = metric.prepare(data, backend, dtype)
    queries = data if same else metric.prepare(queries, backend, dtype)
    periods = metric.periods_on(backend)
    reach = None if reach is None else backend.asarray(reach)
    if engine == "approximate" and len(queries) <= FEW_QUERIES:
        engine = "builtin"
    make_engine = partial(_ENGINE_TYPES[engine], data, periods)
    return proven_rows(make_engine, queries, data, periods, window.to(backend), out, reach)
