"""Loops over the edges of the neighbour graph."""

from functools import partial

import numpy as np

from gpuid.backend import Array
from gpuid.backend.cpu import simd
from gpuid.backend.cpu.jit import inner, loop
from gpuid.backend.sampler_arrays import LANES, Edges
from gpuid.backend.threads import run_ranges

_GRAIN = 2**15  # points in one task
_AHEAD = np.uint64(64)  # edges by which fetching from memory runs ahead


def greedy_colours(edges: Edges, priorities: Array) -> Array:
    """Give each point, by rising distinct int64 priority, the least colour that is free."""
    colours = np.full(len(priorities), -1, np.int32)
    last_seen_by = np.full(len(priorities) + 1, -1, np.int32)
    _colour_in_order(edges, np.argsort(priorities), colours, last_seen_by)
    return colours


@loop
def _colour_in_order(edges: Edges, order: Array, colours: Array, last_seen_by: Array) -> None:
    for point in order:
        for edge in range(edges.offsets[point], edges.offsets[point + 1]):
            last_seen_by[colours[edges.neighbors[edge]] + 1] = point
        colour = 0
        while last_seen_by[colour + 1] == point:
            colour += 1
        colours[point] = colour


def diffuse(edges: Edges, values: Array) -> Array:
    """Move (n, LANES) int32 values three quarters of the way to their neighbours' weighted mean."""
    moved = np.empty_like(values)
    run_ranges(partial(_diffuse, edges, values, moved), len(values), _GRAIN)
    return moved


@loop
def _diffuse(edges: Edges, values: Array, moved: Array, start: int, stop: int) -> None:
    last = np.uint64(len(edges.neighbors) - 1)
    for point in range(start, stop):
        # These sums of integers are exact in float64.
        total, strength = simd.splat(0.0, LANES), 0.0
        for edge in range(np.uint64(edges.offsets[point]), np.uint64(edges.offsets[point + 1])):
            simd.prefetch(values, np.int64(edges.neighbors[min(edge + _AHEAD, last)]) * LANES)
            weight = np.float64(edges.weights[edge])
            theirs = simd.load(values, np.int64(edges.neighbors[edge]) * LANES, LANES)
            total = simd.fma(simd.convert(theirs, np.float64), weight, total)
            strength += weight
        own = simd.convert(simd.load(values, point * LANES, LANES), np.float64)
        mean = (total * 3.0 + own * strength) / (4 * strength)
        simd.store(moved, point * LANES, simd.convert(mean, np.int32))


def connected_components(nearest: Array, labels: Array, width: int) -> Array:
    """The lowest point in each point's component, where only neighbours of one label are joined."""
    parents = np.arange(len(nearest), dtype=np.int32)
    _join_components(nearest, labels, min(width, nearest.shape[1]), parents)
    return parents


@loop
def _join_components(nearest: Array, labels: Array, width: int, parents: Array) -> None:
    for point in range(len(nearest)):
        own = _root_of(parents, point)
        for column in range(width):
            if labels[nearest[point, column]] == labels[point]:
                other = _root_of(parents, nearest[point, column])
                parents[max(own, other)] = min(own, other)
                own = min(own, other)
    for point in range(len(nearest)):  # a parent is a lower point, so it has its root already
        parents[point] = parents[parents[point]]


@inner
def _root_of(parents: Array, point: int) -> int:
    while parents[point] != point:
        parents[point] = parents[parents[point]]
        point = parents[point]
    return point


def neighbor_mean(nearest: Array, values: Array) -> Array:
    """The mean of the values over each row's neighbours, summed in column order."""
    means = np.empty(len(nearest))
    run_ranges(partial(_neighbor_mean, nearest, values, means), len(nearest), _GRAIN)
    return means


@loop
def _neighbor_mean(nearest: Array, values: Array, means: Array, start: int, stop: int) -> None:
    for point in range(start, stop):
        total = 0.0
        for column in range(nearest.shape[1]):
            total += values[np.uint64(nearest[point, column])]
        means[point] = total / nearest.shape[1]


def spread_bits(nearest: Array, bits: Array) -> Array:
    """The uint32 bits that each point or any of its neighbours has."""
    spread = np.empty_like(bits)
    run_ranges(partial(_spread_bits, nearest, bits, spread), len(nearest), _GRAIN)
    return spread


@loop
def _spread_bits(nearest: Array, bits: Array, spread: Array, start: int, stop: int) -> None:
    for point in range(start, stop):
        seen = bits[point]
        for column in range(nearest.shape[1]):
            seen |= bits[np.uint64(nearest[point, column])]
        spread[point] = seen
