"""fMRI: what both models find, smoothed noise, and speed. ``python -m benchmarks.fmri``."""

import multiprocessing
import os
import resource
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np

import gpuid
from benchmarks.harness import Row, main
from gpuid.io import read_bold
from gpuid.workflows import VoxelStudy
from gpuid.workflows.fmri_regions import ACTIVE_Z
from tests import fmri_samples

_SLAB = np.s_[15:65, 5:45, 10:20]


def _real(name: str) -> Path:
    return Path(os.environ["GPUID_DATA"], "fmri", name)


def models(quick: bool, device: str) -> list[Row]:
    """The sample run's regions, beside the voxels that a GLM finds active."""
    import pandas as pd
    from nilearn.glm.first_level import FirstLevelModel, make_first_level_design_matrix
    from nilearn.image import smooth_img

    bold, mask, events = map(_real, ("bold.nii.gz", "mask.nii.gz", "events.tsv"))
    table = pd.read_csv(events, sep="\t")[["onset", "duration", "trial_type"]]
    design = make_first_level_design_matrix(2.0 * np.arange(156), table, high_pass=1 / 128)
    kinds = sorted(set(table["trial_type"]))
    glm = FirstLevelModel(mask_img=mask).fit(bold, design_matrices=design)
    z = glm.compute_contrast(np.eye(len(kinds), design.shape[1]), stat_type="F")
    rows = []
    for name, image, model, reading in [
        ("as it is", bold, "potts", {}),
        ("as it is", bold, "published", {}),
        ("high-pass 0.008 Hz", bold, "potts", {"high_pass": 0.008}),
        ("task regressed out", bold, "potts", {"confounds": design[kinds]}),
        ("task regressed out", bold, "published", {"confounds": design[kinds]}),
        ("smoothed by 6 mm", smooth_img(bold, 6), "potts", {"tr": 2.0}),
    ][: 1 if quick else None]:
        voxels = read_bold(image, mask=mask, **reading)
        study = VoxelStudy(events=None if "confounds" in reading else events)
        analysis = gpuid.analyze(voxels, 2, model=model, study=study, device=device)
        found, active = analysis.region_table, voxels.from_image(z) > ACTIVE_Z
        shown = ("d", "tsnr", "edge_share", "task_r2", "task_share")
        rows.append(
            {"run": name, "model": model, "fitted": len(analysis.neighbors.rows)}
            | {key: ", ".join(f"{v:.3g}" for v in found.get(key, ())) for key in shown}
            | {"volume in 0": found["voxels"][0] / len(active), "active": int(active.sum())}
            | {"active in 0": float((analysis.result.labels[active] == 0).mean())}
        )
    return rows


def lengths(quick: bool, device: str) -> list[Row]:
    """TWO-NN on a slab of the sample run, as volumes are added."""
    slab, rows = nibabel.load(_real("bold.nii.gz")).slicer[_SLAB], []
    for n in (66, 70) if quick else (50, 58, 62, 66, 70, 74, 78, 100, 156):
        voxels = read_bold(slab, n_volumes=n)
        d = gpuid.twonn(voxels.X, **voxels.search, device=device).d
        rows.append({"volumes": n, "window": max(voxels.spacing.windows.values()), "d": d})
    return rows


def smoothing(quick: bool, device: str) -> list[Row]:
    """Noise, and noise with three signals planted in a third of it, in runs of random shape."""
    rng, rows = np.random.default_rng(2), []
    for kind in ("volume", "surface with its mesh", "surface alone"):
        n_runs = 2 if quick else 40 if kind == "volume" else 12
        n_single, n_refused, overlaps = 0, 0, []
        for seed in range(n_runs):
            try:
                noise, planted, region = _smoothed_pair(kind, rng, seed)
            except ValueError:
                n_refused += 1
                continue
            n_single += gpuid.hidalgo(noise.X, **noise.search, device=device).K == 1
            result = gpuid.hidalgo(planted.X, **planted.search, device=device)
            low, truth = result.labels < result.K - 1, region[planted.mask]
            overlaps.append(2 * (low & truth).sum() / (low.sum() + truth.sum()))
        rows.append(
            {"data": kind, "runs": n_runs, "refused": n_refused, "noise: one region": n_single}
            | {"planted: found": int((np.array(overlaps) > 0.7).sum())}
            | {"median Dice": float(np.median(overlaps))}
        )
    return rows


