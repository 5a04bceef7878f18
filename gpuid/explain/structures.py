"""What the molecule looks like in each region: a typical frame, its contacts, and how it moves."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gpuid.explain.comparison import Regions, labels_of
from gpuid.io import FrameFeatures
from gpuid.io.trajectories.measures import distances, shape_atoms

if TYPE_CHECKING:
    import mdtraj

_SAMPLED_FRAMES, _ENSEMBLE_FRAMES = 300, 100  # of each region
_MOST_ATOMS = 1000  # a larger protein's maps show every second, third, ... residue
_MEDOID_PAIRS = 2000
_PAIRS_AT_ONCE = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class StructureMaps:
    """n atoms in each of K regions: one for each residue, or a small peptide's heavy atoms.

    The figures come from up to 300 frames, evenly spread over a region's. An empty region has NaN.

    Attributes
    ----------
    atoms, names : (n,)
        Their indices in the topology, and their names.
    contacts, cutoff : (K, n, n) and float
        The share of frames in which two atoms are within ``cutoff`` nm.
    rmsf : (K, n)
        Each atom's root-mean-square distance from its mean position, in nm.
    rows : dict
        By region, the rows that were sampled.
    typical_rows : dict
        By region, the one of these whose shape is nearest to all the others'.

    Examples
    --------
    >>> frames = gpuid.io.read_trajectories("traj.xtc", top="top.pdb")
    >>> gpuid.analyze(frames, K=2).maps.contacts.shape
    (2, 8, 8)
    """

    atoms: np.ndarray
    names: tuple[str, ...]
    cutoff: float
    contacts: np.ndarray
    rmsf: np.ndarray
    rows: dict[int, np.ndarray]
    typical_rows: dict[int, int]

    def __repr__(self) -> str:
        return f"<StructureMaps of {len(self.atoms):,} atoms in {len(self.rows)} regions>"


def structure_maps(
    regions: Regions, frames: FrameFeatures, weights: np.ndarray | None = None
) -> StructureMaps:
    """Read a sample of each region's frames again, by their weights, and describe it."""
    labels, K = labels_of(regions)
    atoms, cutoff = shape_atoms(frames.solute)
    atoms, cutoff = atoms[:: -(-len(atoms) // _MOST_ATOMS)], frames.contact_cutoff or cutoff
    rows = {
        k: _sampled(np.flatnonzero(labels == k), weights)
        for k in np.flatnonzero(np.bincount(labels)).tolist()
    }
    contacts = np.full((K, len(atoms), len(atoms)), np.nan, np.float32)
    rmsf, typical = np.full((K, len(atoms)), np.nan), {}
    pairs = np.column_stack(np.triu_indices(len(atoms)))
    for k, xyz in _positions(frames, rows, atoms).items():
        pieces = np.array_split(pairs, 1 + len(pairs) // _PAIRS_AT_ONCE)
        shares = np.concatenate([(distances(xyz, some) < cutoff).mean(axis=0) for some in pieces])
        contacts[k, *pairs.T] = contacts[k, *pairs.T[::-1]] = shares
        medoid = _medoid(distances(xyz, _spread(pairs, _MEDOID_PAIRS)))
        typical[k] = int(rows[k][medoid])
        xyz = _superposed(xyz, _superposed(xyz, xyz[medoid]).mean(axis=0))
        rmsf[k] = np.sqrt(xyz.var(axis=0).sum(axis=1))
    names = tuple(frames.solute.atom_names(atoms))
    return StructureMaps(atoms, names, cutoff, contacts, rmsf, rows, typical)


def aligned_frames(
    frames: FrameFeatures, maps: StructureMaps, n_frames: int = _ENSEMBLE_FRAMES
) -> dict[int, mdtraj.Trajectory]:
    """Each region's typical frame, and then others superposed on it.

    The typical frames are superposed on that of the region that moves least.
    """
    rows = {
        k: np.r_[row, _spread(np.setdiff1d(maps.rows[k], row), n_frames - 1)]
        for k, row in maps.typical_rows.items()
    }
    solute = frames.solute
    positions, fitted = (
        _positions(frames, rows, solute.atoms),
        solute.atoms.searchsorted(maps.atoms),
    )
    anchor = positions[int(np.nanargmin(maps.rmsf.mean(axis=1)))][0]
    return {
        k: solute.as_trajectory(_superposed(xyz, _superposed(xyz[:1], anchor, fitted)[0], fitted))
        for k, xyz in positions.items()
    }


def residue_table(
    frames: FrameFeatures, maps: StructureMaps, effects: np.ndarray
) -> dict[str, np.ndarray]:
    """The residues by falling effect, which is the mean of the features that describe them."""
    solute = frames.solute
    n_residues, mapped = len(solute.residues), solute.residue_of[maps.atoms]

    def by_residue(residues: np.ndarray, values: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            sums = np.bincount(residues, values, n_residues)
            return (sums / np.bincount(residues, minlength=n_residues)).round(4)

    table = {
        "residue": np.array(solute.residue_names, dtype=object),
        "effect": by_residue(frames.residues.ravel(), np.repeat(effects, 2)),
    }
    table |= {f"rmsf_nm_{k}": by_residue(mapped, maps.rmsf[k]) for k in maps.rows}
    order = np.argsort(-table["effect"], kind="stable")
    order = order[np.isin(order, np.r_[mapped, frames.residues.ravel()])]
    return {name: values[order] for name, values in table.items()}


def contact_table(maps: StructureMaps) -> dict[str, np.ndarray]:
    """The pairs that touch in some frames but not all, by how much their shares differ."""
    first, second = np.triu_indices(len(maps.atoms), 1)
    shares = maps.contacts[list(maps.rows)][:, first, second].astype(float)
    chosen = np.flatnonzero((shares.max(axis=0) > 0) & (shares.min(axis=0) < 1))
    chosen = chosen[np.argsort(-np.ptp(shares[:, chosen], axis=0), kind="stable")]
    names = np.array(maps.names, dtype=object)
    columns = {f"share_{k}": row[chosen].round(3) for k, row in zip(maps.rows, shares, strict=True)}
    return {"first": names[first[chosen]], "second": names[second[chosen]], **columns}


def _sampled(rows: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Systematic resampling, in which a heavy frame comes several times."""
    if weights is None or not (totals := weights[rows].cumsum())[-1]:
        return _spread(rows, _SAMPLED_FRAMES)
    places = (np.arange(_SAMPLED_FRAMES) + 0.5) / _SAMPLED_FRAMES
    return rows[totals.searchsorted(places * totals[-1])]


def _spread(items: np.ndarray, count: int) -> np.ndarray:
    count = min(count, len(items))
    return items[((np.arange(count) + 0.5) * len(items) / max(count, 1)).astype(int)]


def _positions(
    frames: FrameFeatures, rows: dict[int, np.ndarray], atoms: np.ndarray
) -> dict[int, np.ndarray]:
    """By region, from one pass through the files."""
    xyz = frames.positions(np.concatenate(list(rows.values())), atoms)
    ends = np.cumsum([len(some) for some in rows.values()])
    return dict(zip(rows, np.split(xyz, ends[:-1]), strict=True))


def _medoid(shapes: np.ndarray) -> int:
    """Not the densest frame: a few compact strays are closer together than any unfolded frames."""
    shapes = shapes - shapes.mean(axis=0, dtype=np.float64)
    products = shapes @ shapes.T
    squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
    return int(np.sqrt(squares.clip(0)).sum(axis=1).argmin())


def _superposed(
    xyz: np.ndarray, target: np.ndarray, atoms: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Kabsch's fit, which unlike MDTraj's also works for atoms on a line."""
    centred = xyz - xyz[:, atoms].mean(axis=1, keepdims=True)
    centre = target[atoms].mean(axis=0)
    left, _, right = np.linalg.svd(centred[:, atoms].mT @ (target[atoms] - centre))
    left[:, :, -1] *= np.sign(np.linalg.det(left @ right))[:, None]  # a turn, not a mirror image
    return centred @ (left @ right) + centre
