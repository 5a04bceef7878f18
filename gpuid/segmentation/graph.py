"""The symmetric graph along which labels are coupled, and its colouring."""

from dataclasses import dataclass

import numpy as np

from gpuid.backend import Array, backend_of, to_host
from gpuid.backend.sampler_arrays import Edges
from gpuid.backend.sampler_loops import edge_loops, graph_loops

BALANCED_UNIT = 7  # the mean weight of a link: small, so that a point's sum fits in a byte
_BALANCE_POWER = 2 / 3


def link(indices: Array, q: int) -> Edges:
    """Join each point to its q nearest neighbours. A mutual pair weighs 2, and any other 1."""
    backend = backend_of(indices)
    return edge_loops(backend).link(backend.xp.ascontiguousarray(indices, np.int32), q)


def balanced(edges: Edges, q: int) -> Edges:
    """Reweigh the edges for the default model, keeping about q links' worth for each point.

    Mutual neighbours count for more, since they seldom lie on different manifolds. Each weight is
    then scaled down by its ends' total weights, so that no hub freezes its followers and no
    outlier comes loose.
    """
    edges = edges._replace(weights=edges.weights * edges.weights)  # 4 if mutual, and otherwise 1
    strengths = edge_loops(backend_of(edges.offsets)).strengths(edges)
    mean = int(strengths.sum()) / len(strengths)
    scales = (mean / strengths) ** _BALANCE_POWER * (2 * q * BALANCED_UNIT / mean) ** 0.5
    return scaled(edges, scales)


def scaled(edges: Edges, scales: Array) -> Edges:
    """Multiply each weight by the float64 scales of both its ends."""
    return edges._replace(weights=edge_loops(backend_of(scales)).scaled_weights(edges, scales))


def total_weight(edges: Edges) -> int:
    return int(edge_loops(backend_of(edges.offsets)).strengths(edges).sum()) // 2


_WINDOW_BITS = 13  # points are sorted by degree among this many that lie close together
_DEGREE_BITS = 6


@dataclass(frozen=True)
class ColouredGraph:
    """A graph renumbered so that each colour, a set of points with no edge inside, is a range."""

    edges: Edges
    colours: tuple[int, ...]  # colour c is the points colours[c]:colours[c + 1]
    rows: Array  # the number that each point had before
    places: Array  # the inverse of rows, or for a point that was folded away, its representative
    salts: Array  # distinct random-looking uint32 that depend only on rows


def colour_graph(edges: Edges, locality: Array | None = None) -> ColouredGraph:
    """Colour a graph. ``locality`` lists the points so that neighbours tend to be close.

    It affects only speed: colours and random numbers follow the original numbering.
    """
    backend = backend_of(edges.offsets)
    xp, n = backend.xp, len(edges.offsets) - 1
    salts, degrees = scrambled(xp.arange(n, dtype=xp.uint32)), xp.diff(edges.offsets)
    # Hubs go first, which saves a fifth of the colours. Each is a step of every sweep.
    colours = graph_loops(backend).greedy_colours(edges, salts - (degrees << 32))

    locality = xp.arange(n) if locality is None else xp.asarray(locality, np.int64)
    # Equal degrees in a row let the processor predict where each point's loop ends.
    keys = colours[locality].astype(xp.int64) << 32 | xp.arange(n) >> _WINDOW_BITS
    keys = keys << _DEGREE_BITS | xp.minimum(degrees[locality], 2**_DEGREE_BITS - 1)
    order = xp.argsort(keys)
    rows, places = locality[order], xp.empty(n, xp.int32)
    places[rows] = xp.arange(n, dtype=xp.int32)
    least_keys = np.arange(int(colours.max()) + 2) << 32 + _DEGREE_BITS
    bounds = to_host(xp.searchsorted(keys[order], xp.asarray(least_keys)))

    return ColouredGraph(
        renumbered(edges, rows, places), tuple(bounds.tolist()), rows, places, salts[rows]
    )


def renumbered(edges: Edges, rows: Array, places: Array) -> Edges:
    """The edges of some int64 ``rows``, in which point i is known as the int32 ``places[i]``."""
    backend = backend_of(rows)
    xp = backend.xp
    offsets = xp.zeros(len(rows) + 1, xp.int64)
    offsets[1:] = xp.cumsum(xp.diff(edges.offsets)[rows])
    n_edges = int(offsets[-1])
    out = Edges(offsets, xp.empty(n_edges, xp.int32), xp.empty(n_edges, xp.uint8))
    edge_loops(backend).renumber(edges, rows, places, out)
    return out


def scrambled(x: Array) -> Array:
    """A one-to-one hash of uint32 (MurmurHash3's finaliser)."""
    x = (x ^ x >> np.uint32(16)) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> np.uint32(13)) * np.uint32(0xC2B2AE35)
    return x ^ x >> np.uint32(16)
