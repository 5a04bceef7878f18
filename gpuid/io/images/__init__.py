"""Features from fMRI runs: one row per voxel or vertex, one column per volume."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gpuid._messages import note
from gpuid._validation import check_integer
from gpuid.backend import CPU, memory
from gpuid.io.features import as_list, keeps_notes
from gpuid.io.images import bids
from gpuid.io.images.cleaning import Cleaning
from gpuid.io.images.confounds import Confounds, Tables, one_for_each_run
from gpuid.io.images.features import VoxelFeatures
from gpuid.io.images.masks import choose_mask
from gpuid.io.images.meshes import read_meshes
from gpuid.io.images.runs import Run, as_runs
from gpuid.io.images.scans import Sources, open_scans
from gpuid.io.images.spacing import Smoothness, Spacing

__all__ = ["VoxelFeatures", "read_bold"]

_FEWEST_FITTED = 30


@keeps_notes
def read_bold(
    images: Sources,
    *,
    mask: Sources | None = None,
    mesh: Sources | None = None,
    confounds: Tables | Literal[False] | None = None,
    confound_columns: Sequence[str] | None = None,
    high_pass: float | None = None,
    tr: float | None = None,
    drop_first: int = 0,
    max_fd: float | None = None,
    keep_outliers: bool = False,
    n_volumes: int | None = None,
    detrend: bool = True,
    standardize: bool = True,
    smoothness: float | Smoothness | None = None,
    exclude_window: int | Literal["auto"] = "auto",
) -> VoxelFeatures:
    """Read and clean fMRI runs: volumes, GIFTI or MGH surfaces, or CIFTI.

    Parameters
    ----------
    images : path, image or list
        A file or image, or a list of them. Runs are joined in time, and hemispheres in space.
    mask : path or image, optional
        By default the one beside a BIDS-named run, or else the voxels brighter than the background.
    mesh : path or list, optional
        The surface of each hemisphere. By default adjacent vertices are found from the data.
    confounds, confound_columns
        A table for each run, by default the one beside a BIDS-named run, and the names or patterns
        of the columns to regress out: by default all, but of fMRIPrep's whole table only motion,
        white matter and CSF. False uses none.
    high_pass, tr : float, optional
        Remove drifts slower than this, in Hz. ``tr``, in seconds, overrides what the files say.
    drop_first, max_fd : int and float
        Leave out each run's first volumes, and those whose framewise displacement is more, in mm.
    keep_outliers : bool
        Keep volumes that are not in the steady state, or are far brighter or darker than the rest.
    n_volumes : int, optional
        Use only this many of the remaining volumes, since d grows with their number.
    detrend, standardize : bool
        Remove each voxel's mean and linear trend, and scale it to unit variance, in each run.
    smoothness : float or mapping, optional
        The FWHM of the noise in voxels or mesh edges, or another run's ``smoothness``. By default
        it is measured. Smooth images are thinned by it, and every voxel still gets a label.
    exclude_window : int or "auto"
        How many voxels or edges on each side to leave out of the search for neighbours. ``"auto"``
        follows the smoothness, and 0 turns off the thinning too.

    Returns
    -------
    VoxelFeatures
        One row for each voxel or vertex, and one column for each volume.

    Examples
    --------
    >>> gpuid.io.read_bold("bold.nii.gz", mask="mask.nii.gz", drop_first=2).X.shape
    (1320, 28)
    """
    columns = [confound_columns] if isinstance(confound_columns, str) else confound_columns
    cleaning = Cleaning(detrend, standardize, columns, high_pass, drop_first, max_fd, keep_outliers)
    if tr is not None and not 0 < tr < 50:
        raise ValueError(f"tr is in seconds, and must lie between 0 and 50, got {tr}")
    runs = as_runs(open_scans(images))
    space, names = runs[0].space, [run.first.name for run in runs]
    mesh = getattr(as_list(images)[0], "mesh", None) if mesh is None else mesh
    meshes = {} if mesh is None else read_meshes(mesh, space)
    tables = _read_confounds(runs, confounds)
    trs = [tr or bids.find_tr(run.first.path) or run.first.tr for run in runs]
    for each in zip(names, tables, trs, strict=True):
        cleaning.check(*each)

    inside, n_constant = choose_mask(runs, mask)
    if not inside.any():
        raise ValueError("no voxel in the mask varies in time")
    n_bytes = 2 * 4 * int(inside.sum()) * sum(run.first.n_volumes for run in runs)
    memory.require(CPU, n_bytes, "reading the voxels", "give a smaller mask, or fewer runs.")
    parts, means = map(list, zip(*(run.read(inside) for run in runs), strict=True))
    usable = list(map(cleaning.usable_volumes, names, parts, tables))
    kept = usable if n_volumes is None else _shortened(usable, n_volumes)
    timelines = tuple(map(cleaning.timeline, names, kept, tables, trs))
    for run, volumes in enumerate(kept):
        parts[run] = parts[run] if volumes.all() else parts[run].compress(volumes, axis=1)
    levels, noises = np.stack(list(map(cleaning.clean, parts, timelines)), axis=1)
    varies = (noises > 0).all(axis=0)
    if not varies.any():
        raise ValueError("no voxel in the mask varies in time")
    X = np.hstack(parts) if len(parts) > 1 else parts[0]
    del parts
    X = X if varies.all() else X[varies]
    inside[inside] = varies
    n_constant += int((~varies).sum())
    tsnr = (levels[:, varies] / noises[:, varies]).mean(axis=0)

    spacing = Spacing.measure(X, space, inside, meshes, smoothness)
    if exclude_window and spacing.n_fitted < min(_FEWEST_FITTED, len(X)):
        raise ValueError(
            f"{names[0]} is too smooth for its size: at a FWHM of "
            f"{max(spacing.smoothness.values()):.1f} steps, only {spacing.n_fitted} of its "
            f"{space.unit} are independent. Use a larger mask, or less smoothing"
        )
    steps = ", detrended" * detrend + f", high-passed at {high_pass} Hz" * bool(high_pass)
    steps += ", standardised" * standardize
    notes = [f"Read {len(X):,} {space.unit} of {X.shape[1]:,} volumes{steps}."]
    notes += [f"{n_constant:,} constant {space.unit} are left out."] if n_constant else []
    return VoxelFeatures(
        X,
        tuple(f"volume {t}" for t in np.flatnonzero(np.concatenate(kept))),
        space.rows(inside),
        spacing.search(exclude_window),
        tuple(notes),
        inside,
        means[0],
        space,
        meshes,
        n_constant,
        tsnr if np.median(tsnr) > 1 else np.full(len(X), np.nan),  # the means had been removed
        timelines,
        spacing,
    )


def _read_confounds(
    runs: Sequence[Run], given: Tables | Literal[False] | None
) -> list[Confounds | None]:
    if given is None:
        found = [bids.find_confounds(run.first.path) for run in runs]
        if any(found) and not all(found):
            lacking = runs[found.index(None)].first.name
            raise ValueError(f"{lacking} has no table of confounds beside it, as other runs have")
        given = [path for path in found if path]
        for path in given:
            note(f"The confounds {path.name} were found beside the run.")
        given = given or False
    if given is False:
        return [None] * len(runs)
    tables = zip(one_for_each_run(given, len(runs), "confounds"), runs, strict=True)
    return [Confounds.read(table, run.first.n_volumes) for table, run in tables]


def _shortened(usable: list[np.ndarray], n_volumes: int) -> list[np.ndarray]:
    """The first usable volumes of each run, in proportion, so that they add up to ``n_volumes``."""
    ends = np.cumsum([0, *map(np.sum, usable)])
    if check_integer("n_volumes", n_volumes, 1) > ends[-1]:
        raise ValueError(f"n_volumes={n_volumes}, but only {ends[-1]} volumes can be used")
    if n_volumes < ends[-1]:
        note(f"Only the first {n_volumes:,} of the {ends[-1]:,} usable volumes are used.")
    shares = np.diff(ends * n_volumes // ends[-1])
    return [kept & (np.cumsum(kept) <= n) for kept, n in zip(usable, shares, strict=True)]
