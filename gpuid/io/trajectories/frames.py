"""Frames as plain arrays, and what every source of them offers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

if TYPE_CHECKING:
    import mdtraj

NM_PER_ANGSTROM = 0.1
_CHUNK_ATOMS = 1_000_000  # 12 MB of coordinates


@dataclass(frozen=True)
class Frames:
    """Frames of one run, in nm and ps."""

    numbers: np.ndarray  # their places in the run
    xyz: np.ndarray  # (frames, atoms, 3); all zero in a frame that has no positions
    time: np.ndarray | None
    box: np.ndarray | None  # (frames, 3, 3), lower triangular

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: slice | np.ndarray) -> Frames:
        time, box = (None if values is None else values[chosen] for values in (self.time, self.box))
        return Frames(self.numbers[chosen], self.xyz[chosen], time, box)

    @classmethod
    def of(cls, trajectory: mdtraj.Trajectory, first: int = 0) -> Frames:
        # Where a format has no time, MDTraj counts frames.
        time = trajectory.time if trajectory.time.dtype.kind == "f" else None
        box = box_vectors(trajectory.unitcell_lengths, trajectory.unitcell_angles)
        return cls(first + np.arange(len(trajectory)), trajectory.xyz, time, box)

    def with_positions(self) -> Frames:
        x, y, z = self.xyz[:, -1].T
        is_blank = (x == 0) & (y == 0) & (z == 0)
        is_blank[is_blank] = ~self.xyz[is_blank].any(axis=(1, 2))
        return self[~is_blank] if is_blank.any() else self


class Run(Protocol):
    """One trajectory, whose frames hold every atom of ``topology``."""

    name: str
    topology: mdtraj.Topology
    n_frames: int | None  # None until a format that has no index has been read through

    def chunks(self, stride: int, size: int) -> Iterator[Frames]:
        """The frames of ``run[::stride]``, about ``size`` at a time."""

    def take(self, numbers: np.ndarray) -> Iterator[Frames]:
        """The frames with these numbers, which rise."""


def chunk_size(n_atoms: int, n_features: int = 0) -> int:
    return max(1, _CHUNK_ATOMS // max(n_atoms, n_features))


def box_vectors(lengths: np.ndarray | None, degrees: np.ndarray | None) -> np.ndarray | None:
    """(frames, 3, 3). MDTraj's own checks each frame in Python, which takes far longer."""
    if lengths is None or degrees is None:
        return None
    degrees = degrees[:1] if (degrees == degrees[:1]).all() else degrees
    alpha, beta, gamma = np.cos(np.radians(degrees.T, dtype=float)).round(12)
    directions = np.zeros((len(degrees), 3, 3), np.float32)
    with np.errstate(all="ignore"):  # the angles of no cell give NaN, which counts as no box
        sine = np.sqrt(1 - gamma**2)
        y = (alpha - beta * gamma) / sine
        entries = np.ones_like(y), gamma, sine, beta, y, np.sqrt(1 - beta**2 - y**2)
        directions[:, *np.tril_indices(3)] = np.transpose(entries)
        return directions * np.asarray(lengths, np.float32)[:, :, None]
