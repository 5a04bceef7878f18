"""The step that makes every engine exact.

Candidates are ranked by float64 distances between the original rows. A row is proven when its
k-th distance lies below the engine's floor for all that it did not propose. The others are
searched again, more widely and more precisely each time, and in the end against every row.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuid._validation import row_pieces
from gpuid.backend import Array, backend_of, to_host
from gpuid.backend.search_loops import search_loops
from gpuid.neighbors.engines import Engine
from gpuid.neighbors.engines.kd_tree import TreeEngine
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.repeats import early_copies
from gpuid.neighbors.window import Window

_BLURRED = 0.9995  # a floor this far below the k-th distance is more than a tie
_WIDEST = 2048  # candidates for one row, past which comparing it with every row is as quick
_WORTH_FLOAT64 = 2**31  # coordinates that take as long to compare as another loop to compile
_FEW = 32  # rows that are compared with every other sooner than a tree is built


class Step(NamedTuple):
    """Queries that have been searched, and are final unless they are ``doubtful``."""

    rows: Array  # on either backend
    doubtful: np.ndarray = np.arange(0)
    again: bool = False  # whether an earlier step had these rows too

    @property
    def n_final(self) -> int:
        return len(self.rows) - len(self.doubtful)

    def final(self) -> np.ndarray:
        rows = to_host(self.rows)
        return rows[~np.isin(rows, self.doubtful)] if len(self.doubtful) else rows


def proven_rows(
    make_engine: Callable[[], Engine | None],
    queries: Array,
    data: Array,
    periods: Array | None,
    window: Window,
    out: Lists,
    reach: Array | None = None,
) -> Iterator[Step]:
    """Fill ``out`` with the exact neighbours of ``queries``, yielding rows as they become final.

    A query needs no neighbour that is farther than its ``reach``. Without an engine, each is
    compared with every row.
    """
    search, k = _Search(queries, data, periods, window, out, reach), out.indices.shape[1]
    engine = (
        make_engine() if len(queries) * data.size > search.work(search.loops.DIRECT_WORK) else None
    )
    if engine is None:
        yield from search.compare_with_all(None)
        return
    yield from search.attempt(engine, k)
    quick = search.work(search.loops.RETRY_WORK)
    if search.costs_more_than(quick) and engine.retry_width:
        yield from search.attempt(engine, engine.retry_width)
    if search.costs_more_than(quick) and not isinstance(engine, TreeEngine):
        # Products lose the digits of rows that are close together and far from the centre.
        del engine  # here and below, so that the next one has its room
        engine = TreeEngine(data, periods)
        yield from search.attempt(engine, k)

    useful, width = None, 2 * k + 32
    if search.costs_more_than(quick):
        # Late copies of a much repeated row lose every tie, and crowd out the other candidates.
        useful = early_copies(data, k + window.most_left_out)
        useful = None if useful is None else backend_of(data).asarray(useful, np.int64)
        if useful is not None or not isinstance(engine, TreeEngine) or engine.frame.has_bet:
            del engine
            engine = TreeEngine(data, periods, useful, bold=False)
        yield from search.attempt(engine, width)
    if search.costs_more_than(max(quick, _WORTH_FLOAT64)) and search.n_blurred > _FEW:
        centre = queries[int(search.doubtful[len(search.doubtful) // 2])]
        del engine
        engine = TreeEngine(data, periods, useful, bold=False, dtype=np.float64, centre=centre)
        yield from search.attempt(engine, width)
    while search.costs_more_than(quick) and (width := 3 * width) < min(_WIDEST, len(data) // 16):
        yield from search.attempt(engine, width)
    yield from search.compare_with_all(useful)


class _Search:
    """The queries that are still ``doubtful``, and the ways to settle them."""

    def __init__(
        self,
        queries: Array,
        data: Array,
        periods: Array | None,
        window: Window,
        out: Lists,
        reach: Array | None,
    ) -> None:
        self.queries, self.data, self.periods = queries, data, periods
        self.window, self.out, self.reach = window, out, reach
        self.backend, self.loops = backend_of(data), search_loops(backend_of(data))
        self.doubtful, self.ranked = np.arange(0), False  # at first, all are
        self.n_blurred = 0  # of them, those that rounding leaves in doubt, and not just a tie

    def work(self, at_full_speed: int) -> int:
        """The coordinates that this device compares in float64 in the same time."""
        return at_full_speed // self.loops.float64_slowdown()

    def costs_more_than(self, work: int) -> bool:
        """Whether comparing the doubtful queries with every row would."""
        n = len(self.doubtful)
        return n > _FEW and n * self.data.size > max(work, self.work(self.loops.DIRECT_WORK))

    def attempt(self, engine: Engine, width: int) -> Iterator[Step]:
        window, take, places = self.window, self.loops.take, None
        if self.ranked:
            places = self.backend.asarray(self.doubtful)
            needed = take(self.out.distances.reshape(-1), self._last_entries())
            if self.reach is not None:
                needed = self.backend.xp.minimum(needed, take(self.reach, places))
            own = Window(window.width, take(window.queries, places), window.data)
            proposals = engine.propose(take(self.queries, places), width, own, needed)
        else:
            proposals = engine.propose(self.queries, width, window, self.reach)
        if isinstance(engine, TreeEngine):  # which has applied the window already
            window = Window(-1, window.queries, window.data)
        failed, self.n_blurred = [np.arange(0)], 0
        for batch, candidates, floor in proposals:
            batch = batch if places is None else take(places, batch)
            given = self.queries, batch, self.data, candidates, self.periods, window, self.out
            self.loops.rank(*given)
            rows, n_blurred = self.loops.judge(
                batch, floor, self.out.distances, self.reach, _BLURRED
            )
            failed.append(rows)
            self.n_blurred += n_blurred
            yield Step(batch, rows, self.ranked)
        self.doubtful, self.ranked = np.concatenate(failed), True

    def compare_with_all(self, among: Array | None) -> Iterator[Step]:
        """Or with the rows ``among``, outside which no neighbour lies."""
        rows = self.doubtful if self.ranked else np.arange(len(self.queries))
        for piece in row_pieces(len(rows), self.data.size, self.work(self.loops.CALL_WORK)):
            given = self.queries, rows[piece], self.data, among, self.periods, self.window
            self.loops.rank_all(*given, self.out, self.ranked)
            yield Step(rows[piece], again=self.ranked)

    def _last_entries(self) -> Array:
        return self.backend.asarray((self.doubtful + 1) * self.out.indices.shape[1] - 1)
