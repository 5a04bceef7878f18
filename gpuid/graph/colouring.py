"""Colour the graph, and lay its points out colour by colour."""

from dataclasses import dataclass

import numpy as np

from gpuid.backend import Array, backend_of, to_host
from gpuid.graph.edges import take_rows
from gpuid.loops.layout import Edges

_WINDOW_BITS = 13  # points are sorted by degree among this many that lie close together
_DEGREE_BITS = 6


@dataclass(frozen=True)
class ColouredGraph:
    """A graph renumbered so that each colour, a set of points with no edge inside, is a range."""

    edges: Edges
    colours: tuple[int, ...]  # colour c is the points colours[c]:colours[c + 1]
    rows: Array  # the number that each point had before
    places: Array  # the inverse of rows
    salts: Array  # distinct random-looking uint32 that depend only on rows


def colour_graph(edges: Edges, locality: Array | None = None) -> ColouredGraph:
    """Colour a graph. ``locality`` lists the points so that neighbours tend to be close.

    It affects only speed: colours and random numbers follow the original numbering.
    """
    backend = backend_of(edges.offsets)
    xp, n = backend.xp, len(edges.offsets) - 1
    salts = scrambled(xp.arange(n, dtype=xp.uint32))
    colours = backend.loops("graph").greedy_colours(edges, salts)

    locality = xp.arange(n) if locality is None else locality
    degrees = xp.minimum(xp.diff(edges.offsets), 2**_DEGREE_BITS - 1)
    windows = xp.arange(n) >> _WINDOW_BITS
    # Equal degrees in a row let the processor predict where each point's loop ends.
    keys = (colours[locality].astype(xp.int64) << 32 | windows) << _DEGREE_BITS | degrees[locality]
    rows = locality[xp.argsort(keys)]
    places = xp.empty(n, xp.int32)
    places[rows] = xp.arange(n, dtype=xp.int32)

    edges = take_rows(edges, rows)
    bounds = np.cumsum(to_host(xp.bincount(colours)))
    renumbered = edges._replace(neighbors=places[edges.neighbors])
    return ColouredGraph(renumbered, (0, *bounds.tolist()), rows, places, salts[rows])


def scrambled(x: Array) -> Array:
    """A one-to-one hash of uint32 (MurmurHash3's finaliser)."""
    x = (x ^ x >> np.uint32(16)) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> np.uint32(13)) * np.uint32(0xC2B2AE35)
    return x ^ x >> np.uint32(16)
