"""Fill lists in one fused kernel, which takes the data in tiles and may skip most of them."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuid.backend import Array, to_host
from gpuid.backend.cuda import blocks_for, cupy, launch
from gpuid.backend.cuda.search.halves import LONGEST_LIST, TILE, Batch, Halves, fragments, slack
from gpuid.backend.cuda.search.jobs import Plan, balanced_plan, even_plan

_SCAN, _PLANES = "search_tiles.cu", "search_planes.cu"
# Each number of columns and each length of list has its own build. These are the extremes.
_MACROS = ("STEPS", "STRIPS", "SEGMENTS", "WINDOW", "SHARED_LISTS", "MASKED")
_BUILDS = (6, 2, 1, 0, 1, 0), (2, 4, 1, 0, 1, 1), (10, 4, 1, 1, 0, 0), (16, 4, 8, 1, 0, 1)
VARIANTS = [(_SCAN, dict(zip(_MACROS, build, strict=True))) for build in _BUILDS]
VARIANTS += [(_PLANES, {"STEPS": steps, "STRIPS": 4}) for steps in (2, 16)]

GROUP = 64  # tiles
_WARPS, _TERMS = 4, 5
_STATIC_BYTES = 19 * 2**10  # of shared memory that a block takes anyway
# Groups are taken in rings around a packet's home. The first is scanned whole, and each later one
# is pruned with the reaches that the rings inside it have left.
RINGS = (0, 1, 8, 64)
_SMALL_ROWS, _SMALL_COLUMNS = 200_000, 100  # under both, packets of 32 were faster than of 64


class Balls(NamedTuple):
    """What mark_tiles needs of some tiles or packets."""

    centres: Array  # as fragments
    leans: Array
    ways: Array
    terms: Array


class Tiles:
    """The data, as the tensor cores read it. With ``prune`` its tiles should be compact."""

    longest_list = LONGEST_LIST

    def __init__(self, halves: Halves, prune: bool) -> None:
        n_slots, n_columns = halves.values.shape
        self.n_tiles, self.steps = n_slots // TILE, n_columns // 16
        self.n_groups = -(-self.n_tiles // GROUP)
        self.points, self.biases = fragments(halves.values, TILE, False), halves.biases
        self.balls = self._balls(halves.values, False) if prune else None
        self.small = not prune and n_slots < _SMALL_ROWS and n_columns < _SMALL_COLUMNS
        self._n_tested, self._n_visited, self._n_pairs = cupy.zeros(1, np.uint64), 0, 0

    def shares(self) -> tuple[float, float]:
        """The tiles scored so far in visits and in tests, as shares of what no pruning takes."""
        if self.balls is None:
            return 1.0, 0.0
        return self._n_visited / self._n_pairs, int(to_host(self._n_tested)[0]) / self._n_pairs

    def fill(self, batch: Batch, homes: Array) -> None:
        """``homes`` has a slot of the data near each query."""
        strips = 2 if self.small and batch.n_segments == 1 and not batch.windowed else 4
        n_packets = -(-len(batch.rows) // (16 * strips))
        queries = fragments(batch.halves.values, 16 * strips, True)
        masks = cupy.empty(n_packets * self.n_groups if self.balls else 1, np.uint64)
        packets = self._balls(batch.halves.values, True) if self.balls else None
        end, n_warps = 1 << (self.n_groups - 1).bit_length(), warps_in_a_wave(strips)
        edges = [edge for edge in RINGS if edge < end] if self.balls else [0]
        for ring in pairwise([*edges, end]):
            n_groups = min(ring[1] - ring[0], self.n_groups)
            if packets and ring[0]:
                visits = self._mark(batch, queries, homes, packets, ring, masks)
                self._n_visited += int(visits.sum())
                plan: Plan | None = balanced_plan(visits, n_groups, n_warps)
            else:
                self._n_visited += n_packets * min(n_groups * GROUP, self.n_tiles)
                plan = even_plan(n_packets, n_groups, n_warps)
            if plan is None or len(plan.jobs):
                self._scan(batch, queries, homes, strips, ring, masks, plan)
        self._n_pairs += n_packets * self.n_tiles

    def _scan(
        self,
        batch: Batch,
        queries: Array,
        homes: Array,
        strips: int,
        ring: tuple[int, int],
        masks: Array,
        plan: Plan | None,
    ) -> None:
        shared_bytes, packet = _room_for_lists(batch, strips), 16 * strips
        values = self.steps, strips, batch.n_segments, batch.windowed, shared_bytes > 0
        macros: Any = dict(zip(_MACROS, map(int, (*values, self.balls is not None)), strict=True))
        jobs = cupy.asarray(plan.jobs) if plan else cupy.empty((0, 4), np.int32)
        spares = cupy.empty((plan.n_spares if plan else 0, packet, *batch.lists.shape[1:]), "f4")
        launch(
            *(_SCAN, "scan_tiles", blocks_for(len(jobs) or -(-len(batch.rows) // packet), _WARPS)),
            *(queries, len(batch.rows), homes, self.points, self.biases, self.n_tiles),
            *(self.n_groups, *ring, masks, *batch.exclusion, batch.size, batch.lists),
            *(jobs, len(jobs), spares),
            block=32 * _WARPS,
            shared_bytes=shared_bytes,
            **macros,
        )
        if plan and (n := len(plan.splits)):
            given = cupy.asarray(plan.splits), n, spares, batch.size, batch.lists
            launch(_SCAN, "merge_parts", blocks_for(32 * packet * n), *given, **macros)

    def _mark(
        self,
        batch: Batch,
        queries: Array,
        homes: Array,
        packets: Balls,
        ring: tuple[int, int],
        masks: Array,
    ) -> np.ndarray:
        """Gives the number of tiles that each packet must visit."""
        assert self.balls
        n_slots, length, _ = batch.lists.shape
        reaches, n_packets = cupy.empty((n_slots, 4), np.float32), n_slots // TILE
        given = batch.lists, length, batch.size, batch.halves.norms, packets.leans, packets.ways
        self._launch("note_reaches", n_packets, TILE, *given, reaches)
        self._launch(
            *("mark_tiles", blocks_for(n_packets, GROUP) * self.n_groups, 32 * _WARPS),
            *(queries, n_packets, homes, reaches, packets.centres, packets.terms),
            *(self.points, self.balls.leans, self.n_tiles, self.balls.centres, self.balls.terms),
            *(*ring, masks, self._n_tested),
        )
        visits = cupy.empty(n_packets, np.int32)
        marks = masks, n_packets, homes, self.n_tiles, *ring, visits
        self._launch("count_marks", blocks_for(n_packets, _WARPS), 32 * _WARPS, *marks)
        return to_host(visits)

    def _balls(self, values: Array, as_queries: bool) -> Balls:
        (n_slots, n_columns), n_groups = values.shape, -(-len(values) // (TILE * GROUP))
        centres = cupy.zeros((n_groups * GROUP, n_columns), np.uint16)
        leans, ways = cupy.empty((2, n_slots), np.float32)
        out = leans, ways, cupy.zeros((n_groups, _TERMS, GROUP), np.float32)
        given = values, slack(n_columns), centres, *out
        self._launch("describe_tiles", n_slots // TILE, TILE, *given)
        return Balls(fragments(centres, GROUP, as_queries), *out)

    def _launch(self, kernel: str, grid: int, block: int, *arguments: object) -> None:
        launch(_PLANES, kernel, grid, *arguments, block=block, STEPS=self.steps, STRIPS=4)


def warps_in_a_wave(strips: int = 4) -> int:
    """How many fill the card."""
    return cupy.cuda.Device().attributes["MultiProcessorCount"] * (8 // strips) * _WARPS


def _room_for_lists(batch: Batch, strips: int) -> int:
    """The shared memory for a block's lists, or 0 if fewer blocks would then run at once."""
    n_bytes = _WARPS * 16 * strips * batch.lists.shape[1] * 8
    room = cupy.cuda.Device().attributes["MaxSharedMemoryPerMultiprocessor"]
    return n_bytes if 8 // strips * (n_bytes + _STATIC_BYTES) <= room else 0
