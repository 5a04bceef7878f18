"""The built-in engine for GPUs from sm_80 on: half-precision products on the tensor cores."""

import time
from collections.abc import Iterator

from gpuid.backend import CUDA, Array, memory
from gpuid.backend.cuda.search import halves, take, tiles, tree, wide
from gpuid.neighbors.engines import Proposal
from gpuid.neighbors.engines.embedding import Frame
from gpuid.neighbors.window import Window

_BATCH_WORK = 2**44  # coordinates that a first batch compares if nothing is pruned
_BATCH_SECONDS = 0.5
_BATCH_BYTES = 2**28  # for its lists, and as much for its rounded rows
_MASK_SHARE = 1 / 16  # of the free memory, for its masks
WIDE = 256  # columns, past which cuBLAS is faster than the fused kernel


def list_size(k: int, periodic: bool) -> int:
    """Candidates for k neighbours: the gap between the two must outweigh rounding and chords."""
    return (k + max(12, k // 2)) * (2 if periodic else 1)


class TileEngine:
    """With ``sort``, rows are split into compact tiles, and with ``prune`` far ones are skipped.

    With ``blas``, cuBLAS makes the products.
    """

    def __init__(
        self, data: Array, periods: Array | None, sort: bool, prune: bool, blas: bool
    ) -> None:
        self.data, self.frame = data, Frame.fit(data, periods, turn=False)
        self.own, self.levels = self.frame.embed(data), list[tree.Level]()
        if sort:
            self.order, self.levels = tree.principal_order(self.own.points, halves.TILE)
        else:
            self.order = CUDA.xp.arange(len(data))
        self.round = halves.Rounder(self.frame.width, self.frame.own_periods)
        rounded = self.round(self.own.points, self.order, wide.RUN if blas else halves.TILE)
        self.index = wide.Products(rounded) if blas else tiles.Tiles(rounded, prune)
        # Many columns crowd the distances together and widen the bound on a product's rounding.
        self.retry_width = self.index.longest_list if data.shape[1] > WIDE else 0

    def propose(
        self, queries: Array, k: int, window: Window, reach: Array | None
    ) -> Iterator[Proposal]:
        own = queries is self.data
        size = min(list_size(k, self.frame.periods is not None), self.index.longest_list)
        points, errors, *_ = self.own if own else self.frame.embed(queries, self.own)
        order, homes = self._arrange(points, own)
        limits = None if reach is None else self.frame.squares(reach, errors)
        slots = take(window.data, self.order) if window.width > 0 else window.data
        for run in self._batches(len(order), size):
            rows = order[run]
            rounded = self.round(points, rows)
            positions = take(window.queries, rows) if window.width > 0 else window.queries
            # With no width, another array's query may list the one row that `rank` then leaves out.
            left_out = Window(window.width, positions, slots)
            first_own = run.start if own and window.width == 0 else halves.NOT_OWN
            lists = halves.start_lists(rows, rounded, size, limits)
            batch = halves.Batch(rows, rounded, lists, size, left_out, first_own)
            self.index.fill(batch, homes[run])
            yield Proposal(
                rows, *halves.finish_lists(batch, self.order, errors, self.frame.floor_terms)
            )

    def _arrange(self, points: Array, own: bool) -> tuple[Array, Array]:
        """The order in which queries are taken, and in that order a slot near each."""
        if own or not self.levels:
            places = CUDA.xp.arange(len(points))
            return self.order if own else places, places
        leaves = tree.find_leaves(points, self.levels)
        order = CUDA.xp.argsort(leaves)
        return order, take(leaves, order)

    def _batches(self, n_queries: int, size: int) -> Iterator[slice]:
        """Whole waves of blocks, as many as end soon enough to be interrupted."""
        n_rows, n_columns = len(self.order), self.round.n_columns
        most = -(-_BATCH_BYTES // max(8 * size, 4 * n_columns))
        if self.levels:
            mask_bytes = 1 + n_rows // (8 * halves.TILE**2)
            most = min(most, 1 + int(_MASK_SHARE * memory.free_bytes(CUDA)) // mask_bytes)
        wave, start = halves.TILE * min(-(-most // halves.TILE), tiles.warps_in_a_wave()), 0
        n_waves = max(1, _BATCH_WORK // (wave * n_rows * n_columns))
        while start < n_queries:
            began, length = time.monotonic(), wave * max(1, min(n_waves, most // wave))
            yield slice(start, min(n_queries, start + length))
            start += length
            # The caller has waited for the batch.
            n_waves = int(length // wave * _BATCH_SECONDS / (time.monotonic() - began + 1e-3))
