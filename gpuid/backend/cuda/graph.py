"""Loops over the edges of the neighbour graph."""

from collections.abc import Callable
from functools import partial

from gpuid.backend import Array
from gpuid.backend.cuda import blocks_for, cupy, launch
from gpuid.backend.sampler_arrays import LANES, Edges

VARIANTS = [("graph.cu", {"LANES": LANES})]
_launch: Callable[..., None] = partial(launch, "graph.cu", LANES=LANES)
_ROUNDS_PER_CHECK = 16


def greedy_colours(edges: Edges, priorities: Array) -> Array:
    """Give each point, by rising distinct int64 priority, the least colour that is free."""
    n = len(priorities)
    colours = cupy.full(n, -1, cupy.int32)
    arrays = edges.offsets, edges.neighbors, priorities, colours
    while int(colours.min()) < 0:
        for _ in range(_ROUNDS_PER_CHECK):
            _launch("colour_ready_points", blocks_for(n), *arrays, n)
    return colours


def diffuse(edges: Edges, values: Array) -> Array:
    """Move (n, LANES) int32 values three quarters of the way to their neighbours' weighted mean."""
    moved = cupy.empty_like(values)
    _launch("diffuse", blocks_for(values.size), *edges, values, moved, len(values))
    return moved


def connected_components(nearest: Array, labels: Array, width: int) -> Array:
    """The lowest point in each point's component, where only neighbours of one label are joined."""
    n, k = nearest.shape
    parents = cupy.empty(n, cupy.int32)
    _launch("plant_components", blocks_for(n), parents, n)
    _launch("join_components", blocks_for(n), nearest, labels, parents, n, k, min(width, k))
    _launch("name_components", blocks_for(n), parents, n)
    return parents


def neighbor_mean(nearest: Array, values: Array) -> Array:
    """The mean of the values over each row's neighbours, summed in column order."""
    means = cupy.empty(len(nearest), cupy.float64)
    _launch("neighbor_mean", blocks_for(len(nearest)), nearest, values, means, *nearest.shape)
    return means


def spread_bits(nearest: Array, bits: Array) -> Array:
    """The uint32 bits that each point or any of its neighbours has."""
    spread = cupy.empty_like(bits)
    _launch("spread_bits", blocks_for(len(nearest)), nearest, bits, spread, *nearest.shape)
    return spread
