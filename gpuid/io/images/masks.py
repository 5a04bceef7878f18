"""Which places of a run are brain."""

from collections.abc import Sequence

import numpy as np

from gpuid._messages import note
from gpuid.io.images import bids
from gpuid.io.images.maps import read_map
from gpuid.io.images.runs import Run
from gpuid.io.images.scans import Scan, Sources, open_scans
from gpuid.io.images.spaces import Grid, Space, Surfaces

_BACKGROUND = 0.1  # of the brightest tissue
_CENTRED = 0.3  # in standard errors; the typical mean of noise that nobody centred is 0.67
_LARGEST_BRAIN_MM3 = 2.4e6
_FULLEST_VIEW = 2 / 3  # a brain fills about half of the smallest box around it


def choose_mask(runs: Sequence[Run], mask: "Sources | None") -> tuple[np.ndarray, int]:
    """The places to read, and how many others are known to be constant."""
    space = runs[0].space
    if mask is not None:
        return _read_mask(mask, space), 0
    if not isinstance(space, Grid):
        return np.ones(space.shape, bool), 0
    if found := [path for run in runs if (path := bids.find_mask(run.first.path))]:
        for path in found:
            note(f"The mask {path.name} was found beside the run.")
        return np.logical_and.reduce([_read_mask(path, space) for path in found]), 0
    return _derive_mask(runs[0].first, space)


def _read_mask(mask: Sources, space: Space) -> np.ndarray:
    values, scans = read_map(open_scans(mask), space, "the mask")
    if isinstance(space, Surfaces) and len(scans) < len(space.parts):
        raise ValueError("give one mask for each hemisphere")
    return np.nan_to_num(values) != 0


def _derive_mask(scan: Scan, grid: Grid) -> tuple[np.ndarray, int]:
    """The voxels that vary and are brighter than the background."""
    low, high = (np.full(grid.shape, np.nan, order="F") for _ in range(2))
    total, squares = (np.zeros(grid.shape, order="F") for _ in range(2))
    for volumes in scan.pieces():
        with np.errstate(all="ignore"):
            np.fmin(low, np.fmin.reduce(volumes, axis=3), out=low)
            np.fmax(high, np.fmax.reduce(volumes, axis=3), out=high)
            total += volumes.sum(axis=3, dtype=np.float32)
            squares += np.einsum("ijkt,ijkt->ijk", *[volumes.astype(np.float32, copy=False)] * 2)
    inside = np.ascontiguousarray(high > low)
    n_constant = int((~inside).sum())
    if not (whole := inside & np.isfinite(squares)).any():
        return inside, n_constant
    level = total / scan.n_volumes
    tissue = np.percentile(level[whole], 98)
    if tissue > 2 * np.median((high - low)[whole]):
        dark = inside & (level < _BACKGROUND * tissue)
        if dark.any():
            note(f"{dark.sum():,} dark voxels are left out as background.")
        return inside & ~dark, n_constant
    if np.median(np.abs(total[whole]) < _CENTRED * np.sqrt(squares[whole])):
        volume = inside.sum() * abs(np.linalg.det(grid.affine[:3, :3]))
        if inside.mean() > _FULLEST_VIEW or volume > _LARGEST_BRAIN_MM3:
            raise ValueError(
                f"{scan.name} was cleaned without a mask: its voxels' means were removed, so air "
                "cannot be told from brain. Give the brain's mask (--mask), or the run as it was "
                "before cleaning"
            )
    return inside, n_constant
