"""Share the walk of a tree among threads, in calls that are short enough to interrupt."""

from collections.abc import Iterable, Iterator
from math import isqrt

import numpy as np

from gpuid.backend.cpu import simd
from gpuid.backend.cpu.search.angles import LEAF, NO_ANGLES, as_angles
from gpuid.backend.cpu.search.integers import NOT_ROUNDED, rounded_points, unit_for
from gpuid.backend.cpu.search.walk import LANES, PACKET, PANEL, STACK, walk
from gpuid.backend.search_arrays import Positions, Tree
from gpuid.backend.threads import run_ranges, run_tasks, thread_count

Batch = tuple[slice, np.ndarray, np.ndarray]
# Keys, names, the first query, and the count of each list if they are pools.
Held = tuple[np.ndarray, np.ndarray, int, np.ndarray]

_CALL = 2**32  # coordinates that one call reads if nothing is pruned: a tenth of a second
_BATCH_ENTRIES = 2**20
_MIRROR_FROM = 0.42  # the share of the matrix left by pruning, past which a plain half is quicker
_MIRROR_FILTERED_FROM = 0.17  # likewise for filtered angles
_ROUND_FROM = 0.25  # and for a half in integers
_ROUNDED_ROWS, _ROUNDED_WIDTH = 2**12, 48  # the least that repay rounding
_FILTERED_QUERIES = 2**11  # that repay turning periodic points into integers
_MOST_EXTRA = 32  # candidates that may make up for it
_POOL_FROM = 128  # candidates, past which lists take too long to keep sorted


def leaf_size(width: int) -> int:
    return 32 if width <= 6 else 64


def scan(
    tree: Tree,
    points: np.ndarray,
    order: np.ndarray,
    limits: np.ndarray,
    n_candidates: int,
    window: Positions,
    periods: np.ndarray | None,
    symmetric: bool,
) -> Iterator[Batch]:
    def walker(extra: int = 0) -> _Walker:
        return _Walker(tree, points, order, limits, n_candidates + extra, window, periods)

    plain, width = walker(), points.shape[1]
    mirrorable = symmetric and not plain.pooled and width >= 10
    many = tree.leaf_size == LEAF and len(order) >= _FILTERED_QUERIES
    if periods is not None and many and 2.0**-30 < periods.min() < np.inf:
        # The filter is blind to gaps of a few thousandths of a period, and weak if periods differ.
        filtered = walker()
        filtered.angles = as_angles(tree.panels, periods)
        if (share := filtered.probe()[0]) < plain.probe()[0]:
            halved = mirrorable and share > _MIRROR_FILTERED_FROM
            return filtered.mirrored() if halved else filtered.pruned()
    share = plain.probe()[0] if mirrorable else 0
    large = len(order) >= _ROUNDED_ROWS and width >= _ROUNDED_WIDTH
    roundable = plain.rounded is not None and n_candidates + _MOST_EXTRA <= _POOL_FROM
    if share > _ROUND_FROM and roundable and large:
        # Lists must reach past what rounding blurs: two points' ways, of 12**-0.5 in each column.
        unit, nearest = unit_for(tree.panels), np.sqrt(walker(_MOST_EXTRA).probe()[1])
        blurred = nearest <= nearest[:, [n_candidates - 1]] + 2.2 * unit * (width / 12) ** 0.5
        extra = int(np.quantile(blurred[:, n_candidates:].sum(axis=1), 0.95, method="higher"))
        if extra < _MOST_EXTRA and unit > 2.0**-50:
            whole = walker(extra + 2)
            whole.rounded, blurs = rounded_points(tree.panels, unit)
            return whole.mirrored(blurs)
    return plain.mirrored() if share > _MIRROR_FROM else plain.pruned()


