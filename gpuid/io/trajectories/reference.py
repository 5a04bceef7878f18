"""How near each frame is to a reference structure: its RMSD, and its share of native contacts."""

from __future__ import annotations

from difflib import SequenceMatcher
from typing import TYPE_CHECKING

import numpy as np

from gpuid._extras import require
from gpuid._messages import note
from gpuid.io.trajectories import universes
from gpuid.io.trajectories.formats import Source, first_frame, open_structure
from gpuid.io.trajectories.frames import Run
from gpuid.io.trajectories.measures import ATOM_CONTACT_NM, RESIDUE_CONTACT_NM, Measure, distances
from gpuid.io.trajectories.molecules import Solute
from gpuid.io.trajectories.residues import STANDARD, alpha_carbon, heavy, named, standard_names

if TYPE_CHECKING:
    from mdtraj.core.topology import Residue, Topology

# A contact is half formed at its native length times a slack, and fades over 1 / _SHARPNESS.
_ATOM_SLACK, _BEAD_SLACK, _SHARPNESS_PER_NM = 1.8, 1.2, 50.0
_NEAR_IN_SEQUENCE = 3
_FEWEST_CONTACTS = 3
_BACKBONE_ATOMS = 4
_BEAD_SPACING_NM = 0.24  # atoms follow each other more closely


def likeness(
    solute: Solute, reference: Source, cutoff: float | None, topology: Topology
) -> tuple[Measure, int]:
    """The measure, and the number of native contacts. ``topology`` is for a file that has none."""
    from scipy.spatial import KDTree

    md = require("mdtraj", "md")
    run = open_structure(reference, topology)
    ours, theirs = _matching_atoms(solute, run, universes.chosen_atoms(reference))
    native = _whole_structure(solute, run)[:, theirs]
    residues = solute.residue_of[ours]
    has_side_chains = np.median(np.bincount(residues)[residues]) > _BACKBONE_ATOMS
    is_atomistic = has_side_chains and solute.spacing < _BEAD_SPACING_NM
    alphas = [alpha_carbon(residue) for residue in solute.residues]
    touching = np.flatnonzero(np.isin(ours, [i for i in alphas if i is not None]))
    if is_atomistic or not len(touching):
        touching = np.arange(len(ours))
    cutoff = cutoff or (ATOM_CONTACT_NM if is_atomistic else RESIDUE_CONTACT_NM)
    pairs = touching[KDTree(native[0, touching]).query_pairs(cutoff, output_type="ndarray")]
    first, second = residues[pairs.T]
    molecules = solute.molecule_of
    pairs = pairs[
        (abs(first - second) > _NEAR_IN_SEQUENCE) | (molecules[first] != molecules[second])
    ]
    reach = (_ATOM_SLACK if is_atomistic else _BEAD_SLACK) * distances(native, pairs)
    has_contacts = len(pairs) >= _FEWEST_CONTACTS
    note(
        f"The reference has {len(pairs):,} contacts between "
        f"{'heavy atoms' if is_atomistic else 'beads'} within {cutoff:g} nm"
        + ("." if has_contacts else ": too few for native_contacts (see --contact-cutoff).")
    )
    target = md.Trajectory(native.copy(), None)

    def compute(xyz: np.ndarray, out: np.ndarray) -> None:
        step = max(1, 2**16 // max(1, len(pairs)))  # frames whose contacts fit the cache
        for start in range(0, len(xyz) if has_contacts else 0, step):
            excess = distances(xyz[start : start + step], pairs)
            excess -= reach
            excess *= _SHARPNESS_PER_NM / 2
            out[start : start + step, 0] = 0.5 - 0.5 * np.tanh(excess, out=excess).mean(axis=1)
        out[:, -1] = md.rmsd(md.Trajectory(xyz, None), target)

    names = ("native_contacts", "rmsd_nm") if has_contacts else ("rmsd_nm",)
    return Measure(names, ours, compute, np.full((len(names), 2), -1)), len(pairs)


def _whole_structure(solute: Solute, run: Run) -> np.ndarray:
    """(1, atoms, 3). A frame of a simulation may be cut by its box."""
    frame = first_frame(run)
    is_ours = [atom.name for atom in run.topology.atoms] == [a.name for a in solute.topology.atoms]
    own = solute if is_ours else Solute(run, frame)
    own.check(frame, run.name)
    xyz = frame.xyz.copy()
    # A crystal's chains are where they belong, and may have nearer images in its small cell.
    xyz[:, own.atoms] = own.positions(own.atoms, len(own.atoms) == len(solute.atoms))(
        frame, run.name
    )
    return xyz


def _matching_residues(ours: list[Residue], theirs: list[Residue]) -> list[tuple[Residue, Residue]]:
    first, second = standard_names(ours, theirs)
    if first == second:
        return list(zip(ours, theirs, strict=True))
    matches = []
    for _, i, i_end, j, j_end in SequenceMatcher(None, first, second, False).get_opcodes():
        if i_end - i == j_end - j:  # a name that is not standard may stand for any other
            matches += [
                (ours[a], theirs[b])
                for a, b in zip(range(i, i_end), range(j, j_end), strict=True)
                if first[a] == second[b] or not STANDARD.issuperset((first[a], second[b]))
            ]
    return matches


def _matching_atoms(
    solute: Solute, run: Run, within: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Heavy atoms in both: a crystal structure has its own caps, hydrogens and order."""
    names = {residue.name for residue in solute.residues}
    theirs = [r for r in run.topology.residues if r.name in names or alpha_carbon(r) is not None]
    found = []
    for residue, other in _matching_residues(solute.residues, theirs):
        atoms, alphas = named(other), (alpha_carbon(residue), alpha_carbon(other))
        for atom in heavy(residue.atoms):
            match = alphas[1] if atom.index == alphas[0] else atoms.get(atom.name)
            found += [] if match is None else [(atom.index, match)]
    matches = np.array(found, int).reshape(-1, 2)
    matches = matches if within is None else matches[np.isin(matches[:, 1], within)]
    n_matched, n_residues = len(set(solute.residue_of[matches[:, 0]])), len(solute.residues)
    if len(matches) < 3 or 2 * n_matched <= n_residues:
        raise ValueError(
            f"the reference is another molecule: it matches {n_matched} of {n_residues} residues"
        )
    if n_matched < n_residues:
        note(f"The reference matches {n_matched:,} of the {n_residues:,} residues.")
    return matches[:, 0], matches[:, 1]
