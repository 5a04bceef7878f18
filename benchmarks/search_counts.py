"""What the GPU search asks of a card, counted without one: the real kernels run on the host.

``python -m benchmarks.search_counts [--quick] [SECTION ...]``, from a checkout with g++.
"""

import heapq
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import ArrayLike

import gpuid
from benchmarks.harness import Row, Section, main
from benchmarks.search import TARGETS, K, manifold
from gpuid.backend import CUDA, to_host
from tests import cuda_on_host, gpu_costs

_ROWS = 512  # that stand for a shape
_PACKETS = 64
_WARPS = 132 * 8  # that an H100 runs at once


def calls(quick: bool = False, device: str = "cpu") -> Iterator[Row]:
    """One `knn` call on 512 rows of each shape, with the thresholds on size scaled down alike.

    At full size, each further batch and each further level of a tree adds a few launches and waits,
    and the bytes grow with the rows.
    """
    from gpuid.backend.cuda import search as loops
    from gpuid.backend.cuda.search import ranking
    from gpuid.neighbors.engines import choice, proof

    for name, (n_rows, make) in TARGETS.items():
        X, engines, doubtful = CUDA.asarray(make(_ROWS, np)), [], []
        attempt = proof._Search.attempt

        def attempting(self, *given, attempt=attempt, engines=engines, doubtful=doubtful):
            yield from attempt(self, *given)
            engines.append(_path(given[0]))
            doubtful.append(len(self.doubtful))

        scaled = {
            (loops, "DIRECT_WORK"): 2, (loops, "RETRY_WORK"): 2, (loops, "SORT_FROM"): 1,
            (ranking, "ONE_WARP"): 1, (choice, "_PROBES_WORK"): 2, (choice, "_PROBE_FROM"): 2,
            (choice, "_SORT_FROM"): 1,
        }  # fmt: skip
        with ExitStack() as patches:
            for (module, key), power in scaled.items():
                value = int(getattr(module, key) * (_ROWS / n_rows) ** power)
                patches.enter_context(mock.patch.object(module, key, value))
            patches.enter_context(mock.patch.object(proof._Search, "attempt", attempting))
            with gpu_costs.counting() as costs:
                gpuid.knn(X, K, device="cuda", progress=False)
        counts = {key.replace("_", " "): value for key, value in costs.counts.items()}
        del counts["captures"]
        yield {"shape": name, "path": ", then ".join(engines), "doubtful": doubtful[0], **counts}


def _path(engine: object) -> str:
    index = getattr(engine, "index", None)
    if index is None:
        return "tree"
    return "cuBLAS" if not hasattr(index, "balls") else "pruned tiles" if index.balls else "tiles"


def tiles(quick: bool = False, device: str = "cpu") -> Iterator[Row]:
    """The share of the tiles that 64 random packets of the sorted rows visit.

    The lists are one entry longer than in a search, since here each query lists itself.
    """
    for n in (10**5,) if quick else (10**6, 10**7):
        yield {"N": n, "D": 32, "d": 8, **_visits(n, 8)}


def _sorted_tiles(n: int, dimension: int) -> Any:
    from gpuid.neighbors.engines.tiles import TileEngine

    return TileEngine(CUDA.asarray(manifold(n, 32, dimension)), None, True, True, False)


def _follow(engine: Any, packets: np.ndarray) -> np.ndarray:
    """Search some packets of the sorted rows, and give the slots that they list."""
    from gpuid.backend.cuda.search import halves, take
    from gpuid.neighbors.engines.tiles import list_size
    from gpuid.neighbors.window import Window

    slots = CUDA.asarray((packets[:, None] * 64 + np.arange(64)).ravel())
    rows, size = take(engine.order, slots), list_size(K, False) + 1
    rounded = engine.round(engine.own.points, rows)
    lists, window = halves.start_lists(rows, rounded, size, None), Window.nothing(1, 1).to(CUDA)
    engine.index.fill(halves.Batch(rows, rounded, lists, size, window, halves.NOT_OWN), slots)
    return to_host(lists).view(np.int32)[:, :size, 1]


