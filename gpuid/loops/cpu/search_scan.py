"""Walk a k-d tree with a packet of queries, keeping the nearest points of each.

Queries are the lanes of a bit mask, and a lane drops out below any node whose box is too far. At
a leaf, the lanes that are left meet 16 points at a time in groups of four, and give up as soon as
the leading columns put all 64 pairs out of reach.
"""

from typing import Any

import numpy as np

from gpuid.loops.cpu import simd
from gpuid.loops.cpu.jit import inner, loop
from gpuid.loops.cpu.search_exact import is_left_out

PACKET = 64
PANEL = 16
LANES = 8  # a list is a whole number of these, after one entry that stays at minus infinity
STACK = 128
_LOOK = 12  # columns between two looks at partial sums
_ONE = np.uint64(1)  # unsigned indices spare Numba's test for negative ones


@inner
def _gaps(values: Any, value: Any, periods: Any, axis: Any) -> Any:
    """The differences of a vector and a scalar, of either sign."""
    if periods is None:
        return values - value
    steps = simd.absolute(values - value)
    return simd.minimum(steps, simd.splat(periods[axis], PANEL) - steps)


@inner
def _insert(keys: Any, ids: Any, row: int, key: Any, name: Any) -> Any:
    """Put an entry into a sorted list, with no branch on where it goes. Gives the new last key."""
    first = row * keys.shape[1]
    at = first + keys.shape[1] - LANES
    new_key, new_id = simd.splat(key, LANES), simd.splat(name, LANES)
    last = simd.lane(simd.load(keys, at + LANES - 2, 1), 0)
    while at > first:
        here, before = simd.load(keys, at, LANES), simd.load(keys, at - 1, LANES)
        placed = simd.where(here > key, new_id, simd.load(ids, at, LANES))
        simd.store(ids, at, simd.where(before > key, simd.load(ids, at - 1, LANES), placed))
        simd.store(keys, at, simd.maximum(before, simd.minimum(here, new_key)))
        at -= LANES
    return last if last > key else key


@inner
def _within_reach(
    tile: Any,
    limits: Any,
    start: int,
    lanes: int,
    centres: Any,
    radii: Any,
    node: Any,
    periods: Any,
) -> int:
    """The lanes whose limit reaches into a node's box."""
    kept = 0
    for first in range(0, PACKET, PANEL):
        if (lanes >> first) & 0xFFFF:
            total = simd.splat(tile.dtype.type(0), PANEL)
            for axis in range(centres.shape[1]):
                values = simd.load(tile, axis * PACKET + first, PANEL)
                gaps = simd.absolute(_gaps(values, centres[node, axis], periods, np.uint64(axis)))
                gaps = simd.maximum(gaps - radii[node, axis], 0)
                total = simd.fma(gaps, gaps, total)
            kept |= simd.bits(total < simd.load(limits, start + first, PANEL)) << first
    return kept & lanes


