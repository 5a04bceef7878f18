"""Loops that bin each chain's smoothed statistic.

Values are (n, LANES) int32. ``bounds`` is (LANES, BINS) int32 on the host, and each of its rows
rises and ends in NO_BOUND. A value's bin is the number of its chain's bounds that lie below it.
"""

from collections.abc import Sequence

import numpy as np

from gpuid.backend import Array
from gpuid.backend.cpu import simd
from gpuid.backend.cpu.jit import inner, loop
from gpuid.backend.sampler_arrays import BINS, LANES, NO_BOUND, Edges
from gpuid.backend.threads import run_tasks


def tally_bins(
    edges: Edges, statistic: Array, values: Array, rows: Array, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For some int32 ``rows``, on the host: the (LANES, BINS, 2) number and statistic of those in
    each bin, and the (LANES, BINS, BINS) weight of their edges from one bin to another.
    """
    sums, pairs = (np.zeros((LANES, BINS, width), np.int64) for width in (2, BINS))
    given = edges, statistic, values, np.sort(rows)
    run_tasks(lambda i: _tally_bins(*given, i, bounds[i], sums[i], pairs[i]), range(LANES))
    return sums, pairs


@loop
def _tally_bins(
    edges: Edges,
    statistic: Array,
    values: Array,
    rows: Array,
    lane: int,
    bounds: Array,
    sums: Array,
    pairs: Array,
) -> None:
    all_bounds = simd.load(bounds, 0, BINS)
    for point in rows:
        own = _bin_of(values[point, lane], all_bounds)
        sums[own, 0] += 1
        sums[own, 1] += statistic[point]
        for edge in range(np.uint64(edges.offsets[point]), np.uint64(edges.offsets[point + 1])):
            theirs = _bin_of(values[np.uint32(edges.neighbors[edge]), lane], all_bounds)
            pairs[own, theirs] += edges.weights[edge]


@inner
def _bin_of(value: int, bounds: Array) -> np.uint64:
    return np.uint64(simd.count_bits(simd.bits(bounds < value)))


def bin_lanes(values: Sequence[Array], bounds: np.ndarray) -> Array:
    """(n, LANES) uint8: for each chain, the bins of its column in its own array of values."""
    labels = np.zeros((LANES, len(values[0])), np.uint8)
    for lane, own in enumerate(values):
        column = np.ascontiguousarray(own[:, lane])
        for bound in bounds[lane, bounds[lane] < NO_BOUND]:
            labels[lane] += column > bound
    return labels.T
