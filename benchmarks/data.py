"""The real data sets, from the folder that ``GPUID_DATA`` names."""

import os
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

REAL = ("asp7", "ala2", "fmri")


def available() -> tuple[str, ...]:
    """The real data sets that can be loaded here."""
    return REAL if os.environ.get("GPUID_DATA") else ()


def load(name: str) -> tuple[np.ndarray, dict[str, Any]]:
    """A data set's features, and the keywords that give its metric."""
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
