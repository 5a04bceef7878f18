"""Masks, atlases and other maps, read at the places of a run."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from gpuid._extras import require
from gpuid._messages import note
from gpuid.io.images.scans import Scan
from gpuid.io.images.spaces import UNNAMED, VOXELS, Part, Space

_Thing = TypeVar("_Thing")


class Map(NamedTuple):
    values: np.ndarray  # of the space's shape, NaN in parts that no file covers
    scans: Mapping[str, Scan]  # the file that covers each part


def read_map(files: Sequence[Scan], space: Space, what: str) -> Map:
    """Volumes on another grid are resampled by nearest neighbour, and are 0 beyond their own."""
    offered = []
    for scan in files:
        if scan.n_volumes != 1:
            raise ValueError(
                f"{what} must be 3-D, a single map, but holds {scan.n_volumes}: "
                "save the one that you need as a file of its own"
            )
        (values,) = scan.pieces()
        offered += [(part.name, (scan, part, values.ravel())) for part in scan.space.parts]
    out, scans = np.full(space.shape, np.nan), {}
    for part, (scan, own, values) in match_parts(space.parts, offered, what):
        whole = np.zeros(own.shape)
        whole[tuple(own.addresses.T)] = values[own.places]
        if difference := part.difference(own):
            if part.name != VOXELS:
                raise ValueError(f"{what} is for another mesh than the run's: {difference}")
            out.ravel()[part.places] = _resampled(whole, own, part, what)
        else:
            out.ravel()[part.places] = whole[tuple(part.addresses.T)]
        scans[part.name] = scan
    return Map(out, scans)


def match_parts(
    parts: Sequence[Part], offered: Sequence[tuple[str, _Thing]], what: str
) -> list[tuple[Part, _Thing]]:
    """Give each part the thing of its name. Surfaces without names go in order, left first."""
    names = [name for name, _ in offered]
    surfaces = [part.name for part in parts if part.name != VOXELS]
    given = [name for name in names if name != VOXELS]
    if UNNAMED in (*given, *surfaces) and len(given) == len(surfaces):
        in_order = iter(surfaces)
        names = [name if name == VOXELS else next(in_order) for name in names]
    things = dict(zip(names, (thing for _, thing in offered), strict=True))
    matched = [(part, things[part.name]) for part in parts if part.name in things]
    if not matched or len(things) < len(offered):
        own = " and ".join(part.name for part in parts)
        raise ValueError(f"{what} is given for {' and '.join(names)}, but the run holds {own}")
    return matched


def _resampled(volume: np.ndarray, own: Part, target: Part, what: str) -> np.ndarray:
    assert own.affine is not None and target.affine is not None
    apply_affine = require("nibabel.affines", "fmri").apply_affine
    voxels = apply_affine(np.linalg.solve(own.affine, target.affine), target.addresses)
    voxels = np.floor(voxels + 0.5 + 1e-4).astype(np.int64)  # halves all round the same way
    covered = ((voxels >= 0) & (voxels < volume.shape)).all(axis=1)
    values = np.zeros(len(voxels))
    values[covered] = volume[tuple(voxels[covered].T)]
    if np.nan_to_num(volume).any() and not np.nan_to_num(values).any():
        raise ValueError(f"{what} lies outside the run: they must be registered to one space")
    note(f"{what.capitalize()} is on another grid, and was resampled by nearest neighbour.")
    return values
