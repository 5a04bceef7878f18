"""The speed of the sweeps, and of each stage of a call."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, best_time, timed
from benchmarks.plain import plain_sweeper
from gpuid._storage import Checkpoint
from gpuid.backend import select_backend, to_host
from gpuid.backend.sampler_arrays import LANES, RING
from gpuid.backend.threads import run_tasks
from gpuid.datasets import CASES
from gpuid.neighbors import distinct_neighbors
from gpuid.neighbors.options import SearchOptions
from gpuid.segmentation import chains, runs, sampling
from gpuid.segmentation.assembly import summarize
from gpuid.segmentation.hidalgo import choose_regions
from gpuid.segmentation.models import N_NEIGHBORS, Potts, Published
from gpuid.segmentation.options import Options
from gpuid.segmentation.problem import Problem, prepare

CASES_BY_DEVICE = {  # N and K
    "cpu": [(5000, 5), (200_000, 5), (200_000, 2), (200_000, 32), (10**7, 5)],
    "cuda": [(40_000, 4), (200_000, 5), (10**7, 4)],
}
_PLAIN_LIMIT = 10**6  # points
_COPY_LENGTH = 2**26


def _copy_bandwidth(xp) -> float:
    """Bytes read and written a second by a large copy; on a CPU, by all threads."""
    source, target = xp.ones(_COPY_LENGTH), xp.ones(_COPY_LENGTH)
    if xp is np:
        pieces = list(zip(target.reshape(64, -1), source.reshape(64, -1), strict=True))
        seconds = best_time(lambda: run_tasks(lambda pair: np.copyto(*pair), pieces))
    else:
        seconds = best_time(lambda: xp.copyto(target, source))
    return 2 * source.nbytes / seconds


def _bytes_per_update(problem: Problem, K: int) -> float:
    """The least traffic of a sweep: the graph and the points once, and each label and count."""
    read_once = sum(array.nbytes for array in (*problem.graph.edges, *problem.points[::2]))
    return read_once / problem.n / LANES + 2 + 2


def sweeps(quick: bool, device: str) -> Iterator[Row]:
    """Time for each label update on five_gaussians, with four chains and their running sums,
    beside one plain sequential float64 Numba chain on the same graph.
    """
    backend = select_backend(device)
    bandwidth = _copy_bandwidth(backend.xp)
    for n, K in CASES_BY_DEVICE[device][: 2 if quick and device == "cpu" else None]:
        X, truth, _ = CASES["five_gaussians"](n / 5000)
        neighbors = distinct_neighbors(X.astype(np.float32), N_NEIGHBORS, device=device)
        del X
        for model in (Potts(), Published()):
            problem = prepare(neighbors.indices, neighbors.distances, model, neighbors.order)
            labels = np.minimum(truth, K - 1)[to_host(neighbors.rows[problem.graph.rows])]
            group = chains.init(problem, K, backend.asarray(labels[:, None]), chains.streams(0))
            run = runs.advance(runs.without_draws(problem, group), problem, RING, False, False)
            length = RING * (1 if n > 10**6 else 4)
            seconds = best_time(partial(runs.advance, run, problem, length, True, True)) / length
            ours, plain = 1e9 * seconds / (LANES * problem.n), None
            if n <= _PLAIN_LIMIT:
                sweeper = plain_sweeper(problem, K, to_host(group.labels[: problem.n, 0]))
                sweeper(1)
                plain = 1e9 * best_time(partial(sweeper, 10)) / (10 * problem.n)
            yield {
                "model": model.name,
                "N": n,
                "K": K,
                "µs a sweep": 1e6 * seconds,
                "ns an update": ours,
                "plain loop (ns)": plain,
                "speed-up": plain and plain / ours,
                "× memory floor": ours / (1e9 * _bytes_per_update(problem, K) / bandwidth),
            }


def stages(quick: bool, device: str) -> Iterator[Row]:
    """Seconds for each stage of a default call. The graph includes ratios and colouring, and
    sampling includes alignment and diagnostics.
    """
    backend = select_backend(device)
    for name, K in data.whole_call_cases(quick, device):
        X, options = data.load(name)
        X = backend.asarray(X)
        row, settings = {"data": name, "K": K}, Options.checked(K, search=SearchOptions())
        for _ in range(1 if len(X) > 10**5 else 2):  # the first pass compiles
            row["search"], found = timed(
                partial(distinct_neighbors, X, N_NEIGHBORS, device=device, **options)
            )
            row["graph"], problem = timed(
                partial(prepare, found.indices, found.distances, Potts(), found.order)
            )
            row["regions"], consensus = timed(partial(choose_regions, found, problem, settings))
            state = sampling.start_chains(problem, consensus, settings)
            checkpoint = Checkpoint.open(None, None, {})
            row["sampling"], outcome = timed(
                partial(sampling.run_chains, state, settings, checkpoint)
            )
            row["result"], _ = timed(partial(summarize, found, state, outcome, settings))
        yield row
