"""Walk a k-d tree with a packet of queries, keeping the nearest points of each.

Queries are the lanes of a bit mask, and a lane drops out below any node whose box is too far. At
a leaf, the lanes that are left meet 16 points at a time in groups of four, and give up as soon as
the leading columns put all 64 pairs out of reach.
"""

from typing import Any

import numpy as np

from gpuid.backend import Array
from gpuid.backend.cpu import simd
from gpuid.backend.cpu.jit import inner, loop, outlined
from gpuid.backend.cpu.search.angles import GAIN, Angles, filter_leaf, steps_of
from gpuid.backend.cpu.search.integers import Rounded, compare_rounded
from gpuid.backend.cpu.search.ranking import is_left_out
from gpuid.backend.cpu.search.selection import select
from gpuid.backend.search_arrays import PANEL

PACKET = 64
LANES = 8  # a list is a whole number of these
STACK = 128
_LOOK = 12  # columns between two looks at partial sums
_ONE = np.uint64(1)  # unsigned indices spare Numba's test for negative ones


@inner
def _gaps(values: Any, value: float, periods: Array | None, axis: Any) -> Any:
    """The differences of a vector and a scalar, of either sign."""
    if periods is None:
        return values - value
    steps = simd.absolute(values - value)
    return simd.minimum(steps, simd.splat(periods[axis], PANEL) - steps)


@outlined
def _insert(
    offers: Array, count: int, squares: Array, keys: Array, ids: Array, base: int, limits: Array
) -> None:
    """Put entries into sorted lists, with no branch on where they go, or whether.

    An offer is a query, the name of a point, and the place of its key in ``squares``.
    """
    length = keys.shape[1]
    for offer in range(count):
        query, key = offers[offer, 0], squares[np.uint64(offers[offer, 2])]
        new_key, new_id = simd.splat(key, LANES), simd.splat(offers[offer, 1], LANES)
        earlier = placed = simd.splat(keys.dtype.type(-np.inf), LANES)
        earlier_ids, first = new_id, (query - base) * length
        for at in range(first, first + length, LANES):
            here, here_ids = simd.load(keys, at, LANES), simd.load(ids, at, LANES)
            before = simd.shift_in(earlier, here)
            # In this order the selects do not become a masked store, which is slow on AMD.
            kept = simd.where(here > key, new_id, here_ids)
            simd.store(
                ids, at, simd.where(before > key, simd.shift_in(earlier_ids, here_ids), kept)
            )
            placed = simd.maximum(before, simd.minimum(here, new_key))
            simd.store(keys, at, placed)
            earlier, earlier_ids = here, here_ids
        limits[np.uint64(query)] = simd.lane(placed, LANES - 1)


@outlined
def _trim(keys: Array, ids: Array, count: int) -> float:
    """Move the least of a pool's ``count`` entries to its first half, and give their greatest."""
    half = len(keys) // 2
    select(keys, ids, 0, count, half)
    greatest = keys[0]
    for at in range(half):
        greatest = keys[at] if keys[at] > greatest else greatest
    return greatest


@outlined
def _pool(
    offers: Array,
    count: int,
    squares: Array,
    keys: Array,
    ids: Array,
    base: int,
    filled: Array,
    limits: Array,
) -> None:
    """`_insert` for long lists, which stay unsorted and are cut by half when they are full."""
    for offer in range(count):
        query, key = np.uint64(offers[offer, 0]), squares[np.uint64(offers[offer, 2])]
        own = query - np.uint64(base)
        at = np.uint64(filled[own])
        keys[own, at], ids[own, at] = key, offers[offer, 1]
        filled[own] += key < limits[query]
        if filled[own] == keys.shape[1]:
            limits[query] = _trim(keys[own], ids[own], filled[own])
            filled[own] //= 2


@inner
def _within_reach(
    tile: Array,
    limits: Array,
    start: int,
    lanes: int,
    centres: Array,
    radii: Array,
    node: int,
    periods: Array | None,
) -> int:
    """The lanes whose limit reaches into a node's box."""
    kept = 0
    for first in range(0, PACKET, PANEL):
        if (lanes >> first) & 0xFFFF:
            total = simd.splat(tile.dtype.type(0), PANEL)
            for axis in range(centres.shape[1]):
                values = simd.load(tile, axis * PACKET + first, PANEL)
                gaps = simd.absolute(_gaps(values, centres[node, axis], periods, np.uint64(axis)))
                gaps = simd.maximum(gaps, radii[node, axis]) - radii[node, axis]
                total = simd.fma(gaps, gaps, total)
            kept |= simd.bits(total < simd.load(limits, start + first, PANEL)) << first
    return kept & lanes


