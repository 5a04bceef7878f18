"""Compare points as 16-bit integers, which AVX2 multiplies twice as fast as float32.

Squared distances between the rounded points are exact, and rounding moves each by a known way.
"""

from typing import NamedTuple

import numpy as np

from gpuid.backend import Array
from gpuid.backend.cpu import simd
from gpuid.backend.cpu.jit import inner, outlined
from gpuid.backend.search_arrays import PANEL

_LONGEST = 23170  # so that no squared distance reaches 2**31
_PIECE = 2**18  # values


class Rounded(NamedTuple):
    pairs: np.ndarray  # (panels, width / 2, PANEL) int32: two columns in each
    norms: np.ndarray  # (slots,) int32
    unit_square: np.float32


# Stands for None wherever points might be rounded, so that one build of the walk serves both.
NOT_ROUNDED = Rounded(np.empty((0, 0, PANEL), np.int32), np.empty(0, np.int32), np.float32(0))


def unit_for(panels: np.ndarray) -> float:
    """The length that 1 stands for."""
    longest = float(np.sqrt(np.einsum("pwl,pwl->pl", panels, panels).max()))
    return longest * 1.001 / (_LONGEST - panels.shape[1] ** 0.5)


def rounded_points(panels: np.ndarray, unit: float) -> tuple[Rounded, np.ndarray]:
    """Also for each slot, the most that rounding has added to a distance from it."""
    n_panels, width, _ = panels.shape
    pairs = np.zeros((n_panels, -(-width // 2), PANEL, 2), np.int16)
    norms, moved = np.empty((2, n_panels, PANEL))
    step = 1 + _PIECE // (width * PANEL)
    for piece in (slice(first, first + step) for first in range(0, n_panels, step)):
        scaled = panels[piece] / np.float64(unit)
        whole = np.rint(scaled)
        pairs[piece, :, :, 0], pairs[piece, : width // 2, :, 1] = whole[:, ::2], whole[:, 1::2]
        scaled -= whole
        norms[piece], moved[piece] = (np.einsum("pwl,pwl->pl", a, a) for a in (whole, scaled))
    ways = np.sqrt(moved.ravel()) * unit
    rounded = pairs.view(np.int32)[..., 0], norms.ravel().astype(np.int32), np.float32(unit * unit)
    return Rounded(*rounded), ways + ways.max()


@inner
def _place(pairs: Array, slot: int) -> int:
    return (slot >> 4) * pairs.shape[1] * PANEL + (slot & 15)


@outlined
def compare_rounded(
    points: Rounded,
    group: Array,
    count: int,
    limits: Array,
    packet: int,
    first_panel: int,
    end_panel: int,
    squares: Array,
    hits: Array,
) -> tuple[int, int]:
    """The walk's `_compare` for queries that are slots, with each pair offered to both."""
    (pairs, norms, unit_square), n_hits = points, 0
    n_values = pairs.shape[1] * PANEL
    for panel in range(first_panel, end_panel):
        theirs = simd.load(limits, panel * PANEL, PANEL)
        their_norms = simd.load(norms, panel * PANEL, PANEL)
        for at in range(0, count, 4):
            a, b = packet + np.int64(group[at]), packet + np.int64(group[at + 1])
            c, d = packet + np.int64(group[at + 2]), packet + np.int64(group[at + 3])
            from_a, from_b = _place(pairs, a), _place(pairs, b)
            from_c, from_d = _place(pairs, c), _place(pairs, d)
            sum_a = sum_b = sum_c = sum_d = simd.splat(np.int32(0), PANEL)
            for step in range(0, n_values, PANEL):
                values = simd.load(pairs, panel * n_values + step, PANEL)
                sum_a += simd.dot_pairs(values, simd.lane(simd.load(pairs, from_a + step, 1), 0))
                sum_b += simd.dot_pairs(values, simd.lane(simd.load(pairs, from_b + step, 1), 0))
                sum_c += simd.dot_pairs(values, simd.lane(simd.load(pairs, from_c + step, 1), 0))
                sum_d += simd.dot_pairs(values, simd.lane(simd.load(pairs, from_d + step, 1), 0))
            near = 0
            for part, own, sums in ((0, a, sum_a), (1, b, sum_b), (2, c, sum_c), (3, d, sum_d)):
                whole = their_norms - sums - sums + norms[np.uint64(own)]
                found = simd.convert(whole, np.float32) * unit_square
                simd.store(squares, (4 * n_hits + part) * PANEL, found)
                limit = simd.maximum(theirs, limits[np.uint64(own)])
                near |= simd.bits(found < limit) << part * PANEL
            hit = np.uint64(n_hits)
            hits[hit, 0], hits[hit, 1], hits[hit, 2] = near, panel * PANEL, at
            n_hits += near != 0
    return n_hits, (end_panel - first_panel) * ((count + 3) >> 2) * pairs.shape[1]