class _Walker:
    def __init__(
        self,
        tree: Tree,
        points: np.ndarray,
        order: np.ndarray,
        limits: np.ndarray,
        n_candidates: int,
        window: Positions,
        periods: np.ndarray | None,
    ) -> None:
        self.tree, self.n_candidates = tree, n_candidates
        self.angles = None if periods is None else NO_ANGLES
        roundable = periods is None and points.dtype == np.float32 and simd.has_dot_pairs()
        self.rounded = NOT_ROUNDED if roundable else None
        self.pooled = n_candidates > _POOL_FROM
        self.n_queries, self.n_slots, self.width = len(order), len(tree.rows), points.shape[1]
        self.limits = np.concatenate([limits, np.zeros(max(PACKET, LEAF), limits.dtype)])
        self.fixed = points, order, periods, window.queries, window.data, window.width, *tree
        self.call_size = PACKET * max(1, _CALL // (PACKET * self.n_slots * self.width))

    def lists(self, start: int, stop: int) -> Held:
        """Empty lists for some queries. Unused entries come first, at minus infinity."""
        if self.pooled:
            keys = np.empty((stop - start, 2 * self.n_candidates), self.limits.dtype)
            return keys, np.full(keys.shape, -1, np.int32), start, np.zeros(len(keys), np.int64)
        length = LANES * -(-self.n_candidates // LANES)
        keys = np.empty((stop - start, length), self.limits.dtype)
        keys[:] = self.limits[start:stop, None]
        keys[:, : -self.n_candidates] = -np.inf
        return keys, np.full(keys.shape, -1, np.int32), start, np.zeros(0, np.int64)

    def walk(
        self,
        queries: range,
        slots: range,
        lists: Held,
        mirror: bool = False,
    ) -> int:
        if not slots:
            return 0
        dtype = self.limits.dtype
        scratch = (
            np.empty((PACKET, self.width | 1), dtype),  # odd, so that rows share no cache set
            np.zeros((self.tree.centres.shape[1], PACKET), dtype),
            np.empty(PACKET * self.tree.leaf_size, dtype),
            np.empty((PACKET * self.tree.leaf_size // (4 * PANEL), 3), np.int64),
            np.empty((2 * PACKET * self.tree.leaf_size + 1, 3), np.int32),
            np.empty(PACKET + 4, np.uint64),
            np.empty(3 * STACK, np.int64),
            np.zeros((PACKET, self.angles.leaves.shape[1] if self.angles else 0), np.int32),
            np.empty(LEAF // PANEL, np.int64),
        )
        runs = queries.start, queries.stop, slots.start, slots.stop
        return walk(
            *runs, mirror, self.rounded, self.angles, *lists, self.limits, *self.fixed, *scratch
        )

    def probe(self) -> tuple[float, np.ndarray]:
        """The share of the coordinates that a few queries from all over read, and their keys."""
        n_probes = min(16, 1 + self.n_queries // 2048)
        starts = (np.arange(n_probes) * 2 + 1) * self.n_queries // (2 * n_probes)
        limits, work, keys = self.limits.copy(), 0, []
        for start in starts.tolist():
            stop = min(start + 4, self.n_queries)
            lists = self.lists(start, stop)
            work += self.walk(range(start, stop), range(self.n_slots), lists)
            keys.append(lists[0][:, -self.n_candidates :])
        self.limits = limits
        return work / (4 * n_probes * self.n_slots * self.width), np.concatenate(keys)

    def pruned(self) -> Iterator[Batch]:
        """Every query walks the whole tree."""
        size = min(_BATCH_ENTRIES // self.n_candidates, 128 * thread_count() * self.call_size)
        size = PACKET * max(1, size // PACKET)
        for start in range(0, self.n_queries, size):
            stop = min(start + size, self.n_queries)
            lists = self.lists(start, stop)
            self._share(range(start, stop), range(self.n_slots), lists)
            names = lists[1]
            if self.pooled:  # past a pool's count lie the offers that it turned down
                kept = np.arange(self.n_candidates) < lists[3][:, None]
                names = np.where(kept, names[:, : self.n_candidates], -1)
            yield slice(start, stop), names, self.limits[start:stop]

    def mirrored(self, blurs: np.ndarray | None = None) -> Iterator[Batch]:
        """Each pair of rows meets once. No two threads ever hold the same list."""
        n, lists = self.n_queries, self.lists(0, self.n_queries)
        # A power of two, for the tournament.
        n_threads = 1 << (min(thread_count(), 1 + n // 256) - 1).bit_length()

        def meet(pairs: Iterable[tuple[range, range]]) -> None:
            run_tasks(lambda pair: self.walk(*pair, lists, True), pairs)

        # Each thread meets `size` queries with `reach` slots at a time.
        size = PACKET * max(1, min(32, isqrt(_CALL // self.width) // PACKET))
        reach = PANEL * max(1, _CALL // (self.width * size * PANEL))
        for start in range(0, n, n_threads * size):
            block = range(start, min(n, start + n_threads * size))
            halves = _parts(block, 2 * n_threads)
            wholes = [
                range(a.start, b.stop) for a, b in zip(halves[::2], halves[1::2], strict=True)
            ]
            meet(zip(wholes, wholes, strict=True))
            for turn in range(2, len(halves)):
                meet((halves[i], halves[i ^ turn]) for i in range(len(halves)) if i < i ^ turn)
            for first in range(block.stop, n, n_threads * reach):
                later = _parts(range(first, min(n, first + n_threads * reach)), n_threads)
                for turn in range(n_threads):
                    meet(zip(wholes, later[turn:] + later[:turn], strict=True))
            done = slice(block.start, block.stop)
            squares = self.limits[done]
            if blurs is not None:
                lengths = np.sqrt(squares, dtype=np.float64) * (1 - 2.0**-20) - blurs[done]
                squares = np.square(np.maximum(lengths, 0))
            yield done, lists[1][done], squares

    def _share(self, queries: range, slots: range, lists: Held) -> None:
        pieces = thread_count() * (8 if len(queries) > 4096 else 1)
        grain = min(self.call_size, PACKET * -(-len(queries) // (PACKET * pieces)))
        run_ranges(lambda a, b: self.walk(queries[a:b], slots, lists), len(queries), grain)


def _parts(run: range, count: int) -> list[range]:
    """``count`` pieces of whole panels, the last ones perhaps empty."""
    size = PANEL * -(-len(run) // (PANEL * count))
    return [run[part * size : (part + 1) * size] for part in range(count)]