@outlined
def _compare(
    rows: Array,
    group: Array,
    count: int,
    limits: Array,
    packet: int,
    panels: Array,
    first_panel: int,
    end_panel: int,
    mirror: bool,
    periods: Array | None,
    squares: Array,
    hits: Array,
) -> tuple[int, Any]:
    """Compare the lanes in ``group`` with some panels, in blocks of 4 by 16.

    A block with any pair within a limit goes to ``squares``, and its mask, first slot and place in
    the group to ``hits``. Gives the number of such blocks, and of the columns read.
    """
    width, n_hits, work = np.uint64(panels.shape[1]), 0, np.int64(0)
    step = np.uint64(8 * _LOOK if mirror else _LOOK)
    zeros = simd.splat(panels.dtype.type(0), PANEL)
    for panel in range(first_panel, end_panel):
        first = panel * panels.shape[1] * PANEL
        for at in range(0, count, 4):
            a, b, c, d = group[at], group[at + 1], group[at + 2], group[at + 3]
            sum_a = sum_b = sum_c = sum_d = zeros
            column = np.uint64(0)
            while True:
                look = column + step + (column >> np.uint64(2))
                if look + (step >> _ONE) > width:
                    look = width
                while True:
                    values = simd.load(panels, first + np.int64(column) * PANEL, PANEL)
                    gaps = _gaps(values, rows[a, column], periods, column)
                    sum_a = simd.fma(gaps, gaps, sum_a)
                    gaps = _gaps(values, rows[b, column], periods, column)
                    sum_b = simd.fma(gaps, gaps, sum_b)
                    gaps = _gaps(values, rows[c, column], periods, column)
                    sum_c = simd.fma(gaps, gaps, sum_c)
                    gaps = _gaps(values, rows[d, column], periods, column)
                    sum_d = simd.fma(gaps, gaps, sum_d)
                    column += _ONE
                    if column >= look:
                        break
                theirs = simd.load(limits, panel * PANEL, PANEL) if mirror else zeros
                near_a = sum_a < simd.maximum(theirs, limits[np.uint64(packet) + a])
                near_b = sum_b < simd.maximum(theirs, limits[np.uint64(packet) + b])
                near_c = sum_c < simd.maximum(theirs, limits[np.uint64(packet) + c])
                near_d = sum_d < simd.maximum(theirs, limits[np.uint64(packet) + d])
                if simd.bits(near_a | near_b | near_c | near_d) == 0:
                    break
                if column == width:
                    simd.store(squares, 4 * n_hits * PANEL, sum_a)
                    simd.store(squares, (4 * n_hits + 1) * PANEL, sum_b)
                    simd.store(squares, (4 * n_hits + 2) * PANEL, sum_c)
                    simd.store(squares, (4 * n_hits + 3) * PANEL, sum_d)
                    near = simd.bits(near_a) | simd.bits(near_b) << PANEL
                    near |= simd.bits(near_c) << 2 * PANEL | simd.bits(near_d) << 3 * PANEL
                    hit = np.uint64(n_hits)
                    hits[hit, 0], hits[hit, 1], hits[hit, 2] = near, panel * PANEL, at
                    n_hits += 1
                    break
            work += np.int64(column)
    return n_hits, work


