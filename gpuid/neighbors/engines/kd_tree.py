"""The built-in engine: tiles of queries walk a k-d tree together, skipping what bounds rule out."""

from collections.abc import Iterator

import numpy as np

from gpuid.backend import Array, backend_of
from gpuid.backend.search_loops import search_loops
from gpuid.neighbors.engines import Proposal
from gpuid.neighbors.engines.embedding import Frame
from gpuid.neighbors.window import Window

_SPARE = 2  # candidates past k, so that the proof has a gap to work with


class TreeEngine:
    retry_width = 0

    def __init__(
        self,
        data: Array,
        periods: Array | None,
        rows: Array | None = None,
        bold: bool = True,
        dtype: type[np.floating] = np.float32,
        centre: Array | None = None,
        prune: bool = True,
    ) -> None:
        """Index ``data``, or only some of its ``rows``, with some keywords of `Frame.fit`.

        Without ``prune`` the rows are neither turned nor sorted, which few queries do not repay.
        """
        backend = backend_of(data)
        self.loops, self.data = search_loops(backend), data if rows is None else None
        chosen = data if rows is None else self.loops.take(data, rows)
        self.frame = Frame.fit(chosen, periods, dtype, prune, bold, centre)
        self.own = self.frame.embed(chosen)
        leaf_size = self.loops.leaf_size(self.frame.width)
        if not prune or len(chosen) < self.loops.SORT_FROM:
            self.order = backend.xp.arange(len(chosen))
        else:
            self.order = self.loops.tree_order(self.own.points, leaf_size)
        self.names = self.order if rows is None else self.loops.take(rows, self.order)
        self.tree = self.loops.build_tree(self.own.points, self.names, self.order, leaf_size)

    def propose(
        self, queries: Array, k: int, window: Window, reach: Array | None
    ) -> Iterator[Proposal]:
        xp, take, own = backend_of(queries).xp, self.loops.take, queries is self.data
        points, errors, clearance, _ = self.own if own else self.frame.embed(queries, self.own)
        order = self.order if own else self.loops.tree_order(points, self.tree.leaf_size)
        if clearance is not None:  # a pair across a seam spans the clearance of both its rows
            clearance = clearance + self.own.clearance.min()  # type: ignore[union-attr]
        if reach is None:
            limits = xp.full(len(points), np.inf, points.dtype)
        else:
            limits = take(self.frame.squares(reach, errors), order)
        for batch, candidates, squares in self.loops.scan(
            self.tree,
            points,
            order,
            limits,
            k + _SPARE + k // 128,
            Window(window.width, take(window.queries, order), take(window.data, self.names)),
            self.frame.own_periods,
            symmetric=own and reach is None,
        ):
            rows = order[batch]
            floor = self.frame.floor(squares, take(errors, rows))
            if clearance is not None:
                floor = xp.minimum(floor, take(clearance, rows))
            yield Proposal(rows, candidates, floor)
