"""Runs and topologies from files, and from MDTraj's objects."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from gpuid._extras import require
from gpuid._messages import warn, without_native_output
from gpuid.io.features import as_list, suffix_of
from gpuid.io.trajectories import universes
from gpuid.io.trajectories.frames import NM_PER_ANGSTROM, Frames, Run, box_vectors, chunk_size

if TYPE_CHECKING:
    import os

    import MDAnalysis
    import mdtraj

Source: TypeAlias = (
    "str | os.PathLike[str] | mdtraj.Trajectory | MDAnalysis.Universe | MDAnalysis.AtomGroup"
)

_XDR, _HDF5 = (".xtc", ".trr"), (".h5", ".hdf5")
_INDEXED = (*_XDR, *_HDF5, ".dcd", ".nc", ".ncdf", ".netcdf", ".dtr")
_STREAMED = (".lammpstrj", ".xyz", ".mdcrd", ".crd", ".arc", ".lh5", ".gsd")
_WITH_TOPOLOGY = (
    *(".pdb", ".gro", ".cif", ".mmcif", ".pdbx", ".mol2", ".arc", ".gsd", ".hoomdxml", ".lh5"),
    *(*_HDF5, ".tpr"),
)
_DCD_COUNT_BYTE = 8  # where the header says how many frames were written
_TRR_POSITIONS_BYTE = 52  # where a frame's header gives the size of its positions


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, RuntimeError, LookupError, TypeError, AssertionError) as error:
        cause = "cannot be read, and may be cut short"
        if "xyz must be shape" in str(error) or "same atoms" in str(error):
            cause = "does not have the atoms of the topology"
        raise ValueError(f"{path} {cause} ({error})") from error


def _check_atoms(run: Run, n_atoms: int) -> None:
    if n_atoms != run.topology.n_atoms:
        raise ValueError(
            f"{run.name} does not have the {run.topology.n_atoms:,} atoms of the topology: "
            f"it has {n_atoms:,}"
        )


class _IndexedRun:
    """A binary file, in which MDTraj can go to any frame.

    Its readers disagree on where a strided read ends, so each chunk starts with a seek.
    """

    def __init__(self, path: Path, topology: mdtraj.Topology) -> None:
        self.name, self.topology = str(path), topology
        self._path, self._format = path, suffix_of(path)
        self._offsets: np.ndarray | None = None
        with _naming_faults(path), self._open() as file:
            self._count = len(file)
            if self._format in _XDR:
                self._offsets = file.offsets
        self.n_frames: int | None = self._count
        if path.is_file():
            self._check_length()

    def _check_length(self) -> None:
        """MDTraj goes by the size of a DCD file, and reads zeros past the end of a NetCDF file."""
        header = np.fromfile(self._path, np.uint8, _DCD_COUNT_BYTE + 4)
        if header[4:8].tobytes() == b"CORD":
            written = int(header.view("<i4" if header[0] else ">i4")[-1])
            if written > self._count:
                warn(f"{self.name} is cut short: it holds {self._count:,} of {written:,} frames.")
        elif header[:3].tobytes() == b"CDF":
            with self._open() as file:
                if self._path.stat().st_size < 12 * file.n_atoms * self._count:
                    raise ValueError(f"{self.name} is cut short of its {self._count:,} frames")

    def _open(self) -> mdtraj.formats.XTCTrajectoryFile:
        with without_native_output():
            return require("mdtraj", "md").open(self.name)

    def chunks(self, stride: int, size: int) -> Iterator[Frames]:
        numbers = range(0, self._count, stride)
        return self._read((numbers[i : i + size] for i in range(0, len(numbers), size)), stride)

    def take(self, numbers: np.ndarray) -> Iterator[Frames]:
        return self._read((range(number, number + 1) for number in numbers.tolist()), 1)

    def _read(self, ranges: Iterable[range], stride: int) -> Iterator[Frames]:
        with self._open() as file:
            # This saves a pass through the file, but a strided read fails unless it made its own.
            if self._offsets is not None and stride == 1:
                file.offsets = self._offsets
            for numbers in ranges:
                with _naming_faults(self._path):
                    frames = self._read_range(file, numbers)
                _check_atoms(self, frames.xyz.shape[1])
                yield frames

    def _read_range(self, file: mdtraj.formats.XTCTrajectoryFile, wanted: range) -> Frames:
        file.seek(wanted.start)
        step = wanted.step if len(wanted) > 1 else 1
        span = wanted[-1] + 1 - wanted.start
        # The HDF5 reader counts the frames that it passes over, and the others those they give.
        xyz, *rest = file.read(span if self._format in _HDF5 else len(wanted), step)
        if len(xyz) != len(wanted):
            raise ValueError(f"frames are missing between {wanted.start:,} and {wanted[-1]:,}")
        time, *cell = (None, *rest) if self._format == ".dcd" else rest
        box = cell[1] if self._format in _XDR else box_vectors(*cell[:2])
        xyz, numbers = np.ascontiguousarray(xyz, np.float32), np.arange(len(wanted))
        numbers = wanted.start + wanted.step * numbers
        if file.distance_unit == "angstroms":
            xyz *= NM_PER_ANGSTROM
            box = None if box is None else box * NM_PER_ANGSTROM
        if self._format == ".trr" and self._offsets is not None:
            # For a frame of velocities or forces alone, MDTraj leaves what was in its buffer.
            places = self._offsets[numbers, None] + _TRR_POSITIONS_BYTE + np.arange(4)
            xyz[~np.memmap(self._path, mode="r")[places].any(axis=1)] = 0
        return Frames(numbers, xyz, None if time is None else np.asarray(time), box)


class _StreamedRun:
    """A file that can only be read from its start. Skipping a frame saves nothing there."""

    def __init__(self, path: Path, topology: mdtraj.Topology) -> None:
        self.name, self.topology, self._path = str(path), topology, path
        self.n_frames: int | None = None

    def _everything(self, size: int) -> Iterator[Frames]:
        count = 0
        chunks = require("mdtraj", "md").iterload(self.name, size, top=self.topology)
        while True:
            with _naming_faults(self._path):
                chunk = next(chunks, None)
            if chunk is None:
                break
            _check_atoms(self, chunk.n_atoms)
            yield Frames.of(chunk, count)
            count += len(chunk)
        self.n_frames = count

    def chunks(self, stride: int, size: int) -> Iterator[Frames]:
        return (frames[frames.numbers % stride == 0] for frames in self._everything(size))

    def take(self, numbers: np.ndarray) -> Iterator[Frames]:
        for frames in self._everything(chunk_size(self.topology.n_atoms)):
            yield frames[np.isin(frames.numbers, numbers)]
            if frames.numbers[-1] >= numbers[-1]:
                break


class _LoadedRun:
    """Frames in memory: an MDTraj trajectory, or a file that MDTraj only reads whole."""

    def __init__(self, loaded: mdtraj.Trajectory, name: str, topology: mdtraj.Topology) -> None:
        self.name, self.topology, self._frames = name, topology, Frames.of(loaded)
        self.n_frames: int | None = len(loaded)
        _check_atoms(self, loaded.n_atoms)

    def chunks(self, stride: int, size: int) -> Iterator[Frames]:
        for start in range(0, len(self._frames), stride * size):
            yield self._frames[start : start + stride * size : stride]

    def take(self, numbers: np.ndarray) -> Iterator[Frames]:
        yield self._frames[numbers]


def load_topology(top: Source | mdtraj.Topology) -> mdtraj.Topology:
    (source,) = as_list(top)
    if universes.is_from_mdanalysis(source):
        return universes.topology_of(source.atoms)
    if not isinstance(source, Path):
        return getattr(source, "topology", source)
    try:
        if suffix_of(source) == ".tpr":
            return universes.topology_of(universes.open_universe(source).atoms)
        return require("mdtraj", "md").load_topology(str(source))
    except (ValueError, OSError, LookupError, EOFError, TypeError) as error:
        raise ValueError(f"{source} is not a topology that can be read ({error})") from error


def needs_topology(source: Source) -> bool:
    return isinstance(source, Path) and suffix_of(source) not in _WITH_TOPOLOGY


def topology_file(top: object) -> tuple[str, str] | None:
    """The path and the SHA-256 of a topology, if it is one file."""
    path, *others = as_list(top)
    if others or not (isinstance(path, Path) and path.is_file()):
        return None
    with path.open("rb") as file:
        return str(path.absolute()), hashlib.file_digest(file, "sha256").hexdigest()


def _file_runs(path: Path, topology: mdtraj.Topology | None) -> list[Run]:
    suffix = suffix_of(path)
    if topology is None and suffix not in _WITH_TOPOLOGY:
        raise ValueError(f"{path} needs a topology (--top), such as a PDB file")
    if suffix in _INDEXED or suffix in _STREAMED:
        kind = _IndexedRun if suffix in _INDEXED else _StreamedRun
        return [kind(path, topology or load_topology(path))]
    with _naming_faults(path):
        if suffix == ".tpr":
            return universes.runs_of(universes.open_universe(path))
        own = {} if suffix in _WITH_TOPOLOGY else {"top": topology}
        loaded = require("mdtraj", "md").load(str(path), **own)
    return [_LoadedRun(loaded, str(path), topology or loaded.topology)]


def open_runs(
    sources: Sequence[Source], topologies: Sequence[mdtraj.Topology | None]
) -> list[list[Run]]:
    """The runs of each source, which has its own topology where None is given."""
    md = require("mdtraj", "md")
    runs: list[list[Run]] = []
    for item, topology in zip(as_list(sources), topologies, strict=True):
        if isinstance(item, Path):
            runs.append(_file_runs(item, topology))
        elif isinstance(item, md.Trajectory):
            runs.append([_LoadedRun(item, f"run {len(runs)}", topology or item.topology)])
        elif universes.is_from_mdanalysis(item):
            runs.append(universes.runs_of(item.universe))
        else:
            raise TypeError(
                "expected files, MDTraj trajectories, or an MDAnalysis Universe or AtomGroup, "
                f"got {type(item).__name__}"
            )
    return runs


def open_structure(structure: Source, fallback: mdtraj.Topology) -> Run:
    """A structure with its own topology, or with ``fallback`` if its format holds none."""
    (item,) = as_list(structure)
    return open_runs([item], [fallback if needs_topology(item) else None])[0][0]


def first_frame(run: Run) -> Frames:
    for frames in run.chunks(1, 1):
        if len(frames := frames.with_positions()):
            return frames[:1]
    raise ValueError(f"{run.name} has no frames with positions")
