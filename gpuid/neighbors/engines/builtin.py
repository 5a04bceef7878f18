"""The built-in engine: tiles of queries walk a k-d tree together, skipping what bounds rule out."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuid.backend import Array, backend_of
from gpuid.neighbors.engines import Proposal
from gpuid.neighbors.engines.frame import Frame
from gpuid.neighbors.engines.tree import build_tree, tree_order
from gpuid.neighbors.window import Window

_SPARE = 2  # candidates past k, so that the proof has a gap to work with


class TreeEngine:
    def __init__(
        self,
        data: Array,
        periods: Array | None,
        rows: Array | None = None,
        **frame: Any,
    ) -> None:
        """Index ``data``, or only some of its ``rows``, with some keywords of `Frame.fit`."""
        backend, chosen = backend_of(data), data if rows is None else data[rows]
        self.loops, self.data = backend.loops("search"), data if rows is None else None
        self.frame = Frame.fit(chosen, periods, **frame)
        self.own = self.frame.embed(chosen)
        leaf_size = self.loops.leaf_size(self.frame.width)
        if len(chosen) < self.loops.SORT_FROM:
            self.order = backend.xp.arange(len(chosen))
        else:
            self.order = tree_order(self.own.points, leaf_size)
        self.tree = build_tree(self.own.points, rows, self.order, leaf_size)

    def propose(
        self, queries: Array, k: int, window: Window, reach: Array | None
    ) -> Iterator[Proposal]:
        xp, own = backend_of(queries).xp, queries is self.data
        points, errors, clearance, _ = self.own if own else self.frame.embed(queries, self.own)
        order = self.order if own else tree_order(points, self.tree.leaf_size)
        if clearance is not None:  # a pair across a seam spans the clearance of both its rows
            clearance = clearance + self.own.clearance.min()  # type: ignore[union-attr]
        if reach is None:
            limits = xp.full(len(points), np.inf, points.dtype)
        else:
            limits = self.frame.squares(reach, errors)[order]
        for batch, candidates, squares in self.loops.scan(
            self.tree,
            points,
            order,
            limits,
            k + _SPARE,
            window.select(order, self.tree.rows),
            self.frame.own_periods,
            symmetric=own and reach is None,
        ):
            rows = order[batch]
            floor = self.frame.floor(squares, errors[rows])
            if clearance is not None:
                floor = xp.minimum(floor, clearance[rows])
            yield Proposal(rows, candidates, floor)