@loop
def walk(
    start: int,
    stop: int,
    first_slot: int,
    end_slot: int,
    mirror: bool,
    rounded: Rounded | None,
    angles: Angles | None,
    keys: Array,
    ids: Array,
    base: int,
    filled: Array,
    limits: Array,
    points: Array,
    order: Array,
    periods: Array | None,
    query_positions: Array,
    slot_positions: Array,
    window: int,
    panels: Array,
    names: Array,
    centres: Array,
    radii: Array,
    cut_axes: Array,
    cuts: Array,
    leaf_size: int,
    rows: Array,
    tile: Array,
    squares: Array,
    hits: Array,
    offers: Array,
    group: Array,
    stack: Array,
    steps: Array,
    passed: Array,
) -> int:
    """Offer the tree's slots ``first_slot:end_slot`` to the queries ``order[start:stop]``.

    Query q's list is row ``q - base`` of ``keys`` and ``ids``, and ``limits[q]`` is its last key.
    If ``filled`` has a count for each, they are pools, whose first halves are the result.
    With ``mirror`` the queries are the slots, and a pair with a later slot is offered to both;
    they may then be compared as ``rounded``. Periodic points may first be filtered as ``angles``.
    The last nine arrays are scratch. Gives the number of coordinates compared.
    """
    work, n_leaves = 0, len(cuts)
    for packet in range(start, stop, PACKET):
        size = PACKET if stop - packet > PACKET else stop - packet
        for lane in range(size):
            row = np.uint64(order[packet + lane])
            for column in range(points.shape[1]):
                rows[lane, column] = points[row, column]
            for axis in range(centres.shape[1]):
                tile[axis, lane] = points[row, axis]
            if angles is not None:
                for column in range(len(angles.scales)):
                    steps[lane, column] = steps_of(rows[lane, column], angles.scales[column])
        if mirror and first_slot < packet:
            first_slot = packet
        fresh = 0 if mirror else -1  # lanes that have yet to find their own leaf
        stack[0], stack[1], top = 1, n_leaves, 3
        stack[2] = -1 if size == PACKET else (1 << size) - 1
        while top:
            top -= 3
            node, span, lanes = stack[top], stack[top + 1], stack[top + 2]
            slot = (node * span - n_leaves) * leaf_size
            if slot >= end_slot or slot + span * leaf_size <= first_slot:
                continue
            if not mirror:
                box = np.uint64(node)
                lanes = _within_reach(tile, limits, packet, lanes, centres, radii, box, periods)
                if lanes == 0:
                    continue
            if span > 1:
                # The packet takes the side of most lanes first, but a fresh lane takes its own.
                right = simd.bits(simd.load(tile, cut_axes[node] * PACKET, PACKET) > cuts[node])
                near = 2 * node + (2 * simd.count_bits(right & lanes) > simd.count_bits(lanes))
                early = (~right if near & 1 else right) & lanes & fresh
                for turn in range(3):
                    mask = lanes & ~early if turn == 0 else lanes if turn == 1 else early
                    stack[top], stack[top + 1] = near if turn == 1 else near ^ 1, span >> 1
                    stack[top + 2] = mask
                    top += 3 * (mask != 0)
                continue
            fresh &= ~lanes
            end = slot + leaf_size if slot + leaf_size < end_slot else end_slot
            panel, end_panel = (slot if slot > first_slot else first_slot) >> 4, (end + 15) >> 4
            if angles is not None and len(angles.leaves):
                read = filter_leaf(angles, steps, lanes, limits, packet, slot, mirror, passed)
                work += read // GAIN
            while panel < end_panel:
                run = panel, end_panel
                if angles is not None and len(angles.leaves):
                    run, lanes = (panel, panel + 1), passed[panel & 3]
                panel, count = run[1], 0
                if lanes == 0:
                    continue
                while lanes:
                    group[count] = simd.lowest_bit(lanes)
                    lanes &= lanes - 1
                    count += 1
                group[count] = group[count + 1] = group[count + 2] = group[count - 1]
                if rounded is None or len(rounded.norms) == 0:
                    n_hits, read = _compare(
                        rows,
                        group,
                        count,
                        limits,
                        packet,
                        panels,
                        *run,
                        mirror,
                        periods,
                        squares,
                        hits,
                    )
                else:
                    n_hits, read = compare_rounded(
                        rounded, group, count, limits, packet, *run, squares, hits
                    )
                work += 4 * PANEL * read
                n = np.uint64(0)
                for hit in range(n_hits):
                    pairs, first, at = hits[hit, 0], hits[hit, 1], hits[hit, 2]
                    if end - first < PANEL:
                        pairs &= ((1 << end - first) - 1) * 0x1000100010001
                    if count - at < 4:
                        pairs &= (1 << (count - at) * PANEL) - 1
                    while pairs:
                        pair = simd.lowest_bit(pairs)
                        pairs &= pairs - 1
                        query = np.uint64(packet) + group[np.uint64(at + (pair >> 4))]
                        other = np.uint64(first + (pair & 15))
                        if is_left_out(query_positions, query, slot_positions, other, window):
                            continue
                        place = np.uint64(hit * 4 * PANEL + pair)
                        offers[n, 0], offers[n, 1], offers[n, 2] = query, names[other], place
                        if not mirror:
                            n += _ONE
                        elif other > query:
                            n += np.uint64(squares[place] < limits[query])
                            offers[n, 0], offers[n, 1], offers[n, 2] = other, names[query], place
                            n += np.uint64(squares[place] < limits[other])
                if len(filled):
                    _pool(offers, np.int64(n), squares, keys, ids, base, filled, limits)
                elif n:
                    _insert(offers, np.int64(n), squares, keys, ids, base, limits)
        for own in range(packet - base, packet - base + size if len(filled) else 0):
            if 2 * filled[own] >= keys.shape[1]:
                limits[base + own] = _trim(keys[own], ids[own], filled[own])
    return work
