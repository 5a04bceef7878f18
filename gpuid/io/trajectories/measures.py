"""The features that can be measured in each frame."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from gpuid._extras import require
from gpuid._messages import note
from gpuid.io.trajectories.molecules import Solute
from gpuid.io.trajectories.residues import alpha_carbon, heavy

FeatureKind = Literal[
    "auto",
    "ca-distances",
    "inverse-distances",
    "contacts",
    "distances",
    "backbone",
    "psi",
    "sidechain",
    "dihedrals",
    "ca-dihedrals",
]
FEATURES: tuple[str, ...] = get_args(FeatureKind)
_CHI = ("chi1", "chi2", "chi3", "chi4", "chi5")
_ANGLES = {
    "backbone": ("phi", "psi"),
    "psi": ("psi",),
    "sidechain": _CHI,
    "dihedrals": ("phi", "psi", *_CHI),
}
ATOM_CONTACT_NM, RESIDUE_CONTACT_NM = 0.45, 0.8
_FEWEST_SITES = 6  # a shorter chain's shape lies in its heavy atoms
_MOST_PAIRS, _PAIRS_PER_SITE = 1000, 2  # whichever allows more
_MOST_HEAVY_ATOMS = 100  # above this, "distances" are between alpha carbons
_MOST_DISTANCE_ATOMS = 2000
_MORE_FOR_CONTACTS = 5  # most pairs never come near, so these need a denser sample


@dataclass(frozen=True)
class Measure:
    """Named quantities, and how they follow from the positions of some atoms."""

    names: tuple[str, ...]
    atoms: np.ndarray
    compute: Callable[[np.ndarray, np.ndarray], object]  # from positions, into its second argument
    residues: np.ndarray  # (quantities, 2): those that each one describes, or -1 for all
    is_periodic: bool = False


def measure_of(kind: str, solute: Solute, cutoff: float | None) -> Measure:
    """The columns depend on the molecule alone, so that runs read apart can be compared."""
    if kind in _ANGLES:
        return _dihedrals(solute, kind)
    if kind == "ca-dihedrals":
        return _ca_dihedrals(solute)
    if kind == "distances":
        return _all_distances(solute)
    atoms, usual_cutoff = (solute.sites, 0.0) if kind == "ca-distances" else shape_atoms(solute)
    if len(atoms) < 3:
        raise ValueError(
            f"these features need three {'residues' if kind == 'ca-distances' else 'atoms'}, but "
            f"the selection has {len(atoms)}: select more, or use others (--features distances)"
        )
    reach = np.float32(cutoff or usual_cutoff)

    def inverse(r: np.ndarray) -> None:
        np.reciprocal(r, out=r)

    def contact(r: np.ndarray) -> None:
        square = np.square(r / reach, out=r)
        np.reciprocal(1 + square * square * square, out=r)

    pattern, change = {
        "inverse-distances": ("1 / ({} to {})", inverse),
        "contacts": ("{} touches {}", contact),
    }.get(kind, ("{} to {}", None))
    # Bonded neighbours keep their distance, so they would add only the noise of a bond.
    gap = 2 if np.array_equal(atoms, solute.sites) else 1
    n_pairs = (len(atoms) - gap) * (len(atoms) - gap + 1) // 2
    limit = max(_MOST_PAIRS, _PAIRS_PER_SITE * len(atoms))
    limit *= _MORE_FOR_CONTACTS if kind == "contacts" else 1
    if n_pairs <= limit:
        pairs = np.column_stack(np.triu_indices(len(atoms), gap))
    else:
        pairs = _spread_pairs(len(atoms), gap, limit)
        note(f"The features are an even sample of {len(pairs):,} of the {n_pairs:,} pairs.")
    return _of_pairs(solute, atoms, pairs, pattern, change)


def shape_atoms(solute: Solute) -> tuple[np.ndarray, float]:
    """The atoms that stand for the selection's shape, and the distance at which two touch."""
    atoms = [atom.index for atom in heavy(map(solute.topology.atom, solute.selected))]
    if len(solute.sites) >= _FEWEST_SITES or len(atoms) <= len(solute.sites):
        return solute.sites, RESIDUE_CONTACT_NM
    return np.array(atoms), ATOM_CONTACT_NM


