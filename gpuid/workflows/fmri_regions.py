"""What each region of a brain is: its signal, its place, and how far it follows the task."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuid._extras import require
from gpuid._validation import row_pieces
from gpuid.io import VoxelFeatures
from gpuid.io.images.atlases import Parcels
from gpuid.io.images.events import Design
from gpuid.io.images.smoothness import unit_rows
from gpuid.io.images.spaces import Grid

EDGE_VOXELS = 2
N_COURSES = 3
ACTIVE_Z = 5  # about Bonferroni's threshold for a whole brain


class Courses(NamedTuple):
    signals: np.ndarray  # (K, N_COURSES, volumes), each of variance 1
    shares: np.ndarray  # (K, N_COURSES) of the region's variance


def means_by(codes: np.ndarray, values: np.ndarray, n: int) -> np.ndarray:
    """The mean for each code from 0 to n - 1, and NaN for those that never occur."""
    counts = np.bincount(codes, minlength=n)
    return np.bincount(codes, values, n) / np.where(counts, counts, np.nan)


def quality(voxels: VoxelFeatures, labels: np.ndarray, K: int) -> dict[str, np.ndarray]:
    """Each region's median temporal SNR, and in a volume its share at the mask's edge."""
    held = [voxels.tsnr[labels == k] for k in range(K)]
    columns = {"tsnr": np.array([np.median(own) if len(own) else np.nan for own in held])}
    if isinstance(voxels.space, Grid):
        from scipy.ndimage import binary_erosion, binary_fill_holes

        # Where the field of view cuts the brain, there is no edge.
        core = binary_erosion(binary_fill_holes(voxels.mask), None, EDGE_VOXELS, border_value=1)
        columns["edge_share"] = means_by(labels, ~core[voxels.mask], K)
    return columns


def leading_courses(X: np.ndarray, labels: np.ndarray, K: int) -> Courses:
    """The principal components in time of each region's standardised series."""
    from scipy.linalg import eigh

    n_volumes = X.shape[1]
    courses = Courses(np.full((K, N_COURSES, n_volumes), np.nan), np.full((K, N_COURSES), np.nan))
    for k in np.unique(labels):
        rows = np.flatnonzero(labels == k)
        products, total = np.zeros((n_volumes, n_volumes)), np.zeros(n_volumes)
        for piece in row_pieces(len(rows), n_volumes, elements=2**22):
            series = unit_rows(X[rows[piece]])
            products += series.T @ series
            total += series.sum(axis=0)
        strengths, signals = eigh(products, subset_by_index=(n_volumes - N_COURSES, n_volumes - 1))
        signals *= np.where(total @ signals < 0, -1, 1)  # the way that most voxels go
        courses.signals[k] = signals.T[::-1] * np.sqrt(n_volumes)
        courses.shares[k] = strengths[::-1] / len(rows)
    return courses


def activation(
    X: np.ndarray, designs: Sequence[Design], labels: np.ndarray, K: int
) -> dict[str, np.ndarray]:
    """Each region's share of active voxels, and the share of variance that the task explains."""
    pieces = row_pieces(len(X), max(len(own.matrix) for own in designs), elements=2**22)
    z, r2 = np.hstack([_fit_glm(X[piece], designs) for piece in pieces])
    return {"task_share": means_by(labels, z > ACTIVE_Z, K), "task_r2": means_by(labels, r2, K)}


def _fit_glm(series: np.ndarray, designs: Sequence[Design]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's z and partial R², from the F test of all trial types, with AR(1) noise.

    Runs add up as fixed effects, as in Nilearn, but type by type, since a run may lack some.
    """
    glm = require("nilearn.glm", "fmri")
    kinds = sorted({kind for design in designs for kind in design.trial_types})
    effects, variances = np.zeros((2, len(kinds), len(series)))
    explained, dof, start = np.zeros(len(series)), 0, 0
    for own_kinds, matrix in designs:
        run = series[:, start : (start := start + len(matrix))]
        if own_kinds:
            contrast = np.eye(len(own_kinds), matrix.shape[1])
            test = glm.compute_contrast(*glm.first_level.run_glm(run.T, matrix), contrast, "F")
            places = np.searchsorted(kinds, own_kinds)
            effects[places] += test.effect
            variances[places] += test.variance
            explained += test.dim * test.stat()
            dof += test.dof
    joint = glm.Contrast(effects / np.sqrt(variances), np.ones(len(series)), dof=dof, stat_type="F")
    return joint.z_score(), explained / (explained + dof)


def parcel_columns(
    parcels: Parcels, labels: np.ndarray, K: int, local_dimension: np.ndarray
) -> dict[str, np.ndarray]:
    """For each parcel: its size, its mean local dimension, and each region's share of it."""
    inside, n = parcels.of_row >= 0, len(parcels.names)
    codes = parcels.of_row[inside]
    return {
        "parcel": parcels.names,
        "label": parcels.labels,
        "size": np.bincount(codes, minlength=n),
        "local_dimension": means_by(codes, local_dimension[inside], n).round(4),
        **{f"in_region_{k}": means_by(codes, labels[inside] == k, n).round(4) for k in range(K)},
    }
