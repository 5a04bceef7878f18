"""Rule out pairs of periodic points in 16-bit integers, whose differences wrap by themselves.

That takes three instructions for 16 coordinates, where float32 takes ten. It gives a lower bound
on a distance, so the few pairs that pass are then compared as usual.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuid.backend import Array
from gpuid.backend.cpu import simd
from gpuid.backend.cpu.jit import inner, outlined
from gpuid.backend.search_arrays import PANEL

LEAF = 4 * PANEL
_PAIRS = LEAF // 2
GAIN = 3  # coordinates here that take as long as one in float32
_TURN = 2**16
_RUN = 8  # columns whose squares seldom add up to more than 16 bits
_LOOK = 16  # columns between two looks at partial sums
_FARTHEST = 2.0**40  # clipping here only shortens distances, and keeps the rounding under a step
_PIECE = 2**18  # values


class Angles(NamedTuple):
    """A sum of squares is under ``square * per_square + constant``, for its true ``square``."""

    leaves: np.ndarray  # (leaves, columns padded to _RUN, LEAF) int16; no leaves for no filter
    scales: np.ndarray  # (columns,) float64: steps per unit of length
    shift: int  # bits that a run's sum drops, so that all runs fit in 16
    per_square: float
    constant: float


NO_ANGLES = Angles(np.empty((0, 0, LEAF), np.int16), np.empty(0), 0, 0.0, 0.0)


def as_angles(panels: np.ndarray, periods: np.ndarray) -> Angles:
    """A step counts as that of the shortest period, and plain columns wrap at that period too."""
    width, shortest = panels.shape[1], float(periods.min())
    scales = _TURN / np.where(periods < np.inf, periods, shortest).astype(np.float64)
    by_leaf, n_runs = panels.reshape(-1, LEAF // PANEL, width, PANEL), -(-width // _RUN)
    leaves = np.zeros((len(by_leaf), n_runs * _RUN, LEAF), np.int16)
    step = 1 + _PIECE // (width * LEAF)
    for piece in (slice(first, first + step) for first in range(0, len(leaves), step)):
        values = by_leaf[piece].transpose(0, 2, 1, 3).reshape(-1, width, LEAF) * scales[:, None]
        leaves[piece, :width] = np.rint(values.clip(-_FARTHEST, _FARTHEST)).astype(np.int64)
    shift = (n_runs - 1).bit_length()
    # Rounding adds up to a step to each gap g, and (g + 1)² ≤ (1 + 1/256) g² + 257.
    unit = _TURN << shift
    return Angles(
        leaves, scales, shift, 1.005 * (_TURN / shortest) ** 2 / unit, 1 + 260 * width / unit
    )


@inner
def steps_of(value: float, scale: float) -> Any:
    """A query's coordinate, twice in 32 bits, which are quicker to broadcast than 16."""
    value *= scale
    value = _FARTHEST if value > _FARTHEST else -_FARTHEST if value < -_FARTHEST else value
    return (np.int64(simd.rint(value)) & 0xFFFF) * 0x10001


@inner
def _square(steps: Array, query: int, leaves: Array, points: int) -> Any:
    twice = simd.splat(simd.lane(simd.load(steps, query, 1), 0), _PAIRS)
    return simd.high_square(simd.bitcast(twice, np.int16) - simd.load(leaves, points, LEAF))


@inner
def _four_squares(steps: Array, query: int, leaves: Array, points: int) -> Any:
    sums = _square(steps, query, leaves, points)
    sums = simd.add_saturating(sums, _square(steps, query + 1, leaves, points + LEAF))
    sums = simd.add_saturating(sums, _square(steps, query + 2, leaves, points + 2 * LEAF))
    return simd.add_saturating(sums, _square(steps, query + 3, leaves, points + 3 * LEAF))


@outlined
def filter_leaf(
    angles: Angles,
    steps: Array,
    lanes: int,
    limits: Array,
    packet: int,
    slot: int,
    mirror: bool,
    passed: Array,
) -> int:
    """Write for each panel of a leaf the ``lanes`` that may have a point there within a limit.

    Gives the number of coordinates compared.
    """
    leaves, width, work = angles.leaves, angles.leaves.shape[1], 0
    zeros = theirs = simd.splat(np.uint16(0), LEAF)
    if mirror:
        bars = simd.load(limits, slot, LEAF) * angles.per_square + angles.constant
        theirs = simd.convert(simd.convert(simd.minimum(bars, 0xFFFF), np.int32), np.uint16)
    for panel in range(LEAF // PANEL):
        passed[panel] = 0
    while lanes:
        lane = simd.lowest_bit(lanes)
        lanes &= lanes - 1
        own = limits[np.uint64(packet + lane)] * angles.per_square + angles.constant
        bar = simd.maximum(theirs, np.uint16(own if own < 0xFFFF else 0xFFFF))
        total, column, near = zeros, 0, 1
        while near and column < width:
            query, points = lane * width + column, slot * width + column * LEAF
            early = _four_squares(steps, query, leaves, points)
            late = _four_squares(steps, query + 4, leaves, points + 4 * LEAF)
            total += simd.add_saturating(early, late) >> angles.shift
            column += _RUN
            if column == width or column & (_LOOK - 1) == 0:
                near = simd.bits(total <= bar)
        work += column
        if near:
            for panel in range(LEAF // PANEL):
                passed[panel] |= np.int64((near >> panel * PANEL) & 0xFFFF != 0) << lane
    return LEAF * work
