"""Runs with topologies of their own, such as a wild type and a mutant: the atoms that all share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpuid._messages import note
from gpuid.io.features import listing
from gpuid.io.trajectories.alignment import align
from gpuid.io.trajectories.formats import first_frame
from gpuid.io.trajectories.frames import Frames, Run
from gpuid.io.trajectories.molecules import Solute
from gpuid.io.trajectories.residues import (
    BACKBONE,
    alpha_carbon,
    ends_chain,
    heavy,
    protein_residues,
    standard_names,
)

if TYPE_CHECKING:
    from mdtraj import Topology
    from mdtraj.core.topology import Atom, Residue

_OF_ANY_RESIDUE = BACKBONE | {"O", "BB"}
_FEWEST_RESIDUES = 3


class RenumberedRun:
    """A run as one of another topology, each of whose atoms is at its place in the run's own."""

    def __init__(self, run: Run, topology: Topology, places: np.ndarray) -> None:
        self.name, self.topology, self.n_frames = run.name, topology, run.n_frames
        self._run, self._places = run, places

    def chunks(self, stride: int, size: int) -> Iterator[Frames]:
        size = max(1, size * len(self._places) // self._run.topology.n_atoms)  # it reads them all
        yield from map(self._renumbered, self._run.chunks(stride, size))
        self.n_frames = self._run.n_frames

    def take(self, numbers: np.ndarray) -> Iterator[Frames]:
        return map(self._renumbered, self._run.take(numbers))

    def _renumbered(self, frames: Frames) -> Frames:
        return replace(frames, xyz=frames.xyz.take(self._places, axis=1))


def system_names(runs: Sequence[Run], tops: Iterable[object]) -> list[str]:
    """For each run, the topology file or else the name of the first run with its sequence."""
    topologies = {id(run.topology): run.topology for run in runs}
    if len(topologies) == 1:
        return [runs[0].name] * len(runs)
    names = (
        str(top) if isinstance(top, Path) else run.name for run, top in zip(runs, tops, strict=True)
    )
    sequences = {
        key: tuple(residue.name for residue in protein_residues(topology))
        for key, topology in topologies.items()
    }
    first: dict[tuple[str, ...], str] = {}
    pairs = zip(runs, names, strict=True)
    return [first.setdefault(sequences[id(run.topology)], name) for run, name in pairs]


def on_shared_atoms(runs: Sequence[Run], solute: Solute) -> tuple[list[Run], Solute]:
    """The runs in one numbering, and as much of the first one's ``solute`` as they all have."""
    others = {id(run.topology): run for run in runs if run.topology is not solute.topology}
    if not others:
        return list(runs), solute
    places = {id(solute.topology): np.arange(solute.topology.n_atoms)}
    junctions: set[int] = set()
    for key, run in others.items():
        places[key], own = _match(solute, run, runs[0].name)
        junctions |= own
    shared = solute.atoms[np.min([own[solute.atoms] for own in places.values()], axis=0) >= 0]
    residues = solute.residue_of[shared]
    junctions |= set(residues[np.diff(residues, prepend=0) > 1].tolist())
    is_loose = np.isin(residues, list(junctions))
    if len(shared) == len(solute.atoms):
        topology, loose = solute.topology, shared[is_loose]
    else:
        _tell_what_is_left(solute, shared)
        topology, loose = solute.topology.subset(shared), np.flatnonzero(is_loose)
        places = {key: own[shared] for key, own in places.items()}
    common = [
        run if run.topology is topology else RenumberedRun(run, topology, places[id(run.topology)])
        for run in runs
    ]
    if topology is not solute.topology:
        chosen = np.flatnonzero(np.isin(shared, solute.selected)) if solute.is_chosen else None
        solute = Solute(common[0], first_frame(common[0]), None, chosen)
    solute.loosen(loose)
    return common, solute


def _match(solute: Solute, run: Run, first_name: str) -> tuple[np.ndarray, set[int]]:
    """Each atom's place in the run, or -1, and the residues that follow another one there."""
    ours, theirs = protein_residues(solute.topology), protein_residues(run.topology)
    kinds = standard_names(ours, theirs)
    numbered = (
        [(kind, residue.resSeq) for kind, residue in zip(own, residues, strict=True)]
        for own, residues in zip(kinds, (ours, theirs), strict=True)
    )
    pairs = [
        (a, b)
        for a, b in align(*numbered)
        if (alpha_carbon(ours[a]) is None) == (alpha_carbon(theirs[b]) is None)  # caps or not
    ]
    places = np.full(solute.topology.n_atoms, -1)
    for a, b in pairs:
        is_same = kinds[0][a] == kinds[1][b]
        # Two side chains have atoms of one name, but those are not the same atoms.
        _place(
            places,
            [x for x in ours[a].atoms if is_same or x.name in _OF_ANY_RESIDUE],
            theirs[b].atoms,
        )

    selected = set(solute.residue_of[solute.selected].tolist())
    place_of = {residue.index: place for place, residue in enumerate(solute.residues)}
    wanted = {a for a, residue in enumerate(ours) if place_of[residue.index] in selected}
    n_same = sum(a in wanted and kinds[0][a] == kinds[1][b] for a, b in pairs)
    if wanted and 2 * n_same <= min(len(wanted), len(theirs)):
        raise ValueError(
            f"{run.name} and {first_name} share too few residues: {n_same:,} of {len(wanted):,} "
            "are the same. Check each one's topology (--top), or select a part that both have"
        )

    protein = {residue.index for residue in ours}
    if rest := [atom for r in solute.residues if r.index not in protein for atom in r.atoms]:
        # Those that are not selected count too, or a second ligand would be read from the first.
        own = [atom for atom in solute.topology.atoms if atom.residue.index not in protein]
        protein = {residue.index for residue in theirs}
        candidates = (atom for atom in run.topology.atoms if atom.residue.index not in protein)
        _place(places, own, candidates, by_residue=True)
        for atom in (atom for atom in rest if places[atom.index] < 0):
            raise ValueError(
                f"the topology of {run.name} lacks {atom} of {first_name}: only the residues of "
                "a protein may differ, so select what both have (--select)"
            )
    junctions = {
        place_of[ours[a].index]
        for (_, before), (a, b) in pairwise(pairs)
        if b > before + 1 or (_starts_chain(theirs, b) and not _starts_chain(ours, a))
    }
    return places, junctions


def _starts_chain(residues: list[Residue], place: int) -> bool:
    return ends_chain(residues[place - 1], residues[place])


def _place(
    places: np.ndarray, ours: Iterable[Atom], theirs: Iterable[Atom], by_residue: bool = False
) -> None:
    """Match atoms by their names, and those of one name by their order."""

    def keyed(atoms: Iterable[Atom]) -> Iterator[tuple[tuple[str, str, int], int]]:
        seen: Counter[tuple[str, str]] = Counter()
        for atom in atoms:
            seen[names := (atom.residue.name * by_residue, atom.name)] += 1
            yield (*names, seen[names]), atom.index

    found = dict(keyed(theirs))
    for key, index in keyed(ours):
        places[index] = found.get(key, -1)


def _tell_what_is_left(solute: Solute, shared: np.ndarray) -> None:
    before, after = (
        np.unique(solute.residue_of[atoms])
        for atoms in (solute.selected, np.intersect1d(solute.selected, shared))
    )
    if len(after) < min(len(before), _FEWEST_RESIDUES):
        raise ValueError(
            f"the trajectories share too few residues: {len(after)} of the {len(before):,} that "
            "are selected. Check each one's topology (--top), or select more (--select)"
        )
    lost = heavy(map(solute.topology.atom, np.setdiff1d(solute.atoms, shared)))
    changed = np.unique(solute.residue_of[[atom.index for atom in lost]])
    is_kept = np.isin(changed, solute.residue_of[shared])
    names = np.array(solute.residue_names, dtype=object)
    text = "Only the atoms that all topologies share are read."
    for words, residues in (("Left out", changed[~is_kept]), ("Read in part", changed[is_kept])):
        text += f" {words}: {listing(names[residues].tolist(), 6)}." * bool(len(residues))
    note(text)