def distances(xyz: np.ndarray, pairs: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    from gpuid.io.trajectories import loops

    out = np.empty((len(xyz), len(pairs)), np.float32) if out is None else out
    loops.pair_distances(np.ascontiguousarray(xyz), np.ascontiguousarray(pairs, np.uint32), out)
    return out


def _spread_pairs(n: int, gap: int, count: int) -> np.ndarray:
    """On a ring of the atoms, each takes as many partners, near and far alike."""
    each = count // n
    phases = np.arange(n)[:, None] * (np.sqrt(5) - 1) / 2 % 1  # which spreads them most evenly
    steps = gap + ((phases + np.arange(each)) / each * (n // 2 - gap + 1)).astype(int)
    first = np.repeat(np.arange(n), each)
    return np.unique(np.sort(np.c_[first, (first + steps.ravel()) % n]), axis=0)


def _all_distances(solute: Solute) -> Measure:
    atoms = solute.selected
    if not solute.is_chosen:
        atoms = np.array([atom.index for atom in heavy(map(solute.topology.atom, atoms))])
        atoms = solute.sites if len(atoms) > _MOST_HEAVY_ATOMS and len(solute.sites) > 2 else atoms
    if not 2 <= len(atoms) <= _MOST_DISTANCE_ATOMS:
        raise ValueError(
            f"distances need from 2 to {_MOST_DISTANCE_ATOMS:,} atoms, "
            f"but {len(atoms):,} are selected (--select)"
        )
    return _of_pairs(solute, atoms, np.column_stack(np.triu_indices(len(atoms), 1)), "{} to {}")


def _of_pairs(
    solute: Solute,
    atoms: np.ndarray,
    pairs: np.ndarray,
    pattern: str,
    change: Callable[[np.ndarray], None] | None = None,
) -> Measure:
    def compute(xyz: np.ndarray, out: np.ndarray) -> None:
        distances(xyz, pairs, out)
        if change:
            change(out)

    labels = solute.atom_names(atoms)
    names = tuple(pattern.format(labels[i], labels[j]) for i, j in pairs.tolist())
    return Measure(names, atoms, compute, solute.residue_of[atoms[pairs]])


def _dihedrals(solute: Solute, kind: str) -> Measure:
    """The angles whose four atoms are all selected."""
    geometry = require("mdtraj", "md").geometry
    selected, names, quartets = set(solute.selected), [], []
    for angle in _ANGLES[kind]:
        for quartet in getattr(geometry, f"indices_{angle}")(solute.topology):
            first, own, _, last = solute.residue_of[quartet]
            # MDTraj also joins residues across a gap in a chain, or between a .gro file's chains.
            if selected.issuperset(quartet) and (first == last or solute.links.bonded[last]):
                names.append(f"{angle} {solute.residue_names[own]}")
                quartets.append(quartet)
    if not names:
        raise ValueError(
            f"the selected atoms make up none of the angles {', '.join(_ANGLES[kind])}: "
            "select whole residues of a protein, or use other features (--features auto)"
        )
    return _of_quartets(names, np.array(quartets), solute.residue_of[np.array(quartets)[:, [1, 1]]])


def _ca_dihedrals(solute: Solute) -> Measure:
    """The dihedral of every four alpha carbons in a row."""
    selected, bonded = set(solute.selected), solute.links.bonded
    alphas = [alpha_carbon(residue) for residue in solute.residues]
    starts = [
        i
        for i in range(len(alphas) - 3)
        if selected.issuperset(alphas[i : i + 4]) and bonded[i + 1 : i + 4].all()
    ]
    if not starts:
        raise ValueError("the selection has no four alpha carbons in a row (--features auto)")
    labels = solute.residue_names
    names = [f"dihedral {labels[i]} to {labels[i + 3]}" for i in starts]
    quartets = np.array([alphas[i : i + 4] for i in starts])
    return _of_quartets(names, quartets, np.add.outer(starts, [1, 2]))


def _of_quartets(names: list[str], quartets: np.ndarray, residues: np.ndarray) -> Measure:
    from gpuid.io.trajectories import loops

    atoms, inverse = np.unique(quartets, return_inverse=True)
    places = inverse.reshape(-1, 4).astype(np.uint32)

    def compute(xyz: np.ndarray, out: np.ndarray) -> None:
        cos = np.empty_like(out)
        loops.dihedral_sides(xyz, places, out, cos)
        np.arctan2(out, cos, out=out)

    return Measure(tuple(names), atoms, compute, residues, is_periodic=True)
