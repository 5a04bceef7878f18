"""A balanced k-d tree, stored in arrays.

The leaves are equal runs of the sorted points. Node 1 is the root, and node i has children 2i and
2i + 1, so with L leaf slots (a power of two) leaf j is node L + j.
"""

from typing import NamedTuple

import numpy as np

from gpuid.backend import Array, backend_of
from gpuid.backend.threads import run_tasks
from gpuid.validation import row_pieces

PANEL = 16  # points are stored in panels, one column after another
BOX_AXES = 16  # boxes bound the leading columns only
_SPREAD_SAMPLE = 16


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
    xp = backend_of(points).xp
    order = xp.arange(len(points))
    size = leaf_size * _leaf_slots(len(points), leaf_size)

    def split(run: slice, size: int, smallest: int) -> None:
        while size > smallest:
            _halve(points, order[run], size)
            size //= 2

    # Small subtrees are finished one at a time, in cache and in parallel.
    subtree = max(leaf_size, min(size, max(2**12, min(2**15, size // 2)))) if xp is np else size
    while size > subtree:
        runs = row_pieces(len(points), 1, size)
        run_tasks(lambda run: split(run, size, size // 2), runs)  # noqa: B023
        size //= 2
    run_tasks(lambda run: split(run, size, leaf_size), row_pieces(len(points), 1, size))
    return order


def build_tree(points: Array, rows: Array | None, order: Array, leaf_size: int) -> Tree:
    """Store points in a `tree_order`. ``rows`` names them, if not by their position."""
    xp = backend_of(points).xp
    n_leaves, width = -(-len(points) // leaf_size), points.shape[1]
    slots = xp.concatenate([order, xp.repeat(order[-1:], n_leaves * leaf_size - len(order))])
    slots = slots.reshape(n_leaves, leaf_size)
    panels = xp.empty((n_leaves, leaf_size // PANEL, width, PANEL), points.dtype)
    n_slots = _leaf_slots(len(points), leaf_size)
    # The lower corner, and minus the upper one. Slots past the last leaf repeat its box.
    corners = xp.empty((2 * n_slots, 2, min(width, BOX_AXES)), points.dtype)
    leaves = corners[n_slots:]

    def fill(run: slice) -> None:
        # Reducing over the first axis is much the quickest.
        gathered = xp.take(points, slots[run].T, axis=0)
        leaves[run, 0] = gathered[:, :, :BOX_AXES].min(axis=0)
        leaves[run, 1] = -gathered[:, :, :BOX_AXES].max(axis=0)
        panels[run] = gathered.reshape(-1, PANEL, *gathered.shape[1:]).transpose(2, 0, 3, 1)

    run_tasks(fill, row_pieces(n_leaves, leaf_size * width, 2**17 if xp is np else 2**26))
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
    return Tree(panels.reshape(-1, width, PANEL), names, centres, radii, cut_axes, cuts, leaf_size)


def _leaf_slots(n_points: int, leaf_size: int) -> int:
    return 1 << (-(-n_points // leaf_size) - 1).bit_length()


def _halve(points: Array, order: Array, size: int) -> None:
    """Split each run of ``size`` rows at its middle, along the axis of most variance."""
    xp = backend_of(points).xp
    whole = len(order) // size * size
    for runs in (order[:whole].reshape(-1, size), order[whole:].reshape(1, -1)):
        if len(runs) == 0 or runs.shape[1] <= size // 2:
            continue
        probes = runs[:, :: max(1, runs.shape[1] // (_SPREAD_SAMPLE if size < 2**10 else 128))]
        sample = xp.take(points, probes.T, axis=0)[:, :, :BOX_AXES]
        sample = sample - sample.sum(axis=0) / len(sample)
        axes = (sample * sample).sum(axis=0).argmax(axis=1)
        keys = xp.take(points, runs * points.shape[1] + axes[:, None])
        ranks = xp.argpartition(keys, size // 2, axis=1)
        runs[...] = xp.take(runs, ranks + xp.arange(0, runs.size, size)[:, None])
