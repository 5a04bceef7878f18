"""The exact search, sharded: each worker takes some queries past every shard of the data."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import TypeAlias

import dask.array
import numpy as np
from dask.delayed import Delayed
from dask.distributed import get_worker

from gpuid._validation import as_array, check_finite, check_shape, row_pieces
from gpuid.backend import CPU, Array, Backend, backend_of, memory, select_backend, to_host
from gpuid.backend.cluster import Job, Workers, constant, task
from gpuid.neighbors import repeats
from gpuid.neighbors.engines.blocks import Step, choose_engine, search_block
from gpuid.neighbors.lists import Lists, merge
from gpuid.neighbors.metrics import Metric
from gpuid.neighbors.options import Data, SearchOptions
from gpuid.neighbors.sources import budget, pick
from gpuid.neighbors.sources.coordinates import Coordinates, take_rows
from gpuid.neighbors.window import Window

_FEWEST_SHARDS = 4  # a worker holds two at a time, and so about half of the rows at most
_SHARE = 0.5  # of a worker's free memory: Dask starts to spill at 0.6 of its limit
_SMALLEST_SHARD = 2**10
_PIECE_ROWS = 2**20  # larger shards of queries are cut in four, so that checkpoints come sooner
_SURVEY_PIECE = 2**24  # elements
_FEW = 2**20  # elements that are quicker to fetch and search here than to send tasks for


def open_sharded(X: Data, options: SearchOptions, stay: bool) -> "Sharded":
    """The source for a Dask array, or for any array that a cluster is to search."""
    workers, metric, engine, device = (
        Workers(options.client),
        options.metric_name,
        options.engine,
        options.device,
    )
    if metric == "precomputed" or engine == "approximate":
        raise ValueError(
            "metric='precomputed' and engine='approximate' run in one process: "
            "pass an array in memory, and no client"
        )
    rows: Array = X if isinstance(X, dask.array.Array) else as_array(X)  # type: ignore[assignment]
    if isinstance(X, dask.array.Array) and np.isnan(X.shape).any():
        rows = X.copy().compute_chunk_sizes()
    check_shape(rows.shape)
    home = select_backend(device) if stay else backend_of(rows)
    resolved = Metric.resolve(metric, options.period, rows.shape[1])
    return Sharded(rows, resolved, home, engine, device, workers)


class Sharded(Coordinates):
    """Rows that only tasks read. The neighbour lists are gathered in this process."""

    def __init__(
        self, X: Array, metric: Metric, home: Backend, engine: str, device: str, workers: Workers
    ) -> None:
        self.workers, self.client, self._read = workers, workers.client, reader(X)
        (chosen,) = workers.compute([task(_resolve, engine=engine, device=device)])
        super().__init__(X, metric, home, home, chosen[0])
        self._worker_backend = chosen[1]
        verdicts = workers.compute(
            task(_survey, self._read(rows), metric=metric, first_row=rows.start)
            for rows in self._pieces()
        )
        for error in filter(None, verdicts):
            raise error

    def search(
        self,
        k: int,
        window: Window,
        rows: np.ndarray | None = None,
        queries: np.ndarray | None = None,
    ) -> Lists:
        queries = rows if queries is None else queries
        if rows is None or queries is None or (len(rows) + len(queries)) * self.X.shape[1] > _FEW:
            return super().search(k, window, rows, queries)
        own, data = np.split(self.values(np.concatenate([queries, rows])), [len(queries)])
        return search_block(own, data, k, self.metric, window.select(queries, rows), self.home)

    def values(self, rows: np.ndarray) -> np.ndarray:
        wanted, places = np.unique(rows, return_inverse=True)
        return self.workers.compute([task(to_host, self._read(wanted))])[0][places]

    def first_copies(self) -> np.ndarray | None:
        hashes = self.workers.compute(task(_hashes, self._read(rows)) for rows in self._pieces())
        first = repeats.first_of_equal(np.concatenate(hashes))
        if first is None:
            return None
        copies = np.flatnonzero(first != np.arange(self.n_rows))
        for rows in (copies[piece] for piece in self._pieces(len(copies))):
            collided = rows[(self.values(rows) != self.values(first[rows])).any(axis=1)]
            first[collided] = collided
        return first

    def _pieces(self, n: int | None = None) -> Iterator[slice]:
        """Runs of rows for a pass over the data, none of them a large part of it."""
        elements = min(_SURVEY_PIECE, self.X.size // (2 * _FEWEST_SHARDS))
        return row_pieces(self.n_rows if n is None else n, self.X.shape[1], elements)

    def _steps(
        self,
        out: Lists,
        places: np.ndarray | None,
        Q: Array,
        queries: np.ndarray | None,
        rows: np.ndarray | None,
        window: Window,
    ) -> Iterator[Step]:
        k, n_data = out.indices.shape[1], self.n_rows if rows is None else len(rows)
        is_whole = Q is self.X and queries is rows and places is None
        places = np.arange(len(out.indices)) if places is None else places
        size = self._shard_rows(n_data, k)
        shards = list(row_pieces(n_data, 1, size))
        share = -(-len(places) // self.workers.count)
        step = min(size, share, max(_PIECE_ROWS, size // 4))
        pieces = list(row_pieces(len(places), 1, step))
        read = self._read if Q is self.X else reader(Q)
        layout = self.workers.share((window, rows))
        search = {
            "k": k,
            "metric": self.metric,
            "engine": self.engine,
            "backend": self._worker_backend,
        }

        def job(piece: slice) -> Job:
            chosen = pick(queries, places[piece])
            numbers, block, best = (yield constant(chosen)), (yield read(chosen)), None
            # Outwards from its own shard: rows that are close in the file are often close in space.
            first = piece.start // size if is_whole else 0
            for shard in shards[first:] + shards[:first][::-1]:
                data = None if is_whole and shard == piece else self._read(pick(rows, shard))
                handles = block, data, best, numbers, layout
                is_earlier = shard.start < shards[first].start
                best = yield task(
                    _search_shard, *handles, shard=shard, is_earlier=is_earlier, **search
                )

        for number, found in self.workers.run(map(job, pieces)):
            out.put(self.home.asarray(places[pieces[number]]), found)
            yield Step(places[pieces[number]])

    def _shard_rows(self, n_data: int, k: int) -> int:
        """Few shards are quickest, since every query visits each of them."""
        dtype = self.metric.dtype_for(self.X.dtype)
        row_bytes = budget.block_row_bytes(self.X.shape[1], dtype, k)
        asks = (task(_room, backend=self._worker_backend) for _ in range(self.workers.count))
        fitting = int(_SHARE * min(self.workers.compute(asks))) // row_bytes
        if fitting < (fewest := min(n_data, _SMALLEST_SHARD)):
            raise MemoryError(
                f"The search needs {memory.format_bytes(fewest * row_bytes / _SHARE)} free on "
                "every worker. Start workers with more memory, or use fewer columns"
            )
        return -(-n_data // max(_FEWEST_SHARDS, -(-n_data // fitting)))


def _resolve(engine: str, device: str) -> tuple[str, Backend]:
    backend = select_backend(device)
    return choose_engine(engine, backend), backend


def _room(backend: Backend) -> int:
    """The bytes that a search can take in this worker."""
    room = [memory.free_bytes(CPU), memory.free_bytes(backend)]
    try:
        worker = get_worker()
    except ValueError:  # no cluster
        return min(room)
    if limit := worker.memory_manager.memory_limit:
        room.append(limit - worker.monitor.get_process_memory())
    return min(room)


def _survey(piece: Array, metric: Metric, first_row: int) -> ValueError | None:
    """An error is returned, so that the first row's is raised."""
    try:
        check_finite(piece, first_row=first_row)
        metric.check_rows(piece, first_row)
    except ValueError as error:
        return error
    return None


