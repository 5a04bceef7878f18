"""Loops that bin each chain's smoothed statistic. Their twins in cpu/ document them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gpuid.backend import Array
from gpuid.backend.cuda import blocks_for, cupy, launch
from gpuid.backend.sampler_arrays import BINS, LANES, Edges

VARIANTS = [("starts.cu", {"BINS": BINS, "LANES": LANES})]
_launch: Callable[..., None] = partial(launch, "starts.cu", BINS=BINS, LANES=LANES)


def tally_bins(
    edges: Edges, statistic: Array, values: Array, rows: Array, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    sums, pairs = (cupy.zeros((LANES, BINS, width), cupy.int64) for width in (2, BINS))
    given = *edges, statistic, values, rows, cupy.asarray(bounds)
    _launch("tally_bins", blocks_for(32 * len(rows)), *given, sums, pairs, len(rows))
    return sums.get(), pairs.get()


def bin_lanes(values: Sequence[Array], bounds: np.ndarray) -> Array:
    n, moved = len(values[0]), cupy.asarray(bounds)
    labels = cupy.empty((n, LANES), cupy.uint8)
    for lane, own in enumerate(values):
        _launch("bin_lane", blocks_for(n), own, moved, labels, n, lane)
    return labels
