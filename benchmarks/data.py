"""The benchmarks' data. Real sets come from the folder that ``GPUID_DATA`` names."""

import os
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from gpuid.datasets import CASES

REAL = ("asp7", "ala2", "fmri")


def available() -> tuple[str, ...]:
    """The real data sets that can be loaded here."""
    return REAL if os.environ.get("GPUID_DATA") else ()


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
    if name not in REAL:
        case, size = name.split()
        X = CASES["five_gaussians" if case == "turned" else case](
            int(size.replace(",", "")) / 5000
        )[0]
        if case == "turned":
            basis = np.linalg.qr(np.random.default_rng(0).normal(size=(32, X.shape[1])))[0]
            X = (X @ basis.T).astype(np.float32)
        return X, {}
    folder = Path(os.environ["GPUID_DATA"]) / name
    if name == "fmri":
        import nibabel

        mask = np.asarray(nibabel.load(folder / "mask.nii.gz").dataobj) > 0
        return np.asarray(nibabel.load(folder / "bold.nii.gz").dataobj)[mask].astype("f4"), {}
    import mdtraj

    files = [str(path) for path in sorted(folder.iterdir()) if path.suffix != ".pdb"]
    frames = mdtraj.load(files, top=str(folder / f"{name}.pdb"))
    if name == "ala2":
        pairs = list(combinations(frames.topology.select("not element H"), 2))
        return mdtraj.compute_distances(frames, pairs), {}
    angles = np.hstack([mdtraj.compute_phi(frames)[1], mdtraj.compute_psi(frames)[1]])
    return angles, {"metric": "periodic", "period": 2 * np.pi}