def _hashes(piece: Array) -> np.ndarray:
    return to_host(repeats.row_hashes(piece))


def _search_shard(
    queries: Array,
    data: Array | None,
    best: Lists | None,
    query_rows: np.ndarray,
    layout: tuple[Window, np.ndarray | None],
    shard: slice,
    is_earlier: bool,
    k: int,
    metric: Metric,
    engine: str,
    backend: Backend,
) -> Lists:
    """Improve on ``best`` with one more shard. Without ``data``, the queries are that shard."""
    reach = None if best is None else np.ascontiguousarray(best.distances[:, -1])
    data = queries if data is None else data
    window = layout[0].select(query_rows, pick(layout[1], shard))
    found = search_block(queries, data, k, metric, window, backend, engine, reach).shifted(
        shard.start
    )
    if best is not None:
        best = best.to(backend)
        found = merge(found, best) if is_earlier else merge(best, found)
    return found.to(CPU)


# Takes a slice, or row numbers in rising order.
Reader: TypeAlias = Callable[[slice | np.ndarray], Delayed]


def reader(X: Array) -> Reader:
    """The reader of a Dask array, or of an array in this process."""
    if not isinstance(X, dask.array.Array):
        return lambda rows: constant(to_host(take_rows(X, rows)))
    chunks = X.rechunk({1: -1}).to_delayed().ravel()
    return partial(_read, chunks, np.cumsum([0, *X.chunks[0]]))


def _read(chunks: np.ndarray, starts: np.ndarray, rows: slice | np.ndarray) -> Delayed:
    if isinstance(rows, slice):
        rows = np.arange(rows.start, rows.stop)
    parts = []
    for chunk, start, (a, b) in zip(
        chunks, starts, pairwise(np.searchsorted(rows, starts)), strict=False
    ):
        if a < b:
            own = rows[a:b] - start
            is_run = own[-1] - own[0] == b - a - 1
            parts.append(task(_take, chunk, rows=slice(own[0], own[-1] + 1) if is_run else own))
    return task(_join, *parts)


def _take(chunk: Data, rows: slice | np.ndarray) -> Array:
    return take_rows(as_array(chunk), rows)


def _join(*parts: Array) -> Array:
    return backend_of(parts[0]).xp.concatenate(parts)
