"""Draw the labels of points that share no edge. Twin: update_colour in kernels/sweep.cu.

A vector holds eight points of four chains.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuid.backend import Array
from gpuid.backend import sampler_arrays as at
from gpuid.backend.cpu import simd
from gpuid.backend.cpu.jit import inner
from gpuid.backend.sampler_arrays import ANY_LABEL, LANES, Edges, Field, Group, Points

BATCH = 8
WIDTH = BATCH * LANES
_CACHED_POINTS = 2**19  # with more, memory is fetched ahead of need
_SOON, _LATER = 3 * BATCH, 16 * BATCH  # points
_PAIR = 2 * LANES
_LABEL_OF_LANE = np.arange(WIDTH, dtype=np.uint8) // LANES


class Scratch(NamedTuple):
    """One thread's working space."""

    pairs: Array  # (BATCH * WIDTH,) uint8: by pair of points, label, point and chain
    support: Array  # (K, WIDTH) int32: the weight of the neighbours that have each label
    running: Array  # (K, WIDTH) float32: log-weights, then cumulative weights
    drawn: Array  # (WIDTH,) int32


@inner
def _with_edge(sums: Any, edges: Edges, words: Array, edge: np.uint64, wanted: Any) -> Any:
    """Add an edge's weight to the bytes, one for each label and chain, that its far end matches."""
    theirs = simd.bitcast(simd.splat(words[np.uint32(edges.neighbors[edge])], BATCH), np.uint8)
    weight = simd.where(theirs == wanted, simd.splat(edges.weights[edge], WIDTH), 0)
    return simd.add_saturating(sums, weight)


@inner
def _keep_pair(scratch: Scratch, slot: int, one: Any, other: Any) -> int:
    """Store two points' bytes label by label. Returns a bit for each of the two if any is full."""
    pair = simd.interleave(simd.bitcast(one, np.uint32), simd.bitcast(other, np.uint32))
    simd.store(scratch.pairs, slot * WIDTH, simd.bitcast(pair, np.uint8))
    return 3 << slot if simd.bits(simd.maximum(one, other) == 255) else 0


@inner
def _gather_support(edges: Edges, words: Array, first: int, count: int, scratch: Scratch) -> None:
    """Sum edge weights in bytes, eight labels at a time, and redo a hub whose byte fills up."""
    offsets, neighbors, weights = edges
    support, hubs, zero = scratch.support, 0, simd.splat(np.uint8(0), WIDTH)
    begin = np.uint64(offsets[np.uint64(first)])
    degree = np.uint64(offsets[np.uint64(first + 1)]) - begin
    even = count == BATCH
    if even:
        degrees = simd.load(offsets, first + 1, BATCH) - simd.load(offsets, first, BATCH)
        even = simd.bits(degrees == degree) == 2**BATCH - 1
    for base in range(0, len(support), BATCH):
        wanted = simd.load(_LABEL_OF_LANE, 0, WIDTH) + base
        if even:  # the usual case, since points are sorted by degree: four rows in step
            for slot in range(0, BATCH, 4):
                a = b = c = d = zero
                row = begin + np.uint64(slot) * degree
                for edge in range(row, row + degree):
                    a = _with_edge(a, edges, words, edge, wanted)
                    b = _with_edge(b, edges, words, edge + degree, wanted)
                    c = _with_edge(c, edges, words, edge + degree + degree, wanted)
                    d = _with_edge(d, edges, words, edge + degree + degree + degree, wanted)
                hubs |= _keep_pair(scratch, slot, a, b) | _keep_pair(scratch, slot + 2, c, d)
        else:
            a = zero
            for slot in range(count):
                b = zero
                for edge in range(
                    np.uint64(offsets[first + slot]), np.uint64(offsets[first + slot + 1])
                ):
                    b = _with_edge(b, edges, words, edge, wanted)
                a = a if slot & 1 else b
                hubs |= _keep_pair(scratch, slot & -2, a, b)
        for k in range(base, min(base + BATCH, len(support))):
            for slot in range(0, BATCH, 2):
                sums = simd.load(scratch.pairs, slot * WIDTH + (k - base) * _PAIR, _PAIR)
                simd.store(support, k * WIDTH + slot * LANES, simd.convert(sums, np.int32))
    hubs &= (1 << count) - 1
    while hubs:
        slot = simd.lowest_bit(hubs)
        hubs &= hubs - 1
        for k in range(len(support)):
            simd.store(support, k * WIDTH + slot * LANES, simd.splat(np.int32(0), LANES))
        for edge in range(np.uint64(offsets[first + slot]), np.uint64(offsets[first + slot + 1])):
            word, weight = np.int64(words[np.uint32(neighbors[edge])]), weights[edge]
            for lane in range(LANES):
                support[word >> 8 * lane & 0xFF, slot * LANES + lane] += weight


@inner
def _prefetch(edges: Edges, points: Points, visits: Array, words: Array, first: int) -> None:
    """Fetch the labels of neighbours that are due soon, and the arrays that are read in order.

    There are more of those than the processor follows by itself.
    """
    soon, later = first + _SOON, first + _LATER
    if later >= len(edges.offsets):
        return
    begin = edges.offsets[soon]
    for edge in range(np.uint64(begin), np.uint64(edges.offsets[soon + BATCH])):
        simd.prefetch(words, np.uint32(edges.neighbors[edge]))
    edge_later = begin + 8 * _LATER
    for line in range(4):
        simd.prefetch(edges.neighbors, edge_later + 16 * line)
    simd.prefetch(edges.weights, edge_later)
    simd.prefetch(edges.offsets, later)
    for array in (points.statistic, points.ratios):
        simd.prefetch(array, later)
    for array in (points.salts, points.allowed):
        simd.prefetch(array, later)
    for k in range(len(visits)):
        simd.prefetch(visits, (k * len(words) + later) * LANES)


