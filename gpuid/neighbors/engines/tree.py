"""A balanced k-d tree, stored in arrays.

The leaves are equal runs of the sorted points. Node 1 is the root, and node i has children 2i and
2i + 1, so with L leaf slots (a power of two) leaf j is node L + j.
"""

from typing import NamedTuple

import numpy as np

from gpuid.backend import Array, backend_of

PANEL = 16  # points are stored in panels, one column after another
BOX_AXES = 16  # boxes bound the leading columns only


class Tree(NamedTuple):
    panels: Array  # (slots / PANEL, width, PANEL): the points in tree order, the last one repeated
    rows: Array  # (n,) int32: the data row at each slot
    centres: Array  # (2L, box axes): the box of each node
    radii: Array  # (2L, box axes)
    cut_axes: Array  # (L,) int64: where each inner node is split
    cuts: Array  # (L,)
    leaf_size: int


def tree_order(points: Array, leaf_size: int) -> Array:
    """A permutation in which every aligned run of ``leaf_size`` * 2**h rows is compact."""
    size = leaf_size * _leaf_slots(len(points), leaf_size)
    return backend_of(points).loops("search").split_rows(points, size, leaf_size, BOX_AXES)


def build_tree(points: Array, rows: Array | None, order: Array, leaf_size: int) -> Tree:
    """Store points in a `tree_order`. ``rows`` names them, if not by their position."""
    backend, (n, width) = backend_of(points), points.shape
    xp, n_leaves, n_slots = backend.xp, -(-n // leaf_size), _leaf_slots(n, leaf_size)
    panels = xp.empty((n_leaves * leaf_size // PANEL, width, PANEL), points.dtype)
    # The lower corner, and minus the upper one. Slots past the last leaf repeat its box.
    corners = xp.empty((2 * n_slots, 2, min(width, BOX_AXES)), points.dtype)
    leaves = corners[n_slots:]
    backend.loops("search").fill_leaves(points, order, panels, leaves[:n_leaves])
    leaves[n_leaves:] = leaves[n_leaves - 1]
    while (n_slots := n_slots // 2) > 0:
        children = corners[2 * n_slots : 4 * n_slots]
        corners[n_slots : 2 * n_slots] = xp.minimum(children[::2], children[1::2])
    corners[0] = corners[1]
    low, high = corners[:, 0], -corners[:, 1]
    centres = (low + high) / 2
    radii = xp.maximum(high - centres, centres - low) * (1 + 8 * np.finfo(points.dtype).eps)
    names = (order if rows is None else rows[order]).astype(np.int32)
    cut_axes = (low[1::2] - high[::2]).argmax(axis=1)
    cuts = low[1::2][xp.arange(len(cut_axes)), cut_axes]
    return Tree(panels, names, centres, radii, cut_axes, cuts, leaf_size)


def _leaf_slots(n_points: int, leaf_size: int) -> int:
    return 1 << (-(-n_points // leaf_size) - 1).bit_length()
