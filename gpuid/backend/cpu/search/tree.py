"""Sort points into a balanced k-d tree, and bound its nodes."""

import numpy as np

from gpuid.backend import Array
from gpuid.backend.cpu import simd
from gpuid.backend.cpu.jit import inner, loop
from gpuid.backend.cpu.search.rows import GRAIN
from gpuid.backend.cpu.search.selection import select
from gpuid.backend.search_arrays import BOX_AXES, PANEL, Tree, box_widening, leaf_slots
from gpuid.backend.threads import run_ranges, thread_count

_SUBTREE = 2**16  # rows that one call splits all the way down
_PROBES = 24  # rows from which a run's widest axis is judged; more for long runs


def tree_order(points: np.ndarray, leaf_size: int) -> np.ndarray:
    n, n_axes = len(points), min(BOX_AXES, points.shape[1])
    size = leaf_size * leaf_slots(n, leaf_size)
    order, keys = np.arange(n), np.empty(n, points.dtype)

    def split(start: int, stop: int) -> None:
        _split(points, order[start:stop], keys[start:stop], size, smallest, n_axes)

    while size > leaf_size:
        shared = size > _SUBTREE or (size > 2**12 and n < size * thread_count() // 2 + 1)
        smallest = size // 2 if shared else leaf_size
        run_ranges(split, n, size)
        size = smallest
    return order


def build_tree(points: np.ndarray, names: np.ndarray, order: np.ndarray, leaf_size: int) -> Tree:
    n, width = points.shape
    n_leaves, n_slots = -(-n // leaf_size), leaf_slots(n, leaf_size)
    panels = np.empty((n_leaves * leaf_size // PANEL, width, PANEL), points.dtype)
    # The lower corner, and minus the upper one. Slots past the last leaf repeat its box.
    corners = np.empty((2 * n_slots, 2, min(width, BOX_AXES)), points.dtype)
    leaves, grain = corners[n_slots:], max(1, GRAIN // (leaf_size * width))
    run_ranges(lambda a, b: _fill(points, order, panels, leaves[:n_leaves], a, b), n_leaves, grain)
    leaves[n_leaves:] = leaves[n_leaves - 1]
    while (n_slots := n_slots // 2) > 0:
        children = corners[2 * n_slots : 4 * n_slots]
        corners[n_slots : 2 * n_slots] = np.minimum(children[::2], children[1::2])
    corners[0] = corners[1]
    low, high = corners[:, 0], -corners[:, 1]
    centres = (low + high) / 2
    radii = np.maximum(high - centres, centres - low) * box_widening(points.dtype)
    cut_axes = (low[1::2] - high[::2]).argmax(axis=1)
    cuts = low[1::2][np.arange(len(cut_axes)), cut_axes]
    return Tree(panels, names.astype(np.int32), centres, radii, cut_axes, cuts, leaf_size)


@inner
def _widest_axis(points: Array, order: Array, start: int, stop: int, n_axes: int) -> int:
    step = 1 + (stop - start) // (_PROBES + ((stop - start) >> 6))
    best, widest = 0, -1.0
    for axis in range(n_axes):
        origin, total, squares, count = points[np.uint64(order[start]), axis], 0.0, 0.0, 0
        for at in range(start, stop, step):
            value = np.float64(points[np.uint64(order[np.uint64(at)]), axis] - origin)
            total, squares, count = total + value, squares + value * value, count + 1
        spread = squares - total * total / count
        if spread > widest:
            best, widest = axis, spread
    return best


@loop
def _split(points: Array, order: Array, keys: Array, size: int, smallest: int, n_axes: int) -> None:
    while size > smallest:
        for start in range(0, len(order) - size // 2, size):
            stop = start + size if start + size < len(order) else len(order)
            axis = np.uint64(_widest_axis(points, order, start, stop, n_axes))
            for at in range(np.uint64(start), np.uint64(stop)):
                keys[at] = points[np.uint64(order[at]), axis]
            select(keys, order, start, stop, start + size // 2)
        size //= 2


@loop
def _fill(points: Array, order: Array, panels: Array, corners: Array, first: int, end: int) -> None:
    per_leaf, last = len(panels) // len(corners), len(order) - 1
    for leaf in range(first, end):
        for slot in range(leaf * per_leaf * PANEL, (leaf + 1) * per_leaf * PANEL):
            row = np.uint64(order[slot if slot < last else last])
            own, lane = np.uint64(slot // PANEL), np.uint64(slot % PANEL)
            for column in range(points.shape[1]):
                panels[own, column, lane] = points[row, column]
        for axis in range(corners.shape[2]):
            at = (leaf * per_leaf * points.shape[1] + axis) * PANEL
            lows = highs = simd.load(panels, at, PANEL)
            for panel in range(1, per_leaf):
                values = simd.load(panels, at + panel * points.shape[1] * PANEL, PANEL)
                lows, highs = simd.minimum(lows, values), simd.maximum(highs, values)
            corners[leaf, 0, axis], corners[leaf, 1, axis] = (
                simd.least(lows),
                simd.least(highs * -1),
            )
