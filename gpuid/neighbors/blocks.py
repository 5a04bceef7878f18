"""Search one block of queries against one block of data, both of which fit in memory."""

from collections.abc import Iterator

from gpuid.backend import Array, Backend
from gpuid.neighbors.engines import Engine
from gpuid.neighbors.engines.builtin import TreeEngine
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.proof import proven_rows
from gpuid.neighbors.window import Window
from gpuid.validation import check_choice

ENGINES = ("auto", "builtin", "faiss")


def choose_engine(engine: str, backend: Backend) -> str:
    """The engine that an ``engine`` argument stands for."""
    check_choice("engine", engine, ENGINES)
    return "builtin"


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
    out = Lists.empty(len(queries), k, backend)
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
    data = metric.prepare(data, backend)
    queries = data if same else metric.prepare(queries, backend)
    periods = metric.periods_on(backend)
    reach = None if reach is None else backend.asarray(reach)
    proposer = _engine(engine, data, periods)
    return proven_rows(proposer, queries, data, periods, window.to(backend), out, reach)


def _engine(name: str, data: Array, periods: Array | None) -> Engine:
    return TreeEngine(data, periods)
