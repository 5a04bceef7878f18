"""Take the fastest engine for a job, judged from its shape, the card and a small probe."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuid._validation import check_choice
from gpuid.backend import CPU, CUDA, Array, Backend, backend_of, memory, to_host
from gpuid.backend.search_loops import search_loops
from gpuid.neighbors.engines import Engine, compute_capability
from gpuid.neighbors.engines.faiss import GPU_BYTES, ApproximateEngine, FaissEngine, faiss_obstacle
from gpuid.neighbors.engines.kd_tree import TreeEngine
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.metrics import Metric, wrapped
from gpuid.neighbors.window import Window

ENGINES = ("auto", "builtin", "faiss", "approximate")
FEW_QUERIES = 2**12  # are searched exactly sooner than an approximate index is built
_UNPRUNED = 128  # queries that read all rows sooner than the CPU sorts them

_TENSOR_CORES = 80  # the compute capability that the tiles need
# A GPU compares some queries with every row sooner than it sets up an engine: this many always, and
# up to `_MOST_PROBES` if that is little work or their lists are too long for the tiles.
# Slow float64 divides the first and the last.
_PROBES, _MOST_PROBES, _PROBES_WORK = 256, 2**13, 2**34
_NARROW = 4  # columns, which always belong to the tree
_SORT_FROM = 400_000  # rows, with a quarter as many queries
_PROBE_FROM = 2**39  # coordinates to compare
_N_PROBED = 64
# Local dimensions: up to the first, the tree is fastest. Up to the second, planes skip so much of
# over a million rows that the fused kernel beats cuBLAS. Past the third they skip nothing.
_TREE_DIMENSION, _FUSED_DIMENSION, _PRUNED_DIMENSION = 7, 10, 20
_FAISS_DIMENSION = 10  # on older cards, the tree prunes too little from here on
_SAMPLE = 1024


class Job(NamedTuple):
    """Prepared rows, on one backend."""

    queries: Array
    data: Array
    periods: Array | None
    window: Window
    k: int
    n_queries: int  # with those that will follow


def choose_engine(engine: str, backend: Backend) -> str:
    """The engine that an ``engine`` argument stands for, or "auto" if that depends on the data."""
    check_choice("engine", engine, ENGINES)
    if engine == "auto":
        if backend is CPU or compute_capability() >= _TENSOR_CORES or faiss_obstacle(backend):
            return "builtin"
        return "auto" if memory.free_bytes(backend) > 3 * GPU_BYTES else "builtin"
    if engine != "builtin" and (obstacle := faiss_obstacle(backend)):
        raise ImportError(f"engine={engine!r} cannot run: {obstacle}")
    return engine


def engine_for_sample(
    n_rows: int, values: Callable[[np.ndarray], np.ndarray], metric: Metric
) -> str:
    """Settle "auto" on a card without the tiles, from the dimension of some rows' ``values``."""
    if n_rows < _SAMPLE:
        return "builtin"
    with np.errstate(all="ignore"):
        sample = metric.prepare(values(np.arange(_SAMPLE) * (n_rows // _SAMPLE)), CPU)
        sample = wrapped(sample.astype(np.float64) - sample[0], metric.periods)
        norms = np.square(sample).sum(axis=1)
        nearest = np.sqrt(np.sort(norms[:, None] + norms - 2 * sample @ sample.T)[:, 1:9])
    return "faiss" if np.median(_local_dimensions(nearest)) > _FAISS_DIMENSION else "builtin"


def build_engine(name: str, job: Job) -> Engine | None:
    """None where comparing each query with every row is fastest."""
    data, periods = job.data, job.periods
    if name == "faiss":
        return FaissEngine(data, periods)
    if name == "approximate" and job.n_queries > FEW_QUERIES:
        return ApproximateEngine(data, periods)
    if backend_of(data) is CUDA:
        return _builtin_on_gpu(job)
    return TreeEngine(data, periods, prune=job.n_queries > max(_UNPRUNED, data.shape[1] // 2))


def _builtin_on_gpu(job: Job) -> Engine | None:
    from gpuid.backend.cuda.search import float64_slowdown, tiles, wide
    from gpuid.backend.cuda.search.halves import LONGEST_LIST
    from gpuid.neighbors.engines.tiles import WIDE, TileEngine, list_size

    (n_rows, n_columns), work = job.data.shape, job.n_queries * job.data.size
    size = list_size(job.k, job.periods is not None)
    slowdown = float64_slowdown()
    little = work * slowdown <= _PROBES_WORK or size > LONGEST_LIST
    if (job.n_queries <= _MOST_PROBES and little) or job.n_queries * slowdown <= _PROBES:
        return None
    if n_columns <= _NARROW or size > LONGEST_LIST or compute_capability() < _TENSOR_CORES:
        return TreeEngine(job.data, job.periods)
    dimension = float(_FUSED_DIMENSION)
    # cuBLAS's products are picked by one warp for each query, which few queries would leave idle.
    blas = n_columns > WIDE and job.n_queries >= tiles.warps_in_a_wave()
    if work > _PROBE_FROM:
        longest = wide.LONGEST_LIST if blas else LONGEST_LIST if n_columns > WIDE else size
        dimensions, provable = _probe(job, size, longest)
        if (provable & (dimensions > _TREE_DIMENSION)).mean() < 1 / 8:
            return TreeEngine(job.data, job.periods)
        dimension = float(np.median(dimensions))
    sort = n_rows >= _SORT_FROM and 4 * job.n_queries >= _SORT_FROM
    blas = blas and not (sort and n_rows > 10**6 and dimension <= _FUSED_DIMENSION)
    sort = sort and not blas
    return TileEngine(job.data, job.periods, sort, sort and dimension <= _PRUNED_DIMENSION, blas)


def _probe(job: Job, size: int, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """For a few queries, the local dimension, and whether the longest lists would be proven."""
    from gpuid.backend.cuda.search.halves import ROUNDOFF, slack

    loops, n = search_loops(CUDA), len(job.queries)
    rows = CUDA.asarray(np.random.default_rng(0).integers(n, size=_N_PROBED))
    probes, out = loops.take(job.queries, rows), Lists.blank(_N_PROBED, longest, CUDA)
    window = Window(job.window.width, loops.take(job.window.queries, rows), job.window.data)
    loops.rank_all(probes, np.arange(_N_PROBED), job.data, None, job.periods, window, out, False)
    distances, values = to_host(out.distances), to_host(probes).astype(np.float64)
    cycles = None if job.periods is None else to_host(job.periods)
    with np.errstate(all="ignore"):
        last = distances[:, -1:]
        lengths = np.linalg.norm(wrapped(values - np.median(values, axis=0), cycles) / last, axis=1)
        floors = np.sqrt(1 - 2 * slack(values.shape[1]) * lengths**2) - 1.5 * ROUNDOFF * lengths
        provable = distances[:, job.k - 1] / last[:, 0] < floors
        return _local_dimensions(distances[:, :size]), provable


def _local_dimensions(distances: np.ndarray) -> np.ndarray:
    """The likeliest dimension around each row, from its sorted distances; 0 if it has repeats."""
    with np.errstate(all="ignore"):
        logs = np.log(distances[:, -1:] / distances[:, :-1]).sum(axis=1)
        return np.nan_to_num((distances.shape[1] - 2) / logs)
