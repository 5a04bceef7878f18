"""The benchmarks' data. Real sets come from the folder that ``GPUID_DATA`` names."""

import os
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from gpuid.datasets import CASES
from gpuid.io import read_trajectories

REAL = ("chignolin", "asp7", "ala2", "fmri")
_TOPOLOGIES = {"chignolin": "topology.pdb", "asp7": "asp7_reordered.pdb", "ala2": "ala2.pdb"}
_FOLDED_RMSD_NM = 0.2


def available() -> tuple[str, ...]:
    """The real data sets that can be loaded here."""
    return REAL if os.environ.get("GPUID_DATA") else ()


def simulation(name: str) -> tuple[list[Path], Path]:
    """The trajectories of a real molecule, and its topology."""
    folder = Path(os.environ["GPUID_DATA"]) / name
    files = [path for path in sorted(folder.iterdir()) if path.suffix in (".dcd", ".xtc")]
    return files, folder / _TOPOLOGIES[name]


def chignolin_is_folded() -> np.ndarray:
    """For each frame, whether its alpha carbons lie near the native structure's."""
    colvar = Path(os.environ["GPUID_DATA"]) / "chignolin" / "COLVAR"
    return np.loadtxt(colvar, usecols=1) < _FOLDED_RMSD_NM


def whole_call_cases(quick: bool, device: str) -> list[tuple[str, int]]:
    """Data sets, each with its K."""
    small = [("five_gaussians 500", 5), ("five_gaussians 5,000", 5)]
    real = [(name, 4) for name in available()]
    large = [("five_curved 100,000", 5), ("five_gaussians 1,000,000", 5), ("turned 1,000,000", 5)]
    return small + real + (large if device == "cuda" or not quick else [])


def load(name: str) -> tuple[np.ndarray, dict[str, Any]]:
    """A data set's features, and the keywords that give its metric.

    "five_gaussians 5,000" is a standard case at that size, and "turned 5,000" is the same case
    rotated into 32 columns of float32.
    """
    if name == "digits":
        from sklearn.datasets import load_digits

        return load_digits().data, {}
    if name == "opes":
        folder = Path(os.environ["GPUID_DATA"]) / name
        return np.asarray(read_trajectories(folder / "multi.xtc", top=folder / "input.tpr").X), {}
    if name not in REAL:
        case, size = name.split()
        X = CASES["five_gaussians" if case == "turned" else case](
            int(size.replace(",", "")) / 5000
        )[0]
        if case == "turned":
            basis = np.linalg.qr(np.random.default_rng(0).normal(size=(32, X.shape[1])))[0]
            X = (X @ basis.T).astype(np.float32)
        return X, {}
    if name == "fmri":
        import nibabel

        folder = Path(os.environ["GPUID_DATA"]) / name
        mask = np.asarray(nibabel.load(folder / "mask.nii.gz").dataobj) > 0
        return np.asarray(nibabel.load(folder / "bold.nii.gz").dataobj)[mask].astype("f4"), {}
    import mdtraj

    files, top = simulation(name)
    frames = mdtraj.load(files, top=top)
    if name == "asp7":
        angles = np.hstack([mdtraj.compute_phi(frames)[1], mdtraj.compute_psi(frames)[1]])
        return angles, {"metric": "periodic", "period": 2 * np.pi}
    atoms = frames.topology.select("name CA" if name == "chignolin" else "not element H")
    # Both are whole, and chignolin can be longer than half of its box.
    return mdtraj.compute_distances(frames, list(combinations(atoms, 2)), periodic=False), {}
