"""The step that makes every engine exact.

Candidates are ranked by float64 distances between the original rows. A row is proven when its
k-th distance lies below the engine's floor for all that it did not propose. The others are
searched again, more widely and more precisely each time, and in the end against every row.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gpuid.backend import Array, backend_of
from gpuid.neighbors.engines import Engine
from gpuid.neighbors.engines.builtin import TreeEngine
from gpuid.neighbors.lists import Lists
from gpuid.neighbors.repeats import early_copies
from gpuid.neighbors.window import Window
from gpuid.validation import row_pieces

_WIDEST = 1024  # candidates for one row, past which comparing it with every row is as quick
_QUICK = 2**24  # coordinates that are compared sooner than a search is set up
_WORTH_FLOAT64 = 2**31  # coordinates that take as long to compare as another loop to compile
_FEW = 32  # rows that are compared with every other sooner than a tree is built


def proven_rows(
    make_engine: Callable[[], Engine],
    queries: Array,
    data: Array,
    periods: Array | None,
    window: Window,
    out: Lists,
    reach: Array | None = None,
) -> Iterator[Array]:
    """Fill ``out`` with the exact neighbours of ``queries``, yielding rows as they become final.

    A query needs no neighbour that is farther than its ``reach``.
    """
    backend = backend_of(data)
    xp, loops, k = backend.xp, backend.loops("search"), out.indices.shape[1]

    def needed(rows: Array) -> Array:
        last = out.distances[rows, k - 1]
        return last if reach is None else xp.minimum(last, reach[rows])

    def attempt(engine: Engine, width: int, rows: Array | None) -> Iterator[Array]:
        nonlocal doubtful
        if rows is None:
            proposals = engine.propose(queries, width, window, reach)
        else:
            proposals = engine.propose(queries[rows], width, window.select(rows), needed(rows))
        # The built-in engine has applied the window already.
        failed, unapplied = (
            [],
            replace(window, width=-1) if isinstance(engine, TreeEngine) else window,
        )
        for batch, candidates, floor in proposals:
            batch = batch if rows is None else rows[batch]
            loops.rank(queries, batch, data, candidates, periods, unapplied, out)
            proven = (needed(batch) < floor) | (floor == np.inf)
            failed.append(batch[~proven])
            yield batch[proven]
        doubtful = xp.concatenate(failed)

    def more_than(work: int) -> bool:
        return len(doubtful) > _FEW and len(doubtful) * data.size > max(work, loops.DIRECT_WORK)

    doubtful = xp.arange(len(queries))
    if len(doubtful) * data.size > loops.DIRECT_WORK:
        engine = make_engine()
        yield from attempt(engine, k, None)

    # Late copies of a much repeated row lose every tie, and would crowd out the other candidates.
    useful = None
    if more_than(_QUICK):
        useful = early_copies(data, k + window.most_left_out)
        if useful is not None or not isinstance(engine, TreeEngine) or engine.frame.has_bet:
            del engine  # its memory first
            engine = TreeEngine(data, periods, np.float32, useful, bold=False)
        yield from attempt(engine, 2 * k + 32, doubtful)
    if more_than(_WORTH_FLOAT64):
        del engine
        engine = TreeEngine(data, periods, np.float64, useful, bold=False)
        yield from attempt(engine, 2 * k + 32, doubtful)
    if more_than(_QUICK) and 2 * k + 32 < _WIDEST < len(data) // 8:
        yield from attempt(engine, _WIDEST, doubtful)
    if len(doubtful):
        everything = (xp.arange(len(data)) if useful is None else useful).astype(np.int32)[None]
        for piece in row_pieces(len(doubtful), data.size, 2**28 if xp is np else 2**35):
            loops.rank(queries, doubtful[piece], data, everything, periods, window, out)
            yield doubtful[piece]
