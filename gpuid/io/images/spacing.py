"""Keep smoothness from passing for dimension.

It misleads in two ways. A voxel's nearest neighbours are the voxels around it, which a window
cures. Or they are adjacent voxels of some other blob, almost equally far, which only thinning does.
Both follow the smoothness without steps, so that a little more of it changes d only a little.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from gpuid._validation import check_integer, row_pieces
from gpuid.io.images.meshes import Mesh, adjacency, landmark_distances
from gpuid.io.images.smoothness import Noise, unit_rows
from gpuid.io.images.spaces import VOXELS, Space

Smoothness: TypeAlias = Mapping[str, float]  # FWHM in steps: along "i", "j", "k" and "surface"

# Smoothed noise is correlated by 0.04 at 1.5 FWHM. On a mesh, a wider window costs few points.
_WINDOW_PER_FWHM, _MESH_WINDOW_PER_FWHM = 1.5, 2.0
_MOST_LEFT_OUT = 0.25  # of a small image
_THINNING_SHORTFALL = 0.75  # steps by which fitted voxels may be closer than the FWHM ...
_THINNING_DITHER = 0.25  # ... give or take this, so that no radius is a threshold on a grid
_CANDIDATES = 4
_APART = 2**40  # the positions of separate pieces


@dataclass(frozen=True, eq=False)
class Patch:
    """The rows of one grid or mesh, with coordinates in steps: voxels, or typical edges."""

    rows: np.ndarray
    pieces: np.ndarray  # connected pieces, between which nothing is near
    coordinates: np.ndarray
    axes: tuple[str, ...]  # which smoothness applies to each coordinate

    @property
    def is_grid(self) -> bool:
        return len(set(self.axes)) > 1


@dataclass(frozen=True, eq=False)
class Spacing:
    X: np.ndarray
    lots: np.ndarray  # (2, N) random numbers, which stay with a place whatever the mask
    patches: tuple[Patch, ...]
    measured: Smoothness
    smoothness: Smoothness  # in use

    @classmethod
    def measure(
        cls,
        X: np.ndarray,
        space: Space,
        mask: np.ndarray,
        meshes: Mapping[str, Mesh],
        given: float | Smoothness | None,
    ) -> "Spacing":
        lots = np.random.default_rng(0).random((2, mask.size))[:, mask.ravel()]
        noise = Noise(X, lots[0])
        row_of = np.where(mask.ravel(), np.cumsum(mask) - 1, -1)
        patches: list[Patch] = []
        measured: dict[str, float] = {}
        for part in space.parts:
            inside = row_of[part.places] >= 0
            rows, addresses = row_of[part.places[inside]], part.addresses[inside]
            if not len(rows):
                continue
            row_at = np.full(part.shape, -1)
            row_at[tuple(addresses.T)] = rows
            if part.name == VOXELS:
                patches.append(Patch(rows, np.zeros(len(rows), int), addresses, tuple("ijk")))
                for name, pairs in zip("ijk", _adjacent(row_at), strict=True):
                    measured[name] = noise.fwhm(pairs, np.ones(len(pairs)))
                continue
            edges, width = adjacency(noise, row_at, meshes.get(part.name))
            pieces, distances = (each[addresses[:, 0]] for each in landmark_distances(edges))
            patches.append(Patch(rows, pieces, distances, ("surface",) * distances.shape[1]))
            measured["surface"] = max(width, measured.get("surface", 0))
        measured = {name: round(width, 2) for name, width in measured.items()}
        return cls(X, lots, tuple(patches), measured, _in_use(measured, given))

    @cached_property
    def windows(self) -> dict[str, float]:
        """The automatic window along each axis, in steps. It need not be a whole number."""
        windows = {}
        for patch in self.patches:
            side = (_MOST_LEFT_OUT * len(self.X)) ** (1 / 3 if patch.is_grid else 1 / 2)
            reach = _WINDOW_PER_FWHM if patch.is_grid else _MESH_WINDOW_PER_FWHM
            for name in patch.axes:
                wanted = max(1.0, reach * self.smoothness[name] - 0.5)
                windows[name] = round(min(wanted, max(0.5, (side - 1) / 2)), 2)
        return windows

    def search(self, exclude_window: int | str) -> dict[str, object]:
        """The keywords of the search.

        For a window of 2.4 voxels its width is 3, on positions that are stretched by 3 / 2.4 and
        rounded down. Pairs 2 voxels apart are then always left out, and half of those 3 apart.
        """
        if exclude_window == "auto":
            windows, width = self.windows, math.ceil(max(self.windows.values()))
        else:
            width = check_integer("exclude_window", exclude_window, 0)
            windows = dict.fromkeys(self.smoothness, width)
        positions = np.zeros((len(self.X), max(len(p.axes) for p in self.patches)), np.int64)
        n_pieces = 0
        for patch in self.patches:
            stretch = [width / windows[name] if width else 1 for name in patch.axes]
            positions[patch.rows, : len(stretch)] = np.floor(patch.coordinates * stretch + 1e-6)
            positions[patch.rows, 0] += (n_pieces + patch.pieces) * _APART
            n_pieces += patch.pieces.max() + 1
        is_thinned = width and self.n_fitted < len(self.X)
        return {
            "exclude_window": width,
            "positions": positions,
            "representatives": self.representatives if is_thinned else None,
        }

    @property
    def n_fitted(self) -> int:
        return int((self.representatives == np.arange(len(self.X))).sum())

    @cached_property
    def representatives(self) -> np.ndarray:
        """For each row, the fitted row that stands for it."""
        representatives = np.arange(len(self.X))
        for patch in self.patches:
            widths = np.array([self.smoothness[name] for name in patch.axes])
            radius = widths.max() - _THINNING_SHORTFALL
            if radius + _THINNING_DITHER > 1:
                points = patch.coordinates * widths.max() / widths.clip(0.1)
                points[:, 0] += patch.pieces * (np.ptp(points[:, 0]) + 4 * radius)
                representatives[patch.rows] = self._thinned(patch, points, radius)
        return representatives

    def _thinned(self, patch: Patch, points: np.ndarray, radius: float) -> np.ndarray:
        """Keep, in random order, each point that is not near a kept one."""
        from scipy.spatial import KDTree

        turns, dithers = self.lots[:, patch.rows]
        radii = radius + _THINNING_DITHER * (2 * dithers - 1)
        tree, norm = KDTree(points), 2 if patch.is_grid else np.inf
        free, kept = np.ones(len(points), bool), []
        for batch in np.array_split(np.argsort(turns), 100):
            batch = batch[free[batch]]
            balls = tree.query_ball_point(points[batch], radii[batch], norm)
            for point, ball in zip(batch.tolist(), balls, strict=True):
                if free[point]:
                    kept.append(point)
                    free[ball] = False
        # Of the kept points nearby, the most alike stands in, which keeps regions' borders sharp.
        reach = 1.5 * (radius + _THINNING_DITHER)
        near = KDTree(points[kept]).query(points, _CANDIDATES, p=norm, distance_upper_bound=reach)[
            1
        ]
        near = patch.rows[kept][np.where(near < len(kept), near, near[:, :1])]
        chosen = np.empty(len(points), np.int64)
        for piece in row_pieces(len(points), self.X.shape[1], elements=2**20):
            own = unit_rows(self.X[patch.rows[piece]])
            alike = [np.einsum("ij,ij->i", own, unit_rows(self.X[rows])) for rows in near[piece].T]
            chosen[piece] = near[piece][np.arange(len(own)), np.abs(alike).argmax(axis=0)]
        chosen[kept] = patch.rows[kept]
        return chosen


def _adjacent(row_at: np.ndarray) -> Iterator[np.ndarray]:
    """For each axis of a grid, the pairs of rows that are one step apart."""
    for axis in range(row_at.ndim):
        along = np.moveaxis(row_at, axis, 0)
        both = (along[:-1] >= 0) & (along[1:] >= 0)
        yield np.c_[along[:-1][both], along[1:][both]]


def _in_use(measured: Smoothness, given: float | Smoothness | None) -> Smoothness:
    if given is None:
        return measured
    widths = given if isinstance(given, Mapping) else dict.fromkeys(measured, given)
    if not all(0 <= widths.get(name, -1) < math.inf for name in measured):
        raise ValueError(f"smoothness must be 0 or more along {', '.join(measured)}, got {given}")
    return {name: float(widths[name]) for name in measured}
