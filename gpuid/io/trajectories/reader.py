"""`read_trajectories`: from files to one row of features for each frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gpuid._docstrings import shared_parameters
from gpuid._messages import note, progress_bar
from gpuid.backend import CPU, memory
from gpuid.io.features import Features, Recipe, as_list, keeps_notes, listing
from gpuid.io.tables.restarts import latest_copies
from gpuid.io.trajectories import universes
from gpuid.io.trajectories.formats import (
    Source,
    first_frame,
    load_topology,
    open_runs,
    topology_file,
)
from gpuid.io.trajectories.frames import Frames, Run, chunk_size
from gpuid.io.trajectories.measures import FEATURES, FeatureKind, Measure, measure_of
from gpuid.io.trajectories.molecules import Solute
from gpuid.io.trajectories.reference import likeness
from gpuid.io.trajectories.systems import on_shared_atoms, system_names
from gpuid.io.trajectories.templates import Template

if TYPE_CHECKING:
    import mdtraj

_COMPARED_FEATURES = 32  # to tell a restart from another run


@dataclass(frozen=True, repr=False)
class FrameFeatures(Features):
    """Features whose rows are frames. ``rows`` has the trajectory, frame and time of each.

    With a reference, it also has ``rmsd_nm`` and ``native_contacts``. Where the proteins differ
    in sequence, it has the ``system`` of each frame.

    Attributes
    ----------
    time_unit : str
        "ps", or "frames" where the files store no time.
    runs, run_of_row : tuple and (N,)
        The opened trajectories, and which of them each row comes from.
    solute : Solute
        The atoms that are read, without solvent.
    residues : (D, 2)
        The residues that each feature describes, by their place in the solute.
    contact_cutoff : float or None
        The distance in nm within which two atoms touch.
    n_native_contacts : int or None
        How many pairs touch in the reference.

    Examples
    --------
    >>> frames = gpuid.io.read_trajectories("traj.xtc", top="top.pdb")
    >>> frames.time_unit, frames.structure(0).n_residues
    ('ps', 8)
    """

    time_unit: str  # "ps", or "frames" where the files store no time
    runs: tuple[Run, ...]
    run_of_row: np.ndarray
    solute: Solute
    residues: np.ndarray  # (D, 2): those that each feature describes, by place in the solute
    contact_cutoff: float | None
    n_native_contacts: int | None

    def positions(self, rows: ArrayLike, atoms: np.ndarray) -> np.ndarray:
        """(rows, atoms, 3) in nm, read again from the files, with the molecules whole."""
        wanted, order = np.unique(np.arange(len(self.X))[np.asarray(rows)], return_inverse=True)
        locate, runs, pieces = self.solute.positions(atoms), self.run_of_row[wanted], []
        for index in np.unique(runs):
            run, numbers = self.runs[index], self.rows["frame"][wanted[runs == index]]
            pieces += [locate(frames, run.name) for frames in run.take(numbers)]
        return np.concatenate(pieces)[order.ravel()]

    def structure(self, row: ArrayLike) -> mdtraj.Trajectory:
        """The frame behind a row, or those behind several: whole, and without solvent."""
        return self.solute.as_trajectory(self.positions(row, self.solute.atoms))


@shared_parameters
@keeps_notes
def read_trajectories(
    trajectories: Source | Sequence[Source],
    *,
    top: Source | mdtraj.Topology | Sequence[Source | mdtraj.Topology] | None = None,
    features: FeatureKind = "auto",
    select: str | None = None,
    stride: int = 1,
    reference: Source | None = None,
    contact_cutoff: float | None = None,
    timestep: float | None = None,
    progress: bool | None = None,
) -> FrameFeatures:
    """Read trajectories in chunks, keeping only their features.

    Parameters
    ----------
    trajectories : path, trajectory or list
        Files that MDTraj reads, MDTraj trajectories, or an MDAnalysis Universe or AtomGroup: one
        or a list. An AtomGroup is also a selection.
    top : path, topology or list, optional
        The topology, for formats that hold none: a file that MDTraj reads, or a .tpr file. A list
        has one for each trajectory. Those may differ in their solvent, in the order of atoms, and
        in their protein, as a mutant does: then only the atoms that all share are read.
    features : str
        ``"auto"`` is ``"ca-distances"``, or distances between heavy atoms in under six residues.
        ``"inverse-distances"`` and ``"contacts"`` are between the same atoms. These four take a
        sample of the pairs of a large protein, and ``"distances"`` takes all. The angles come with
        the periodic metric: ``"backbone"`` (φ and ψ), ``"psi"``, ``"sidechain"`` (χ₁ to χ₅),
        ``"dihedrals"`` (φ, ψ and χ) and ``"ca-dihedrals"``.
    select : str, optional
        An MDTraj atom selection; the protein by default.
    stride : int
        Take every ``stride``-th frame of each file.
    reference : path or trajectory, optional
        A structure, such as the folded state, that each frame is compared with.
    contact_cutoff : float, optional
        The distance in nm within which two atoms touch: by default 0.45 between heavy atoms, and
        0.8 between alpha carbons.
    timestep : float, optional
        Picoseconds between saved frames, for formats in which MDTraj finds no time, such as DCD.

    Returns
    -------
    FrameFeatures
        One row for each frame, with the metric and the window in its ``search``.

    Examples
    --------
    >>> frames = gpuid.io.read_trajectories("traj.xtc", top="top.pdb", features="backbone")
    >>> frames.X.shape, frames.search["metric"]
    ((600, 14), 'periodic')
    """
    if features not in FEATURES:
        raise ValueError(f"features must be one of {listing(FEATURES)}, got {features!r}")
    if not isinstance(stride, int | np.integer) or stride < 1:
        raise ValueError(f"stride must be a whole number of at least 1, got {stride!r}")
    for name, value in (("timestep", timestep), ("contact_cutoff", contact_cutoff)):
        if value is not None and not 0 < value < np.inf:
            raise ValueError(f"{name} must be positive, got {value}")
    sources = as_list(trajectories)
    fitted = sources.pop(0) if isinstance(sources[0], Template) else None  # from `predict`
    given = [None] if top is None else as_list(top)
    tops = [None] if top is None else list(map(load_topology, given))
    if len(tops) not in (1, len(sources)):
        raise ValueError(
            f"give one topology (--top), or one for each trajectory: there are {len(tops)} "
            f"for {len(sources)}"
        )
    n_each = len(sources) // len(tops)
    by_source = open_runs(sources, tops * n_each)
    opened = [run for own in by_source for run in own]
    top_of_run = (file for file, own in zip(given * n_each, by_source, strict=True) for _ in own)
    systems = system_names(opened, top_of_run)
    within = universes.chosen_atoms(sources[0])
    runs, solute = (fitted and fitted.applied_to(opened)) or on_shared_atoms(
        opened, Solute(opened[0], first_frame(opened[0]), select, within)
    )
    for run in runs[1:]:  # finds a bad file before the long work
        solute.check(first_frame(run), run.name)
    main = measure_of(features, solute, contact_cutoff)
    measures, n_contacts = [main], None
    if reference is not None:
        near, n_contacts = likeness(solute, reference, contact_cutoff, opened[0].topology)
        measures.append(near)

    values, run_of_row, frames, time = _measure(runs, solute, measures, stride, progress)
    system_of_run = np.unique(systems, return_inverse=True)[1]
    latest, lengths = _without_restarts(values[0], run_of_row, system_of_run, time)
    X, *compared, run_of_row, frames = (array[latest] for array in (*values, run_of_row, frames))
    unit = "ps" if timestep or time is not None else "frames"
    time = frames * timestep if timestep else frames if time is None else time[latest]
    if unit == "frames":
        note("The files give no times, so time counts frames (see --timestep).")
    names = np.array([run.name for run in runs], dtype=object)
    rows = {"trajectory": names[run_of_row], "frame": frames, "time": time}
    if len(set(systems)) > 1:
        rows["system"] = np.array(systems, dtype=object)[run_of_row]
    for measure, columns in zip(measures[1:], compared, strict=True):
        rows |= dict(zip(measure.names, columns.T, strict=True))
    firsts = np.cumsum([0, *(run.n_frames or 0 for run in runs)])
    kept = np.zeros(firsts[-1], bool)
    kept[firsts[run_of_row] + frames] = True

    search: dict[str, object] = {"exclude_window": "auto", "trajectory_lengths": lengths}
    if main.is_periodic:
        search.update(metric="periodic", period=2 * np.pi)
    read = f"Read {len(X):,} frames of {len(main.names):,} features: {listing(main.names, 4)}."
    cutoff = float(contact_cutoff) if contact_cutoff and features == "contacts" else None
    options = {"features": features, "select": select, "contact_cutoff": cutoff}
    molecule = vars(Template.of(solute, first_frame(runs[0]), runs[0].name))
    recipe = Recipe("trajectories", options, topology=topology_file(top), molecule=molecule)
    return FrameFeatures(
        X, main.names, rows, search, (read,), unit, tuple(runs), run_of_row, solute, main.residues,
        contact_cutoff, n_contacts, kept=None if kept.all() else kept, recipe=recipe,
    )  # fmt: skip


def _without_restarts(
    X: np.ndarray, run_of_row: np.ndarray, system_of_run: np.ndarray, time: np.ndarray | None
) -> tuple[np.ndarray | slice, list[int]]:
    """The frames that count, and the lengths of their trajectories. One file may hold several."""
    file_starts = (np.flatnonzero(np.diff(run_of_row)) + 1).tolist()
    steps_back = 0 if time is None else (np.diff(time)[np.diff(run_of_row) == 0] < 0).sum()
    # Time that goes back often is no clock: the frames were picked or shuffled.
    if time is None or steps_back > 1 + len(time) // 100:
        return slice(None), np.bincount(run_of_row).tolist()
    if system_of_run.any():  # a mutant's frames never replace a wild type's, however alike
        time = time + system_of_run[run_of_row] * (2.0 * float(np.ptp(time)) + 1)
    latest = latest_copies(time, list(X.T[:_COMPARED_FEATURES]), file_starts)
    if not latest.all():
        note(f"Left out {(~latest).sum():,} frames whose times a restart wrote again.")
    is_last = (np.diff(run_of_row[latest]) > 0) | (np.diff(time[latest]) < 0)
    lengths = np.diff(np.flatnonzero(np.r_[True, is_last, True])).tolist()
    return slice(None) if latest.all() else latest, lengths


def _sound_chunks(run: Run, solute: Solute, stride: int, size: int) -> Iterator[Frames]:
    n_blank = n_read = 0
    for chunk in run.chunks(stride, size):
        frames = chunk.with_positions()
        n_blank, n_read = n_blank + len(chunk) - len(frames), n_read + len(frames)
        if len(frames):
            yield frames
    if not n_read:
        raise ValueError(f"no frame of {run.name} that a stride of {stride} takes has positions")
    if n_blank:
        note(f"Left out {n_blank:,} frames of {run.name} that hold no positions.")


def _measure(
    runs: list[Run], solute: Solute, measures: list[Measure], stride: int, progress: bool | None
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray, np.ndarray | None]:
    """Each measure over all frames, and each frame's run, number and time, if all runs have one."""
    widths = [len(measure.names) for measure in measures]
    size = chunk_size(runs[0].topology.n_atoms, widths[0])
    locators = [solute.positions(measure.atoms) for measure in measures]
    outs = [np.empty((0, width), np.float32) for width in widths]

    def make_room(n_rows: int) -> None:
        n_bytes = 4 * (n_rows - len(outs[0])) * sum(widths)
        memory.require(CPU, n_bytes, f"reading {n_rows:,} frames", "use a stride, or fewer atoms.")
        for i, out in enumerate(outs):
            if len(out):
                out.resize((n_rows, out.shape[1]), refcheck=False)
            else:  # resizing would spend time on zeros
                outs[i] = np.empty((n_rows, out.shape[1]), np.float32)

    expected = sum(-(-(run.n_frames or 0) // stride) for run in runs)
    make_room(expected)
    count, lengths, numbers, times, is_timed = 0, [], [], [], True
    with progress_bar("reading", expected or None, " frames", progress) as advance:
        for run in runs:
            run_start, run_times = count, []
            for frames in _sound_chunks(run, solute, stride, size):
                start, count = count, count + len(frames)
                if count > len(outs[0]):  # a format whose frames are not counted beforehand
                    make_room(count + count // 4)
                for measure, locate, out in zip(measures, locators, outs, strict=True):
                    measure.compute(locate(frames, run.name), out[start:count])
                numbers.append(frames.numbers)
                run_times.append(np.zeros(len(frames)) if frames.time is None else frames.time)
                is_timed &= frames.time is not None
                advance(len(frames))
            times.append(np.concatenate(run_times))
            lengths.append(count - run_start)
            is_timed &= lengths[-1] < 2 or bool(np.ptp(times[-1]))
    for out in outs:
        out.resize((count, out.shape[1]), refcheck=False)
    run_of_row = np.repeat(np.arange(len(runs)), lengths)
    return outs, run_of_row, np.concatenate(numbers), np.concatenate(times) if is_timed else None
