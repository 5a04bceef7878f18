"""The search's hot loops. Each is in cpu/ and in cuda/, and mypy holds both to these."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from gpuid.backend import CPU, Array, Backend
from gpuid.backend.search_arrays import Positions, Tree


class SearchLoops(Protocol):
    # In coordinates compared: a search that takes less time than the calls that would prune it, one
    # that takes less than setting up a second engine, and one between two chances to interrupt.
    DIRECT_WORK: int
    RETRY_WORK: int
    CALL_WORK: int
    SORT_FROM: int  # rows that repay sorting

    def float64_slowdown(self) -> int:
        """By how much this device divides the first three, which assume fast float64."""

    def take(self, array: Array, rows: Array) -> Array:
        """``array[rows]``, for a contiguous array of 4- or 8-byte values."""

    def hash_rows(self, X: Array) -> Array:
        """A uint64 for each row, equal for rows of equal values."""

    def first_flat_row(self, rows: Array, centred: bool) -> int | None:
        """The first row that is all zeros or, with ``centred``, all one value."""

    def unit_rows(self, rows: Array, centred: bool, out: Array) -> None:
        """Scale rows to unit length in float64, with ``centred`` after taking off their means."""

    def shift_rows(
        self, rows: Array, columns: Array, centre: Array, periods: Array | None,
        scale: float, far: float, out: Array, lengths: Array,
    ) -> None:  # fmt: skip
        """``out = clip(wrapped(rows - centre) * scale, -far, far)[:, columns]``, in float64.

        ``lengths`` gets the length of each row of ``out``. With periods it also gets, scaled alike,
        the sum of the absolute angles before wrapping, and the least way to half a period after it.
        """

    def leaf_size(self, width: int) -> int:
        """How many points a leaf holds."""

    def tree_order(self, points: Array, leaf_size: int) -> Array:
        """A permutation in which each aligned run of ``leaf_size`` * 2**h rows is split at its
        middle, along the widest of the leading axes."""

    def build_tree(self, points: Array, names: Array, order: Array, leaf_size: int) -> Tree:
        """Store points in an ``order``. ``names`` has the data's row for each slot."""

    def scan(
        self, tree: Tree, points: Array, order: Array, limits: Array, n_candidates: int,
        window: Positions, periods: Array | None, symmetric: bool,
    ) -> Iterator[tuple[slice, Array, Array]]:  # fmt: skip
        """The nearest rows in a tree to ``points[order]``, at squared distances under ``limits``.

        Yields a run of ``order``, its candidates (-1 for none), and for each query a squared
        distance that no other row is under. ``window`` is in the order of the queries and of the
        tree. ``symmetric`` says that the queries are the tree's own points.
        """

    def rank(
        self, queries: Array, rows: Array, data: Array, candidates: Array,
        periods: Array | None, window: Positions, out: tuple[Array, Array],
    ) -> None:  # fmt: skip
        """Write the nearest of ``candidates[i]`` to row ``rows[i]`` of ``out``, ties by index.

        A single row of candidates serves all queries.
        """

    def rank_all(
        self, queries: Array, rows: np.ndarray, data: Array, among: Array | None,
        periods: Array | None, window: Positions, out: tuple[Array, Array], ranked: bool,
    ) -> None:  # fmt: skip
        """`rank` with every row as a candidate, or those in ``among``, for ``rows`` on the host.

        ``ranked`` says that `rank` has written these rows before, which bounds their distances.
        """

    def judge(
        self, rows: Array, floors: Array, distances: Array, reach: Array | None, blurred: float
    ) -> tuple[np.ndarray, int]:
        """On the host and in their order, the ``rows`` whose floor lies past neither their last
        distance nor their reach; and how many floors are under ``blurred`` times that."""


def search_loops(backend: Backend) -> SearchLoops:
    if backend is CPU:
        from gpuid.backend.cpu import search as on_cpu

        return on_cpu
    from gpuid.backend.cuda import search as on_gpu

    return on_gpu