def _visits(n: int, dimension: int) -> Row:
    engine = _sorted_tiles(n, dimension)
    packets = np.sort(np.random.default_rng(0).choice(n // 64, _PACKETS, replace=False))
    listed = _follow(engine, packets) // 64
    needed = float(np.mean([len(np.unique(own)) for own in listed.reshape(_PACKETS, -1)]))
    visited, tested = engine.index.shares()
    return {
        "visited (%)": 100 * visited,
        "products of the tests (%)": 100 * tested,
        "holding a candidate (%)": 100 * needed / engine.index.n_tiles,
    }


def chains(quick: bool = False, device: str = "cpu") -> Iterator[Row]:
    """The longest chain of tile visits on 132 multiprocessors, in units of the balanced figure.

    The kernels mark the tiles of 64 packets, the widest of which are sampled most densely. Batches
    are drawn from those, and a block starts as soon as there is room and ends with its last warp.
    """
    from gpuid.backend.cuda.search.jobs import balanced_plan

    n, rng = 10**5 if quick else 10**7, np.random.default_rng(0)
    rings, weights = _marked(n, rng)
    for n_waves in (1, 4, 16):
        whole = split = balanced = 0.0
        for _ in range(20):
            drawn = rng.choice(len(weights), n_waves * _WARPS, p=weights)
            for by_step in (ring[drawn] for ring in rings):
                visits = by_step.sum(axis=1)
                jobs = balanced_plan(visits, by_step.shape[1], _WARPS).jobs
                split += longest_chain(
                    [by_step[own, part::step].sum() for own, part, step, _ in jobs]
                )
                whole, balanced = whole + longest_chain(visits), balanced + visits.sum() / _WARPS
        yield {
            "N": n,
            "waves in a batch": n_waves,
            "median visits": np.median(sum(ring[drawn].sum(axis=1) for ring in rings)),
            "most": int(sum(ring.sum(axis=1) for ring in rings).max()),
            "whole packets": whole / balanced,
            "split": split / balanced,
        }


def longest_chain(visits: ArrayLike) -> float:
    """For warps that make so many visits each, in blocks of four."""
    ends = [0] * (_WARPS // 4)
    for block in np.pad(visits, (0, -np.size(visits) % 4)).reshape(-1, 4).max(axis=1).tolist():
        heapq.heapreplace(ends, ends[0] + block)
    return max(ends)


def _marked(n: int, rng: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
    """For each ring, some packets' visits at each step; and the share that each stands for."""
    from gpuid.backend.cuda.search.tiles import GROUP, Tiles

    engine, rings, mark = _sorted_tiles(n, 8), [], Tiles._mark
    by_radius = np.argsort(to_host(engine.index.balls.terms)[:, 1].ravel()[: n // 64])
    strata = np.split(by_radius, (np.array([0.9, 0.99, 0.998]) * len(by_radius)).astype(int))
    sizes = 40, 14, 7, 3
    packets = np.concatenate([rng.choice(*pair, False) for pair in zip(strata, sizes, strict=True)])

    def noting(self, batch, queries, homes, balls, ring, masks):
        visits = mark(self, batch, queries, homes, balls, ring, masks)
        groups = packets[:, None] // GROUP ^ np.arange(*ring)
        bits = np.unpackbits(to_host(masks).view(np.uint8)).reshape(_PACKETS, -1, GROUP).sum(axis=2)
        own = np.take_along_axis(bits, np.minimum(groups, self.n_groups - 1), axis=1)
        rings.append(own.astype(np.int64) * (groups < self.n_groups))
        return visits

    with mock.patch.object(Tiles, "_mark", noting):
        _follow(engine, packets)
    shares = [len(own) / len(by_radius) / size for own, size in zip(strata, sizes, strict=True)]
    return [np.full((_PACKETS, 1), GROUP), *rings], np.repeat(shares, sizes)


SECTIONS: dict[str, Section] = {"calls": calls, "tiles": tiles, "chains": chains}

if __name__ == "__main__":
    if obstacle := cuda_on_host.obstacle():
        sys.exit(obstacle)
    gpu_costs.use_the_stand_in()
    main(SECTIONS, __doc__)
