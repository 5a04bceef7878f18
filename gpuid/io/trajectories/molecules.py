"""The molecules under study, and their positions with the cuts of the periodic box mended."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpuid._extras import require
from gpuid.io.trajectories import bonds
from gpuid.io.trajectories.frames import Frames, Run
from gpuid.io.trajectories.residues import alpha_carbon, heavy, protein_residues, select_atoms

if TYPE_CHECKING:
    import mdtraj

Positions = Callable[[Frames, str], np.ndarray]  # of some frames, given their run's name


class Solute:
    """The protein, and any other residue that is selected.

    Attributes
    ----------
    residues, atoms : all of its residues, and their atoms by index in the topology
    selected : the atoms that the features are made of
    spacing : the usual distance between atoms that follow each other, in nm
    sites : one selected atom for each residue but the caps: its Cα, or else the middle heavy atom
    """

    def __init__(
        self, run: Run, frame: Frames, select: str | None = None, within: np.ndarray | None = None
    ) -> None:
        topology = self.topology = run.topology
        protein = protein_residues(topology)
        self.is_chosen = select is not None or within is not None
        if select is not None:
            selected = select_atoms(topology, protein, select)
            self.selected = selected if within is None else np.intersect1d(selected, within)
        elif within is not None:
            self.selected = within
        else:
            chosen = protein or _other_molecules(topology)
            self.selected = np.array([a.index for r in chosen for a in r.atoms], dtype=int)
        if not len(self.selected):
            raise ValueError(f"the selection (--select) {select or 'protein'!r} matches no atom")
        indices = {topology.atom(i).residue.index for i in self.selected}
        self.residues = [topology.residue(i) for i in sorted(indices | {r.index for r in protein})]
        self._in_order = np.array([a.index for residue in self.residues for a in residue.atoms])
        self.atoms = np.sort(self._in_order)
        self._caps = {r.index for r in protein if alpha_carbon(r) is None}
        self.sites = self._sites(self.selected, with_caps=False)
        self._anchors = self._sites(self.atoms, with_caps=True)
        steps = np.diff(frame.xyz[0, self._in_order], axis=0)
        self.spacing = float(np.median(np.linalg.norm(steps, axis=1))) if len(steps) else 0.0
        where = f"frame {frame.numbers[0]:,} of {run.name}"
        self.links = bonds.link_atoms(topology, self.residues, self._ruler(frame), where)

    def _sites(self, atoms: np.ndarray, *, with_caps: bool) -> np.ndarray:
        allowed, sites = set(atoms.tolist()), []
        for residue in self.residues:
            own = [atom for atom in residue.atoms if atom.index in allowed]
            if own and (with_caps or residue.index not in self._caps):
                own, alpha = heavy(own) or own, alpha_carbon(residue)
                sites.append(alpha if alpha in allowed else own[len(own) // 2].index)
        return np.array(sites, int)

    def _ruler(self, frames: Frames) -> bonds.Ruler:
        return bonds.Ruler(frames.xyz[0], self._boxes(frames[:1])[0])

    def _boxes(self, frames: Frames) -> np.ndarray:
        return bonds.usable_boxes(frames, self.spacing, len(self.atoms))

    def check(self, frames: Frames, name: str) -> None:
        """Refuse frames whose first has a bond of impossible length."""
        where = f"frame {frames.numbers[0]:,} of {name}"
        bonds.check_bonds(self.topology, self.links.bonds, self._ruler(frames), where)

    def loosen(self, atoms: np.ndarray) -> None:
        """Forget the bonds of these atoms' residues to the ones before, which some runs lack."""
        atoms, residue_of = np.intersect1d(atoms, self.atoms), self.residue_of
        self.links.bonded[residue_of[atoms]] = False
        is_between = residue_of[atoms] != residue_of[self.links.parents[atoms]]
        self.links.longest[atoms[is_between]] = np.inf

    @cached_property
    def residue_of(self) -> np.ndarray:
        """For each atom of the topology, its residue's place in ``residues``."""
        places = np.full(self.topology.n_atoms, -1)
        sizes = [residue.n_atoms for residue in self.residues]
        places[self._in_order] = np.repeat(np.arange(len(sizes)), sizes)
        return places

    @cached_property
    def molecule_of(self) -> np.ndarray:
        """For each residue, its molecule's number, from 0."""
        firsts = np.array([residue.atom(0).index for residue in self.residues])
        return np.cumsum(self.links.parents[firsts] == firsts) - 1

    @cached_property
    def residue_names(self) -> list[str]:
        """Such as "TYR1", or "2:TYR1" in the second molecule where several have that residue."""
        names = list(map(str, self.residues))
        counts = Counter(names)
        return [
            f"{molecule + 1}:{name}" if counts[name] > 1 else name
            for name, molecule in zip(names, self.molecule_of, strict=True)
        ]

    def atom_names(self, atoms: np.ndarray) -> list[str]:
        names, topology = self.residue_names, self.topology
        return [f"{names[self.residue_of[i]]}-{topology.atom(i).name}" for i in atoms]

    def positions(self, atoms: np.ndarray, gather: bool = True) -> Positions:
        """A function that gives these atoms' positions in whole molecules, gathered side by side.

        It follows only the links that lead to them and along the chains, and checks those.
        """
        from gpuid.io.trajectories import loops

        parents, anchors = self.links.parents, self._anchors
        is_needed = np.zeros(self.topology.n_atoms, bool)
        reached = np.r_[atoms, anchors]
        while len(reached):
            is_needed[reached] = True
            reached = parents[reached][~is_needed[parents[reached]]]
        path = self._in_order[is_needed[self._in_order]]
        places = np.zeros(self.topology.n_atoms, np.uint32)
        places[path] = np.arange(len(path))
        steps = path.astype(np.uint32), places[parents[path]], self.links.longest[path]
        bounds = np.r_[np.flatnonzero(parents[path] == path), len(path)]
        weights, wanted = np.isin(path, anchors).astype(np.float64), places[atoms]

        def positions(frames: Frames, name: str) -> np.ndarray:
            whole, boxes = np.empty((len(frames), len(path), 3), np.float32), self._boxes(frames)
            frame, i = loops.follow_links(np.ascontiguousarray(frames.xyz), boxes, *steps, whole)
            if frame >= 0:
                pair = np.array([parents[path[i]], path[i]])
                length = float(self._ruler(frames[frame:])(*pair))
                where = f"frame {frames.numbers[frame]:,} of {name}"
                raise bonds.impossible_bond(self.topology, pair, length, where)
            if gather and len(bounds) > 2:
                loops.gather_molecules(whole, boxes, bounds, weights)
            return whole if np.array_equal(atoms, path) else whole.take(wanted, axis=1)

        return positions

    def as_trajectory(self, xyz: np.ndarray) -> mdtraj.Trajectory:
        """Positions of all of its ``atoms``, with their topology."""
        return require("mdtraj", "md").Trajectory(xyz, self._own_topology)

    @cached_property
    def _own_topology(self) -> mdtraj.Topology:
        return self.topology.subset(self.atoms)


def _other_molecules(topology: mdtraj.Topology) -> list[mdtraj.core.topology.Residue]:
    """Residues larger than solvent and ions. A model of single beads has none, and is all kept."""
    large = [r for r in topology.residues if len(heavy(r.atoms)) > 3]
    return large or [r for r in topology.residues if not r.is_water]
