"""The molecule of a fit in plain values, so that a mutant can later be read in its terms."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpuid._extras import require
from gpuid.io.trajectories.formats import first_frame, open_runs
from gpuid.io.trajectories.frames import Frames, Run
from gpuid.io.trajectories.molecules import Solute
from gpuid.io.trajectories.residues import protein_residues
from gpuid.io.trajectories.systems import on_shared_atoms


@dataclass(frozen=True)
class Template:
    """A solute in one frame."""

    residues: list[list[Any]]  # each one's chain, name, number, and atoms' names and elements
    xyz: np.ndarray  # (1, atoms, 3), whole
    chosen: np.ndarray | None  # the atoms of a selection

    @classmethod
    def of(cls, solute: Solute, frame: Frames, name: str) -> Self:
        residues = [
            [r.chain.index, r.name, r.resSeq, [*map(_name_and_element, r.atoms)]]
            for r in solute.residues
        ]
        atoms = np.array([atom.index for residue in solute.residues for atom in residue.atoms])
        chosen = np.flatnonzero(np.isin(atoms, solute.selected)) if solute.is_chosen else None
        return cls(residues, solute.positions(atoms)(frame, name), chosen)

    def applied_to(self, runs: Sequence[Run]) -> tuple[list[Run], Solute] | None:
        """The runs on this molecule's atoms, or None if they must go by their own names."""
        own = self._run()
        ours, theirs = ([*map(str, protein_residues(run.topology))] for run in (own, runs[0]))
        others, all_others = (_other_molecules(run) for run in (own, runs[0]))
        # Of several ions or ligands, only the selection itself tells which were meant.
        if ours == theirs or any(all_others[name] > n for name, n in others.items()):
            return None
        solute = Solute(own, first_frame(own), None, self.chosen)
        (_, *common), solute = on_shared_atoms([own, *runs], solute)
        solute.check(first_frame(common[0]), common[0].name)
        return common, solute

    def _run(self) -> Run:
        md = require("mdtraj", "md")
        topology = md.Topology()
        chains = {key: topology.add_chain() for key in dict.fromkeys(r[0] for r in self.residues)}
        for chain, name, number, atoms in self.residues:
            residue = topology.add_residue(name, chains[chain], number)
            for atom, element in atoms:
                topology.add_atom(atom, md.element.Element.getByAtomicNumber(element), residue)
        [[run]] = open_runs([md.Trajectory(self.xyz, topology)], [None])
        run.name = "the fitted molecule"
        return run


def _name_and_element(atom: Any) -> tuple[str, int]:
    return atom.name, getattr(atom.element, "atomic_number", 0)


def _other_molecules(run: Run) -> Counter[str]:
    protein = {residue.index for residue in protein_residues(run.topology)}
    return Counter(r.name for r in run.topology.residues if r.index not in protein)