def _smoothed_pair(kind: str, rng: np.random.Generator, seed: int) -> tuple:
    n_volumes = int(rng.integers(40, 250))
    if kind == "volume":
        shape, fwhm_mm = tuple(rng.integers(20, 36, 3)), rng.uniform(2, 10)
        voxel_mm = rng.uniform(2, 3.5) * np.array([1, 1, rng.uniform(1, 1.3)])
        region = np.indices(shape)[seed % 3] < shape[seed % 3] / 3
        made = (
            fmri_samples.volume(shape, n_volumes, fwhm_mm, voxel_mm, seed, own)
            for own in (None, region)
        )
        return *map(read_bold, made), region
    mesh, n_steps = fmri_samples.mesh(), int(rng.integers(1, 7))  # about 4 to 11 mm
    along = mesh.agg_data()[0][:, 1 + seed % 2]
    region = along < np.quantile(along, 1 / 3)
    made = (fmri_samples.surface(n_volumes, n_steps, seed, own) for own in (None, region))
    given = mesh if "mesh" in kind else None
    return *(read_bold(fmri_samples.gifti(values), mesh=given) for values in made), region


def _save_hcp_shape(path: Path, n_volumes: int) -> None:
    """91,282 grayordinates of faintly smoothed noise, with signals planted in a tenth."""
    from scipy.ndimage import gaussian_filter

    rng, models, parts = np.random.default_rng(0), nibabel.cifti2.BrainModelAxis, []
    for name, size, shape in (
        ("cortex_left", 29_696, (180, 180)),
        ("cortex_right", 29_716, (180, 180)),
        ("thalamus_left", 31_870, (32, 32, 32)),
    ):
        held = np.arange(np.prod(shape)) < size
        noise = rng.standard_normal((*shape, n_volumes), np.float32)
        noise = gaussian_filter(noise, 0.62, axes=range(len(shape))).reshape(-1, n_volumes)
        places = held.reshape(shape) if len(shape) == 3 else held
        parts.append((models.from_mask(places, name, np.diag([2, 2, 2, 1])), noise[held]))
    series = np.vstack([values for _, values in parts])
    fmri_samples.with_signals(series, np.arange(len(series)) < 9000, rng, strength=0.3)
    axes = nibabel.cifti2.SeriesAxis(0, 0.72, n_volumes), parts[0][0] + parts[1][0] + parts[2][0]
    series += 100
    nibabel.Cifti2Image(series.T, axes).to_filename(path)


def _stages(name: str, path: Path, reading: dict[str, object], device: str) -> Row:
    row: Row = {"data": name}
    mark = time.process_time()

    def note(stage: str) -> None:
        nonlocal mark
        row[f"{stage} (CPU s)"], mark = time.process_time() - mark, time.process_time()
        row[f"peak after {stage} (GB)"] = resource.getrusage(0).ru_maxrss / 1e6

    voxels = read_bold(path, **reading)
    note("read")
    analysis = gpuid.analyze(voxels, 2, device=device)
    note("find")
    with tempfile.TemporaryDirectory() as folder:
        analysis.write(folder)
    note("write")
    return row | {"fitted": len(analysis.neighbors.rows), "low share": analysis.result.p[0]}


def _in_fresh_process(work, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(work, arguments)


def speed(quick: bool, device: str) -> list[Row]:
    """The sample run, each row in a fresh process."""
    raw = {"detrend": False, "standardize": False}
    return [
        _in_fresh_process(_stages, name, _real("bold.nii.gz"), reading, device)
        for name, reading in (("raw", raw), ("standardised", {}))
    ]


def hcp(quick: bool, device: str) -> list[Row]:
    """HCP's shape, with no mesh given. Peak memory is as Linux counts it."""
    n_volumes = 300 if quick else 1200
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rest.dtseries.nii")
        _in_fresh_process(_save_hcp_shape, path, n_volumes)
        return [_in_fresh_process(_stages, f"91,282 × {n_volumes:,}", path, {}, device)]


if __name__ == "__main__":
    main({one.__name__: one for one in (models, lengths, smoothing, speed, hcp)}, __doc__)
