"""Search one block of queries against one block of data, both of which fit in memory."""

import time
from collections.abc import Iterator

import numpy as np

from gpuid.backend import Array, Backend
from gpuid.neighbors.engines import Engine
from gpuid.neighbors.engines.choice import Job, build_engine
from gpuid.neighbors.engines.choice import choose_engine as choose_engine
from gpuid.neighbors.engines.faiss import faiss_obstacle as faiss_obstacle
from gpuid.neighbors.engines.proof import Step as Step
from gpuid.neighbors.engines.proof import proven_rows
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.window import Window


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
    block = Block(data, metric, backend, engine, len(queries), queries.dtype)
    out = Lists.blank(len(queries), k, backend)
    for _ in block.fill(out, None if queries is data else queries, window, reach):
        pass
    return out


class Block:
    """Rows of data on the backend, with an engine that is built when first needed.

    ``n_queries`` and ``query_dtype`` describe all that will be searched against them.
    """

    def __init__(
        self,
        data: Array,
        metric: Metric,
        backend: Backend,
        engine: str,
        n_queries: int,
        query_dtype: np.dtype,
    ) -> None:
        began = time.monotonic()
        self.metric, self.backend = metric, backend
        self.dtype = np.result_type(query_dtype, data.dtype)
        self.data = metric.prepare(data, backend, self.dtype)
        self.periods = metric.periods_on(backend)
        self._name, self._n_queries = engine, n_queries
        self._engine: Engine | None = None
        self.setup_seconds = time.monotonic() - began

    def fill(
        self, out: Lists, queries: Array | None, window: Window, reach: Array | None = None
    ) -> Iterator[Step]:
        """Search ``queries``, or the block itself, yielding rows of ``out`` once they are final."""
        backend = self.backend
        queries = (
            self.data if queries is None else self.metric.prepare(queries, backend, self.dtype)
        )
        reach = None if reach is None else backend.asarray(reach)
        window, k = window.to(backend), out.indices.shape[1]
        job = Job(queries, self.data, self.periods, window, k, self._n_queries)
        return proven_rows(lambda: self._built_engine(job), *job[:4], out, reach)

    def _built_engine(self, job: Job) -> Engine | None:
        began, engine = time.monotonic(), self._engine or build_engine(self._name, job)
        self.setup_seconds += time.monotonic() - began
        if len(job.queries) < self._n_queries:  # or else its room is better left to the retries
            self._engine = engine
        return engine