@inner
def _compare(
    points: Any,
    order: Any,
    group: Any,
    at: int,
    limits: Any,
    panels: Any,
    panel: int,
    theirs: Any,
    periods: Any,
    squares: Any,
) -> tuple[int, Any]:
    """The mask of pairs, of four queries and a panel, within either's limit; and columns read."""
    a, b, c, d = group[at], group[at + 1], group[at + 2], group[at + 3]
    row_a, row_b = np.uint64(order[a]), np.uint64(order[b])
    row_c, row_d = np.uint64(order[c]), np.uint64(order[d])
    width = np.uint64(panels.shape[1])
    sum_a = sum_b = sum_c = sum_d = simd.splat(panels.dtype.type(0), PANEL)
    column = np.uint64(0)
    while True:
        look = column + np.uint64(_LOOK) + (column >> np.uint64(2))
        if look + np.uint64(_LOOK // 2) > width:
            look = width
        while column < look:
            values = simd.load(panels, (panel * panels.shape[1] + np.int64(column)) * PANEL, PANEL)
            gaps = _gaps(values, points[row_a, column], periods, column)
            sum_a = simd.fma(gaps, gaps, sum_a)
            gaps = _gaps(values, points[row_b, column], periods, column)
            sum_b = simd.fma(gaps, gaps, sum_b)
            gaps = _gaps(values, points[row_c, column], periods, column)
            sum_c = simd.fma(gaps, gaps, sum_c)
            gaps = _gaps(values, points[row_d, column], periods, column)
            sum_d = simd.fma(gaps, gaps, sum_d)
            column += _ONE
        near = simd.bits(sum_a < simd.maximum(theirs, limits[a]))
        near |= simd.bits(sum_b < simd.maximum(theirs, limits[b])) << PANEL
        near |= simd.bits(sum_c < simd.maximum(theirs, limits[c])) << 2 * PANEL
        near |= simd.bits(sum_d < simd.maximum(theirs, limits[d])) << 3 * PANEL
        if near == 0:
            return 0, column
        if column == width:
            simd.store(squares, 0, sum_a)
            simd.store(squares, PANEL, sum_b)
            simd.store(squares, 2 * PANEL, sum_c)
            simd.store(squares, 3 * PANEL, sum_d)
            return near, column


@loop
def walk(
    start: int,
    stop: int,
    first_slot: int,
    end_slot: int,
    mirror: bool,
    keys: Any,
    ids: Any,
    base: int,
    limits: Any,
    points: Any,
    order: Any,
    periods: Any,
    query_positions: Any,
    slot_positions: Any,
    window: int,
    panels: Any,
    names: Any,
    centres: Any,
    radii: Any,
    cut_axes: Any,
    cuts: Any,
    leaf_size: int,
    tile: Any,
    squares: Any,
    group: Any,
    stack: Any,
) -> int:
    """Offer the tree's slots ``first_slot:end_slot`` to the queries ``order[start:stop]``.

    Query q's list is row ``q - base`` of ``keys`` and ``ids``, and ``limits[q]`` is its last key.
    With ``mirror`` the queries are the slots, and each pair is offered to both of its points.
    The last four arrays are scratch. Gives the number of coordinates read, per 16 slots.
    """
    work, n_leaves = 0, len(cuts)
    for packet in range(start, stop, PACKET):
        size = PACKET if stop - packet > PACKET else stop - packet
        for lane in range(size):
            for axis in range(centres.shape[1]):
                tile[axis, lane] = points[order[packet + lane], axis]
        fresh = -1 if size == PACKET else (1 << size) - 1  # lanes that have seen no leaf
        stack[0], stack[1], stack[2], top = 1, n_leaves, fresh, 3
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
            count = 0
            while lanes:
                group[count] = packet + simd.lowest_bit(lanes)
                lanes &= lanes - 1
                count += 1
            group[count] = group[count + 1] = group[count + 2] = group[count - 1]
            end = slot + leaf_size if slot + leaf_size < end_slot else end_slot
            for first in range(slot, end, PANEL):
                real = -1 if end - first >= PANEL else ((1 << end - first) - 1) * 0x1000100010001
                theirs = simd.splat(limits.dtype.type(0), PANEL)
                for at in range(0, count, 4):
                    if mirror:
                        theirs = simd.load(limits, first, PANEL)
                    pairs, read = _compare(
                        points,
                        order,
                        group,
                        at,
                        limits,
                        panels,
                        first >> 4,
                        theirs,
                        periods,
                        squares,
                    )
                    work += 4 * np.int64(read)
                    pairs &= real if count - at >= 4 else real & (1 << (count - at) * PANEL) - 1
                    while pairs:
                        pair = simd.lowest_bit(pairs)
                        pairs &= pairs - 1
                        query, other = group[at + (pair >> 4)], np.uint64(first + (pair & 15))
                        if is_left_out(query_positions, query, slot_positions, other, window):
                            continue
                        key = squares[np.uint64(pair)]
                        for _ in range(1 + mirror):
                            if key < limits[query]:
                                row = np.int64(query) - base
                                limits[query] = _insert(keys, ids, row, key, names[other])
                            query, other = other, query
    return work
