"""Loops that build and reshape a graph in compressed rows."""

from functools import partial

import numpy as np

from gpuid.backend import Array
from gpuid.backend.cpu.jit import loop
from gpuid.backend.sampler_arrays import Edges
from gpuid.backend.threads import run_ranges

_GRAIN = 2**14  # rows in one task


def link(nearest: Array, q: int) -> Edges:
    """Join each point to the first q of its (n, k) int32 neighbours, in no set order.

    A mutual pair weighs 2, and any other 1.
    """
    n = len(nearest)
    firsts, link_weights = nearest[:, :q].copy(), np.empty((n, q), np.uint8)
    run_ranges(partial(_weigh_links, firsts, link_weights), n, _GRAIN)
    offsets = np.zeros(n + 1, np.int64)
    _count_links(firsts, link_weights, offsets[1:])
    size = np.cumsum(offsets, out=offsets)[-1]
    edges = Edges(offsets, np.empty(size, np.int32), np.empty(size, np.uint8))
    _enter_links(firsts, link_weights, edges, offsets[:-1].copy())
    return edges


@loop
def _weigh_links(firsts: Array, link_weights: Array, start: int, stop: int) -> None:
    """A neighbour that a list names again weighs 0."""
    for point in range(start, stop):
        for column in range(firsts.shape[1]):
            other, mutual, again = np.uint32(firsts[point, column]), False, False
            for place in range(firsts.shape[1]):
                mutual |= firsts[other, place] == point
                again |= (place < column) & (firsts[point, place] == other)
            link_weights[point, column] = 0 if again else 1 + mutual


@loop
def _count_links(firsts: Array, link_weights: Array, degrees: Array) -> None:
    for point in range(len(firsts)):
        for column in range(firsts.shape[1]):
            degrees[point] += link_weights[point, column] > 0
            degrees[np.uint32(firsts[point, column])] += link_weights[point, column] == 1


@loop
def _enter_links(firsts: Array, link_weights: Array, edges: Edges, ends: Array) -> None:
    """A mutual pair is entered once from each end."""
    for point in range(len(firsts)):
        for column in range(firsts.shape[1]):
            other, weight = np.uint32(firsts[point, column]), link_weights[point, column]
            if weight > 0:
                edges.neighbors[ends[point]], edges.weights[ends[point]] = other, weight
                ends[point] += 1
            if weight == 1:
                edges.neighbors[ends[other]], edges.weights[ends[other]] = point, weight
                ends[other] += 1


def strengths(edges: Edges) -> Array:
    """The int64 sum of each row's weights. No row is empty."""
    return np.add.reduceat(edges.weights, edges.offsets[:-1], dtype=np.int64)


def scaled_weights(edges: Edges, scales: Array) -> Array:
    """Each weight times the float64 scales of both its ends, in float32, rounded into 1 to 255."""
    scaled = np.empty_like(edges.weights)
    run_ranges(partial(_scale, edges, scales.astype(np.float32), scaled), len(scales), _GRAIN)
    return scaled


@loop
def _scale(edges: Edges, scales: Array, scaled: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        for edge in range(np.uint64(edges.offsets[row]), np.uint64(edges.offsets[row + 1])):
            both = scales[row] * scales[np.uint32(edges.neighbors[edge])]
            weight = np.rint(both * np.float32(edges.weights[edge]))
            scaled[edge] = min(max(weight, np.float32(1)), np.float32(255))


def renumber(edges: Edges, rows: Array, places: Array, out: Edges) -> None:
    """Fill ``out``, whose offsets are set, with ``rows``. Point i becomes ``places[i]``."""
    run_ranges(partial(_renumber, edges, rows, places, out), len(rows), _GRAIN)


@loop
def _renumber(edges: Edges, rows: Array, places: Array, out: Edges, start: int, stop: int) -> None:
    for row in range(start, stop):
        old = np.uint64(edges.offsets[rows[row]])
        for edge in range(np.uint64(out.offsets[row]), np.uint64(out.offsets[row + 1])):
            out.neighbors[edge] = places[np.uint32(edges.neighbors[old])]
            out.weights[edge] = edges.weights[old]
            old += np.uint64(1)