@inner
def _per_chain(array: Array, row: int) -> Any:
    return simd.tile(simd.load(array, row * LANES, LANES), BATCH)


@inner
def _exp2(x: Any) -> Any:
    """2 ** x for x <= 0, to a relative error of 3e-6."""
    x = simd.maximum(x, -100.0)
    shifted = x + 12582912.0  # 1.5 * 2**23 leaves the nearest integer in the low bits
    rest = x - (shifted - 12582912.0)
    power = simd.fma(simd.fma(rest, 9.5701019e-3, 5.5917860e-2), rest, 0.24024745)
    power = simd.fma(simd.fma(power, rest, 0.69312181), rest, 0.99999926)
    return simd.bitcast(
        simd.bitcast(power, np.int32) + (simd.bitcast(shifted, np.int32) << 23), np.float32
    )


@inner
def _uniforms(salts: Array, first: int, keys: Array) -> Any:
    x = (simd.repeat(simd.load(salts, first, BATCH), LANES) ^ _per_chain(keys, 0)) * 0x7FEB352D
    x = ((x ^ x >> 15) + _per_chain(keys, 1)) * 0x846CA68B
    x = (x ^ x >> 16) * 0x9E3779B1
    return simd.fma(simd.convert(simd.bitcast(x >> 9, np.int32), np.float32), 2.0**-23, 2.0**-24)


@inner
def _draw(points: Points, field: Field, first: int, scratch: Scratch) -> Any:
    running = scratch.running
    statistic = simd.repeat(
        simd.convert(simd.load(points.statistic, first, BATCH) * -1, np.float32), LANES
    )
    coupling = _per_chain(field.coupling, 0)
    allowed = simd.load(points.allowed, first, BATCH)
    restricted = simd.bits(allowed == ANY_LABEL) != 2**BATCH - 1
    largest = simd.splat(np.float32(-np.inf), WIDTH)
    for k in range(len(running)):
        support = simd.convert(simd.load(scratch.support, k * WIDTH, WIDTH), np.float32)
        bits = simd.fma(statistic, _per_chain(field.slope, k), _per_chain(field.offset, k))
        bits = simd.fma(support, coupling, bits)
        if restricted:
            bits = simd.where(simd.repeat(allowed, LANES) >> k & 1 == 1, bits, -np.inf)
        simd.store(running, k * WIDTH, bits)
        largest = simd.maximum(largest, bits)
    total = simd.splat(np.float32(0), WIDTH)
    for k in range(len(running)):
        bits = simd.load(running, k * WIDTH, WIDTH)
        weight = _exp2(bits - largest)
        total += simd.where(bits > -np.inf, weight, 0.0) if restricted else weight
        simd.store(running, k * WIDTH, total)
    target = total * _uniforms(points.salts, first, field.keys)
    drawn = simd.splat(np.int32(0), WIDTH)
    for k in range(len(running) - 1):
        drawn += simd.convert(simd.load(running, k * WIDTH, WIDTH) < target, np.int32)
    return drawn


@inner
def update_labels(
    edges: Edges,
    points: Points,
    group: Group,
    field: Field,
    words: Array,
    start: int,
    stop: int,
    changes: Array,
    scratch: Scratch,
) -> None:
    """Count the labels of points ``start:stop``, redraw them, and add up what that changes.

    ``words`` is the labels seen as one uint32 a point.
    """
    labels, visits = group.labels, group.visits
    for first in range(start, stop, BATCH):
        count = min(BATCH, stop - first)
        old = simd.load(labels, first * LANES, WIDTH)
        if group.settings[at.COUNTING]:
            counted = simd.where(simd.load(_LABEL_OF_LANE, 0, WIDTH) < count, old, 255)
            for k in range(len(visits)):
                place = (k * len(labels) + first) * LANES
                seen = simd.load(visits, place, WIDTH) + simd.convert(counted == k, np.uint8)
                simd.store(visits, place, seen)

        if len(words) > _CACHED_POINTS:
            _prefetch(edges, points, visits, words, first)
        _gather_support(edges, words, first, count, scratch)
        drawn = _draw(points, field, first, scratch)
        simd.store(scratch.drawn, 0, drawn)
        moved = ~simd.bits(drawn == simd.convert(old, np.int32)) & (1 << count * LANES) - 1
        while moved:
            cell = np.uint64(simd.lowest_bit(moved))
            moved &= moved - 1
            point, lane = np.uint64(first) + (cell >> np.uint64(2)), cell & np.uint64(3)
            source, target = labels[point, lane], np.uint8(scratch.drawn[cell])
            labels[point, lane] = target
            statistic, ratio = points.statistic[point], points.ratios[point]
            changes[source, lane, at.SIZE] -= 1
            changes[source, lane, at.STATISTIC] -= statistic
            changes[source, lane, at.RATIOS] -= ratio
            changes[target, lane, at.SIZE] += 1
            changes[target, lane, at.STATISTIC] += statistic
            changes[target, lane, at.RATIOS] += ratio
            gained = scratch.support[target, cell] - scratch.support[source, cell]
            changes[target, lane, at.AGREEMENT] += gained
