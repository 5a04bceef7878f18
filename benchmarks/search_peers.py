"""Other exact searches, each at the best of its settings.

Each function gives the seconds for the k + 1 nearest rows of every row, or None if the library is
missing. A search that would outlast ``budget`` is timed on a share of the queries and scaled up.
"""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import best_time, timed
from gpuid.backend.threads import thread_count

_FULL_TILE = 4096  # queries: with fewer, the brute-force searches are slower for each


class Timing(NamedTuple):
    seconds: float
    scaled: bool  # from a share of the queries


def _time_queries(search: Callable[[Any], Any], queries: Any, budget: float, least: int) -> Timing:
    """Brute force and trees alike cost the same for each further batch of queries."""
    n, count = len(queries), min(len(queries), least)
    while True:
        middle = (n - count) // 2
        seconds = timed(lambda: search(queries[middle : middle + count]))[0]  # noqa: B023
        if seconds * n / count <= budget:
            return Timing(best_time(lambda: search(queries), 50, budget / 2), False)
        if count == n or seconds > budget / 8:
            return Timing(seconds * n / count, count < n)
        count = min(n, 4 * count)


def faiss_cpu(X: np.ndarray, k: int, budget: float) -> Timing | None:
    if not find_spec("faiss"):
        return None
    import faiss
    from threadpoolctl import threadpool_limits

    def search(queries: np.ndarray) -> None:
        for start in range(0, len(queries), _FULL_TILE):  # up to twice as quick as all at once
            faiss.knn(queries[start : start + _FULL_TILE], X, k + 1)

    timings = []
    for blas_threads in {1, thread_count()}:
        with threadpool_limits(blas_threads, "blas"):
            faiss.omp_set_num_threads(thread_count())
            timings.append(_time_queries(search, X, budget, _FULL_TILE))
    return min(timings)


def scikit_learn(X: np.ndarray, k: int, budget: float) -> Timing | None:
    """Brute force, which sets its own BLAS threads; and its k-d tree where that can compete."""
    if not find_spec("sklearn"):
        return None
    from sklearn.neighbors import NearestNeighbors

    timings = []
    for algorithm in ("brute", "kd_tree") if X.shape[1] <= 15 else ("brute",):
        model = NearestNeighbors(n_neighbors=k + 1, algorithm=algorithm, n_jobs=thread_count())
        fitting = timed(lambda: model.fit(X))[0]  # noqa: B023
        seconds, scaled = _time_queries(model.kneighbors, X, budget, _FULL_TILE)
        timings.append(Timing(fitting + seconds, scaled))
    return min(timings)


def ckdtree(X: np.ndarray, k: int, budget: float) -> Timing:
    """Queries go in the tree's own order, which is quickest."""
    from scipy.spatial import cKDTree

    timings = []
    for leaf_size, balanced in ((16, False), (48, False), (32, True)):
        build = partial(cKDTree, X, leaf_size, balanced_tree=balanced)
        building, tree = timed(build)
        building = min(building, best_time(build, 50, budget / 8)) if building < 0.1 else building
        sorting, queries = timed(lambda: tree.data[tree.indices])  # noqa: B023
        if len(X) > 4096:  # so that a run of queries is both in order and typical
            runs = np.arange(len(X) // 64 * 64).reshape(-1, 64)
            shuffled = np.random.default_rng(0).permutation(runs).ravel()
            queries[: len(shuffled)] = queries[shuffled]
        seconds, scaled = _time_queries(
            lambda Q: tree.query(Q, k + 1, workers=thread_count()),  # noqa: B023
            queries,
            budget,
            256,
        )
        timings.append(Timing(building + sorting + seconds, scaled))
    return min(timings)


def torch_tiles(X: Any, k: int, budget: float) -> Timing | None:
    """Tiles of |y|² - 2 x·y in float32 on the GPU, and topk of each."""
    if not find_spec("torch"):
        return None
    import torch

    if not torch.cuda.is_available():
        return None
    data = torch.from_dlpack(X)
    norms = data.square().sum(dim=1)

    def search(queries: Any, elements: int) -> None:
        for tile in queries.split(max(1, elements // len(data))):
            torch.addmm(norms, tile, data.T, alpha=-2).topk(k + 1, dim=1, largest=False)

    search(data[:64], 2**26)
    timings = [
        _time_queries(lambda Q, size=size: search(Q, size), data, budget, _FULL_TILE)  # type: ignore[misc]
        for size in (2**26, 2**30)
        if 12 * size < torch.cuda.mem_get_info()[0]
    ]
    torch.cuda.empty_cache()
    return min(timings, default=None)


def faiss_gpu(X: Any, k: int, budget: float) -> Timing | None:
    """FAISS's own search of device arrays, with no float64 step."""
    from gpuid.backend import CUDA
    from gpuid.neighbors.engines.faiss import FaissEngine, faiss_obstacle

    if faiss_obstacle(CUDA):
        return None
    engine = FaissEngine(X, None)
    engine.search(engine.features[:64], k + 1)
    return _time_queries(lambda Q: engine.search(Q, k + 1), engine.features, budget, _FULL_TILE)


PEERS = {
    "cpu": {"faiss-cpu": faiss_cpu, "scikit-learn": scikit_learn, "cKDTree": ckdtree},
    "cuda": {"torch": torch_tiles, "FAISS": faiss_gpu},
}
