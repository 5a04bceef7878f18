"""Search the rows of an array, in as many blocks as free memory calls for."""

import logging
import time
from collections.abc import Iterator
from typing import Self

import numpy as np

from gpuid._messages import progress_bar
from gpuid._validation import as_matrix, row_pieces
from gpuid.backend import CPU, Array, Backend, backend_of, memory, to_host
from gpuid.neighbors import repeats
from gpuid.neighbors.engines.blocks import Block, Step
from gpuid.neighbors.engines.choice import FEW_QUERIES, engine_for_sample
from gpuid.neighbors.lists import Lists, merge
from gpuid.neighbors.metrics import Metric, wrapped
from gpuid.neighbors.options import Data
from gpuid.neighbors.sources import Found, Source, Watch, pick
from gpuid.neighbors.sources.budget import BlockRows, block_rows, require_lists
from gpuid.neighbors.window import Window

_STAGE = "search"
_SEARCH_PER_SETUP = 8
_MERGED = 2**18  # entries at a time


class Coordinates(Source):
    def __init__(
        self, X: Array, metric: Metric, backend: Backend, home: Backend, engine: str
    ) -> None:
        self.X, self.metric, self.engine = X, metric, engine
        self.backend, self.home, self.output_backend = backend, home, backend_of(X)
        self.n_rows, self.n_features = X.shape
        if engine == "auto":
            self.engine = engine_for_sample(self.n_rows, self.values, metric)

    def search(
        self,
        k: int,
        window: Window,
        rows: np.ndarray | None = None,
        queries: np.ndarray | None = None,
    ) -> Lists:
        queries = rows if queries is None else queries
        return self._search(self.X, queries, rows, k, window, Watch()).lists

    def search_all(self, k: int, window: Window, rows: np.ndarray | None, watch: Watch) -> Found:
        found = self._search(self.X, rows, rows, k, window, watch)
        if self.engine == "approximate":
            return found._replace(recall=self._recall(found.lists, window, rows))
        return found

    def search_new(self, X: Data, k: int, rows: np.ndarray | None) -> Lists:
        X = self.checked_new(X)
        return self._search(X, None, rows, k, Window.nothing(len(X), self.n_rows), Watch()).lists

    def checked_new(self, X: Data) -> Array:
        X = as_matrix(X)
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} columns, and the fitted data {self.n_features}")
        self.metric.check_rows(X)
        return X

    def values(self, rows: np.ndarray) -> np.ndarray:
        """Some rows, on the host."""
        return to_host(take_rows(self.X, rows))

    def on(self, backend: Backend) -> Self:
        moved = super().on(backend)
        if backend != self.backend and self.client is None:  # workers keep their own backend
            moved.engine = "builtin"  # all exact engines agree, and only this one runs everywhere
        return moved

    def still_gives(self, lists: Lists) -> bool:
        probes = np.arange(0, self.n_rows, -(-self.n_rows // 64))
        others, expected = (to_host(take_rows(part, probes)[:, -1]) for part in lists)
        with np.errstate(all="ignore"):
            a, b = (self.metric.prepare(self.values(rows), CPU) for rows in (probes, others))
            steps = wrapped(a.astype(np.float64) - b, self.metric.periods)
            return np.allclose(np.hypot.reduce(steps, axis=1, initial=0), expected, 1e-6, 0)

    def first_copies(self) -> np.ndarray | None:
        first = repeats.first_copies(self.X)
        return None if first is None else to_host(first)

    def _recall(self, lists: Lists, window: Window, rows: np.ndarray | None) -> float:
        """The share of true neighbours found, on so few rows that they are searched exactly."""
        n, k = lists.indices.shape
        probes = np.random.default_rng(0).choice(n, min(n, FEW_QUERIES // 4), replace=False)
        exact = self.search(k, window, rows, pick(rows, probes))
        found = take_rows(lists.distances, probes) <= exact.distances[:, -1:]
        recall = float(found.mean())
        logging.getLogger("gpuid").info("The approximate search has a recall of %.4f", recall)
        return recall

    def _search(
        self,
        Q: Array,
        queries: np.ndarray | None,
        rows: np.ndarray | None,
        k: int,
        window: Window,
        watch: Watch,
    ) -> Found:
        n = len(Q if queries is None else queries)
        if self.home is not self.backend and not watch.checkpoint.path and self._has_room(n, k):
            # One copy at the end is much quicker than scattering each batch on arrival.
            found = self.on(self.backend)._search(Q, queries, rows, k, window, watch)
            order = None if found.order is None else self.home.asarray(found.order)
            return Found(found.lists.to(self.home), order)
        allocate = Lists.empty if require_lists(self.home, n, k) else Lists.blank
        progress, checkpoint = watch
        saved = checkpoint.load(_STAGE)
        if saved:
            out = Lists(saved["indices"], saved["distances"]).to(self.home)
            done, places = np.array(saved["done"]), np.flatnonzero(~saved["done"])
        else:
            out, places = allocate(n, k, self.home), None
            done = np.zeros(n if checkpoint.path else 0, bool)
        searched = []
        with progress_bar("Neighbours", n, "rows", progress) as count:
            count(int(done.sum()))
            for step in self._steps(out, places, Q, queries, rows, window):
                if not step.again:
                    searched.append(step.rows)
                if checkpoint.path:
                    done[step.final()] = True
                count(step.n_final)
                if checkpoint.due() or (checkpoint.path and step.n_final and done.all()):
                    checkpoint.save(_STAGE, {**out._asdict(), "done": done})
        if saved or not searched:
            return Found(out)
        xp = backend_of(searched[0]).xp
        return Found(out, xp.concatenate(searched) if len(searched) > 1 else searched[0])

    def _has_room(self, n: int, k: int) -> bool:
        """Whether a result would take only a small part of the backend's memory."""
        require_lists(self.home, n, k)
        return 8 * 16 * n * k < memory.free_bytes(self.backend)

    def _steps(
        self,
        out: Lists,
        places: np.ndarray | None,
        Q: Array,
        queries: np.ndarray | None,
        rows: np.ndarray | None,
        window: Window,
    ) -> Iterator[Step]:
        """Fill some ``places`` of ``out`` (None for all), yielding those that have become final."""
        (n, k), n_data = out.indices.shape, self.n_rows if rows is None else len(rows)
        own = Q is self.X and queries is rows and places is None
        sizes = block_rows(self, n, n_data, k, own, copied=rows is not None)
        if own and n <= min(sizes):
            block = self._block(rows, n, Q)
            window = window if rows is None else window.select(rows, rows)
            return self._fill(out, None, block, None, window)
        if places is None and n <= sizes.queries and n_data <= sizes.data:
            window = window.select(pick(queries, slice(None)), pick(rows, slice(None)))
            return self._fill(out, None, self._block(rows, n, Q), take_rows(Q, queries), window)
        places = np.arange(n) if places is None else places
        return self._stream(out, places, Q, queries, rows, window, sizes)

    def _block(self, rows: np.ndarray | slice | None, n_queries: int, Q: Array) -> Block:
        data = take_rows(self.X, rows)
        return Block(data, self.metric, self.backend, self.engine, n_queries, Q.dtype)

    def _stream(
        self,
        out: Lists,
        places: np.ndarray,
        Q: Array,
        queries: np.ndarray | None,
        rows: np.ndarray | None,
        window: Window,
        sizes: BlockRows,
    ) -> Iterator[Step]:
        """Pass pieces of queries by one block of data after another, with ``out`` as the best yet.

        No row is final before the last block. So that a long search has something to show and to
        save, the queries go in groups: as many as are worth setting the blocks up again for.
        """
        runs = list(row_pieces(self.n_rows if rows is None else len(rows), 1, sizes.data))
        n = len(places)
        group_size = n if len(runs) == 1 else max(sizes.queries, n // 32)
        while len(places):
            group, places = places[:group_size], places[group_size:]
            began, setup = time.monotonic(), 0.0
            for run in runs:
                block = self._block(pick(rows, run), n, Q)
                for piece in row_pieces(len(group), 1, sizes.queries):
                    chosen = pick(queries, group[piece])
                    given = block, take_rows(Q, chosen), window.select(chosen, pick(rows, run))
                    for step in self._fill(out, group[piece], *given, run.start):
                        if run is runs[-1]:
                            yield step
                setup += block.setup_seconds
                del block, given  # before the next one takes their room
            searching = max(time.monotonic() - began - setup, 1e-3)
            group_size = int(group_size * max(1, _SEARCH_PER_SETUP * setup / searching))

    def _fill(
        self,
        out: Lists,
        places: np.ndarray | None,
        block: Block,
        queries: Array | None,
        window: Window,
        offset: int = 0,
    ) -> Iterator[Step]:
        """Search a block that begins at row ``offset``, and merge the result into ``out``."""
        direct, k = places is None and self.home is self.backend, out.indices.shape[1]
        found = out if direct else Lists.blank(window.n_queries, k, self.backend)
        reach = take_rows(out.distances[:, -1], places) if offset else None
        for step in block.fill(found, queries, window, reach):
            if direct:
                yield step
                continue
            rows = step.final()
            for piece in row_pieces(len(rows), k, _MERGED):
                lists = found.take(self.backend.asarray(rows[piece]))
                where = self.home.asarray(pick(places, rows[piece]))
                if offset:
                    lists = merge(out.take(where).to(self.backend), lists.shifted(offset))
                out.put(where, lists)
            yield Step(pick(places, rows))


def take_rows(X: Array, rows: np.ndarray | slice | None) -> Array:
    """Rows of an array on either backend, picked by a slice or by host indices."""
    if rows is None:
        return X[:]
    return X[rows if isinstance(rows, slice) else backend_of(X).asarray(rows)]
