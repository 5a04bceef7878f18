"""Smoothed runs with known answers, in volumes and on surfaces, and fMRIPrep's files."""

from functools import cache

import nibabel
import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.spatial import ConvexHull

from gpuid.datasets import manifold

FWHM_PER_SIGMA = 2.355


def with_signals(noise, region, rng, n_signals=3, strength=3.0):
    """Each place of the region follows its own mixture of a few signals."""
    loadings = rng.normal(size=(region.sum(), n_signals))
    noise[region] += strength * loadings @ rng.normal(size=(n_signals, noise.shape[-1]))
    return noise


def volume(shape, n_volumes, fwhm_mm, voxel_mm=(3, 3, 3), seed=0, region=None, **signals):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(*shape, n_volumes))
    data = data if region is None else with_signals(data, region, rng, **signals)
    data = gaussian_filter(data, [*(fwhm_mm / FWHM_PER_SIGMA / np.array(voxel_mm)), 0])
    return nibabel.Nifti1Image((1000 + 10 * data).astype(np.float32), np.diag([*voxel_mm, 1.0]))


@cache
def mesh(side="left", kind="pial"):
    """One hemisphere of fsaverage5, which Nilearn ships."""
    from nilearn.datasets import load_fsaverage

    loaded = load_fsaverage()[kind].parts[side]
    arrays = (loaded.coordinates.astype("f4"), "pointset"), (loaded.faces.astype("i4"), "triangle")
    return nibabel.GiftiImage(darrays=[nibabel.gifti.GiftiDataArray(*each) for each in arrays])


def surface(n_volumes, n_steps, seed=0, region=None, side="left", **signals):
    """(10242, volumes), averaged with each vertex's neighbours so many times, as in FreeSurfer."""
    rng = np.random.default_rng(seed)
    points, faces = mesh(side).agg_data()
    pairs = faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).T
    around = sparse.csr_array((np.ones(pairs.shape[1]), pairs)) + sparse.eye_array(len(points))
    data = rng.normal(size=(len(points), n_volumes))
    data = data if region is None else with_signals(data, region, rng, **signals)
    for _ in range(n_steps):
        data = around @ data / around.sum(axis=1)[:, None]
    return (1000 + 10 * data).astype(np.float32)


def gifti(values, side=None):
    arrays = [nibabel.gifti.GiftiDataArray(column.copy()) for column in np.atleast_2d(values.T)]
    meta = {"AnatomicalStructurePrimary": f"Cortex{side.title()}"} if side else {}
    return nibabel.GiftiImage(darrays=arrays, meta=nibabel.gifti.GiftiMetaData(meta))


def confounds(n_volumes, seed=0):
    """A table with fMRIPrep's columns, whose differences have no first value."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    names = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
    steps = rng.normal(size=(n_volumes, 6)) * np.repeat([0.02, 0.0004], 3)
    motion = pd.DataFrame(steps.cumsum(axis=0), columns=names)
    others = ["csf", "white_matter", "global_signal", "a_comp_cor_00"]
    table = pd.DataFrame(rng.normal(size=(n_volumes, 4)), columns=others)
    table = table.join([motion, motion.diff().add_suffix("_derivative1")])
    moved = (motion.diff().abs() * np.repeat([1, 50], 3)).sum(axis=1, skipna=False)
    return table.assign(framewise_displacement=moved, dvars=30 * moved, std_dvars=5 * moved)


def write_subject(folder, subject, image, mask, table):
    """A run with its sidecar, mask and confounds, named as fMRIPrep does. Gives the run's path."""
    func = folder / f"sub-{subject}" / "func"
    func.mkdir(parents=True, exist_ok=True)
    stem, space = f"sub-{subject}_task-faces", "space-MNI152NLin2009cAsym"
    image.to_filename(run := func / f"{stem}_{space}_desc-preproc_bold.nii.gz")
    (func / f"{stem}_{space}_desc-preproc_bold.json").write_text('{"RepetitionTime": 2.0}')
    mask = nibabel.Nifti1Image(mask.astype(np.uint8), image.affine)
    mask.to_filename(func / f"{stem}_{space}_desc-brain_mask.nii.gz")
    path = func / f"{stem}_desc-confounds_timeseries.tsv"
    table.to_csv(path, sep="\t", na_rep="n/a", index=False)
    return run


def cifti(left, right, voxels=None, tr=0.72):
    """A dense series without a medial wall of 200 vertices. ``voxels`` is a 4-D array."""
    axes, parts = nibabel.cifti2, [left[200:], right[200:]]
    held = np.arange(len(left)) >= 200
    places = axes.BrainModelAxis.from_mask(held, "cortex_left")
    places += axes.BrainModelAxis.from_mask(held, "cortex_right")
    if voxels is not None:
        everywhere = np.ones(voxels.shape[:3])
        places += axes.BrainModelAxis.from_mask(everywhere, "thalamus_left", np.diag([2, 2, 2, 1]))
        parts.append(voxels.reshape(-1, voxels.shape[3]))
    series = axes.SeriesAxis(0, tr, left.shape[1])
    return nibabel.Cifti2Image(np.vstack(parts).T, (series, places))


def write_study(folder):
    """The files that docs/fmri.md and the docstrings name."""
    shape, n_volumes = (10, 10, 9), 60
    region = np.indices(shape)[0] < 4
    for seed in (1, 2):
        image = volume(shape, n_volumes, 0, seed=seed, region=region)
        table = confounds(n_volumes, seed)
        write_subject(folder / "fmriprep", f"0{seed}", image, np.ones(shape), table)
    nibabel.Nifti1Image(2 - region.astype("i2"), image.affine).to_filename(
        folder / "parcels.nii.gz"
    )
    onsets = "".join(f"{onset}\t10\tfaces\n" for onset in (10, 45, 90))
    (folder / "events.tsv").write_text(f"onset\tduration\ttrial_type\n{onsets}")
    points = manifold("sphere", 500).astype("f4")
    arrays = (50 * points, "pointset"), (ConvexHull(points).simplices.astype("i4"), "triangle")
    ball = nibabel.GiftiImage(darrays=[nibabel.gifti.GiftiDataArray(*each) for each in arrays])
    ball.to_filename(folder / "hemi-L.surf.gii")
    rng = np.random.default_rng(0)
    series = with_signals(rng.normal(size=(500, 30)), points[:, 2] > 0, rng)
    gifti(series.astype("f4"), "left").to_filename(folder / "hemi-L_bold.func.gii")
