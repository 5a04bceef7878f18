"""What a residue is, judged by its atoms, since every force field has its own residue names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from mdtraj import Topology
    from mdtraj.core.topology import Atom, Residue

BACKBONE = frozenset(("N", "CA", "C"))
LAST_OXYGENS = frozenset(("OXT", "OC2", "OT2"))
_NAMES = "ALA ARG ASN ASP CYS GLN GLU GLY HIS ILE LEU LYS MET PHE PRO SER THR TRP TYR VAL"
STANDARD = frozenset(_NAMES.split())
_CALCIUM = re.compile(r"CA[L2+]*", re.IGNORECASE)


def named(residue: Residue) -> dict[str, int]:
    return {atom.name: atom.index for atom in residue.atoms}


def heavy(atoms: Iterable[Atom]) -> list[Atom]:
    return [atom for atom in atoms if atom.element is None or atom.element.atomic_number != 1]


def alpha_carbon(residue: Residue) -> int | None:
    """An amino acid's Cα, or the bead that stands for it."""
    atoms = named(residue)
    if atoms.keys() >= BACKBONE:
        return atoms["CA"]
    if "BB" in atoms:  # Martini
        return atoms["BB"]
    is_bead = residue.is_protein or (len(atoms) <= 3 and not _CALCIUM.fullmatch(residue.name))
    return atoms.get("CA") if is_bead else None


def is_cap(residue: Residue) -> bool:
    return alpha_carbon(residue) is None and len(heavy(residue.atoms)) <= 3


def protein_residues(topology: Topology) -> list[Residue]:
    """The amino acids, and the caps at their ends."""
    residues = list(topology.residues)
    is_amino = [False, *(alpha_carbon(residue) is not None for residue in residues), False]
    return [
        residue
        for i, residue in enumerate(residues)
        if is_amino[i + 1]
        or (is_amino[i + 2] and named(residue).keys() >= {"C", "O"} and is_cap(residue))
        or (is_amino[i] and "N" in named(residue) and is_cap(residue))
        or (residue.is_protein and not is_cap(residue))
    ]


def _side_chain(residue: Residue) -> frozenset[str]:
    """Its heavy atoms beyond Cα, which tell an amino acid under any name."""
    names = (atom.name for atom in heavy(residue.atoms))
    return frozenset(n[:2] for n in names if n[1:2] in ("B", "G", "D", "E", "Z", "H") and n != "BB")


def standard_names(ours: list[Residue], theirs: list[Residue]) -> tuple[list[str], list[str]]:
    """The names of both, with a force field's own replaced where another residue shows by what."""
    known = {_side_chain(r): r.name for r in (*ours, *theirs) if r.name in STANDARD}
    known.pop(frozenset(), None)
    first, second = (
        [r.name if r.name in STANDARD else known.get(_side_chain(r), r.name) for r in residues]
        for residues in (ours, theirs)
    )
    return first, second


def select_atoms(topology: Topology, protein: list[Residue], selection: str) -> np.ndarray:
    """An MDTraj selection, whose "protein" and "backbone" hold all of these residues."""
    if unknown := [residue.index for residue in protein if not residue.is_protein]:
        topology = topology.copy()
        amino_acid = type("AminoAcid", (type(protein[0]),), {"is_protein": True})
        for index in unknown:
            topology.residue(index).__class__ = amino_acid
    try:
        return topology.select(selection)
    except (ValueError, TypeError, SyntaxError) as error:
        raise ValueError(f"{selection!r} is not an MDTraj atom selection") from error


def ends_chain(before: Residue, residue: Residue) -> bool:
    """A .gro file names no chains, so a last oxygen and fresh numbering count too."""
    return (
        residue.chain is not before.chain
        or residue.resSeq < before.resSeq
        or not LAST_OXYGENS.isdisjoint(named(before))
    )
