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
        self, data: Array, periods: Array | None, dtype: Any = np.float32, rows: Array | None = None
    ) -> None:
        """Index ``data``, or only some of its ``rows``."""
        self.loops = backend_of(data).loops("search")
        self.data = data if rows is None else None
        chosen = data if rows is None else data[rows]
        self.frame = Frame.fit(chosen, periods, dtype)
        self.points, self.errors = self.frame.embed(chosen)
        leaf_size = self.loops.leaf_size(self.frame.width)
        self.order = backend_of(data).xp.arange(len(chosen))
        if len(chosen) >= self.loops.SORT_FROM:
            self.order = tree_order(self.points, leaf_size)
        self.tree = build_tree(self.points, rows, self.order, leaf_size)

    def propose(
        self, queries: Array, k: int, window: Window, reach: Array | None
    ) -> Iterator[Proposal]:
        xp = backend_of(queries).xp
        if queries is self.data:
            points, errors, order = self.points, self.errors, self.order
        else:
            points, errors = self.frame.embed(queries)
            order = tree_order(points, self.tree.leaf_size)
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
            symmetric=queries is self.data and reach is None,
        ):
            rows = order[batch]
            yield Proposal(rows, candidates, self.frame.floor(squares, errors[rows]))
